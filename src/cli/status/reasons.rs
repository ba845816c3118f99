//! Why a pod has no sidecar, and what the webhook would do with a new one like it.

use serde_json::Value;

use crate::cli::pods::{Kubectl, Pod};
use crate::cli::webhook;
use crate::config::RawSettings;
use crate::inject::webhook::{Namespace, SKIPPED, Verdict, foresee};
use crate::inject::{self, Admitted, Options, Wiring};

const WEBHOOKS: &str =
    "--selector=app.kubernetes.io/name=podnamed,app.kubernetes.io/component=webhook";

/// What the webhook goes by, as far as the user may read it.
pub(super) struct Webhook {
    options: Result<Options, String>,
    /// The namespace of its own pods.
    home: Option<String>,
    namespaces: Vec<Value>,
    limit_ranges: Vec<Value>,
    /// What could not be read, and what stands in for it.
    pub notes: Vec<String>,
}

impl Webhook {
    pub fn read(kubectl: &Kubectl, only_namespace: Option<&str>) -> Self {
        let mut notes = Vec::new();
        let mut read = |words: &[&str], note: &str| {
            let objects = kubectl.try_get(words);
            (objects.inspect_err(|why| notes.push(format!("{note}: {why}")))).ok()
        };
        let namespaces = read(
            &Vec::from_iter(["namespaces"].into_iter().chain(only_namespace)),
            "The namespace's label and annotations are unknown",
        );
        let limit_ranges = read(
            &[
                "limitranges",
                &format!("--all-namespaces={}", only_namespace.is_none()),
            ],
            "LimitRanges are not taken into account",
        );
        let assumed = "The webhook's settings are taken to be the defaults";
        let deployment = match read(&["deployments", "--all-namespaces", WEBHOOKS], assumed) {
            Some(mut all) if all.len() == 1 => all.pop(),
            Some(all) => {
                notes.push(match all.len() {
                    0 => "No webhook is installed, and the label needs one: install the chart with injection.enabled.".into(),
                    count => format!("{assumed}, since the cluster has {count} webhooks."),
                });
                None
            }
            None => None,
        };
        let home = (deployment.as_ref()).and_then(|it| it["metadata"]["namespace"].as_str());
        Self {
            home: home.map(Into::into),
            options: match &deployment {
                Some(it) => options_of(&it["spec"]["template"]["spec"]["containers"][0]),
                None => Options::new(&RawSettings::default(), Wiring::Mount).map_err(|it| it.0),
            },
            namespaces: namespaces.unwrap_or_default(),
            limit_ranges: limit_ranges.unwrap_or_default(),
            notes,
        }
    }

    pub fn why_without(&self, pod: &Pod) -> String {
        let (metadata, namespace) = (&pod.0["metadata"], pod.namespace());
        let options = match &self.options {
            _ if self.home.as_deref() == Some(namespace) => {
                return "the webhook leaves its own namespace alone".into();
            }
            Ok(options) => options,
            Err(why) => {
                return format!(
                    "cannot tell, since this podnamed does not take the webhook's settings: {why}"
                );
            }
        };
        // With its workload's name, the webhook says the same of each replica.
        let mut new = pod.0.clone();
        new["metadata"]["name"] = pod.workload().1.into();
        let ranges = self
            .limit_ranges
            .iter()
            .filter(|it| it["metadata"]["namespace"] == namespace);
        let namespace = (self.namespaces.iter()).find(|it| it["metadata"]["name"] == namespace);
        let annotations = namespace.map(|it| it["metadata"]["annotations"].clone());
        let known = Namespace {
            annotations: Ok(annotations
                .and_then(|it| serde_json::from_value(it).ok())
                .unwrap_or_default()),
            is_uncertain: false,
            limit_ranges: ranges.cloned().collect(),
        };
        let wish = inject::wish(metadata);
        let future = match foresee(new, options, &known) {
            Verdict::Leave if wish == Some(false) => return "opts out by podnamed/inject".into(),
            Verdict::Leave => {
                return "the webhook leaves the cluster's and podnamed's own pods alone".into();
            }
            Verdict::Skip(why) => return format!("the webhook skips it: {why}"),
            Verdict::Deny(why) => format!("a new pod would be refused: {why}"),
            Verdict::Inject(admitted) => format!("a new pod would get it{}", changes(admitted)),
        };
        let label = namespace.map(|it| it["metadata"]["labels"]["podnamed/inject"].as_str());
        match (label, metadata["annotations"][SKIPPED].as_str()) {
            (None | Some(None | Some("false")), _) if wish != Some(true) => {
                format!("with the namespace's label, {future}")
            }
            (_, Some(why)) => format!("was skipped: {why}; {future}"),
            (_, None) => {
                format!("started before the label, or while the webhook was down; {future}")
            }
        }
    }
}

/// Those that the webhook's container gives to sidecars.
fn options_of(container: &Value) -> Result<Options, String> {
    let list = |key| container[key].as_array().into_iter().flatten();
    let arguments = list("args").filter_map(Value::as_str);
    let variables = list("env")
        .filter_map(|it| Some((it["name"].as_str()?.into(), it["value"].as_str()?.into())));
    webhook::options_of(arguments, variables)
}

fn changes(Admitted { pod, notes }: Admitted) -> String {
    let mut containers = pod["spec"]["initContainers"]
        .as_array()
        .into_iter()
        .flatten();
    let sidecar = containers.find(|it| it["name"] == "podnamed");
    let requests = sidecar.and_then(|it| it["resources"]["requests"].as_object());
    let amount = |(resource, amount): (_, &Value)| {
        format!("{} of {resource}", amount.as_str().unwrap_or_default())
    };
    let amounts = Vec::from_iter(requests.into_iter().flatten().map(amount)).join(" and ");
    let requests = (!amounts.is_empty()).then(|| format!(", requesting {amounts}"));
    requests
        .into_iter()
        .chain(notes.iter().map(|note| format!("; {note}")))
        .collect()
}
