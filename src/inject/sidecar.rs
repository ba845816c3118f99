//! The sidecar container and its volumes.

use serde_json::{Value, json};

use super::tree::{list, text};
use super::{Options, Watch, Wiring};
use crate::config::parse;

pub(super) const NAME: &str = "podnamed";
pub(super) const DEFAULT_IMAGE: &str = concat!("podnamed:", env!("CARGO_PKG_VERSION"));
pub(super) const PORT_SYSCTL: &str = "net.ipv4.ip_unprivileged_port_start";
pub(super) const RESOLV_CONF: &str = "/etc/resolv.conf";
pub(super) const UPSTREAM: &str = "PODNAMED_UPSTREAM";

/// What it requests.
pub(super) const MILLICORES: u32 = 10;
pub(super) const MEMORY: &str = "16Mi";

const STATE_VOLUME: &str = "podnamed";
const TOKEN_VOLUME: &str = "podnamed-token";
pub(super) const VOLUMES: [&str; 2] = [STATE_VOLUME, TOKEN_VOLUME];
const STATE_DIR: &str = "/var/lib/podnamed";
const TOKEN_DIR: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Where the pod runs, by the downward API. The label is there from Kubernetes 1.35, and else empty.
const LOCATION: [(&str, &str); 2] = [
    ("PODNAMED_NODE", "spec.nodeName"),
    (
        "PODNAMED_TOPOLOGY_ZONE",
        "metadata.labels['topology.kubernetes.io/zone']",
    ),
];

// docs/inject.md has the measurement behind these three.
const MAX_ENDPOINTS: usize = 20_000;
const BASE_BYTES: usize = 42 << 20;
const BYTES_PER_ENDPOINT: usize = 1 << 10;

/// Kubernetes takes a sysctl's name with slashes as well as dots.
pub(super) fn is_port_sysctl(sysctl: &Value) -> bool {
    sysctl["name"]
        .as_str()
        .is_some_and(|name| name.replace('/', ".") == PORT_SYSCTL)
}

pub(super) fn container(options: &Options, upstreams: Option<&str>) -> Value {
    let mut mounts = vec![json!({"name": STATE_VOLUME, "mountPath": STATE_DIR})];
    if options.watch.needs_api_server() {
        mounts.push(json!({"name": TOKEN_VOLUME, "mountPath": TOKEN_DIR, "readOnly": true}));
    }
    let wait = options
        .sync_timeout
        .map_or(3600, |timeout| timeout.as_secs().min(3600));
    json!({
        "name": NAME,
        "image": options.image.as_deref().unwrap_or(DEFAULT_IMAGE),
        "args": ["serve"],
        "restartPolicy": "Always",
        "env": env(options, upstreams),
        "ports": [{"name": NAME, "containerPort": options.admin_port}],
        "startupProbe": {
            "exec": {"command": ["/podnamed", "ready"]},
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": wait + 55,
        },
        "livenessProbe": {
            "httpGet": {"path": "/healthz", "port": options.admin_port},
            "timeoutSeconds": 5,
        },
        "resources": resources(options),
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "runAsGroup": 65532,
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": mounts,
    })
}

/// Variables, unlike arguments, also reach `ready` and whatever `kubectl exec` runs.
fn env(options: &Options, upstreams: Option<&str>) -> Value {
    let given = options
        .variables
        .iter()
        .filter(|(name, _)| name != UPSTREAM);
    let mut variables: Vec<_> = given
        .map(|(name, value)| (name.as_str(), value.clone()))
        .collect();
    variables.extend(upstreams.map(|upstreams| (UPSTREAM, upstreams.into())));
    if options.watch != Watch::Nothing {
        variables.push(("PODNAMED_STATE_DIR", STATE_DIR.into()));
        if options.max_endpoints.is_none() {
            variables.push(("PODNAMED_MAX_ENDPOINTS", MAX_ENDPOINTS.to_string()));
        }
    }
    if options.wiring == Wiring::Mount {
        variables.push((
            "PODNAMED_WRITE_RESOLV_CONF",
            format!("{STATE_DIR}/resolv.conf"),
        ));
    }
    // The kubelet expands $(NAME) in a value, and reads $$ as $.
    let entry =
        |(name, value): (_, String)| json!({"name": name, "value": value.replace('$', "$$")});
    let location = (LOCATION.into_iter())
        .filter(|(name, _)| options.watch != Watch::Nothing && options.variable(name).is_none())
        .map(|(name, path)| {
            json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}})
        });
    variables.into_iter().map(entry).chain(location).collect()
}

/// What the sidecar that [`container`] put into this pod template watches.
pub(super) fn watch_of(template: &Value) -> Watch {
    let containers = list(template, "/spec/initContainers").iter();
    let own = containers.filter(|container| container["name"] == NAME);
    let variable = |name: &str| {
        let mut env = own.clone().flat_map(|container| list(container, "/env"));
        text(env.find(|entry| entry["name"] == name)?, "/value")
    };
    let is_on = |name| variable(name).is_some_and(|value| parse::switch(value) == Ok(true));
    let namespaces =
        variable("PODNAMED_NAMESPACE").map(|names| names.split(',').map(Into::into).collect());
    match namespaces {
        _ if variable("PODNAMED_WATCH_FROM").is_some() => {
            Watch::Relay(namespaces.unwrap_or_default())
        }
        _ if is_on("PODNAMED_NO_WATCH") => Watch::Nothing,
        _ if is_on("PODNAMED_ALL_NAMESPACES") => Watch::AllNamespaces,
        Some(names) => Watch::Namespaces(names),
        None => Watch::OwnNamespace,
    }
}

fn resources(options: &Options) -> Value {
    let mut limits = json!({"memory": memory_limit(options)});
    if let Some(millicores) = options.cpu_limit {
        limits["cpu"] = format!("{millicores}m").into();
    }
    let cpu = MILLICORES.min(options.cpu_limit.unwrap_or(u32::MAX));
    json!({"requests": {"cpu": format!("{cpu}m"), "memory": MEMORY}, "limits": limits})
}

fn memory_limit(options: &Options) -> String {
    let endpoints = options.max_endpoints.unwrap_or(MAX_ENDPOINTS);
    let bytes = (endpoints.saturating_mul(BYTES_PER_ENDPOINT))
        .saturating_add(options.cache_size)
        .saturating_add(BASE_BYTES);
    format!("{}Mi", bytes.div_ceil(1 << 20))
}

/// A sidecar that watches has a token of its own: a service account, which inject cannot see, may
/// withhold the pod's.
pub(super) fn volumes(options: &Options) -> impl Iterator<Item = Value> {
    let token = json!({"name": TOKEN_VOLUME, "projected": {"sources": [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [
            {"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}},
        ]}},
    ]}});
    let state = json!({"name": STATE_VOLUME, "emptyDir": {}});
    [state]
        .into_iter()
        .chain(options.watch.needs_api_server().then_some(token))
}

/// What gives another container the resolv.conf that the sidecar writes.
pub(super) fn resolv_conf_mount() -> Value {
    json!({"name": STATE_VOLUME, "mountPath": RESOLV_CONF, "subPath": "resolv.conf", "readOnly": true})
}
