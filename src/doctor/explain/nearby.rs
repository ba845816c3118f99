//! Why a name for a zone or a node gives no pods, or pods from elsewhere.

use std::collections::BTreeSet;

use super::service::Service;
use super::some_of;
use crate::doctor::objects::Endpoint;
use crate::doctor::report::{Problem, Status};
use crate::doctor::search::Below;
use crate::zone::Location;

pub(super) fn empty_zone(service: &Service, zone: &str) -> Option<Problem> {
    let zones = zones_of(service.listed());
    if zones.iter().any(|own| own.eq_ignore_ascii_case(zone)) {
        return None;
    }
    let fix = match zones.is_empty() {
        true => {
            "none of its endpoints has a zone: give the nodes the label topology.kubernetes.io/zone"
                .into()
        }
        false => format!(
            "it has ready pods in {}: name one of those, or run a pod in {zone}",
            some_of(&zones)
        ),
    };
    let message = format!(
        "the Service {} has no ready pod in the zone {zone}",
        service.reading
    );
    Some(Problem::new("no-pod-in-zone", message, fix))
}

/// For a name that resolves, as these do even when no pod is near.
pub(super) fn remark(service: &Service, here: &Location) -> Option<(Problem, Status)> {
    let reading = service.reading;
    let note = |problem| (problem, Status::Note);
    match (&reading.below, here.node.as_deref(), here.zone.as_deref()) {
        (Below::SameNode, None, _) | (Below::SameZone, None, None) => {
            let problem = Problem::new(
                "unknown-location",
                "podnamed does not know its node, so the answer may have pods from anywhere",
                "set PODNAMED_NODE from the pod's spec.nodeName, as `podnamed inject` does",
            );
            Some((problem, Status::Warn))
        }
        (Below::SameNode, Some(node), _) => {
            let is_here = |endpoint: &Endpoint| endpoint.node_name.as_deref() == Some(node);
            (!service.listed().any(is_here)).then(|| {
                note(Problem::new(
                    "no-pod-on-node",
                    format!("the Service {reading} has no ready pod on the node {node}, so the answer has others"),
                    "if every node should have one, check the DaemonSet's tolerations and its pod here",
                ))
            })
        }
        (Below::PreferredZone(zone), ..) => empty_zone(service, zone).map(note),
        (Below::SameZone, _, Some(zone)) => empty_zone(service, zone).map(note),
        (Below::SameZone, Some(node), None) => Some(note(Problem::new(
            "no-pod-in-zone",
            format!(
                "the answer has all pods of {reading}, because podnamed does not know the zone of the \
                 node {node}: it learns that from an endpoint on the node, and has seen none"
            ),
            "select this pod with any Service, or pass --topology-zone",
        ))),
        _ => None,
    }
}

fn zones_of<'a>(endpoints: impl Iterator<Item = &'a Endpoint>) -> Vec<&'a str> {
    let zones = endpoints.filter_map(|endpoint| endpoint.zone.as_deref());
    BTreeSet::from_iter(zones).into_iter().collect()
}
