//! The sidecar container and its volumes.

use serde_json::{Value, json};

use super::dns_config::Forwarding;
use super::options::{FILES_DIR, Options, Watch, Wiring};
use super::tree::{get, list, text};
use super::undo;
use crate::cluster::relay::protocol::AUDIENCE;
use crate::config::{ANNOTATION_PREFIX, Setting, parse};

pub(super) const NAME: &str = "podnamed";
pub(super) const DEFAULT_IMAGE: &str = concat!("podnamed:", env!("CARGO_PKG_VERSION"));
pub(super) const PORT_SYSCTL: &str = "net.ipv4.ip_unprivileged_port_start";
pub(super) const RESOLV_CONF: &str = "/etc/resolv.conf";
pub(super) const UPSTREAM: &str = "PODNAMED_UPSTREAM";
const PREFER: &str = "PODNAMED_PREFER";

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
const RELAY_TOKEN_DIR: &str = "/var/run/secrets/podnamed";
/// Each renewal costs the API server a request from the kubelet, and a review from the relay.
const RELAY_TOKEN_SECONDS: u32 = 24 * 3600;

/// Where the pod runs, by the downward API. The label is there from Kubernetes 1.35, and else empty.
const LOCATION: [(&str, &str); 2] = [
    ("PODNAMED_NODE", "spec.nodeName"),
    (
        "PODNAMED_TOPOLOGY_ZONE",
        "metadata.labels['topology.kubernetes.io/zone']",
    ),
];

// docs/reference/sizing.md has the measurement behind these three.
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
pub(super) fn container(
    template: &Value,
    options: &Options,
    forwarding: &Forwarding,
    resources: Value,
) -> Value {
    let mut mounts = Vec::new();
    if needs_state(options) {
        mounts.push(json!({"name": STATE_VOLUME, "mountPath": STATE_DIR}));
    }
    mounts
        .push(json!({"name": ANNOTATIONS_VOLUME, "mountPath": ANNOTATIONS_DIR, "readOnly": true}));
    if options.config_map.is_some() {
        mounts.push(json!({"name": FILES_VOLUME, "mountPath": FILES_DIR, "readOnly": true}));
    }
    if options.watch != Watch::Nothing {
        let dir = match options.watch.needs_api_server() {
            true => TOKEN_DIR,
            false => RELAY_TOKEN_DIR,
        };
        mounts.push(json!({"name": TOKEN_VOLUME, "mountPath": dir, "readOnly": true}));
    }
    json!({
        "name": NAME,
        "image": options.image.as_deref().unwrap_or(DEFAULT_IMAGE),
        "args": ["serve"],
        "restartPolicy": "Always",
        "env": env(options, forwarding),
        "ports": [{"name": NAME, "containerPort": options.admin_port}],
        // The kubelet starts the next container only when this hook has ended. A probe would cost the
        // pod seconds at its start, and the node CPU for as long as the pod runs.
        "lifecycle": {"postStart": {"exec": {"command": ["/podnamed", "ready", "--started"]}}},
        "resources": resources,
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
    });
    // Pod Security "restricted" demands a profile, and OpenShift's `anyuid` refuses any.
    let is_confined = |at: String| {
        let profile = inherited(template, get(template, &at), "seccompProfile");
        text(profile, "/type").is_some_and(|kind| kind != "Unconfined")
    };
    if undo::containers(template).all(is_confined) {
        context["seccompProfile"] = json!({"type": "RuntimeDefault"});
    }
    if get(template, "/spec/securityContext/runAsUser") == 0 {
        (context["runAsUser"], context["runAsGroup"]) = (USER.into(), USER.into());
    }
    context
}

/// A field of a container's `securityContext`, or else of its pod's.
fn inherited<'a>(template: &'a Value, container: &'a Value, field: &str) -> &'a Value {
    match &container["securityContext"][field] {
        Value::Null => &template["spec"]["securityContext"][field],
        own => own,
    }
}

/// Whether it has anything to write: its last known objects, or a resolv.conf.
pub(super) fn needs_state(options: &Options) -> bool {
    options.watch != Watch::Nothing || options.wiring == Wiring::Mount
}

