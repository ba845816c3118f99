//! What a pod's object says about it.

use serde_json::Value;

use crate::inject::tree::{list, text};

pub struct Pod(pub Value);

impl Pod {
    pub fn name(&self) -> &str {
        self.0["metadata"]["name"].as_str().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.0["metadata"]["namespace"].as_str().unwrap_or_default()
    }

    pub fn has_ended(&self) -> bool {
        matches!(text(&self.0, "/status/phase"), Some("Succeeded" | "Failed"))
    }

    /// The kind and the name of what makes this pod. A Deployment stands for its ReplicaSets.
    pub fn workload(&self) -> (String, &str) {
        let metadata = &self.0["metadata"];
        let mut owners = list(metadata, "/ownerReferences").iter();
        let owner = owners.find(|it| it["controller"] == true && it["kind"] != "Node");
        let Some((kind, name)) = owner.and_then(|it| it["kind"].as_str().zip(it["name"].as_str()))
        else {
            return ("pod".into(), self.name());
        };
        let hash = metadata["labels"]["pod-template-hash"].as_str();
        match hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-')) {
            Some(name) if kind == "ReplicaSet" => ("deployment".into(), name),
            _ => (kind.to_lowercase(), name),
        }
    }

    pub fn sidecar_image(&self) -> Option<&str> {
        self.podnamed_in(["/spec/initContainers", "/spec/containers"])["image"].as_str()
    }

    /// Why the sidecar that this pod has does not run.
    pub fn why_stopped(&self) -> Option<String> {
        let status =
            self.podnamed_in(["/status/initContainerStatuses", "/status/containerStatuses"]);
        let state = &status["state"];
        let reason = text(state, "/waiting/reason").or(text(state, "/terminated/reason"));
        let reason = reason.unwrap_or("Pending");
        (state["running"].is_null()).then(|| format!("the sidecar is not running ({reason})"))
    }

    fn podnamed_in(&self, lists: [&str; 2]) -> &Value {
        let mut containers = lists.into_iter().flat_map(|at| list(&self.0, at));
        (containers.find(|it| it["name"] == "podnamed")).unwrap_or(&Value::Null)
    }
}
