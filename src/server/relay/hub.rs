//! A relay's subscribers: who follows which Service, and whose turn it is to be written to.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use foldhash::HashMap;
use tracing::warn;

use super::subscriber::{BYTES_FOR_A_CONNECTION, Subscriber, choose_to_drop};
use super::subscription::Subscription;
use super::tenants::{Identity, Tenants};
pub use super::topic::SubscriberId;
use super::topic::{BYTES_FOR_A_TOPIC, Encoded, Topic};
use crate::cluster::api::mirror::Objects;
use crate::cluster::catalog::Catalog;
use crate::cluster::catalog::journal::RecentChanges;
use crate::cluster::catalog::sync::UpToDate;
use crate::cluster::relay::protocol::{Bookmark, Change, Line, Request, Subscribe, write_line};
use crate::dns::throttle::Throttle;
use crate::dns::zone::Id;
use crate::server::metrics::Metrics;

/// Lines are gathered up to this size for one write.
const WRITE_BYTES: usize = 16 << 10;

/// Room for the JSON of the objects that are being sent just now, or else an eighth of the limit.
const MAX_ENCODED_BYTES: usize = 4 << 20;

pub struct Hub {
    pub tenants: Tenants,
    topics: BTreeMap<Id, Topic>,
    subscribers: HashMap<SubscriberId, Subscriber>,
    /// Those with a subscription that waits for the relay to catch up.
    pending: BTreeSet<(SubscriberId, Id)>,
    encoded: Encoded,
    last_id: SubscriberId,
    bytes: usize,
    max_bytes: usize,
    max_subscribers: usize,
    log_throttle: Throttle,
    metrics: Arc<Metrics>,
}

impl Hub {
    pub fn new(max_bytes: usize, max_subscribers: usize, metrics: Arc<Metrics>) -> Self {
        metrics.relay_subscribers.set(0.0);
        metrics.relay_subscriptions.set(0.0);
        Self {
            tenants: Tenants::default(),
            topics: BTreeMap::new(),
            subscribers: HashMap::default(),
            pending: BTreeSet::new(),
            encoded: Encoded::within(MAX_ENCODED_BYTES.min(max_bytes / 8)),
            last_id: 0,
            bytes: 0,
            max_bytes,
            max_subscribers,
            log_throttle: Throttle::for_logs(),
            metrics,
        }
    }

    /// The subscriber may be gone again at once, if the relay is full.
    pub fn connect(&mut self, address: IpAddr, now: Instant) -> SubscriberId {
        self.last_id += 1;
        let subscriber = Subscriber::new(address, now);
        self.subscribers.insert(self.last_id, subscriber);
        self.metrics.relay_subscribers.add(1.0);
        self.charge(self.last_id, 0, BYTES_FOR_A_CONNECTION, now);
        self.last_id
    }

    pub fn admit(&mut self, id: SubscriberId, identity: Identity) {
        if let Some(subscriber) = self.subscribers.get_mut(&id) {
            subscriber.identity = identity;
        }
    }

    /// False if the subscriber has been dropped. Else `waker` is told of that, and of new lines.
    pub fn keep_waking(&mut self, id: SubscriberId, waker: &Waker) -> bool {
        let subscriber = self.subscribers.get_mut(&id);
        subscriber
            .map(|it| it.waker = Some(waker.clone()))
            .is_some()
    }

    pub fn disconnect(&mut self, id: SubscriberId) {
        let Some(subscriber) = self.subscribers.remove(&id) else {
            return;
        };
        for service in subscriber.subscriptions.keys() {
            self.leave_topic(id, service);
        }
        self.bytes -= subscriber.bytes;
        self.metrics.relay_subscribers.add(-1.0);
        subscriber.wake();
    }

    pub fn request(&mut self, id: SubscriberId, request: Request, catalog: &Catalog, now: Instant) {
        match request {
            Request::Subscribe(request) => self.subscribe(id, request, catalog, now),
            Request::Unsubscribe { service } => self.unsubscribe(id, &service, now),
            Request::Unknown => {}
        }
    }

    fn subscribe(&mut self, id: SubscriberId, request: Subscribe, catalog: &Catalog, now: Instant) {
        let Some(subscriber) = self.subscribers.get_mut(&id) else {
            return;
        };
        if let Some(old) = subscriber.subscriptions.get_mut(&request.service)
            && old.number == request.subscription
        {
            old.endpoints = request.endpoints;
            return subscriber.make_due(&request.service);
        }
        let service = match self.topics.get_key_value(&request.service) {
            Some((shared, _)) => shared.clone(),
            None => request.service.clone(),
        };
        let topic = self.topics.entry(service.clone()).or_default();
        if topic.subscribers.is_empty() {
            topic.refresh(&service, catalog);
        }
        if topic.subscribers.insert(id) {
            self.metrics.relay_subscriptions.add(1.0);
        }
        let new = Subscription::new(request, now);
        let bytes = new.bytes();
        let old = subscriber.subscriptions.insert(service.clone(), new);
        if old.is_some() {
            subscriber.cancel(&service);
        }
        subscriber.make_due(&service);
        self.charge(id, old.map_or(0, |old| old.bytes()), bytes, now);
    }

