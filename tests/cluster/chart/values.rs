//! What the chart takes and refuses, without installing it.

use serde_json::{Value, json};

use super::{CHART, items, render, render_with};
use crate::harness::*;

const EVERY_PART: &str = "
shared: {enabled: true}
node: {enabled: true}
injection: {enabled: true}
monitoring: {podMonitor: true, alerts: true, dashboard: true}";

#[test]
fn the_chart_passes_lint_and_has_the_crates_version() {
    for version in ["1.29.0", "1.36.0"] {
        let lint = helm("lint --strict --values - --kube-version").arg(version);
        lint.arg(CHART).stdin(EVERY_PART).run();
    }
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
            "injection: {enabled: true, settings: {watch-from: '[fd00::1]:9154'}}",
            "ClusterRole ClusterRoleBinding Deployment MutatingWebhookConfiguration PodDisruptionBudget Secret Service ServiceAccount",
        ),
        ("monitoring: {podMonitor: true}", "PodMonitor"),
        ("monitoring: {alerts: true}", "PrometheusRule"),
        ("monitoring: {dashboard: true}", "ConfigMap"),
    ];
    for (values, expected) in cases {
        let objects = render(values).unwrap();
        let mut kinds = Vec::from_iter(objects.iter().map(|it| it["kind"].as_str().unwrap()));
        kinds.sort_unstable();
        kinds.dedup();
        assert_eq!(kinds.join(" "), expected, "{values}");
    }
}

/// Argo CD renders this way, and runs the hook before each sync.
#[test]
fn without_a_view_of_the_cluster_no_check_stands_before_turning_injection_off() {
    for enabled in [true, false] {
        let values = format!("{{shared: {{enabled: true}}, injection: {{enabled: {enabled}}}}}");
        let objects = render_with("", &values).unwrap();
        assert_eq!(objects.iter().any(|it| it["kind"] == "Job"), enabled);
    }
}

#[test]
fn its_own_records_come_first_behind_an_upstream_over_tls() {
    for (settings, is_local) in [
        ("upstream: ['tls://10.0.0.2']", true),
        ("upstream: 'tls://10.0.0.2', prefer: upstream", false),
        (
            "upstream: 'tls://10.0.0.2', route: [cluster.local=10.0.0.3]",
            false,
        ),
        ("upstream: 10.0.0.2", false),
        ("", false),
    ] {
        let objects = render(&format!(
            "node: {{enabled: true, settings: {{{settings}}}}}"
        ));
        let local = r#"{"name":"PODNAMED_PREFER","value":"local"}"#;
        assert_eq!(
            json!(objects.unwrap()).to_string().contains(local),
            is_local,
            "{settings}"
        );
    }
}

/// OpenShift admits only the users of a namespace's own range.
#[test]
fn only_the_node_pods_name_a_user() {
    let objects = render_with("", EVERY_PART).unwrap();
    let pods = Vec::from_iter(
        objects
            .iter()
            .filter(|it| it["spec"]["template"].is_object()),
    );
    assert_eq!(pods.len(), 4);
    for object in pods {
        let names_one = object.to_string().contains("runAsUser");
        assert_eq!(names_one, object["kind"] == "DaemonSet", "{object}");
    }
}

#[test]
fn an_operators_values_reach_objects_that_the_api_server_takes() {
    let pod = "podAnnotations: {a: pod}, podLabels: {l: pod}, priorityClassName: high, tolerations: [{operator: Exists}],
        affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack}]}}";
    let values = format!(
        "{{commonLabels: {{team: '7'}}, commonAnnotations: {{owner: 'a: b'}}, jobs: {{{pod}}},
          shared: {{enabled: true, {pod}, strategy: {{type: Recreate}},
            topologySpreadConstraints: [{{topologyKey: rack, maxSkew: 2, whenUnsatisfiable: DoNotSchedule}}],
            service: {{annotations: {{a: service}}, labels: {{l: service}}, trafficDistribution: PreferClose}},
            networkPolicy: {{enabled: true, from: [{{ipBlock: {{cidr: 10.0.0.0/8}}}}]}}}},
          node: {{enabled: true, {pod}, updateStrategy: {{type: OnDelete}}}},
          injection: {{enabled: true, webhook: {{{pod}}}}}}}"
    );
    let objects = render_with("", &values).unwrap();
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    kubectl("create --dry-run=server -f -")
        .stdin(&list.to_string())
        .run();
    for object in &objects {
        assert_eq!(object["metadata"]["labels"]["team"], "7", "{object}");
        assert_eq!(object["metadata"]["annotations"]["owner"], "a: b");
        if let Some(pod) = object.pointer("/spec/template") {
            assert_eq!(pod["metadata"]["annotations"]["a"], "pod");
            assert_eq!(pod["metadata"]["labels"]["l"], "pod");
            assert_eq!(pod["spec"]["priorityClassName"], "high");
            assert!(pod["spec"]["affinity"]["podAffinity"].is_object());
        }
    }
    #[rustfmt::skip]
    let fields = [
        ("Deployment", "/spec/strategy/type", "Recreate"),
        ("Deployment", "/spec/template/spec/topologySpreadConstraints/0/topologyKey", "rack"),
        ("DaemonSet", "/spec/updateStrategy/type", "OnDelete"),
        ("Service", "/metadata/annotations/a", "service"),
        ("Service", "/metadata/labels/l", "service"),
        ("Service", "/spec/trafficDistribution", "PreferClose"),
        ("NetworkPolicy", "/spec/ingress/0/from/0/ipBlock/cidr", "10.0.0.0/8"),
    ];
    for (kind, pointer, value) in fields {
        let has_it = |it: &Value| it["kind"] == kind && it.pointer(pointer) == Some(&json!(value));
        assert!(objects.iter().any(has_it), "{kind} {pointer}");
    }
}

