//! A sidecar's subscriptions: which Services it follows, and which line concerns which.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tracing::warn;

use super::followed::{Followed, State};
pub use super::link::CloseReason;
use super::link::Link;
use super::protocol::{Bookmark, Change, Heartbeat, Kind, Received, Request};
use crate::cluster::api::framing::Garbled;
use crate::cluster::catalog::store::Store;
use crate::cluster::catalog::sync::UpToDate;
use crate::cluster::catalog::{Catalog, Event};
use crate::cluster::metrics::ClusterMetrics;
use crate::cluster::objects::Update;
use crate::config::layers::Layers;
use crate::dns::zone::{Id, Scope, WantedService};

const MAX_SUBSCRIPTIONS: usize = 2048;
/// No more are sent until some are answered, so that a flood of names builds up no queue.
const MAX_UNANSWERED: usize = 64;
const MAX_UNSENT_BYTES: usize = 64 << 10;
/// A subscription that no query has needed for between one and two of these is ended.
const IDLE_PERIOD: Duration = Duration::from_secs(3600);
/// A replica that is out of date for this long is left for another. If all are, the wait doubles.
const FIRST_GRACE: Duration = Duration::from_secs(10);
const MAX_GRACE: Duration = Duration::from_secs(160);

pub struct Follower {
    followed: BTreeMap<Id, Followed>,
    last_number: u64,
    link: Option<Link>,
    /// One subscription's changes so far, which take effect at their bookmark.
    staged: Option<(u64, Store)>,
    /// What the relay has sent since the client last took it.
    pub settings: Option<Layers>,
    grace: Duration,
    next_sweep: Instant,
    metrics: Arc<ClusterMetrics>,
}

impl Follower {
    /// Takes over the subscriptions that the catalog has from the state folder.
    pub fn new(catalog: &Catalog, metrics: Arc<ClusterMetrics>, now: Instant) -> Self {
        let restored = catalog.scopes().iter().filter_map(|(scope, scope_state)| {
            let (service, coverage) = (scope.service()?, scope_state.coverage?);
            Some((
                service.clone(),
                Followed::new(service.clone(), coverage.endpoints),
            ))
        });
        Self {
            followed: restored.collect(),
            last_number: 0,
            link: None,
            staged: None,
            settings: None,
            grace: FIRST_GRACE,
            next_sweep: now + IDLE_PERIOD,
            metrics,
        }
    }

    pub fn subscriptions(&self) -> usize {
        self.followed.len()
    }

    pub fn is_at_the_cap(&self) -> bool {
        self.followed.len() >= MAX_SUBSCRIPTIONS
    }

    /// Whether the relay is there, and all that it gives is current.
    pub fn is_up(&self) -> bool {
        self.watching() == Some(true) && self.count(State::OutOfDate) == 0
    }

    /// What this connection's last heartbeat said of the relay's own watch.
    pub fn watching(&self) -> Option<bool> {
        self.link.as_ref()?.watching
    }

    pub fn accepts_wanted(&self) -> bool {
        self.link.as_ref().is_none_or(|link| {
            link.unsent.len() < MAX_UNSENT_BYTES && self.count(State::Unanswered) < MAX_UNANSWERED
        })
    }

    fn count(&self, state: State) -> usize {
        self.followed
            .values()
            .filter(|it| it.state == state)
            .count()
    }

    pub fn has_unsent(&self) -> bool {
        self.link.as_ref().is_some_and(|it| !it.unsent.is_empty())
    }

    pub fn take_unsent(&mut self) -> Vec<u8> {
        (self.link.as_mut()).map_or_else(Vec::new, |it| std::mem::take(&mut it.unsent))
    }

    pub fn connected(&mut self, catalog: &Catalog, now: Instant) {
        self.link = Some(Link::new(now));
        for service in Vec::from_iter(self.followed.keys().cloned()) {
            self.subscribe(&service, catalog, now);
        }
    }

