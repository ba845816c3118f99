//! The UDP ports from which tries go out, and which tries each of them awaits a reply to.
//!
//! Opening a port costs more than sending a query, and takes an entry in the node's connection
//! tracking. So queries that go out within a moment share one.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::fetch::TryId;
use super::sockets::{Order, SocketId};
use super::upstream::Upstream;

const SHARED_FOR: Duration = Duration::from_millis(2);
/// So many replies of 4 KiB fit a socket's buffer.
const MAX_SHARERS: usize = 32;

pub(super) struct Port {
    opened: Instant,
    to: Rc<Upstream>,
    /// Each with its message id.
    pub tries: Vec<(u16, TryId)>,
}

#[derive(Default)]
pub(super) struct Ports {
    pub open: HashMap<SocketId, Port>,
    pub orders: VecDeque<Order>,
    last_number: u64,
}

impl Ports {
    /// A retry gets a port of its own: behind a Service, a port stays with one pod, which may be
    /// dead. So does a try whose message id is taken.
    pub fn send(
        &mut self,
        now: Instant,
        id: TryId,
        to: &Rc<Upstream>,
        message_id: u16,
        bytes: Vec<u8>,
    ) -> SocketId {
        let may_join = |port: &Port| {
            (!id.is_retry() && now < port.opened + SHARED_FOR && port.tries.len() < MAX_SHARERS)
                && port.tries.iter().all(|&(taken, _)| taken != message_id)
        };
        let socket = match to.shared_port.get() {
            Some(shared) if self.open.get(&shared).is_some_and(may_join) => shared,
            _ => {
                self.last_number += 1;
                SocketId::Port(self.last_number)
            }
        };
        if !id.is_retry() {
            to.shared_port.set(Some(socket));
        }
        let port = self.open.entry(socket).or_insert_with(|| Port {
            opened: now,
            to: to.clone(),
            tries: Vec::new(),
        });
        port.tries.push((message_id, id));
        (self.orders).push_back(Order::Send(socket, to.address.socket, bytes));
        socket
    }

    /// Returns the try that these bytes are the reply to.
    pub fn received(&self, now: Instant, socket: SocketId, bytes: &[u8]) -> Option<TryId> {
        let port = self.open.get(&socket)?;
        // Even a reply that comes too late for its try shows that the upstream is there.
        port.to.heard(now);
        let message_id = u16::from_be_bytes(*bytes.first_chunk()?);
        Some(port.tries.iter().find(|(it, _)| *it == message_id)?.1)
    }

    /// The port is closed with its last try.
    pub fn cancel(&mut self, socket: SocketId, id: TryId) {
        let Some(port) = self.open.get_mut(&socket) else {
            return;
        };
        if let Some(index) = port.tries.iter().position(|&(_, it)| it == id) {
            port.tries.swap_remove(index);
        }
        if port.tries.is_empty() {
            self.open.remove(&socket);
            self.orders.push_back(Order::Close(socket));
        }
    }
}
