//! What `inject` makes of manifests. `tests/binary/inject` has its command line.

mod advice;
mod annotations;
mod comments;
mod custom;
mod documents;
mod platforms;
mod pods;
mod properties;
mod refusals;
mod roles;
mod sizing;

use podnamed::config::RawSettings;
use podnamed::config::input::{Dialect, documents};
use podnamed::inject::{Options, Outcome, Wiring, inject};
use serde_json::Value;

const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// As if only `--wiring` had been given, in a cluster whose DNS is at 10.96.0.10.
fn wired(wiring: Wiring) -> Options {
    Options {
        cluster_dns: Some([10, 96, 0, 10].into()),
        ..Options::new(&RawSettings::default(), wiring).unwrap()
    }
}

/// A Deployment in flow style, with more fields for its pod's spec.
fn deployment(spec: &str) -> String {
    let containers = if spec.contains("containers:") {
        ""
    } else {
        "containers: [{name: app}],"
    };
    format!(
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web, namespace: shop}}\n\
         spec: {{template: {{spec: {{{containers} {spec}}}}}}}\n"
    )
}

/// The same with these annotations on its pods.
fn annotated(annotations: &str, spec: &str) -> String {
    let metadata = format!("template: {{metadata: {{annotations: {{{annotations}}}}}, ");
    deployment(spec).replace("template: {", &metadata)
}

/// The first workload's pod template, after injection.
fn template(manifest: &str, options: &Options) -> Value {
    objects(&inject(manifest, options).unwrap().manifest)[0]["spec"]["template"].take()
}

#[track_caller]
fn assert_refused(manifest: &str, options: &Options, words: &str) {
    let message = inject(manifest, options).expect_err(manifest).to_string();
    assert!(message.contains(words), "{message}");
}

/// The options that these variables give, each without its `PODNAMED_`.
fn options_with(variables: &[(&str, &str)]) -> Options {
    let variables =
        (variables.iter()).map(|(name, value)| (format!("PODNAMED_{name}"), value.to_string()));
    let raw = RawSettings::default().with_variables(variables).unwrap();
    Options::new(&raw, Wiring::Mount).unwrap()
}

/// With the items of a List or a Template in its place.
fn objects(manifest: &str) -> Vec<Value> {
    fn flatten(object: Value) -> Vec<Value> {
        match object["items"].as_array().or(object["objects"].as_array()) {
            Some(items) => items.iter().cloned().flat_map(flatten).collect(),
            None => Vec::from_iter((!object.is_null()).then_some(object)),
        }
    }
    (documents(manifest, Dialect::Manifest))
        .flat_map(|it| flatten(serde_json::from_str(it.unwrap().value.get()).unwrap()))
        .collect()
}

fn injected(manifest: &str, wiring: Wiring) -> String {
    inject(manifest, &wired(wiring)).unwrap().manifest
}

fn notes(outcome: &Outcome) -> String {
    outcome.notes.iter().flat_map(|note| [note, "\n"]).collect()
}
