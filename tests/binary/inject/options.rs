//! The options, and the settings that reach the sidecar.

use std::fs;

use super::helpers::*;
use crate::support::*;

#[test]
fn it_says_what_it_assumed_until_it_is_told() {
    let assumed = inject("--wiring dns-config --upstream 192.0.2.53", POD);
    let image = concat!("podnamed:", env!("CARGO_PKG_VERSION"));
    assert_eq!(spec(&assumed)["initContainers"][0]["image"], image);
    for words in ["192.0.2.53", "cluster.local", "--search", "build and push"] {
        assert!(assumed.stderr.contains(words), "{assumed:?}");
    }

    let told = inject(
        "--image registry.test/podnamed:1 --search Corp.Test.,b.test",
        POD,
    );
    assert_eq!(told.stderr, "");
    assert_eq!(
        spec(&told)["initContainers"][0]["image"],
        "registry.test/podnamed:1"
    );
    assert_eq!(
        spec(&told)["dnsConfig"],
        json!({"searches": ["corp.test", "b.test"]})
    );
}

#[test]
fn a_variable_that_is_no_setting_is_noted() {
    let injected = run(podnamed("inject").env("PODNAMED_COLOUR", "red"), POD);
    assert!(
        injected.stderr.contains("PODNAMED_COLOUR") && !injected.stdout.contains("COLOUR"),
        "{injected:?}"
    );
}

#[test]
fn settings_from_flags_variables_and_a_file_reach_the_sidecar() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config.yaml");
    fs::write(
        &config,
        "ttl: 9\nendpoint-names: ip\nroute: [a.test=192.0.2.1, b.test=192.0.2.2]",
    )
    .unwrap();
    let mut command = podnamed(
        "inject --wiring dns-config --upstream 192.0.2.53 --endpoint-names pod --unready-names --admin 0.0.0.0:9200",
    );
    let injected = run(
        command
            .arg("--config")
            .arg(config)
            .env("PODNAMED_CLUSTER_DOMAIN", "k8s.test"),
        POD,
    );
    let expected = [
        "ADMIN=0.0.0.0:9200",
        "ROUTE=a.test=192.0.2.1,b.test=192.0.2.2",
        "CLUSTER_DOMAIN=k8s.test",
        "ENDPOINT_NAMES=pod",
        "UNREADY_NAMES=true",
        "TTL=9",
        "UPSTREAM=192.0.2.53",
        "EXPECT_NAMESPACE=shop",
        "SUPERVISE=true",
        "ANNOTATIONS=/etc/podnamed/annotations",
        "STATE_DIR=/var/lib/podnamed",
        "MAX_ENDPOINTS=20000",
        "NODE=spec.nodeName",
        "TOPOLOGY_ZONE=metadata.labels['topology.kubernetes.io/zone']",
        "POD_NAMESPACE=metadata.namespace",
        "MEMORY_LIMIT=limits.memory",
    ];
    let got: Vec<_> = variables(&injected)
        .iter()
        .map(|(name, value)| format!("{}={value}", name.trim_start_matches("PODNAMED_")))
        .collect();
    assert_eq!(got, expected);
    assert_eq!(
        spec(&injected)["dnsConfig"]["searches"][0],
        "shop.svc.k8s.test"
    );
    assert_eq!(
        spec(&injected)["initContainers"][0]["ports"][0]["containerPort"],
        9200
    );
}

#[test]
fn a_zone_that_is_given_replaces_the_pods_label() {
    let flags = "--topology-zone eu-1a --publish-unready web --publish-unready a/b";
    let variables = variables(&inject(flags, POD));
    let values = |wanted: &str| {
        let named = variables.iter().filter(|(name, _)| name == wanted);
        Vec::from_iter(named.map(|(_, value)| value.as_str()))
    };
    assert_eq!(values("PODNAMED_TOPOLOGY_ZONE"), ["eu-1a"]);
    assert_eq!(values("PODNAMED_PUBLISH_UNREADY"), ["web,a/b"]);
}

#[test]
fn behind_a_relay_there_is_no_role_and_only_a_token_for_the_relay() {
    let relay = "--watch-from tier.dns.svc.cluster.local:9154";
    let injected = inject(relay, POD);
    for absent in ["Role", "kube-root-ca.crt"] {
        assert!(!injected.stdout.contains(absent), "{injected:?}");
    }
    assert!(injected.stdout.contains("audience"));
    let names = Vec::from_iter(variables(&injected).into_iter().map(|(name, _)| name));
    let expected = [
        "WATCH_FROM",
        "SUPERVISE",
        "ANNOTATIONS",
        "STATE_DIR",
        "MAX_ENDPOINTS",
        "WATCH_TOKEN",
        "WRITE_RESOLV_CONF",
        "NODE",
        "TOPOLOGY_ZONE",
        "MEMORY_LIMIT",
    ];
    assert_eq!(names, expected.map(|name| format!("PODNAMED_{name}")));
    assert!(
        !inject("--remove", &injected.stdout)
            .stderr
            .contains("kubectl delete")
    );

    let moved = inject(relay, inject("", POD).stdout);
    assert_eq!(spec(&moved), spec(&injected));
    let revoke = "kubectl delete role,rolebinding podnamed-pod-web -n shop";
    assert!(moved.stderr.contains(revoke), "{moved:?}");

    let narrowed = inject(&format!("{relay} --namespace billing"), POD);
    assert!(
        narrowed.stderr.contains("limits the sidecar to billing"),
        "{narrowed:?}"
    );
    assert!(!narrowed.stdout.contains("Role"), "{narrowed:?}");
}

