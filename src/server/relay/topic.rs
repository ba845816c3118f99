//! One Service as a relay offers it, worked out once for all its subscribers.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::value::{RawValue, to_raw_value};

use crate::cluster::catalog::Catalog;
use crate::cluster::catalog::scope_state::ScopeState;
use crate::cluster::catalog::sync::UpToDate;
use crate::cluster::file::export;
use crate::cluster::objects::Update;
use crate::cluster::relay::protocol::{Digest, digest};
use crate::dns::zone::{Id, Kind, Presence, Scope, Slice, Spec};

/// Its place in the hub's table, its set of subscribers and its name.
pub(super) const BYTES_FOR_A_TOPIC: usize = 704;
const BYTES_FOR_AN_ENCODED_OBJECT: usize = 128;

pub type SubscriberId = u64;
/// Slices by name, in order.
pub(super) type Digests = Rc<[(Box<str>, Digest)]>;

#[derive(Default)]
pub(super) struct Topic {
    pub subscribers: BTreeSet<SubscriberId>,
    pub presence: Presence,
    pub spec: Option<(Arc<Spec>, Digest)>,
    /// As of the last time that a subscriber needed them.
    slices: Slices,
    slices_are_current: bool,
}

#[derive(Default)]
pub(super) struct Slices {
    pub digests: Digests,
    pub objects: Vec<(Id, Arc<Slice>, Digest)>,
}

/// The relay's watch of a Service's namespace, if it has one.
pub(super) fn watch_of<'a>(catalog: &'a Catalog, service: &Id) -> Option<&'a ScopeState> {
    let zone = catalog.zone.read();
    let covers = |scope: &Scope| scope.covers(service) && zone.settings.selects(service);
    (catalog.scopes().iter()).find_map(|(scope, watch)| covers(scope).then_some(watch))
}

impl Topic {
    /// Catches up with the catalog. Returns whether more than the slices may have changed.
    pub fn refresh(&mut self, service: &Id, catalog: &Catalog) -> bool {
        let store = catalog.store();
        let is_listed =
            watch_of(catalog, service).is_some_and(|it| it.sync.up_to_date != UpToDate::Never);
        let spec = store.loaded_spec(service).filter(|_| is_listed);
        let sees_all = catalog.zone.read().settings.services.is_empty();
        let presence = match spec {
            Some(_) => Presence::Loaded,
            None if !is_listed || store.has_service(service) => Presence::NotLoaded,
            None if sees_all && !store.has_service_in(service.namespace()) => {
                Presence::EmptyNamespace
            }
            None => Presence::NoService,
        };
        self.slices_are_current = false;
        // A replaced slice may stay only in a subscriber's backlog, where the limit counts it.
        (self.slices.objects).retain(|(id, slice, _)| store.holds(service, id, slice));
        if (self.presence, self.spec.as_ref().map(|(spec, _)| spec)) == (presence, spec) {
            return false;
        }
        self.presence = presence;
        self.spec = spec.map(|spec| (spec.clone(), digest(&export::service(service, spec))));
        self.slices = Slices::default();
        true
    }

    pub fn is_headless(&self) -> bool {
        (self.spec.as_ref()).is_some_and(|(spec, _)| spec.kind == Kind::Headless)
    }

    /// Only a slice that is new is read.
    pub fn slices(&mut self, service: &Id, catalog: &Catalog) -> &Slices {
        if !std::mem::replace(&mut self.slices_are_current, true) {
            let old = &self.slices.objects;
            let known = |id: &Id, slice: &Arc<Slice>| {
                let (_, own, digest) = &old[old.binary_search_by(|it| it.0.cmp(id)).ok()?];
                Arc::ptr_eq(own, slice).then_some(*digest)
            };
            let with_digest = |(id, slice): (Id, Arc<Slice>)| {
                let new = || digest(&export::slice(&id, service, &slice));
                let digest = known(&id, &slice).unwrap_or_else(new);
                (id, slice, digest)
            };
            let slices = catalog.store().loaded_slices(service);
            let objects = Vec::from_iter(slices.into_iter().map(with_digest));
            let digests = objects
                .iter()
                .map(|(id, _, digest)| (id.name().into(), *digest));
            let digests = digests.collect();
            self.slices = Slices { digests, objects };
        }
        &self.slices
    }
}

/// The JSON of objects, so that a change is encoded once however many it goes to.
pub(super) struct Encoded {
    objects: HashMap<(Id, Digest), Box<RawValue>>,
    bytes: usize,
    pub max_bytes: usize,
}

impl Encoded {
    pub fn within(max_bytes: usize) -> Self {
        Self {
            objects: HashMap::default(),
            bytes: 0,
            max_bytes,
        }
    }

    pub fn get(&mut self, update: &Update, digest: Digest) -> Option<&RawValue> {
        let (Update::Service(id, _) | Update::Slice(id, _)) = update;
        let key = (id.clone(), digest);
        if !self.objects.contains_key(&key) {
            let json = to_raw_value(&export::object(update)?).ok()?;
            let bytes = BYTES_FOR_AN_ENCODED_OBJECT + json.get().len();
            if self.bytes + bytes > self.max_bytes {
                *self = Self::within(self.max_bytes);
            }
            self.bytes += bytes;
            self.objects.insert(key.clone(), json);
        }
        self.objects.get(&key).map(|json| &**json)
    }
}
