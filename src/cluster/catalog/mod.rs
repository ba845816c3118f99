//! What podnamed knows of the cluster. Every source gives it the same events, and it keeps the
//! zone in step. It has no clock and does no I/O.

mod group;
pub mod journal;
pub mod scope_state;
pub mod store;
pub mod sync;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::{error, info};

use self::journal::{Journal, RecentChanges};
use self::scope_state::{ScopeState, Versions};
use self::store::{Store, TooManyObjects};
use self::sync::{Timeouts, UpToDate};
use super::objects::Update;
use crate::cluster::metrics::ClusterMetrics;
use crate::config::Settings;
use crate::dns::panics::contain;
use crate::dns::zone::{Change, Coverage, Id, Scope, SharedZone, Zone};

/// What a source of Services reports.
pub enum Event {
    /// The scope is expected from now on.
    Opened(Scope),
    /// Every object in the scope.
    Snapshot(Scope, Store),
    /// The source is up or down for the scope.
    UpToDate(Scope, UpToDate),
    /// The scope's objects are those of these versions.
    VersionsReached(Scope, Versions),
    /// At that time, etcd had reached this version.
    EtcdVersionChecked(Scope, Instant, u64),
    /// A relay has said how much it gives of one Service.
    CoverageReported(Id, Coverage),
    /// A relay has said which topology zone podnamed's node is in.
    OwnZoneReported(Box<str>),
    /// One Service is no longer followed.
    Closed(Id),
}

/// Who must be woken after some events.
#[derive(Clone, Copy, Default)]
pub(super) struct Effects {
    pub save: bool,
    /// A waiting query may have its answer, and the next deadline may have moved.
    pub sync_changed: bool,
}

pub struct Catalog {
    pub zone: Arc<SharedZone>,
    store: Store,
    scopes: BTreeMap<Scope, ScopeState>,
    /// Kept only for a relay.
    journal: Option<Journal>,
    pub(super) effects: Effects,
    timeouts: Timeouts,
    /// Whether anything is worth waiting for.
    expects_source: bool,
    metrics: Arc<ClusterMetrics>,
}

