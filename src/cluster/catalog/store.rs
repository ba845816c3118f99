//! The last known objects, grouped by Service and bounded in endpoints and in bytes.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::group::{Group, Measured, Size};
use crate::cluster::objects::Update;
use crate::dns::zone::{Change, Id, Scope, Share, Slice, Spec};

/// The memory that goes with `--max-endpoints`. A new list may take as much again while it is
/// read, and the limit that `inject` sets allows for both.
const BASE_BYTES: usize = 6 << 20;
const BYTES_FOR_EACH_ENDPOINT: usize = 512;

#[derive(Debug, thiserror::Error)]
#[error(
    "there are too many Services and EndpointSlices to keep even their names; raise --max-endpoints, or narrow --namespace or --service"
)]
pub struct TooManyObjects;

#[derive(Debug)]
pub struct Store {
    limit: Size,
    used: Size,
    groups: BTreeMap<Id, Group>,
    /// The Service of each slice.
    owners: BTreeMap<Id, Id>,
    /// The Services that did not fit. Only the names and sizes of their objects are kept.
    dropped: BTreeSet<Id>,
    /// The Services with the annotation `podnamed/share`.
    shared: BTreeSet<Id>,
    /// During a relist: the Services that are known not to fit.
    too_large: BTreeSet<Id>,
    changed: BTreeSet<Id>,
}

impl Store {
    pub fn new(max_endpoints: usize) -> Self {
        Self::within(Size {
            endpoints: max_endpoints,
            bytes: BASE_BYTES.saturating_add(max_endpoints.saturating_mul(BYTES_FOR_EACH_ENDPOINT)),
        })
    }

    fn within(limit: Size) -> Self {
        Self {
            limit,
            used: Size::default(),
            groups: BTreeMap::new(),
            owners: BTreeMap::new(),
            dropped: BTreeSet::new(),
            shared: BTreeSet::new(),
            too_large: BTreeSet::new(),
            changed: BTreeSet::new(),
        }
    }

    pub fn apply(&mut self, mut update: Update) -> Result<(), TooManyObjects> {
        if self.reuse_unchanged(&mut update) {
            return Ok(());
        }
        match update {
            Update::Service(id, spec) => {
                self.edit(id, |group| group.spec = spec.map(Measured::spec))
            }
            Update::Slice(id, new) => {
                let new = new.map(|(service, slice)| {
                    let keep_content =
                        !self.dropped.contains(&service) && !self.too_large.contains(&service);
                    let known = self.groups.get_key_value(&service);
                    let service = known.map_or(service, |(known, _)| known.clone());
                    (service, Measured::slice(slice, keep_content))
                });
                if let Some(old_owner) = self.owners.remove(&id) {
                    self.edit(old_owner, |group| group.set_slice(id.clone(), None));
                }
                if let Some((service, slice)) = new {
                    self.owners.insert(id.clone(), service.clone());
                    self.edit(service, |group| group.set_slice(id, Some(slice)));
                }
            }
        }
        self.enforce_limit()
    }

    /// The one way to change a group, which keeps the totals right.
    fn edit(&mut self, id: Id, edit: impl FnOnce(&mut Group)) {
        let (id, mut group) = self
            .groups
            .remove_entry(&id)
            .unwrap_or((id, Group::default()));
        self.used = self.used - group.loaded_size() - group.overhead(&id);
        edit(&mut group);
        self.used = self.used + group.loaded_size() + group.overhead(&id);
        if group.is_dropped() {
            self.dropped.insert(id.clone());
        } else {
            self.dropped.remove(&id);
        }
        match group.loaded_spec().is_some_and(|spec| spec.share.is_some()) {
            true => self.shared.insert(id.clone()),
            false => self.shared.remove(&id),
        };
        if group != Group::default() {
            self.groups.insert(id.clone(), group);
        }
        self.changed.insert(id);
    }

    /// Drops the largest Services until the rest fit.
    fn enforce_limit(&mut self) -> Result<(), TooManyObjects> {
        // With a little to spare, so that the next object does not bring another search.
        let goal = self.limit - Size::bytes(self.limit.bytes / 64);
        while !self.used.fits(self.limit) {
            let too_many_endpoints = self.used.endpoints > self.limit.endpoints;
            let weight = |group: &Group| match too_many_endpoints {
                true => group.loaded_size().endpoints,
                false => group.loaded_size().bytes,
            };
            let mut largest: Vec<_> = (self.groups.iter())
                .map(|(id, group)| Reverse((weight(group), id.clone())))
                .filter(|&Reverse((weight, _))| weight > 0)
                .collect();
            if largest.is_empty() {
                return Err(TooManyObjects);
            }
            largest.sort_unstable();
            for Reverse((_, id)) in largest {
                self.edit(id, Group::drop_contents);
                if self.used.fits(goal)
                    || too_many_endpoints && self.used.endpoints <= goal.endpoints
                {
                    break;
                }
            }
        }
        Ok(())
    }

    /// The Services that were dropped and would fit now, with a tenth of the limit to spare.
    /// Only a new list brings their objects back.
    pub fn would_fit_again(&self, scope: &Scope) -> BTreeSet<Id> {
        let limit = self.limit.less_a_tenth();
        if !self.used.fits(limit) {
            return BTreeSet::new();
        }
        let in_scope = self.dropped.iter().filter(|id| scope.covers(id));
        let mut by_size: Vec<_> = in_scope
            .filter_map(|id| Some((self.groups.get(id)?.dropped_size(), id)))
            .collect();
        by_size.sort_by_key(|(size, _)| size.bytes);
        let mut total = self.used;
        let fits = |&(size, _): &(Size, _)| {
            let fits = (total + size).fits(limit);
            total = if fits { total + size } else { total };
            fits
        };
        (by_size.into_iter().filter(fits))
            .map(|(_, id)| id.clone())
            .collect()
    }

