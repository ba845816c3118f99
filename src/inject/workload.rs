//! An object that makes pods.

use std::fmt;

use serde_json::Value;

use super::options::{Options, Wiring};
use super::outcome::Notes;
use super::templates::{self, Templates};
use super::tree::{get, list, take, text};
use super::undo;

const WISH: &str = "podnamed/inject";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub namespace: Option<String>,
    pub kind: String,
    pub name: String,
}

#[derive(Clone, Debug)]
pub(super) struct Workload {
    pub key: Key,
    /// The namespace that its pods will run in, as far as the manifest or the options tell.
    pub pod_namespace: Option<String>,
    /// Whether inject must write that namespace into the manifest.
    pub needs_namespace: bool,
    pub templates: Templates,
    pub labels: Value,
    pub annotations: Value,
    /// The kind of the object that manages this one, and would undo any change.
    pub controller: Option<String>,
    opts_out: bool,
    pub is_from_cluster: bool,
    /// Whether the last `kubectl apply` brought the sidecar.
    pub applied_with_sidecar: bool,
}

impl Workload {
    pub fn of(object: &Value) -> Option<Self> {
        let version = text(object, "/apiVersion")?;
        let group = version.split_once('/').map_or("", |(group, _)| group);
        let kind = text(object, "/kind")?;
        let templates = Templates::of(object, group, kind);
        if templates.editable.is_empty() && templates.other_containers.is_empty() {
            return None;
        }
        // A Volcano Job and a Job of the same name must not share a Role.
        let kind = match templates.are_guessed && templates::is_built_in(kind) {
            true => format!("{kind}.{group}"),
            false => kind.into(),
        };
        let metadata = &object["metadata"];
        let prefix = text(metadata, "/generateName").map(|prefix| prefix.trim_end_matches('-'));
        let owners = list(metadata, "/ownerReferences");
        let controller = owners.iter().find(|owner| owner["controller"] == true);
        let last_applied = metadata["annotations"][LAST_APPLIED].as_str();
        Some(Self {
            key: Key {
                namespace: text(metadata, "/namespace").map(Into::into),
                kind,
                name: text(metadata, "/name")
                    .or(prefix)
                    .unwrap_or_default()
                    .into(),
            },
            pod_namespace: text(metadata, "/namespace").map(Into::into),
            needs_namespace: false,
            templates,
            labels: metadata["labels"].clone(),
            annotations: metadata["annotations"].clone(),
            controller: controller.map(|owner| {
                let [kind, name] =
                    ["/kind", "/name"].map(|field| text(owner, field).unwrap_or_default());
                format!("{} {}", kind.escape_debug(), name.escape_debug())
            }),
            opts_out: wish(metadata) == Some(false),
            is_from_cluster: text(metadata, "/uid").is_some(),
            applied_with_sidecar: last_applied.is_some_and(|json| json.contains(undo::WIRING)),
        })
    }

    pub fn has_sidecar(&self, object: &Value) -> bool {
        let is_marked = |at: &String| {
            get(get(object, at), undo::ANNOTATIONS)
                .get(undo::WIRING)
                .is_some()
        };
        self.templates.editable.iter().any(is_marked)
    }

    pub fn opts_out(&self, template: &Value) -> bool {
        self.opts_out || wish(&template["metadata"]) == Some(false)
    }

    /// Finds the namespace of a workload that names none: that of `-n`, else a single `--namespace`.
    /// One that a search list is made from goes into the manifest, so that it cannot be applied elsewhere.
    pub fn choose_namespace(&mut self, options: &Options, notes: &mut Notes) {
        match (
            &self.key.namespace,
            &options.default_namespace,
            options.watch.only_namespace(),
        ) {
            (Some(own), Some(given), _) if own != given => {
                notes.add(format!(
                    "{self} stays in the namespace that it names, despite -n"
                ));
            }
            (Some(_), _, _) | (None, None, None) => {}
            (None, Some(given), _) => {
                (self.pod_namespace, self.needs_namespace) = (Some(given.clone()), true)
            }
            (None, None, Some(only)) => {
                notes.add(format!(
                    "{self} names no namespace: apply it with `kubectl -n {only}`, or pass -n \
                     to say where it runs; --namespace only says what the sidecar watches"
                ));
                self.pod_namespace = Some(only.into());
                self.needs_namespace = options.wiring == Wiring::DnsConfig;
            }
        }
    }

    /// The pod template at this pointer, once it is known to have the shape that the edits rely on.
    pub fn template<'a>(&self, object: &'a mut Value, at: &str) -> Result<&'a mut Value, String> {
        let path = |pointer: &str| path(&format!("{at}{pointer}"));
        if self.key.name.is_empty() {
            return Err("it has no name; set metadata.name to a string".into());
        }
        // The annotation that ties a Role to its workload separates them with a slash.
        if (self.key.namespace.iter().chain([&self.key.name])).any(|name| name.contains('/')) {
            return Err("no name or namespace may have a slash; set metadata.name and metadata.namespace apart".into());
        }
        let template = (object.pointer_mut(at))
            .filter(|template| !list(template, "/spec/containers").is_empty())
            .ok_or_else(|| {
                let containers = path("/spec/containers");
                format!(
                    "{containers} lists no container; give inject the whole object, not a patch"
                )
            })?;
        match undo::misshapen(template) {
            Some((pointer, shape)) => Err(format!("{} must be {shape}", path(&pointer))),
            None => Ok(template),
        }
    }

    /// Lets a changed copy of a live object be applied while its controller is still writing status.
    pub fn prepare_for_apply(&self, object: &mut Value, notes: &mut Notes) {
        take(object, "/metadata/resourceVersion");
        take(object, "/metadata/managedFields");
        if self.is_from_cluster && matches!(self.key.kind.as_str(), "Pod" | "Job") {
            notes.add(format!(
                "{self} exists, and Kubernetes lets nobody change its containers: inject the \
                 manifest that it came from, and create it again"
            ));
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.key.kind.escape_debug())?;
        match (&self.key.namespace, self.key.name.escape_debug()) {
            _ if self.key.name.is_empty() => Ok(()),
            (Some(namespace), name) => write!(f, " {}/{name}", namespace.escape_debug()),
            (None, name) => write!(f, " {name}"),
        }
    }
}

/// What the label and the annotation `podnamed/inject` say. Any value but `true` opts out.
pub fn wish(metadata: &Value) -> Option<bool> {
    let marks = ["annotations", "labels"].map(|marks| metadata[marks][WISH].as_str());
    marks.into_iter().flatten().map(|mark| mark == "true").min()
}

/// A pointer as people write it.
pub(super) fn path(pointer: &str) -> String {
    pointer.replace('/', ".").escape_debug().to_string()
}
