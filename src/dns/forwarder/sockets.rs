//! What the resolver asks of the sockets to upstreams, and what it hears from them.

use std::net::SocketAddr;

use crate::dns::rules::routes::Address;

/// No id is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SocketId {
    Port(u64),
    Connection(u64),
}

#[derive(Debug)]
pub enum Order {
    /// Send a datagram, and listen for replies. A new id is a socket with a new port.
    Send(SocketId, SocketAddr, Vec<u8>),
    /// Open a TCP or TLS connection.
    Connect(SocketId, Address),
    Write(SocketId, Vec<u8>),
    Close(SocketId),
}

#[derive(Debug)]
pub enum Report<'a> {
    Connected,
    Received(&'a [u8]),
    /// The socket cannot be used any more.
    Failed(Fault),
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("{0}")]
    Network(String),
    #[error("TLS failed: {0}; check the name after `#`, and --upstream-ca")]
    Untrusted(String),
}
