//! The objects as last heard, grouped by Service and bounded by `--max-endpoints`.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::objects::Update;
use crate::zone::{Change, Id, Objects, Scope, Slice, Spec};

/// Objects without endpoints take memory too, so their number is bounded as well.
const MIN_OBJECT_LIMIT: usize = 20_000;

#[derive(Debug, thiserror::Error)]
#[error(
    "there are over {0} Services and EndpointSlices; raise --max-endpoints, or narrow --namespace or --service"
)]
pub(crate) struct TooManyObjects(usize);

#[derive(Debug)]
pub(crate) struct Store {
    max_endpoints: usize,
    groups: BTreeMap<Id, Group>,
    /// The Service of each slice.
    owners: BTreeMap<Id, Id>,
    /// Services whose endpoints are only counted.
    let_go: BTreeSet<Id>,
    /// During a relist: the Services that are known not to fit.
    too_large: BTreeSet<Id>,
    held_endpoints: usize,
    changed: BTreeSet<Id>,
}

/// A Service and its slices. Either may arrive first.
#[derive(Debug, Default, PartialEq)]
struct Group {
    spec: Option<Arc<Spec>>,
    /// By id, so that the order of events leaves no trace.
    slices: Vec<Member>,
}

#[derive(Debug, PartialEq)]
struct Member {
    id: Id,
    len: usize,
    /// `None` once the Service has been let go.
    slice: Option<Arc<Slice>>,
}

impl Group {
    fn len(&self) -> usize {
        self.slices.iter().map(|member| member.len).sum()
    }

    fn held_len(&self) -> usize {
        self.held().map(|(_, slice)| slice.len()).sum()
    }

    fn held(&self) -> impl Iterator<Item = (&Id, &Arc<Slice>)> {
        self.slices
            .iter()
            .filter_map(|member| Some((&member.id, member.slice.as_ref()?)))
    }
}

impl Store {
    pub fn new(max_endpoints: usize) -> Self {
        Self {
            max_endpoints,
            groups: BTreeMap::new(),
            owners: BTreeMap::new(),
            let_go: BTreeSet::new(),
            too_large: BTreeSet::new(),
            held_endpoints: 0,
            changed: BTreeSet::new(),
        }
    }

    pub fn apply(&mut self, update: Update) -> Result<(), TooManyObjects> {
        let limit = self.max_endpoints.max(MIN_OBJECT_LIMIT);
        let is_new = match &update {
            Update::Service(id, spec) => spec.is_some() && !self.groups.contains_key(id),
            Update::Slice(id, slice) => slice.is_some() && !self.owners.contains_key(id),
        };
        if is_new && self.groups.len() + self.owners.len() >= limit {
            return Err(TooManyObjects(limit));
        }
        match update {
            Update::Service(id, spec) => self.edit(id, |group| group.spec = spec),
            Update::Slice(id, new) => self.set_slice(id, new),
        }
        self.enforce_limit();
        Ok(())
    }

    fn set_slice(&mut self, id: Id, new: Option<(Id, Arc<Slice>)>) {
        let keep = new.as_ref().is_some_and(|(service, _)| {
            !self.let_go.contains(service) && !self.too_large.contains(service)
        });
        if let Some(old_owner) = self.owners.remove(&id) {
            self.edit(old_owner, |group| {
                group.slices.retain(|member| member.id != id)
            });
        }
        if let Some((service, slice)) = new {
            let service = self
                .groups
                .get_key_value(&service)
                .map_or(service, |(known, _)| known.clone());
            self.owners.insert(id.clone(), service.clone());
            self.edit(service, |group| {
                let at = group.slices.partition_point(|member| member.id < id);
                group.slices.reserve_exact(1);
                group.slices.insert(
                    at,
                    Member {
                        id,
                        len: slice.len(),
                        slice: keep.then_some(slice),
                    },
                );
            });
        }
    }

