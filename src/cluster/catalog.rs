//! What podnamed knows of the cluster. Every source gives it the same events, and it keeps the
//! zone in step. It has no clock and does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tracing::{error, info, warn};

use super::objects::Update;
use super::store::{Store, TooManyObjects};
use super::trust::{Currency, Timeouts, Trust};
use crate::metrics::{Bound, Metrics};
use crate::panics::contain;
use crate::zone::{Change, Id, Scope, SharedZone, Standing};

/// What a source has to say.
pub(crate) enum Event {
    /// The scope is expected from now on.
    Opened(Scope),
    /// All that the scope holds.
    Snapshot(Scope, Store),
    Changes(Vec<Update>),
    /// The source is up or down for the scope.
    Currency(Scope, Currency),
}

pub(crate) struct Catalog {
    zone: Arc<SharedZone>,
    store: Store,
    scopes: BTreeMap<Scope, Tracked>,
    timeouts: Timeouts,
    metrics: Arc<Metrics>,
}

struct Tracked {
    trust: Trust,
    /// As the zone has it.
    standing: Standing,
    awaited: bool,
}

impl Catalog {
    pub fn new(
        zone: Arc<SharedZone>,
        max_endpoints: usize,
        timeouts: Timeouts,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            zone,
            store: Store::new(max_endpoints),
            scopes: BTreeMap::new(),
            timeouts,
            metrics,
        }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// Whether no scope's first list is waited for.
    pub fn is_ready(&self) -> bool {
        !self.scopes.values().any(|scope| scope.awaited)
    }

    /// Whether any of it is newer than the state folder.
    pub fn has_heard(&self) -> bool {
        self.scopes.values().any(|scope| scope.trust.has_heard())
    }

    pub fn is_current(&self) -> bool {
        (self.scopes.values()).all(|scope| scope.trust.currency == Currency::Now)
    }

    pub fn handle(&mut self, event: Event, now: Instant) -> Result<(), TooManyObjects> {
        match event {
            Event::Opened(scope) => {
                let tracked = Tracked {
                    trust: Trust::new(now),
                    standing: Standing::Awaited,
                    awaited: true,
                };
                self.scopes.insert(scope, tracked);
            }
            Event::Snapshot(scope, listed) => {
                self.store.replace(&scope, listed);
                self.publish_at_once();
            }
            Event::Changes(updates) => {
                let outcome = (updates.into_iter()).try_for_each(|it| self.store.apply(it));
                self.publish_in_turn();
                return outcome;
            }
            Event::Currency(scope, currency) => {
                if let Some(tracked) = self.scopes.get_mut(&scope) {
                    tracked.trust.currency = currency;
                    tracked.reassess(&scope, &self.zone, self.timeouts, now);
                }
            }
        }
        Ok(())
    }

    /// Lowers the trust in each scope whose time has come, and says when to call again.
    pub fn handle_time(&mut self, now: Instant) -> Option<Instant> {
        let deadlines = self.scopes.iter_mut().filter_map(|(scope, tracked)| {
            tracked.reassess(scope, &self.zone, self.timeouts, now);
            tracked.trust.deadline(self.timeouts, now)
        });
        deadlines.min()
    }

    /// Each Service is built once, however many updates have concerned it.
    fn publish_in_turn(&mut self) {
        for (id, change) in self.store.take_changes() {
            announce(&self.zone, &self.metrics, &id, &change);
            contain(|| self.zone.apply(id, change));
        }
        self.metrics.observe_zone(&self.zone.read());
    }

    /// A question sees the old list or the new one.
    fn publish_at_once(&mut self) {
        let changes = self.store.take_changes();
        if changes.len() > 0 {
            let (zone, metrics) = (&self.zone, &self.metrics);
            zone.apply_all(changes.inspect(|(id, change)| announce(zone, metrics, id, change)));
        }
        self.metrics.observe_zone(&self.zone.read());
    }
}

impl Tracked {
    fn reassess(&mut self, scope: &Scope, zone: &SharedZone, timeouts: Timeouts, now: Instant) {
        let awaited = self.trust.is_awaited(timeouts, now);
        if self.awaited && !awaited && !self.trust.has_heard() {
            warn!(namespace = %scope, "no list within --sync-timeout; ready without it");
        }
        self.awaited = awaited;
        let standing = self.trust.standing(timeouts, now);
        match (std::mem::replace(&mut self.standing, standing), standing) {
            (old, new) if old == new => return,
            (Standing::Current, Standing::Doubted) => {
                warn!(namespace = %scope, "the watch has been down for 30 s; cluster DNS comes first now, except for SRV");
            }
            (Standing::Current | Standing::Doubted, Standing::Expired) => {
                warn!(namespace = %scope, "the records are older than --max-stale; cluster DNS comes first for SRV too");
            }
            _ => {}
        }
        zone.set_standing(scope, standing);
    }
}

fn announce(zone: &SharedZone, metrics: &Metrics, service: &Id, change: &Change) {
    match (change, zone.read().is_let_go(service)) {
        (Change::LetGo, false) => {
            metrics.dropped(Bound::Endpoints);
            error!(
                %service,
                "over --max-endpoints, or the memory that goes with it: this Service's names are forwarded from now on; raise the limit, or narrow --namespace or --service"
            );
        }
        (Change::Hold(_), true) => info!(%service, "a Service fits --max-endpoints again"),
        _ => {}
    }
}
