//! The command around the edit: its options, its input and its search for cluster DNS.

use std::fs;

use serde_json::{Value, json};

use crate::api_server::{self, failure, list};
use crate::{Run, podnamed, run};

pub const POD: &str = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web", "namespace": "shop"},
    "spec": {"containers": [{"name": "app", "image": "café"}]}}"#;

fn inject(flags: &str, input: impl AsRef<[u8]>) -> Run {
    run(&mut podnamed(&format!("inject {flags}")), input)
}

#[track_caller]
fn spec(run: &Run) -> Value {
    assert_eq!(run.status, 0, "{run:?}");
    let output: Value = serde_json::from_str(&run.stdout).unwrap();
    output.pointer("/items/0").unwrap_or(&output)["spec"].clone()
}

#[track_caller]
fn variables(run: &Run) -> Vec<(String, String)> {
    let pair = |it: &Value| {
        (
            it["name"].as_str().unwrap().into(),
            (it["value"]
                .as_str()
                .or(it["valueFrom"]["fieldRef"]["fieldPath"].as_str()))
            .unwrap()
            .into(),
        )
    };
    spec(run)["initContainers"][0]["env"]
        .as_array()
        .unwrap()
        .iter()
        .map(pair)
        .collect()
}

#[track_caller]
pub fn assert_refused(run: &Run, words: &str) {
    assert_eq!((run.status, &*run.stdout), (2, ""), "{run:?}");
    assert!(run.stderr.contains(words), "{run:?}");
}

pub fn service(name: &str, address: &str, port: u16) -> Value {
    json!({"metadata": {"name": name}, "spec": {"clusterIP": address, "ports": [{"port": port}]}})
}

#[test]
fn it_says_what_it_assumed_until_it_is_told() {
    let assumed = inject("--upstream 192.0.2.53", POD);
    let image = concat!("podnamed:", env!("CARGO_PKG_VERSION"));
    assert_eq!(spec(&assumed)["initContainers"][0]["image"], image);
    for words in ["192.0.2.53", "cluster.local", "--search", "build and push"] {
        assert!(assumed.stderr.contains(words), "{assumed:?}");
    }

    let told = inject(
        "--wiring mount --image registry.test/podnamed:1 --search Corp.Test.,b.test",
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
    let injected = run(
        podnamed("inject --wiring mount").env("PODNAMED_COLOUR", "red"),
        POD,
    );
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
        "inject --upstream 192.0.2.53 --endpoint-names pod --unready-names --admin 0.0.0.0:9200",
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
        "ANNOTATIONS=/etc/podnamed/annotations",
        "STATE_DIR=/var/lib/podnamed",
        "MAX_ENDPOINTS=20000",
        "NODE=spec.nodeName",
        "TOPOLOGY_ZONE=metadata.labels['topology.kubernetes.io/zone']",
    ];
    let got: Vec<_> = variables(&injected)
        .iter()
        .map(|(name, value)| format!("{name}={value}"))
        .collect();
    assert_eq!(got, expected.map(|variable| format!("PODNAMED_{variable}")));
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
    let flags = "--wiring mount --topology-zone eu-1a --publish-unready web --publish-unready a/b";
    let variables = variables(&inject(flags, POD));
    let values = |wanted: &str| {
        let named = variables.iter().filter(|(name, _)| name == wanted);
        Vec::from_iter(named.map(|(_, value)| value.as_str()))
    };
    assert_eq!(values("PODNAMED_TOPOLOGY_ZONE"), ["eu-1a"]);
    assert_eq!(values("PODNAMED_PUBLISH_UNREADY"), ["web,a/b"]);
}

