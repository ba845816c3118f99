//! What becomes of a pod's spec.

use serde_json::{Value, json};

use crate::{deployment, injected, objects, options_with, wired};
use podnamed::inject::{Options, Watch, Wiring, inject, remove};

fn pod(spec: &str, options: &Options) -> Value {
    let manifest = inject(&deployment(spec), options).unwrap().manifest;
    objects(&manifest)[0]["spec"]["template"]["spec"].clone()
}

fn variable<'a>(pod: &'a Value, name: &str) -> Option<&'a str> {
    let env = pod["initContainers"][0]["env"].as_array()?;
    env.iter().find(|variable| variable["name"] == name)?["value"].as_str()
}

fn with_upstream(wiring: Wiring) -> Options {
    Options {
        variables: vec![("PODNAMED_UPSTREAM".into(), "169.254.20.10".into())],
        search: vec!["node.test".into()],
        cluster_domain: "k8s.test".into(),
        ..wired(wiring)
    }
}

#[test]
fn dns_config_builds_what_the_kubelet_would_have() {
    let own = "dnsConfig: {nameservers: [192.0.2.1], searches: [own.test, node.test], options: [{name: edns0}]}";
    let pod = pod(own, &with_upstream(Wiring::DnsConfig));
    assert_eq!(pod["dnsPolicy"], "None");
    let expected = json!({
        "nameservers": ["127.0.0.1"],
        "searches": ["shop.svc.k8s.test", "svc.k8s.test", "k8s.test", "node.test", "own.test"],
        "options": [{"name": "edns0"}, {"name": "ndots", "value": "5"}],
    });
    assert_eq!(pod["dnsConfig"], expected);
    assert_eq!(
        variable(&pod, "PODNAMED_UPSTREAM"),
        Some("169.254.20.10,192.0.2.1")
    );
}

#[test]
fn the_pods_own_options_sysctls_and_init_containers_stay() {
    let own = "dnsConfig: {options: [{name: ndots, value: '2'}]}, initContainers: [{name: migrate}], \
               securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: '1'}]}";
    let pod = pod(own, &wired(Wiring::DnsConfig));
    assert_eq!(
        pod["dnsConfig"]["options"],
        json!([{"name": "ndots", "value": "2"}])
    );
    assert_eq!(pod["initContainers"][0]["restartPolicy"], "Always");
    assert_eq!(pod["initContainers"][1], json!({"name": "migrate"}));
    let sysctls = json!([
        {"name": "net.ipv4.tcp_syncookies", "value": "1"},
        {"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"},
    ]);
    assert_eq!(pod["securityContext"]["sysctls"], sysctls);
}

#[test]
fn a_pod_with_no_policy_keeps_its_nameservers_as_upstreams() {
    let own =
        "dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1, 'fd00::1'], searches: [own.test]}";
    let configured = pod(own, &with_upstream(Wiring::DnsConfig));
    assert_eq!(
        variable(&configured, "PODNAMED_UPSTREAM"),
        Some("192.0.2.1,fd00::1")
    );
    assert_eq!(
        configured["dnsConfig"],
        json!({"nameservers": ["127.0.0.1"], "searches": ["own.test", "node.test"]})
    );

    let mounted = pod(own, &with_upstream(Wiring::Mount));
    assert_eq!(variable(&mounted, "PODNAMED_UPSTREAM"), None);
    assert_eq!(
        mounted["dnsConfig"]["nameservers"],
        json!(["192.0.2.1", "fd00::1"])
    );
}

#[test]
fn mount_reaches_every_container_but_a_meshs() {
    let own = "dnsPolicy: Default, initContainers: [{name: migrate}], containers: [{name: istio-proxy}, {name: app}]";
    let pod = pod(own, &wired(Wiring::Mount));
    let mount =
        json!([{"name": "podnamed", "mountPath": "/etc/resolv.conf", "subPath": "resolv.conf"}]);
    assert_eq!(pod["initContainers"][1]["volumeMounts"], mount);
    assert_eq!(
        pod["containers"],
        json!([{"name": "istio-proxy"}, {"name": "app", "volumeMounts": mount}])
    );
    assert_eq!(
        (&pod["dnsPolicy"], &pod["dnsConfig"]),
        (&json!("Default"), &Value::Null)
    );
    assert_eq!(
        variable(&pod, "PODNAMED_WRITE_RESOLV_CONF"),
        Some("/var/lib/podnamed/resolv.conf")
    );
}

#[test]
fn without_a_watch_there_is_no_token_no_state_and_no_role() {
    let options = Options {
        watch: Watch::Nothing,
        ..wired(Wiring::DnsConfig)
    };
    let manifest = inject(&deployment(""), &options).unwrap().manifest;
    for absent in ["serviceAccountToken", "STATE_DIR", "Role"] {
        assert!(!manifest.contains(absent), "{manifest}");
    }
}