/// Variables, unlike arguments, also reach `ready` and whatever `kubectl exec` runs.
fn env(options: &Options, forwarding: &Forwarding) -> Value {
    let given = options
        .variables
        .iter()
        .filter(|(name, _)| name != UPSTREAM);
    let mut variables: Vec<_> = given
        .map(|(name, value)| (name.as_str(), value.clone()))
        .collect();
    variables.extend(forwarding.upstreams.clone().map(|all| (UPSTREAM, all)));
    if forwarding.bypasses_cluster_dns
        && options.watch != Watch::Nothing
        && options.variable(PREFER).is_none()
    {
        variables.push((PREFER, "local".into()));
    }
    let expected = forwarding.only_namespace.clone();
    variables.extend(expected.map(|namespace| ("PODNAMED_EXPECT_NAMESPACE", namespace)));
    variables.push(("PODNAMED_SUPERVISE", "true".into()));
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
    if let Watch::Relay(_) = options.watch {
        variables.push(("PODNAMED_WATCH_TOKEN", format!("{RELAY_TOKEN_DIR}/token")));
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
        .filter(|(name, _)| options.watch != Watch::Nothing && options.variable(name).is_none());
    let namespace =
        (forwarding.only_namespace.iter()).map(|_| ("POD_NAMESPACE", "metadata.namespace"));
    let fields = location.chain(namespace).map(|(name, path)| {
        json!({"name": name, "valueFrom": {"fieldRef": {"apiVersion": "v1", "fieldPath": path}}})
    });
    let limit = json!({"resourceFieldRef": {"resource": "limits.memory", "divisor": "1"}});
    let limit = json!({"name": "PODNAMED_MEMORY_LIMIT", "valueFrom": limit});
    (variables
        .into_iter()
        .map(entry)
        .chain(fields)
        .chain([limit]))
    .collect()
}

/// The sidecar that [`container`] put into this pod template.
pub(super) fn find(template: &Value) -> Option<&Value> {
    (list(template, "/spec/initContainers").iter()).find(|container| container["name"] == NAME)
}

/// The value of one of its variables, unless the kubelet supplies that.
pub(super) fn variable(container: &Value, name: &str) -> Option<String> {
    let entry = list(container, "/env").iter().find(|it| it["name"] == name);
    Some(text(entry?, "/value")?.replace("$$", "$"))
}

/// The name of the ConfigMap that it mounts.
pub(super) fn config_map(template: &Value) -> Option<&str> {
    let volume = (list(template, "/spec/volumes").iter()).find(|it| it["name"] == FILES_VOLUME);
    text(volume?, "/configMap/name")
}

/// What it watches.
pub(super) fn watch_of(template: &Value) -> Watch {
    let setting = |key: &str| {
        let annotation = &template["metadata"]["annotations"][ANNOTATION_PREFIX.to_owned() + key];
        (annotation.as_str().map(String::from))
            .or_else(|| variable(find(template)?, &Setting::named(key)?.variable()))
    };
    let is_on = |key| setting(key).is_some_and(|value| parse::switch(&value) == Ok(true));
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

/// The most bytes that it can come to use, in whole mebibytes.
pub(super) fn needed_memory(max_endpoints: Option<usize>, cache_size: usize) -> u64 {
    let endpoints = max_endpoints.unwrap_or(MAX_ENDPOINTS);
    let bytes = (endpoints.saturating_mul(BYTES_PER_ENDPOINT))
        .saturating_add(cache_size)
        .saturating_add(BASE_BYTES);
    (bytes.div_ceil(1 << 20) as u64) << 20
}

/// A sidecar that watches has a token of its own: a service account, which inject cannot see, may
/// withhold the pod's.
pub(super) fn volumes(options: &Options) -> impl Iterator<Item = Value> {
    let file = |path: &str, field: &str| json!({"path": path, "fieldRef": {"apiVersion": "v1", "fieldPath": field}});
    let sources = match options.watch.needs_api_server() {
        true => json!([
            {"serviceAccountToken": {"path": "token"}},
            {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
            {"downwardAPI": {"items": [file("namespace", "metadata.namespace")]}},
        ]),
        false => json!([
            {"serviceAccountToken": {"path": "token", "audience": AUDIENCE, "expirationSeconds": RELAY_TOKEN_SECONDS}},
        ]),
    };
    let token = json!({"name": TOKEN_VOLUME, "projected": {"sources": sources}});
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
        .chain((options.watch != Watch::Nothing).then_some(token))
}

/// What gives another container the resolv.conf that the sidecar writes. The kubelet's belongs to
/// root, so this one is read-only for a container that cannot write as root.
pub(super) fn resolv_conf_mount(template: &Value, container: &Value) -> Value {
    let context = &container["securityContext"];
    let is_not_root = match inherited(template, container, "runAsUser") {
        Value::Null => inherited(template, container, "runAsNonRoot") == true,
        user => user != 0,
    };
    let mut mount =
        json!({"name": STATE_VOLUME, "mountPath": RESOLV_CONF, "subPath": "resolv.conf"});
    if context["readOnlyRootFilesystem"] == true
        || is_not_root && context["allowPrivilegeEscalation"] == false
    {
        mount["readOnly"] = true.into();
    }
    mount
}
