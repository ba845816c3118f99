//! The kinds of object that make pods, and where each keeps its pod template.

use std::fmt;

use serde_json::Value;

use super::tree::{get, list, take, text};
use super::{Notes, Refusal, Watch, undo};

const OPT_OUT: &str = "podnamed/inject";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// API group, kind, and the pointer to the template. A Pod is its own template.
const KINDS: [(&str, &str, &str); 7] = [
    ("", "Pod", ""),
    ("apps", "Deployment", "/spec/template"),
    ("apps", "StatefulSet", "/spec/template"),
    ("apps", "DaemonSet", "/spec/template"),
    ("apps", "ReplicaSet", "/spec/template"),
    ("batch", "Job", "/spec/template"),
    ("batch", "CronJob", "/spec/jobTemplate/spec/template"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    pub namespace: Option<String>,
    pub kind: String,
    pub name: String,
}

#[derive(Debug)]
pub(super) struct Workload {
    pub key: Key,
    pub labels: Value,
    pub annotations: Value,
    /// The kind of the object that manages this one, and would undo any change.
    pub controller: Option<String>,
    pub opts_out: bool,
    /// Whether it came from an API server.
    pub is_live: bool,
    /// Whether the last `kubectl apply` brought the sidecar.
    pub applied_with_sidecar: bool,
    template_at: &'static str,
}

impl Workload {
    pub fn of(object: &Value) -> Option<Self> {
        let version = text(object, "/apiVersion")?;
        let group = version.split_once('/').map_or("", |(group, _)| group);
        let (_, kind, template_at) = KINDS
            .into_iter()
            .find(|known| known.0 == group && object["kind"] == known.1)?;
        let metadata = &object["metadata"];
        let prefix = text(metadata, "/generateName").map(|prefix| prefix.trim_end_matches('-'));
        let owners = list(metadata, "/ownerReferences");
        let controller = owners.iter().find(|owner| owner["controller"] == true);
        let last_applied = metadata["annotations"][LAST_APPLIED].as_str();
        let opts_out = |metadata: &Value| {
            let marks = ["annotations", "labels"].map(|marks| &metadata[marks][OPT_OUT]);
            marks
                .into_iter()
                .any(|mark| mark == "false" || mark == "disabled")
        };
        Some(Self {
            key: Key {
                namespace: text(metadata, "/namespace").map(Into::into),
                kind: kind.into(),
                name: text(metadata, "/name")
                    .or(prefix)
                    .unwrap_or_default()
                    .into(),
            },
            labels: metadata["labels"].clone(),
            annotations: metadata["annotations"].clone(),
            controller: controller.map(|owner| {
                let [kind, name] =
                    ["/kind", "/name"].map(|field| text(owner, field).unwrap_or_default());
                format!("{} {}", kind.escape_debug(), name.escape_debug())
            }),
            opts_out: opts_out(metadata) || opts_out(&get(object, template_at)["metadata"]),
            is_live: text(metadata, "/uid").is_some(),
            applied_with_sidecar: last_applied.is_some_and(|json| json.contains(undo::WIRING)),
            template_at,
        })
    }

    /// The namespace that its pods will run in, as far as the manifest or `--namespace` tells.
    pub fn home<'a>(&'a self, watch: &'a Watch, notes: &mut Notes) -> Option<&'a str> {
        match (&self.key.namespace, watch) {
            (Some(own), _) => Some(own),
            (None, Watch::Namespaces(watched) | Watch::Relay(watched))
                if let [only] = &watched[..] =>
            {
                notes.add(format!(
                    "{self} names no namespace: apply it with `kubectl -n {only}`"
                ));
                Some(only)
            }
            (None, _) => None,
        }
    }

    /// The pod template, once it is known to have the shape that the edits rely on.
    pub fn template<'a>(&self, object: &'a mut Value) -> Result<&'a mut Value, Refusal> {
        let path = |pointer: &str| format!("{}{pointer}", self.template_at).replace('/', ".");
        if self.key.name.is_empty() {
            return Err(self.refusal("it has no name; set metadata.name to a string".into()));
        }
        // A slash parts them in the note that ties a Role to its workload.
        if (self.key.namespace.iter().chain([&self.key.name])).any(|name| name.contains('/')) {
            let reason = "no name or namespace may have a slash; set metadata.name and metadata.namespace apart";
            return Err(self.refusal(reason.into()));
        }
        let template = (object.pointer_mut(self.template_at))
            .filter(|template| !list(template, "/spec/containers").is_empty())
            .ok_or_else(|| {
                let containers = path("/spec/containers");
                self.refusal(format!(
                    "{containers} lists no container; give inject the whole object, not a patch"
                ))
            })?;
        match undo::misshapen(template) {
            Some((pointer, shape)) => {
                Err(self.refusal(format!("{} must be {shape}", path(&pointer))))
            }
            None => Ok(template),
        }
    }

    /// Lets a changed copy of a live object be applied while its controller is still writing status.
    pub fn prepare_for_apply(&self, object: &mut Value, notes: &mut Notes) {
        take(object, "/metadata/resourceVersion");
        take(object, "/metadata/managedFields");
        if self.is_live && matches!(self.key.kind.as_str(), "Pod" | "Job") {
            notes.add(format!(
                "{self} exists, and Kubernetes lets nobody change its containers: inject the \
                 manifest that it came from, and create it again"
            ));
        }
    }

    pub fn refusal(&self, reason: String) -> Refusal {
        let workload = self.to_string();
        Refusal::Workload { workload, reason }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.key.kind)?;
        match (&self.key.namespace, self.key.name.escape_debug()) {
            _ if self.key.name.is_empty() => Ok(()),
            (Some(namespace), name) => write!(f, " {}/{name}", namespace.escape_debug()),
            (None, name) => write!(f, " {name}"),
        }
    }
}

/// The version and kind of an object that looks like a workload, such as an Argo Rollout.
pub(super) fn unknown_kind_with_pods(object: &Value) -> Option<String> {
    let has_pods = |(_, _, template_at): (_, _, &str)| {
        !list(get(object, template_at), "/spec/containers").is_empty()
    };
    let [version, kind] = ["/apiVersion", "/kind"].map(|field| text(object, field).unwrap_or("?"));
    KINDS
        .into_iter()
        .any(has_pods)
        .then(|| format!("{version} {kind}"))
}