#[test]
fn the_memory_limit_follows_the_endpoints_and_the_cache() {
    let limit =
        |options| pod("", &options)["initContainers"][0]["resources"]["limits"]["memory"].clone();
    let plain = || wired(Wiring::Mount);
    assert_eq!(
        variable(&pod("", &plain()), "PODNAMED_MAX_ENDPOINTS"),
        Some("20000")
    );
    assert_eq!(limit(plain()), "64Mi");
    assert_eq!(
        limit(Options {
            cache_size: 12 << 20,
            ..plain()
        }),
        "74Mi"
    );
    assert_eq!(
        limit(Options {
            max_endpoints: Some(100_000),
            ..plain()
        }),
        "142Mi"
    );
}

#[test]
fn the_kubelet_expands_nothing_in_a_setting() {
    let variables = vec![("PODNAMED_HOST".into(), "$(HOME)$$".into())];
    let pod = pod(
        "",
        &Options {
            variables,
            ..wired(Wiring::Mount)
        },
    );
    assert_eq!(variable(&pod, "PODNAMED_HOST"), Some("$$(HOME)$$$$"));
}

#[test]
fn removal_keeps_what_was_added_since() {
    let mut object = objects(&injected(&deployment(""), Wiring::Mount)).remove(0);
    let spec = &mut object["spec"]["template"]["spec"];
    spec["volumes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "data"}));
    spec["securityContext"]["runAsUser"] = 7.into();
    let expected = deployment("volumes: [{name: data}], securityContext: {runAsUser: 7}");
    assert_eq!(
        objects(&remove(&object.to_string()).unwrap().manifest),
        objects(&expected)
    );
}

#[test]
fn the_sidecar_has_a_hook_and_a_supervisor_and_no_probe() {
    let pod = pod("", &wired(Wiring::Mount));
    let sidecar = &pod["initContainers"][0];
    let hook = &sidecar["lifecycle"]["postStart"]["exec"]["command"];
    assert_eq!(*hook, json!(["/podnamed", "ready", "--started"]));
    assert_eq!(variable(&pod, "PODNAMED_SUPERVISE"), Some("true"));
    assert!(!sidecar.to_string().contains("Probe"), "{sidecar}");
}

#[test]
fn resolv_conf_is_as_writable_as_the_kubelets() {
    #[rustfmt::skip]
    let cases = [
        ("", "", true),
        ("", "readOnlyRootFilesystem: true", false),
        ("runAsUser: 7", "allowPrivilegeEscalation: false", false),
        ("runAsNonRoot: true", "allowPrivilegeEscalation: false", false),
        ("runAsUser: 7", "runAsUser: 0, allowPrivilegeEscalation: false", true),
        // It may have sudo.
        ("runAsUser: 7", "", true),
    ];
    for (of_pod, own, is_writable) in cases {
        let spec = format!(
            "securityContext: {{{of_pod}}}, containers: [{{name: app, securityContext: {{{own}}}}}]"
        );
        let pod = pod(&spec, &wired(Wiring::Mount));
        let mount = &pod["containers"][0]["volumeMounts"][0];
        assert_eq!(mount["readOnly"] != true, is_writable, "{spec}");
    }
}

#[test]
fn only_a_search_list_of_injects_ties_the_pod_to_its_namespace() {
    let own = "dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1]}";
    for (wiring, spec, expected) in [
        (Wiring::DnsConfig, "", Some("shop")),
        (Wiring::DnsConfig, own, None),
        (Wiring::Mount, "", None),
    ] {
        let pod = pod(spec, &wired(wiring));
        assert_eq!(variable(&pod, "PODNAMED_EXPECT_NAMESPACE"), expected);
    }
}

#[test]
fn its_own_records_come_first_where_the_upstream_is_not_cluster_dns() {
    const TLS: (&str, &str) = ("UPSTREAM", "tls://192.0.2.1");
    #[rustfmt::skip]
    let cases = [
        ("", &[][..], None),
        ("", &[("UPSTREAM", "192.0.2.1")], None),
        ("", &[TLS], Some("local")),
        ("", &[TLS, ("ROUTE", "cluster.local=192.0.2.2")], None),
        ("", &[TLS, ("PREFER", "upstream")], Some("upstream")),
        ("", &[TLS, ("NO_WATCH", "true")], None),
        ("dnsPolicy: Default", &[], Some("local")),
        ("dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1]}", &[], Some("local")),
        ("dnsPolicy: None, dnsConfig: {nameservers: [192.0.2.1], searches: [svc.k8s.test]}", &[], None),
    ];
    for (spec, variables, expected) in cases {
        let pod = pod(spec, &options_with(variables));
        assert_eq!(
            variable(&pod, "PODNAMED_PREFER"),
            expected,
            "{spec} {variables:?}"
        );
    }
}

#[test]
fn no_plain_upstream_follows_one_over_tls() {
    for wiring in [Wiring::DnsConfig, Wiring::Mount] {
        let given = options_with(&[(
            "UPSTREAM",
            "192.0.2.1,tls://192.0.2.2,192.0.2.3,tls://192.0.2.4",
        )]);
        let pod = pod(
            "dnsConfig: {nameservers: [192.0.2.5]}",
            &Options { wiring, ..given },
        );
        let expected = "192.0.2.1,tls://192.0.2.2,tls://192.0.2.4";
        assert_eq!(variable(&pod, "PODNAMED_UPSTREAM"), Some(expected));
    }
}
