//! One install and one label, as in docs/fleet.md. `tests/cluster/run` gives this a cluster of its
//! own with both families, once with MutatingAdmissionPolicy and once without.

use std::collections::BTreeSet;

use serde_json::json;

use super::items;
use crate::common::transcript::transcripts;
use crate::harness::*;
use crate::inject::web;
use crate::manual;

#[test]
fn one_install_and_one_label_give_a_new_namespace_its_pod_names() {
    let [install, deploy] = transcripts("docs/fleet.md");
    let example = Namespace::new("fleet");
    manual::follow(&example, &install);
    super::injection::await_sidecars(&example, "");
    manual::follow(&example, &deploy);

    let notes = helm("get notes podnamed -n podnamed").run();
    let method = match kubectl("version -o json").json()["serverVersion"]["minor"].as_str() {
        Some("34") => "policy",
        Some("29") => "webhook",
        other => panic!("say here what 1.{other:?} has"),
    };
    assert!(notes.contains(&format!("added by a {method}")), "{notes}");

    let shop = Namespace::new("shop");
    kubectl(&format!("label namespace {shop} podnamed/inject=true")).run();
    super::injection::await_sidecars(&shop, "");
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
}
