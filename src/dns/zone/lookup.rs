//! Decides which queries the zone answers, and finds the answer.

use std::net::IpAddr;

use hickory_proto::rr::rdata::{PTR, TXT};
use hickory_proto::rr::{Name, RData, RecordType};

use super::grammar::is_in;
use super::labels::{is_wildcard, undashed};
use super::records::needs_endpoints;
use super::subscriptions::Visibility;
use super::{Below, Id, Kind, Prefer, Scope, Service, SyncState, Zone, labels_below};
use crate::dns::answer::{Found, Verdict, addresses_of_type, reversed_address};
use crate::dns::wire::Sections;

/// The version of the Kubernetes DNS specification that the records satisfy.
const SCHEMA_VERSION: &str = "1.1.0";

/// What a name stands for, which decides whose answer counts under `--prefer auto`.
#[derive(Clone, Copy, PartialEq)]
enum Subject {
    /// Cluster DNS may rewrite such a name, and a network policy may learn from the query.
    Service,
    Pods,
    /// Pods, of which cluster DNS leaves out those that are not ready.
    UnreadyPodsToo,
    /// Nothing that podnamed knows of. Cluster DNS may have a rule for it.
    Unknown,
}

impl Zone {
    /// `name` must be in lower case.
    pub fn lookup(&self, name: &Name, wanted: RecordType) -> Verdict {
        if let Some(address) = reversed_address(name) {
            let Some((service, target)) = self.ptr_target(address) else {
                return Verdict::Forward;
            };
            let found = Found::single(RData::PTR(PTR(target)), wanted, self.settings.ttl);
            let subject = match service.cluster_ips().contains(&address) {
                true => Subject::Service,
                false => Subject::Pods,
            };
            let sections = found.into_sections(name, &name.trim_to(2), self.settings.ttl);
            return self.verdict(sections, subject, wanted, self.sync_state_of(&service.id));
        }
        let Some(labels) = self.labels_below_domain(name) else {
            return Verdict::Forward;
        };
        let mut subject = Subject::Service;
        let (found, sync_state) = match labels.as_slice() {
            [below @ .., service, namespace, "svc"] => {
                let id = Id::new(namespace, service);
                match self.visibility(&id, below).0 {
                    Visibility::NotWatched => return Verdict::Forward,
                    Visibility::NeedsSubscription => return Verdict::Subscribe,
                    Visibility::Watched(SyncState::Loading) if wanted == RecordType::SRV => {
                        return Verdict::Wait;
                    }
                    Visibility::Watched(sync_state) => {
                        let found = self.at_service(&id, below, wanted, sync_state);
                        subject = self.subject(&id, below, found.as_ref());
                        (found, Some(sync_state))
                    }
                }
            }
            [address, namespace, "pod"] => match self.pod(address, namespace) {
                None => return Verdict::Forward,
                Some((service, address)) => {
                    subject = Subject::Pods;
                    let data = addresses_of_type(vec![address], wanted).collect();
                    (
                        Some(Found::records(data, self.settings.ttl)),
                        self.sync_state_of(&service.id),
                    )
                }
            },
            // A relay lists nothing, so the zone cannot tell which namespaces there are.
            [.., "svc"] if self.settings.on_demand => return Verdict::Forward,
            [namespace, "svc"] => {
                let sync_state = self
                    .sync_state(namespace)
                    .filter(|_| !is_wildcard(namespace));
                let is_authoritative =
                    sync_state.is_some_and(|sync_state| self.is_authoritative(sync_state));
                let found = match self.namespace_exists(namespace) {
                    true => self.no_data(),
                    false => Found::NoName,
                };
                (is_authoritative.then_some(found), sync_state)
            }
            ["svc"] => {
                let all = self.scopes.iter().find(|(scope, _)| *scope == Scope::All);
                let sync_state = all.map(|(_, sync_state)| *sync_state);
                let is_authoritative =
                    sync_state.is_some_and(|sync_state| self.is_authoritative(sync_state));
                (is_authoritative.then(|| self.no_data()), sync_state)
            }
            ["dns-version"] if !self.scopes.is_empty() => {
                let version = TXT::try_from(SCHEMA_VERSION.to_owned())
                    .ok()
                    .map(RData::TXT);
                let found =
                    version.map(|version| Found::single(version, wanted, self.settings.ttl));
                (found, Some(SyncState::Current))
            }
            _ => return Verdict::Forward,
        };
        found.map_or(Verdict::Forward, |found| {
            let sections = found.into_sections(name, &self.settings.domain, self.settings.ttl);
            self.verdict(sections, subject, wanted, sync_state)
        })
    }

    pub fn is_cluster_name(&self, name: &Name) -> bool {
        is_in(&self.settings.domain, name)
    }

