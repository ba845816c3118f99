//! Tries a name under each search domain, as the pod's resolver would, and says what comes of it.

use std::path::Path;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};

use super::lookup::{Lookup, Outcome, code, records};
use super::report::{Finding, Report, finding};
use super::setup::Pod;
use super::suspect::{self, Evidence};
use super::{Subject, rules, service, source};
use crate::config::hosts_file;
use crate::dns::rules::{Hosts, Rule, as_written};
use crate::dns::wire::{CLASSIC_PAYLOAD, is_conclusive};
use crate::dns::zone::{FORMS_BESIDE_POD, Reason, Sample, Standing};
use crate::server::control::Explanation;

/// One name of the search list.
struct Step {
    name: Name,
    /// For the subject's type, and then for AAAA if that gives anything.
    lookups: Vec<Lookup>,
    explanation: Option<Explanation>,
}

pub(super) async fn check(subject: &Subject, pod: &Pod, report: &mut Report) {
    let mut candidates = subject.candidates(&pod.resolver).into_iter();
    let mut steps = Vec::<Step>::new();
    while steps.last().is_none_or(|last| last.ours().is_empty())
        && let Some(name) = candidates.next()
    {
        steps.push(Step::take(pod, name, subject.kind).await);
    }
    let mut srv = None;
    let mut findings = match steps.last().filter(|last| !last.ours().is_empty()) {
        _ if is_in_etc_hosts(subject) => vec![finding!(
            Ok,
            "{subject} is in /etc/hosts, which most resolvers read before they ask DNS"
        )],
        Some(hit) => {
            if matches!(hit.reason(), Some(Reason::Service(it)) if !it.is_below) {
                srv = Some(pod.servers.look_up(&hit.name, RecordType::SRV).await);
            }
            resolved(subject, pod, &steps, hit).await
        }
        None => unresolved(subject, pod, &steps).await,
    };
    // Without podnamed, the resolver would go on to the next search domain.
    let mut goes_on = steps.iter().all(Step::is_unknown_to_cluster_dns);
    while goes_on && let Some(name) = candidates.next() {
        let step = Step::take(pod, name, subject.kind).await;
        goes_on = step.is_unknown_to_cluster_dns();
        steps.extend(Some(step).filter(|step| !step.theirs().is_empty()));
    }
    if !(findings.iter()).any(|it| matches!(it.cause, Some("disagreement" | "blocked"))) {
        findings.extend(compare(subject, pod, &steps));
    }
    (report.lookups).extend(steps.into_iter().flat_map(|step| step.lookups).chain(srv));
    findings.extend(report.lookups.iter().filter_map(too_large_for_udp));
    report.add("name", findings);
}

impl Step {
    async fn take(pod: &Pod, name: Name, kind: RecordType) -> Self {
        let first = pod.servers.look_up(&name, kind).await;
        let exists = [&first.podnamed, &first.cluster_dns].map(code);
        let mut lookups = vec![first];
        if kind == RecordType::A && exists.contains(&Some(ResponseCode::NoError)) {
            let ipv6 = pod.servers.look_up(&name, RecordType::AAAA).await;
            if records(&ipv6.podnamed).len() + records(&ipv6.cluster_dns).len() > 0 {
                lookups.push(ipv6);
            }
        }
        Self {
            explanation: explain(pod, &name, kind).await,
            name,
            lookups,
        }
    }

    fn ours(&self) -> Vec<&String> {
        self.records(|lookup| &lookup.podnamed)
    }

    fn theirs(&self) -> Vec<&String> {
        self.records(|lookup| &lookup.cluster_dns)
    }

    fn records(&self, side: fn(&Lookup) -> &Outcome) -> Vec<&String> {
        self.lookups.iter().map(side).flat_map(records).collect()
    }

    fn is_unknown_to_cluster_dns(&self) -> bool {
        self.lookups[0].cluster_dns.is_ok() && self.theirs().is_empty()
    }

    fn is_unlisted(&self) -> bool {
        matches!(self.rule(), Some((Rule::Only, _)))
    }

    fn reason(&self) -> Option<&Reason> {
        match self.explanation.as_ref()? {
            Explanation::Zone(reason) => Some(reason),
            Explanation::Rule { .. } => None,
        }
    }

    fn rule(&self) -> Option<(Rule, Option<&str>)> {
        match self.explanation.as_ref()? {
            Explanation::Rule { rule, leads_to } => Some((*rule, leads_to.as_deref())),
            Explanation::Zone(_) => None,
        }
    }
}

