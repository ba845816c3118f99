//! nginx with `resolver`.

use std::collections::BTreeSet;

use super::{follow, web_servers};
use crate::harness::*;

#[test]
fn nginx_reaches_each_pod_by_name_and_follows_the_service() {
    let ns = Namespace::new("nginx");
    follow(&ns, "nginx");
    let nginx = &ns.ready_pods("app=nginx", 1)[0];
    let get = |path: &str| {
        let page = http_get(&format!("http://{}:8080{path}", nginx.ip))?;
        Ok(page.trim().to_owned())
    };
    for replicas in [1, 2] {
        let pods = web_servers(&ns, replicas);
        for pod in &pods {
            eventually_eq("the named pod answers", pod.name.as_str(), || {
                get(&format!("/pods/{}/", pod.name))
            });
        }
        let names = BTreeSet::from_iter(pods.into_iter().map(|pod| pod.name));
        eventually_eq("every pod gets a share", names, || {
            (0..8).map(|_| get("/")).collect::<Result<BTreeSet<_>, _>>()
        });
    }
}
