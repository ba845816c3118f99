//! One install and one label, as in docs/fleet.md. `tests/cluster/run` gives this a cluster of its
//! own with both families, and the oldest Kubernetes that the sidecar runs on.

use std::collections::BTreeSet;

use serde_json::json;

use super::injection::{ASKS, admit, await_sidecars, has_sidecar, pod};
use super::{CHART, items};
use crate::common::transcript::transcripts;
use crate::harness::*;
use crate::inject::web;
use crate::manual;

#[test]
fn one_install_and_one_label_give_a_new_namespace_its_pod_names() {
    let [install, deploy] = transcripts("docs/fleet.md");
    let example = Namespace::new("fleet");
    manual::follow(&example, &install);
    await_sidecars(&example, "");
    manual::follow(&example, &deploy);

    let plain = Namespace::with_pod_security("plain", "privileged");
    let gets_it = |labels| admit(&plain, &pod(labels, "", "")).map(|it| has_sidecar(&it.0));
    assert_eq!([gets_it(ASKS), gets_it("")], [Ok(true), Ok(false)]);

    plain.apply(&web(1, ""));
    eventually("status knows the chart's webhook", || {
        let status = podnamed("status -n").arg(&plain.name).output();
        let foresees = status
            .stdout
            .contains("with the namespace's label, a new pod would get it");
        ensure(foresees && status.stderr.is_empty(), format!("{status:?}"))
    });

    let shop = Namespace::new("shop");
    kubectl(&format!("label namespace {shop} podnamed/inject=true")).run();
    await_sidecars(&shop, "");
    let on_each_node = "affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}]}}";
    let both = "clusterIP: None, ipFamilyPolicy: RequireDualStack";
    shop.apply(&web(2, on_each_node).replace("clusterIP: None", both));
    let pods = shop.ready_pods("app=web", 2);
    assert_ne!(pods[0].node, pods[1].node);

    for (pod, peer) in [(&pods[0], &pods[1]), (&pods[1], &pods[0])] {
        let addresses = shop.kubectl("get pod -o jsonpath={.status.podIPs[*].ip}");
        let addresses = addresses.arg(&peer.name).run();
        let addresses = BTreeSet::from_iter(addresses.split(' ').map(String::from));
        assert_eq!(addresses.len(), 2);
        eventually_eq("the peer has both its addresses", addresses, || {
            let lookup = pod.exec("app", &format!("getent ahosts {}.web", peer.name));
            let found = lookup.try_run()?;
            let first_word = |line: &str| line.split(' ').next().unwrap().to_owned();
            Ok(BTreeSet::from_iter(found.lines().map(first_word)))
        });
    }
    assert_eq!(shop.kubectl("get roles,rolebindings -o name").run(), "");

    let dns = "--reuse-values --set shared.clusterIP=$(kubectl get service podnamed-shared -n podnamed -o jsonpath={.spec.clusterIP})";
    example
        .shell(&format!(
            "helm upgrade podnamed {CHART} -n podnamed --wait {dns}"
        ))
        .unwrap();
    let service = kubectl("get service podnamed-shared -n podnamed -o json");
    let service = service.json()["spec"].take();
    assert_eq!(service["ipFamilies"], json!(["IPv4", "IPv6"]));
    let name = shop.fqdn(&format!("{}.web", pods[1].name));
    for address in items(&service["clusterIPs"]) {
        eventually_eq("the tier answers", [pods[1].ip.as_str()], || {
            pods[0]
                .on_network("dig +short +tries=1")
                .args(&format!("@{} {name}", address.as_str().unwrap()))
                .try_run()
                .map(|text| Vec::from_iter(text.lines().map(String::from)))
        });
    }

    // The image breaks, and the manual's two commands bring the pods back.
    let broken = "--reuse-values --set jobs.check=false,image=localhost/absent:1";
    let chart = format!("upgrade podnamed {CHART} -n podnamed {broken}");
    helm(&chart).run();
    let webhook = "set image deployment/podnamed-webhook -n podnamed";
    kubectl(webhook)
        .arg(concat!("webhook=podnamed:", env!("CARGO_PKG_VERSION")))
        .run();
    await_sidecars(&example, "localhost/absent:1");
    kubectl("rollout status deployment/podnamed-webhook -n podnamed").run();
    example.kubectl("scale deployment/web --replicas 3").run();
    eventually_eq("a pod is stuck", 3, || {
        Ok(example.pods("podnamed/injected").len())
    });
    let page = project_file("docs/upgrading.md");
    let commands = page.lines().filter(|it| it.starts_with("kubectl delete"));
    let commands = Vec::from_iter(commands.filter(|it| !it.contains("role")));
    let [stop, replace] = commands[..] else {
        panic!("the page has other commands: {commands:?}");
    };
    example.shell(stop).unwrap();
    eventually_eq("injection has stopped", false, || gets_it(ASKS));
    example.shell(replace).unwrap();
    example.ready_pods("app=web", 3);
    assert_eq!(example.pods("podnamed/injected").len(), 2);
}
