//! The control socket's name and messages. They may change with any release.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::cluster::relay::RelayState;
use crate::config::reachable;
use crate::dns::rules::Rule;
use crate::dns::zone::Reason;
use crate::server::listen::{Filter, Line};

pub(super) const NAME_PREFIX: &str = "podnamed/";

/// With a message for the user if the request fails.
pub type Reply = Result<Box<RawValue>, String>;

#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Gets a `Summary`.
    Top,
    /// Gets `()` once it has begun, and then a [`TapMessage`] on each line.
    Tap(Filter),
    /// Gets a [`Status`].
    Status,
    /// Gets the [`Explanation`] for a query, given as a name and the number of a type.
    Explain(String, u16),
    /// Gets the reply that a client at this address would get, if any. `top` does not count it.
    Query {
        message: Vec<u8>,
        from: IpAddr,
        tcp: bool,
    },
}

/// What a server runs with, and how it is doing.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub process: u32,
    /// Where its relative paths start.
    pub folder: Option<String>,
    /// The settings in effect, whatever their files say by now.
    pub settings: Vec<(String, Vec<String>)>,
    /// Those that a user has chosen, each with its layer.
    pub origins: Vec<String>,
    /// Its variable `KUBECONFIG`.
    pub kubeconfig: Option<String>,
    pub ignored_annotations: Vec<String>,
    pub rules_without_effect: Vec<String>,
    /// Why its settings, as they are now, would be refused.
    pub settings_error: Option<String>,
    /// The settings that have changed, and wait for a restart.
    pub awaiting_restart: Vec<String>,
    /// As it was given or has been learnt.
    pub topology_zone: Option<String>,
    pub watch: Watch,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Watch {
    pub is_up: bool,
    pub last_error: Option<String>,
    pub relay: Option<RelayState>,
    pub services: usize,
    pub endpoints: usize,
    pub services_dropped: usize,
}

/// Why a query is answered as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Explanation {
    Rule {
        rule: Rule,
        /// The end of its aliases, if it is one.
        leads_to: Option<String>,
    },
    Zone(Reason),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum TapMessage {
    Query(Line),
    Lost { lost: u64 },
}

/// Servers in one network namespace differ in their admin address, so that names the socket.
pub(super) fn address(admin: SocketAddr) -> io::Result<net::SocketAddr> {
    net::SocketAddr::from_abstract_name(format!("{NAME_PREFIX}{}", reachable(admin)))
}
