//! A sidecar's subscriptions: what it asks a relay for, and what the replies mean for its catalog.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Deserialize;
use tracing::warn;

use super::hub::HEARTBEAT_INTERVAL;
use super::protocol::{
    Bookmark, Change, Has, MAX_REQUEST_BYTES, Received, Report, Request, Subscribe, digest,
    milliseconds, write_line,
};
use crate::cluster::catalog::{Catalog, Event};
use crate::cluster::encoding::Encoding;
use crate::cluster::export;
use crate::cluster::framing::Garbled;
use crate::cluster::objects::{Resource, Update};
use crate::cluster::store::Store;
use crate::cluster::trust::Currency;
use crate::metrics::{Bound, Metrics};
use crate::zone::{Coverage, Id, Presence, Scope, Want};

const MAX_SUBSCRIPTIONS: usize = 2048;
/// No more are sent until some are answered, so that a flood of names builds up no queue.
const MAX_UNANSWERED: usize = 64;
const MAX_UNSENT_BYTES: usize = 64 << 10;
/// A subscription that no question has needed for between one and two of these is ended.
const IDLE_PERIOD: Duration = Duration::from_secs(3600);

/// A relay that says nothing for this long is gone: after a request, or at any time.
const REPLY_TIMEOUT: Duration = Duration::from_secs(3);
const SILENCE_TIMEOUT: Duration = HEARTBEAT_INTERVAL.saturating_mul(2);
/// A replica that is out of date for this long is left for another. If all are, the wait doubles.
const FIRST_LOYALTY: Duration = Duration::from_secs(10);
const MAX_LOYALTY: Duration = Duration::from_secs(160);

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Trouble {
    #[error("the relay went silent")]
    Silent,
    #[error("the relay's own watch is down or behind; trying another replica")]
    OutOfDate,
}

pub(crate) struct Follower {
    subscriptions: BTreeMap<Id, Subscription>,
    last_number: u64,
    connection: Option<Connection>,
    loyalty: Duration,
    next_sweep: Instant,
    metrics: Arc<Metrics>,
}

struct Subscription {
    number: u64,
    endpoints: bool,
    state: State,
    /// The relay was told that nothing is held, so its first changes replace all that is.
    starts_empty: bool,
}

/// On the present connection.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Unanswered,
    OutOfDate,
    Current,
}

struct Connection {
    unsent: Vec<u8>,
    /// A Service's changes so far, which take effect at their bookmark.
    staged: Option<(u64, Store)>,
    heard: Instant,
    /// When a request went out, if nothing has come since.
    asked: Option<Instant>,
    watching: Option<bool>,
    out_of_date_since: Option<Instant>,
}

#[derive(Deserialize)]
struct Kind<'a> {
    kind: &'a str,
}

impl Follower {
    /// Takes over the subscriptions that the catalog has from the state folder.
    pub fn new(catalog: &Catalog, metrics: Arc<Metrics>, now: Instant) -> Self {
        let restored = catalog.scopes().iter().filter_map(|(scope, tracked)| {
            let endpoints = tracked.coverage.is_some_and(|it| it.endpoints);
            Some((scope.service()?.clone(), Subscription::new(endpoints)))
        });
        Self {
            subscriptions: restored.collect(),
            last_number: 0,
            connection: None,
            loyalty: FIRST_LOYALTY,
            next_sweep: now + IDLE_PERIOD,
            metrics,
        }
    }

    pub fn subscriptions(&self) -> usize {
        self.subscriptions.len()
    }

    /// Whether the relay is there, and all that it gives is current.
    pub fn is_up(&self) -> bool {
        self.connection
            .as_ref()
            .is_some_and(|it| it.watching == Some(true))
            && self.count(State::OutOfDate) == 0
    }

    pub fn has_been_greeted(&self) -> bool {
        self.connection
            .as_ref()
            .is_some_and(|it| it.watching.is_some())
    }

    pub fn takes_wants(&self) -> bool {
        self.connection.as_ref().is_none_or(|connection| {
            connection.unsent.len() < MAX_UNSENT_BYTES
                && self.count(State::Unanswered) < MAX_UNANSWERED
        })
    }

    fn count(&self, state: State) -> usize {
        self.subscriptions
            .values()
            .filter(|it| it.state == state)
            .count()
    }

    pub fn has_unsent(&self) -> bool {
        self.connection
            .as_ref()
            .is_some_and(|it| !it.unsent.is_empty())
    }

