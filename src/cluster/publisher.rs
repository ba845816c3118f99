//! The catalog with a clock: sources hand their events in here, and whoever waits is woken.

use std::cell::{Ref, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Notify, watch};
use tokio::time::timeout_at;

use super::catalog::{Catalog, Event};
use super::objects::Update;
use super::store::{Store, TooManyObjects};
use super::trust::{Currency, Timeouts};
use crate::config::Settings;
use crate::metrics::Metrics;
use crate::zone::{Scope, SharedZone, Zone};

pub(crate) struct Publisher {
    pub zone: Arc<SharedZone>,
    pub metrics: Arc<Metrics>,
    catalog: RefCell<Catalog>,
    standings: watch::Sender<()>,
    /// There is something new to save.
    pub(super) changed: Notify,
    /// The catalog's next deadline may have moved.
    rescheduled: Notify,
}

impl Publisher {
    pub fn new(settings: &Settings, scopes: &[Scope], metrics: Arc<Metrics>) -> Self {
        let zone = Arc::new(SharedZone::new(Zone::new(settings.rules.clone(), scopes)));
        let timeouts = Timeouts {
            sync: settings.sync_timeout,
            max_stale: settings.max_stale,
        };
        let catalog = Catalog::new(
            zone.clone(),
            settings.max_endpoints,
            timeouts,
            metrics.clone(),
        );
        let publisher = Self {
            zone,
            metrics,
            catalog: catalog.into(),
            standings: watch::Sender::new(()),
            changed: Notify::new(),
            rescheduled: Notify::new(),
        };
        for scope in scopes {
            _ = publisher.publish(Event::Opened(scope.clone()));
        }
        publisher
    }

    /// Signals each change in a scope's standing.
    pub fn standings(&self) -> watch::Receiver<()> {
        self.standings.subscribe()
    }

    pub fn is_ready(&self) -> bool {
        self.catalog().is_ready()
    }

    pub fn catalog(&self) -> Ref<'_, Catalog> {
        self.catalog.borrow()
    }

    pub fn publish(&self, event: Event) -> Result<(), TooManyObjects> {
        let concerns_trust = !matches!(event, Event::Changes(_) | Event::Snapshot(..));
        let outcome = self.catalog.borrow_mut().handle(event, Instant::now());
        if concerns_trust {
            self.standings.send_replace(());
            self.rescheduled.notify_one();
        } else {
            self.changed.notify_one();
        }
        outcome
    }

    pub(super) fn update(&self, updates: Vec<Update>) -> Result<(), TooManyObjects> {
        self.publish(Event::Changes(updates))
    }

    /// Swaps a whole list in at once.
    pub(super) fn replace(&self, scope: &Scope, listed: Store) {
        _ = self.publish(Event::Snapshot(scope.clone(), listed));
        crate::sys::release_free_memory();
    }

    pub(super) fn set_currency(&self, scope: &Scope, currency: Currency) {
        _ = self.publish(Event::Currency(scope.clone(), currency));
    }

    /// Tells the catalog the time whenever that matters to it.
    pub(super) async fn keep_time(self: Rc<Self>) {
        loop {
            let deadline = self.catalog.borrow_mut().handle_time(Instant::now());
            self.standings.send_replace(());
            match deadline {
                Some(then) => _ = timeout_at(then.into(), self.rescheduled.notified()).await,
                None => self.rescheduled.notified().await,
            }
        }
    }
}
