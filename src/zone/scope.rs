//! The parts of the cluster that the zone holds, and how far each is trusted.

use std::fmt;

use super::Id;

/// A part of the cluster that is listed and watched as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Scope {
    All,
    Namespace(String),
    /// From a relay, for as long as questions need it.
    Service(Id),
}

impl Scope {
    /// `None` for all.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::All => None,
            Self::Namespace(namespace) => Some(namespace),
            Self::Service(service) => Some(service.namespace()),
        }
    }

    pub fn service(&self) -> Option<&Id> {
        match self {
            Self::Service(service) => Some(service),
            Self::All | Self::Namespace(_) => None,
        }
    }

    pub fn covers(&self, service: &Id) -> bool {
        self.service()
            .map_or_else(|| self.contains(service.namespace()), |own| own == service)
    }

    pub fn contains(&self, namespace: &str) -> bool {
        self.namespace().is_none_or(|own| own == namespace)
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.service() {
            Some(service) => service.fmt(f),
            None => f.write_str(self.namespace().unwrap_or("*")),
        }
    }
}

/// How far a scope's records can be trusted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum SyncState {
    /// The first list is not in yet: SRV questions wait for it.
    Loading,
    Current,
    /// The watch has been down for a while: cluster DNS comes first, except for SRV.
    Stale,
    /// Too old, or never listed: cluster DNS comes first.
    Expired,
}
