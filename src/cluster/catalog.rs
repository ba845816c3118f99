//! What podnamed knows of the cluster. Every source gives it the same events, and it keeps the
//! zone in step. It has no clock and does no I/O.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use tracing::{error, info};

use super::journal::{Journal, News};
use super::objects::Update;
use super::store::{Store, TooManyObjects};
use super::tracked::{Tracked, Versions};
use super::trust::{Currency, Timeouts};
use crate::config::Settings;
use crate::metrics::{Bound, Metrics};
use crate::panics::contain;
use crate::zone::{Change, Coverage, Id, Scope, SharedZone, Zone};

/// What a source has to say.
pub(crate) enum Event {
    /// The scope is expected from now on.
    Opened(Scope),
    /// All that the scope holds.
    Snapshot(Scope, Store),
    /// The source is up or down for the scope.
    Currency(Scope, Currency),
    /// The scope's objects are those of these versions.
    Reached(Scope, Versions),
    /// When it was asked, etcd had reached this version.
    Checked(Scope, Instant, u64),
    /// A relay has said how much it gives of one Service.
    Covered(Id, Coverage),
    /// A relay has said which topology zone podnamed's node is in.
    Located(Box<str>),
    /// One Service is no longer followed.
    Closed(Id),
}

/// Who must be woken after some events.
#[derive(Clone, Copy, Default)]
pub(super) struct Effects {
    pub save: bool,
    /// A waiting question may have its answer, and the next deadline may have moved.
    pub trust: bool,
}

pub(crate) struct Catalog {
    pub zone: Arc<SharedZone>,
    store: Store,
    scopes: BTreeMap<Scope, Tracked>,
    /// Kept only for a relay.
    journal: Option<Journal>,
    pub(super) effects: Effects,
    timeouts: Timeouts,
    metrics: Arc<Metrics>,
}

