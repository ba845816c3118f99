//! A Redis cluster that announces pod names.

use std::collections::BTreeSet;

use super::follow;
use crate::harness::*;

/// Their slots fall in the three thirds of the range, so every node holds one.
const KEYS: [&str; 3] = ["a", "b", "c"];

pub fn cluster(ns: &Namespace) -> Vec<Pod> {
    follow(ns, "redis");
    ns.kubectl("wait --for=condition=Complete --timeout=300s job/redis-create")
        .run();
    ns.ready_pods("app=redis", 3)
}

/// Stores a value on each node from a container of `client`, entering by one of them.
pub fn assert_redirects_are_followed(client: &Pod, container: &str, ns: &Namespace, nodes: &[Pod]) {
    let name = |pod: &Pod| format!("{}.{}", pod.name, ns.fqdn("redis"));
    let cli = |words: String| {
        let cli = client.exec(container, "redis-cli -h").arg(name(&nodes[0]));
        cli.args(&words).try_run()
    };
    let others = BTreeSet::from_iter(nodes[1..].iter().map(|pod| name(pod) + ":6379"));
    eventually_eq("the redirects name the other pods", others, || {
        let replies = KEYS.map(|key| cli(format!("get {key}")));
        let replies = replies.into_iter().collect::<Result<Vec<_>, _>>()?;
        let moved = replies.iter().filter(|reply| reply.starts_with("MOVED"));
        let targets = moved.filter_map(|reply| reply.split_whitespace().last());
        Ok(BTreeSet::from_iter(targets.map(str::to_owned)))
    });
    for key in KEYS {
        eventually_eq("the value is stored", "OK\n", || {
            cli(format!("-c set {key} 1"))
        });
    }
}

#[test]
fn a_client_follows_redirects_to_pod_names() {
    let ns = Namespace::new("redis");
    let nodes = cluster(&ns);
    assert_redirects_are_followed(&nodes[0], "redis", &ns, &nodes);
}
