//! The facts about one name: what podnamed and cluster DNS answer, and the Services it may mean.

use std::fs;
use std::path::Path;
use std::time::Duration;

use futures_util::future::{join, join_all, ready};
use futures_util::{StreamExt, stream};
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};
use tokio::time::timeout;

use super::dns;
use super::source::Objects;
use crate::config::{Settings, hosts_file, reachable};
use crate::control::{self, Reason, Request};
use crate::doctor::facts::{Lead, Lookup, NameFacts, Origin, Outcome, Setup, has_records};
use crate::doctor::search::{Below, Reading, Subject};
use crate::doctor::typos::{likely_corrections, other_corrections};
use crate::names::{Hosts, Rule};
use crate::routes::{Address, Protocol};
use crate::transport::stream::Connector;

/// How many guesses at a misspelt name are sent to cluster DNS at a time.
const GUESSES_AT_ONCE: usize = 8;
/// For all guesses together.
const GUESSING_TIMEOUT: Duration = Duration::from_secs(5);
const HOSTNAME: &str = "/proc/sys/kernel/hostname";

/// An address is explained by the family that the server gives.
fn reason(origin: &Origin, name: &Name, kind: RecordType) -> Option<Reason> {
    let Origin::Server(admin, _) = origin else {
        return None;
    };
    let ask = |kind: RecordType| {
        control::ask(*admin, &Request::Explain(name.to_ascii(), kind.into())).ok()
    };
    match ask(kind)? {
        Reason::Rule {
            rule: Rule::IpFamily,
            ..
        } => ask(RecordType::AAAA),
        reason => Some(reason),
    }
}

pub(in crate::doctor) async fn name(
    subject: &Subject,
    settings: &Settings,
    origin: &Origin,
    setup: &Setup,
    objects: &Objects,
) -> NameFacts {
    let servers = Servers::new(settings, setup);
    let mut lookups = Vec::new();
    let mut readings = Vec::new();
    let mut reasons = Vec::new();
    for name in subject.candidates(&setup.resolver.clone().unwrap_or_default()) {
        let reason = reason(origin, &name, subject.kind());
        // A rule of the settings leaves the Services no say.
        let reading = Reading::of(&name, &settings.rules.domain)
            .filter(|_| !matches!(reason, Some(Reason::Rule { .. })));
        reasons.extend(reason.map(|reason| (name.clone(), reason)));
        let mut here = vec![servers.look_up(&name, subject.kind()).await];
        let exists = here[0]
            .podnamed
            .as_ref()
            .is_ok_and(|reply| reply.code == ResponseCode::NoError);
        if exists && subject.kind() == RecordType::A {
            let ipv6 = servers.look_up(&name, RecordType::AAAA).await;
            here.extend(
                [ipv6]
                    .into_iter()
                    .filter(|it| has_records(&it.podnamed) || has_records(&it.cluster_dns)),
            );
        }
        let resolves = here.iter().any(|lookup| has_records(&lookup.podnamed));
        if resolves
            && reading
                .as_ref()
                .is_some_and(|reading| reading.below == Below::Nothing)
        {
            here.push(servers.look_up(&name, RecordType::SRV).await);
        }
        lookups.extend(here);
        if resolves {
            readings = Vec::from_iter(reading);
            break;
        }
        readings.extend(reading);
    }

    let resolves = lookups.iter().any(|lookup| has_records(&lookup.podnamed));
    let mut leads = Vec::new();
    for reading in readings {
        let mut lead = objects.lead(&reading).await;
        if let Lead::NotWatched { known } | Lead::NoWatch { known } | Lead::NotRelayed { known } =
            &mut lead
        {
            *known = servers.cluster_dns_knows(&reading).await;
        }
        if !resolves && let Some(misspelt) = servers.misspelling(&reading, &lead).await {
            lead = misspelt;
        }
        leads.push((reading, lead));
    }
    NameFacts {
        lookups,
        reasons,
        leads,
        hostname: fs::read_to_string(HOSTNAME)
            .unwrap_or_default()
            .trim()
            .into(),
        in_etc_hosts: subject.is_among(&etc_hosts()),
    }
}