/// An address is explained by the family that the server gives.
async fn explain(pod: &Pod, name: &Name, kind: RecordType) -> Option<Explanation> {
    let is_hidden = pod.settings.resolver.rules.hidden_type == Some(kind);
    let kind = if is_hidden { RecordType::AAAA } else { kind };
    pod.servers.podnamed.explain(name, kind).await
}

/// The kubelet gives every container of a pod the same file. A damaged one counts as far as it reads.
fn is_in_etc_hosts(subject: &Subject) -> bool {
    let mut hosts = Hosts::default();
    _ = hosts_file::read(Path::new("/etc/hosts"), &mut hosts);
    hosts.contains(&subject.name)
}

async fn resolved(subject: &Subject, pod: &Pod, steps: &[Step], hit: &Step) -> Vec<Finding> {
    let replies = steps.iter().flat_map(|step| &step.lookups[0].podnamed);
    let milliseconds: u128 = replies.map(|reply| reply.milliseconds).sum();
    let after = match steps.len() {
        1 => String::new(),
        queries => format!(", after {queries} queries"),
    };
    let by = hit.rule().map(|(rule, target)| rules::by(rule, target));
    let (name, by) = (hit.name.to_ascii(), by.unwrap_or_default());
    let mut findings = vec![finding!(
        Ok,
        "{subject} resolves as {name} in {milliseconds} ms{after}{by}"
    )];
    if steps.iter().all(|step| step.name != subject.name)
        && let Some(Explanation::Rule { rule, .. }) =
            explain(pod, &subject.name, subject.kind).await
    {
        let [name, found] = [&subject.name, &hit.name].map(as_written);
        findings.extend(rules::passed_over(rule, &name, &found));
    }
    if let Some(Reason::Service(reading)) = hit.reason() {
        let mut reading = reading.clone();
        if matches!(
            reading.standing,
            Standing::Awaited
                | Standing::Loaded {
                    knows_pods: false,
                    ..
                }
        ) && pod.settings.zone.on_demand
            && let Ok(standing) = source::reload(&pod.settings, &hit.name, &reading).await
        {
            reading.standing = standing;
        }
        let selector = suspect::selector(pod, &reading).await;
        findings.extend(service::remarks(&reading, selector.as_deref()));
    }
    findings
}

async fn unresolved(subject: &Subject, pod: &Pod, steps: &[Step]) -> Vec<Finding> {
    if steps.iter().all(|step| step.lookups[0].podnamed.is_err()) {
        return vec![finding!(
            Fail,
            "no-reply",
            "podnamed gives no reply about {subject}",
            "fix any listener or upstream that fails above; if none does, that domain's own servers are silent"
        )];
    }
    if steps.iter().all(Step::is_unlisted) {
        let is_service =
            |name: &&Name| name.iter().nth(2) == Some(b"svc") && **name != subject.name;
        let in_cluster = steps.iter().map(|step| &step.name).find(is_service);
        return vec![rules::not_listed(
            &as_written(&subject.name),
            in_cluster.map(as_written),
        )];
    }
    // A rule that matches only once a search domain is appended is usually a coincidence. It counts
    // if it makes an alias, or if the name looks like a Service's.
    let as_typed = steps.iter().find(|step| step.name == subject.name);
    let searched = steps.iter().filter(|step| {
        matches!(step.rule(), Some((_, Some(_))))
            || !subject.may_be_outside()
            || subject.fits_a_service(&step.name)
    });
    let mut ruled = (as_typed.into_iter().chain(searched)).filter(|it| !it.is_unlisted());
    if let Some((name, (rule, target))) = ruled.find_map(|it| Some((&it.name, it.rule()?))) {
        return vec![rules::why_unresolved(rule, &as_written(name), target)];
    }
    if let Some(Reason::NoServiceName) = as_typed.and_then(Step::reason) {
        let domain = pod.settings.zone.domain.to_ascii();
        return vec![finding!(
            Fail,
            "no-such-name",
            "{subject} is under the cluster's domain, but does not have the form of a Service's name",
            "write [POD.]SERVICE.NAMESPACE.svc.{domain}, or in the place of POD one of {FORMS_BESIDE_POD}"
        )];
    }

    let mut suspects = Vec::new();
    for step in steps {
        if let Some(Reason::Service(reading)) = step.reason()
            && suspects.iter().all(|(it, _)| *it > Evidence::Namespace)
        {
            suspects.push(suspect::weigh(pod, &step.name, *reading.clone()).await);
        }
    }
    suspects.retain(|(evidence, _)| *evidence < Evidence::None || !subject.may_be_outside());
    let best = suspects.into_iter().min_by_key(|(evidence, _)| *evidence);
    let is_inside = |(evidence, _): &(Evidence, _)| {
        *evidence <= Evidence::NamespaceAbove || !subject.may_be_outside()
    };
    let as_typed = as_typed.filter(|_| !best.as_ref().is_some_and(is_inside));
    (as_typed.map(outside).into_iter())
        .chain(best.map(|(_, finding)| finding))
        .collect()
}