impl Catalog {
    pub fn new(settings: &Settings, scopes: &[Scope], metrics: Arc<Metrics>, now: Instant) -> Self {
        let mut catalog = Self {
            zone: Arc::new(SharedZone::new(Zone::new(settings.rules.clone(), scopes))),
            store: Store::new(settings.max_endpoints),
            scopes: BTreeMap::new(),
            journal: settings.relay.map(|_| Journal::default()),
            effects: Effects::default(),
            timeouts: Timeouts {
                sync: settings.sync_timeout,
                max_stale: settings.max_stale,
            },
            metrics,
        };
        for scope in scopes {
            catalog.handle(Event::Opened(scope.clone()), now);
        }
        catalog
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn scopes(&self) -> &BTreeMap<Scope, Tracked> {
        &self.scopes
    }

    /// Whether each scope has had records, or waits for them no longer.
    pub fn is_ready(&self) -> bool {
        (self.scopes.iter())
            .all(|(scope, it)| it.has_had_records || !it.awaited || scope.service().is_some())
    }

    /// Whether any of it is newer than the state folder.
    pub fn has_heard(&self) -> bool {
        self.scopes.values().any(|scope| scope.trust.has_heard())
    }

    /// A subscription that has had no reply holds nothing that could be old.
    pub fn is_current(&self) -> bool {
        self.scopes
            .iter()
            .all(|(scope, it)| match it.trust.currency {
                Currency::Never => scope.service().is_some(),
                currency => currency == Currency::Now,
            })
    }

    pub fn take_news(&mut self) -> News {
        (self.journal.as_mut()).map_or_else(News::default, |it| std::mem::take(&mut it.news))
    }

    pub fn zone_of(&self, node: &str) -> Option<&str> {
        self.journal.as_ref()?.zone_of(node)
    }

    /// Single changes, which alone can fail: a snapshot has been held to the limits already.
    pub fn change(&mut self, updates: Vec<Update>) -> Result<(), TooManyObjects> {
        let outcome = updates.into_iter().try_for_each(|update| {
            if let (Some(journal), Update::Slice(_, Some((_, slice)))) =
                (&mut self.journal, &update)
            {
                journal.note_zones(slice);
            }
            self.store.apply(update)
        });
        self.publish(false);
        outcome
    }

    pub fn handle(&mut self, event: Event, now: Instant) {
        match event {
            Event::Opened(scope) => {
                if let Some(service) = scope.service() {
                    (self.zone).write(|zone| zone.set_coverage(service, Coverage::default()));
                }
                let tracked = Tracked::new(&scope, self.timeouts, now);
                self.scopes.insert(scope, tracked);
                self.effects.trust = true;
            }
            Event::Snapshot(scope, listed) => {
                if let Some(journal) = &mut self.journal {
                    listed.slices().for_each(|slice| journal.note_zones(slice));
                }
                self.store.replace(&scope, listed);
                self.publish(scope.service().is_none());
            }
            Event::Currency(scope, currency) => {
                let tracked = self.scopes.get_mut(&scope);
                if let Some(tracked) = tracked.filter(|it| it.trust.currency != currency) {
                    tracked.trust.currency = currency;
                    tracked.reassess(&scope, &self.zone, now);
                    self.note_trust();
                }
            }
            Event::Reached(scope, versions) => {
                if let Some(tracked) = self.scopes.get_mut(&scope) {
                    tracked.reach(versions, now);
                }
            }
            Event::Checked(scope, asked, latest) => {
                if let Some(tracked) = self.scopes.get_mut(&scope) {
                    tracked.checked = Some((asked, latest));
                }
            }
            Event::Covered(service, coverage) => {
                let tracked = self.scopes.get_mut(&Scope::Service(service.clone()));
                if tracked.is_some_and(|it| it.coverage.replace(coverage) != Some(coverage)) {
                    (self.zone).write(|zone| zone.set_coverage(&service, coverage));
                    (self.effects.save, self.effects.trust) = (true, true);
                }
            }
            Event::Located(own) => {
                if self.zone.read().would_learn(&own) {
                    self.zone.write(|zone| zone.learn_own_zone(&own));
                    self.effects.save = true;
                }
            }
            Event::Closed(service) => {
                let scope = Scope::Service(service.clone());
                self.handle(Event::Snapshot(scope.clone(), Store::new(0)), now);
                self.zone.write(|zone| zone.unsubscribe(&service));
                self.scopes.remove(&scope);
                (self.effects.save, self.effects.trust) = (true, true);
            }
        }
    }

    /// Lowers the trust in each scope whose time has come, and says when to call again.
    pub fn handle_time(&mut self, now: Instant) -> Option<Instant> {
        let mut changed = false;
        let deadlines = self.scopes.iter_mut().filter_map(|(scope, tracked)| {
            changed |= tracked.reassess(scope, &self.zone, now);
            tracked.trust.deadline(now)
        });
        let deadline = deadlines.min();
        if changed {
            self.note_trust();
        }
        deadline
    }

    fn note_trust(&mut self) {
        self.effects.trust = true;
        if let Some(journal) = &mut self.journal {
            journal.news.trust = true;
        }
    }

    /// Each Service is built once, however many updates have concerned it. A question sees a list
    /// `at_once`: the old one or the new one.
    fn publish(&mut self, at_once: bool) {
        let (zone, metrics, journal) = (&self.zone, &self.metrics, &mut self.journal);
        let changes = self.store.take_changes().inspect(|(id, change)| {
            announce(&zone.read(), metrics, id, change);
            if let Some(journal) = journal {
                let came_or_went = zone.read().knows_of(id) == matches!(change, Change::Remove);
                *journal.news.services.entry(id.clone()).or_default() |= came_or_went;
            }
        });
        self.effects.save |= at_once || changes.len() > 0;
        match at_once && changes.len() > 0 {
            true => zone.apply_all(changes),
            false => changes.for_each(|(id, change)| _ = contain(|| zone.apply(id, change))),
        }
        metrics.observe_zone(&zone.read());
    }
}

fn announce(zone: &Zone, metrics: &Metrics, service: &Id, change: &Change) {
    match (change, zone.is_dropped(service)) {
        (Change::Drop, false) => {
            metrics.dropped(Bound::Endpoints);
            error!(
                %service,
                "dropped a Service to stay within --max-endpoints and the memory that it allows, so its names are forwarded to cluster DNS; raise the limit, or narrow --namespace or --service"
            );
        }
        (Change::Load(_), true) => info!(%service, "a Service fits --max-endpoints again"),
        _ => {}
    }
}
