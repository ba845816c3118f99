//! Pod templates in kinds that inject does not know.

use serde_json::json;

use crate::{injected, notes, objects, wired};
use podnamed::inject::{Wiring, inject, remove};

const PODS: &str = "{spec: {containers: [{name: app, image: app}]}}";

fn custom(version: &str, kind: &str, fields: &str) -> String {
    let fields = fields.replace("PODS", PODS);
    format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: web}}\n{fields}\n")
}

#[test]
fn each_pod_template_gets_the_sidecar_and_loses_it_again() {
    let launcher = PODS.replace("{containers", "{serviceAccountName: boss, containers");
    let mpi = format!(
        "spec: {{mpiReplicaSpecs: {{Launcher: {{template: {launcher}}}, Worker: {{template: PODS}}}}}}"
    );
    let inner = "{apiVersion: apps.openshift.io/v1, kind: DeploymentConfig, metadata: {name: '${NAME}'}, spec: {template: PODS}}";
    #[rustfmt::skip]
    let cases = [
        ("argoproj.io/v1alpha1", "Rollout", "spec: {template: PODS}\nstatus: {template: PODS}", 1, "rollout-web", &["default"][..]),
        ("kubeflow.org/v2beta1", "MPIJob", &mpi, 2, "mpijob-web", &["boss", "default"]),
        ("batch.volcano.sh/v1alpha1", "Job", "spec: {tasks: [{template: PODS}, {template: PODS}]}", 2, "job.batch.volcano.sh-web", &["default"]),
        ("template.openshift.io/v1", "Template", &format!("objects: [{inner}]"), 1, "deploymentconfig-${NAME}", &["default"]),
    ];
    for (version, kind, fields, sidecars, role, accounts) in cases {
        let manifest = custom(version, kind, fields);
        let result = injected(&manifest, Wiring::Mount);
        assert_eq!(
            result.matches("podnamed/wiring").count(),
            sidecars,
            "{result}"
        );
        assert!(result.starts_with(&format!("apiVersion: {version}\nkind: {kind}\n")));
        let [_, _, binding] = &objects(&result)[..] else {
            panic!("{result}")
        };
        assert_eq!(binding["metadata"]["name"], format!("podnamed-{role}"));
        let subjects = accounts
            .iter()
            .map(|name| json!({"kind": "ServiceAccount", "name": name}));
        assert_eq!(binding["subjects"], json!(Vec::from_iter(subjects)));
        assert_eq!(injected(&result, Wiring::Mount), result);
        assert_eq!(
            objects(&remove(&result).unwrap().manifest),
            objects(&manifest)
        );
    }
}

#[test]
fn what_cannot_be_edited_is_left_with_the_way_out() {
    let on_host = format!(
        "spec: {{template: {}}}",
        PODS.replace("{containers", "{hostNetwork: true, containers")
    );
    #[rustfmt::skip]
    let cases = [
        ("serving.knative.dev/v1", "Service", "spec: {template: PODS}", "injection by label"),
        ("monitoring.coreos.com/v1", "Prometheus", "spec: {containers: [{name: a, image: a}]}", "at .spec.containers"),
        ("kibana.k8s.elastic.co/v1", "Kibana", "spec: {podTemplate: {spec: {containers: [{name: kibana}]}}}", "injection by label"),
        ("kubernetes.crossplane.io/v1alpha2", "Object", "spec: {manifest: {apiVersion: apps/v1, kind: Deployment, spec: {template: PODS}}}", "injection by label"),
        ("argoproj.io/v1alpha1", "Rollout", &on_host, "Rollout web is left as it is, since it has hostNetwork"),
    ];
    for (version, kind, fields, words) in cases {
        let manifest = custom(version, kind, fields);
        let outcome = inject(&manifest, &wired(Wiring::Mount)).unwrap();
        assert_eq!(outcome.manifest, manifest);
        assert!(notes(&outcome).contains(words), "{}", notes(&outcome));
    }
}
