//! Notes on what may go wrong after inject, which it cannot see from the manifest alone.

use std::net::IpAddr;

use serde_json::Value;

use super::options::Options;
use super::outcome::Notes;
use super::resources::mebibytes;
use super::tree::{get, is_empty, list};
use super::workload::{Workload, path};
use super::{sidecar, undo};

/// For a pod template that is about to get the sidecar.
pub(super) fn on_resources(
    workload: &Workload,
    template: &Value,
    options: &Options,
    notes: &mut Notes,
) {
    let all = |holds: fn(&Value) -> bool| {
        undo::containers(template).all(|container| holds(&get(template, &container)["resources"]))
    };
    let own = sidecar::resources(options);
    if all(is_guaranteed) && !is_guaranteed(&own) {
        notes.add(format!(
            "{workload} leaves the Guaranteed QoS class; to keep it, give the sidecar requests \
             equal to its limits, as in --cpu-request 100m --cpu-limit 100m --memory-request {}",
            own["limits"]["memory"].as_str().unwrap_or_default()
        ));
    }
    let has_cpu_limit = |resources: &Value| !resources["limits"]["cpu"].is_null();
    if !has_cpu_limit(&own) && all(has_cpu_limit) {
        notes.add(format!(
            "the sidecar of {workload} has no CPU limit; if a ResourceQuota demands one, pass --cpu-limit"
        ));
    }
    let needed = sidecar::needed_memory(options);
    if (options.resources.memory_limit()).is_some_and(|limit| limit < needed) {
        notes.add(format!(
            "the sidecar of {workload} may need {}, which is above its memory limit; raise that, \
             or lower --max-endpoints",
            mebibytes(needed)
        ));
    }
    if !is_empty(get(template, "/spec/resources")) {
        let [cpu, memory] =
            ["cpu", "memory"].map(|it| own["requests"][it].as_str().unwrap_or_default());
        notes.add(format!(
            "{workload} has resources for the whole pod, which must also cover the sidecar's \
             requests of {cpu} and {memory}"
        ));
    }
}

fn is_guaranteed(resources: &Value) -> bool {
    ["cpu", "memory"].into_iter().all(|resource| {
        let [limit, request] = ["limits", "requests"].map(|side| &resources[side][resource]);
        !limit.is_null() && (request.is_null() || request == limit)
    })
}

/// For a workload whose earlier sidecar is replaced or removed.
pub(super) fn on_replacing(workload: &Workload, notes: &mut Notes) {
    if workload.is_from_cluster && !workload.applied_with_sidecar {
        notes.add(format!(
            "`kubectl apply` did not add the sidecar of {workload}, so it would leave parts of it \
             behind: pipe to `kubectl replace -f -`, or change the manifest that it came from"
        ));
    }
}

/// For a workload that gets its first sidecar.
pub(super) fn on_adding(workload: &Workload, notes: &mut Notes) {
    if workload.templates.are_guessed {
        let places = Vec::from_iter(workload.templates.editable.iter().map(|at| path(at)));
        notes.add(format!(
            "inject treated {} of {workload} as a pod template; if the controller runs the pods under \
             a service account that the template does not name, use --watch-from, which needs no Role",
            places.join(" and ")
        ));
    }
    if workload.is_from_cluster {
        notes.add(format!(
            "{workload} came from the cluster, and its next deployment will undo this: to keep the \
             sidecar, inject the manifest that it came from"
        ));
    }
}

/// For a pod template that has no sidecar any more.
pub(super) fn on_leftovers(workload: &Workload, template: &Value, notes: &mut Notes) {
    let is_local = |server: &Value| {
        let address = server.as_str().and_then(|text| text.parse::<IpAddr>().ok());
        address.is_some_and(|address| address.is_loopback())
    };
    if list(template, undo::NAMESERVERS).iter().any(is_local) {
        notes.add(format!(
            "{workload} still has a nameserver on loopback; unless something else listens there, \
             take dnsPolicy and dnsConfig out with `kubectl edit`"
        ));
    }
}

/// For the containers of a custom resource that are in no pod template.
pub(super) fn on_other_containers(workload: &Workload, notes: &mut Notes) {
    if let Some(first) = workload.templates.other_containers.first() {
        notes.add(format!(
            "{workload} has containers at {}, in no pod template that inject can edit; \
             the chart's injection by label gives pods the sidecar as they are created",
            path(first)
        ));
    }
}
