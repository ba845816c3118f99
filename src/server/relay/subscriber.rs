//! One connection to a relay, and which one is dropped when memory runs out.

use std::collections::{BTreeMap, VecDeque};
use std::net::IpAddr;
use std::rc::{Rc, Weak};
use std::task::Waker;
use std::time::Instant;

use foldhash::HashMap;

use super::subscription::{Outgoing, Subscription};
use super::tenants::{Identity, Tenants};
use super::topic::SubscriberId;
use crate::cluster::catalog::Catalog;
use crate::cluster::catalog::store::Store;
use crate::cluster::relay::protocol::{HEARTBEAT_INTERVAL, Heartbeat};
use crate::cluster::schema::SHARE;
use crate::config::layers::{Layers, Values};
use crate::dns::zone::Id;

/// Its task, its tables, hyper's two buffers, and the longest request line that it may leave unfinished.
pub(super) const BYTES_FOR_A_CONNECTION: usize = 32 << 10;

pub(super) struct Subscriber {
    pub address: IpAddr,
    pub identity: Identity,
    pub subscriptions: BTreeMap<Id, Subscription>,
    /// The Services that may have changed, each once, in turn.
    pub due: VecDeque<Id>,
    /// The rest of the Service whose turn it is.
    pub outgoing: std::vec::IntoIter<Outgoing>,
    pub heartbeat: Option<Heartbeat>,
    /// The layers of settings that it was sent last.
    layers: [Weak<Values>; 2],
    pub written: Instant,
    /// The size of the lines that its socket has not taken yet.
    pub unwritten_bytes: usize,
    /// What it was last charged for those and for `outgoing`.
    backlog_bytes: usize,
    pub bytes: usize,
    pub waker: Option<Waker>,
}

impl Subscriber {
    pub fn new(address: IpAddr, now: Instant) -> Self {
        Self {
            address,
            identity: Identity::default(),
            subscriptions: BTreeMap::new(),
            due: VecDeque::new(),
            outgoing: Default::default(),
            heartbeat: None,
            written: now,
            layers: Default::default(),
            unwritten_bytes: 0,
            backlog_bytes: 0,
            bytes: 0,
            waker: None,
        }
    }

    pub fn wants_endpoints(&self, service: &Id) -> bool {
        (self.subscriptions.get(service)).is_some_and(|it| it.endpoints)
    }

    pub fn make_due(&mut self, service: &Id) {
        if let Some(subscription) = self.subscriptions.get_mut(service)
            && !std::mem::replace(&mut subscription.is_due, true)
        {
            self.due.push_back(service.clone());
            self.wake();
        }
    }

    pub fn wake(&self) {
        self.waker.iter().for_each(Waker::wake_by_ref);
    }

    /// Forgets what it was still to be sent about a Service.
    pub fn cancel(&mut self, service: &Id) {
        self.due.retain(|due| due != service);
        if (self.outgoing.as_slice().first()).is_some_and(|it| it.service == *service) {
            self.outgoing = Default::default();
        }
    }

    /// What its backlog took before, and takes now. A slow reader keeps replaced slices in memory.
    pub fn recount_backlog(&mut self, store: &Store) -> (usize, usize) {
        let outgoing = self.outgoing.as_slice().iter().map(|it| it.bytes(store));
        let bytes = self.unwritten_bytes + outgoing.sum::<usize>();
        (std::mem::replace(&mut self.backlog_bytes, bytes), bytes)
    }

    pub fn lacks_settings(&self, tenants: &Tenants) -> bool {
        let mut layers = tenants.layers(&self.identity).into_iter().zip(&self.layers);
        layers.any(|(known, sent)| known.is_some_and(|it| Rc::as_ptr(it) != sent.as_ptr()))
    }

    /// The settings, which from then on it is taken to have.
    pub fn next_settings(&mut self, tenants: &Tenants) -> Layers {
        let layers = tenants.layers(&self.identity);
        self.layers = layers.map(|it| it.map(Rc::downgrade).unwrap_or_default());
        let [chart, mut namespace] = layers.map(|it| it.map(|it| Values::clone(it)));
        namespace.as_mut().and_then(|it| it.remove(SHARE));
        Layers { chart, namespace }
    }

    /// `None` unless one is due.
    pub fn next_heartbeat(
        &self,
        watching: bool,
        catalog: &Catalog,
        now: Instant,
    ) -> Option<Heartbeat> {
        let zone = (self.identity.node.as_deref()).and_then(|node| catalog.zone_of(node));
        let is_known = (self.heartbeat.as_ref())
            .is_some_and(|it| (it.watching, it.zone.as_deref()) == (watching, zone));
        (!is_known || now >= self.written + HEARTBEAT_INTERVAL).then(|| Heartbeat {
            watching,
            zone: zone.map(Box::from),
        })
    }
}

/// The largest connection of the address that uses most memory. If none stands out, the relay is
/// simply full, and whoever asks for more must go elsewhere.
pub(super) fn choose_to_drop(
    subscribers: &HashMap<SubscriberId, Subscriber>,
    asker: SubscriberId,
) -> Option<(IpAddr, SubscriberId)> {
    let mut by_address = HashMap::<_, usize>::default();
    for subscriber in subscribers.values() {
        *by_address.entry(subscriber.address).or_default() += subscriber.bytes;
    }
    let (&address, &most) = by_address.iter().max_by_key(|&(_, bytes)| bytes)?;
    let of_the_others = by_address.values().sum::<usize>() - most;
    let stands_out = most.saturating_mul(by_address.len() - 1) >= 2 * of_the_others;
    if let (false, Some(own)) = (stands_out, subscribers.get(&asker)) {
        return Some((own.address, asker));
    }
    (subscribers.iter().filter(|(_, it)| it.address == address))
        // One that has not even sent its request goes before one of the usual size.
        .max_by_key(|&(id, it)| (it.bytes << u8::from(it.heartbeat.is_none()), id))
        .map(|(&id, _)| (address, id))
}