#[test]
fn behind_a_relay_there_is_no_role_and_no_token() {
    let relay = "--wiring mount --watch-from tier.dns.svc.cluster.local:9154";
    let injected = inject(relay, POD);
    for absent in ["Role", "serviceAccountToken", "podnamed-token"] {
        assert!(!injected.stdout.contains(absent), "{injected:?}");
    }
    let names = Vec::from_iter(variables(&injected).into_iter().map(|(name, _)| name));
    let expected = [
        "WATCH_FROM",
        "ANNOTATIONS",
        "STATE_DIR",
        "MAX_ENDPOINTS",
        "WRITE_RESOLV_CONF",
        "NODE",
        "TOPOLOGY_ZONE",
    ];
    assert_eq!(names, expected.map(|name| format!("PODNAMED_{name}")));
    assert!(
        !inject("--remove", &injected.stdout)
            .stderr
            .contains("kubectl delete")
    );

    let moved = inject(relay, inject("--wiring mount", POD).stdout);
    assert_eq!(spec(&moved), spec(&injected));
    let revoke = "kubectl delete role,rolebinding podnamed-pod-web -n shop";
    assert!(moved.stderr.contains(revoke), "{moved:?}");

    let narrowed = inject(&format!("{relay} --namespace billing"), POD);
    assert!(
        narrowed.stderr.contains("keeps the sidecar to billing"),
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
        ("--admin 127.0.0.1:9153", "kubelet"),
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
        assert_refused(&inject(&format!("--wiring mount {flags}"), POD), words);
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
        let flags = format!("--fallback-nameserver --upstream {upstreams}");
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
    assert_refused(
        &inject("--fallback-nameserver --upstream 192.0.2.1:5353", POD),
        "port 53",
    );
}

#[test]
fn one_refused_workload_means_no_output_at_all() {
    let on_host = POD.replace("\"spec\": {", "\"spec\": {\"hostNetwork\": true, ");
    assert_refused(
        &inject("--wiring mount", format!("{POD}{on_host}")),
        "hostNetwork",
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = inject("--wiring mount", POD).stdout;
    let utf16: Vec<_> = format!("\u{feff}{POD}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, utf16).unwrap();
    assert_eq!(
        run(podnamed("inject --wiring mount").arg(file.path()), "").stdout,
        clean
    );
    assert_eq!(
        inject("--wiring mount -", format!("\u{feff}{POD}")).stdout,
        clean
    );
    assert_eq!(
        spec(&inject("--wiring mount", POD))["containers"][0]["image"],
        "café"
    );

    assert_refused(
        &inject("--remove", b"kind: Secret\nstringData: {a: 'b#\xe9'}"),
        "line 2 is not UTF-8",
    );
    assert_refused(
        &inject("--remove", vec![b' '; (16 << 20) + 1]),
        "limit of 16 MiB",
    );
    assert_refused(
        &inject("--remove", ""),
        "standard input: there is no Kubernetes object",
    );
}

#[test]
fn cluster_dns_is_found_where_kubectl_would_look() {
    let home = tempfile::tempdir().unwrap();
    let kubeconfig = api_server::start(&home.path().join(".kube"), |_| {
        list(json!([
            service("kube-dns-upstream", "192.0.2.9", 53),
            service("kube-dns", "192.0.2.10", 53)
        ]))
    });
    for command in [
        podnamed("inject").env("HOME", home.path()),
        podnamed("inject").env("KUBECONFIG", &kubeconfig),
        podnamed("inject --no-watch --kubeconfig").arg(&kubeconfig),
    ] {
        let variables = variables(&run(command, POD));
        assert!(
            variables.contains(&("PODNAMED_UPSTREAM".into(), "192.0.2.10".into())),
            "{variables:?}"
        );
        assert!(
            variables
                .iter()
                .all(|(name, _)| name != "PODNAMED_KUBECONFIG")
        );
    }
}

#[test]
fn cluster_dns_may_have_another_name_or_place() {
    let folder = tempfile::tempdir().unwrap();
    for namespace in ["kube-system", "openshift-dns"] {
        let kubeconfig = api_server::start(folder.path(), move |request| {
            match request.contains(namespace) {
                true => list(json!([
                    service("metrics", "192.0.2.9", 9153),
                    service("coredns", "192.0.2.10", 53)
                ])),
                false => list(json!([])),
            }
        });
        assert_eq!(
            variables(&run(podnamed("inject").env("KUBECONFIG", kubeconfig), POD))[0].1,
            "192.0.2.10"
        );
    }
}

#[test]
fn if_cluster_dns_cannot_be_found_it_says_what_to_pass() {
    assert_refused(
        &inject("", POD),
        "there is no kubeconfig\npass it as --upstream",
    );
    let folder = tempfile::tempdir().unwrap();
    for (answer, words) in [
        (
            failure(403, "services is forbidden"),
            "services is forbidden\npass it as --upstream",
        ),
        (list(json!([])), "no Service"),
        (
            list(json!([
                service("a", "192.0.2.1", 53),
                service("b", "192.0.2.2", 53)
            ])),
            "no Service",
        ),
    ] {
        let kubeconfig = api_server::start(folder.path(), move |_| answer.clone());
        assert_refused(
            &run(podnamed("inject").env("KUBECONFIG", kubeconfig), POD),
            words,
        );
    }
}

#[test]
fn where_it_runs_and_what_it_watches_are_said_apart() {
    let homeless = POD.replace(r#", "namespace": "shop""#, "");
    let parsed = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    for (flags, home) in [
        ("-n shop --namespace other", "shop"),
        ("--namespace other", "other"),
    ] {
        let injected = inject(&format!("--upstream 192.0.2.53 {flags}"), &homeless);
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

        let moved = |input| parsed(&inject("--upstream 192.0.2.53 -n third", input).stdout);
        assert_eq!(moved(&injected.stdout), moved(&homeless));
    }
    let named = inject("--upstream 192.0.2.53 -n third", POD);
    assert_eq!(
        spec(&named)["dnsConfig"]["searches"][0],
        "shop.svc.cluster.local"
    );
    assert!(named.stderr.contains("despite -n"), "{named:?}");
    assert_refused(&inject("-n Shop", POD), "no such name");
}

#[test]
fn the_manifest_may_be_named_as_for_kubectl() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, POD).unwrap();
    let expected = inject("--wiring mount", POD).stdout;
    assert_eq!(
        run(podnamed("inject --wiring mount -f").arg(file.path()), "").stdout,
        expected
    );
    assert_eq!(inject("--wiring mount -f -", POD).stdout, expected);
}
