//! The cluster's records, made on demand from slim Services and endpoints. No I/O happens here.

mod basis;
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

pub(crate) use basis::Basis;
pub(crate) use grammar::{Below, labels_below};
pub(crate) use labels::{dashed, is_label, stands_for, undashed};
pub(crate) use objects::{EndpointNames, Id, Kind, ServicePattern, Spec};
pub(crate) use rules::Rules;
pub(crate) use scope::{Scope, Standing};
pub(crate) use service::{Objects, Service};
pub(crate) use shared::SharedZone;
pub(crate) use slice::{Port, Ports, Row, Slice, SliceBuilder};
pub(crate) use subscriptions::{Coverage, Presence, Want};
pub(crate) use topology::Location;

/// What becomes of one Service.
#[derive(Clone, Debug)]
pub(crate) enum Change {
    Hold(Objects),
    /// It exists, but its names are cluster DNS's to answer.
    LetGo,
    Remove,
}

#[derive(Clone, Debug)]
pub(crate) struct Zone {
    pub rules: Rules,
    /// The location of the rules, with what has been learnt since.
    here: Location,
    scopes: Vec<(Scope, Standing)>,
    subscriptions: BTreeMap<Id, subscriptions::Subscription>,
    services: BTreeMap<Id, Arc<Service>>,
    let_go: BTreeSet<Id>,
    /// Which Services mention an address, for PTR and `pod` names.
    by_address: BTreeSet<(u64, Id)>,
    endpoints: usize,
    /// Changes are numbered, for [`Zone::basis`]. This is the last one to each Service.
    revisions: BTreeMap<Id, u64>,
    last_change: u64,
    last_removal: u64,
    last_relocation: u64,
}

/// A change with its effects worked out, so that applying it is brief.
struct Prepared {
    id: Id,
    held: Option<Arc<Service>>,
    let_go: bool,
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
                .map(|scope| (scope.clone(), Standing::Awaited))
                .collect(),
            subscriptions: BTreeMap::new(),
            services: BTreeMap::new(),
            let_go: BTreeSet::new(),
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

    pub fn let_go_count(&self) -> usize {
        self.let_go.len()
    }

    pub fn is_let_go(&self, service: &Id) -> bool {
        self.let_go.contains(service)
    }

    /// Whether the Service is held or let go.
    pub fn knows_of(&self, service: &Id) -> bool {
        self.services.contains_key(service) || self.is_let_go(service)
    }

    pub fn set_standing(&mut self, scope: &Scope, standing: Standing) {
        if let Some(subscription) = scope
            .service()
            .and_then(|it| self.subscriptions.get_mut(it))
        {
            subscription.standing = standing;
        }
        for (_, old) in self.scopes.iter_mut().filter(|(own, _)| own == scope) {
            *old = standing;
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
        let let_go = matches!(change, Change::LetGo);
        let held = match change {
            Change::Hold(objects) => Some(Service::new(id.clone(), objects, &self.rules, old)),
            Change::LetGo | Change::Remove => None,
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
            let_go,
            id,
        }
    }

    /// Returns the Service that was replaced, for the caller to drop when it suits.
    fn commit(&mut self, prepared: Prepared) -> Option<Arc<Service>> {
        let Prepared {
            id,
            held,
            let_go,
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
        self.let_go.remove(&id);
        self.last_change += 1;
        self.revisions.insert(id.clone(), self.last_change);
        match held {
            Some(service) => {
                self.endpoints += service.len();
                self.services.insert(id, service);
            }
            None if let_go => _ = self.let_go.insert(id),
            None => {
                self.revisions.remove(&id);
                self.last_removal = self.last_change;
            }
        }
        old
    }

    fn standing(&self, namespace: &str) -> Option<Standing> {
        let scope = self
            .scopes
            .iter()
            .find(|(scope, _)| scope.contains(namespace));
        scope.map(|(_, standing)| *standing)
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
