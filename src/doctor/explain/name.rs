//! Why a name resolves or misses.

use hickory_proto::rr::RecordType;

use super::service::Service;
use super::suggestions::{is_stem, nearest, some_of};
use super::{mesh, nearby, reasons};
use crate::doctor::facts::{Lead, Lookup, NameFacts, has_records};
use crate::doctor::report::{Check, Problem, Status};
use crate::doctor::search::{Below, Reading, Subject};
use crate::wire::CLASSIC_PAYLOAD;
use crate::zone::Rules;

const CHECK: &str = "name";

pub(in crate::doctor) fn name(subject: &Subject, facts: &NameFacts, rules: &Rules) -> Vec<Check> {
    if facts.in_etc_hosts {
        let message =
            format!("{subject} is in /etc/hosts, which most resolvers read before they ask DNS");
        return vec![Check::ok(CHECK, message)];
    }
    let Some(hit) = facts
        .lookups
        .iter()
        .find(|lookup| has_records(&lookup.podnamed))
    else {
        let problems = miss(subject, facts, rules).into_iter();
        return problems
            .map(|problem| problem.check(CHECK, Status::Fail))
            .collect();
    };
    let mut checks = vec![Check::ok(
        CHECK,
        format!(
            "{subject} resolves as {} {}{}",
            hit.name.to_ascii(),
            timing(&facts.lookups, hit),
            reasons::source(facts, &hit.name)
        ),
    )];
    for (reading, lead) in &facts.leads {
        if let Some(service) = Service::of(reading, lead, rules) {
            let remarks = (service.remarks().into_iter())
                .chain(mesh::remarks(&service, facts))
                .chain(nearby::remark(&service, &rules.location));
            checks.extend(remarks.map(|(problem, status)| problem.check(CHECK, status)));
        } else if matches!(
            lead,
            Lead::NotWatched { .. } | Lead::NotRelayed { .. } | Lead::NotSelected
        ) {
            checks.push(not_held(reading, lead).check(CHECK, Status::Note));
        }
    }
    checks.extend(facts.lookups.iter().filter_map(outgrown_udp));
    checks
}

fn miss(subject: &Subject, facts: &NameFacts, rules: &Rules) -> Vec<Problem> {
    if facts.lookups.iter().all(|lookup| lookup.podnamed.is_err()) {
        return vec![Problem::new(
            "no-reply",
            format!("podnamed gives no reply about {subject}"),
            "fix the failure of the listener above first",
        )];
    }
    if let Some(problem) = reasons::miss(subject, facts) {
        return vec![problem];
    }
    let domain = &rules.domain;
    let mut names = facts.lookups.iter().map(|lookup| &lookup.name);
    if names
        .any(|name| subject.is(name) && domain.zone_of(name) && Reading::of(name, domain).is_none())
    {
        let domain = domain.to_ascii();
        return vec![Problem::new(
            "no-such-name",
            format!(
                "{subject} is under the cluster's domain, but does not have the form of a Service's name"
            ),
            format!(
                "write [POD.]SERVICE.NAMESPACE.svc.{domain}, or in the place of POD one of \
                 _PORT._PROTOCOL, same.node, same.zone, ZONE.pin._zone and ZONE.prefer._zone"
            ),
        )];
    }
    let leads = facts
        .leads
        .iter()
        .map(|(reading, lead)| (evidence(reading, lead), reading, lead));
    let best = (leads
        .filter(|(evidence, ..)| *evidence < Evidence::None || !subject.may_be_outside()))
    .min_by_key(|&(evidence, reading, _)| {
        // A name that ends in a known namespace most likely begins with a Service.
        (
            evidence,
            evidence == Evidence::Namespace && reading.below != Below::Nothing,
        )
    });
    let may_be_outside = best
        .is_none_or(|(evidence, ..)| evidence > Evidence::Namespace && subject.may_be_outside());
    let as_written = facts
        .lookups
        .iter()
        .find(|lookup| may_be_outside && subject.is(&lookup.name));
    let inside = best.map(|(_, reading, lead)| match lead {
        _ if let Some(service) = Service::of(reading, lead, rules) => service.miss(),
        Lead::NoService(names) => no_such_service(reading, names),
        Lead::NoRelayedService | Lead::EmptyNamespace => no_such_service(reading, &[]),
        Lead::UnknownToClusterDns(similar) => unknown_to_cluster_dns(reading, similar),
        Lead::Unreadable(error) => Problem::new(
            "unknown",
            format!(
                "{subject} does not resolve, and doctor cannot read the Service {reading}: {error}"
            ),
            "fix the failures above first",
        ),
        _ => not_held(reading, lead),
    });
    as_written.map(outside).into_iter().chain(inside).collect()
}

/// A short name can be read in several ways. This is what speaks for one, the strongest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evidence {
    Service,
    /// Cluster DNS or the relay knows the namespace.
    Namespace,
    SimilarService,
    Watched,
    None,
}

fn evidence(reading: &Reading, lead: &Lead) -> Evidence {
    match lead {
        Lead::Service { .. } | Lead::NotSelected => Evidence::Service,
        Lead::NotWatched { known: true }
        | Lead::NoWatch { known: true }
        | Lead::NotRelayed { known: true } => Evidence::Namespace,
        Lead::UnknownToClusterDns(_) => Evidence::Namespace,
        Lead::NoRelayedService if reading.below == Below::Nothing => Evidence::Namespace,
        Lead::NoService(names) if nearest(&reading.service, names).is_some() => {
            Evidence::SimilarService
        }
        Lead::NoService(_) | Lead::NoRelayedService | Lead::Unreadable(_) => Evidence::Watched,
        Lead::NotWatched { .. }
        | Lead::NoWatch { .. }
        | Lead::NotRelayed { .. }
        | Lead::EmptyNamespace => Evidence::None,
    }
}

