//! Why the zone answers a name as it does. It asks the functions that make the answers, and only
//! when doctor wants to know, so a query pays nothing for it.

use std::borrow::Cow;
use std::collections::BTreeSet;

use hickory_proto::rr::{Name, RecordType};
use serde::{Deserialize, Serialize};

use super::labels::{dashed, undashed};
use super::subscriptions::Visibility;
use super::topology::Area;
use super::{Below, Id, Kind, Location, Presence, Sample, Service, SyncState, Zone, is_label};
use crate::dns::answer::Found;

/// The port of Erlang's port mapper, which every node has.
const EPMD: u16 = 4369;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Reason {
    OutsideCluster,
    /// It is under the cluster's domain, but has none of the forms of [`Below`].
    NoServiceName,
    Service(Box<Reading>),
}

/// A name, read as that of a Service or as one below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub service: String,
    pub namespace: String,
    pub is_below: bool,
    pub standing: Standing,
    /// The other namespaces in which the zone knows a Service of this name.
    pub namesakes: Sample,
}

/// What the zone has of a Service.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Standing {
    Loaded {
        /// Why the name has no records.
        obstacle: Option<Flaw>,
        /// What may surprise although it has some.
        remarks: Vec<Flaw>,
        /// A relay sends the pods behind a cluster IP only once a query needs them.
        knows_pods: bool,
    },
    Missing {
        /// The namespace's Services, as far as the zone has them.
        others: Sample,
        has_others: bool,
    },
    /// Its source has not said yet whether it exists.
    Awaited,
    NoWatch,
    NamespaceNotWatched,
    NotSelected,
    NotRelayed,
    NotShared,
    Dropped,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Flaw {
    /// The name is an alias, so it resolves only if this one does.
    ExternalName(String),
    BelowExternalName(String),
    NoPods,
    NoneReady(Sample),
    NoSuchPod(String, Sample),
    PodNotReady(String),
    /// The name and protocol that were asked for, and the number of a port without a name.
    UnnamedPort(String, String, u16),
    NoSuchPort(String, String, Sample),
    NoTargetPort(String),
    /// With the zones that do have listed pods.
    NoPodInZone(String, Sample),
    NoPodOnNode(String),
    UnknownNode,
    UnknownZoneOf(String),
    NotHeadless {
        is_port: bool,
    },
    DashedTarget {
        label: String,
        pod: String,
    },
    UnreadyDropped {
        is_erlang: bool,
    },
}

impl Zone {
    /// `name` must be in lower case. `hostname` is that of the pod that asks.
    pub fn reason(&self, name: &Name, hostname: &str) -> Reason {
        let Some(labels) = self.labels_below_domain(name) else {
            return Reason::OutsideCluster;
        };
        let [ref labels @ .., service, namespace, "svc"] = labels[..] else {
            return Reason::NoServiceName;
        };
        // With a search domain, `_http._tcp.web` looks like a name below a Service `_tcp`.
        let below = match Below::parse(labels).filter(|_| !service.starts_with('_')) {
            None | Some(Below::Protocol(_)) => return Reason::NoServiceName,
            Some(below) => below,
        };
        let id = Id::new(namespace, service);
        let standing = match self.standing(&id, labels) {
            Err(standing) => *standing,
            Ok(service) => {
                let knows_pods = self.standing(&id, &["same", "node"]).is_ok();
                let mut remarks = service.remarks(&below, &self.here, hostname);
                remarks.retain(|it| knows_pods || !matches!(it, Flaw::NoPods));
                Standing::Loaded {
                    obstacle: self.obstacle(service, labels, &below),
                    remarks,
                    knows_pods,
                }
            }
        };
        let namesakes = self.ids().filter(|it| it.name() == service && **it != id);
        Reason::Service(Box::new(Reading {
            service: service.into(),
            namespace: namespace.into(),
            is_below: !labels.is_empty(),
            standing,
            namesakes: Sample::near(namespace, namesakes.map(Id::namespace)),
        }))
    }

    fn ids(&self) -> impl Iterator<Item = &Id> {
        self.services.keys().chain(&self.dropped)
    }

    /// The Service if it answers for these labels, and otherwise why it does not.
    fn standing(&self, id: &Id, labels: &[&str]) -> Result<&Service, Box<Standing>> {
        use SyncState::{Current, Stale};
        let subscription = self.subscription_for(id);
        let relay_says = subscription.map(|it| (it.sync_state, it.coverage.presence));
        let missing = || {
            let others = self.ids().filter(|it| it.namespace() == id.namespace());
            let others = Sample::near(id.name(), others.map(Id::name));
            let has_others = matches!(relay_says, Some((_, Presence::NoService)));
            Standing::Missing {
                has_others: has_others || !others.is_empty(),
                others,
            }
        };
        let standing = match (self.visibility(id, labels).0, self.services.get(id)) {
            (Visibility::Watched(_), Some(service)) => return Ok(service),
            (Visibility::Watched(Current | Stale), None) => missing(),
            (Visibility::Watched(_) | Visibility::NeedsSubscription, _) => Standing::Awaited,
            _ if self.scopes.is_empty() => Standing::NoWatch,
            _ if self.sync_state(id.namespace()).is_none() => Standing::NamespaceNotWatched,
            _ if !is_label(id.name()) || !is_label(id.namespace()) => missing(),
            _ if !self.settings.selects(id) => Standing::NotSelected,
            _ if self.is_dropped(id) => Standing::Dropped,
            (_, None) if let Some((Current, presence)) = relay_says => match presence {
                Presence::NotShared | Presence::NothingShared => Standing::NotShared,
                _ => Standing::NotRelayed,
            },
            _ => Standing::Awaited,
        };
        Err(standing.into())
    }

