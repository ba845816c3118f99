//! Which server is measured, and where its records come from.

use std::fmt;
use std::path::Path;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Floor,
    Podnamed,
    Dnsdist,
    Unbound,
    Dnsmasq,
    CoreDns,
    NodeLocal,
}

impl Kind {
    pub const DNS_SERVERS: [Self; 6] = [
        Self::Podnamed,
        Self::Dnsdist,
        Self::Unbound,
        Self::Dnsmasq,
        Self::CoreDns,
        Self::NodeLocal,
    ];

    /// What the command line calls it.
    pub fn program(self) -> String {
        match self {
            Self::NodeLocal => "node-cache".into(),
            other => other.to_string().to_lowercase(),
        }
    }

    pub fn has_records(self) -> bool {
        self != Self::NodeLocal
    }

    pub fn can_watch(self) -> bool {
        matches!(self, Self::Podnamed | Self::CoreDns)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Floor => "echo floor",
            Self::Podnamed => "podnamed",
            Self::Dnsdist => "dnsdist",
            Self::Unbound => "Unbound",
            Self::Dnsmasq => "dnsmasq",
            Self::CoreDns => "CoreDNS",
            Self::NodeLocal => "NodeLocal DNSCache",
        })
    }
}

/// Where a server's own records come from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// The two Services of `Service::fixed`, in the server's own format.
    Files,
    /// The API server. The flags tell podnamed what to watch; CoreDNS watches everything.
    Cluster {
        kubeconfig: &'a Path,
        flags: &'a [&'a str],
    },
    /// Wherever these flags of podnamed's say.
    Flags(&'a [String]),
    /// For CoreDNS: each zone with its plugins, in place of the usual ones.
    Blocks(&'a [(&'a str, String)]),
    /// Nowhere: podnamed's `--no-watch`, or CoreDNS with the Corefile of NodeLocal DNSCache.
    Nothing,
}
