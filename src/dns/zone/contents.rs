//! What the zone contains, and how a change to one Service is applied to it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::sync::Arc;

use foldhash::HashSet;

use super::coverage::Subscription;
use super::{Id, Location, Objects, Scope, Service, Share, Slice, SyncState, ZoneSettings};

/// What becomes of one Service.
#[derive(Clone, Debug)]
pub enum Change {
    Load(Objects),
    /// It exists, but is dropped because of `--max-endpoints`. Its names are forwarded to cluster
    /// DNS.
    Drop,
    Remove,
}

#[derive(Clone, Debug)]
pub struct Zone {
    pub settings: ZoneSettings,
    /// Where podnamed runs: what the settings say, and what has been learnt since.
    pub(super) here: Location,
    pub(super) scopes: Vec<(Scope, SyncState)>,
    pub(super) subscriptions: BTreeMap<Id, Subscription>,
    pub(super) services: BTreeMap<Id, Arc<Service>>,
    pub(super) dropped: BTreeSet<Id>,
    /// Which Services mention an address, for PTR and `pod` names.
    by_address: BTreeSet<(u64, Id)>,
    endpoints: usize,
    /// For [`Zone::dependencies`].
    pub(super) revisions: BTreeMap<Id, Revisions>,
    pub(super) last_change: u64,
    pub(super) last_removal: u64,
    pub(super) last_relocation: u64,
}

/// The numbers of the last changes to a Service.
#[derive(Clone, Copy, Debug)]
pub(super) struct Revisions {
    pub any: u64,
    /// Its pods may come and go without changing what its cluster IP's name resolves to.
    pub spec: u64,
}

/// A change whose effects have been worked out in advance, so that the write lock is held only
/// briefly.
pub(super) struct Prepared {
    id: Id,
    loaded: Option<Arc<Service>>,
    dropped: bool,
    /// The zone of an endpoint on podnamed's own node.
    own_zone: Option<Box<str>>,
    gained: Vec<u64>,
    lost: Vec<u64>,
}

impl Zone {
    pub fn new(settings: ZoneSettings, scopes: &[Scope]) -> Self {
        Self {
            here: settings.location.clone(),
            settings,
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

    /// Whether the Service is loaded or dropped.
    pub fn knows_of(&self, service: &Id) -> bool {
        self.services.contains_key(service) || self.is_dropped(service)
    }

    pub fn share_of(&self, service: &Id) -> Option<&Share> {
        self.services.get(service)?.spec.share.as_ref()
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
    pub(super) fn compact(&mut self) {
        self.by_address = std::mem::take(&mut self.by_address).into_iter().collect();
    }

    pub(super) fn prepare(&self, id: Id, change: Change) -> Prepared {
        let old = self.services.get(&id).map(|old| &**old);
        let dropped = matches!(change, Change::Drop);
        let loaded = match change {
            Change::Load(objects) => Some(Service::new(id.clone(), objects, &self.settings, old)),
            Change::Drop | Change::Remove => None,
        };
        let new = loaded.as_ref();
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
            loaded: loaded.map(Arc::new),
            dropped,
            id,
        }
    }

    /// Returns the Service that was replaced, for the caller to drop when it suits.
    pub(super) fn commit(&mut self, prepared: Prepared) -> Option<Arc<Service>> {
        let Prepared {
            id,
            loaded,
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
        let (any, before) = (self.last_change, self.revisions.get(&id));
        let has_same_spec =
            (old.as_ref().zip(loaded.as_ref())).is_some_and(|(old, new)| old.spec == new.spec);
        let spec = before.filter(|_| has_same_spec).map_or(any, |it| it.spec);
        self.revisions.insert(id.clone(), Revisions { any, spec });
        match loaded {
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

    pub(super) fn sync_state(&self, namespace: &str) -> Option<SyncState> {
        let scope = self
            .scopes
            .iter()
            .find(|(scope, _)| scope.contains(namespace));
        scope.map(|(_, sync_state)| *sync_state)
    }

    pub(super) fn services_at(&self, address: IpAddr) -> impl Iterator<Item = &Service> {
        let key = index_key(address);
        self.by_address
            .range((key, Id::new("", ""))..)
            .take_while(move |(other, _)| *other == key)
            .filter_map(|(_, id)| self.services.get(id).map(|service| &**service))
    }

    pub fn own_zone(&self) -> Option<&str> {
        self.here.zone.as_deref()
    }

    /// A topology zone in the settings comes before one that is learnt.
    pub fn would_learn(&self, zone: &str) -> bool {
        self.settings.location.zone.is_none() && self.own_zone() != Some(zone)
    }

    pub fn learn_own_zone(&mut self, zone: &str) {
        if self.would_learn(zone) {
            self.here.zone = Some(zone.into());
            self.last_change += 1;
            self.last_relocation = self.last_change;
        }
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
