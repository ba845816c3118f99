//! The names that a resolver tries for the user's, and the Service that each would belong to.

use std::collections::BTreeSet;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use hickory_proto::rr::{Name, RecordType};

use crate::config::{ResolvConf, parse};
use crate::names::Hosts;
use crate::zone::is_label;

/// What the user asks about: a name as an application would write it, or an address.
#[derive(Clone, Debug)]
pub(crate) struct Subject {
    text: String,
    name: Name,
    is_address: bool,
}

impl FromStr for Subject {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let address = text.parse::<IpAddr>().ok();
        Ok(Self {
            text: text.into(),
            name: address.map_or_else(|| parse::name(text), |address| Ok(address.into()))?,
            is_address: address.is_some(),
        })
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Subject {
    pub(super) fn kind(&self) -> RecordType {
        match self.text.starts_with('_') {
            _ if self.is_address => RecordType::PTR,
            true => RecordType::SRV,
            false => RecordType::A,
        }
    }

    /// In the order of resolv.conf(5).
    pub(super) fn candidates(&self, resolver: &ResolvConf) -> Vec<Name> {
        if self.is_address || self.text.ends_with('.') {
            return vec![self.name.clone()];
        }
        let searched = resolver
            .search
            .iter()
            .filter(|domain| domain.iter().len() > 0);
        let searched = searched.filter_map(|domain| self.name.clone().append_domain(domain).ok());
        let mut names: Vec<_> = searched.map(|name| name.to_lowercase()).collect();
        let has_enough_dots = self.name.iter().len() > resolver.ndots;
        names.insert(
            if has_enough_dots { 0 } else { names.len() },
            self.name.clone(),
        );
        names
    }

    /// Whether it could as well be a name outside the cluster.
    pub(super) fn may_be_outside(&self) -> bool {
        self.name.iter().len() > 1 && !self.name.iter().any(|label| label == b"svc")
    }

    pub(super) fn is_among(&self, hosts: &Hosts) -> bool {
        hosts.contains(&self.name)
    }

    pub(super) fn is(&self, name: &Name) -> bool {
        self.name == *name
    }
}

/// A name read as `[<below>.]<service>.<namespace>.svc.<cluster domain>`.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Reading {
    /// The name of the Service itself.
    pub service_name: Name,
    pub below: Below,
    pub service: String,
    pub namespace: String,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Below {
    Nothing,
    Pod(String),
    Port {
        name: String,
        protocol: String,
    },
    /// `<zone>.pin._zone`
    OnlyZone(String),
    /// `<zone>.prefer._zone`
    PreferredZone(String),
    SameZone,
    SameNode,
}

impl Reading {
    pub fn of(name: &Name, domain: &Name) -> Option<Self> {
        let count = name
            .iter()
            .len()
            .checked_sub(domain.iter().len())
            .filter(|_| domain.zone_of(name))?;
        let labels: Vec<_> = name
            .iter()
            .take(count)
            .filter_map(|label| str::from_utf8(label).ok())
            .collect();
        let [ref below @ .., service, namespace, "svc"] = labels[..] else {
            return None;
        };
        let below = match *below {
            _ if service.starts_with('_') => return None,
            [] => Below::Nothing,
            [pod] if !pod.starts_with('_') => Below::Pod(pod.into()),
            ["same", "zone"] => Below::SameZone,
            ["same", "node"] => Below::SameNode,
            [ref zone @ .., "pin", "_zone"] if !zone.is_empty() => Below::OnlyZone(zone.join(".")),
            [ref zone @ .., "prefer", "_zone"] if !zone.is_empty() => {
                Below::PreferredZone(zone.join("."))
            }
            [port, protocol] => Below::Port {
                name: port.strip_prefix('_')?.into(),
                protocol: protocol.strip_prefix('_')?.into(),
            },
            _ => return None,
        };
        Some(Self {
            service_name: name.trim_to(domain.iter().len() + 3),
            below,
            service: service.into(),
            namespace: namespace.into(),
        })
    }
}

/// The names that one extra, swapped or undoubled letter would have made into `typed`.
pub(super) fn corrections(typed: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (at, letter) in typed.char_indices() {
        let (before, after) = (&typed[..at], &typed[at + letter.len_utf8()..]);
        names.insert(format!("{before}{after}"));
        names.insert(format!("{before}{letter}{letter}{after}"));
        let mut rest = after.chars();
        if let Some(next) = rest.next() {
            names.insert(format!("{before}{next}{letter}{}", rest.as_str()));
        }
    }
    // Older cluster DNS takes `any` for a wildcard.
    names.retain(|name| name != typed && name != "any" && is_label(name));
    names
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.service)
    }
}