    pub fn disconnected(&mut self, went_silent: bool, catalog: &mut Catalog, now: Instant) {
        self.staged = None;
        let silent_since = self.link.take().filter(|_| went_silent);
        let down = UpToDate::Until(silent_since.map_or(now, |link| link.last_heard));
        let current =
            (catalog.scopes().iter()).filter(|(_, it)| it.sync.up_to_date == UpToDate::Now);
        for scope in Vec::from_iter(current.map(|(scope, _)| scope.clone())) {
            catalog.handle(Event::UpToDate(scope, down), now);
        }
    }

    pub fn follow(&mut self, wanted: WantedService, catalog: &mut Catalog, now: Instant) {
        if let Some(known) = self.followed.get_mut(&wanted.service) {
            if wanted.endpoints && !std::mem::replace(&mut known.endpoints, true) {
                let request = known.request(None);
                self.send(&request, now);
            }
            return;
        }
        if self.is_at_the_cap()
            && let Some(victim) = self.least_needed(catalog)
        {
            self.metrics.dropped("subscriptions", 1);
            self.unsubscribe(victim, catalog, now);
        }
        let service = wanted.service;
        catalog.handle(Event::Opened(Scope::Service(service.clone())), now);
        let followed = Followed::new(service.clone(), wanted.endpoints);
        self.followed.insert(service.clone(), followed);
        self.subscribe(&service, catalog, now);
    }

    /// Names that do not exist go first, so that a flood of them costs no Service its records.
    fn least_needed(&self, catalog: &Catalog) -> Option<Id> {
        let zone = catalog.zone.read();
        let need = |&(service, it): &(&Id, &Followed)| {
            let is_new = it.state == State::Unanswered && self.link.is_some();
            let (exists, is_used) = (zone.knows_of(service), zone.was_asked_about(service));
            (is_new, exists, is_used, it.number)
        };
        Some(self.followed.iter().min_by_key(need)?.0.clone())
    }

    fn subscribe(&mut self, service: &Id, catalog: &Catalog, now: Instant) {
        self.last_number += 1;
        if let Some(followed) = self.followed.get_mut(service) {
            let request = followed.subscribe(self.last_number, catalog, now);
            self.send(&request, now);
        }
    }

    fn unsubscribe(&mut self, service: Id, catalog: &mut Catalog, now: Instant) {
        self.followed.remove(&service);
        catalog.handle(Event::Closed(service.clone()), now);
        self.send(&Request::Unsubscribe { service }, now);
    }

    fn send(&mut self, request: &Request, now: Instant) {
        self.link
            .iter_mut()
            .for_each(|link| link.send(request, now));
    }

    /// Any bytes at all show that the relay is alive.
    pub fn heard(&mut self, now: Instant) {
        self.link.iter_mut().for_each(|link| link.heard(now));
    }

