//! What one sidecar has of one Service, and so what it must be sent.
//!
//! Nothing is queued. When its connection can take more, the sidecar gets the difference to the
//! latest state.

use std::time::{Duration, Instant};

use serde_json::json;

use super::topic::{Digests, Encoded, Slices, Topic, watch_of};
use crate::cluster::catalog::Catalog;
use crate::cluster::catalog::scope_state::{ScopeState, Versions};
use crate::cluster::catalog::store::Store;
use crate::cluster::catalog::sync::UpToDate;
use crate::cluster::objects::Update;
use crate::cluster::relay::protocol::{
    Bookmark, Change, Digest, Line, Report, Subscribe, milliseconds, write_line,
};
use crate::dns::zone::{Coverage, Id, Presence};

/// Its places in the subscriber's tables and in its topic's, the allocator's share included.
const BYTES_FOR_A_SUBSCRIPTION: usize = 448;
const BYTES_FOR_A_DIGEST: usize = 48;

pub(super) struct Subscription {
    pub number: u64,
    pub endpoints: bool,
    /// Whether it is waiting for its turn.
    pub is_due: bool,
    spec: Option<Digest>,
    slices: Digests,
    /// What the last bookmark said.
    reported: Option<Reported>,
    /// The versions that the sidecar came with, and by when it had them. It gets nothing older.
    min_versions: Option<(Versions, Instant)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Reported {
    Pending,
    State(Coverage, UpToDate),
}

/// One line that is still to be written.
pub(super) struct Outgoing {
    pub service: Id,
    subscription: u64,
    content: Content,
}

enum Content {
    Object(Change, Update, Digest),
    Deleted(&'static str, Box<str>),
    Bookmark(Bookmark),
}

impl Subscription {
    pub fn new(request: Subscribe, now: Instant) -> Self {
        let has = request.has.unwrap_or_default();
        let learnt = now.checked_sub(Duration::from_millis(has.age_milliseconds.into()));
        Self {
            number: request.subscription,
            endpoints: request.endpoints,
            is_due: false,
            spec: has.service,
            slices: has.slices.into_iter().collect(),
            reported: None,
            min_versions: Some((has.versions, learnt.unwrap_or(now))),
        }
    }

    pub fn bytes(&self) -> usize {
        let digests = self
            .slices
            .iter()
            .map(|(name, _)| BYTES_FOR_A_DIGEST + name.len());
        BYTES_FOR_A_SUBSCRIPTION + digests.sum::<usize>()
    }

    pub fn is_pending(&self) -> bool {
        self.reported == Some(Reported::Pending)
    }

    /// The lines that bring the sidecar up to date, which from then on it is taken to be. A Service
    /// that is `hidden` is sent as absent, with that presence.
    pub fn catch_up(
        &mut self,
        service: &Id,
        topic: &mut Topic,
        hidden: Option<Presence>,
        catalog: &Catalog,
        now: Instant,
    ) -> Vec<Outgoing> {
        self.is_due = false;
        let watch = watch_of(catalog, service);
        let (presence, spec) = match hidden {
            Some(presence) => (presence, None),
            None => (topic.presence, topic.spec.clone()),
        };
        let none = Slices::default();
        let slices = match spec.is_some() && (self.endpoints || topic.is_headless()) {
            true => topic.slices(service, catalog),
            false => &none,
        };
        let digest = spec.as_ref().map(|&(_, digest)| digest);
        let differs = [self.spec != digest, self.slices != slices.digests];
        let mut lines = Vec::new();
        if watch.is_some_and(|watch| self.is_ahead_of(watch, differs)) {
            if self.reported.replace(Reported::Pending) != Some(Reported::Pending) {
                lines.push(Content::Bookmark(Bookmark::Pending));
            }
            return self.outgoing(service, lines);
        }

        match (differs[0], spec) {
            (false, _) => {}
            (true, None) => lines.push(Content::Deleted("Service", service.name().into())),
            (true, Some((spec, digest))) => {
                let update = Update::Service(service.clone(), Some(spec));
                lines.push(Content::Object(change(self.spec), update, digest));
            }
        }
        self.add_slices(service, slices, &mut lines);
        (self.spec, self.slices) = (digest, slices.digests.clone());

        let endpoints = self.endpoints;
        let coverage = Coverage {
            presence,
            endpoints,
        };
        let up_to_date = watch.map_or(UpToDate::Now, |watch| watch.sync.up_to_date);
        let state = Some(Reported::State(coverage, up_to_date));
        if std::mem::replace(&mut self.reported, state) != state || !lines.is_empty() {
            let own = watch
                .and_then(|watch| watch.versions)
                .unzip()
                .0
                .unwrap_or_default();
            let min_versions = self.min_versions.unzip().0.unwrap_or_default();
            lines.push(Content::Bookmark(Bookmark::Subscription(Report {
                presence,
                endpoints,
                versions: Versions {
                    services: own.services.max(min_versions.services),
                    endpoint_slices: own.endpoint_slices.max(min_versions.endpoint_slices),
                },
                stale_milliseconds: up_to_date.ended().map(|then| milliseconds(now - then)),
            })));
        }
        self.outgoing(service, lines)
    }

