//! The queries that podnamed sends for itself, to see whether an upstream is up.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::Instant;

use hickory_proto::rr::Name;

use super::connections::Purpose;
use super::tries::{Form, Tries, Try};
use super::upstream::Upstream;
use crate::resolver::client_timeouts::TOTAL_TIMEOUT;
use crate::resolver::question::{NameKind, Question};
use crate::routes::Protocol;
use crate::wire::Query;

const MAX_OPEN_PROBES: usize = 5;

impl Tries {
    /// Handles the timers of one upstream. Returns false if none is due.
    pub fn handle_timer(&mut self, now: Instant) -> bool {
        let is_due = |upstream: &Upstream| upstream.next_timer().is_some_and(|due| due <= now);
        let Some(index) = self.upstreams.iter().position(is_due) else {
            return false;
        };
        let upstream = &mut self.upstreams[index];
        upstream.connections.handle_timer(now, &mut self.out);
        let has_ended = upstream.probes_end.take_if(|end| now >= *end).is_some();
        match upstream.health.take_probe(now) {
            Some(earlier) => self.probe_health(now, index, earlier),
            None if has_ended => self.close_probes(now, index, 0),
            None => {}
        }
        true
    }

    /// Asks in turn for the root, for what the upstream last answered, and for the cluster domain.
    /// A server that cannot reach the root has one of the others at hand.
    fn probe_health(&mut self, now: Instant, upstream: usize, earlier_probes: u32) {
        let root = Query::about_root();
        let (query, name, kind) =
            match (earlier_probes % 3, &self.upstreams[upstream].last_answered) {
                (0, _) => (root, Name::root(), NameKind::Outside),
                (1, Some(known)) => (
                    known.query.without_recursion(),
                    known.name.clone(),
                    known.kind,
                ),
                _ => {
                    let query = root.about(&self.cluster_domain).without_recursion();
                    (query, self.cluster_domain.clone(), NameKind::Cluster)
                }
            };
        let probe = Question::new(query, name, kind);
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
        self.upstreams[index].probes_end = Some(now + TOTAL_TIMEOUT);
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
