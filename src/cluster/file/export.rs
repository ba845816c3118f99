//! Slim objects back to the API's JSON, which `objects` reads to the same values. Lists are
//! written item by item, since a tree of the largest slice would take a hundred megabytes.

use std::net::IpAddr;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value, json};

use crate::cluster::objects::Update;
use crate::cluster::schema::{
    ENDPOINT_NAMES, PUBLISH_UNREADY, SERVICE_LABEL, SHARE, UNREADY_NAMES,
};
use crate::dns::zone::{Id, Kind, Ports, Row, Slice, Spec};

/// The most that Kubernetes allows one endpoint.
const MAX_ADDRESSES: usize = 100;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Object<'a> {
    api_version: &'static str,
    kind: &'static str,
    metadata: Value,
    #[serde(flatten)]
    content: Content<'a>,
}

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Content<'a> {
    Service {
        spec: ServiceSpec<'a>,
    },
    Slice {
        address_type: &'static str,
        #[serde(serialize_with = "each_port")]
        ports: &'a Ports,
        #[serde(serialize_with = "each_endpoint")]
        endpoints: &'a Slice,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ServiceSpec<'a> {
    #[serde(flatten)]
    kind: Value,
    ip_families: [&'static str; 1],
    #[serde(serialize_with = "each_port")]
    ports: &'a Ports,
    publish_not_ready_addresses: bool,
}

#[derive(Serialize)]
struct Port<'a> {
    name: &'a str,
    protocol: String,
    port: u16,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Endpoint<'a> {
    addresses: Vec<IpAddr>,
    conditions: Conditions,
    #[serde(skip_serializing_if = "Option::is_none")]
    hostname: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_name: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    target_ref: Option<Reference<'a>>,
}

#[derive(Serialize)]
struct Conditions {
    ready: bool,
}

#[derive(Serialize)]
struct Reference<'a> {
    kind: &'static str,
    name: &'a str,
}

/// `None` for an object that is gone.
pub fn object(update: &Update) -> Option<Object<'_>> {
    match update {
        Update::Service(id, spec) => Some(service(id, spec.as_ref()?)),
        Update::Slice(id, owned) => owned.as_ref().map(|(owner, rows)| slice(id, owner, rows)),
    }
}

pub fn service<'a>(id: &Id, spec: &'a Spec) -> Object<'a> {
    let kind = match &spec.kind {
        Kind::Headless => json!({"clusterIPs": ["None"]}),
        Kind::ClusterIp(addresses) => json!({"clusterIPs": addresses}),
        Kind::ExternalName(name) => {
            json!({"type": "ExternalName", "externalName": name.to_ascii()})
        }
        Kind::ExternalAddress(address) => json!({"type": "ExternalName", "externalName": address}),
    };
    let switch = |on: bool| if on { "true" } else { "false" };
    let annotations = [
        (PUBLISH_UNREADY, spec.publish_unready.map(switch)),
        (UNREADY_NAMES, spec.unready_names.map(switch)),
        (ENDPOINT_NAMES, spec.endpoint_names.map(|it| it.as_str())),
        (SHARE, spec.share.as_ref().map(|it| it.as_str())),
    ];
    let annotations: Map<_, _> = (annotations.into_iter())
        .filter_map(|(key, value)| Some((key.into(), value?.into())))
        .collect();
    let spec = ServiceSpec {
        kind,
        ip_families: [family(spec.ipv6_first)],
        ports: &spec.ports,
        publish_not_ready_addresses: spec.publish_not_ready_addresses,
    };
    Object {
        api_version: "v1",
        kind: "Service",
        metadata: json!({"name": id.name(), "namespace": id.namespace(), "annotations": annotations}),
        content: Content::Service { spec },
    }
}

pub fn slice<'a>(id: &Id, owner: &Id, slice: &'a Slice) -> Object<'a> {
    Object {
        api_version: "discovery.k8s.io/v1",
        kind: "EndpointSlice",
        metadata: json!({"name": id.name(), "namespace": id.namespace(), "labels": {SERVICE_LABEL: owner.name()}}),
        content: Content::Slice {
            address_type: family(slice.addresses().any(|address| address.is_ipv6())),
            ports: &slice.ports,
            endpoints: slice,
        },
    }
}

fn family(ipv6: bool) -> &'static str {
    if ipv6 { "IPv6" } else { "IPv4" }
}

fn each_endpoint<S: Serializer>(slice: &Slice, json: S) -> Result<S::Ok, S::Error> {
    let mut rows = slice.rows().peekable();
    json.collect_seq(std::iter::from_fn(|| {
        let row = rows.next()?;
        let mut addresses = vec![row.address];
        let address = row.address;
        while addresses.len() < MAX_ADDRESSES
            && let Some(same) = rows.next_if(|&next| Row { address, ..next } == row)
        {
            addresses.push(same.address);
        }
        Some(Endpoint {
            addresses,
            conditions: Conditions { ready: row.ready },
            hostname: row.hostname,
            node_name: row.node,
            zone: row.zone,
            target_ref: row.pod.map(|name| Reference { kind: "Pod", name }),
        })
    }))
}

fn each_port<S: Serializer>(ports: &Ports, json: S) -> Result<S::Ok, S::Error> {
    json.collect_seq(ports.iter().map(|port| Port {
        name: port.name,
        protocol: port.protocol.to_ascii_uppercase(),
        port: port.number,
    }))
}