    pub fn receive(
        &mut self,
        line: &[u8],
        catalog: &mut Catalog,
        now: Instant,
    ) -> Result<(), Garbled> {
        let line: Received = serde_json::from_slice(line)?;
        let object = line.object.get();
        // Lines for a subscription that has ended or begun anew may still be under way.
        let is_current = |it: &&Followed| it.number != 0 && Some(it.number) == line.subscription;
        let followed =
            (line.service.as_ref()).and_then(|it| self.followed.get(it).filter(is_current));
        match (line.r#type, followed.zip(line.service.as_ref())) {
            (Change::Bookmark, followed) => {
                let service = followed.map(|(_, service)| service);
                if let Some(bookmark) = Bookmark::read(object)? {
                    self.take_bookmark(bookmark, service, catalog, now);
                }
            }
            (Change::Added | Change::Modified | Change::Deleted, Some((followed, service))) => {
                let Kind { kind } = serde_json::from_str(object)?;
                if let Some(update) =
                    followed.update(line.r#type, kind, object.as_bytes(), &self.metrics)
                {
                    self.stage(update, service, catalog, now);
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn stage(&mut self, mut update: Update, service: &Id, catalog: &mut Catalog, now: Instant) {
        let Some((followed, mut objects)) = self.take_staged(service, catalog) else {
            return;
        };
        catalog.store().reuse_unchanged(&mut update);
        if objects.apply(update).is_ok() {
            self.staged = Some((followed.number, objects));
            return;
        }
        // The other Services must not lose their connection over this one.
        warn!(%service, "too many EndpointSlices for --max-endpoints: this Service's names are forwarded");
        let request = followed.abandon(catalog, now);
        self.send(&request, now);
        self.metrics.dropped("endpoints", 1);
    }

    /// The Service as it will be at its next bookmark.
    fn take_staged(&mut self, service: &Id, catalog: &Catalog) -> Option<(&mut Followed, Store)> {
        let followed = self.followed.get_mut(service)?;
        let begun = self.staged.take().filter(|&(it, _)| it == followed.number);
        let objects = begun.map_or_else(|| followed.base(catalog), |(_, objects)| objects);
        Some((followed, objects))
    }

    fn take_bookmark(
        &mut self,
        bookmark: Bookmark,
        service: Option<&Id>,
        catalog: &mut Catalog,
        now: Instant,
    ) {
        match (bookmark, service) {
            (Bookmark::Relay(heartbeat), _) => self.take_heartbeat(heartbeat, catalog, now),
            (Bookmark::Settings(layers), _) => self.settings.get_or_insert_default().update(layers),
            (Bookmark::Pending, Some(service)) if let Some(it) = self.followed.get_mut(service) => {
                it.wait(catalog, now);
            }
            (Bookmark::Subscription(report), Some(service)) => {
                if let Some((followed, objects)) = self.take_staged(service, catalog) {
                    followed.commit(report, objects, catalog, now);
                }
                for service in catalog.store().would_fit_again(&Scope::All) {
                    if self
                        .followed
                        .get(&service)
                        .is_some_and(|it| !it.starts_empty)
                    {
                        self.subscribe(&service, catalog, now);
                    }
                }
            }
            _ => {}
        }
        let is_up = self.is_up();
        (self.link.iter_mut()).for_each(|link| link.set_out_of_date(!is_up, now));
        if is_up && self.count(State::Unanswered) == 0 {
            self.grace = FIRST_GRACE;
        }
    }

    fn take_heartbeat(&mut self, heartbeat: Heartbeat, catalog: &mut Catalog, now: Instant) {
        (self.link.iter_mut()).for_each(|link| link.watching = Some(heartbeat.watching));
        let wide = catalog.scopes().keys().filter(|it| it.service().is_none());
        for scope in Vec::from_iter(wide.cloned()) {
            catalog.handle(Event::UpToDate(scope, UpToDate::Now), now);
        }
        if let Some(zone) = heartbeat.zone.filter(|zone| zone.len() <= 255) {
            catalog.handle(Event::OwnZoneReported(zone), now);
        }
    }

    /// When [`Self::handle_time`] must be called next.
    pub fn deadline(&self) -> Instant {
        let close_reason = self
            .link
            .iter()
            .map(|link| link.close_deadline(self.grace).0);
        close_reason.fold(self.next_sweep, Instant::min)
    }

    /// An error means that the connection is to be closed.
    pub fn handle_time(&mut self, catalog: &mut Catalog, now: Instant) -> Result<(), CloseReason> {
        if now >= self.next_sweep {
            self.next_sweep = now + IDLE_PERIOD;
            let is_idle = |service: &&Id| !catalog.zone.read().was_asked_about(service);
            for service in Vec::from_iter(self.followed.keys().filter(is_idle).cloned()) {
                self.unsubscribe(service, catalog, now);
            }
            catalog.zone.write(|zone| zone.clear_asked_flags());
        }
        match self
            .link
            .as_ref()
            .map(|link| link.close_deadline(self.grace))
        {
            Some((when, close_reason)) if when <= now => {
                if close_reason == CloseReason::OutOfDate {
                    self.grace = (self.grace * 2).min(MAX_GRACE);
                }
                Err(close_reason)
            }
            _ => Ok(()),
        }
    }
}
