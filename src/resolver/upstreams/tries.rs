//! The messages that are out at upstreams, each with the upstream and the socket that carries it.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hickory_proto::rr::Name;
use rand::RngExt;
use rand::rngs::StdRng;

use super::connections::Purpose;
use super::outbox::{Outbox, TryId};
use super::request_queue::Request;
use super::upstream::Upstream;
use crate::resolver::fairness::Path;
use crate::resolver::question::Question;
use crate::resolver::sockets::{Fault, Order, Report, SocketId};
use crate::routes::Protocol;
use crate::wire::CLASSIC_PAYLOAD;

/// A query keeps its connection for at least this long, however many others want one.
const CONNECTION_GRACE: Duration = Duration::from_millis(500);

/// Identifies a fetch: one query that is in flight at a route's upstreams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FetchId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Form {
    pub over_udp: bool,
    /// The size that it offers by EDNS. `None` is a query without EDNS.
    pub payload: Option<u16>,
}

impl Form {
    pub fn udp(payload: Option<u16>) -> Self {
        let over_udp = true;
        Self { over_udp, payload }
    }

    pub fn stream(payload: Option<u16>) -> Self {
        let over_udp = false;
        Self { over_udp, payload }
    }

    /// The largest reply that it allows over UDP.
    pub fn size(self) -> u16 {
        self.payload.unwrap_or(CLASSIC_PAYLOAD)
    }
}

#[derive(Clone)]
pub(super) struct Try {
    /// `None` for a probe.
    pub fetch: Option<FetchId>,
    pub upstream: usize,
    pub question: Rc<Question>,
    pub client: IpAddr,
    pub form: Form,
    pub is_retry: bool,
    pub purpose: Purpose,
}

#[derive(Clone)]
pub(super) struct OpenTry {
    pub what: Try,
    pub message_id: u16,
    pub sent: Instant,
}

pub(super) struct Tries {
    pub upstreams: Vec<Upstream>,
    pub open: HashMap<TryId, OpenTry>,
    pub out: Outbox,
    pub random: StdRng,
    pub cluster_domain: Name,
}

impl Tries {
    pub fn send(&mut self, now: Instant, what: Try) -> TryId {
        let (id, message_id) = (self.out.new_id(), self.random.random());
        let Try { question, form, .. } = &what;
        let message = question.query.to_upstream(message_id, form.payload);
        let upstream = &mut self.upstreams[what.upstream];
        upstream.count_message(what.is_retry);
        if form.over_udp {
            if form.payload.is_some() {
                upstream.health.sent_edns(now);
            }
            (self.out.orders).push_back(Order::Send(id, upstream.address.socket, message));
        } else {
            let request = Request {
                id,
                message,
                path: Path::new(what.client, &question.name),
                overdue_after: CONNECTION_GRACE.max(2 * upstream.health.usual(question.kind)),
            };
            (upstream.connections).send(now, request, what.purpose, &mut self.out);
        }
        self.open.insert(
            id,
            OpenTry {
                what,
                message_id,
                sent: now,
            },
        );
        id
    }

    pub fn close(&mut self, now: Instant, id: TryId) {
        match self.open.remove(&id).map(|open| open.what) {
            Some(what) if what.form.over_udp => self.out.orders.push_back(Order::Close(id)),
            Some(what) => {
                (self.upstreams[what.upstream].connections).cancel(now, id, &mut self.out)
            }
            None => {}
        }
    }

    /// Takes what a socket reports. If that is a message for a try, returns the two.
    pub fn handle<'a>(
        &mut self,
        now: Instant,
        socket: SocketId,
        report: Report<'a>,
    ) -> Option<(TryId, &'a [u8])> {
        let Self { upstreams, out, .. } = self;
        let connected_to = upstreams
            .iter_mut()
            .find(|it| it.connections.contains(socket));
        match (connected_to, report) {
            (None, Report::Received(message)) => return Some((socket, message)),
            (None, Report::Failed(fault)) => out.failed.push_back((socket, fault)),
            (None, Report::Connected) => {}
            (Some(upstream), Report::Connected) => {
                upstream.is_verified = Some(true);
                upstream.connections.connected(now, socket, out);
            }
            (Some(upstream), Report::Received(message)) => {
                let answered = upstream.connections.received(now, socket, message, out)?;
                return Some((answered, message));
            }
            (Some(upstream), Report::Failed(fault)) => {
                if matches!(fault, Fault::Untrusted(_)) {
                    upstream.is_verified = Some(false);
                }
                upstream.connections.failed(now, socket, fault, out);
            }
        }
        None
    }

    /// Updates the health of the upstream that has replied to this try.
    pub fn learn_from_reply(&mut self, now: Instant, sent: &OpenTry) {
        let (what, upstream) = (&sent.what, &mut self.upstreams[sent.what.upstream]);
        let is_first_reply = upstream.health.heard_since(sent.sent).is_none();
        let kind = what.fetch.map(|_| what.question.kind);
        upstream.health.replied(now, sent.sent, kind);
        if what.form.over_udp {
            upstream.connections.heard_over_udp = Some(now);
            upstream
                .health
                .replied_over_udp(now, what.form.payload.is_some());
        } else if what.is_retry && is_first_reply && upstream.address.protocol == Protocol::Udp {
            upstream.health.may_drop_udp = true;
        }
        if let Some(kind) = kind {
            upstream.show_round_trip(kind);
            if now - sent.sent <= upstream.health.timeout(kind) {
                upstream.last_answered = Some(what.question.clone());
            }
        }
    }
}