    pub(super) fn labels_below_domain<'a>(&self, name: &'a Name) -> Option<Vec<&'a str>> {
        labels_below(&self.settings.domain, name)
    }

    fn subject(&self, id: &Id, below: &[&str], found: Option<&Found>) -> Subject {
        let exists = matches!(found, Some(Found::Records { .. }));
        let is_headless = |service: &Service| service.spec.kind == Kind::Headless;
        match self.services.get(id) {
            _ if !exists && self.settings.authoritative => Subject::Pods,
            Some(service) if exists && (is_headless(service) || needs_endpoints(below)) => {
                let is_one_pod = matches!(Below::parse(below), Some(Below::Pod(_)));
                match service.lists_more_than_cluster_dns() && !is_one_pod {
                    true => Subject::UnreadyPodsToo,
                    false => Subject::Pods,
                }
            }
            Some(_) if exists => Subject::Service,
            Some(service) if below.is_empty() && is_headless(service) => Subject::Pods,
            _ => Subject::Unknown,
        }
    }

    fn verdict(
        &self,
        sections: Sections,
        subject: Subject,
        wanted: RecordType,
        sync_state: Option<SyncState>,
    ) -> Verdict {
        // Cluster DNS names pods differently, and may lack the unready ones. A mesh would drop its
        // peers after one such answer.
        let would_lose_peers = !sections.answers.is_empty()
            && (wanted == RecordType::SRV || subject == Subject::UnreadyPodsToo);
        match (self.settings.prefer, subject, sync_state) {
            (Prefer::Auto, Subject::Unknown, _) => Verdict::Forward,
            (Prefer::Auto, Subject::Service, _) | (Prefer::Upstream, ..) => {
                Verdict::Fallback(sections)
            }
            (.., Some(SyncState::Current)) => Verdict::Own(sections),
            (.., Some(SyncState::Stale)) if would_lose_peers => Verdict::Outdated(sections),
            _ => Verdict::Fallback(sections),
        }
    }

    fn is_authoritative(&self, sync_state: SyncState) -> bool {
        self.settings.authoritative && matches!(sync_state, SyncState::Current | SyncState::Stale)
    }

    fn no_data(&self) -> Found {
        Found::records(Vec::new(), self.settings.ttl)
    }

    fn at_service(
        &self,
        id: &Id,
        below: &[&str],
        wanted: RecordType,
        sync_state: SyncState,
    ) -> Option<Found> {
        if let Some(service) = self.services.get(id) {
            return service.find(below, wanted, &self.settings, &self.here);
        }
        let mut labels = below.iter().copied().chain([id.name(), id.namespace()]);
        (self.is_authoritative(sync_state) && !labels.any(is_wildcard)).then_some(Found::NoName)
    }

    fn namespace_exists(&self, namespace: &str) -> bool {
        let first = Id::new(namespace, "");
        let loaded = self.services.range(&first..).next().map(|(id, _)| id);
        let dropped = self.dropped.range(&first..).next();
        loaded
            .into_iter()
            .chain(dropped)
            .any(|id| id.namespace() == namespace)
            || !self.scopes.iter().any(|(scope, _)| *scope == Scope::All)
    }

    pub(super) fn pod(&self, label: &str, namespace: &str) -> Option<(&Service, IpAddr)> {
        let address = undashed(label)?;
        self.services_at(address)
            .filter(|service| service.id.namespace() == namespace)
            .find(|service| service.rows_at(address).any(|row| row.pod.is_some()))
            .map(|service| (service, address))
    }

    /// The pod that has the address, as `NAMESPACE/NAME`.
    pub fn pod_at(&self, address: IpAddr) -> Option<String> {
        self.services_at(address).find_map(|service| {
            let pod = service.rows_at(address).find_map(|row| row.pod)?;
            Some(format!("{}/{pod}", service.id.namespace()))
        })
    }

    /// The one name that an address leads back to, and the Service that gives it.
    pub(super) fn ptr_target(&self, address: IpAddr) -> Option<(&Service, Name)> {
        let owns = |service: &&Service| service.cluster_ips().contains(&address);
        if let Some(service) = self.services_at(address).find(owns) {
            return Some((service, service.name(None, &self.settings)?));
        }
        let (service, endpoint) = self
            .services_at(address)
            .filter(|service| !service.is_external())
            .flat_map(|service| service.hosts_at(address).map(move |host| (service, host)))
            .min_by_key(|(service, endpoint)| {
                let headless = service.spec.kind == Kind::Headless;
                (endpoint.hostname().is_none(), !headless, service.id.name())
            })?;
        Some((
            service,
            service.name(Some(&endpoint.target()?), &self.settings)?,
        ))
    }
}
