//! Edits one pod template.

use serde_json::{Value, json};

use super::options::{Options, Watch, Wiring};
use super::outcome::{Notes, Refusal};
use super::tree::{append, entry, get, list};
use super::undo::{self, ANNOTATIONS, SAFE_TO_EVICT, SYSCTLS};
use super::workload::Workload;
use super::{dns_config, obstacles, sidecar, sizing};

/// Returns what the sidecar watches, which the pod's annotations have a say in.
pub(super) fn add_sidecar(
    workload: &Workload,
    template: &mut Value,
    options: &Options,
    limit_ranges: &[Value],
    notes: &mut Notes,
) -> Result<Watch, Refusal> {
    let mut options = (options.annotated(get(template, ANNOTATIONS)))
        .map_err(|reason| Refusal::Annotation { reason })?;
    obstacles::check(template, &options)?;
    let before = template.clone();

    let resources = sizing::resources(workload, template, &options, limit_ranges, notes)?;
    let forwarding = dns_config::wire(workload, template, &options, notes)?;
    // A pod's own nameservers may have replaced the only upstream over TLS.
    let servers = [
        forwarding.upstreams.as_deref(),
        options.variable("PODNAMED_ROUTE"),
    ];
    if !servers
        .into_iter()
        .flatten()
        .any(|it| it.contains("tls://"))
    {
        options.certificates = None;
    }
    let options = &options;
    wire_containers(workload, template, options.wiring, notes);
    let mut containers = list(template, "/spec/initContainers").to_vec();
    let own = sidecar::container(template, options, &forwarding, resources);
    containers.insert(place_among(&containers), own);
    *entry(template, "/spec/initContainers") = containers.into();
    for volume in sidecar::volumes(options) {
        append(template, "/spec/volumes", volume);
    }
    if !list(template, SYSCTLS).iter().any(sidecar::is_port_sysctl) {
        append(
            template,
            SYSCTLS,
            json!({"name": sidecar::PORT_SYSCTL, "value": "0"}),
        );
    }
    if sidecar::needs_state(options) {
        allow_eviction(template);
    }
    if let Some(pem) = &options.certificates {
        entry(template, ANNOTATIONS)[sidecar::CERTIFICATES] = pem.as_str().into();
    }
    let added_namespace = workload
        .pod_namespace
        .as_deref()
        .filter(|_| workload.needs_namespace);
    undo::record(template, &before, options, added_namespace);

    for why in &options.ineffective_settings {
        notes.add(why);
    }
    Ok(options.watch.clone())
}

/// Gives the pod's own containers the sidecar's resolv.conf, where the wiring does it by a mount.
fn wire_containers(workload: &Workload, template: &mut Value, wiring: Wiring, notes: &mut Notes) {
    for at in undo::containers(template) {
        let container = get(template, &at);
        // Docker in Docker drops a loopback nameserver, and gives its containers a public one.
        let is_privileged = container["securityContext"]["privileged"] == true;
        let name = &container["name"];
        match wiring {
            Wiring::Mount if obstacles::is_mesh_container(container) => {}
            Wiring::Mount if is_privileged => notes.add(format!(
                "container {name} of {workload} is privileged, so it keeps the kubelet's \
                 resolv.conf and does not use the sidecar"
            )),
            Wiring::Mount => {
                let mount = sidecar::resolv_conf_mount(template, container);
                append(template, &format!("{at}/volumeMounts"), mount);
            }
            Wiring::DnsConfig if is_privileged => notes.add(format!(
                "container {name} of {workload} is privileged; if it runs containers of its own, \
                 they lose cluster DNS, so use --wiring mount"
            )),
            Wiring::DnsConfig => {}
        }
    }
}

/// The sidecar comes first, but after a service mesh's proxy that starts first, since until that
/// runs the pod may have no network. The proxy does not use the sidecar.
fn place_among(init_containers: &[Value]) -> usize {
    let of_mesh = init_containers
        .iter()
        .take_while(|it| obstacles::is_mesh_container(it));
    let proxies = (1..)
        .zip(of_mesh)
        .filter(|(_, it)| it["restartPolicy"] == "Always");
    proxies.last().map_or(0, |(after, _)| after)
}

/// Cluster Autoscaler keeps the node of a pod with an `emptyDir` that is not listed here.
fn allow_eviction(template: &mut Value) {
    let volumes = &mut entry(template, ANNOTATIONS)[SAFE_TO_EVICT];
    match volumes.as_str().unwrap_or_default() {
        "" => *volumes = sidecar::STATE_VOLUME.into(),
        own if own.split(',').any(|name| name == sidecar::STATE_VOLUME) => {}
        own => *volumes = format!("{own},{}", sidecar::STATE_VOLUME).into(),
    }
}
