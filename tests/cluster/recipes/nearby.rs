//! `same.node` and `same.zone`. Each of the lab's nodes is a zone of its own.

use std::collections::BTreeSet;

use super::follow;
use crate::harness::*;

/// Waits until the last answers that the client has logged came from these servers, and no others.
#[track_caller]
fn assert_reaches<'a>(client: &Pod, servers: impl Iterator<Item = &'a Pod>) {
    const ANSWERS: usize = 6;
    let names = BTreeSet::from_iter(servers.map(|pod| pod.name.as_str()));
    eventually(&format!("{} reaches only {names:?}", client.name), || {
        let log = client.logs("client");
        let last = log.lines().rev().take_while(|line| names.contains(line));
        ensure(last.count() >= ANSWERS, &log)
    });
}

#[test]
fn a_client_reaches_the_agent_on_its_node_or_else_another() {
    let ns = Namespace::new("same-node");
    follow(&ns, "same-node");
    let agents = ns.ready_pods("app=agent", 2);
    let clients = ns.ready_pods("app=agent-client", 2);
    assert_ne!(clients[0].node, clients[1].node);
    for client in &clients {
        assert_reaches(client, agents.iter().filter(|it| it.node == client.node));
    }

    let selector =
        r#"{"spec": {"template": {"spec": {"nodeSelector": {"kubernetes.io/hostname": "lab"}}}}}"#;
    ns.kubectl("patch daemonset agent --patch")
        .arg(selector)
        .run();
    ns.rollout("daemonset/agent");
    let agents = ns.ready_pods("app=agent", 1);
    for client in &clients {
        assert_reaches(client, agents.iter());
    }
}

#[test]
fn a_client_stays_in_its_zone() {
    let ns = Namespace::new("same-zone");
    follow(&ns, "same-zone");
    let caches = ns.ready_pods("app=cache", 4);
    let clients = ns.ready_pods("app=cache-client", 2);
    assert_ne!(clients[0].node, clients[1].node);
    for client in &clients {
        let near = caches.iter().filter(|it| it.node == client.node);
        let addresses = BTreeSet::from_iter(near.clone().map(|pod| pod.ip.clone()));
        eventually_eq(
            "the zone's pods are listed",
            Vec::from_iter(addresses),
            || client.dig(&ns.fqdn("same.zone.cache")),
        );
        assert_reaches(client, near);
    }
}
