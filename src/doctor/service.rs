//! Words for what the zone says about a Service.

use super::report::{Finding, Status, finding};
use crate::dns::zone::{Flaw, Reading, Sample, Standing, is_stem};

const FORWARDED: &str = "so the query goes to cluster DNS, which may have no names for pods";

/// Why the name does not resolve. `selector` is `None` if unknown, and empty if there is none.
pub(super) fn why_unresolved(of: &Reading, selector: Option<&str>) -> Finding {
    let (service, namespace) = (&of.service, &of.namespace);
    let id = format!("{namespace}/{service}");
    match &of.standing {
        Standing::Loaded { obstacle, .. } => match obstacle {
            Some(obstacle) => flaw(obstacle, of, selector).with(Status::Fail),
            None => finding!(
                Fail,
                "out-of-date",
                "the Service {id} has what this name needs, so it should resolve",
                "try again; if it still does not resolve, see the lines about the watch above"
            ),
        },
        Standing::Missing { others, .. } => no_such_service(of, others),
        Standing::Awaited => unknown(of, "podnamed has not loaded it"),
        Standing::NoWatch => finding!(
            Fail,
            "no-watch",
            "this podnamed watches no Services (--no-watch), and its upstream has no such name for {id}",
            "if the upstream is a podnamed too, run doctor there; otherwise remove --no-watch"
        ),
        Standing::NamespaceNotWatched => finding!(
            Fail,
            "namespace-not-watched",
            "namespace {namespace} is not watched, {FORWARDED}",
            "to get podnamed's records, add --namespace {namespace} to those that it watches; it \
             needs a Role there too, unless it uses --watch-from"
        ),
        Standing::NotSelected => finding!(
            Fail,
            "service-not-held",
            "--service leaves out {id}, {FORWARDED}",
            "to get podnamed's records, add --service {service}"
        ),
        Standing::NotRelayed => finding!(
            Fail,
            "not-relayed",
            "the relay does not watch {id}, or has dropped it, {FORWARDED}",
            "to get podnamed's records, widen the relay's --namespace, --service or --max-endpoints"
        ),
        Standing::NotShared => finding!(
            Fail,
            "not-shared",
            "no Service {id} is shared with this pod's namespace, {FORWARDED}",
            "to get podnamed's records, have its owner add this pod's namespace to the annotation \
             podnamed/share, on the Service or on its Namespace"
        ),
        Standing::Dropped => finding!(
            Fail,
            "max-endpoints",
            "podnamed has dropped the Service {id} to stay within --max-endpoints, {FORWARDED}",
            "watch fewer Services with --service, or raise --max-endpoints along with the memory limit"
        ),
    }
}

/// What may surprise the user although the name resolves.
pub(super) fn remarks(of: &Reading, selector: Option<&str>) -> Vec<Finding> {
    match &of.standing {
        Standing::Loaded { remarks, .. } => {
            remarks.iter().map(|it| flaw(it, of, selector)).collect()
        }
        Standing::NamespaceNotWatched
        | Standing::NotSelected
        | Standing::NotRelayed
        | Standing::NotShared => {
            vec![why_unresolved(of, None).with(Status::Note)]
        }
        _ => Vec::new(),
    }
}

pub(super) fn needs_selector(standing: &Standing) -> bool {
    let needs_it = |flaw: &Flaw| matches!(flaw, Flaw::NoPods | Flaw::NoSuchPod(..));
    matches!(standing, Standing::Loaded { obstacle, remarks, .. } if obstacle.iter().chain(remarks).any(needs_it))
}

pub(super) fn unknown(of: &Reading, why: &str) -> Finding {
    let id = format!("{}/{}", of.namespace, of.service);
    finding!(
        Fail,
        "unknown",
        "the name does not resolve, and doctor cannot read the Service {id}: {why}",
        "fix the failures above first"
    )
}