fn outside(step: &Step) -> Finding {
    let (name, Lookup { kind, podnamed, .. }) = (step.name.to_ascii(), &step.lookups[0]);
    let status = (podnamed.as_ref()).map_or("no reply".into(), |reply| reply.status());
    match code(podnamed).is_some_and(is_conclusive) {
        true if step.theirs().is_empty() => finding!(
            Fail,
            "no-such-name",
            "the upstream has no {kind} record for {name} ({status})",
            "check the spelling; a private domain needs --route, and a search domain of the node needs inject's --search"
        ),
        true => finding!(
            Fail,
            "disagreement",
            "podnamed says {status} for {name}, which cluster DNS resolves",
            "podnamed may have cached a negative answer, so try again after its TTL; if that does \
             not help, check --route, --ip-family and --authoritative"
        ),
        false => finding!(
            Fail,
            "upstream-failing",
            "{name} gets {status}",
            "fix any upstream that fails above; if none does, the fault is with that domain's own servers"
        ),
    }
}

/// Compares what the application gets through podnamed with what it would get from cluster DNS.
fn compare(subject: &Subject, pod: &Pod, steps: &[Step]) -> Option<Finding> {
    let ours = steps.iter().map(Step::ours).find(|it| !it.is_empty());
    let Some(step) = steps.iter().find(|step| !step.theirs().is_empty()) else {
        return (ours.is_some() && !pod.has_sidecar).then_some(finding!(
            Fail,
            "no-sidecar",
            "{subject} resolves only through podnamed, which this pod does not use",
            "add the sidecar with `podnamed inject`"
        ));
    };
    let (ours, theirs) = (ours.unwrap_or_default(), step.theirs());
    if subject.kind != RecordType::A || ours == theirs {
        return None;
    }
    // Outside the cluster, two queries often get different addresses, and a mesh has more of them
    // than cluster DNS lists. So only a cluster name's missing address is a warning.
    let is_inside = steps.iter().any(|it| {
        pod.settings.zone.domain.zone_of(&it.name) && it.ours().len() + it.theirs().len() > 0
    });
    let lacks_one = is_inside && theirs.iter().any(|it| !ours.contains(it));
    let ours = match ours.is_empty() {
        true => "no address".into(),
        false => Sample::from_iter(ours).to_string(),
    };
    let (theirs, name) = (Sample::from_iter(theirs), step.name.to_ascii());
    let finding = finding!(
        Note,
        "other-addresses",
        "podnamed gives {ours} for {subject}, and cluster DNS gives {theirs}, as {name}",
        "after a change they agree again within the TTL; otherwise check your own names, or pass --prefer upstream"
    );
    Some(finding.warn_if(lacks_one))
}

fn too_large_for_udp(lookup: &Lookup) -> Option<Finding> {
    let reply = (lookup.podnamed.as_ref().ok()).filter(|_| lookup.kind == RecordType::SRV)?;
    let (count, bytes) = (reply.records.len(), reply.udp_bytes);
    match reply.truncated_to {
        Some(fitting) => Some(finding!(
            Warn,
            "srv-outgrown-udp",
            "the SRV answer is too large for UDP: {fitting} of its {count} records fit without EDNS",
            "glibc, Go, Java, Node and Erlang before 28.4.2 retry over TCP, and need nothing\n\
             later Erlang, such as 29.0.1, fails with formerr: pass --oversize-srv\n\
             musl before 1.2.4 sees only those that fit: upgrade it\n\
             HAProxy sees only those that fit: set accepted_payload_size 8192"
        )),
        None => (bytes > CLASSIC_PAYLOAD.into()).then_some(finding!(
            Warn,
            "srv-oversize",
            "--oversize-srv sends these {count} SRV records in {bytes} bytes of UDP, past the standard's 512",
            "Erlang takes up to 8,000 bytes; drop --oversize-srv if another client in this pod asks for SRV without EDNS"
        )),
    }
}