impl Catalog {
    pub fn new(
        settings: &Settings,
        scopes: &[Scope],
        metrics: Arc<ClusterMetrics>,
        now: Instant,
    ) -> Self {
        let mut catalog = Self {
            zone: Arc::new(SharedZone::new(Zone::new(settings.zone.clone(), scopes))),
            store: Store::new(settings.max_endpoints),
            scopes: BTreeMap::new(),
            journal: settings.relay.map(|_| Journal::default()),
            effects: Effects::default(),
            timeouts: Timeouts::of(settings),
            expects_source: true,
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

    pub fn scopes(&self) -> &BTreeMap<Scope, ScopeState> {
        &self.scopes
    }

    /// Whether each scope has been loaded, or `--sync-timeout` has passed.
    pub fn is_ready(&self) -> bool {
        (self.scopes.iter())
            .all(|(scope, it)| it.has_had_records || !it.is_awaited || scope.service().is_some())
    }

    /// Whether any of it is newer than the state folder.
    pub fn has_synced(&self) -> bool {
        self.scopes.values().any(|scope| scope.sync.has_synced())
    }

    /// A subscription that has had no reply has no records, so it cannot be out of date.
    pub fn is_current(&self) -> bool {
        self.scopes
            .iter()
            .all(|(scope, it)| match it.sync.up_to_date {
                UpToDate::Never => scope.service().is_some(),
                up_to_date => up_to_date == UpToDate::Now,
            })
    }

    pub fn take_recent_changes(&mut self) -> RecentChanges {
        (self.journal.as_mut())
            .map_or_else(RecentChanges::default, |it| std::mem::take(&mut it.recent))
    }

    pub fn zone_of(&self, node: &str) -> Option<&str> {
        self.journal.as_ref()?.zone_of(node)
    }

    /// Applies watch events. Unlike a snapshot, they have not been checked against the limits yet.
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
                let scope_state = ScopeState::new(&scope, self.timeouts(), now);
                self.scopes.insert(scope, scope_state);
                self.effects.sync_changed = true;
            }
            Event::Snapshot(scope, listed) => {
                if let Some(journal) = &mut self.journal {
                    listed.slices().for_each(|slice| journal.note_zones(slice));
                }
                self.store.replace(&scope, listed);
                self.publish(scope.service().is_none());
            }
            Event::UpToDate(scope, up_to_date) => {
                let scope_state = self.scopes.get_mut(&scope);
                if let Some(scope_state) = scope_state.filter(|it| it.sync.up_to_date != up_to_date)
                {
                    scope_state.sync.up_to_date = up_to_date;
                    scope_state.update_sync_state(&scope, &self.zone, now);
                    self.note_sync_change();
                }
            }
            Event::VersionsReached(scope, versions) => {
                if let Some(scope_state) = self.scopes.get_mut(&scope) {
                    scope_state.reach(versions, now);
                }
            }
            Event::EtcdVersionChecked(scope, asked, latest) => {
                if let Some(scope_state) = self.scopes.get_mut(&scope) {
                    scope_state.checked = Some((asked, latest));
                }
            }
            Event::CoverageReported(service, coverage) => {
                let scope_state = self.scopes.get_mut(&Scope::Service(service.clone()));
                if scope_state.is_some_and(|it| it.coverage.replace(coverage) != Some(coverage)) {
                    (self.zone).write(|zone| zone.set_coverage(&service, coverage));
                    (self.effects.save, self.effects.sync_changed) = (true, true);
                }
            }
            Event::OwnZoneReported(own) => {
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
                (self.effects.save, self.effects.sync_changed) = (true, true);
            }
        }
    }

    fn timeouts(&self) -> Timeouts {
        match self.expects_source {
            true => self.timeouts,
            false => Timeouts {
                sync: Some(Duration::ZERO),
                ..self.timeouts
            },
        }
    }

    /// Without a source, neither readiness nor any query waits for `--sync-timeout`.
    pub fn expect_source(&mut self, is_expected: bool, now: Instant) {
        let was_expected = std::mem::replace(&mut self.expects_source, is_expected);
        if is_expected || !was_expected {
            return;
        }
        let timeouts = self.timeouts();
        for (scope, state) in &mut self.scopes {
            if state.is_awaited && state.sync.up_to_date == UpToDate::Never {
                *state = ScopeState::new(scope, timeouts, now);
                state.update_sync_state(scope, &self.zone, now);
            }
        }
        self.note_sync_change();
    }

    /// Updates each scope's sync state for the time that has passed, and says when to call again.
    pub fn handle_time(&mut self, now: Instant) -> Option<Instant> {
        let mut changed = false;
        let deadlines = self.scopes.iter_mut().filter_map(|(scope, scope_state)| {
            changed |= scope_state.update_sync_state(scope, &self.zone, now);
            scope_state.sync.deadline(now)
        });
        let deadline = deadlines.min();
        if changed {
            self.note_sync_change();
        }
        deadline
    }

    fn note_sync_change(&mut self) {
        self.effects.sync_changed = true;
        if let Some(journal) = &mut self.journal {
            journal.recent.sync_changed = true;
        }
    }

    /// Each Service is built once, however many updates have concerned it. With `at_once`, a
    /// query sees either none of the changes or all of them.
    fn publish(&mut self, at_once: bool) {
        let (zone, metrics, journal) = (&self.zone, &self.metrics, &mut self.journal);
        let changes = self.store.take_changes().inspect(|(id, change)| {
            log_change(&zone.read(), metrics, id, change);
            if let Some(journal) = journal {
                let came_or_went = zone.read().knows_of(id) == matches!(change, Change::Remove);
                *journal.recent.services.entry(id.clone()).or_default() |= came_or_went;
                let share = match change {
                    Change::Load(objects) => objects.spec.share.as_ref(),
                    Change::Drop | Change::Remove => None,
                };
                if zone.read().share_of(id) != share {
                    journal.recent.reshared.insert(id.namespace().into());
                }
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

fn log_change(zone: &Zone, metrics: &ClusterMetrics, service: &Id, change: &Change) {
    match (change, zone.is_dropped(service)) {
        (Change::Drop, false) => {
            metrics.dropped("endpoints", 1);
            error!(
                %service,
                "dropped a Service to stay within --max-endpoints and the memory that it allows, so its names are forwarded to cluster DNS; raise the limit, or narrow --namespace or --service"
            );
        }
        (Change::Load(_), true) => info!(%service, "a Service fits --max-endpoints again"),
        _ => {}
    }
}
