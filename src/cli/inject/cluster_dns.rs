//! Asks the cluster that kubectl would for the address of its DNS.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::Value;

use crate::cli::{Error, block_on};
use crate::cluster::{Access, causes};
use crate::inject::tree::{list, text};

const API_TIMEOUT: Duration = Duration::from_secs(10);

/// The lists to look in, in turn: kube-dns and CoreDNS share a label, and OpenShift has its own place.
const CLUSTER_DNS_SERVICES: [&str; 2] = [
    "/api/v1/namespaces/kube-system/services?labelSelector=k8s-app%3Dkube-dns",
    "/api/v1/namespaces/openshift-dns/services?fieldSelector=metadata.name%3Ddns-default",
];

pub(super) fn find(kubeconfig: Option<PathBuf>, context: Option<&str>) -> Result<IpAddr, Error> {
    let found =
        block_on(async { Ok(tokio::time::timeout(API_TIMEOUT, ask(kubeconfig, context)).await) })?;
    let found = found.unwrap_or_else(|_| Err("the API server does not answer".into()));
    found.map_err(|why| Error::Usage(format!(
        "cannot learn the address of cluster DNS: {why}\npass it as --upstream (it is the nameserver \
         in any ordinary pod's /etc/resolv.conf), or use --wiring mount, which needs none"
    )))
}

async fn ask(kubeconfig: Option<PathBuf>, context: Option<&str>) -> Result<IpAddr, String> {
    let is_set = |variable| std::env::var_os(variable).is_some_and(|value| !value.is_empty());
    let in_home = std::env::home_dir().map(|home| home.join(".kube/config"));
    let in_home = in_home.filter(|path| !is_set("KUBECONFIG") && path.exists());
    let kubeconfig = kubeconfig.or(in_home);
    let is_in_pod = is_set("KUBERNETES_SERVICE_HOST") && context.is_none();
    if kubeconfig.is_none() && !is_set("KUBECONFIG") && !is_in_pod {
        return Err("there is no kubeconfig".into());
    }
    let access = Access::in_context(kubeconfig.as_deref(), context).await;
    let Access { client, server, .. } = access.map_err(|error| error.0)?;
    for path in CLUSTER_DNS_SERVICES {
        let request = hyper::Request::get(path).body(Vec::new());
        let request = request.map_err(|error| error.to_string())?;
        let services = client.request(request).await.map_err(|error| match error {
            kube::Error::Api(status) => format!("{server} says: {}", status.message),
            other => format!("{server}: {}", causes(&other)),
        })?;
        if let Some(address) = among(&services) {
            return Ok(address);
        }
    }
    Err(format!("{server} has no Service that is clearly its DNS"))
}

/// The label is also on Services for metrics and for a node-local cache, so the name decides among several.
fn among(services: &Value) -> Option<IpAddr> {
    let serving = list(services, "/items").iter().filter_map(|service| {
        (list(service, "/spec/ports").iter()).find(|port| port["port"] == 53)?;
        let address = text(service, "/spec/clusterIP")?.parse().ok()?;
        Some((text(service, "/metadata/name")?, address))
    });
    match &Vec::from_iter(serving)[..] {
        [(_, only)] => Some(*only),
        several => Some(several.iter().find(|(name, _)| *name == "kube-dns")?.1),
    }
}
