//! Finds what would keep the sidecar from working in a pod, and says what to change.

use serde_json::Value;

use super::options::{Options, Wiring};
use super::sidecar;
use super::tree::{list, text};
use super::undo::{self, SYSCTLS};

/// A label or annotation of a service mesh, with the values that turn the mesh on (none: any).
const MESH_MARKS: [(&str, &[&str]); 7] = [
    ("sidecar.istio.io/inject", &["true"]),
    ("sidecar.istio.io/status", &[]),
    ("istio.io/rev", &[]),
    ("istio.io/dataplane-mode", &["ambient"]),
    ("linkerd.io/inject", &["enabled", "ingress"]),
    ("consul.hashicorp.com/connect-inject", &["true"]),
    ("kuma.io/sidecar-injection", &["enabled", "true"]),
];

const MESH_CONTAINERS: [&str; 10] = [
    "istio-proxy",
    "istio-init",
    "istio-validation",
    "linkerd-proxy",
    "linkerd-init",
    "linkerd-network-validator",
    "consul-dataplane",
    "consul-connect-inject-init",
    "kuma-sidecar",
    "kuma-init",
];

pub(super) fn check(template: &Value, options: &Options) -> Result<(), String> {
    let containers = Vec::from_iter(undo::each_container(template));
    let obstacle = host_network(template)
        .or_else(|| windows(template))
        .or_else(|| virtual_machine(template))
        .or_else(|| sandbox(template, options.wiring))
        .or_else(|| taken_name(template, &containers))
        .or_else(|| containers.iter().find_map(|it| taken_port(it, options)))
        .or_else(|| forbidding_sysctl(template, options))
        .or_else(|| containers.iter().find_map(|it| own_resolv_conf(it)))
        .or_else(|| vault_first(template, options.wiring))
        .or_else(|| needs_mount(template, &containers).filter(|_| options.wiring != Wiring::Mount));
    match (obstacle, options.has_allow_list) {
        (obstacle, false) => obstacle,
        // Under an allow-list a pod cannot opt out.
        (Some(why), true) => Some(why.trim_end_matches(OR_SKIP).trim_end_matches(", ").into()),
        (None, true) => containers.iter().find_map(|it| goes_around(it)),
    }
    .map_or(Ok(()), Err)
}

fn goes_around(container: &Value) -> Option<String> {
    let what = match container["securityContext"]["privileged"] == true {
        true => "is privileged",
        false => is_mesh_container(container).then_some("belongs to a service mesh")?,
    };
    Some(format!(
        "container {} {what}, so it would not use the sidecar, and `only` would not hold for it; \
         put the allow-list in a podnamed outside the pod",
        container["name"]
    ))
}

/// A mesh's containers may start before the sidecar, so they must not use it for DNS.
pub(super) fn is_mesh_container(container: &Value) -> bool {
    MESH_CONTAINERS
        .iter()
        .any(|name| container["name"] == *name)
}

const OR_SKIP: &str = "or annotate the pod with podnamed/inject: \"false\" to leave it out";

fn host_network(template: &Value) -> Option<String> {
    (template["spec"]["hostNetwork"] == true).then(|| {
        format!(
            "it has hostNetwork: true, where a sidecar would take the node's port 53; use the \
             chart's node DaemonSet, {OR_SKIP}"
        )
    })
}

fn windows(template: &Value) -> Option<String> {
    const OS_LABEL: &str = "kubernetes.io/os";
    let spec = &template["spec"];
    let required =
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = list(required, "/nodeSelectorTerms");
    let wants_windows = |term| {
        list(term, "/matchExpressions").iter().any(|rule| {
            rule["key"] == OS_LABEL
                && rule["operator"] == "In"
                && list(rule, "/values") == ["windows"]
        })
    };
    let is_windows = spec["os"]["name"] == "windows"
        || spec["nodeSelector"][OS_LABEL] == "windows"
        || spec["nodeSelector"]["beta.kubernetes.io/os"] == "windows"
        || (!terms.is_empty() && terms.iter().all(wants_windows));
    is_windows.then(|| {
        format!(
            "it runs on Windows, and podnamed only on Linux; point its dnsConfig at the chart's \
             shared Deployment, {OR_SKIP}"
        )
    })
}

fn virtual_machine(template: &Value) -> Option<String> {
    (template["metadata"]["labels"]["kubevirt.io"] == "virt-launcher").then(|| {
        format!(
            "it runs a KubeVirt machine, whose guest would be given a nameserver that it cannot \
             reach; point the machine's dnsConfig at the chart's shared Deployment, {OR_SKIP}"
        )
    })
}

/// A RuntimeClass may have any name, but those of these two are named after them.
fn sandbox(template: &Value, wiring: Wiring) -> Option<String> {
    let class = text(template, "/spec/runtimeClassName")?;
    if class.contains("gvisor") || class.contains("runsc") {
        return Some(format!(
            "it runs in gVisor, where GKE refuses the sysctl that opens port 53; point its \
             dnsConfig at the chart's shared Deployment, {OR_SKIP}"
        ));
    }
    (class.contains("kata") && wiring == Wiring::Mount).then(|| {
        format!(
            "it runs in Kata Containers, which has no subPath mount for resolv.conf; use \
             `podnamed inject --wiring dns-config`, {OR_SKIP}"
        )
    })
}

