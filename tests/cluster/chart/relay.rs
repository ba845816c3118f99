//! Sidecars with no permissions, behind the shared tier's relay.

use std::thread;
use std::time::Duration;

use super::Release;
use crate::harness::*;
use crate::inject::{inject, web};
use crate::{erlang, recipes};

const TIER: &str = "app.kubernetes.io/component=shared";
const OUTAGE: Duration = Duration::from_secs(60);

fn tier(ns: &Namespace) -> Release<'_> {
    let release = Release::install(ns, "shared: {enabled: true, drainSeconds: 5}");
    ns.ready_pods(TIER, 2);
    release
}

/// An idle pod with this image and a sidecar with these flags.
fn client(ns: &Namespace, image: &str, flags: &str) -> Pod {
    let manifest = web(1, "").replace("localhost/glibc:lab", image);
    ns.apply(&inject(flags, &manifest));
    ns.ready_pods("app=web", 1).remove(0)
}

#[test]
fn a_redis_client_with_no_permissions_follows_redirects_in_another_namespace() {
    let [system, data, shop] = ["tier", "redis-far", "redis-client"].map(Namespace::new);
    let release = tier(&system);
    let nodes = recipes::redis::cluster(&data);
    (data.kubectl(&format!("annotate service redis podnamed/share={shop}"))).run();
    let client = client(
        &shop,
        "redis:7.0",
        &format!("--watch-from {}", release.relay()),
    );
    assert_eq!(shop.kubectl("get roles,rolebindings -o name").run(), "");

    recipes::redis::assert_redirects_are_followed(&client, "app", &data, &nodes);
    let doctor = |pod: &str| {
        let doctor = client.exec("podnamed", "/podnamed doctor");
        doctor.arg(format!("{pod}.redis.{data}")).output()
    };
    let report = doctor(&nodes[0].name);
    assert_eq!(report.status, 0, "{report:?}");
    let report = doctor("absent");
    assert!(
        report.stdout.contains("selects no pod absent"),
        "{report:?}"
    );
}

#[test]
fn an_erlang_mesh_behind_it_loses_no_link_in_a_rollout() {
    let [system, mesh] = ["tier", "relayed-rollout"].map(Namespace::new);
    let release = tier(&system);
    mesh.apply(erlang::behind_relay(&mesh, &release.relay()).text());
    assert_eq!(erlang::restart_and_shrink(&mesh).lost_links(), [[""; 2]; 0]);
}

#[test]
fn a_restart_of_the_tier_and_a_minute_without_it_change_no_answer() {
    let [system, mesh] = ["tier", "relayed-mesh"].map(Namespace::new);
    let release = tier(&system);
    mesh.apply(erlang::behind_relay(&mesh, &release.relay()).text());
    let nodes = erlang::full_mesh(&mesh, 3);
    let links = || Vec::from_iter(nodes.iter().map(|node| node.logs("app")));
    let links_before = links();
    let await_watch = |up: f64| {
        for node in &nodes {
            eventually_eq("the sidecar has noticed", up, || {
                node.metric("podnamed_watch_up")
            });
        }
    };

    let deployment = format!("deployment/{}", release.name("shared"));
    let disturb = || {
        let old = system.ready_pods(TIER, 2);
        system.kubectl("rollout restart").arg(&deployment).run();
        system.rollout(&deployment);
        old.iter().for_each(Pod::await_deletion);
        await_watch(1.0);

        let pods = system.ready_pods(TIER, 2);
        let ids = Vec::from_iter(pods.iter().map(|pod| pod.sidecar().unwrap()));
        // Stopped first, so that they neither drain nor come back.
        Cmd::new("kill").arg("-STOP").args(&ids.join(" ")).run();
        system.kubectl("scale --replicas 0").arg(&deployment).run();
        Cmd::new("kill").arg("-KILL").args(&ids.join(" ")).output();
        await_watch(0.0);
        thread::sleep(OUTAGE);
        system.kubectl("scale --replicas 2").arg(&deployment).run();
        await_watch(1.0);
    };

    let questions = [
        format!("SRV {}", mesh.fqdn("mesh")),
        mesh.fqdn(&format!("{}.mesh", nodes[1].name)),
        mesh.fqdn("mesh"),
        "kubernetes.default.svc.cluster.local".into(),
    ];
    let ask = || questions.each_ref().map(|it| nodes[0].dig(it).unwrap());
    let answers = ask();
    assert_eq!(answers.each_ref().map(Vec::len), [3, 1, 3, 1]);
    thread::scope(|scope| {
        let disturbance = scope.spawn(disturb);
        while !disturbance.is_finished() {
            assert_eq!(ask(), answers);
            thread::sleep(Duration::from_millis(500));
        }
    });
    assert_eq!(links(), links_before, "a link came or went");

    mesh.kubectl("scale deployment/mesh --replicas 4").run();
    erlang::full_mesh(&mesh, 4);
}

#[test]
fn after_an_outage_and_a_restore_of_etcd_the_records_go_back_too() {
    let [system, home, abroad] = ["tier", "restore", "restore-far"].map(Namespace::new);
    let release = tier(&system);
    let image = image("glibc", &["/usr/bin/getent"]);
    let clients = [
        client(&home, &image, ""),
        client(
            &abroad,
            &image,
            &format!("--watch-from {}", release.relay()),
        ),
    ];
    // Cluster DNS has no such name, so each answer is podnamed's own.
    let assert_address = |address: &str| {
        for client in &clients {
            eventually_eq(&format!("{} has it", client.namespace), [address], || {
                client.dig(&home.fqdn("pod-0.db"))
            });
        }
    };
    home.publish("db", &["10.9.0.1"]);
    kubectl(&format!(
        "annotate namespace {home} podnamed/share={abroad}"
    ))
    .run();
    back_up_etcd();

    // The restored cluster must not catch up with the watches' version while the test waits.
    let filler =
        |n| format!("---\n{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{n}}}}}\n");
    let fillers = String::from_iter((0..500).map(filler));
    home.kubectl("create -f -").stdin(&fillers).run();
    home.publish("db", &["10.9.0.2"]);
    assert_address("10.9.0.2");

    restore_etcd();
    assert_address("10.9.0.1");
    home.publish("db", &["10.9.0.3"]);
    assert_address("10.9.0.3");
}
