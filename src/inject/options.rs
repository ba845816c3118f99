//! What the user asks of the sidecar, already validated.

use std::net::IpAddr;
use std::time::Duration;

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub wiring: Wiring,
    /// Whether the pod may ask cluster DNS when the sidecar fails.
    pub fallback_nameserver: bool,
    pub image: Option<String>,
    /// In millicores.
    pub cpu_limit: Option<u32>,
    /// More search domains, after the cluster's.
    pub search: Vec<String>,
    /// The settings of `serve` that were given, as variables and their values.
    pub variables: Vec<(String, String)>,
    /// As found in the current cluster. It serves where `--upstream` was not given.
    pub cluster_dns: Option<IpAddr>,
    pub cluster_domain: String,
    pub watch: Watch,
    pub dns_ports: Vec<u16>,
    pub admin_port: u16,
    pub max_endpoints: Option<usize>,
    pub cache_size: usize,
    pub sync_timeout: Option<Duration>,
}

/// How the pod's look-ups reach the sidecar.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(crate) enum Wiring {
    /// dnsPolicy: None, with the sidecar as the nameserver
    DnsConfig,
    /// The sidecar writes a resolv.conf, and the other containers mount it
    Mount,
}

impl Wiring {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DnsConfig => "dns-config",
            Self::Mount => "mount",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Watch {
    OwnNamespace,
    Namespaces(Vec<String>),
    AllNamespaces,
    /// Takes Services from a relay: those of these namespaces, or else of any.
    Relay(Vec<String>),
    Nothing,
}

impl Watch {
    pub(super) fn needs_api_server(&self) -> bool {
        !matches!(self, Self::Relay(_) | Self::Nothing)
    }
}

impl Options {
    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        let found = self.variables.iter().find(|(own, _)| own == name);
        found.map(|(_, value)| value.as_str())
    }
}

#[cfg(any(test, feature = "__fuzz"))]
impl Options {
    /// As if only `--wiring` had been given, in a cluster whose DNS is at 10.96.0.10.
    pub fn plain(wiring: Wiring) -> Self {
        Self {
            wiring,
            fallback_nameserver: false,
            image: None,
            cpu_limit: None,
            search: Vec::new(),
            variables: Vec::new(),
            cluster_dns: Some([10, 96, 0, 10].into()),
            cluster_domain: "cluster.local".into(),
            watch: Watch::OwnNamespace,
            dns_ports: vec![53],
            admin_port: 9153,
            max_endpoints: None,
            cache_size: 2 << 20,
            sync_timeout: Some(Duration::from_secs(5)),
        }
    }
}
