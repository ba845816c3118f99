//! The messages that are out at upstreams, each with the upstream and the socket that carries it.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hickory_proto::rr::Name;
use rand::RngExt;
use rand::rngs::StdRng;

use super::connections::{Purpose, Request};
use super::outbox::{Outbox, TryId};
use super::upstream::Upstream;
use crate::resolver::patience::ALL_TRIES;
use crate::resolver::question::{Names, Question};
use crate::resolver::shares::Path;
use crate::resolver::sockets::Order;
use crate::routes::Protocol;
use crate::wire::{CLASSIC_PAYLOAD, Query};

const MAX_OPEN_PROBES: usize = 5;
/// A question keeps its connection for at least this long, however many others want one.
const CONNECTION_GRACE: Duration = Duration::from_millis(500);

/// One question that is out at a route's upstreams.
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
                overdue_after: CONNECTION_GRACE.max(2 * upstream.health.usual(question.names)),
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

    /// Asks in turn for the root, for what the upstream last answered, and for the cluster domain.
    /// A server that cannot reach the root has one of the others at hand.
    pub fn probe_health(&mut self, now: Instant, upstream: usize, earlier_probes: u32) {
        let root = Query::about_root();
        let (query, name, names) =
            match (earlier_probes % 3, &self.upstreams[upstream].last_answered) {
                (0, _) => (root, Name::root(), Names::Outside),
                (1, Some(known)) => (
                    known.query.without_recursion(),
                    known.name.clone(),
                    known.names,
                ),
                _ => {
                    let query = root.about(&self.cluster_domain).without_recursion();
                    (query, self.cluster_domain.clone(), Names::Cluster)
                }
            };
        let probe = Question::new(query, name, names);
        // A TCP client that waits may be served by an upstream whose UDP is blocked.
        let Upstream {
            health, address, ..
        } = &mut self.upstreams[upstream];
        let has_udp = address.protocol == Protocol::Udp && !health.may_drop_udp;
        if earlier_probes > 0 && health.take_tcp_probe() && has_udp {
            self.probe(now, upstream, probe.clone(), true);
        }
        self.probe(now, upstream, probe, false);
    }

    pub fn probe(&mut self, now: Instant, index: usize, question: Rc<Question>, over_tcp: bool) {
        let upstream = &self.upstreams[index];
        let over_udp = upstream.address.protocol == Protocol::Udp
            && !upstream.health.may_drop_udp
            && !over_tcp;
        let probe = Try {
            fetch: None,
            upstream: index,
            question,
            client: IpAddr::from([0; 4]),
            form: Form {
                over_udp,
                payload: None,
            },
            is_retry: true,
            purpose: Purpose::Probe,
        };
        let id = self.send(now, probe);
        self.upstreams[index].probes.push_back(id);
        self.upstreams[index].probes_end = Some(now + ALL_TRIES);
        self.close_probes(now, index, MAX_OPEN_PROBES);
    }

    /// Closes the oldest, and leaves this many.
    pub fn close_probes(&mut self, now: Instant, upstream: usize, leave: usize) {
        while self.upstreams[upstream].probes.len() > leave
            && let Some(id) = self.upstreams[upstream].probes.pop_front()
        {
            self.close(now, id);
        }
    }
}
