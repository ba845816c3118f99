//! The catalog with a clock: sources hand their events in here, and whoever waits is woken.

use std::cell::{Cell, Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Notify, watch};
use tokio::time::timeout_at;

use super::catalog::journal::RecentChanges;
use super::catalog::store::Store;
use super::catalog::sync::UpToDate;
use super::catalog::{Catalog, Event};
use super::relay::RelayState;
use crate::cluster::metrics::ClusterMetrics;
use crate::config::Settings;
use crate::config::layers::Layers;
use crate::dns::zone::{Scope, SharedZone};

pub struct Publisher {
    pub zone: Arc<SharedZone>,
    pub metrics: Arc<ClusterMetrics>,
    /// Why a watch last went down, for doctor.
    pub last_error: RefCell<Option<String>>,
    /// `None` without a relay, and until the first try at it has ended.
    pub relay_state: Cell<Option<RelayState>>,
    /// The settings that a relay has sent, until the server takes them.
    pub relayed_settings: RefCell<Layers>,
    pub settings_relayed: Notify,
    catalog: RefCell<Catalog>,
    sync_changes: watch::Sender<()>,
    /// There is something new to save.
    pub(super) changed: Notify,
    /// The catalog's next deadline may have moved.
    rescheduled: Notify,
    /// Anything at all may have happened.
    edited: Notify,
}

impl Publisher {
    pub fn new(settings: &Settings, scopes: &[Scope], metrics: Arc<ClusterMetrics>) -> Self {
        let catalog = Catalog::new(settings, scopes, metrics.clone(), Instant::now());
        Self {
            zone: catalog.zone.clone(),
            metrics,
            last_error: RefCell::default(),
            relay_state: Cell::default(),
            relayed_settings: RefCell::default(),
            settings_relayed: Notify::new(),
            catalog: catalog.into(),
            sync_changes: watch::Sender::new(()),
            changed: Notify::new(),
            rescheduled: Notify::new(),
            edited: Notify::new(),
        }
    }

    /// Signals each change in a scope's sync state.
    pub fn sync_changes(&self) -> watch::Receiver<()> {
        self.sync_changes.subscribe()
    }

    pub fn is_ready(&self) -> bool {
        self.catalog().is_ready()
    }

    pub fn catalog(&self) -> Ref<'_, Catalog> {
        self.catalog.borrow()
    }

    /// The one way to change the catalog.
    pub fn edit<T>(&self, edit: impl FnOnce(&mut Catalog, Instant) -> T) -> T {
        let catalog = &mut self.catalog.borrow_mut();
        let outcome = edit(catalog, Instant::now());
        let effects = std::mem::take(&mut catalog.effects);
        if effects.sync_changed {
            self.sync_changes.send_replace(());
            self.rescheduled.notify_one();
        }
        if effects.save {
            self.changed.notify_one();
        }
        self.edited.notify_one();
        outcome
    }

    /// Waits for the next edit, for the sake of a relay.
    pub async fn next_changes(&self) -> RecentChanges {
        self.edited.notified().await;
        self.catalog.borrow_mut().take_recent_changes()
    }

    pub(super) fn publish(&self, event: Event) {
        self.edit(|catalog, now| catalog.handle(event, now));
    }

    /// Swaps a whole list in at once.
    pub(super) fn replace(&self, scope: &Scope, listed: Store) {
        self.publish(Event::Snapshot(scope.clone(), listed));
        super::heap::release_free_memory();
    }

    pub(super) fn set_up_to_date(&self, scope: &Scope, up_to_date: UpToDate) {
        self.publish(Event::UpToDate(scope.clone(), up_to_date));
    }

    /// Tells the catalog the time whenever that matters to it.
    pub(super) async fn keep_time(self: Rc<Self>) {
        loop {
            match self.edit(Catalog::handle_time) {
                Some(then) => _ = timeout_at(then.into(), self.rescheduled.notified()).await,
                None => self.rescheduled.notified().await,
            }
        }
    }
}
