//! Carries what a source has heard over to the zone.

use std::cell::{Ref, RefCell};
use std::sync::Arc;

use tokio::sync::{Notify, watch};
use tracing::{error, info};

use super::objects::Update;
use super::store::{Store, TooManyObjects};
use crate::metrics::{Bound, Metrics};
use crate::zone::{Change, Id, Rules, Scope, SharedZone, Standing, Zone};

pub(crate) struct Publisher {
    pub zone: Arc<SharedZone>,
    pub metrics: Arc<Metrics>,
    store: RefCell<Store>,
    standings: watch::Sender<()>,
    /// The scopes that keep `/readyz` waiting.
    awaited: RefCell<Vec<Scope>>,
    pub(super) changed: Notify,
}

impl Publisher {
    pub fn new(
        rules: &Rules,
        scopes: &[Scope],
        max_endpoints: usize,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            zone: Arc::new(SharedZone::new(Zone::new(rules.clone(), scopes))),
            metrics,
            store: RefCell::new(Store::new(max_endpoints)),
            standings: watch::Sender::new(()),
            awaited: RefCell::new(scopes.into()),
            changed: Notify::new(),
        }
    }

    /// Signals each change in a scope's standing.
    pub fn standings(&self) -> watch::Receiver<()> {
        self.standings.subscribe()
    }

    pub fn is_ready(&self) -> bool {
        self.awaited.borrow().is_empty()
    }

    pub(super) fn stop_waiting_for(&self, scope: &Scope) {
        self.awaited.borrow_mut().retain(|awaited| awaited != scope);
    }

    pub(super) fn set_standing(&self, scope: &Scope, standing: Standing) {
        self.zone.set_standing(scope, standing);
        self.standings.send_replace(());
    }

    pub(super) fn store(&self) -> Ref<'_, Store> {
        self.store.borrow()
    }

    /// Each Service is built once, however many of the updates concern it.
    pub(super) fn update(&self, updates: Vec<Update>) -> Result<(), TooManyObjects> {
        let mut store = self.store.borrow_mut();
        let outcome = updates
            .into_iter()
            .try_for_each(|update| store.apply(update));
        for (id, change) in store.take_changes() {
            self.announce(&id, &change);
            self.zone.apply(id, change);
        }
        self.published();
        outcome
    }

    /// Swaps a whole list in at once.
    pub(super) fn replace(&self, scope: &Scope, listed: Store) {
        let mut store = self.store.borrow_mut();
        store.replace(scope, listed);
        let changes = store.take_changes();
        if changes.len() > 0 {
            self.zone
                .apply_all(changes.inspect(|(id, change)| self.announce(id, change)));
        }
        self.published();
        crate::sys::release_free_memory();
    }

    fn announce(&self, service: &Id, change: &Change) {
        match (change, self.zone.read().is_let_go(service)) {
            (Change::LetGo, false) => {
                self.metrics.dropped(Bound::Endpoints);
                error!(
                    %service,
                    "over --max-endpoints: this Service's names are forwarded from now on; raise the limit, or narrow --namespace or --service"
                );
            }
            (Change::Hold(_), true) => info!(%service, "a Service fits --max-endpoints again"),
            _ => {}
        }
    }

    fn published(&self) {
        self.metrics.observe_zone(&self.zone.read());
        self.changed.notify_one();
    }
}
