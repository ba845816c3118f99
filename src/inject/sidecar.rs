//! The sidecar container and its volumes.

use serde_json::{Value, json};

use super::options::{FILES_DIR, Options, Watch, Wiring};
use super::tree::{get, list, text};
use crate::config::{ANNOTATION_PREFIX, parse};

pub(super) const NAME: &str = "podnamed";
pub(super) const DEFAULT_IMAGE: &str = concat!("podnamed:", env!("CARGO_PKG_VERSION"));
pub(super) const PORT_SYSCTL: &str = "net.ipv4.ip_unprivileged_port_start";
pub(super) const RESOLV_CONF: &str = "/etc/resolv.conf";
pub(super) const UPSTREAM: &str = "PODNAMED_UPSTREAM";

/// The annotation that carries the certificates of `--upstream-ca` to the sidecar.
pub(super) const CERTIFICATES: &str = "podnamed/certificates";

/// The image's user. It is named in the pod only where the pod's own would be root.
const USER: u32 = 65532;

pub(super) const STATE_VOLUME: &str = "podnamed";
const TOKEN_VOLUME: &str = "podnamed-token";
const ANNOTATIONS_VOLUME: &str = "podnamed-annotations";
const FILES_VOLUME: &str = "podnamed-config-map";
pub(super) const VOLUMES: [&str; 4] =
    [STATE_VOLUME, TOKEN_VOLUME, ANNOTATIONS_VOLUME, FILES_VOLUME];
const ANNOTATIONS_DIR: &str = "/etc/podnamed";
const CERTIFICATES_FILE: &str = "upstream-ca.pem";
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

// docs/sizing.md has the measurement behind these three.
pub(super) const MAX_ENDPOINTS: usize = 20_000;
const BASE_BYTES: usize = 42 << 20;
const BYTES_PER_ENDPOINT: usize = 1 << 10;

/// Kubernetes takes a sysctl's name with slashes as well as dots.
pub(super) fn is_port_sysctl(sysctl: &Value) -> bool {
    sysctl["name"]
        .as_str()
        .is_some_and(|name| name.replace('/', ".") == PORT_SYSCTL)
}

/// The sidecar for this pod template.
pub(super) fn container(template: &Value, options: &Options, upstreams: Option<&str>) -> Value {
    let mut mounts = Vec::new();
    if needs_state(options) {
        mounts.push(json!({"name": STATE_VOLUME, "mountPath": STATE_DIR}));
    }
    mounts
        .push(json!({"name": ANNOTATIONS_VOLUME, "mountPath": ANNOTATIONS_DIR, "readOnly": true}));
    if options.config_map.is_some() {
        mounts.push(json!({"name": FILES_VOLUME, "mountPath": FILES_DIR, "readOnly": true}));
    }
    if options.watch.needs_api_server() {
        mounts.push(json!({"name": TOKEN_VOLUME, "mountPath": TOKEN_DIR, "readOnly": true}));
    }
    let wait = options
        .sync_timeout
        .map_or(3600, |timeout| timeout.as_secs().min(3600));
    // Istio points an HTTP probe at its proxy, which may start long after the sidecar.
    let probe = json!({"command": ["/podnamed", "ready"]});
    json!({
        "name": NAME,
        "image": options.image.as_deref().unwrap_or(DEFAULT_IMAGE),
        "args": ["serve"],
        "restartPolicy": "Always",
        "env": env(options, upstreams),
        "ports": [{"name": NAME, "containerPort": options.admin_port}],
        "startupProbe": {
            "exec": probe,
            "periodSeconds": 1,
            "timeoutSeconds": 5,
            "failureThreshold": wait + 55,
        },
        "livenessProbe": {"exec": probe, "periodSeconds": 20, "timeoutSeconds": 5},
        "resources": resources(options),
        "securityContext": security_context(template),
        "volumeMounts": mounts,
    })
}

