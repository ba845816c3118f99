//! Where the Services come from, and which of them are watched.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use hickory_proto::rr::Name;

use super::error::Error;
use super::parse;
use super::raw::RawSettings;
use super::table::{Setting, Shape};
use crate::dns::zone::Scope;

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Cluster { kubeconfig: Option<PathBuf> },
    Relay(RelayAddress),
    File(PathBuf),
    Demo,
    Nothing,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RelayAddress {
    pub host: Host,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Host {
    Address(IpAddr),
    Name(Box<Name>),
}

#[derive(Clone, Debug)]
pub struct Selection {
    /// Empty if the source decides.
    pub scopes: Vec<Scope>,
    /// Empty for all.
    pub services: Vec<String>,
}

/// Settings that contradict each other, and why.
#[rustfmt::skip]
const CONFLICTS: &[(&str, &[&str], &str)] = &[
    ("no-watch", &["demo", "objects", "kubeconfig"], "podnamed takes its Services from only one source"),
    ("watch-from", &["no-watch", "demo", "objects", "kubeconfig"], "podnamed takes its Services from only one source"),
    ("watch-from", &["relay"], "with watch-from, podnamed knows only the Services that its own clients look up"),
    ("demo", &["objects", "kubeconfig"], "podnamed takes its Services from only one source"),
    ("objects", &["kubeconfig"], "podnamed takes its Services from only one source"),
    ("no-watch", &["namespace", "all-namespaces", "service", "authoritative", "relay"], "without a watch, podnamed knows no Services"),
    ("state-dir", &["no-watch", "demo", "objects"], "only the Services of a real cluster are saved"),
    ("namespace", &["all-namespaces"], "podnamed watches either the listed namespaces or all"),
    ("authoritative", &["service"], "the other Services of the namespace would get NXDOMAIN"),
];

pub(super) fn refuse_conflicts(raw: &RawSettings) -> Result<(), Error> {
    let is_set = |key: &str| match Setting::named(key).map(|setting| setting.shape) {
        Some(Shape::Switch) => raw.required(key, parse::switch),
        _ => Ok(raw.get(key).is_some()),
    };
    for (key, others, why) in CONFLICTS {
        for other in *others {
            if is_set(key)? && is_set(other)? {
                let origin = raw.origin(other);
                return Err(raw.refuse(key, format!("it cannot be combined with {other} (from {origin}), since {why}; remove one")));
            }
        }
    }
    Ok(())
}

/// Only an API server can check a token.
pub(super) fn relay_shares_all(raw: &mut RawSettings, source: &Source) -> Result<bool, Error> {
    let can_check = matches!(source, Source::Cluster { .. });
    if raw.get("relay").is_some() {
        let default = if can_check { "namespace" } else { "all" };
        raw.set_if_absent("relay-share", vec![default.into()], "the default");
    }
    match raw.optional("relay-share", |text| {
        parse::either("namespace", "all", text)
    })? {
        Some(false) if !can_check => Err(raw.refuse(
            "relay-share",
            "without an API server, the relay cannot check tokens; watch a cluster, or remove it",
        )),
        given => Ok(given == Some(true)),
    }
}

impl Source {
    pub(super) fn new(raw: &RawSettings) -> Result<Self, Error> {
        Ok(match raw.optional("objects", parse::path)? {
            Some(path) => Self::File(path),
            None if let Some(relay) = raw.optional("watch-from", RelayAddress::parse)? => {
                Self::Relay(relay)
            }
            None if raw.required("demo", parse::switch)? => Self::Demo,
            None if raw.required("no-watch", parse::switch)? => Self::Nothing,
            None => Self::Cluster {
                kubeconfig: raw.optional("kubeconfig", parse::path)?,
            },
        })
    }
}

impl RelayAddress {
    fn parse(text: &str) -> Result<Self, String> {
        let by_name = || {
            let (host, port) = match text.split_once(':') {
                Some((host, port)) => (host, port.parse().ok()?),
                None => (text, parse::RELAY_PORT),
            };
            // Digits alone are a mistyped address.
            let name = parse::name(host)
                .ok()
                .filter(|_| host.contains(char::is_alphabetic))?;
            Some((Host::Name(name.into()), port))
        };
        let socket = parse::socket_address(text, parse::RELAY_PORT).ok();
        (socket
            .map(|it| (Host::Address(it.ip()), it.port()))
            .or_else(by_name))
        .filter(|&(_, port)| port != 0)
        .map(|(host, port)| Self { host, port })
        .ok_or_else(|| "write HOST:PORT, as in podnamed.podnamed.svc:9154".into())
    }
}

impl fmt::Display for RelayAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Address(address) => SocketAddr::new(*address, self.port).fmt(f),
            Host::Name(name) => {
                write!(f, "{}:{}", name.to_ascii().trim_end_matches('.'), self.port)
            }
        }
    }
}

impl Selection {
    pub(super) fn new(raw: &RawSettings) -> Result<Self, Error> {
        let sorted = |key| {
            let mut names = raw.list(key, parse::label)?;
            names.sort_unstable();
            names.dedup();
            Ok::<_, Error>(names)
        };
        let scopes = match raw.required("all-namespaces", parse::switch)? {
            true => vec![Scope::All],
            false => sorted("namespace")?
                .into_iter()
                .map(Scope::Namespace)
                .collect(),
        };
        Ok(Self {
            scopes,
            services: sorted("service")?,
        })
    }

    /// The same selection, with `scope` where it named none.
    pub fn or(&self, scope: Scope) -> Self {
        let mut selection = self.clone();
        if selection.scopes.is_empty() {
            selection.scopes.push(scope);
        }
        selection
    }

    /// Where the objects of a file are that name no namespace, as with `kubectl apply`.
    pub fn default_namespace(&self) -> &str {
        match &self.scopes[..] {
            [Scope::Namespace(only)] => only,
            _ => "default",
        }
    }

    pub fn contains(&self, namespace: &str, service: &str) -> bool {
        self.scopes.iter().any(|scope| scope.contains(namespace))
            && (self.services.is_empty() || self.services.iter().any(|name| name == service))
    }
}