pub(super) fn unknown_to_cluster_dns(of: &Reading, similar: &Sample) -> Finding {
    let (service, namespace) = (&of.service, &of.namespace);
    let hint = match similar.is_empty() {
        true => String::new(),
        false => format!("; it has {similar}"),
    };
    finding!(
        Fail,
        "no-such-service",
        "cluster DNS has no Service {service} in namespace {namespace}{hint}",
        "check the spelling with kubectl -n {namespace} get services; a headless Service with no \
         ready pod is missing too"
    )
}

/// The Services of the same name elsewhere, as an application would write them.
pub(super) fn namesakes(of: &Reading) -> Sample {
    let namespaces = match &of.namesakes.nearest {
        Some(nearest) => std::slice::from_ref(nearest),
        None => &of.namesakes.first,
    };
    Sample::from_iter(namespaces.iter().map(|it| format!("{}.{it}", of.service)))
}

fn no_such_service(of: &Reading, others: &Sample) -> Finding {
    let (service, namespace, namesakes) = (&of.service, &of.namespace, namesakes(of));
    let (hint, fix) = match &others.nearest {
        _ if !namesakes.is_empty() => (
            format!("; there is {namesakes}"),
            format!("ask for {namesakes}, or create {service} in {namespace}"),
        ),
        Some(meant) if is_stem(meant, service) => (
            format!("; the nearest is {meant}"),
            format!("ask for {meant}, for {service}.{meant} if that is a pod, or create {service}"),
        ),
        Some(meant) => (
            format!("; the nearest is {meant}"),
            format!("ask for {meant}, or create {service}"),
        ),
        None if others.is_empty() => (
            "".into(),
            "create it, or add its namespace to the name".into(),
        ),
        None => (
            "".into(),
            format!("create it, add its namespace to the name, or ask for one of {others}"),
        ),
    };
    finding!(
        Fail,
        "no-such-service",
        "there is no Service {service} in namespace {namespace}{hint}",
        "{fix}"
    )
}

