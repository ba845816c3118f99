//! A Service, cut down to what the records need.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::sync::Arc;

use hickory_proto::rr::Name;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Ports, is_label};

/// The namespace and name of an object. A clone is one pointer.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(Arc<(Box<str>, Box<str>)>);

impl Id {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(Arc::new((namespace.into(), name.into())))
    }

    pub fn namespace(&self) -> &str {
        &self.0.0
    }

    pub fn name(&self) -> &str {
        &self.0.1
    }
}

impl FromStr for Id {
    type Err = String;

    /// A Service, as `NAMESPACE/NAME`.
    fn from_str(text: &str) -> Result<Self, String> {
        (text.split_once('/'))
            .filter(|(namespace, name)| is_label(namespace) && is_label(name))
            .map(|(namespace, name)| Self::new(namespace, name))
            .ok_or_else(|| "write a Service as NAMESPACE/NAME, in lower case".into())
    }
}

impl Serialize for Id {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.serialize_str(&[self.namespace(), self.name()].join("/"))
    }
}

impl<'de> Deserialize<'de> for Id {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        String::deserialize(json)?
            .parse()
            .map_err(de::Error::custom)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}/{}",
            self.namespace().escape_debug(),
            self.name().escape_debug()
        )
    }
}

#[derive(Debug, PartialEq)]
pub struct Spec {
    pub kind: Kind,
    pub ports: Ports,
    pub ipv6_first: bool,
    pub publish_not_ready_addresses: bool,
    /// From the annotation `podnamed/publish-unready`, or else `podnamed/mesh`.
    pub publish_unready: Option<bool>,
    /// From the annotation `podnamed/unready-names`.
    pub unready_names: Option<bool>,
    /// From the annotation `podnamed/endpoint-names`, or else `podnamed/mesh`.
    pub endpoint_names: Option<EndpointNames>,
    pub share: Option<Share>,
}

/// The annotation `podnamed/share`: the other namespaces to which a relay may give a Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Share(Box<str>);

impl Share {
    pub fn includes(&self, namespace: &str) -> bool {
        self.0.split(',').any(|it| it == "*" || it == namespace)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let items = text.split([',', ' ', '\t', '\r', '\n']);
        let items = Vec::from_iter(items.filter(|it| !it.is_empty()));
        match items.iter().all(|it| *it == "*" || is_label(it)) {
            true => Ok(Self(items.join(",").into())),
            false => Err("list namespaces with commas between them, or write * for all".into()),
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Kind {
    ClusterIp(Box<[IpAddr]>),
    Headless,
    ExternalName(Box<Name>),
    /// An ExternalName that is an IP address, which CoreDNS answers as one.
    ExternalAddress(IpAddr),
}

/// What an endpoint without a hostname is called in SRV and PTR records.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EndpointNames {
    Ip,
    Pod,
}

impl EndpointNames {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ip => "ip",
            Self::Pod => "pod",
        }
    }
}

impl FromStr for EndpointNames {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = [Self::Ip, Self::Pod]
            .into_iter()
            .find(|names| names.as_str() == text);
        known.ok_or_else(|| "use ip or pod".into())
    }
}

/// Some Services, as `--publish-unready` names them. `None` stands for any.
#[derive(Clone, Debug)]
pub struct ServicePattern {
    namespace: Option<Box<str>>,
    name: Option<Box<str>>,
}

impl ServicePattern {
    pub fn matches(&self, service: &Id) -> bool {
        let fits = |part: &Option<Box<str>>, text| part.as_deref().is_none_or(|part| part == text);
        fits(&self.namespace, service.namespace()) && fits(&self.name, service.name())
    }
}

impl FromStr for ServicePattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let part = |text: &str| match text {
            "*" => Ok(None),
            text if is_label(text) => Ok(Some(text.into())),
            _ => Err("write a Service as NAME or NAMESPACE/NAME, in lower case, or * for all"),
        };
        let (namespace, name) = text.split_once('/').unwrap_or(("*", text));
        Ok(Self {
            namespace: part(namespace)?,
            name: part(name)?,
        })
    }
}
