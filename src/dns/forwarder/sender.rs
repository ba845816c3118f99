//! Sends a try by the transport that its client and its upstream call for.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use rand::RngExt;
use rand::rngs::StdRng;

use super::connections::{Connections, Message};
use super::fetch::{Try, TryId};
use super::patience::Patience;
use super::ports::Ports;
use super::upstream::Upstream;
use crate::dns::metrics::DnsMetrics;
use crate::dns::question::Request;

pub(super) struct Sender {
    pub patience: Patience,
    /// Under an allow-list, nothing but its name and type leaves the pod with a query.
    pub sends_bare_queries: bool,
    pub ports: Ports,
    pub connections: Connections,
    pub random: StdRng,
    pub metrics: Arc<DnsMetrics>,
}

impl Sender {
    pub fn send(&mut self, now: Instant, id: TryId, to: &Rc<Upstream>, request: &Request) -> Try {
        to.count_try(id.is_retry());
        let message_id = self.random.random();
        let bytes = request.message(message_id, self.sends_bare_queries);
        let port = if to.takes_over_udp(request) {
            Some(self.ports.send(now, id, to, message_id, bytes))
        } else {
            let (to, path) = (to.clone(), request.path());
            if !(self.connections).send(
                now,
                Message {
                    id,
                    to,
                    bytes,
                    path,
                },
            ) {
                self.metrics.dropped("upstream_connections");
            }
            None
        };
        Try {
            id,
            sent: now,
            port,
        }
    }

    pub fn cancel(&mut self, now: Instant, sent: &Try) {
        match sent.port {
            Some(port) => self.ports.cancel(port, sent.id),
            None => self.connections.cancel(now, sent.id),
        }
    }
}