    pub fn take_unsent(&mut self) -> Vec<u8> {
        (self.connection.as_mut()).map_or_else(Vec::new, |it| std::mem::take(&mut it.unsent))
    }

    pub fn connected(&mut self, catalog: &Catalog, now: Instant) {
        self.connection = Some(Connection {
            unsent: Vec::new(),
            staged: None,
            heard: now,
            asked: Some(now),
            watching: None,
            out_of_date_since: None,
        });
        for service in Vec::from_iter(self.subscriptions.keys().cloned()) {
            self.subscribe(&service, catalog, now);
        }
    }

    pub fn disconnected(&mut self, went_silent: bool, catalog: &mut Catalog, now: Instant) {
        let Some(connection) = self.connection.take() else {
            return;
        };
        let down = Currency::Until(if went_silent { connection.heard } else { now });
        let current =
            (catalog.scopes().iter()).filter(|(_, it)| it.trust.currency == Currency::Now);
        for scope in Vec::from_iter(current.map(|(scope, _)| scope.clone())) {
            catalog.handle(Event::Currency(scope, down), now);
        }
    }

    pub fn want(&mut self, want: Want, catalog: &mut Catalog, now: Instant) {
        let Want {
            service, endpoints, ..
        } = want;
        if let Some(known) = self.subscriptions.get_mut(&service) {
            if endpoints && !std::mem::replace(&mut known.endpoints, true) {
                let request = known.request(&service, None);
                self.send(&request, now);
            }
            return;
        }
        if self.subscriptions.len() >= MAX_SUBSCRIPTIONS
            && let Some(victim) = self.least_needed(catalog)
        {
            self.metrics.dropped(Bound::Subscriptions);
            self.unsubscribe(victim, catalog, now);
        }
        catalog.handle(Event::Opened(Scope::Service(service.clone())), now);
        self.subscriptions
            .insert(service.clone(), Subscription::new(endpoints));
        self.subscribe(&service, catalog, now);
    }

    /// Names that do not exist go first, so that a flood of them costs no Service its records.
    fn least_needed(&self, catalog: &Catalog) -> Option<Id> {
        let zone = catalog.zone.read();
        let need = |&(service, it): &(&Id, &Subscription)| {
            let is_new = it.state == State::Unanswered && self.connection.is_some();
            (
                is_new,
                zone.knows_of(service),
                zone.was_asked_about(service),
                it.number,
            )
        };
        Some(self.subscriptions.iter().min_by_key(need)?.0.clone())
    }

    /// Begins anew with the relay, and tells it what need not be sent again.
    fn subscribe(&mut self, service: &Id, catalog: &Catalog, now: Instant) {
        let Some(subscription) = self.subscriptions.get_mut(service) else {
            return;
        };
        self.last_number += 1;
        (subscription.number, subscription.state) = (self.last_number, State::Unanswered);
        let store = catalog.store();
        let tracked = catalog.scopes().get(&Scope::Service(service.clone()));
        let nothing = || {
            let (versions, told) = tracked?.versions?;
            Some(Has {
                versions,
                age_milliseconds: milliseconds(now - told),
                ..Has::default()
            })
        };
        let everything = store
            .held_spec(service)
            .zip(nothing())
            .map(|(spec, rest)| Has {
                service: Some(digest(&export::service(service, spec))),
                slices: (store.held_slices(service).iter())
                    .map(|(id, it)| (id.name().into(), digest(&export::slice(id, service, it))))
                    .collect(),
                ..rest
            });
        let fits =
            |it: &Request| serde_json::to_vec(it).is_ok_and(|it| it.len() < MAX_REQUEST_BYTES);
        let request = everything
            .map(|has| subscription.request(service, Some(has)))
            .filter(fits);
        subscription.starts_empty = request.is_none();
        let request = request.unwrap_or_else(|| subscription.request(service, nothing()));
        self.send(&request, now);
    }

    fn unsubscribe(&mut self, service: Id, catalog: &mut Catalog, now: Instant) {
        self.subscriptions.remove(&service);
        catalog.handle(Event::Closed(service.clone()), now);
        self.send(&Request::Unsubscribe { service }, now);
    }

    fn send(&mut self, request: &Request, now: Instant) {
        if let Some(connection) = &mut self.connection {
            write_line(&mut connection.unsent, request);
            if matches!(request, Request::Subscribe(_)) {
                connection.asked.get_or_insert(now);
            }
        }
    }

