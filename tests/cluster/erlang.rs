//! `manifests/erlang/`: real Erlang nodes find each other by SRV.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use crate::common::transcript::transcripts;
use crate::harness::*;
use crate::manual;

/// Does what docs/mesh.md says to do before the workload is applied, and gives its manifest.
fn prepare(ns: &Namespace, workload: &str) -> Manifest {
    ns.kubectl("create secret generic mesh --from-literal cookie=lab")
        .run();
    ns.kubectl("create configmap mesh --from-file manifests/erlang/mesh.erl")
        .run();
    let erlang = image("erlang", &["/usr/lib/erlang"]);
    Manifest::with_role(&["erlang/service.yaml", workload])
        .edit("erlang:25-slim", &erlang)
        .edit("[escript,", "[/usr/lib/erlang/bin/escript,")
}

pub fn deployment(ns: &Namespace) -> Manifest {
    prepare(ns, "erlang/deployment.yaml")
        .edit("default.svc", &format!("{ns}.svc"))
        .edit("value: default", &format!("value: {ns}"))
}

/// The same behind a relay, with no token.
pub fn behind_relay(ns: &Namespace, relay: &str) -> Manifest {
    let state = "- {name: PODNAMED_STATE_DIR";
    let follow = format!(
        "- {{name: PODNAMED_WATCH_FROM, value: '{relay}'}}
            - {{name: PODNAMED_WATCH_TOKEN, value: /token/token}}
            {state}"
    );
    let token = "volumes:
        - {name: token, projected: {sources: [serviceAccountToken: {path: token, audience: podnamed}]}}";
    let state_mount = "- {name: podnamed, mountPath";
    let mount = format!("- {{name: token, mountPath: /token}}\n            {state_mount}");
    (deployment(ns).edit(state, &follow))
        .edit(
            "serviceAccountName: mesh",
            "automountServiceAccountToken: false",
        )
        .edit("volumes:", token)
        .edit(state_mount, &mount)
}

fn node_name(pod: &Pod) -> String {
    format!("app@{}.mesh.{}.svc.cluster.local", pod.name, pod.namespace)
}

/// The nodes that a pod is linked to, by its own account.
fn links(pod: &Pod) -> BTreeSet<String> {
    let mut links = BTreeSet::new();
    for line in pod.logs("app").lines() {
        match line.split_once(' ') {
            Some(("nodeup", node)) => links.insert(node.to_owned()),
            Some(("nodedown", node)) => links.remove(node),
            _ => continue,
        };
    }
    links
}

/// Waits until there are `size` nodes, each linked to all the others and to nothing else.
#[track_caller]
pub fn full_mesh(ns: &Namespace, size: usize) -> Vec<Pod> {
    let pods = ns.ready_pods("app=mesh", size);
    for pod in &pods {
        let others = pods.iter().filter(|other| other.name != pod.name);
        let others: BTreeSet<_> = others.map(node_name).collect();
        eventually_eq(&format!("{} is linked", pod.name), others, || {
            Ok(links(pod))
        });
    }
    pods
}

/// What the nodes have logged, those that are gone among them.
#[derive(Default)]
pub struct History(BTreeMap<String, Log>);

impl History {
    pub fn follow(&mut self, pods: &[Pod]) {
        for pod in pods {
            let log = pod.follow_logs("app");
            eventually("the log is being followed", || {
                ensure(log.text().contains("nodeup"), "nothing has come")
            });
            self.0.insert(node_name(pod), log);
        }
    }

    /// The links whose loss both ends lived to report. A node that stops reports nothing.
    pub fn lost_links(&self) -> Vec<[&String; 2]> {
        let saw_down = |node: &String, peer: &String| {
            let log = self.0[node].text();
            log.contains(&format!("nodedown {peer}\n"))
        };
        let nodes = || self.0.keys();
        let pairs = nodes().flat_map(|a| nodes().filter(move |&b| a < b).map(move |b| [a, b]));
        pairs
            .filter(|[a, b]| saw_down(a, b) && saw_down(b, a))
            .collect()
    }
}