/// OpenShift admits only the users of the namespace's own range, so none is named if that can be helped.
fn security_context(template: &Value) -> Value {
    let mut context = json!({
        "runAsNonRoot": true,
        "allowPrivilegeEscalation": false,
        "readOnlyRootFilesystem": true,
        "capabilities": {"drop": ["ALL"]},
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    if get(template, "/spec/securityContext/runAsUser") == 0 {
        (context["runAsUser"], context["runAsGroup"]) = (USER.into(), USER.into());
    }
    context
}

/// Whether it has anything to write: its last known objects, or a resolv.conf.
pub(super) fn needs_state(options: &Options) -> bool {
    options.watch != Watch::Nothing || options.wiring == Wiring::Mount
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
    variables.push((
        "PODNAMED_ANNOTATIONS",
        format!("{ANNOTATIONS_DIR}/annotations"),
    ));
    if options.certificates.is_some() {
        variables.push((
            "PODNAMED_UPSTREAM_CA",
            format!("{ANNOTATIONS_DIR}/{CERTIFICATES_FILE}"),
        ));
    }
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
    let setting = |key: &str| {
        let name = format!("PODNAMED_{}", key.to_uppercase().replace('-', "_"));
        let mut env = own.clone().flat_map(|container| list(container, "/env"));
        let annotation = &template["metadata"]["annotations"][ANNOTATION_PREFIX.to_owned() + key];
        (annotation.as_str()).or_else(|| text(env.find(|entry| entry["name"] == name)?, "/value"))
    };
    let is_on = |key| setting(key).is_some_and(|value| parse::switch(value) == Ok(true));
    let namespaces = setting("namespace").map(|names| {
        let names = names.split([',', '\n']).map(str::trim);
        names
            .filter(|name| !name.is_empty())
            .map(Into::into)
            .collect()
    });
    match namespaces {
        _ if setting("watch-from").is_some() => Watch::Relay(namespaces.unwrap_or_default()),
        _ if is_on("no-watch") => Watch::Nothing,
        _ if is_on("all-namespaces") => Watch::AllNamespaces,
        Some(names) => Watch::Namespaces(names),
        None => Watch::OwnNamespace,
    }
}

pub(super) fn resources(options: &Options) -> Value {
    options.resources.to_json(needed_memory(options))
}

/// The most bytes that it can come to use, in whole mebibytes.
pub(super) fn needed_memory(options: &Options) -> u64 {
    let endpoints = options.max_endpoints.unwrap_or(MAX_ENDPOINTS);
    let bytes = (endpoints.saturating_mul(BYTES_PER_ENDPOINT))
        .saturating_add(options.cache_size)
        .saturating_add(BASE_BYTES);
    (bytes.div_ceil(1 << 20) as u64) << 20
}

/// A sidecar that watches has a token of its own: a service account, which inject cannot see, may
/// withhold the pod's.
pub(super) fn volumes(options: &Options) -> impl Iterator<Item = Value> {
    let file = |path: &str, field: &str| json!({"path": path, "fieldRef": {"apiVersion": "v1", "fieldPath": field}});
    let token = json!({"name": TOKEN_VOLUME, "projected": {"sources": [
        {"serviceAccountToken": {"path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [file("namespace", "metadata.namespace")]}},
    ]}});
    let state = json!({"name": STATE_VOLUME, "emptyDir": {}});
    let mut files = vec![file("annotations", "metadata.annotations")];
    if options.certificates.is_some() {
        files.push(file(
            CERTIFICATES_FILE,
            &format!("metadata.annotations['{CERTIFICATES}']"),
        ));
    }
    let annotations = json!({"name": ANNOTATIONS_VOLUME, "downwardAPI": {"items": files}});
    let config_map = (options.config_map.as_ref())
        .map(|name| json!({"name": FILES_VOLUME, "configMap": {"name": name}}));
    (needs_state(options).then_some(state).into_iter())
        .chain([annotations])
        .chain(config_map)
        .chain(options.watch.needs_api_server().then_some(token))
}

/// What gives another container the resolv.conf that the sidecar writes.
pub(super) fn resolv_conf_mount() -> Value {
    json!({"name": STATE_VOLUME, "mountPath": RESOLV_CONF, "subPath": "resolv.conf", "readOnly": true})
}