    /// Any bytes at all show that the relay is alive.
    pub fn heard(&mut self, now: Instant) {
        if let Some(connection) = &mut self.connection {
            (connection.heard, connection.asked) = (now, None);
        }
    }

    pub fn receive(
        &mut self,
        line: &[u8],
        catalog: &mut Catalog,
        now: Instant,
    ) -> Result<(), Garbled> {
        let garbled = |error: serde_json::Error| Garbled(error.to_string());
        let line: Received = serde_json::from_slice(line).map_err(garbled)?;
        let object = line.object.get();
        // Lines for a subscription that has ended or begun anew may still be under way.
        let service = line.service.filter(|service| {
            (self.subscriptions.get(service)).is_some_and(|it| Some(it.number) == line.subscription)
        });
        match (line.r#type, service) {
            (Change::Bookmark, service) => {
                let bookmark = serde_json::from_str(object).map_err(garbled)?;
                self.take_bookmark(bookmark, service, catalog, now);
            }
            (change @ (Change::Added | Change::Modified | Change::Deleted), Some(service)) => {
                let Kind { kind } = serde_json::from_str(object).map_err(garbled)?;
                if let Some(update) = self.update(change, kind, object.as_bytes(), &service) {
                    self.stage(update, &service, catalog, now);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// `None` unless the object is one of that Service's.
    fn update(&self, change: Change, kind: &str, object: &[u8], service: &Id) -> Option<Update> {
        let resource = match kind {
            "Service" => Resource::Services,
            "EndpointSlice" => Resource::EndpointSlices,
            _ => return None,
        };
        let namespace = service.namespace();
        let update = match change {
            Change::Deleted => resource.deletion(Encoding::Json.metadata(object).id(namespace)),
            _ => Encoding::Json.usable(resource, object, namespace, &self.metrics)?,
        };
        match &update {
            Update::Service(owner, _) | Update::Slice(_, Some((owner, _))) if owner != service => {
                None
            }
            _ => Some(update),
        }
    }

    fn stage(&mut self, mut update: Update, service: &Id, catalog: &mut Catalog, now: Instant) {
        catalog.store().share(&mut update);
        let staged = self.staged(service, catalog);
        let Some((number, mut store)) = staged else {
            return;
        };
        if store.apply(update).is_ok() {
            if let Some(connection) = &mut self.connection {
                connection.staged = Some((number, store));
            }
            return;
        }
        // The other Services must not lose their connection over this one.
        warn!(%service, "too many EndpointSlices for --max-endpoints: this Service's names are forwarded");
        self.metrics.dropped(Bound::Endpoints);
        self.send(
            &Request::Unsubscribe {
                service: service.clone(),
            },
            now,
        );
        catalog.handle(
            Event::Snapshot(Scope::Service(service.clone()), Store::new(0)),
            now,
        );
        catalog.handle(Event::Covered(service.clone(), Coverage::default()), now);
        if let Some(subscription) = self.subscriptions.get_mut(service) {
            (subscription.number, subscription.state) = (0, State::Current);
        }
    }

    /// The Service as it will be at the next bookmark.
    fn staged(&mut self, service: &Id, catalog: &Catalog) -> Option<(u64, Store)> {
        let subscription = self.subscriptions.get(service)?;
        let begun = self.connection.as_mut()?.staged.take();
        begun
            .filter(|&(number, _)| number == subscription.number)
            .or_else(|| {
                let store = match subscription.starts_empty {
                    true => catalog.store().for_relist(&Scope::Service(service.clone())),
                    false => catalog.store().copy_of(service),
                };
                Some((subscription.number, store))
            })
    }

    fn take_bookmark(
        &mut self,
        bookmark: Bookmark,
        service: Option<Id>,
        catalog: &mut Catalog,
        now: Instant,
    ) {
        match (bookmark, service) {
            (Bookmark::Subscription(report), Some(service)) => {
                self.commit(report, service, catalog, now)
            }
            (Bookmark::Pending, Some(service)) => {
                let scope = Scope::Service(service.clone());
                if catalog
                    .scopes()
                    .get(&scope)
                    .is_some_and(|it| it.trust.currency == Currency::Now)
                {
                    catalog.handle(Event::Currency(scope, Currency::Until(now)), now);
                }
                self.subscriptions
                    .entry(service)
                    .and_modify(|it| it.state = State::OutOfDate);
            }
            (Bookmark::Relay(heartbeat), _) => {
                self.connection
                    .iter_mut()
                    .for_each(|it| it.watching = Some(heartbeat.watching));
                let wide = catalog.scopes().keys().filter(|it| it.service().is_none());
                for scope in Vec::from_iter(wide.cloned()) {
                    catalog.handle(Event::Currency(scope, Currency::Now), now);
                }
                if let Some(zone) = heartbeat.zone.filter(|zone| zone.len() <= 255) {
                    catalog.handle(Event::Located(zone), now);
                }
            }
            _ => {}
        }
        let is_up = self.is_up();
        if let Some(connection) = &mut self.connection {
            connection.out_of_date_since =
                (!is_up).then(|| connection.out_of_date_since.unwrap_or(now));
        }
        if is_up && self.count(State::Unanswered) == 0 {
            self.loyalty = FIRST_LOYALTY;
        }
    }

    fn commit(&mut self, report: Report, service: Id, catalog: &mut Catalog, now: Instant) {
        let Some((_, store)) = self.staged(&service, catalog) else {
            return;
        };
        let scope = Scope::Service(service.clone());
        let stale = report
            .stale_milliseconds
            .map(|it| Duration::from_millis(it.into()));
        let currency = match (stale, catalog.scopes().get(&scope)) {
            // What it had from another replica may be newer than this one knows.
            (Some(stale), Some(tracked)) => {
                (now.checked_sub(stale).max(tracked.trust.currency.ended()))
                    .map_or(Currency::Never, Currency::Until)
            }
            _ => Currency::Now,
        };
        catalog.handle(Event::Snapshot(scope.clone(), store), now);
        catalog.handle(Event::Covered(service.clone(), report.coverage), now);
        catalog.handle(Event::Reached(scope.clone(), report.versions), now);
        catalog.handle(Event::Currency(scope, currency), now);
        if let Some(subscription) = self.subscriptions.get_mut(&service) {
            let is_stale = stale.is_some() && report.coverage.presence != Presence::NotHeld;
            subscription.state = if is_stale {
                State::OutOfDate
            } else {
                State::Current
            };
            subscription.starts_empty = false;
        }
        for service in catalog.store().would_fit_again(&Scope::All) {
            if self
                .subscriptions
                .get(&service)
                .is_some_and(|it| !it.starts_empty)
            {
                self.subscribe(&service, catalog, now);
            }
        }
    }

    /// When [`Self::handle_time`] must be called next.
    pub fn deadline(&self) -> Instant {
        let troubles = self.troubles().map(|(when, _)| when);
        troubles.fold(self.next_sweep, Instant::min)
    }

    /// An error means that the connection is to be closed.
    pub fn handle_time(&mut self, catalog: &mut Catalog, now: Instant) -> Result<(), Trouble> {
        if now >= self.next_sweep {
            self.next_sweep = now + IDLE_PERIOD;
            let is_idle = |service: &&Id| !catalog.zone.read().was_asked_about(service);
            for service in Vec::from_iter(self.subscriptions.keys().filter(is_idle).cloned()) {
                self.unsubscribe(service, catalog, now);
            }
            catalog.zone.write(|zone| zone.forget_questions());
        }
        let Some((_, trouble)) = self.troubles().find(|&(when, _)| when <= now) else {
            return Ok(());
        };
        if trouble == Trouble::OutOfDate {
            self.loyalty = (self.loyalty * 2).min(MAX_LOYALTY);
        }
        Err(trouble)
    }

    fn troubles(&self) -> impl Iterator<Item = (Instant, Trouble)> + use<> {
        let all = self.connection.as_ref().map(|it| {
            [
                it.asked
                    .map(|asked| (asked + REPLY_TIMEOUT, Trouble::Silent)),
                Some((it.heard + SILENCE_TIMEOUT, Trouble::Silent)),
                it.out_of_date_since
                    .map(|since| (since + self.loyalty, Trouble::OutOfDate)),
            ]
        });
        all.into_iter().flatten().flatten()
    }
}

impl Subscription {
    fn new(endpoints: bool) -> Self {
        Self {
            number: 0,
            endpoints,
            state: State::Unanswered,
            starts_empty: true,
        }
    }

    fn request(&self, service: &Id, has: Option<Has>) -> Request {
        Request::Subscribe(Subscribe {
            service: service.clone(),
            subscription: self.number,
            endpoints: self.endpoints,
            has,
        })
    }
}
