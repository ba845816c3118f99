//! One pod, as the API server is about to create it.

use serde_json::{Value, json};

use super::options::Options;
use super::outcome::{Notes, Refusal};
use super::pod;
use super::tree::{append, list};
use super::workload::Workload;

const PULL_SECRETS: &str = "/spec/imagePullSecrets";

#[derive(Debug)]
pub struct Admitted {
    /// Its annotations and its spec have the sidecar.
    pub pod: Value,
    pub notes: Notes,
}

/// Adds the sidecar, fitted to the namespace's LimitRanges. Any grant that it needs is the chart's business.
pub fn admit(
    pod: &Value,
    namespace: &str,
    options: &Options,
    limit_ranges: &[Value],
) -> Result<Admitted, Refusal> {
    let [labels, annotations] = ["labels", "annotations"].map(|marks| &pod["metadata"][marks]);
    // A controller's pod has no name yet.
    let name = ["name", "generateName"].map(|key| pod["metadata"][key].as_str());
    let name = name.into_iter().flatten().find(|name| !name.is_empty());
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name.unwrap_or("new"), "namespace": namespace, "labels": labels, "annotations": annotations},
        "spec": pod["spec"],
    });
    let workload = Workload::of(&pod).ok_or(Refusal::Unreadable("it is no pod".into()))?;
    let mut notes = Notes::default();
    let template = workload.template(&mut pod, "")?;
    // Only here: in a template, they would keep Kubernetes from adding those of the service account.
    for name in &options.image_pull_secrets {
        let secret = json!({"name": name});
        if !list(template, PULL_SECRETS).contains(&secret) {
            append(template, PULL_SECRETS, secret);
        }
    }
    pod::add_sidecar(&workload, template, options, limit_ranges, &mut notes)?;
    Ok(Admitted { pod, notes })
}