    /// An empty store for a new list. It knows which Services are not worth keeping.
    pub fn for_relist(&self, scope: &Scope) -> Self {
        let others = (self.groups.iter()).filter(|(id, _)| !scope.covers(id));
        let taken = others.map(|(id, group)| group.overhead(id)).sum();
        Self {
            too_large: &self.dropped - &self.would_fit_again(scope),
            ..Self::within(self.limit - taken)
        }
    }

    /// A store of one Service, in which its changes can be gathered.
    pub fn copy_of(&self, service: &Id) -> Self {
        let mut copy = self.for_relist(&Scope::Service(service.clone()));
        if let Some(group) = self.groups.get(service) {
            let owned = group
                .slices
                .iter()
                .map(|(id, _)| (id.clone(), service.clone()));
            copy.owners.extend(owned);
            copy.edit(service.clone(), |new| *new = group.clone());
        }
        copy
    }

    /// Whether the Service exists, even if it has been dropped.
    pub fn has_service(&self, service: &Id) -> bool {
        self.groups.get(service).is_some_and(|it| it.spec.is_some())
    }

    pub fn has_service_in(&self, namespace: &str) -> bool {
        (self.groups.range(Id::new(namespace, "")..))
            .take_while(|(id, _)| id.namespace() == namespace)
            .any(|(_, group)| group.spec.is_some())
    }

    pub fn share_of(&self, service: &Id) -> Option<&Share> {
        self.loaded_spec(service)?.share.as_ref()
    }

    /// Those of the namespace's Services.
    pub fn shares_in(&self, namespace: &str) -> impl Iterator<Item = &Share> {
        (self.shared.range(Id::new(namespace, "")..))
            .take_while(move |id| id.namespace() == namespace)
            .filter_map(|id| self.share_of(id))
    }

    /// Whether this very copy of a slice is the current one.
    pub fn holds(&self, service: &Id, id: &Id, slice: &Arc<Slice>) -> bool {
        let own = self.groups.get(service).and_then(|it| it.loaded_slice(id));
        own.is_some_and(|own| Arc::ptr_eq(own, slice))
    }

    /// `None` if the Service does not exist or has been dropped.
    pub fn loaded_spec(&self, service: &Id) -> Option<&Arc<Spec>> {
        let group = self.groups.get(service)?;
        group
            .loaded_spec()
            .filter(|_| !self.dropped.contains(service))
    }

    /// In the order of their names. Empty if the Service has been dropped.
    pub fn loaded_slices(&self, service: &Id) -> Vec<(Id, Arc<Slice>)> {
        let group = self.loaded_spec(service).and(self.groups.get(service));
        let slices = group.into_iter().flat_map(Group::loaded_slices);
        slices
            .map(|(id, slice)| (id.clone(), slice.clone()))
            .collect()
    }

    pub fn slices(&self) -> impl Iterator<Item = &Slice> {
        (self.groups.values().flat_map(Group::loaded_slices)).map(|(_, slice)| &**slice)
    }

    /// Swaps an unchanged object for this store's copy, so that a relist does not double the
    /// memory. Returns whether it did.
    pub fn reuse_unchanged(&self, update: &mut Update) -> bool {
        fn swap<T: PartialEq + Clone>(new: &mut T, old: Option<&T>) -> bool {
            let same = old.filter(|&old| old == new);
            same.inspect(|&old| *new = old.clone()).is_some()
        }
        match update {
            Update::Service(id, Some(spec)) => {
                swap(spec, self.groups.get(id).and_then(Group::loaded_spec))
            }
            Update::Slice(id, Some((service, slice))) => {
                let group = self.groups.get(service);
                swap(slice, group.and_then(|group| group.loaded_slice(id)))
            }
            Update::Service(_, None) | Update::Slice(_, None) => false,
        }
    }

    /// Makes `listed` the whole truth about `scope`.
    pub fn replace(&mut self, scope: &Scope, mut listed: Self) {
        let gone = |id: &&Id| scope.covers(id) && !listed.groups.contains_key(id);
        for id in self.groups.keys().filter(gone).cloned().collect::<Vec<_>>() {
            self.edit(id, |group| *group = Group::default());
        }
        self.owners.retain(|_, service| !scope.covers(service));
        self.owners.append(&mut listed.owners);
        for (id, new) in listed.groups {
            if self.groups.get(&id) != Some(&new) {
                self.edit(id, |group| *group = new);
            }
        }
        // `for_relist` has left room for every name.
        _ = self.enforce_limit();
    }

    /// What the zone must do to catch up.
    pub fn take_changes(&mut self) -> impl ExactSizeIterator<Item = (Id, Change)> {
        std::mem::take(&mut self.changed).into_iter().map(|id| {
            let change = match self.groups.get(&id).filter(|group| group.spec.is_some()) {
                Some(group) => group.objects().map_or(Change::Drop, Change::Load),
                None => Change::Remove,
            };
            (id, change)
        })
    }

    /// The updates that would build the loaded Services again.
    pub fn snapshot(&self) -> Vec<Update> {
        let mut updates = Vec::new();
        for (service, group) in self.groups.iter().filter(|(_, it)| !it.is_dropped()) {
            updates.push(Update::Service(
                service.clone(),
                group.loaded_spec().cloned(),
            ));
            updates.extend(group.loaded_slices().map(|(id, slice)| {
                Update::Slice(id.clone(), Some((service.clone(), slice.clone())))
            }));
        }
        updates
    }
}