#[test]
fn the_schema_takes_the_addresses_that_the_binary_takes() {
    #[rustfmt::skip]
    let settings = [
        ("upstream", "10.0.0.2 udp://10.0.0.2:5353 tcp://[fd00::2]:53 fd00::2 [fd00::2] ::ffff:10.0.0.2 fe80::53%1 tls://10.0.0.2#dns.test
            10.0.0.2,10.0.0.3 10.96.0.300 10.0.0 10.0.0.2,dns.test http://10.0.0.2 010.0.0.2"),
        ("route", "a.test=udp://10.0.0.2 *.a.test=[fd00::2]:53 a.test=10.0.0.256 a.test"),
        ("host", "db.corp=10.0.0.7 db.corp=fd00::7 db.corp=10.0.0 db.corp=10.0.0.7:53"),
    ];
    for (key, values) in settings {
        for value in values.split_whitespace() {
            let by_binary = podnamed(&format!("webhook --check --{key} {value}")).try_run();
            let by_schema = render(&format!("injection: {{settings: {{{key}: ['{value}']}}}}"));
            assert_eq!(
                by_schema.is_ok(),
                by_binary.is_ok(),
                "{value}: {by_schema:?} {by_binary:?}"
            );
        }
    }
}

#[test]
fn the_relay_can_be_turned_off() {
    for relays in [true, false] {
        let objects = render(&format!(
            "shared: {{enabled: true, clusterIP: 10.96.0.53, relay: {relays}}}"
        ));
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
        ("shared: {enabled: true, relay: false}", "would serve nothing"),
        ("injection: {enabled: true}", "no relay"),
        ("injection: {enabled: true, method: auto}", "--reset-then-reuse-values --set injection.method=null"),
        ("injection: {enabled: true, policyVersion: ''}", "injection.policyVersion is gone"),
        ("injection: {enabled: true, namespaces: [shop]}", "with the label podnamed/inject"),
        ("injection: {settings: {route: corp.example}}", "/injection/settings/route"),
        ("injection: {settings: {publish-unready: [web.shop]}}", "/injection/settings/publish-unready"),
        ("node: {settings: {watch-from: 'http://tier.test'}}", "/node/settings/watch-from"),
        ("shared: {enabled: true, settings: {watch-from: 'tier.test:9154'}}", "'watch-from' not allowed"),
        (
            "injection: {enabled: true, settings: {no-watch: true, watch-from: 'tier.test:9154'}}",
            "both no-watch and watch-from",
        ),
        ("injection: {resources: {limits: {cpus: 1}}}", "'cpus' not allowed"),
        ("injection: {namespaceLabel: 'false'}", "/injection/namespaceLabel"),
        ("monitoring: {podmonitor: true}", "'podmonitor' not allowed"),
    ];
    for (values, expected) in cases {
        let refusal = render(values).unwrap_err();
        assert!(refusal.contains(expected), "{values}: {refusal}");
    }
}

#[test]
fn the_manual_names_every_alert_and_its_example_renders() {
    let manual = project_file("docs/reference/chart.md");
    let example = manual.split("```yaml").nth(1).unwrap().split("```").next();
    assert!(!render(example.unwrap()).unwrap().is_empty());

    let alerts = project_file("manifests/chart/monitoring/alerts.yaml");
    let alerts: Value = serde_saphyr::from_str(&alerts).unwrap();
    for rule in items(&alerts["groups"][0]["rules"]) {
        let name = rule["alert"].as_str().unwrap();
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