/// Takes a mesh of three through a rolling restart and then down to two.
pub fn restart_and_shrink(ns: &Namespace) -> History {
    let mut history = History::default();
    let old = full_mesh(ns, 3);
    history.follow(&old);

    ns.kubectl("rollout restart deployment/mesh").run();
    ns.rollout("deployment/mesh");
    old.iter().for_each(Pod::await_deletion);
    history.follow(&full_mesh(ns, 3));

    ns.kubectl("scale deployment/mesh --replicas 2").run();
    full_mesh(ns, 2);
    history
}

#[test]
fn a_rollout_and_a_scale_down_lose_no_link_between_running_nodes() {
    let ns = Namespace::new("rollout");
    ns.apply(deployment(&ns).text());
    assert_eq!(restart_and_shrink(&ns).lost_links(), [[""; 2]; 0]);
}

#[test]
fn without_publish_unready_they_do_and_doctor_warns_of_it() {
    let ns = Namespace::new("rough-rollout");
    let names_only = "ENDPOINT_NAMES, value: pod";
    ns.apply(deployment(&ns).edit("MESH, value: mesh", names_only).text());
    let history = restart_and_shrink(&ns);
    eprintln!("links lost: {}", history.lost_links().len());
    assert!(!history.lost_links().is_empty());

    let pod = &ns.pods("app=mesh")[0];
    let report = pod.exec("podnamed", "/podnamed doctor mesh").run();
    assert!(report.contains("--publish-unready mesh"), "{report}");
}

#[test]
fn a_deployment_meshes_by_pod_name_grows_past_udp_and_shrinks() {
    let ns = Namespace::new("mesh");
    ns.apply(deployment(&ns).text());
    let fits_udp = |pod: &Pod| {
        let dig = pod.on_network("dig @127.0.0.1 +noedns +ignore SRV");
        !dig.arg(ns.fqdn("mesh")).run().contains(" tc ")
    };
    assert!(fits_udp(&full_mesh(&ns, 3)[0]));
    let [logs] = transcripts("docs/mesh.md");
    manual::follow(&ns, &logs);

    ns.kubectl("scale deployment/mesh --replicas 10").run();
    let pods = full_mesh(&ns, 10);
    eventually("the answer outgrows UDP", || {
        ensure(!fits_udp(&pods[0]), "it fits")
    });

    ns.kubectl("scale deployment/mesh --replicas 3").run();
    for pod in full_mesh(&ns, 3) {
        eventually_eq("the others are unlisted", 3, || {
            Ok(pod.dig(&format!("SRV {}", ns.fqdn("mesh")))?.len())
        });
    }
}

#[test]
fn the_same_pods_do_not_mesh_without_the_sidecar() {
    let ns = Namespace::new("no-mesh");
    ns.apply(deployment(&ns).edit("replicas: 3", "replicas: 0").text());
    let plain = json!({"initContainers": null, "dnsConfig": null, "dnsPolicy": "ClusterFirst"});
    let patch = json!({"spec": {"replicas": 3, "template": {"spec": plain}}});
    ns.kubectl("patch deployment/mesh --type merge --patch")
        .arg(patch.to_string())
        .run();

    // Cluster DNS lists the pods by address, and a node turns away whoever calls it by a name that is not its own.
    let pods = ns.ready_pods("app=mesh", 3);
    for pod in &pods {
        eventually("the node has tried each peer twice", || {
            let log = lab_log("dns");
            let tries = |peer: &Pod| {
                let question =
                    format!("\"A IN {}.{}. ", peer.ip.replace('.', "-"), ns.fqdn("mesh"));
                let client = format!(" {}:", pod.ip);
                log.lines()
                    .filter(|line| line.contains(&client) && line.contains(&question))
                    .count()
            };
            ensure(
                pods.iter().all(|peer| tries(peer) >= 2),
                "cluster DNS has not seen that",
            )
        });
    }
    for pod in &pods {
        assert_eq!(links(pod), BTreeSet::new());
    }
}

#[test]
fn a_stateful_set_meshes_and_takes_back_a_replaced_pod() {
    let ns = Namespace::new("stateful-mesh");
    ns.apply(prepare(&ns, "erlang/statefulset.yaml").text());
    let before = full_mesh(&ns, 3);
    assert!(
        before[0]
            .metric("podnamed_queries_total{rcode=\"NOERROR\",source=\"zone\"")
            .unwrap()
            > 0.0
    );

    ns.kubectl("delete pod mesh-1").run();
    assert_ne!(full_mesh(&ns, 3)[1].ip, before[1].ip);
}
