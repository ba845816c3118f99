//! The node DaemonSet, with the recipe for a host process.

use super::Release;
use crate::harness::*;

const HEKETI: &str = "apiVersion: v1
kind: Namespace
metadata: {name: heketi}
---
apiVersion: v1
kind: Service
metadata: {name: heketi, namespace: heketi}
spec: {ports: [{port: 8080}]}";

#[test]
fn a_pod_on_the_hosts_network_resolves_a_service_by_a_watch_or_the_relay() {
    let ns = Namespace::with_pod_security("node", "privileged");
    kubectl("apply -f -").stdin(HEKETI).run();
    let heketi = kubectl("-n heketi get service heketi -o jsonpath={.spec.clusterIP}").run();
    let name = "heketi.heketi.svc.cluster.local";

    let recipe = project_file("manifests/recipes/host-process.yaml");
    ns.apply(&recipe.replace("busybox:1.37", &image("glibc", &["/usr/bin/getent"])));
    let controller = &ns.ready_pods("app=controller", 1)[0];
    let resolve = |name| {
        let found = controller.exec("controller", "getent hosts").arg(name);
        let found = found.try_run()?;
        Ok(found.split_whitespace().next().unwrap().to_owned())
    };
    resolve(name).unwrap_err();

    // The lab's DNS has port 53 of the node's address, and other tests have port 9153 on loopback.
    let node = "enabled: true, listen: [127.0.0.153, '$(NODE_IP):5300'], adminPort: 9154";
    let release = Release::install(&ns, &format!("node: {{{node}}}"));
    ns.ready_pods("app.kubernetes.io/component=node", 2);
    eventually_eq("the Service resolves", heketi.as_str(), || resolve(name));
    assert_eq!(resolve("www.example.test").unwrap(), "192.0.2.1");
    // The DaemonSet's own pods have their nodes' addresses.
    ns.apply(
        "{apiVersion: v1, kind: Service, metadata: {name: agents},
          spec: {clusterIP: None, selector: {app.kubernetes.io/component: node}}}",
    );
    assert_each_node_answers(&ns, name, &heketi);

    release.upgrade(&format!(
        "shared: {{enabled: true, replicas: 1, drainSeconds: 0}}\n\
         node: {{{node}, settings: {{watch-from: '{}'}}}}",
        release.relay()
    ));
    ns.rollout(&format!("daemonset/{}", release.name("node")));
    assert_each_node_answers(&ns, name, &heketi);
    let tier = &ns.ready_pods("app.kubernetes.io/component=shared", 1)[0];
    eventually_eq("both nodes follow the tier", 2.0, || {
        tier.metric("podnamed_relay_subscribers")
    });
    let pods = ns.kubectl("get pods -o json -l app.kubernetes.io/component=node");
    assert!(!pods.run().contains("kube-root-ca.crt"));
}

fn assert_each_node_answers(ns: &Namespace, name: &str, address: &str) {
    for node in [NODE_IP, SECOND_NODE_IP] {
        let ask = |name: &str| dig(&format!("@{node} -p 5300 {name}"));
        eventually_eq("it knows its node", [node], || {
            ask(&ns.fqdn("same.node.agents"))
        });
        eventually_eq("the node's address answers", [address], || ask(name));
        let metrics = http_get(&format!("http://{node}:9154/metrics")).unwrap();
        assert!(metrics.contains(r#"source="zone""#), "{metrics}");
    }
}
