//! One pod, as the API server is about to create it.

use serde_json::{Value, json};

use super::manifest::inject;
use super::options::Options;
use super::outcome::Refusal;

/// The pod's annotations and spec, with the sidecar. Whatever grants it needs are the chart's business.
pub(crate) fn admit(pod: &Value, namespace: &str, options: &Options) -> Result<Value, Refusal> {
    // A controller's pod has no name yet, and with its owner `inject` would leave it to that.
    let [labels, annotations] = ["labels", "annotations"].map(|marks| &pod["metadata"][marks]);
    let manifest = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "new", "namespace": namespace, "labels": labels, "annotations": annotations},
        "spec": pod["spec"],
    });
    let injected = inject(&manifest.to_string(), options)?.manifest;
    let mut injected: Value =
        serde_json::from_str(&injected).map_err(|error| Refusal::Unreadable(error.to_string()))?;
    let mut beside_grants = injected["items"].as_array().into_iter().flatten();
    Ok(match beside_grants.position(|item| item["kind"] == "Pod") {
        Some(index) => injected["items"][index].take(),
        None => injected,
    })
}
