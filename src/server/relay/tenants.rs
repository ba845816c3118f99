//! What each subscriber may have: which Services, and which layers of settings.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Instant;

use tracing::warn;

use crate::cluster::api::mirror::Objects;
use crate::cluster::catalog::store::Store;
use crate::cluster::schema::SHARE;
use crate::config::layers::Values;
use crate::dns::zone::{Id, Presence, Share};

/// Who is at the other end of a connection. The default may have nothing.
#[derive(Debug, Default)]
pub struct Identity {
    /// A Namespace, as the mirror files it.
    pub namespace: Option<Id>,
    pub sees_all: bool,
    pub node: Option<Box<str>>,
    /// Whether its first layer of settings is a copy of the ConfigMap that this relay watches.
    pub takes_chart: bool,
    /// When its token does.
    pub expires: Option<Instant>,
}

/// The chart's layer and the Namespace's, as far as they are known.
pub(super) type LayersOf<'a> = [Option<&'a Rc<Values>>; 2];

#[derive(Default)]
pub struct Tenants {
    namespaces: Objects,
    shares: BTreeMap<Box<str>, Share>,
    /// Settings are sent only while they are current, since a new pod may have a newer copy.
    namespaces_are_current: bool,
    pub chart: Option<Rc<Values>>,
}

impl Tenants {
    /// Returns the namespaces whose share has changed.
    pub fn set_namespaces(&mut self, namespaces: Objects, are_current: bool) -> BTreeSet<String> {
        let old = std::mem::replace(&mut self.namespaces, namespaces);
        self.namespaces_are_current = are_current;
        let mut changed = BTreeSet::new();
        for id in old.keys().chain(self.namespaces.keys()) {
            let [before, after] =
                [&old, &self.namespaces].map(|it| it.get(id)?.as_ref()?.get(SHARE));
            if before == after || !changed.insert(id.name().into()) {
                continue;
            }
            self.shares.remove(id.name());
            match after.map(|text| text.parse::<Share>()) {
                Some(Ok(share)) => _ = self.shares.insert(id.name().into(), share),
                Some(Err(fix)) => warn!(
                    namespace = id.name(),
                    annotation = SHARE,
                    fix,
                    "ignoring an annotation"
                ),
                None => {}
            }
        }
        changed
    }

    /// What the subscriber is told in place of the truth, unless it may have the Service. That does
    /// not depend on whether the Service exists.
    pub(super) fn hide(&self, service: &Id, from: &Identity, store: &Store) -> Option<Presence> {
        let (owner, asker) = (service.namespace(), from.namespace.as_ref().map(Id::name));
        let includes = |share: &Share| asker.is_some_and(|asker| share.includes(asker));
        let mut shares = (self.shares.get(owner).into_iter()).chain(store.share_of(service));
        if from.sees_all || asker == Some(owner) || shares.any(includes) {
            return None;
        }
        Some(match store.shares_in(owner).any(includes) {
            true => Presence::NotShared,
            false => Presence::NothingShared,
        })
    }

    pub(super) fn layers(&self, of: &Identity) -> LayersOf<'_> {
        let namespace = (of.namespace.as_ref()).filter(|_| self.namespaces_are_current);
        [
            self.chart.as_ref().filter(|_| of.takes_chart),
            namespace.and_then(|it| self.namespaces.get(it)?.as_ref()),
        ]
    }
}
