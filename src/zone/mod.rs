//! The cluster's records, made on demand from slim Services and endpoints. No I/O happens here.

mod dependencies;
mod grammar;
mod labels;
mod listing;
mod lookup;
mod objects;
mod reconcile;
mod records;
mod rules;
mod scope;
mod service;
mod shared;
mod slice;
mod subscriptions;
mod topology;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;

pub(crate) use dependencies::Dependencies;
pub(crate) use grammar::{Below, labels_below};
pub(crate) use labels::{dashed, is_label, stands_for, undashed};
pub(crate) use objects::{EndpointNames, Id, Kind, ServicePattern, Spec};
pub(crate) use rules::Rules;
pub(crate) use scope::{Scope, SyncState};
pub(crate) use service::{Objects, Service};
pub(crate) use shared::SharedZone;
pub(crate) use slice::{Port, Ports, Row, Slice, SliceBuilder};
pub(crate) use subscriptions::{Coverage, Presence, WantedService};
pub(crate) use topology::Location;

/// What becomes of one Service.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Load(Objects),
    /// It exists, but its names are cluster DNS's to answer.
    Drop,
    Remove,
}

#[derive(Clone, Debug)]
pub(crate) struct Zone {
    pub rules: Rules,
    /// The location of the rules, with what has been learnt since.
    here: Location,
    scopes: Vec<(Scope, SyncState)>,
    subscriptions: BTreeMap<Id, subscriptions::Subscription>,
    services: BTreeMap<Id, Arc<Service>>,
    dropped: BTreeSet<Id>,
    /// Which Services mention an address, for PTR and `pod` names.
    by_address: BTreeSet<(u64, Id)>,
    endpoints: usize,
    /// Changes are numbered, for [`Zone::dependencies`]. This is the last one to each Service.
    revisions: BTreeMap<Id, u64>,
    last_change: u64,
    last_removal: u64,
    last_relocation: u64,
}

/// A change with its effects worked out, so that applying it is brief.
struct Prepared {
    id: Id,
    held: Option<Arc<Service>>,
    dropped: bool,
    /// The zone of an endpoint on podnamed's own node.
    own_zone: Option<Box<str>>,
    gained: Vec<u64>,
    lost: Vec<u64>,
}

impl Zone {
    pub fn new(rules: Rules, scopes: &[Scope]) -> Self {
        Self {
            here: rules.location.clone(),
            rules,
            scopes: scopes
                .iter()
                .map(|scope| (scope.clone(), SyncState::Loading))
                .collect(),
            subscriptions: BTreeMap::new(),
            services: BTreeMap::new(),
            dropped: BTreeSet::new(),
            by_address: BTreeSet::new(),
            endpoints: 0,
            revisions: BTreeMap::new(),
            last_change: 0,
            last_removal: 0,
            last_relocation: 0,
        }
    }

    pub fn services(&self) -> impl ExactSizeIterator<Item = &Service> {
        self.services.values().map(|service| &**service)
    }

    pub fn endpoint_count(&self) -> usize {
        self.endpoints
    }

    pub fn dropped_count(&self) -> usize {
        self.dropped.len()
    }

    pub fn is_dropped(&self, service: &Id) -> bool {
        self.dropped.contains(service)
    }

    /// Whether the Service is held or let go.
    pub fn knows_of(&self, service: &Id) -> bool {
        self.services.contains_key(service) || self.is_dropped(service)
    }

    pub fn set_sync_state(&mut self, scope: &Scope, sync_state: SyncState) {
        if let Some(subscription) = scope
            .service()
            .and_then(|it| self.subscriptions.get_mut(it))
        {
            subscription.sync_state = sync_state;
        }
        for (_, old) in self.scopes.iter_mut().filter(|(own, _)| own == scope) {
            *old = sync_state;
        }
    }

    pub fn apply(&mut self, id: Id, change: Change) {
        self.commit(self.prepare(id, change));
    }

    /// Inserting in order leaves a B-tree's nodes half full; building it at once fills them.
    fn compact(&mut self) {
        self.by_address = std::mem::take(&mut self.by_address).into_iter().collect();
    }

    fn prepare(&self, id: Id, change: Change) -> Prepared {
        let old = self.services.get(&id).map(|old| &**old);
        let dropped = matches!(change, Change::Drop);
        let held = match change {
            Change::Load(objects) => Some(Service::new(id.clone(), objects, &self.rules, old)),
            Change::Drop | Change::Remove => None,
        };
        let new = held.as_ref();
        let [came, went] = [(new, old), (old, new)].map(|(one, other)| {
            let addresses = one.into_iter().flat_map(|one| one.addresses_beyond(other));
            HashSet::from_iter(addresses)
        });
        // Most of a changed slice is as it was, and the rest may only have moved to another slice.
        let only_in = |one: &HashSet<IpAddr>, others, other: Option<&Service>| {
            let only = one
                .difference(others)
                .filter(|&&it| !other.is_some_and(|other| other.has_address(it)));
            only.copied().map(index_key).collect()
        };
        let own_zone = || {
            let node = self.here.node.as_deref()?;
            let rows = new?.slices_beyond(old).flat_map(Slice::rows);
            (rows.filter(|row| row.node == Some(node))).find_map(|row| row.zone.map(Box::from))
        };
        Prepared {
            gained: only_in(&came, &went, old),
            lost: only_in(&went, &came, new),
            own_zone: own_zone(),
            held: held.map(Arc::new),
            dropped,
            id,
        }
    }

    /// Returns the Service that was replaced, for the caller to drop when it suits.
    fn commit(&mut self, prepared: Prepared) -> Option<Arc<Service>> {
        let Prepared {
            id,
            held,
            dropped,
            own_zone,
            gained,
            lost,
        } = prepared;
        if let Some(zone) = own_zone {
            self.learn_own_zone(&zone);
        }
        for address in lost {
            self.by_address.remove(&(address, id.clone()));
        }
        self.by_address
            .extend(gained.into_iter().map(|address| (address, id.clone())));
        let old = self.services.remove(&id);
        self.endpoints -= old.as_ref().map_or(0, |old| old.len());
        self.dropped.remove(&id);
        self.last_change += 1;
        self.revisions.insert(id.clone(), self.last_change);
        match held {
            Some(service) => {
                self.endpoints += service.len();
                self.services.insert(id, service);
            }
            None if dropped => _ = self.dropped.insert(id),
            None => {
                self.revisions.remove(&id);
                self.last_removal = self.last_change;
            }
        }
        old
    }

    fn sync_state(&self, namespace: &str) -> Option<SyncState> {
        let scope = self
            .scopes
            .iter()
            .find(|(scope, _)| scope.contains(namespace));
        scope.map(|(_, sync_state)| *sync_state)
    }

    fn services_at(&self, address: IpAddr) -> impl Iterator<Item = &Service> {
        let key = index_key(address);
        self.by_address
            .range((key, Id::new("", ""))..)
            .take_while(move |(other, _)| *other == key)
            .filter_map(|(_, id)| self.services.get(id).map(|service| &**service))
    }
}

/// Keeps an index entry at 16 bytes. Two addresses may share a key, so
/// whoever looks one up checks it against the Service.
fn index_key(address: IpAddr) -> u64 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => foldhash::fast::FixedState::default().hash_one(address),
    }
}
