//! The pod's `dnsPolicy` and `dnsConfig`, and the upstreams that follow from them.

use std::net::IpAddr;

use indexmap::IndexSet;
use serde_json::{Value, json};

use super::options::{Options, Wiring};
use super::outcome::{Notes, Refusal};
use super::sidecar;
use super::tree::{append, entry, list, remove_items};
use super::undo::{DNS_CONFIG, DNS_POLICY, NAMESERVERS, OPTIONS, SEARCHES};
use super::workload::Workload;
use crate::config::{ResolvConf, parse};

/// The API server's limits on a search list.
const MAX_SEARCHES: usize = 32;
const MAX_SEARCH_CHARACTERS: usize = 2048;

/// What the sidecar must be told, given the pod's DNS fields.
pub(super) struct Forwarding {
    pub upstreams: Option<String>,
    pub bypasses_cluster_dns: bool,
    /// The namespace that the search list was written for.
    pub only_namespace: Option<String>,
}

/// Edits the DNS fields.
pub(super) fn wire(
    workload: &Workload,
    template: &mut Value,
    options: &Options,
    notes: &mut Notes,
) -> Result<Forwarding, Refusal> {
    let (own_servers, own_searches) = (own_nameservers(template)?, strings(template, SEARCHES));
    let has_policy_none = template["spec"]["dnsPolicy"] == "None";
    let given = options.variable(sidecar::UPSTREAM);
    let given = given.map(|all| Vec::from_iter(all.split(',').map(String::from)));
    if has_policy_none && own_servers.is_empty() {
        let reason =
            "it has dnsPolicy: None but no nameserver; list one in dnsConfig, or drop the policy";
        return Err(reason.to_owned().into());
    }
    // A pod that has dropped the cluster's search list has no use for its DNS.
    let has_outside_servers = match template["spec"]["dnsPolicy"].as_str() {
        Some("None") => !own_searches
            .iter()
            .any(|it| it.contains("svc.") || it.contains(&options.cluster_domain)),
        Some("Default") => given.is_none(),
        _ => false,
    };
    if has_policy_none && given.is_some() {
        notes.add(format!(
            "{workload} has dnsPolicy: None, so it keeps its search list, and its nameservers ({}) \
             are the upstreams, in place of --upstream",
            own_servers.join(", ")
        ));
    }

    let replaces_kubelet = options.wiring == Wiring::DnsConfig && !has_policy_none;
    let searches = match replaces_kubelet {
        // The kubelet's order: the cluster's, the node's, the pod's.
        true => [
            cluster_searches(workload, options)?,
            options.search.clone(),
            own_searches,
        ]
        .concat(),
        false => [own_searches, options.search.clone()].concat(),
    };
    let upstreams = match (options.wiring, has_policy_none) {
        (Wiring::Mount, true) => Vec::new(),
        (Wiring::Mount, false) => given.unwrap_or_default(),
        (Wiring::DnsConfig, true) => own_servers,
        (Wiring::DnsConfig, false) => {
            let found = options.cluster_dns.map(|it| vec![it.to_string()]);
            let cluster_dns = given.or(found).ok_or(Refusal::NoUpstream)?;
            note_assumptions(&cluster_dns, options, notes);
            [cluster_dns, own_servers].concat()
        }
    };

    if replaces_kubelet
        && list(template, OPTIONS)
            .iter()
            .all(|it| it["name"] != "ndots")
    {
        append(template, OPTIONS, json!({"name": "ndots", "value": "5"}));
    }
    if options.wiring == Wiring::DnsConfig {
        *entry(template, DNS_POLICY) = "None".into();
        let mut nameservers = vec!["127.0.0.1".to_owned()];
        if options.fallback_nameserver {
            nameservers.extend(fallbacks(&upstreams)?);
            remove_items(template, OPTIONS, |option| option["name"] == "rotate");
        }
        entry(template, DNS_CONFIG)["nameservers"] = nameservers.into();
    }
    if options.fallback_nameserver {
        notes.add(
            "with --fallback-nameserver, musl (Alpine) asks cluster DNS and podnamed at once and \
             takes the first reply, so the names that only podnamed has may not resolve",
        );
    }
    if searches != strings(template, SEARCHES) {
        *entry(template, SEARCHES) = within_limits(distinct(searches))?.into();
    }
    let upstreams = without_plain_after_tls(distinct(upstreams), notes);
    // Cluster DNS speaks no TLS, but a route may still lead to it.
    let is_tls = upstreams.first().is_some_and(|first| is_tls(first));
    let routes = options.variable("PODNAMED_ROUTE").unwrap_or_default();
    Ok(Forwarding {
        upstreams: (!upstreams.is_empty()).then(|| upstreams.join(",")),
        bypasses_cluster_dns: (has_outside_servers || is_tls)
            && !routes.contains(&options.cluster_domain),
        only_namespace: workload.pod_namespace.clone().filter(|_| replaces_kubelet),
    })
}