    /// Whether the relay's objects would be a step back. A Service and its slices are compared
    /// apart, since a quiet watch is current without its version moving.
    fn is_ahead_of(&mut self, watch: &ScopeState, differs: [bool; 2]) -> bool {
        if watch.is_awaited && watch.sync.up_to_date == UpToDate::Never {
            return true;
        }
        let own = match watch.versions {
            Some((own, _)) => own,
            None if !watch.sync.has_synced() => Versions::default(),
            // A file has no versions.
            None => return false,
        };
        let Some((min_versions, learnt)) = self.min_versions else {
            return false;
        };
        let behind = [
            own.services < min_versions.services,
            own.endpoint_slices < min_versions.endpoint_slices,
        ];
        let highest = min_versions.services.max(min_versions.endpoint_slices);
        let etcd_went_back =
            (watch.checked).is_some_and(|(asked, latest)| asked > learnt && latest < highest);
        if etcd_went_back || behind == [false; 2] {
            self.min_versions = None;
            return false;
        }
        behind[0] && differs[0] || behind[1] && differs[1]
    }

    fn add_slices(&self, service: &Id, new: &Slices, lines: &mut Vec<Content>) {
        let find = |all: &Digests, name: &str| {
            let at = all.binary_search_by(|(other, _)| (**other).cmp(name));
            at.ok().map(|at| all[at].1)
        };
        for (name, _) in self
            .slices
            .iter()
            .filter(|(name, _)| find(&new.digests, name).is_none())
        {
            lines.push(Content::Deleted("EndpointSlice", name.clone()));
        }
        for (id, slice, digest) in &new.objects {
            let old = find(&self.slices, id.name());
            if old != Some(*digest) {
                let update = Update::Slice(id.clone(), Some((service.clone(), slice.clone())));
                lines.push(Content::Object(change(old), update, *digest));
            }
        }
    }

    fn outgoing(&self, service: &Id, lines: Vec<Content>) -> Vec<Outgoing> {
        let label = |content| Outgoing {
            service: service.clone(),
            subscription: self.number,
            content,
        };
        lines.into_iter().map(label).collect()
    }
}

impl Outgoing {
    /// The memory that only subscribers keep for its sake, with the gaps that this leaves in the heap.
    pub fn bytes(&self, store: &Store) -> usize {
        size_of::<Self>()
            + match &self.content {
                Content::Object(_, Update::Slice(id, Some((service, slice))), _)
                    if !store.holds(service, id, slice) =>
                {
                    slice.heap_size() * 3 / 2
                }
                Content::Deleted(_, name) => name.len(),
                Content::Object(..) | Content::Bookmark(_) => 0,
            }
    }

    pub fn write(self, encoded: &mut Encoded, out: &mut Vec<u8>) {
        match &self.content {
            Content::Object(change, update, digest) => {
                self.write_event(*change, encoded.get(update, *digest), out);
            }
            Content::Deleted(kind, name) => {
                let metadata = json!({"name": name, "namespace": self.service.namespace()});
                self.write_event(
                    Change::Deleted,
                    json!({"kind": kind, "metadata": metadata}),
                    out,
                );
            }
            Content::Bookmark(bookmark) => self.write_event(Change::Bookmark, bookmark, out),
        }
    }

    fn write_event(&self, r#type: Change, object: impl serde::Serialize, out: &mut Vec<u8>) {
        let line = Line {
            r#type,
            service: Some(self.service.clone()),
            subscription: Some(self.subscription),
            object,
        };
        write_line(out, &line);
    }
}

fn change(old: Option<Digest>) -> Change {
    old.map_or(Change::Added, |_| Change::Modified)
}
