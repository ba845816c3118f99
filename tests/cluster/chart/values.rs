//! What the chart takes and refuses, without installing it.

use serde_json::{Value, json};

use super::{CHART, items, render};
use crate::harness::*;

const EVERY_PART: &str = "
shared: {enabled: true}
node: {enabled: true}
injection: {enabled: true, namespaces: [shop]}
monitoring: {podMonitor: true, alerts: true, dashboard: true}";

#[test]
fn the_chart_passes_lint_and_has_the_crates_version() {
    let lint = helm("lint --strict --values -").arg(CHART);
    lint.stdin(EVERY_PART).run();
    let chart: Value = serde_saphyr::from_str(&helm("show chart").arg(CHART).run()).unwrap();
    assert_eq!(chart["appVersion"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn each_part_comes_alone() {
    #[rustfmt::skip]
    let cases = [
        ("{}", ""),
        ("shared: {enabled: true}", "ClusterRole ClusterRoleBinding Deployment PodDisruptionBudget Service ServiceAccount"),
        ("node: {enabled: true}", "ClusterRole ClusterRoleBinding DaemonSet ServiceAccount"),
        ("node: {enabled: true, settings: {watch-from: 'tier.test:9154'}}", "DaemonSet"),
        (
            "injection: {enabled: true, namespaces: [shop], settings: {watch-from: '[fd00::1]:9154'}}",
            "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
        ),
        ("monitoring: {podMonitor: true}", "PodMonitor"),
        ("monitoring: {alerts: true}", "PrometheusRule"),
        ("monitoring: {dashboard: true}", "ConfigMap"),
        (
            "injection: {enabled: true, namespaces: [shop], settings: {no-watch: true}}",
            "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
        ),
    ];
    for (values, expected) in cases {
        let objects = render(values).unwrap();
        let mut kinds = Vec::from_iter(objects.iter().map(|it| it["kind"].as_str().unwrap()));
        kinds.sort_unstable();
        assert_eq!(kinds.join(" "), expected, "{values}");
    }
}

#[test]
fn the_relay_can_be_turned_off() {
    for relays in [true, false] {
        let objects = render(&format!("shared: {{enabled: true, relay: {relays}}}"));
        assert_eq!(json!(objects.unwrap()).to_string().contains("9154"), relays);
    }
}

#[test]
fn a_wrong_value_is_refused_by_name() {
    #[rustfmt::skip]
    let cases = [
        ("shard: {enabled: true}", "'shard' not allowed"),
        ("shared: {replica: 3}", "'replica' not allowed"),
        ("shared: {enabled: 'false'}", "/shared/enabled"),
        ("shared: {clusterIP: None}", "/shared/clusterIP"),
        ("shared: {resources: {limit: {}}}", "'limit' not allowed"),
        ("shared: {settings: {endpointNames: pod}}", "'endpointNames' not allowed"),
        ("node: {settings: {upstream: [dns.example]}}", "/node/settings/upstream"),
        ("injection: {enabled: true}", "injection.namespaces is empty"),
        ("injection: {settings: {route: corp.example}}", "/injection/settings/route"),
        ("injection: {settings: {publish-unready: [web.shop]}}", "/injection/settings/publish-unready"),
        ("node: {settings: {watch-from: 'http://tier.test'}}", "/node/settings/watch-from"),
        ("shared: {enabled: true, settings: {watch-from: 'tier.test:9154'}}", "the one that watches"),
        (
            "injection: {enabled: true, namespaces: [shop], settings: {no-watch: true, watch-from: 'tier.test:9154'}}",
            "both no-watch and watch-from",
        ),
        ("monitoring: {podmonitor: true}", "'podmonitor' not allowed"),
    ];
    for (values, expected) in cases {
        let refusal = render(values).unwrap_err();
        assert!(refusal.contains(expected), "{values}: {refusal}");
    }
}

#[test]
fn every_setting_in_the_schema_is_one_of_the_servers() {
    let schema = project_file("manifests/chart/values.schema.json");
    let schema: Value = serde_json::from_str(&schema).unwrap();
    let help = podnamed("serve --help").run();
    let flags = Vec::from_iter(help.lines().filter_map(|line| {
        let flag = line.trim_start().strip_prefix("--")?;
        flag.split([' ', '[']).next()
    }));
    for group in ["serverSettings", "sidecarSettings"] {
        let settings = schema["definitions"][group]["properties"].as_object();
        for key in settings.unwrap().keys() {
            assert!(flags.contains(&key.as_str()), "{key} is not in {flags:?}");
        }
    }
}

#[test]
fn the_manual_names_every_value_and_alert_and_its_example_renders() {
    let manual = project_file("docs/chart.md");
    let example = manual.split("```yaml").nth(1).unwrap().split("```").next();
    assert!(!render(example.unwrap()).unwrap().is_empty());

    let read = |file| -> Value {
        serde_saphyr::from_str(&project_file(&format!("manifests/chart/{file}"))).unwrap()
    };
    let (schema, alerts) = (read("values.schema.json"), read("monitoring/alerts.yaml"));
    let keys =
        |group: &Value| Vec::from_iter(group["properties"].as_object().unwrap().keys().cloned());
    let parts = ["shared", "node", "injection", "monitoring"].map(|it| &schema["properties"][it]);
    let settings = ["serverSettings", "sidecarSettings"].map(|it| &schema["definitions"][it]);
    let rules = items(&alerts["groups"][0]["rules"]).iter();
    let alerts = rules.map(|rule| rule["alert"].as_str().unwrap().to_owned());
    for name in parts
        .into_iter()
        .chain(settings)
        .flat_map(keys)
        .chain(alerts)
    {
        assert!(manual.contains(&format!("{name}`")), "{name} is missing");
    }
}

#[test]
fn settings_become_variables_that_keep_their_text() {
    let objects = render(
        "shared:
  enabled: true
  settings: {max-endpoints: 1000000, ttl: 0, log-queries: false, upstream: [10.0.0.2, '[fd00::2]:53', 'udp://10.0.0.3', 'tls://10.0.0.4#dns.test'], route: 'a.test=tls://10.0.0.4#dns.test'}",
    );
    let objects = objects.unwrap();
    let deployment = objects.iter().find(|it| it["kind"] == "Deployment");
    let env = &deployment.unwrap()["spec"]["template"]["spec"]["containers"][0]["env"];
    for (name, value) in [
        ("PODNAMED_MAX_ENDPOINTS", "1000000"),
        ("PODNAMED_TTL", "0"),
        ("PODNAMED_LOG_QUERIES", "false"),
        (
            "PODNAMED_UPSTREAM",
            "10.0.0.2,[fd00::2]:53,udp://10.0.0.3,tls://10.0.0.4#dns.test",
        ),
        ("PODNAMED_ROUTE", "a.test=tls://10.0.0.4#dns.test"),
    ] {
        let variable = json!({"name": name, "value": value});
        assert!(items(env).contains(&variable), "no {variable} in {env}");
    }
}
