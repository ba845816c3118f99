//! The API's objects, checked and cut down on arrival.

use std::sync::Arc;

use hickory_proto::rr::Name;
use serde_json::Value;
use tracing::warn;

use super::schema::{
    self, ENDPOINT_NAMES, EndpointSlice, MESH, PUBLISH_UNREADY, SHARE, Service, ServiceSpec, Text,
    UNREADY_NAMES,
};
use crate::config::parse;
use crate::dns::zone::{EndpointNames, Id, Kind, Port, Ports, Slice, Spec, is_label};

/// As in Kubernetes.
const MAX_SLICE_NAME: usize = 253;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resource {
    Services,
    EndpointSlices,
}

/// The new state of one object. `None` if it is gone, or of no use to any Service.
#[derive(Clone, Debug, PartialEq)]
pub enum Update {
    Service(Id, Option<Arc<Spec>>),
    /// With the Service that the slice belongs to.
    Slice(Id, Option<(Id, Arc<Slice>)>),
}

impl Resource {
    pub fn deletion(self, id: Id) -> Update {
        match self {
            Self::Services => Update::Service(id, None),
            Self::EndpointSlices => Update::Slice(id, None),
        }
    }
}

pub(super) fn service(
    Service { metadata, spec }: Service,
    namespace: &str,
) -> Result<Update, String> {
    let id = metadata.id(namespace);
    require_label("name", id.name())?;
    require_label("namespace", id.namespace())?;
    let annotations = metadata.annotations.unwrap_or_default();
    // It is short for two other annotations, and only those reach the relay and the state file.
    let is_mesh = annotation(&id, MESH, annotations.mesh, parse::switch) == Some(true);
    let spec = Spec {
        kind: kind(&spec)?,
        ipv6_first: spec.ip_families.first().is_some_and(|it| &**it == "IPv6"),
        ports: ports(&id, &spec.ports),
        publish_not_ready_addresses: spec.publish_not_ready_addresses.unwrap_or(false),
        publish_unready: annotation(
            &id,
            PUBLISH_UNREADY,
            annotations.publish_unready,
            parse::switch,
        )
        .or(is_mesh.then_some(true)),
        unready_names: annotation(&id, UNREADY_NAMES, annotations.unready_names, parse::switch),
        endpoint_names: annotation(&id, ENDPOINT_NAMES, annotations.endpoint_names, str::parse)
            .or(is_mesh.then_some(EndpointNames::Pod)),
        share: annotation(&id, SHARE, annotations.share, str::parse),
    };
    Ok(Update::Service(id, Some(Arc::new(spec))))
}

fn require_label(field: &str, text: &str) -> Result<(), String> {
    match is_label(text) {
        true => Ok(()),
        false => Err(format!(
            "its {field} must be up to 63 lower-case letters, digits and `-`"
        )),
    }
}

fn kind(spec: &ServiceSpec) -> Result<Kind, String> {
    if spec.r#type.as_deref() == Some("ExternalName") {
        let target = spec
            .external_name
            .as_deref()
            .ok_or("it has no spec.externalName")?;
        return match target.parse() {
            Ok(address) => Ok(Kind::ExternalAddress(address)),
            Err(_) => parse::name(target).map(|name: Name| Kind::ExternalName(name.into())),
        };
    }
    let listed = Some(&*spec.cluster_ips).filter(|listed| !listed.is_empty());
    match listed.unwrap_or(spec.cluster_ip.as_slice()) {
        [] => Err("it has no spec.clusterIP; give it an address, or None".into()),
        [first, ..] if &**first == "None" => Ok(Kind::Headless),
        addresses => {
            let parse = |Text(text): &Text| {
                text.parse()
                    .map_err(|_| format!("the cluster IP {text:?} is not an IP address"))
            };
            addresses
                .iter()
                .map(parse)
                .collect::<Result<_, _>>()
                .map(Kind::ClusterIp)
        }
    }
}

fn annotation<T>(
    service: &Id,
    key: &str,
    value: Option<Value>,
    parse: fn(&str) -> Result<T, String>,
) -> Option<T> {
    let value = value?;
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    parse(&text)
        .inspect_err(
            |fix| warn!(%service, annotation = key, value = text, fix, "ignoring an annotation"),
        )
        .ok()
}

/// A port without a number stands for all ports, which no SRV record can say. The API server does
/// not check the numbers in a slice.
fn ports(object: &Id, ports: &[schema::Port]) -> Ports {
    let mut numbers = ports.iter().filter_map(|port| port.port);
    if let Some(port) = numbers.find(|&number| u16::try_from(number).is_err()) {
        warn!(%object, port, "ignoring a port that is not between 0 and 65535");
    }
    let usable = ports.iter().filter_map(|port| {
        Some(Port {
            number: port.port?.try_into().ok()?,
            name: port.name.as_deref().unwrap_or_default(),
            protocol: port.protocol.as_deref().unwrap_or("TCP"),
        })
    });
    usable.collect()
}

pub(super) fn slice(slice: EndpointSlice, namespace: &str) -> Result<Update, String> {
    let id = slice.metadata.id(namespace);
    require_label("namespace", id.namespace())?;
    if id.name().len() > MAX_SLICE_NAME {
        return Err(format!("its name is over {MAX_SLICE_NAME} bytes"));
    }
    let service = slice.metadata.labels.and_then(|labels| labels.service);
    let has_addresses = slice.address_type.as_deref() != Some("FQDN");
    let Some(service) = service.filter(|name| has_addresses && is_label(name)) else {
        return Ok(Update::Slice(id, None));
    };
    if let Some(value) = slice.endpoints.skipped {
        warn!(slice = %id, value, "ignoring an endpoint's address or hostname that is not valid");
    }
    let service = Id::new(id.namespace(), &service);
    let slice = Arc::new(slice.endpoints.rows.finish(ports(&id, &slice.ports)));
    Ok(Update::Slice(id, Some((service, slice))))
}