#[test]
fn a_setting_that_would_fail_in_the_pod_fails_here() {
    for (flags, words) in [
        ("--upstream dns.example", "host name"),
        ("--upstream 127.0.0.1", "own listener"),
        ("--namespace $(POD_NAMESPACE)", "nothing expanded"),
        ("--authoritative --service web", "cannot be combined"),
        ("--listen 127.0.0.1:1053", "127.0.0.1:53"),
        ("--allow 10.0.0.0/8", "127.0.0.0/8"),
        ("--cpu-limit 64Mi", "200m"),
        ("--cpu-limit 0", "200m"),
        ("--admin 127.0.0.1:9153", "every address"),
        ("--hosts-file hosts", "--host NAME=IP"),
        (
            "--upstream tls://192.0.2.1 --upstream-ca ca.pem",
            "cannot open",
        ),
        ("--config-map dns", "is not used"),
        ("--config-map dns --hosts-file /etc/hosts", "not a path"),
        ("--memory-limit 64m", "64Mi"),
        ("--memory-limit 8Mi", "too low"),
        ("--cpu-request 1 --cpu-limit 500m", "above cpu-limit"),
        ("--state-dir /state", "state folder"),
        ("--search a..b", "not a domain name"),
        ("--image podnamed:", "NAME:TAG"),
        ("--image a --image b", "multiple times"),
        ("/nonexistent/app.yaml", "cannot open"),
    ] {
        inject(flags, POD).assert_refused(words);
    }
}

#[test]
fn a_fallback_nameserver_comes_after_the_sidecar() {
    let rotating = POD.replace(
        r#""spec": {"#,
        r#""spec": {"dnsConfig": {"options": [{"name": "rotate"}]}, "#,
    );
    for (upstreams, fallbacks) in [
        ("192.0.2.53", "192.0.2.53"),
        ("192.0.2.1:5353,tcp://[fd00::53]:53", "fd00::53"),
        (
            "192.0.2.1,udp://192.0.2.1,192.0.2.2,192.0.2.3",
            "192.0.2.1 192.0.2.2",
        ),
    ] {
        let flags = format!("--wiring dns-config --fallback-nameserver --upstream {upstreams}");
        let injected = inject(&flags, &rotating);
        let expected = Vec::from_iter(["127.0.0.1"].into_iter().chain(fallbacks.split(' ')));
        let config = &spec(&injected)["dnsConfig"];
        assert_eq!(config["nameservers"], json!(expected));
        assert_eq!(config["options"], json!([{"name": "ndots", "value": "5"}]));
        assert!(injected.stderr.contains("musl"), "{injected:?}");
        assert_eq!(
            spec(&inject("--remove", injected.stdout))["dnsConfig"],
            json!({"options": [{"name": "rotate"}]})
        );
    }
    inject(
        "--wiring dns-config --fallback-nameserver --upstream 192.0.2.1:5353",
        POD,
    )
    .assert_refused("port 53");
}

#[test]
fn where_it_runs_and_what_it_watches_are_said_apart() {
    let homeless = POD.replace(r#", "namespace": "shop""#, "");
    let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    for (flags, home) in [
        ("-n shop --namespace other", "shop"),
        ("--namespace other", "other"),
    ] {
        let injected = inject(
            &format!("--wiring dns-config --upstream 192.0.2.53 {flags}"),
            &homeless,
        );
        let [pod, role, binding] = [0, 1, 2].map(|at| parsed(&injected.stdout)["items"][at].take());
        // kubectl refuses to apply it in any other namespace.
        assert_eq!(pod["metadata"]["namespace"], home);
        assert_eq!(
            pod["spec"]["dnsConfig"]["searches"][0],
            format!("{home}.svc.cluster.local")
        );
        assert_eq!(role["metadata"]["namespace"], "other");
        assert_eq!(binding["subjects"][0]["namespace"], home);
        assert_eq!(
            parsed(&inject("--remove", &injected.stdout).stdout),
            parsed(&homeless)
        );

        let moved = |input| {
            parsed(
                &inject(
                    "--wiring dns-config --upstream 192.0.2.53 -n third --namespace other",
                    input,
                )
                .stdout,
            )
        };
        assert_eq!(moved(&injected.stdout), moved(&homeless));
    }
    let named = inject("--wiring dns-config --upstream 192.0.2.53 -n third", POD);
    assert_eq!(
        spec(&named)["dnsConfig"]["searches"][0],
        "shop.svc.cluster.local"
    );
    assert!(named.stderr.contains("despite -n"), "{named:?}");
    inject("-n Shop", POD).assert_refused("no such name");
}

#[test]
fn each_example_of_help_gives_a_manifest_without_a_namespace_a_sidecar_that_can_start() {
    let help = output(&mut podnamed("--help")) + &output(&mut podnamed("inject --help"));
    let steps = help.lines().flat_map(|line| line.split('|')).map(str::trim);
    let examples = steps.filter_map(|step| step.strip_prefix("podnamed inject "));
    let examples = Vec::from_iter(examples.filter(|flags| *flags != "--remove"));
    assert_eq!(examples.len(), 3);
    for flags in examples {
        let injected = inject(
            &flags.replace("app.yaml", "-"),
            POD.replace(r#", "namespace": "shop""#, ""),
        );
        assert_eq!(spec(&injected)["initContainers"][0]["image"], "IMAGE");
    }
}

#[test]
fn help_lists_only_what_applies_and_the_rest_is_accepted() {
    for (command, applies, does_not) in [
        ("inject", "--memory-limit", "--relay-memory"),
        ("doctor", "--admin", "--cache-size"),
    ] {
        let help = output(&mut podnamed(&format!("{command} --help")));
        assert!(help.contains(applies) && !help.contains(does_not), "{help}");
        output(&mut podnamed(&format!("{command} {does_not} 8Mi --help")));
    }
}