fn within_limits(searches: Vec<String>) -> Result<Vec<String>, String> {
    match searches.len() <= MAX_SEARCHES && searches.join(" ").len() <= MAX_SEARCH_CHARACTERS {
        true => Ok(searches),
        false => Err(format!(
            "its search list would pass Kubernetes' limit of {MAX_SEARCHES} domains and \
             {MAX_SEARCH_CHARACTERS} characters; drop some from --search or dnsConfig.searches"
        )),
    }
}

fn is_tls(upstream: &str) -> bool {
    parse::upstream(upstream).is_ok_and(|address| address.is_tls())
}

/// Whoever can block a TLS upstream must not get its queries in clear from the next one.
fn without_plain_after_tls(mut upstreams: Vec<String>, notes: &mut Notes) -> Vec<String> {
    let first_tls = upstreams.iter().position(|it| is_tls(it));
    let first_tls = first_tls.unwrap_or(upstreams.len());
    for plain in upstreams.extract_if(first_tls.., |it| !is_tls(it)) {
        notes.add(format!(
            "{plain} is left out of the upstreams, since it follows a tls:// one"
        ));
    }
    upstreams
}

/// The upstreams that a resolv.conf can name, as many as fit after the sidecar.
fn fallbacks(upstreams: &[String]) -> Result<Vec<String>, String> {
    let as_nameserver = |upstream: &String| {
        let address = upstream.strip_prefix("udp://").unwrap_or(upstream);
        let address = address.strip_prefix("tcp://").unwrap_or(address);
        let socket = parse::socket_address(address, parse::DNS_PORT).ok()?;
        (socket.port() == parse::DNS_PORT).then(|| socket.ip().to_string())
    };
    let mut nameservers = distinct(upstreams.iter().filter_map(as_nameserver).collect());
    nameservers.truncate(ResolvConf::MAX_NAMESERVERS - 1);
    if nameservers.is_empty() {
        return Err(format!(
            "--fallback-nameserver needs an upstream with plain DNS on port 53, and it has only {}; \
             add cluster DNS to --upstream, or use --wiring mount",
            upstreams.join(", ")
        ));
    }
    Ok(nameservers)
}

fn own_nameservers(template: &Value) -> Result<Vec<String>, String> {
    let check = |server: String| match server.parse::<IpAddr>() {
        Ok(address) if address.is_loopback() => Err(format!(
            "its nameserver {address} is inside the pod, where the sidecar needs port 53; take \
             that resolver out of the pod and of dnsConfig.nameservers"
        )),
        Ok(_) => Ok(server),
        Err(_) => Err(format!(
            "{server:?} in dnsConfig.nameservers must be an IP address"
        )),
    };
    strings(template, NAMESERVERS)
        .into_iter()
        .map(check)
        .collect()
}

fn cluster_searches(workload: &Workload, options: &Options) -> Result<Vec<String>, String> {
    let namespace = workload.pod_namespace.as_ref().ok_or(
        "its namespace is unknown, and --wiring dns-config needs it for the search list; set \
         metadata.namespace, pass -n, or use --wiring mount",
    )?;
    let domain = &options.cluster_domain;
    Ok(vec![
        format!("{namespace}.svc.{domain}"),
        format!("svc.{domain}"),
        domain.into(),
    ])
}

fn note_assumptions(upstreams: &[String], options: &Options, notes: &mut Notes) {
    let domain = &options.cluster_domain;
    notes.add(format!(
        "--wiring dns-config assumes that cluster DNS is at {} (--upstream) and that the cluster domain is \
         {domain} (--cluster-domain)",
        upstreams.join(", ")
    ));
    if options.search.is_empty() {
        notes.add(
            "--wiring dns-config drops the node's search domains: pass any that the pod needs with --search",
        );
    }
}

fn strings(template: &Value, pointer: &str) -> Vec<String> {
    list(template, pointer)
        .iter()
        .filter_map(Value::as_str)
        .map(String::from)
        .collect()
}

fn distinct(items: Vec<String>) -> Vec<String> {
    Vec::from_iter(IndexSet::<String>::from_iter(items))
}
