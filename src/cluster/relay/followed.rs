//! One Service that a sidecar follows: what it tells the relay, and what the replies mean for it.

use std::time::{Duration, Instant};

use super::protocol::{
    AlreadyKnown, Change, MAX_REQUEST_BYTES, Report, Request, Subscribe, digest, milliseconds,
};
use crate::cluster::api::encoding::Encoding;
use crate::cluster::catalog::store::Store;
use crate::cluster::catalog::sync::UpToDate;
use crate::cluster::catalog::{Catalog, Event};
use crate::cluster::file::export;
use crate::cluster::metrics::ClusterMetrics;
use crate::cluster::objects::{Resource, Update};
use crate::dns::zone::{Coverage, Id, Presence, Scope};

pub struct Followed {
    service: Id,
    /// That of its subscription. 0 if there is none.
    pub number: u64,
    pub endpoints: bool,
    pub state: State,
    /// The sidecar named no objects when it subscribed, so the first reply replaces them all.
    pub starts_empty: bool,
}

/// On the present connection.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    Unanswered,
    OutOfDate,
    Current,
}

impl Followed {
    pub fn new(service: Id, endpoints: bool) -> Self {
        Self {
            service,
            number: 0,
            endpoints,
            state: State::Unanswered,
            starts_empty: true,
        }
    }

    fn scope(&self) -> Scope {
        Scope::Service(self.service.clone())
    }

    fn up_to_date(&self, catalog: &Catalog) -> UpToDate {
        (catalog.scopes().get(&self.scope())).map_or(UpToDate::Never, |it| it.sync.up_to_date)
    }

    pub fn request(&self, has: Option<AlreadyKnown>) -> Request {
        Request::Subscribe(Subscribe {
            service: self.service.clone(),
            subscription: self.number,
            endpoints: self.endpoints,
            has,
        })
    }

    /// Begins anew with the relay, and tells it what need not be sent again.
    pub fn subscribe(&mut self, number: u64, catalog: &Catalog, now: Instant) -> Request {
        (self.number, self.state) = (number, State::Unanswered);
        let (service, store) = (&self.service, catalog.store());
        let versions_only = || {
            let (versions, told) = catalog.scopes().get(&self.scope())?.versions?;
            Some(AlreadyKnown {
                versions,
                age_milliseconds: milliseconds(now - told),
                ..AlreadyKnown::default()
            })
        };
        let with_objects = || {
            let slices = store.loaded_slices(service).into_iter();
            let digests = slices
                .map(|(id, it)| (id.name().into(), digest(&export::slice(&id, service, &it))));
            let request = self.request(Some(AlreadyKnown {
                service: Some(digest(&export::service(
                    service,
                    store.loaded_spec(service)?,
                ))),
                slices: digests.collect(),
                ..versions_only()?
            }));
            (serde_json::to_vec(&request).ok()?.len() < MAX_REQUEST_BYTES).then_some(request)
        };
        let (full, bare) = (with_objects(), self.request(versions_only()));
        self.starts_empty = full.is_none();
        full.unwrap_or(bare)
    }

    /// `None` unless the object is one of this Service's.
    pub fn update(
        &self,
        change: Change,
        kind: &str,
        object: &[u8],
        metrics: &ClusterMetrics,
    ) -> Option<Update> {
        let resource = match kind {
            "Service" => Resource::Services,
            "EndpointSlice" => Resource::EndpointSlices,
            _ => return None,
        };
        let namespace = self.service.namespace();
        let update = match change {
            Change::Deleted => resource.deletion(Encoding::Json.metadata(object).id(namespace)),
            _ => Encoding::Json.usable(resource, object, namespace, metrics)?,
        };
        let is_own = match &update {
            Update::Service(owner, _) | Update::Slice(_, Some((owner, _))) => {
                *owner == self.service
            }
            Update::Slice(_, None) => true,
        };
        is_own.then_some(update)
    }

    /// What the relay's next changes apply to.
    pub fn base(&self, catalog: &Catalog) -> Store {
        match self.starts_empty {
            true => catalog.store().for_relist(&self.scope()),
            false => catalog.store().copy_of(&self.service),
        }
    }

    pub fn commit(&mut self, report: Report, objects: Store, catalog: &mut Catalog, now: Instant) {
        let stale = report
            .stale_milliseconds
            .map(|it| Duration::from_millis(it.into()));
        let up_to_date = stale.map_or(UpToDate::Now, |stale| {
            // What it had from another replica may be newer than this one knows.
            let until = now.checked_sub(stale).max(self.up_to_date(catalog).ended());
            until.map_or(UpToDate::Never, UpToDate::Until)
        });
        catalog.handle(Event::Snapshot(self.scope(), objects), now);
        let coverage = Coverage {
            presence: report.presence,
            endpoints: report.endpoints,
        };
        catalog.handle(Event::CoverageReported(self.service.clone(), coverage), now);
        catalog.handle(Event::VersionsReached(self.scope(), report.versions), now);
        catalog.handle(Event::UpToDate(self.scope(), up_to_date), now);
        self.state = match stale.is_some() && report.presence != Presence::NotLoaded {
            true => State::OutOfDate,
            false => State::Current,
        };
        self.starts_empty = false;
    }

    /// The relay has nothing current to say about it yet.
    pub fn wait(&mut self, catalog: &mut Catalog, now: Instant) {
        if self.up_to_date(catalog) == UpToDate::Now {
            catalog.handle(Event::UpToDate(self.scope(), UpToDate::Until(now)), now);
        }
        self.state = State::OutOfDate;
    }

    /// Leaves it to cluster DNS until the next connection.
    pub fn abandon(&mut self, catalog: &mut Catalog, now: Instant) -> Request {
        catalog.handle(Event::Snapshot(self.scope(), Store::new(0)), now);
        catalog.handle(
            Event::CoverageReported(self.service.clone(), Coverage::default()),
            now,
        );
        catalog.handle(Event::UpToDate(self.scope(), UpToDate::Now), now);
        (self.number, self.state) = (0, State::Current);
        let service = self.service.clone();
        Request::Unsubscribe { service }
    }
}
