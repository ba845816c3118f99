//! Prometheus's `dns_sd_configs`.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{follow, web_servers};
use crate::harness::*;

#[test]
fn prometheus_scrapes_each_pod_under_its_name() {
    let ns = Namespace::new("discovery");
    follow(&ns, "prometheus");
    let prometheus = &ns.ready_pods("app=prometheus", 1)[0];
    for replicas in [2, 1] {
        let pods = web_servers(&ns, replicas);
        let names = BTreeSet::from_iter(pods.into_iter().map(|pod| pod.name));
        eventually_eq("the pods that are scraped", names, || {
            let url = format!("http://{}:9090/api/v1/query?query=answer", prometheus.ip);
            let reply: Value = serde_json::from_str(&http_get(&url)?).unwrap();
            let series = reply["data"]["result"].as_array().unwrap().iter();
            let pods = series.map(|it| it["metric"]["pod"].as_str().unwrap().to_owned());
            Ok(BTreeSet::from_iter(pods))
        });
    }
}
