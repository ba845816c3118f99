//! The sidecar's requests and limits.

use serde_json::{Value, json};

use crate::{annotated, notes, objects, template, wired};
use podnamed::inject::{Options, Resources, Wiring, admit, inject};

/// `flags` is like `cpu-limit=1 memory-limit=64Mi`.
fn with_resources(flags: &str) -> Options {
    let find =
        |key: &str| (flags.split(' ')).find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
    Options {
        resources: Resources::parse("--", find).unwrap(),
        ..wired(Wiring::Mount)
    }
}

/// Its requests and then its limits, each of CPU and of memory.
fn amounts(pod: &Value) -> String {
    let resources = &pod["spec"]["initContainers"][0]["resources"];
    let amounts = ["requests", "limits"]
        .map(|side| ["cpu", "memory"].map(|it| resources[side][it].as_str().unwrap_or("-")));
    amounts.concat().join(" ")
}

fn app(resources: &str) -> String {
    format!("containers: [{{name: app, resources: {{{resources}}}}}]")
}

const GUARANTEED: &str = "limits: {cpu: 1, memory: 1Gi}";

#[test]
fn the_sidecar_takes_its_cue_from_the_pod() {
    let beside = |init: &str| {
        format!(
            "{}, initContainers: [{{name: first, {init}}}]",
            app(GUARANTEED)
        )
    };
    #[rustfmt::skip]
    let cases = [
        (app(""), "10m 16Mi - 64Mi"),
        (app(GUARANTEED), "100m 64Mi 100m 64Mi"),
        (app("limits: {cpu: 0.5, memory: 1Gi}, requests: {cpu: 500m, memory: 1024Mi}"), "100m 64Mi 100m 64Mi"),
        (app("limits: {cpu: 1, memory: 1Gi}, requests: {cpu: 0}"), "10m 16Mi 100m 64Mi"),
        (app("requests: {cpu: 2, memory: 4G}"), "10m 16Mi - 64Mi"),
        // An HPA then reads 80m of use as 78%.
        (app("requests: {cpu: 100m, memory: 100Mi}"), "2m 2Mi - 64Mi"),
        (app("requests: {cpu: 10m, memory: 129e6}"), "1m 2519Ki - 64Mi"),
        (app("limits: {cpu: 200m}"), "4m 16Mi 100m 64Mi"),
        (beside(""), "10m 16Mi - 64Mi"),
        (beside("resources: {limits: {cpu: 2, memory: 1Mi}}"), "100m 64Mi 100m 64Mi"),
        (app("requests: {cpu: 100m}") + ", initContainers: [{name: a, resources: {requests: {cpu: 4}}}, \
            {name: b, restartPolicy: Always, resources: {requests: {cpu: 50m}}}]", "3m 16Mi - 64Mi"),
    ];
    for (spec, expected) in cases {
        let pod = template(&annotated("", &spec), &with_resources(""));
        assert_eq!(amounts(&pod), expected, "{spec}");
    }
}

#[test]
fn annotations_come_before_options_and_those_before_the_pod() {
    #[rustfmt::skip]
    let cases = [
        ("cpu-request=50m memory-request=32Mi cpu-limit=0.1", "", "", "50m 32Mi 100m 64Mi"),
        ("cpu-limit=5m memory-request=0.5Gi", "", "", "5m 512Mi 5m 512Mi"),
        ("memory-limit=100M", "", "", "10m 16Mi - 100000000"),
        ("cpu-request=50m", "podnamed/cpu-request: 20m, podnamed/memory-limit: 1Gi", "", "20m 16Mi - 1024Mi"),
        ("cpu-request=50m cpu-limit=100m", "podnamed/cpu-request: '1'", "", "1000m 16Mi 1000m 64Mi"),
        ("cpu-request=50m", "podnamed/cpu-limit: 20m", "", "20m 16Mi 20m 64Mi"),
        ("cpu-limit=200m", "podnamed/memory-limit: 128Mi", GUARANTEED, "200m 128Mi 200m 128Mi"),
    ];
    for (flags, annotations, own, expected) in cases {
        let pod = template(&annotated(annotations, &app(own)), &with_resources(flags));
        assert_eq!(amounts(&pod), expected);
    }
}

#[test]
fn amounts_that_upset_the_pod_or_the_sidecar_are_pointed_out() {
    let manifest = annotated("", &app(GUARANTEED));
    let said = |flags| notes(&inject(&manifest, &with_resources(flags)).unwrap());
    assert!(!said("").contains("sidecar"), "{}", said(""));
    assert!(said("cpu-request=10m").contains("leaves the Guaranteed"));
    assert!(said("memory-limit=32Mi").contains("may need 64Mi"));
    let whole = annotated("", "resources: {requests: {memory: 1Gi}}");
    assert!(notes(&inject(&whole, &with_resources("")).unwrap()).contains("10m and 16Mi"));
}

#[test]
fn the_sidecar_is_fitted_to_every_limit_range() {
    const BURSTABLE: &str = "requests: {cpu: 500m, memory: 800Mi}, limits: {cpu: 1, memory: 1Gi}";
    #[rustfmt::skip]
    let cases = [
        (BURSTABLE, "{type: Container, default: {cpu: '1'}}", "10m 16Mi 100m 64Mi"),
        (BURSTABLE, "{type: Container, min: {cpu: 50m, memory: 128Mi}}", "50m 128Mi 100m 128Mi"),
        (BURSTABLE, "{type: Container, min: {cpu: 50m}}, {type: Container, min: {cpu: 20m}}", "50m 16Mi 100m 64Mi"),
        (BURSTABLE, "{type: Container, maxLimitRequestRatio: {cpu: '3', memory: 1600m}}", "34m 40Mi 100m 64Mi"),
        (BURSTABLE, "{type: Pod, maxLimitRequestRatio: {cpu: '2'}, min: {cpu: 500m}}", "50m 16Mi 100m 64Mi"),
        (BURSTABLE, "{type: Pod, max: {cpu: 1050m, memory: 1072Mi}}", "10m 16Mi 50m 48Mi"),
        (BURSTABLE, "{type: PersistentVolumeClaim, min: {storage: 1Gi}}", "10m 16Mi 100m 64Mi"),
        (BURSTABLE, "{type: Pod, max: {memory: 1Gi}}", "less than 16Mi of memory"),
        (BURSTABLE, "{type: Pod, max: {cpu: 1050m}}, {type: Container, min: {cpu: 60m}}", "less than 60m of cpu"),
        ("limits: {cpu: 50m, memory: 32Mi}", "{type: Container, max: {cpu: 50m, memory: 32Mi}}", "50m 32Mi 50m 32Mi"),
        (GUARANTEED, "{type: Container, min: {cpu: 250m, memory: 256Mi}}", "250m 256Mi 250m 256Mi"),
        ("requests: {cpu: 1}", "{type: Container, min: {cpu: 50m}}", "50m 16Mi - 64Mi"),
    ];
    for (own, limits, expected) in cases {
        let pod = &objects(&annotated("", &app(own)))[0]["spec"]["template"];
        let limits: Vec<Value> = serde_saphyr::from_str(&format!("[{limits}]")).unwrap();
        let ranges = Vec::from_iter(limits.iter().map(|it| json!({"spec": {"limits": [it]}})));
        let outcome = match admit(pod, "shop", &with_resources(""), &ranges) {
            Ok(admitted) => amounts(&admitted.pod),
            Err(refusal) => refusal.to_string(),
        };
        let fits =
            outcome == expected || expected.starts_with("less") && outcome.contains(expected);
        assert!(fits, "{limits:?}: {outcome}");
    }
}