/// The kubelet gives every container of a pod the same file. A damaged one counts as far as it reads.
fn etc_hosts() -> Hosts {
    let mut hosts = Hosts::default();
    _ = hosts_file::read(Path::new("/etc/hosts"), &mut hosts);
    hosts
}

/// The two that are compared, or why one is not asked: waiting once for a dead server is enough.
struct Servers {
    connector: Connector,
    podnamed: Result<Address, String>,
    cluster_dns: Result<Address, String>,
}

impl Servers {
    fn new(settings: &Settings, setup: &Setup) -> Self {
        let serves = |udp: &Outcome| {
            udp.as_ref()
                .is_ok_and(|it| it.code != ResponseCode::Refused)
        };
        let listener = setup.listeners.iter().find(|(_, [udp, _])| serves(udp));
        let upstream = setup
            .upstreams
            .iter()
            .find(|it| it.suffix.is_none() && it.outcome.is_ok());
        let own = |socket| Address {
            socket: reachable(socket),
            protocol: Protocol::Udp,
        };
        let no_upstream = if settings.routes.default.is_empty() {
            "there is no upstream"
        } else {
            "no upstream replies"
        };
        Self {
            connector: Connector::new(&settings.routes),
            podnamed: listener
                .map(|(socket, _)| own(*socket))
                .ok_or("no listener serves this pod".into()),
            cluster_dns: upstream
                .map(|upstream| upstream.address.clone())
                .ok_or(no_upstream.into()),
        }
    }

    async fn look_up(&self, name: &Name, kind: RecordType) -> Lookup {
        let (podnamed, cluster_dns) = join(
            self.ask(&self.podnamed, name, kind),
            self.ask(&self.cluster_dns, name, kind),
        )
        .await;
        Lookup {
            name: name.clone(),
            kind,
            podnamed,
            cluster_dns,
        }
    }

    /// CoreDNS says NODATA for a namespace that exists; the Role lets doctor ask nobody else.
    async fn cluster_dns_knows(&self, reading: &Reading) -> bool {
        let service = reading.service_name.clone();
        let names = [service.base_name(), service];
        let outcomes = join_all(
            names
                .iter()
                .map(|name| self.ask(&self.cluster_dns, name, RecordType::A)),
        )
        .await;
        outcomes
            .into_iter()
            .flatten()
            .any(|reply| reply.code == ResponseCode::NoError)
    }

    /// Where doctor cannot list the Services, cluster DNS can still say which names exist.
    async fn misspelling(&self, reading: &Reading, lead: &Lead) -> Option<Lead> {
        let (would_advise_watching, has_namespace) = match *lead {
            Lead::NotWatched { known } | Lead::NotRelayed { known } => (known, known),
            Lead::NoWatch { known } => (false, known),
            Lead::NoRelayedService => (false, true),
            _ => return None,
        };
        let namespace = reading.service_name.base_name();
        let code = async |service: &str| {
            let name = namespace.prepend_label(service).ok()?;
            let reply = self.ask(&self.cluster_dns, &name, RecordType::A).await;
            Some(reply.ok()?.code)
        };
        if code(&reading.service).await? != ResponseCode::NXDomain {
            return None;
        }
        let if_known =
            async |name: String| (code(&name).await? == ResponseCode::NoError).then_some(name);
        let tries = likely_corrections(&reading.service)
            .into_iter()
            .map(if_known);
        let mut similar = Vec::from_iter(join_all(tries).await.into_iter().flatten());
        if similar.is_empty() && has_namespace {
            let guesses = stream::iter(other_corrections(&reading.service)).map(if_known);
            let mut found = guesses.buffered(GUESSES_AT_ONCE).filter_map(ready);
            similar.extend(timeout(GUESSING_TIMEOUT, found.next()).await.ok().flatten());
        }
        (would_advise_watching || !similar.is_empty()).then_some(Lead::UnknownToClusterDns(similar))
    }

    async fn ask(
        &self,
        server: &Result<Address, String>,
        name: &Name,
        kind: RecordType,
    ) -> Outcome {
        dns::ask(&self.connector, server.as_ref()?, name, kind).await
    }
}
