//! Install, upgrade, rollback and uninstall.

use std::thread;
use std::time::Duration;

use super::injection::{admit, await_sidecars, has_sidecar, label, pod};
use super::{CHART, Release};
use crate::harness::*;
use crate::inject::web;

const TIER: &str = "app.kubernetes.io/component=shared";

fn with_tier(system: &Namespace) -> String {
    format!(
        "shared: {{enabled: true, replicas: 1, drainSeconds: 5}}
injection: {{enabled: true, namespaceLabel: {system}, webhook: {{replicas: 1}}}}"
    )
}

#[test]
fn no_running_pod_loses_a_look_up_in_an_upgrade_a_rollback_or_an_uninstall() {
    let [system, shop] = ["life", "life-shop"].map(Namespace::new);
    let release = Release::install(&system, &with_tier(&system));
    shop.publish("db", &["10.9.0.1"]);
    label(&shop, &system);
    await_sidecars(&shop, &release.relay());
    shop.apply(&web(1, ""));
    let client = shop.ready_pods("app=web", 1).remove(0);

    // Cluster DNS has the Service's name, but not the pod's.
    let resolves = || {
        let outside = client.dig("www.example.test")?;
        ensure(outside == ["192.0.2.1"], format!("{outside:?}"))?;
        all_are_the_pod(["db", "pod-0.db"].map(|name| client.dig(&shop.fqdn(name))))
    };
    eventually("all resolves", resolves);
    throughout(resolves, || {
        let upgrade = release.helm("upgrade").arg(CHART);
        upgrade
            .args("--reset-then-reuse-values --set shared.settings.ttl=4")
            .run();
        release.rollout("shared");
        release.helm("rollback").run();
        release.rollout("shared");
        let replicas = system.pods(TIER);
        release.helm("uninstall").run();
        replicas.iter().for_each(Pod::await_deletion);
    });
}

fn all_are_the_pod<const N: usize>(
    answers: [Result<Vec<String>, String>; N],
) -> Result<(), String> {
    let is_right = |answer: &Result<Vec<_>, _>| answer.as_ref().is_ok_and(|it| *it == ["10.9.0.1"]);
    ensure(answers.iter().all(is_right), format!("{answers:?}"))
}

/// Fails unless `look_up` succeeds every time while `change` runs, and once after it.
fn throughout(look_up: impl Fn() -> Result<(), String>, change: impl FnOnce() + Send) {
    thread::scope(|scope| {
        let change = scope.spawn(change);
        while !change.is_finished() {
            look_up().unwrap();
            thread::sleep(Duration::from_millis(250));
        }
    });
    look_up().unwrap();
}

#[test]
fn the_ways_out_need_no_image() {
    const IMAGE: &str = "--reuse-values --set image=localhost/absent:1";
    let system = Namespace::new("way-out");
    let shop = Namespace::with_pod_security("way-out-shop", "privileged");
    let release = Release::install(&system, &with_tier(&system));
    label(&shop, &system);
    await_sidecars(&shop, "");
    let upgrade = |flags: &str| release.helm("upgrade").arg(CHART).args(flags).try_run();
    let await_injection = |expected: bool| {
        eventually_eq("injection follows", expected, || {
            Ok(has_sidecar(&admit(&shop, &pod("", "", ""))?.0))
        });
    };

    // Revision 2 has the check, and an image that no node has.
    upgrade(&format!("{IMAGE} --no-hooks")).unwrap();
    upgrade("--reuse-values --set injection.enabled=false").unwrap();
    await_injection(false);
    helm(&format!("rollback {system} 2 -n {system}")).run();
    helm(&format!("rollback {system} 1 -n {system}")).run();
    await_injection(true);

    upgrade(&format!("{IMAGE} --timeout 2s")).unwrap_err();
    release.helm("uninstall").run();
    await_injection(false);
    let kinds = "all,secrets,serviceaccounts,clusterroles,clusterrolebindings,mutatingwebhookconfigurations";
    eventually_eq("nothing is left", "", || {
        let own = format!("app.kubernetes.io/instance={system}");
        system
            .kubectl("get -o name -l")
            .arg(own)
            .arg(kinds)
            .try_run()
    });
}

#[test]
fn the_replicas_stay_on_different_nodes_through_rollouts() {
    let system = Namespace::new("apart");
    let values = "{jobs: {check: false}, shared: {enabled: true, drainSeconds: 0}}";
    let release = Release::install(&system, values);
    for _ in 0..6 {
        release.rollout("shared");
        let pods = system.ready_pods(TIER, 2);
        assert_ne!(pods[0].node, pods[1].node);
        system.kubectl("rollout restart deployment").run();
    }
    // Both on one node are better than one that cannot start.
    let upgrade = release.upgrading(CHART, values);
    upgrade
        .args(r"--set shared.nodeSelector.kubernetes\.io/hostname=lab")
        .run();
    release.rollout("shared");
}

#[test]
fn neither_a_wrong_setting_nor_a_loop_replaces_a_good_pod() {
    let system = Namespace::new("wrong");
    let address = "10.96.0.55";
    let values = |tier: &str, sidecar: &str| {
        format!(
            "shared: {{enabled: true, replicas: 1, drainSeconds: 0, clusterIP: {address}, settings: {{{tier}}}}}
injection: {{enabled: true, namespaceLabel: {system}, webhook: {{replicas: 1}}, settings: {{{sidecar}}}}}"
        )
    };
    let release = Release::install(&system, &values("", ""));
    let good = system.ready_pods(TIER, 1).remove(0);
    let objects = || {
        let list = system
            .kubectl("get deployments,mutatingwebhookconfigurations -o jsonpath={..generation} -l");
        list.arg(format!("app.kubernetes.io/instance={system}"))
            .run()
    };
    let before = objects();

    // Only the binary knows that these are wrong.
    let wrong = values("allow: [10.0.0.0/33]", "upstream: [127.0.0.1]");
    let refusal = release.upgrading(CHART, &wrong).try_run().unwrap_err();
    for cause in ["write a range such as", "podnamed's own listener"] {
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(objects(), before);

    release.upgrade(&values(&format!("upstream: [{address}]"), ""));
    eventually(
        "the new pod has the Services and says why it is not ready",
        || {
            let new = system
                .pods(TIER)
                .into_iter()
                .find(|pod| pod.name != good.name);
            let log = system
                .kubectl("logs")
                .arg(new.ok_or("there is none")?.name)
                .try_run()?;
            ensure(log.contains("podnamed's own Service"), log)
        },
    );
    let ready = system.pods(TIER).into_iter().filter(|pod| pod.ready);
    assert_eq!(Vec::from_iter(ready.map(|pod| pod.name)), [good.name]);
    assert_eq!(
        dig(&format!("@{address} www.example.test")).unwrap(),
        ["192.0.2.1"]
    );
}
