//! Two tenants behind one relay, and settings that reach their running pods.

use std::time::Instant;

use super::Release;
use super::injection::{admit, await_sidecars, label, pod};
use crate::harness::*;
use crate::inject::web;

fn values(system: &Namespace, settings: &str) -> String {
    format!(
        "jobs: {{check: false}}
shared: {{enabled: true, replicas: 1, drainSeconds: 0}}
injection: {{enabled: true, namespaceLabel: {system}, webhook: {{replicas: 1}}, settings: {{{settings}}}}}"
    )
}

fn client(ns: &Namespace, system: &Namespace, release: &Release) -> Pod {
    label(ns, system);
    await_sidecars(ns, &release.relay());
    ns.apply(&web(1, ""));
    ns.ready_pods("app=web", 1).remove(0)
}

fn annotate(ns: &Namespace, annotation: &str) {
    kubectl(&format!(
        "annotate --overwrite namespace {ns} podnamed/{annotation}"
    ))
    .run();
}

#[test]
fn a_tenant_learns_nothing_of_the_others_services_until_they_are_shared() {
    let [system, a, b] = ["tenants", "tenant-a", "tenant-b"].map(Namespace::new);
    let release = Release::install(&system, &values(&system, ""));
    a.publish("own", &["10.9.0.2"]);
    b.publish("payroll", &["10.9.0.1"]);
    let client = client(&a, &system, &release);
    let tier = system
        .ready_pods("app.kubernetes.io/component=shared", 1)
        .remove(0);

    let watch = |service: &str, token: &str| {
        let url = format!("http://{}:9154/v1/watch?service={service}", tier.ip);
        let curl = client.on_network("curl -si --max-time 3 -H");
        curl.arg(format!("Authorization: Bearer {}", token.trim()))
            .arg(url)
            .output()
            .stdout
    };
    let token = |flags: &str| a.kubectl("create token default").args(flags).run();
    let (payroll, for_podnamed) = (format!("{b}/payroll"), token("--audience podnamed"));
    for token in ["", "false", &token("")] {
        assert!(watch(&payroll, token).starts_with("HTTP/1.1 401"));
    }
    assert!(watch(&format!("{a}/own"), &for_podnamed).contains("pod-0"));
    let hidden = watch(&payroll, &for_podnamed);
    assert!(
        hidden.contains("NothingShared") && !hidden.contains("10.9.0.1"),
        "{hidden}"
    );

    let webhook = system
        .ready_pods("app.kubernetes.io/component=webhook", 1)
        .remove(0);
    let forged = client
        .on_network("curl -sik -d {}")
        .arg(format!("https://{}:10250/labelled", webhook.ip));
    assert!(forged.run().starts_with("HTTP/1.1 404"));

    // Cluster DNS has no names for pods.
    let name = b.fqdn("pod-0.payroll");
    assert!(
        client
            .on_network("dig +tries=1")
            .arg(format!("@{}", tier.ip))
            .arg(&name)
            .try_run()
            .is_err()
    );
    eventually_eq("it has its own", ["10.9.0.2"], || {
        client.dig(&a.fqdn("pod-0.own"))
    });
    assert_eq!(client.dig(&name).unwrap(), [""; 0]);
    for object in ["service/payroll", &format!("namespace/{b}")] {
        for (share, answers) in [(format!("={a}"), &["10.9.0.1"][..]), ("-".into(), &[])] {
            b.kubectl(&format!("annotate {object} podnamed/share{share}"))
                .run();
            eventually_eq("the share has changed", answers, || client.dig(&name));
        }
    }
}

#[test]
fn the_charts_values_and_a_namespaces_annotations_reach_a_running_pod() {
    let [system, shop] = ["live", "live-shop"].map(Namespace::new);
    let release = Release::install(&system, &values(&system, "block: [a.example.test]"));
    annotate(&shop, "block=b.example.test");
    let client = client(&shop, &system, &release);
    let await_blocks = |expected: &str| {
        let began = Instant::now();
        eventually_eq("the blocks hold", expected, || {
            let is_blocked = |it: &char| client.dig(&format!("{it}.example.test")) == Ok(vec![]);
            Ok(String::from_iter("abcd".chars().filter(is_blocked)))
        });
        eprintln!("blocks {expected} after {:?}", began.elapsed());
    };
    await_blocks("ab");
    annotate(&shop, "block=c.example.test");
    await_blocks("ac");
    release.upgrade(&values(&system, "block: [d.example.test]"));
    await_blocks("cd");

    annotate(&shop, "block=no..name");
    eventually_eq("it is reported", 1.0, || {
        client.metric("podnamed_ignored_annotations")
    });
    let doctor = client.exec("podnamed", "/podnamed doctor").output().stdout;
    for words in [
        "block: d.example.test (from the chart",
        "block: c.example.test (from the Namespace",
        "no..name",
    ] {
        assert!(doctor.contains(words), "{doctor}");
    }

    annotate(&shop, "only=example.test");
    eventually("a pod that opts out is refused", || {
        let outcome = admit(&shop, &pod("podnamed/inject: 'false'", "", ""));
        ensure(
            outcome.is_err_and(|why| why.contains("it opts out")),
            "it is not",
        )
    });
    let kubernetes = || client.dig("kubernetes.default.svc.cluster.local");
    eventually_eq("the list holds", [""; 0], kubernetes);
    system
        .kubectl("delete deployment")
        .arg(release.name("shared"))
        .run();
    eventually_eq("the relay has gone", 0.0, || {
        client.metric("podnamed_watch_up")
    });
    client.kill_sidecar();
    await_blocks("cd");
    assert_eq!(kubernetes().unwrap(), [""; 0]);
}
