//! The control socket's name and messages. They may change with any release.

use std::io;
use std::net::SocketAddr;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net;

use serde::{Deserialize, Serialize};

use crate::config::reachable;
use crate::listen::{Filter, Line};

/// A reply is a `Result`, with a message for the user if it fails.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// Gets a `Summary`.
    Top,
    /// Gets `()` once it has begun, and then a [`TapMessage`] on each line.
    Tap(Filter),
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum TapMessage {
    Query(Line),
    Lost { lost: u64 },
}

/// Servers in one network namespace differ in their admin address, so that names the socket.
pub(super) fn address(admin: SocketAddr) -> io::Result<net::SocketAddr> {
    net::SocketAddr::from_abstract_name(format!("podnamed/{}", reachable(admin)))
}