fn no_such_service(reading: &Reading, names: &[String]) -> Problem {
    let Reading {
        service, namespace, ..
    } = reading;
    let message = format!("there is no Service {service} in namespace {namespace}");
    let fix = match nearest(service, names) {
        Some(meant) => {
            let as_pod = match is_stem(meant, service) {
                true => format!(", for {service}.{meant} if that is a pod"),
                false => String::new(),
            };
            return Problem::new(
                "no-such-service",
                format!("{message}; the nearest is {meant}"),
                format!("ask for {meant}{as_pod}, or create {service}"),
            );
        }
        None if names.is_empty() => "create it, or add its namespace to the name".into(),
        None => format!(
            "create it, add its namespace to the name, or ask for one of {}",
            some_of(names)
        ),
    };
    Problem::new("no-such-service", message, fix)
}

fn unknown_to_cluster_dns(reading: &Reading, similar: &[String]) -> Problem {
    let Reading {
        service, namespace, ..
    } = reading;
    let hint = match similar {
        [] => String::new(),
        _ => format!("; it has {}", some_of(similar)),
    };
    Problem::new(
        "no-such-service",
        format!("cluster DNS has no Service {service} in namespace {namespace}{hint}"),
        format!(
            "check the spelling with kubectl -n {namespace} get services; a headless Service with no \
             ready pod is missing too"
        ),
    )
}

/// How long the walk along the search list took, up to the name that resolved.
fn timing(lookups: &[Lookup], hit: &Lookup) -> String {
    let walk = lookups
        .iter()
        .take_while(|it| it.name != hit.name)
        .chain([hit]);
    let replies = walk.filter_map(|lookup| lookup.podnamed.as_ref().ok());
    let times = Vec::from_iter(replies.map(|reply| reply.milliseconds));
    let total: u128 = times.iter().sum();
    match times.len() {
        1 => format!("in {total} ms"),
        queries => format!("in {total} ms, after {queries} queries"),
    }
}

fn not_held(reading: &Reading, lead: &Lead) -> Problem {
    let Reading {
        service, namespace, ..
    } = reading;
    const FORWARDED: &str = "so the query goes to cluster DNS, which may have no names for pods";
    match lead {
        Lead::NotSelected => Problem::new(
            "service-not-held",
            format!("--service leaves out {reading}, {FORWARDED}"),
            format!("to get podnamed's records, add --service {service}"),
        ),
        Lead::NotRelayed { .. } => Problem::new(
            "not-relayed",
            format!("the relay does not watch {reading}, or has dropped it, {FORWARDED}"),
            "to get podnamed's records, widen the relay's --namespace, --service or --max-endpoints",
        ),
        Lead::NoWatch { .. } => Problem::new(
            "no-watch",
            format!(
                "this podnamed watches no Services (--no-watch), and its upstream has no such name for {reading}"
            ),
            "if the upstream is a podnamed too, run doctor there; otherwise remove --no-watch",
        ),
        _ => Problem::new(
            "namespace-not-watched",
            format!("namespace {namespace} is not watched, {FORWARDED}"),
            format!(
                "to get podnamed's records, add --namespace {namespace} to those that it watches; it needs a Role there too, unless it uses --watch-from"
            ),
        ),
    }
}

fn outside(lookup: &Lookup) -> Problem {
    let name = lookup.name.to_ascii();
    match &lookup.podnamed {
        Ok(reply) if reply.is_conclusive() && has_records(&lookup.cluster_dns) => Problem::new(
            "disagreement",
            format!(
                "podnamed says {} for {name}, which cluster DNS resolves",
                reply.status()
            ),
            "podnamed may have cached a negative answer, so try again after its TTL; if that does not help, check --route, --ip-family and --authoritative",
        ),
        Ok(reply) if reply.is_conclusive() => Problem::new(
            "no-such-name",
            format!(
                "the upstream has no {} record for {name} ({})",
                lookup.kind,
                reply.status()
            ),
            "check the spelling; a private domain needs --route, and a search domain of the node needs inject's --search",
        ),
        failed => Problem::new(
            "upstream-failing",
            format!(
                "{name} gets {}",
                failed
                    .as_ref()
                    .map_or("no reply".into(), |reply| reply.status())
            ),
            "fix any upstream that fails above; if none does, the fault is with that domain's own servers",
        ),
    }
}

fn outgrown_udp(lookup: &Lookup) -> Option<Check> {
    let reply = lookup
        .podnamed
        .as_ref()
        .ok()
        .filter(|_| lookup.kind == RecordType::SRV)?;
    let count = reply.records.len();
    let problem = match reply.truncated_to {
        Some(fitting) => Problem::new(
            "srv-outgrown-udp",
            format!(
                "the SRV answer is too large for UDP: {fitting} of its {count} records fit without EDNS"
            ),
            "glibc, Go, Java, Node and Erlang before 28.4.2 retry over TCP, and need nothing\n\
             later Erlang, such as 29.0.1, fails with formerr: pass --oversize-srv\n\
             musl before 1.2.4 sees only those that fit: upgrade it\n\
             HAProxy sees only those that fit: set accepted_payload_size 8192",
        ),
        None if reply.udp_bytes > CLASSIC_PAYLOAD.into() => Problem::new(
            "srv-oversize",
            format!(
                "--oversize-srv sends these {count} SRV records in {} bytes of UDP, past the standard's 512",
                reply.udp_bytes
            ),
            "Erlang takes up to 8,000 bytes; drop --oversize-srv if another client in this pod asks for SRV without EDNS",
        ),
        None => return None,
    };
    Some(problem.check(CHECK, Status::Warn))
}
