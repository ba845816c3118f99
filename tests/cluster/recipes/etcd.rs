//! etcd by `--discovery-srv`.

use std::collections::BTreeSet;

use super::follow;
use crate::harness::*;

#[test]
fn three_members_of_a_deployment_form_one_cluster() {
    let ns = Namespace::new("etcd");
    follow(&ns, "etcd");
    let pods = ns.ready_pods("app=etcd", 3);
    let etcdctl = |pod: &Pod, words: &str| {
        let etcdctl = pod.on_network("etcdctl --endpoints 127.0.0.1:2379");
        etcdctl.env("ETCDCTL_API", "3").args(words).try_run()
    };

    let url = |pod: &Pod| format!("https://{}.{}:2380", pod.name, ns.fqdn("etcd"));
    let peers = BTreeSet::from_iter(pods.iter().map(url));
    eventually("a value is stored", || etcdctl(&pods[0], "put key value"));
    for pod in &pods {
        eventually_eq("the members go by their pods' names", peers.clone(), || {
            let members = etcdctl(pod, "member list")?;
            let urls = members.lines().filter_map(|line| line.split(", ").nth(3));
            Ok(BTreeSet::from_iter(urls.map(str::to_owned)))
        });
        eventually_eq("each has the value", "key\nvalue\n", || {
            etcdctl(pod, "get key")
        });
    }
}
