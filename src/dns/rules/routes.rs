//! The upstreams as configured, and which names go to which.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use hickory_proto::rr::Name;
use rustls::pki_types::{CertificateDer, ServerName};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    pub socket: SocketAddr,
    pub protocol: Protocol,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// With TCP for what UDP cannot carry.
    Udp,
    Tcp,
    /// The server's certificate must have this name.
    Tls(ServerName<'static>),
}

impl Address {
    pub fn is_tls(&self) -> bool {
        matches!(self.protocol, Protocol::Tls(_))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.protocol {
            Protocol::Udp => write!(f, "{}", self.socket),
            Protocol::Tcp => write!(f, "tcp://{}", self.socket),
            Protocol::Tls(name) => write!(f, "tls://{}#{}", self.socket, name.to_str()),
        }
    }
}

/// Each list is in order of preference.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RouteTable {
    pub default: Vec<Address>,
    pub by_suffix: BTreeMap<Name, Vec<Address>>,
    /// The plain upstreams that were given after a TLS one.
    pub left_out: Vec<Address>,
    /// The certificates of `--upstream-ca`. Without any, the public roots are trusted.
    pub trusted: Vec<CertificateDer<'static>>,
}

impl RouteTable {
    /// Whoever can block a TLS upstream must not get its queries in clear from the next one.
    pub fn leave_out_plain_after_tls(&mut self) {
        for list in self.by_suffix.values_mut().chain([&mut self.default]) {
            let first_tls = list.iter().position(Address::is_tls).unwrap_or(list.len());
            (self.left_out).extend(list.extract_if(first_tls.., |it| !it.is_tls()));
        }
    }

    pub fn lists(&self) -> impl Iterator<Item = &Vec<Address>> {
        [&self.default].into_iter().chain(self.by_suffix.values())
    }

    /// Those of the longest suffix that has a route.
    pub fn upstreams_for(&self, name: &Name) -> &[Address] {
        if self.by_suffix.is_empty() {
            return &self.default;
        }
        let mut longest_first = (1..=name.iter().len()).rev();
        let routed = longest_first.find_map(|labels| self.by_suffix.get(&name.trim_to(labels)));
        routed.unwrap_or(&self.default)
    }
}