fn taken_name(template: &Value, containers: &[&Value]) -> Option<String> {
    if containers.iter().any(|it| it["name"] == sidecar::NAME) {
        return Some(format!(
            "it has a container named {} that inject did not add; remove that, {OR_SKIP}",
            sidecar::NAME
        ));
    }
    let mounts = containers
        .iter()
        .flat_map(|container| list(container, "/volumeMounts"));
    let mut names = list(template, "/spec/volumes")
        .iter()
        .chain(mounts)
        .map(|item| &item["name"]);
    let taken = names.find(|name| sidecar::VOLUMES.iter().any(|ours| *name == ours))?;
    Some(format!(
        "the sidecar needs the volume name {taken}; rename the pod's own"
    ))
}

fn taken_port(container: &Value, options: &Options) -> Option<String> {
    let name = &container["name"];
    list(container, "/ports").iter().find_map(|port| {
        let number = u16::try_from(port["containerPort"].as_u64()?).ok()?;
        let protocol = text(port, "/protocol").unwrap_or("TCP");
        if options.dns_ports.contains(&number) && protocol != "SCTP" {
            Some(format!(
                "container {name} has port {number}, where the sidecar must answer DNS; move the \
                 container to another port, {OR_SKIP}"
            ))
        } else if number == options.admin_port && protocol == "TCP" {
            Some(format!(
                "container {name} has port {number}, the sidecar's admin port; choose another, \
                 as in --admin 0.0.0.0:{}",
                number.wrapping_add(1)
            ))
        } else {
            None
        }
    })
}

fn forbidding_sysctl(template: &Value, options: &Options) -> Option<String> {
    let value = &list(template, SYSCTLS)
        .iter()
        .find(|sysctl| sidecar::is_port_sysctl(sysctl))?["value"];
    let first_allowed = value
        .as_str()
        .and_then(|text| text.trim().parse::<u16>().ok());
    let lowest = options
        .dns_ports
        .iter()
        .fold(options.admin_port, |lowest, &port| lowest.min(port));
    first_allowed.is_none_or(|first| first > lowest).then(|| {
        format!(
            "its sysctl {} is {value}, which keeps the sidecar off port {lowest}; set it to \
             \"{lowest}\" or less, or drop it",
            sidecar::PORT_SYSCTL
        )
    })
}

fn own_resolv_conf(container: &Value) -> Option<String> {
    let (name, file) = (&container["name"], sidecar::RESOLV_CONF);
    let mut mounts = list(container, "/volumeMounts").iter();
    mounts.any(|mount| mount["mountPath"] == file).then(|| {
        format!(
            "container {name} mounts its own {file}, so it would never ask the sidecar; move those \
             settings to dnsConfig, {OR_SKIP}"
        )
    })
}

/// Vault's injector can put its init container before the sidecar, and that container needs DNS.
fn vault_first(template: &Value, wiring: Wiring) -> Option<String> {
    const FIRST: &str = "vault.hashicorp.com/agent-init-first";
    const COPY: &str = "vault.hashicorp.com/agent-copy-volume-mounts";
    let annotations = &template["metadata"]["annotations"];
    let is_true = |text: &&str| ["1", "t", "true"].contains(&text.to_lowercase().as_str());
    annotations[FIRST].as_str().filter(is_true)?;
    let way_out = match (wiring, annotations[COPY].is_string()) {
        (_, true) => format!("drop it or {COPY}, and use --wiring mount"),
        (Wiring::DnsConfig, false) => "use --wiring mount".into(),
        (Wiring::Mount, false) => return None,
    };
    Some(format!(
        "it has {FIRST}, so Vault's agent would wait for DNS from a sidecar that starts after it; {way_out}"
    ))
}

fn needs_mount(template: &Value, containers: &[&Value]) -> Option<String> {
    if template["spec"]["dnsPolicy"] == "Default" {
        let reason = "it has dnsPolicy: Default, and only the node knows those nameservers; use --wiring mount";
        return Some(reason.into());
    }
    let is_on = |(mark, values): &(&str, &[&str])| {
        let found =
            ["labels", "annotations"].map(|marks| template["metadata"][marks][*mark].as_str());
        found
            .into_iter()
            .flatten()
            .any(|value| values.is_empty() || values.contains(&value))
    };
    let marked = MESH_MARKS.into_iter().find(is_on).map(|(mark, _)| mark);
    let present = containers
        .iter()
        .find(|container| is_mesh_container(container));
    let sign = marked.or_else(|| present?["name"].as_str())?;
    Some(format!(
        "it is marked for a service mesh ({sign}), whose proxy may need DNS before the sidecar \
         has started; use --wiring mount"
    ))
}
