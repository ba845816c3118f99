//! Answers one AdmissionReview. No I/O happens here.

use data_encoding::BASE64;
use serde_json::{Value, json};
use tracing::info;

use super::Namespace;
use crate::config::annotations::ONLY;
use crate::config::input::count_values;
use crate::inject::options::NAMESPACE_ANNOTATIONS;
use crate::inject::tree::list;
use crate::inject::undo::WIRING;
use crate::inject::{self, Admitted, Options, Refusal, sidecar};

/// Where the API server sends its reviews. Its configuration decides for which pods.
pub(super) const PATH: &str = "/labelled";
/// The same, for a Namespace with the label `podnamed/required`.
pub(super) const REQUIRED_PATH: &str = "/required";

const MIRROR: &str = "kubernetes.io/config.mirror";
/// The annotation that says why a pod has no sidecar.
pub const SKIPPED: &str = "podnamed/skipped";
/// A value of two bytes takes hundreds once it is parsed. A large pod has a few thousand.
const MAX_VALUES: usize = 50_000;

pub(super) struct Review {
    request: Value,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Outcome {
    /// It opts out, has the sidecar already, or is no new pod.
    Left,
    Injected,
    /// It starts without the sidecar, which cannot serve it.
    Skipped,
    Refused,
}

#[derive(Debug)]
pub enum Verdict {
    Leave,
    Inject(Admitted),
    Skip(String),
    Deny(String),
}

/// What the webhook would do with a new pod like this one.
pub fn foresee(pod: Value, options: &Options, namespace: &Namespace) -> Verdict {
    let name = &pod["metadata"]["namespace"];
    let request = json!({"operation": "CREATE", "namespace": name, "object": pod});
    Review { request }.judge(options, namespace)
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, String> {
        if count_values(body) > MAX_VALUES {
            return Err(format!("a review may have {MAX_VALUES} values"));
        }
        let mut review: Value =
            serde_json::from_slice(body).map_err(|error| format!("that is not JSON: {error}"))?;
        if review["apiVersion"] != "admission.k8s.io/v1" || !review["request"]["uid"].is_string() {
            return Err("send an AdmissionReview of admission.k8s.io/v1, with request.uid".into());
        }
        let request = review["request"].take();
        Ok(Self { request })
    }

    pub fn namespace(&self) -> &str {
        self.request["namespace"].as_str().unwrap_or_default()
    }

    pub fn answer(&self, options: &Options, namespace: &Namespace) -> (Value, Outcome) {
        let metadata = &self.request["object"]["metadata"];
        let log = |what: &str, why: &str| {
            let pod = (metadata["name"].as_str()).or(metadata["generateName"].as_str());
            info!(namespace = self.namespace(), pod, why, "{what}");
        };
        let mut response = json!({"uid": self.request["uid"], "allowed": true});
        let outcome = match self.judge(options, namespace) {
            Verdict::Leave => Outcome::Left,
            Verdict::Inject(Admitted { mut pod, mut notes }) => {
                if namespace.is_uncertain {
                    notes.add("cannot read the Namespace just now, so its annotations may reach this pod late");
                }
                let mut annotations = pod["metadata"]["annotations"].take();
                (annotations.as_object_mut()).and_then(|all| all.shift_remove(SKIPPED));
                let mut labels = (metadata["labels"].as_object().cloned()).unwrap_or_default();
                labels.insert(inject::INJECTED.into(), "true".into());
                let spec = pod["spec"].take();
                patch(
                    &mut response,
                    [
                        ("/metadata/labels", labels.into()),
                        ("/metadata/annotations", annotations),
                        ("/spec", spec),
                    ],
                );
                if notes.iter().next().is_some() {
                    response["warnings"] =
                        notes.iter().map(|it| format!("podnamed: {it}")).collect();
                }
                Outcome::Injected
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
                Outcome::Skipped
            }
            Verdict::Deny(why) => {
                log("refused a pod", &why);
                response["allowed"] = false.into();
                response["status"] = json!({"code": 403, "reason": "Forbidden", "message": why});
                Outcome::Refused
            }
        };
        let reply = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
        (reply, outcome)
    }

    fn judge(&self, options: &Options, namespace: &Namespace) -> Verdict {
        let pod = &self.request["object"];
        let is_new_pod = self.request["operation"] == "CREATE" && pod["kind"] == "Pod";
        let wish = inject::wish(&pod["metadata"]);
        let is_static = pod["metadata"]["annotations"][MIRROR].is_string();
        if !is_new_pod || is_static || self.namespace() == "kube-system" {
            return Verdict::Leave;
        }
        let options = &match (namespace.annotations.clone()).and_then(|it| options.in_namespace(it))
        {
            Ok(options) => options,
            Err(why) => return Verdict::Deny(why),
        };
        // A wrong annotation is refused below, and until then it cannot lift anything.
        let is_restricted = || match options.annotated(&pod["metadata"]["annotations"]) {
            Ok(options) => options.has_allow_list,
            Err(_) => options.has_allow_list || pod["metadata"]["annotations"][ONLY].is_string(),
        };
        let deny = |why: &str| {
            Verdict::Deny(format!(
                "an allow-list applies to this pod, so it needs the podnamed sidecar, but {why}"
            ))
        };
        if pod["metadata"]["annotations"][WIRING].is_string() {
            return match !options.has_allow_list || has_the_same_allow_list(pod, options) {
                true => Verdict::Leave,
                false => deny(
                    "it brings one with another list; take that out with `podnamed inject --remove`",
                ),
            };
        }
        let is_podnamed = pod["metadata"]["labels"]["app.kubernetes.io/name"] == "podnamed";
        match (wish == Some(false), is_podnamed) {
            (false, false) => {}
            _ if !is_restricted() => return Verdict::Leave,
            (true, _) => {
                return deny("it opts out; remove its label or annotation podnamed/inject");
            }
            (false, true) => {
                return deny(
                    "it has the label of podnamed's own pods; change app.kubernetes.io/name",
                );
            }
        }
        let asks = wish == Some(true);
        let why = match inject::admit(pod, self.namespace(), options, &namespace.limit_ranges) {
            Ok(_) if !asks && has_pod_resources(pod) => {
                "it has resources for the whole pod, which may leave too little for the sidecar; if \
                 they leave enough, give it the label podnamed/inject: \"true\""
                    .into()
            }
            Ok(admitted) => return Verdict::Inject(admitted),
            Err(Refusal::Annotation { reason, .. }) => return Verdict::Deny(reason),
            Err(Refusal::Workload { reason, .. }) => reason,
            Err(other) => other.to_string(),
        };
        match asks {
            true => Verdict::Deny(format!(
                "this pod has podnamed/inject but cannot have the sidecar: {why}"
            )),
            false if is_restricted() => deny(&why),
            false => Verdict::Skip(why),
        }
    }
}

/// A pod that is restored from a backup, or copied for debugging, has the sidecar already.
fn has_the_same_allow_list(pod: &Value, options: &Options) -> bool {
    let containers = list(pod, "/spec/initContainers").iter();
    let sidecar = containers.filter(|it| it["name"] == sidecar::NAME);
    let variables = Vec::from_iter(sidecar.flat_map(|it| list(it, "/env")));
    let of_the_list = [
        "PODNAMED_ONLY",
        "PODNAMED_AUDIT",
        "PODNAMED_LIVE_SETTINGS",
        NAMESPACE_ANNOTATIONS,
    ];
    of_the_list.into_iter().all(|name| {
        let variable = variables.iter().rfind(|it| it["name"] == name);
        variable.and_then(|it| it["value"].as_str()) == options.variable(name)
    })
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
    response["patch"] = BASE64
        .encode(Value::from_iter(steps).to_string().as_bytes())
        .into();
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::RawSettings;
    use crate::inject::Wiring;

    /// The response to a pod with these annotations and this container, and its patch.
    fn answer(annotations: Value, container: Value, limit_ranges: &[Value]) -> (Value, String) {
        let spec = json!({"containers": [container], "imagePullSecrets": [{"name": "own"}]});
        let pod = json!({"kind": "Pod", "metadata": {"annotations": annotations}, "spec": spec});
        let request =
            json!({"uid": "7", "operation": "CREATE", "namespace": "shop", "object": pod});
        let body = json!({"apiVersion": "admission.k8s.io/v1", "request": request}).to_string();
        let options = Options {
            image_pull_secrets: vec!["own".into(), "registry".into()],
            ..Options::new(&RawSettings::default(), Wiring::Mount).unwrap()
        };
        let namespace = Namespace {
            annotations: Ok(Default::default()),
            is_uncertain: false,
            limit_ranges: limit_ranges.into(),
        };
        let (mut reply, outcome) = Review::parse(body.as_bytes())
            .unwrap()
            .answer(&options, &namespace);
        assert_eq!(outcome, Outcome::Injected, "{reply}");
        let patch = BASE64.decode(reply["response"]["patch"].as_str().unwrap().as_bytes());
        (
            reply["response"].take(),
            String::from_utf8(patch.unwrap()).unwrap(),
        )
    }

    #[test]
    fn only_commas_outside_strings_count_as_values() {
        let value = format!("\"\\{}", ",".repeat(51_000));
        answer(
            json!({}),
            json!({"name": "app", "env": [{"name": "A", "value": value}]}),
            &[],
        );
        assert_eq!(count_values(br#"["\\", "\",{", {}]"#), 4);
    }

    #[test]
    fn a_long_list_of_namespaces_adds_nothing_to_the_work_of_injection() {
        let names = Vec::from_iter((0..4500).map(|number| format!("team-{number}"))).join(",");
        let (_, patch) = answer(
            json!({"podnamed/namespace": names}),
            json!({"name": "app"}),
            &[],
        );
        assert_eq!(patch.matches("team-4499").count(), 1);
    }

    #[test]
    fn notes_become_warnings_and_pull_secrets_are_added_once() {
        let (quiet, patch) = answer(json!({}), json!({"name": "app"}), &[]);
        assert_eq!(quiet["warnings"], Value::Null);
        assert!(
            patch.contains(r#"[{"name":"own"},{"name":"registry"}]"#),
            "{patch}"
        );
        let range = json!({"spec": {"limits": [{"type": "Container", "min": {"cpu": "50m"}}]}});
        let (fitted, _) = answer(json!({}), json!({"name": "app"}), &[range]);
        let warning = fitted["warnings"][0].as_str().unwrap();
        assert!(warning.contains("cpu request to 50m"), "{warning}");
    }
}