    fn obstacle(&self, service: &Service, labels: &[&str], below: &Below) -> Option<Flaw> {
        let target = match &service.spec.kind {
            Kind::ExternalName(name) => Some(name.to_ascii().trim_end_matches('.').to_owned()),
            Kind::ExternalAddress(address) if !labels.is_empty() => Some(address.to_string()),
            _ => None,
        };
        let wanted = match (target, below) {
            (Some(target), Below::Nothing) => return Some(Flaw::ExternalName(target)),
            (Some(target), _) => return Some(Flaw::BelowExternalName(target)),
            (None, Below::Port { .. }) => RecordType::SRV,
            (None, _) => RecordType::ANY,
        };
        match service.find(labels, wanted, &self.settings, &self.here) {
            Some(Found::Records { data, .. }) if !data.is_empty() => None,
            _ => service.why_no_records(below),
        }
    }
}

impl Service {
    fn why_no_records(&self, below: &Below) -> Option<Flaw> {
        match *below {
            Below::Port { name, protocol } => (self.lacks_port(name, protocol))
                .or_else(|| self.lists_nothing())
                .or_else(|| Some(Flaw::NoTargetPort(name.into()))),
            Below::Pod(label) if self.has_label(label) => Some(Flaw::PodNotReady(label.into())),
            Below::Pod(label) if !self.is_empty() => {
                let pods = Sample::near(label, self.pod_names());
                Some(Flaw::NoSuchPod(label.into(), pods))
            }
            Below::OnlyZone(ref zone) => self.lists_nothing().or(Some(self.no_pod_in(zone))),
            _ => self.lists_nothing(),
        }
    }

    fn lists_nothing(&self) -> Option<Flaw> {
        (self.listed_rows().next().is_none()).then(|| match self.len() {
            0 => Flaw::NoPods,
            _ => Flaw::NoneReady(self.pod_names().into_iter().collect()),
        })
    }

    fn pod_names(&self) -> BTreeSet<Cow<'_, str>> {
        let rows = self.slices.iter().flat_map(|slice| slice.rows());
        rows.map(|row| (row.pod.or(row.hostname)).map_or(dashed(row.address).into(), Cow::from))
            .collect()
    }

    fn lacks_port(&self, name: &str, protocol: &str) -> Option<Flaw> {
        let mut ports = self.spec.ports.iter();
        if (ports.clone()).any(|port| (port.name, port.protocol) == (name, protocol)) {
            return None;
        }
        let known = (ports.clone()).map(|port| format!("_{}._{}", port.name, port.protocol));
        Some(match ports.find(|port| port.name.is_empty()) {
            Some(port) => Flaw::UnnamedPort(name.into(), protocol.into(), port.number),
            None => Flaw::NoSuchPort(name.into(), protocol.into(), known.collect()),
        })
    }

    fn no_pod_in(&self, zone: &str) -> Flaw {
        let zones = BTreeSet::from_iter(self.listed_rows().filter_map(|row| row.zone));
        Flaw::NoPodInZone(zone.into(), zones.into_iter().collect())
    }

    fn remarks(&self, below: &Below, here: &Location, hostname: &str) -> Vec<Flaw> {
        let is_port = matches!(below, Below::Port { .. });
        let remarks = match self.spec.kind {
            _ if !is_port && *below != Below::Nothing => [self.none_nearby(below, here), None],
            Kind::Headless => [self.dashed_target(), self.drops_unready(hostname)],
            Kind::ClusterIp(_) => [Some(Flaw::NotHeadless { is_port }), self.lists_nothing()],
            Kind::ExternalName(_) | Kind::ExternalAddress(_) => [None, None],
        };
        remarks.into_iter().flatten().collect()
    }

    /// These names resolve even when no pod is near.
    fn none_nearby(&self, below: &Below, here: &Location) -> Option<Flaw> {
        let node = here.node.as_deref().map(String::from);
        Some(match (below, self.area(below.clone(), here)?) {
            (Below::SameNode, Area::Anywhere | Area::Zone(_)) => {
                node.map_or(Flaw::UnknownNode, Flaw::NoPodOnNode)
            }
            (Below::SameZone, Area::Anywhere) => match &here.zone {
                Some(zone) => self.no_pod_in(zone),
                None => node.map_or(Flaw::UnknownNode, Flaw::UnknownZoneOf),
            },
            (Below::PreferredZone(zone), Area::Anywhere) => self.no_pod_in(zone),
            _ => return None,
        })
    }

    fn dashed_target(&self) -> Option<Flaw> {
        self.endpoints().find_map(|endpoint| {
            let (row, _) = endpoint.rows().find(|(row, _)| self.lists(row))?;
            let label = endpoint.target().filter(|it| undashed(it).is_some())?;
            let (label, pod) = (label.into(), row.pod?.into());
            Some(Flaw::DashedTarget { label, pod })
        })
    }

    /// A Service counts as a mesh's if it has Erlang's port, or if the asking pod is among its own.
    fn drops_unready(&self, hostname: &str) -> Option<Flaw> {
        let is_erlang = self.spec.ports.iter().any(|port| port.number == EPMD);
        (!self.publish_unready && (is_erlang || self.has_label(hostname)))
            .then_some(Flaw::UnreadyDropped { is_erlang })
    }
}
