//! Install, upgrade, rollback and uninstall.

use std::thread;
use std::time::Duration;

use super::injection::await_sidecars_that_ask;
use super::{CHART, Release};
use crate::harness::*;
use crate::inject::{inject, web};

/// The commit of version 0.1.0.
const RELEASED: &str = "1f9db98";
const TIER: &str = "app.kubernetes.io/component=shared";

#[test]
fn from_the_released_chart_and_back_no_running_pod_loses_a_look_up() {
    let [system, listed, following] = ["life", "life-listed", "life-following"].map(Namespace::new);
    let folder = tempfile::tempdir().unwrap();
    let unpack = format!(
        "git archive {RELEASED}:manifests/chart | tar -xC {:?}",
        folder.path()
    );
    let in_project = format!("cd {:?} && {unpack}", env!("CARGO_MANIFEST_DIR"));
    Cmd::new("bash")
        .args("-o pipefail -c")
        .arg(in_project)
        .run();
    let released = folder.path().to_str().unwrap();

    let values = format!(
        "{{shared: {{enabled: true, replicas: 1}}, injection: {{enabled: true, namespaces: [{listed}]}}}}"
    );
    let release = Release(&system);
    let install = release.upgrading(released, &values);
    install
        .args("--set image=localhost/podnamed:released")
        .run();
    listed.publish("db", &["10.9.0.1"]);
    await_sidecars_that_ask(&listed, "");
    listed.apply(&web(1, "").replace(
        "{labels: {app: web}}",
        "{labels: {app: web, podnamed/inject: 'true'}}",
    ));
    let flags = format!("--wiring mount --watch-from {}", release.relay());
    following.apply(&inject(&flags, &web(1, "")));
    let [watcher, follower] = [&listed, &following].map(|ns| ns.ready_pods("app=web", 1).remove(0));
    release.rollout("shared");
    let tier = system.kubectl("get service -o jsonpath={.spec.clusterIP}");
    let tier = tier.arg(release.name("shared")).run();

    // Cluster DNS has the Service's name, but not the pod's. The released tier has no relay.
    let (service, pod) = (listed.fqdn("db"), listed.fqdn("pod-0.db"));
    let in_pods = || {
        let outside = follower.dig("www.example.test")?;
        ensure(outside == ["192.0.2.1"], format!("{outside:?}"))?;
        all_are_the_pod([watcher.dig(&pod), follower.dig(&service)])
    };
    let everywhere = || in_pods().and(all_are_the_pod([dig(&format!("@{tier} {pod}"))]));
    eventually("all resolves", everywhere);

    throughout(everywhere, || {
        // The values of the released chart lack all that has been added since.
        release
            .helm("upgrade")
            .arg(CHART)
            .args("--reuse-values --set image=")
            .run();
        release.rollout("shared");
        release.helm("rollback").run();
        release.rollout("shared");
        release.upgrade(&values);
        release.rollout("shared");
        eventually_eq("it follows the new tier", ["10.9.0.1"], || {
            follower.dig(&pod)
        });
    });
    let with_relayed_name = || in_pods().and(all_are_the_pod([follower.dig(&pod)]));
    throughout(with_relayed_name, || {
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
fn upgrade_and_rollback_outlive_a_listed_namespace() {
    let [system, kept, dropped, gone] = ["grants", "kept", "dropped", "gone"].map(Namespace::new);
    let values = |listed: String| {
        format!("{{jobs: {{check: false}}, injection: {{enabled: true, namespaces: [{listed}]}}}}")
    };
    let may_list = |ns: &Namespace| {
        let account = format!("--as system:serviceaccount:{ns}:default");
        Ok(ns
            .kubectl("auth can-i list services")
            .args(&account)
            .output()
            .stdout
            == "yes\n")
    };
    let release = Release::install(&system, &values(format!("{kept}, {dropped}, {gone}")));
    eventually_eq("it is granted", true, || may_list(&gone));
    kubectl(&format!("delete namespace {gone}")).run();

    let notes = release
        .upgrading(CHART, &values(format!("{kept}, {gone}")))
        .run();
    assert!(notes.contains(&format!("{gone} does not exist")), "{notes}");
    eventually_eq("the grant is gone", false, || may_list(&dropped));
    release.helm("rollback").run();
    eventually_eq("the grant is back", true, || may_list(&dropped));
    assert_eq!(may_list(&kept), Ok(true));

    release.helm("uninstall").run();
    eventually_eq("nothing is left", "", || {
        kept.kubectl("get roles,rolebindings -o name").try_run()
    });
}

#[test]
fn neither_a_wrong_setting_nor_a_loop_replaces_a_good_pod() {
    let system = Namespace::new("wrong");
    let values = |tier: &str, sidecar: &str| {
        format!(
            "shared: {{enabled: true, replicas: 1, drainSeconds: 0, settings: {{{tier}}}}}
injection: {{enabled: true, namespaceLabel: {system}, settings: {{{sidecar}}}}}"
        )
    };
    let release = Release::install(&system, &values("", ""));
    let good = system.ready_pods(TIER, 1).remove(0);
    let objects = || {
        let list = system
            .kubectl("get deployments,mutatingadmissionpolicies -o jsonpath={..generation} -l");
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

    let address = system.kubectl("get service -o jsonpath={.spec.clusterIP}");
    let address = address.arg(release.name("shared")).run();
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