    fn unsubscribe(&mut self, id: SubscriberId, service: &Id, now: Instant) {
        if let Some(subscriber) = self.subscribers.get_mut(&id)
            && let Some(old) = subscriber.subscriptions.remove(service)
        {
            subscriber.cancel(service);
            self.leave_topic(id, service);
            self.charge(id, old.bytes(), 0, now);
        }
    }

    fn leave_topic(&mut self, id: SubscriberId, service: &Id) {
        self.pending.remove(&(id, service.clone()));
        self.metrics.relay_subscriptions.add(-1.0);
        if let Some(topic) = self.topics.get_mut(service)
            && topic.subscribers.remove(&id)
            && topic.subscribers.is_empty()
        {
            self.topics.remove(service);
        }
    }

    /// Wakes the subscribers that the changes concern.
    pub fn catch_up(&mut self, recent: RecentChanges, catalog: &Catalog, now: Instant) {
        let (subscribers, mut slow) = (&mut self.subscribers, BTreeSet::new());
        let mut refresh = |(service, topic): (&Id, &mut Topic)| {
            let concerns_all =
                topic.refresh(service, catalog) || recent.sync_changed || topic.is_headless();
            for id in &topic.subscribers {
                let Some(subscriber) = subscribers.get_mut(id) else {
                    continue;
                };
                if concerns_all || subscriber.wants_endpoints(service) {
                    subscriber.make_due(service);
                }
                slow.extend((subscriber.outgoing.len() > 0).then_some(*id));
            }
        };
        if recent.sync_changed {
            self.topics.iter_mut().for_each(&mut refresh);
        }
        let mut namespaces = BTreeSet::new();
        for (service, &came_or_went) in recent.services.iter().filter(|_| !recent.sync_changed) {
            self.topics
                .range_mut(service..=service)
                .for_each(&mut refresh);
            namespaces.extend(came_or_went.then(|| service.namespace()));
        }
        // It may be the namespace's first Service or its last, which the absent ones must hear.
        for namespace in namespaces {
            (self.topics.range_mut(Id::new(namespace, "")..))
                .take_while(|(service, _)| service.namespace() == namespace)
                .filter(|(_, topic)| topic.spec.is_none())
                .for_each(&mut refresh);
        }
        for (id, service) in std::mem::take(&mut self.pending) {
            if let Some(subscriber) = subscribers.get_mut(&id) {
                subscriber.make_due(&service);
            }
        }
        self.reshare(recent.reshared);
        for id in slow {
            self.recount_backlog(id, catalog, now);
        }
    }

    pub fn set_namespaces(&mut self, namespaces: Objects, are_current: bool) {
        let changed = self.tenants.set_namespaces(namespaces, are_current);
        self.reshare(changed);
    }

    fn reshare(&mut self, namespaces: BTreeSet<String>) {
        for namespace in namespaces {
            let from_first = self.topics.range(Id::new(&namespace, "")..);
            for (service, topic) in from_first.take_while(|(it, _)| it.namespace() == namespace) {
                for id in &topic.subscribers {
                    (self.subscribers.get_mut(id).into_iter()).for_each(|it| it.make_due(service));
                }
            }
        }
    }

    /// Call it every second.
    pub fn tick(&mut self, catalog: &Catalog, now: Instant) {
        let watching = is_watching(catalog);
        let mut expired = Vec::new();
        for (&id, subscriber) in &self.subscribers {
            if subscriber.identity.expires.is_some_and(|then| then <= now) {
                expired.push(id);
            } else if subscriber.lacks_settings(&self.tenants)
                || subscriber.next_heartbeat(watching, catalog, now).is_some()
            {
                subscriber.wake();
            }
        }
        expired.into_iter().for_each(|id| self.disconnect(id));
    }