    /// The one way to change a group, which keeps the totals right.
    fn edit(&mut self, id: Id, edit: impl FnOnce(&mut Group)) {
        let (id, mut group) = self
            .groups
            .remove_entry(&id)
            .unwrap_or((id, Group::default()));
        self.held_endpoints -= group.held_len();
        edit(&mut group);
        self.held_endpoints += group.held_len();
        if group.slices.iter().any(|member| member.slice.is_none()) {
            self.let_go.insert(id.clone());
        } else {
            self.let_go.remove(&id);
        }
        if group != Group::default() {
            self.groups.insert(id.clone(), group);
        }
        self.changed.insert(id);
    }

    fn enforce_limit(&mut self) {
        while self.held_endpoints > self.max_endpoints
            && let Some((largest, _)) = self.groups.iter().max_by_key(|(_, group)| group.held_len())
        {
            self.edit(largest.clone(), |group| {
                group
                    .slices
                    .iter_mut()
                    .for_each(|member| member.slice = None)
            });
        }
    }

    /// The Services that were let go and would fit now, with a tenth of the limit to spare.
    /// Only a new list brings their endpoints back.
    pub fn would_fit_again(&self, scope: &Scope) -> BTreeSet<Id> {
        let in_scope = self
            .let_go
            .iter()
            .filter(|id| scope.contains(id.namespace()));
        let mut by_size: Vec<_> = in_scope
            .map(|id| (self.groups.get(id).map_or(0, Group::len), id))
            .collect();
        by_size.sort();
        let mut total = self.held_endpoints;
        let fits = |(len, _): &(usize, _)| {
            total += len;
            total <= self.max_endpoints - self.max_endpoints / 10
        };
        by_size
            .into_iter()
            .take_while(fits)
            .map(|(_, id)| id.clone())
            .collect()
    }

    /// An empty store for a new list. It knows which Services are not worth keeping.
    pub fn for_relist(&self, scope: &Scope) -> Self {
        Self {
            too_large: &self.let_go - &self.would_fit_again(scope),
            ..Self::new(self.max_endpoints)
        }
    }

    /// Swaps an unchanged slice for the copy held here, so that a relist does not double the memory.
    pub fn share(&self, update: &mut Update) {
        if let Update::Slice(id, Some((service, slice))) = update
            && let Some(group) = self.groups.get(service)
            && let Some((_, old)) = group
                .held()
                .find(|(known, old)| *known == id && *old == slice)
        {
            *slice = old.clone();
        }
    }

    /// Makes `listed` the whole truth about `scope`.
    pub fn replace(&mut self, scope: &Scope, mut listed: Self) {
        let gone = |id: &&Id| scope.contains(id.namespace()) && !listed.groups.contains_key(id);
        for id in self.groups.keys().filter(gone).cloned().collect::<Vec<_>>() {
            self.edit(id, |group| *group = Group::default());
        }
        self.owners.retain(|id, _| !scope.contains(id.namespace()));
        self.owners.append(&mut listed.owners);
        for (id, new) in listed.groups {
            if self.groups.get(&id) != Some(&new) {
                self.edit(id, |group| *group = new);
            }
        }
        self.enforce_limit();
    }

    /// What the zone must do to catch up.
    pub fn take_changes(&mut self) -> impl ExactSizeIterator<Item = (Id, Change)> {
        std::mem::take(&mut self.changed).into_iter().map(|id| {
            let change = match self.groups.get(&id) {
                Some(Group { spec: Some(_), .. }) if self.let_go.contains(&id) => Change::LetGo,
                Some(
                    group @ Group {
                        spec: Some(spec), ..
                    },
                ) => {
                    let slices = group.held().map(|(_, slice)| slice.clone()).collect();
                    let spec = spec.clone();
                    Change::Hold(Objects { spec, slices })
                }
                _ => Change::Remove,
            };
            (id, change)
        })
    }

    /// The updates that would build the held Services again.
    pub fn snapshot(&self) -> Vec<Update> {
        let mut updates = Vec::new();
        for (service, group) in self
            .groups
            .iter()
            .filter(|(id, _)| !self.let_go.contains(id))
        {
            updates.push(Update::Service(service.clone(), group.spec.clone()));
            let slice = |(id, slice): (&Id, &Arc<Slice>)| {
                Update::Slice(id.clone(), Some((service.clone(), slice.clone())))
            };
            updates.extend(group.held().map(slice));
        }
        updates
    }
}
