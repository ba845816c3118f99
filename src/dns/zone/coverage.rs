//! What the zone knows of a Service that it follows through a relay.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

use super::{Id, SyncState};

/// What a relay has said about a Service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Presence {
    #[serde(rename = "Held")]
    Loaded,
    NoService,
    /// The namespace has no Service at all, which answers for every name in it.
    EmptyNamespace,
    /// It is another namespace's, and the relay does not say whether it exists.
    NotShared,
    /// The same, for every name in that namespace.
    NothingShared,
    /// The relay has not loaded it, so its names are forwarded to cluster DNS.
    #[default]
    #[serde(rename = "NotHeld", other)]
    NotLoaded,
}

impl Presence {
    pub fn covers_namespace(self) -> bool {
        matches!(self, Self::EmptyNamespace | Self::NothingShared)
    }
}

/// How much the zone knows of one Service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    pub presence: Presence,
    /// Whether it has the endpoints, even if the Service has a cluster IP.
    pub endpoints: bool,
}

/// A Service that a query needs, and that the relay must be asked for.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedService {
    pub service: Id,
    pub endpoints: bool,
    /// Set for an SRV query, which cannot be forwarded because cluster DNS names pods differently.
    pub urgent: bool,
    /// Whether there is no subscription to it yet.
    pub is_new: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Subscription {
    pub sync_state: SyncState,
    pub coverage: Coverage,
    pub revision: u64,
    /// Whether a query has needed it since [`Zone::clear_asked_flags`].
    pub asked: Arc<AtomicBool>,
}