    /// Call it when the connection has taken the last lines. Empty if there is nothing to say.
    pub fn next_lines(&mut self, id: SubscriberId, catalog: &Catalog, now: Instant) -> Vec<u8> {
        let mut out = Vec::new();
        let Some(subscriber) = self.subscribers.get_mut(&id) else {
            return out;
        };
        // The settings go first, since the heartbeat lets a new pod start.
        let lacks_settings = subscriber.lacks_settings(&self.tenants);
        let settings = lacks_settings.then(|| subscriber.next_settings(&self.tenants));
        let heartbeat = subscriber.next_heartbeat(is_watching(catalog), catalog, now);
        subscriber.heartbeat = heartbeat.clone().or(subscriber.heartbeat.take());
        let bookmarks = [
            settings.map(Bookmark::Settings),
            heartbeat.map(Bookmark::Relay),
        ];
        for object in bookmarks.into_iter().flatten() {
            let line = Line {
                r#type: Change::Bookmark,
                service: None,
                subscription: None,
                object,
            };
            write_line(&mut out, &line);
        }
        let (mut before, mut after) = (0, 0);
        while out.len() < WRITE_BYTES {
            if let Some(line) = subscriber.outgoing.next() {
                line.write(&mut self.encoded, &mut out);
            } else if let Some(service) = subscriber.due.pop_front()
                && let Some(subscription) = subscriber.subscriptions.get_mut(&service)
                && let Some(topic) = self.topics.get_mut(&service)
            {
                let hidden = (self.tenants).hide(&service, &subscriber.identity, catalog.store());
                before += subscription.bytes();
                let lines = subscription.catch_up(&service, topic, hidden, catalog, now);
                after += subscription.bytes();
                subscriber.outgoing = lines.into_iter();
                self.pending
                    .extend(subscription.is_pending().then_some((id, service)));
            } else {
                subscriber.outgoing = Default::default();
                break;
            }
        }
        if !out.is_empty() {
            subscriber.written = now;
        }
        subscriber.unwritten_bytes = out.capacity();
        self.charge(id, before, after, now);
        self.recount_backlog(id, catalog, now);
        out
    }

    fn recount_backlog(&mut self, id: SubscriberId, catalog: &Catalog, now: Instant) {
        if let Some(subscriber) = self.subscribers.get_mut(&id) {
            let (before, after) = subscriber.recount_backlog(catalog.store());
            self.charge(id, before, after, now);
        }
    }

    fn charge(&mut self, id: SubscriberId, before: usize, after: usize, now: Instant) {
        if let Some(subscriber) = self.subscribers.get_mut(&id) {
            subscriber.bytes = subscriber.bytes + after - before;
            self.bytes = self.bytes + after - before;
        }
        while let Some((label, limit)) = self.exceeded_limit()
            && let Some((client, victim)) = choose_to_drop(&self.subscribers, id)
        {
            self.metrics.dropped(label);
            if self.log_throttle.allows(now) {
                warn!(%client, "over {limit}: dropped a subscriber; raise the limit, or add replicas");
            }
            self.disconnect(victim);
        }
    }

    /// Its label in the metrics, and its name for a user.
    fn exceeded_limit(&self) -> Option<(&'static str, &'static str)> {
        let shared = self.topics.len() * BYTES_FOR_A_TOPIC + self.encoded.max_bytes;
        if self.bytes + shared > self.max_bytes {
            return Some(("relay_memory", "--relay-memory"));
        }
        (self.subscribers.len() > self.max_subscribers)
            .then_some(("relay_descriptors", "the limit on open files"))
    }
}

fn is_watching(catalog: &Catalog) -> bool {
    (catalog.scopes().values()).any(|watch| watch.sync.up_to_date == UpToDate::Now)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_connected(hub: &mut Hub, id: SubscriberId) -> bool {
        hub.keep_waking(id, Waker::noop())
    }

    fn hub_for(connections: usize) -> Hub {
        let bytes = connections * BYTES_FOR_A_CONNECTION * 8 / 7 + 8;
        Hub::new(bytes, usize::MAX, Arc::new(Metrics::default()))
    }

    #[test]
    fn an_address_with_many_connections_loses_them_to_the_others() {
        let (mut hub, now) = (hub_for(10), Instant::now());
        let greedy = Vec::from_iter((0..50).map(|_| hub.connect([10, 0, 0, 99].into(), now)));
        let modest = Vec::from_iter((0..9).map(|host| hub.connect([10, 0, 0, host].into(), now)));
        assert!(modest.into_iter().all(|id| is_connected(&mut hub, id)));
        assert_eq!(
            greedy
                .into_iter()
                .filter(|&id| is_connected(&mut hub, id))
                .count(),
            1
        );
    }

    #[test]
    fn a_relay_that_is_simply_full_refuses_the_new_connection() {
        let (mut hub, now) = (hub_for(10), Instant::now());
        let all = Vec::from_iter((0..20).map(|host| hub.connect([10, 0, 0, host].into(), now)));
        let kept = Vec::from_iter(all.iter().copied().filter(|&id| is_connected(&mut hub, id)));
        assert_eq!(kept, all[..10]);
    }
}
