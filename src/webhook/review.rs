//! Answers one AdmissionReview. No I/O happens here.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tracing::info;

use crate::inject::{self, Options, Refusal};

const INJECT: &str = "podnamed/inject";
const WIRING: &str = "podnamed/wiring";
/// The annotation that says why a pod has no sidecar.
const SKIPPED: &str = "podnamed/skipped";
/// A value of two bytes takes hundreds once it is parsed. A large pod has a few thousand.
const MAX_VALUES: usize = 50_000;

/// The kind of namespace that a pod is in. A review does not say, so the API server calls one path
/// for each.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Scope {
    /// Every pod gets the sidecar.
    Labelled,
    /// The pods that ask get it.
    Listed,
    /// The pods that ask are told why they do not.
    Elsewhere,
}

impl Scope {
    pub fn at(path: &str) -> Option<Self> {
        match path {
            "/labelled" => Some(Self::Labelled),
            "/listed" => Some(Self::Listed),
            "/elsewhere" => Some(Self::Elsewhere),
            _ => None,
        }
    }
}

pub(crate) struct Sidecars {
    pub labelled: Options,
    pub listed: Options,
}

#[derive(Debug)]
enum Verdict {
    Leave,
    Warn(&'static str),
    /// With the pod as it is to be.
    Inject(Value),
    Skip(String),
    Deny(String),
}

impl Sidecars {
    /// An error means that `body` is no AdmissionReview.
    pub(super) fn answer(&self, scope: Scope, body: &[u8]) -> Result<Value, String> {
        if body.iter().filter(|byte| b",[{".contains(byte)).count() > MAX_VALUES {
            return Err(format!("a review may have {MAX_VALUES} values"));
        }
        let review: Value =
            serde_json::from_slice(body).map_err(|error| format!("that is not JSON: {error}"))?;
        let request = &review["request"];
        if review["apiVersion"] != "admission.k8s.io/v1" || !request["uid"].is_string() {
            return Err("send an AdmissionReview of admission.k8s.io/v1, with request.uid".into());
        }
        let metadata = &request["object"]["metadata"];
        let log = |what: &str, why: &str| {
            let namespace = request["namespace"].as_str();
            let pod = (metadata["name"].as_str()).or(metadata["generateName"].as_str());
            info!(namespace, pod, why, "{what}");
        };
        let mut response = json!({"uid": request["uid"], "allowed": true});
        match self.judge(scope, request) {
            Verdict::Leave => {}
            Verdict::Warn(warning) => response["warnings"] = json!([warning]),
            Verdict::Inject(mut pod) => {
                let mut annotations = pod["metadata"]["annotations"].take();
                (annotations.as_object_mut()).and_then(|all| all.shift_remove(SKIPPED));
                let spec = pod["spec"].take();
                patch(
                    &mut response,
                    [("/metadata/annotations", annotations), ("/spec", spec)],
                );
            }
            Verdict::Skip(why) => {
                log("a pod goes without the sidecar", &why);
                let warning = format!("this pod goes without the podnamed sidecar: {why}");
                response["warnings"] = json!([warning]);
                let mut annotations =
                    (metadata["annotations"].as_object().cloned()).unwrap_or_default();
                annotations.insert(SKIPPED.into(), why.into());
                patch(
                    &mut response,
                    [("/metadata/annotations", annotations.into())],
                );
            }
            Verdict::Deny(why) => {
                log("refused a pod", &why);
                response["allowed"] = false.into();
                response["status"] = json!({"code": 403, "reason": "Forbidden", "message": why});
            }
        }
        Ok(
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
        )
    }

    fn judge(&self, scope: Scope, request: &Value) -> Verdict {
        let pod = &request["object"];
        let asks = says(pod, ["true", "enabled"]);
        let is_new_pod = request["operation"] == "CREATE" && pod["kind"] == "Pod";
        let options = match scope {
            _ if !is_new_pod || is_exempt(pod) => return Verdict::Leave,
            Scope::Labelled if request["namespace"] != "kube-system" => &self.labelled,
            Scope::Listed if asks => &self.listed,
            Scope::Elsewhere if asks => {
                return Verdict::Warn(
                    "this pod has podnamed/inject but gets no sidecar, because its namespace has \
                     no such label and is not in the chart's injection.namespaces",
                );
            }
            _ => return Verdict::Leave,
        };
        let namespace = request["namespace"].as_str().unwrap_or_default();
        let why = match inject::admit(pod, namespace, options) {
            Ok(_) if !asks && has_pod_resources(pod) => {
                "it has resources for the whole pod, which may leave too little for the sidecar; if \
                 they leave enough, give it the label podnamed/inject: \"true\""
                    .into()
            }
            Ok(injected) => return Verdict::Inject(injected),
            Err(Refusal::Annotation { reason, .. }) => return Verdict::Deny(reason),
            Err(Refusal::Workload { reason, .. }) => reason,
            Err(other) => other.to_string(),
        };
        match asks {
            true => Verdict::Deny(format!(
                "this pod has podnamed/inject but cannot have the sidecar: {why}"
            )),
            false => Verdict::Skip(why),
        }
    }
}

/// Whether its label or annotation `podnamed/inject` has one of these values.
fn says(pod: &Value, values: [&str; 2]) -> bool {
    let marks = ["labels", "annotations"].map(|marks| pod["metadata"][marks][INJECT].as_str());
    marks.iter().flatten().any(|mark| values.contains(mark))
}

/// The chart's match conditions keep these from coming here, but another configuration may not.
fn is_exempt(pod: &Value) -> bool {
    let metadata = &pod["metadata"];
    says(pod, ["false", "disabled"])
        || metadata["labels"]["app.kubernetes.io/name"] == "podnamed"
        || [WIRING, "kubernetes.io/config.mirror"]
            .iter()
            .any(|key| metadata["annotations"][key].is_string())
}

/// The API server refuses a pod whose containers ask for more than it has itself.
fn has_pod_resources(pod: &Value) -> bool {
    let sides = ["requests", "limits"].map(|side| pod["spec"]["resources"][side].as_object());
    sides.iter().flatten().any(|amounts| !amounts.is_empty())
}

/// In a JSON patch, `add` also replaces.
fn patch<const N: usize>(response: &mut Value, fields: [(&str, Value); N]) {
    let steps = fields.map(|(path, value)| json!({"op": "add", "path": path, "value": value}));
    response["patchType"] = "JSONPatch".into();
    response["patch"] = BASE64_STANDARD
        .encode(Value::from_iter(steps).to_string())
        .into();
}