/// With the status that it has where the name resolves.
fn flaw(flaw: &Flaw, of: &Reading, selector: Option<&str>) -> Finding {
    let (service, namespace) = (&of.service, &of.namespace);
    let id = format!("{namespace}/{service}");
    match flaw {
        Flaw::ExternalName(target) => finding!(
            Fail,
            "dangling-alias",
            "the Service {id} is an ExternalName for {target}, which does not resolve",
            "correct its externalName, or run doctor on {target}."
        ),
        Flaw::BelowExternalName(target) => finding!(
            Fail,
            "not-headless",
            "the Service {id} is not headless but an ExternalName, which has no pods or ports below it",
            "put the label before {target} itself, or use a Service with clusterIP: None"
        ),
        Flaw::NoPods if selector == Some("") => finding!(
            Warn,
            "no-pod-selected",
            "the Service {id} has no selector, and no EndpointSlice gives it an address",
            "give it a selector, or an EndpointSlice with the label kubernetes.io/service-name"
        ),
        Flaw::NoPods => {
            let describe = format!("describe service {service}");
            let command = selector.map_or(describe, |labels| format!("get pods -l {labels}"));
            finding!(
                Warn,
                "no-pod-selected",
                "the Service {id} selects no pod that has an address",
                "make its selector match the pods' labels; see kubectl -n {namespace} {command}"
            )
        }
        Flaw::NoneReady(pods) => finding!(
            Warn,
            "pod-not-ready",
            "no pod of the Service {id} is ready: {pods}",
            "see why with kubectl describe pod; pods that must find each other before they are \
             ready need --publish-unready, or publishNotReadyAddresses: true on the Service"
        ),
        Flaw::NoSuchPod(label, pods) => {
            let nearest = pods
                .nearest
                .as_ref()
                .map(|it| format!("the nearest is {it}"));
            let hint = nearest.unwrap_or_else(|| format!("it has {pods}"));
            let fix = match selector.unwrap_or("that the Service selects") {
                "" => "or add the endpoint to the Service's EndpointSlice".into(),
                labels => format!("and that the pod is running with the labels {labels}"),
            };
            finding!(
                Fail,
                "no-such-pod",
                "the Service {id} selects no pod {label}; {hint}",
                "check the name, {fix}"
            )
        }
        Flaw::PodNotReady(label) => finding!(
            Fail,
            "pod-not-ready",
            "the pod {label} of the Service {id} is not ready",
            "see why with kubectl describe pod; to give it a name meanwhile, pass --unready-names, \
             or --publish-unready to list it too"
        ),
        Flaw::UnnamedPort(name, protocol, number) => finding!(
            Fail,
            "port-unnamed",
            "port {number} of the Service {id} has no name, so there is no _{name}._{protocol}",
            "give the port `name: {name}`, or ask for SRV at the Service's own name"
        ),
        Flaw::NoSuchPort(name, protocol, known) => {
            let fix = match known.is_empty() {
                true => format!("add a port with `name: {name}` to the Service"),
                false => format!("add it to the Service, or ask for {known}"),
            };
            finding!(
                Fail,
                "no-such-port",
                "the Service {id} has no {protocol} port named {name}",
                "{fix}"
            )
        }
        Flaw::NoTargetPort(name) => finding!(
            Fail,
            "no-target-port",
            "no pod of the Service {id} has the targetPort of its port {name}",
            "give a container's port the name that targetPort has, or make targetPort a number"
        ),
        Flaw::NoPodInZone(zone, zones) => {
            let fix = match zones.is_empty() {
                true => "none of its endpoints has a zone: give the nodes the label topology.kubernetes.io/zone".into(),
                false => format!("it has ready pods in {zones}: name one of those, or run a pod in {zone}"),
            };
            finding!(
                Note,
                "no-pod-in-zone",
                "the Service {id} has no ready pod in the zone {zone}",
                "{fix}"
            )
        }
        Flaw::NoPodOnNode(node) => finding!(
            Note,
            "no-pod-on-node",
            "the Service {id} has no ready pod on the node {node}, so the answer has others",
            "if every node should have one, check the DaemonSet's tolerations and its pod here"
        ),
        Flaw::UnknownNode => finding!(
            Warn,
            "unknown-location",
            "podnamed does not know its node, so the answer may have pods from anywhere",
            "set PODNAMED_NODE from the pod's spec.nodeName, as `podnamed inject` does"
        ),
        Flaw::UnknownZoneOf(node) => finding!(
            Note,
            "no-pod-in-zone",
            "the answer has all pods of {id}, because podnamed does not know the zone of the node \
             {node}: it learns that from an endpoint on the node, and has seen none",
            "select this pod with any Service, or pass --topology-zone"
        ),
        Flaw::NotHeadless { is_port } => finding!(
            Note,
            "not-headless",
            "the Service {id} is not headless, so A and SRV give its cluster IP and not its pods",
            "to list the pods, as a mesh must, use a Service with clusterIP: None"
        )
        .warn_if(*is_port),
        Flaw::DashedTarget { label, pod } => finding!(
            Note,
            "dashed-targets",
            "the SRV targets of {id} are dashed addresses, such as {label} for the pod {pod}",
            "if the application needs pod names, as Erlang nodes that are named after their pods \
             do, pass --endpoint-names pod; the annotation podnamed/endpoint-names on the Service \
             overrides that flag"
        ),
        Flaw::UnreadyDropped { is_erlang } => finding!(
            Note,
            "unready-dropped",
            "the Service {id} drops pods that are starting or terminating, so a mesh of its pods \
             falls apart in a rollout",
            "for a mesh, pass --mesh {service}, or give the Service the annotation podnamed/mesh: \
             \"true\"; --publish-unready {service} does the same without naming pods"
        )
        .warn_if(*is_erlang),
    }
}
