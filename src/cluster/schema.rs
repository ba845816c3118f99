//! The fields of the API's objects that podnamed reads. They borrow their text from the message.

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use serde::de::{Error as _, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::dns::zone::{Id, Row, SliceBuilder, is_label};

pub(super) const SERVICE_LABEL: &str = "kubernetes.io/service-name";
pub(super) const PUBLISH_UNREADY: &str = "podnamed/publish-unready";
pub(super) const UNREADY_NAMES: &str = "podnamed/unready-names";
pub(super) const ENDPOINT_NAMES: &str = "podnamed/endpoint-names";
pub(super) const MESH: &str = "podnamed/mesh";
pub const SHARE: &str = "podnamed/share";

/// More than the API server takes in any list of an object.
const MAX_ITEMS: usize = 100_000;
/// The API server takes 100,000 addresses in a slice. A file may hold a whole Service in one.
const MAX_ADDRESSES: usize = 250_000;

#[derive(Default, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub struct Metadata<'a> {
    pub name: Text<'a>,
    pub namespace: Option<Text<'a>>,
    pub labels: Option<Labels<'a>>,
    pub annotations: Option<Annotations>,
    /// A file may have anything here, so only [`Identity`] reads it from JSON.
    #[serde(skip)]
    pub resource_version: Option<Text<'a>>,
}

/// The least of any object, for when the rest is not wanted or cannot be read.
#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct Identity<'a> {
    pub metadata: Names<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct Names<'a> {
    name: Option<Text<'a>>,
    namespace: Option<Text<'a>>,
    resource_version: Option<Text<'a>>,
}

#[derive(Deserialize)]
pub(super) struct Page {
    pub metadata: ListMetadata,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListMetadata {
    pub resource_version: String,
    pub r#continue: Option<String>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
    pub message: String,
    #[serde(skip)]
    pub retry_after: Duration,
}

#[derive(Default, Deserialize)]
pub struct Labels<'a> {
    #[serde(borrow, rename = "kubernetes.io/service-name")]
    pub service: Option<Text<'a>>,
}

/// A YAML file may give `true` where the API has `"true"`.
#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "podnamed/publish-unready")]
    pub publish_unready: Option<Value>,
    #[serde(rename = "podnamed/unready-names")]
    pub unready_names: Option<Value>,
    #[serde(rename = "podnamed/endpoint-names")]
    pub endpoint_names: Option<Value>,
    #[serde(rename = "podnamed/mesh")]
    pub mesh: Option<Value>,
    #[serde(rename = "podnamed/share")]
    pub share: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct Service<'a> {
    pub metadata: Metadata<'a>,
    pub spec: ServiceSpec<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct ServiceSpec<'a> {
    pub r#type: Option<Text<'a>>,
    #[serde(rename = "clusterIP")]
    pub cluster_ip: Option<Text<'a>>,
    #[serde(default, rename = "clusterIPs")]
    pub cluster_ips: List<Text<'a>>,
    pub external_name: Option<Text<'a>>,
    #[serde(default)]
    pub ip_families: List<Text<'a>>,
    #[serde(default)]
    pub ports: List<Port<'a>>,
    pub publish_not_ready_addresses: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct Port<'a> {
    pub name: Option<Text<'a>>,
    pub protocol: Option<Text<'a>>,
    pub port: Option<i64>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct EndpointSlice<'a> {
    pub metadata: Metadata<'a>,
    pub address_type: Option<Text<'a>>,
    #[serde(default)]
    pub endpoints: Endpoints,
    #[serde(default)]
    pub ports: List<Port<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", bound = "'de: 'a")]
pub(super) struct Endpoint<'a> {
    #[serde(default)]
    pub addresses: List<Text<'a>>,
    pub conditions: Option<Conditions>,
    pub hostname: Option<Text<'a>>,
    pub node_name: Option<Text<'a>>,
    pub zone: Option<Text<'a>>,
    pub target_ref: Option<Reference<'a>>,
}

#[derive(Default, Deserialize)]
pub(super) struct Conditions {
    pub ready: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(bound = "'de: 'a")]
pub(super) struct Reference<'a> {
    pub kind: Option<Text<'a>>,
    pub name: Option<Text<'a>>,
}

/// A list that may be null, and cannot grow far beyond the message that it came in.
pub(super) struct List<T>(Vec<T>);

/// A slice's endpoints, each packed as it is read.
#[derive(Default)]
pub(super) struct Endpoints {
    pub rows: SliceBuilder,
    /// The first address or hostname that was not valid.
    pub skipped: Option<String>,
}

impl Metadata<'_> {
    /// `namespace` stands in if it names none.
    pub fn id(&self, namespace: &str) -> Id {
        Id::new(self.namespace.as_deref().unwrap_or(namespace), &self.name)
    }
}

impl<'a> From<Names<'a>> for Metadata<'a> {
    fn from(names: Names<'a>) -> Self {
        Self {
            name: names.name.unwrap_or_default(),
            namespace: names.namespace,
            resource_version: names.resource_version,
            ..Self::default()
        }
    }
}

impl Status {
    pub fn is_forbidden(&self) -> bool {
        self.code == 403
    }
}

impl<T> List<T> {
    pub fn add(&mut self, item: T) -> Result<(), String> {
        if self.0.len() == MAX_ITEMS {
            return Err(format!("it has a list of over {MAX_ITEMS} items"));
        }
        self.0.push(item);
        Ok(())
    }
}

impl Endpoints {
    pub fn add(&mut self, endpoint: Endpoint) -> Result<(), String> {
        let pod = (endpoint.target_ref.as_ref())
            .filter(|target| target.kind.as_deref().is_none_or(|kind| kind == "Pod"))
            .and_then(|target| target.name.as_deref());
        let ready = endpoint.conditions.and_then(|conditions| conditions.ready);
        let mut hostname = endpoint.hostname.as_deref().filter(|name| !name.is_empty());
        if let Some(invalid) = hostname.take_if(|name| !is_label(name)) {
            self.skipped.get_or_insert_with(|| invalid.into());
        }
        for address in endpoint.addresses.iter() {
            match address.parse() {
                Ok(address) => self.rows.push(Row {
                    address,
                    ready: ready.unwrap_or(true),
                    pod,
                    hostname,
                    node: endpoint.node_name.as_deref(),
                    zone: endpoint.zone.as_deref(),
                }),
                Err(_) => _ = self.skipped.get_or_insert_with(|| address.to_string()),
            }
        }
        match self.rows.len() > MAX_ADDRESSES {
            true => Err(format!("it has over {MAX_ADDRESSES} addresses")),
            false => Ok(()),
        }
    }
}

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_option(Gather(Self::add))
    }
}

impl<'de> Deserialize<'de> for Endpoints {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_option(Gather(Self::add))
    }
}

/// Hands each item of a list to a function, which adds it to the whole.
struct Gather<Whole, T>(fn(&mut Whole, T) -> Result<(), String>);

impl<'de, Whole: Default, T: Deserialize<'de>> Visitor<'de> for Gather<Whole, T> {
    type Value = Whole;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a sequence")
    }

    fn visit_none<E>(self) -> Result<Whole, E> {
        Ok(Whole::default())
    }

    fn visit_some<D: Deserializer<'de>>(self, json: D) -> Result<Whole, D::Error> {
        json.deserialize_seq(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Whole, A::Error> {
        let mut whole = Whole::default();
        while let Some(item) = items.next_element()? {
            self.0(&mut whole, item).map_err(A::Error::custom)?;
        }
        Ok(whole)
    }
}
