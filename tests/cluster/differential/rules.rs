//! The deliberate differences, each as narrow as it can be put.

use std::collections::BTreeSet;

use hickory_proto::op::ResponseCode::{NXDomain, NoError};
use hickory_proto::rr::RecordType::{A, AAAA, SRV};

use super::question::{About, Answer, Label, Question, dashed};
use super::world::{Family, Kind, PODS, Service, World};

/// Each has the name that docs/reference/conformance.md gives it.
pub const RULES: [(&str, Rule); 6] = [
    ("More names for a pod", more_names_for_a_pod),
    ("SRV without ports", srv_without_ports),
    ("One target for a dual-stack pod", one_target),
    ("One PTR for an address", one_ptr),
    ("A CNAME for every type", cname_for_every_type),
    ("Left to cluster DNS", left_to_cluster_dns),
];

type Rule = fn(&Difference) -> bool;

pub struct Difference<'a> {
    pub world: &'a World,
    pub question: &'a Question,
    pub ours: &'a Answer,
    pub theirs: &'a Answer,
}

impl Difference<'_> {
    fn service(&self) -> Option<(&Service, Label)> {
        match self.question.about {
            About::Service(name, label) => Some((self.world.0.get(name)?, label)),
            _ => None,
        }
    }

    /// CoreDNS's records, with each pod's IPv6 name replaced by its IPv4 one.
    fn theirs_by_ipv4(&self) -> BTreeSet<String> {
        let label = |family: Family, pod| dashed(family.address(pod)) + ".";
        let rename = |record: String, pod| {
            record.replace(&label(Family::IPv6, pod), &label(Family::IPv4, pod))
        };
        self.theirs
            .records
            .iter()
            .map(|record| (0..PODS).fold(record.clone(), rename))
            .collect()
    }
}

fn more_names_for_a_pod(it: &Difference) -> bool {
    let Some((service, label)) = it.service() else {
        return false;
    };
    let (pod, families) = match label {
        Label::PodName(pod) => (pod, service.families.to_vec()),
        Label::Address(pod, family) if service.families.contains(&family) => (pod, vec![family]),
        _ => return false,
    };
    let addresses = |family| {
        let address = families
            .contains(&family)
            .then(|| Family::address(family, pod).to_string());
        BTreeSet::from_iter(address)
    };
    let right = match it.question.kind {
        A => it.ours.records == addresses(Family::IPv4),
        AAAA => it.ours.records == addresses(Family::IPv6),
        SRV => it.ours.records.len() == service.ports.len().max(1),
        _ => it.ours.records.is_empty(),
    };
    let ready = service.ready().any(|endpoint| endpoint.pod == pod);
    ready && right && (it.ours.code, it.theirs.code) == (NoError, NXDomain)
}

fn srv_without_ports(it: &Difference) -> bool {
    let portless = it
        .service()
        .is_some_and(|(service, _)| service.ports.is_empty());
    let port_zero = it
        .ours
        .records
        .iter()
        .all(|record| record.starts_with("0 "));
    portless && port_zero && !it.ours.records.is_empty() && it.theirs.records.is_empty()
}

fn one_target(it: &Difference) -> bool {
    let dual_stack = it
        .service()
        .is_none_or(|(service, _)| service.families.len() == 2);
    dual_stack && !it.ours.records.is_empty() && it.ours.records == it.theirs_by_ipv4()
}

fn one_ptr(it: &Difference) -> bool {
    let among = |theirs| it.ours.records.is_subset(theirs);
    matches!(it.question.about, About::Reverse)
        && it.ours.records.len() == 1
        && (among(&it.theirs.records) || among(&it.theirs_by_ipv4()))
}

fn cname_for_every_type(it: &Difference) -> bool {
    it.service()
        .is_some_and(|(service, _)| service.kind == Kind::ExternalName)
        && it.question.kind == SRV
        && it.ours.records.iter().eq(["www.example.test."])
        && it.theirs.records.is_empty()
}

fn left_to_cluster_dns(it: &Difference) -> bool {
    let not_ours = match it.question.about {
        About::Service(..) => match it.service() {
            Some((_, Label::Unknown)) => true,
            Some((service, label)) => service.kind == Kind::ExternalName && label != Label::None,
            None => it.theirs.code == NXDomain,
        },
        About::Reverse => it.theirs.records.is_empty(),
        About::PodRecord(address) => !it.world.0.values().any(|service| service.has(address)),
    };
    not_ours && it.ours.records.iter().eq(["forwarded"])
}
