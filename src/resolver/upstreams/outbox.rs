//! What the upstreams' state machines have decided, until it is collected.

use std::collections::VecDeque;

use crate::resolver::sockets::{Fault, Order, SocketId};

/// One message to an upstream. Over UDP it has a socket of its own, with the same id.
pub(super) type TryId = SocketId;

pub(super) struct Outbox {
    pub orders: VecDeque<Order>,
    /// Tries that a connection has failed.
    pub failed: VecDeque<(TryId, Fault)>,
    /// What is left of the budget for connections, which all upstreams share.
    pub connection_bytes: isize,
    last_id: u64,
}

impl Outbox {
    pub fn new(connection_bytes: usize) -> Self {
        Self {
            orders: VecDeque::new(),
            failed: VecDeque::new(),
            connection_bytes: connection_bytes as isize,
            last_id: 0,
        }
    }

    pub fn new_id(&mut self) -> SocketId {
        self.last_id += 1;
        SocketId(self.last_id)
    }
}
