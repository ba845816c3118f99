//! What happens to the manifest around the pods.

use serde_json::{Value, json};

use crate::{assert_refused, deployment, injected, notes, objects, wired};
use podnamed::inject::{Wiring, inject, remove};

#[test]
fn every_kind_of_workload_gets_the_sidecar() {
    let pod = "{containers: [{name: app}]}";
    let template = format!("{{template: {{spec: {pod}}}}}");
    let cron = format!("{{jobTemplate: {{spec: {template}}}}}");
    for (version, kind, spec, pointer) in [
        ("v1", "Pod", pod, ""),
        ("apps/v1", "Deployment", &template, "/spec/template"),
        ("apps/v1", "StatefulSet", &template, "/spec/template"),
        ("apps/v1", "DaemonSet", &template, "/spec/template"),
        ("apps/v1", "ReplicaSet", &template, "/spec/template"),
        ("batch/v1", "Job", &template, "/spec/template"),
        (
            "batch/v1",
            "CronJob",
            &cron,
            "/spec/jobTemplate/spec/template",
        ),
    ] {
        let manifest =
            format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: a}}\nspec: {spec}");
        let result = objects(&injected(&manifest, Wiring::Mount));
        assert_eq!(
            result[0].pointer(pointer).unwrap()["spec"]["initContainers"][0]["name"],
            "podnamed"
        );
        assert_eq!(
            result[1]["metadata"]["name"],
            format!("podnamed-{}-a", kind.to_lowercase())
        );
    }
}

#[test]
fn other_documents_pass_byte_for_byte() {
    let before = "# é\nkind:   ConfigMap # why\ndata:\n  a: |\n    ---\n    b\n  c: 'x'\n...\n---\n\n--- # none\n---\n# Source: web.yaml\n";
    let after = "---   \nkind: Secret\r\ndata: {a: &a 0x10, b: *a, b: 2}\n--- {kind: Thing}";
    let manifest = injected(&format!("{before}{}{after}", deployment("")), Wiring::Mount);
    for manifest in [&manifest, &remove(&manifest).unwrap().manifest] {
        assert!(
            manifest.starts_with(&format!("{before}apiVersion: apps/v1\n")),
            "{manifest}"
        );
        assert!(manifest.ends_with(&format!("\n{after}")), "{manifest}");
    }
}

#[test]
fn json_stays_json_and_one_value_stays_one() {
    let object = objects(&deployment("")).remove(0);
    let list: Value = serde_json::from_str(&injected(&object.to_string(), Wiring::Mount)).unwrap();
    assert_eq!(
        (&list["kind"], list["items"].as_array().unwrap().len()),
        (&json!("List"), 3)
    );
    let restored = remove(&list.to_string()).unwrap().manifest;
    assert_eq!(serde_json::from_str::<Value>(&restored).unwrap(), object);

    let other = "{ \"kind\":\"ConfigMap\", \"n\": 1e3 }\n\n";
    assert!(injected(&format!("{other}{object}"), Wiring::Mount).starts_with(other));
}

#[test]
fn yaml_does_not_begin_like_json() {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{name: a}]},}";
    let once = injected(pod, Wiring::Mount);
    assert!(once.starts_with("---\n{apiVersion"), "{once}");
    assert_eq!(injected(&once, Wiring::Mount), once);
}

#[test]
fn line_ends_stay_as_they_were() {
    let clean = deployment("");
    let expected = injected(&clean, Wiring::Mount).replace('\n', "\r\n");
    assert_eq!(
        injected(&clean.replace('\n', "\r\n"), Wiring::Mount),
        expected
    );
}

#[test]
fn content_may_share_a_line_with_the_marker() {
    let object = objects(&deployment("")).remove(0);
    let manifest = injected(&format!("kind: Thing\n--- {object}\n"), Wiring::Mount);
    assert_eq!(
        objects(&manifest)[1..],
        objects(&injected(&deployment(""), Wiring::Mount))
    );
}

#[test]
fn values_pass_as_they_were_written() {
    let values = r#"["no", '0755', 0755, 0X1F, 1_0.0, yes, 12:30, 1.50, 8361e942, !!timestamp 2001-01-01, a:]"#;
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\n";
    for spec in [
        format!("spec: {{containers: [{{name: a, args: {values}}}]}}"),
        format!("x: &x\n- name: a\n  args: {values}\nspec:\n  containers: *x"),
        format!(
            "x: &x\n  volumeMounts:\n  - args: {values}\nspec:\n  containers:\n  - <<: [*x]\n    name: a"
        ),
    ] {
        let manifest = injected(&format!("{pod}{spec}"), Wiring::Mount);
        let (_, spec) = manifest.split_once("\nspec:").unwrap();
        assert!(
            spec.contains(values) && spec.contains("subPath"),
            "{manifest}"
        );
    }
}

#[test]
fn values_mean_what_they_do_to_kubectl() {
    let labels = "labels: {commit: 8361e942, a: 'no', b: '0755'}, name: web";
    let manifest = injected(&deployment("").replace("name: web", labels), Wiring::Mount);
    let (_, role) = manifest.split_once("---").unwrap();
    for label in [r#"commit: "8361e942""#, r#"a: "no""#, r#"b: "0755""#] {
        assert!(role.replace('\'', "\"").contains(label), "{role}");
    }
    let options = wired(Wiring::Mount);
    assert_refused(&deployment("hostNetwork: yes"), &options, "hostNetwork");
}

#[test]
fn what_is_left_alone_is_named() {
    let web = deployment("");
    let owned = "name: web, ownerReferences: [{kind: Rollout, name: blue, controller: true}]";
    for (manifest, note) in [
        (
            web.replace("name: web", owned),
            "is left to its controller, Rollout blue",
        ),
        (
            web.replace(
                "name: web",
                "name: web, annotations: {podnamed/inject: 'false'}",
            ),
            "gets no sidecar",
        ),
        ("kind: Service".into(), "contains no workload"),
    ] {
        let outcome = inject(&manifest, &wired(Wiring::Mount)).unwrap();
        assert_eq!(outcome.manifest, manifest);
        assert!(notes(&outcome).contains(note), "{}", notes(&outcome));
    }
}

#[test]
fn a_live_object_loses_its_version_so_that_status_updates_cause_no_conflict() {
    let live = deployment("").replace("name: web", "name: web, uid: u, resourceVersion: '7'");
    let manifest = injected(&live, Wiring::Mount);
    assert_eq!(
        objects(&manifest)[0]["metadata"],
        json!({"name": "web", "uid": "u", "namespace": "shop"})
    );
}
