//! One upstream: how fast it is, whether it counts as silent, and what is counted and logged.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::{Gauge, IntCounter};
use tracing::warn;

use super::failure::Failure;
use super::rtt::Rtt;
use super::sockets::SocketId;
use crate::dns::metrics::DnsMetrics;
use crate::dns::question::{Question, Request};
use crate::dns::rules::routes::{Address, Protocol};
use crate::dns::throttle::Throttle;

const SILENT_FOR: Duration = Duration::from_secs(10);
/// TCP retransmits by itself, so a second try only helps against a dead connection.
const MIN_OVERDUE_OVER_TCP: Duration = Duration::from_millis(100);
const NAMES_LABELS: [&str; 2] = ["cluster", "outside"];

pub(super) struct Upstream {
    pub address: Address,
    /// The port that further queries may join.
    pub shared_port: Cell<Option<SocketId>>,
    /// Until when it is known to send queries back to podnamed.
    pub loops_until: Cell<Option<Instant>>,
    /// For each kind of name.
    estimates: [(Cell<Rtt>, OnceCell<Gauge>); 2],
    last_reply: Cell<Option<Instant>>,
    silent_until: Cell<Option<Instant>>,
    requests: IntCounter,
    retries: IntCounter,
    failures: IntCounter,
    log_throttle: RefCell<Throttle>,
    metrics: Arc<DnsMetrics>,
}

impl Upstream {
    pub fn new(address: Address, metrics: Arc<DnsMetrics>) -> Self {
        let label = [address.to_string()];
        Self {
            address,
            shared_port: Cell::new(None),
            loops_until: Cell::new(None),
            estimates: Default::default(),
            last_reply: Cell::new(None),
            silent_until: Cell::new(None),
            requests: metrics.upstream_requests.with_label_values(&label),
            retries: metrics.upstream_retries.with_label_values(&label),
            failures: metrics.upstream_failures.with_label_values(&label),
            log_throttle: RefCell::new(Throttle::for_logs()),
            metrics,
        }
    }

    pub fn takes_over_udp(&self, request: &Request) -> bool {
        self.address.protocol == Protocol::Udp && !request.form.tcp
    }

    /// Its usual round trip and a margin, with time for a handshake if there may be one.
    pub fn overdue_after(&self, request: &Request) -> Duration {
        let (estimate, _) = &self.estimates[request.question.kind as usize];
        let timeout = estimate.get().timeout();
        match self.takes_over_udp(request) {
            true => timeout,
            false => MIN_OVERDUE_OVER_TCP.max(2 * timeout),
        }
    }

    pub fn is_silent(&self, now: Instant) -> bool {
        self.silent_until.get() > Some(now)
    }

    /// A query that was sent then has had no reply for this long.
    pub fn left_unanswered(&self, sent: Instant, waited: Duration) {
        if self.last_reply.get() < Some(sent) {
            let until = Some(sent + waited + SILENT_FOR);
            self.silent_until.update(|old| old.max(until));
        }
    }

    pub fn heard(&self, now: Instant) {
        self.last_reply.set(Some(now));
        self.silent_until.set(None);
    }

    /// Every try has an id of its own, so even the reply to a retry is a true sample.
    pub fn replied(&self, now: Instant, sent: Instant, request: &Request) {
        self.heard(now);
        // A client's occasional TCP query would put off the retries over UDP.
        if self.address.protocol == Protocol::Udp && request.form.tcp {
            return;
        }
        let kind = request.question.kind as usize;
        let (estimate, gauge) = &self.estimates[kind];
        estimate.update(|old| old.with(now - sent));
        let labels = || [self.address.to_string(), NAMES_LABELS[kind].into()];
        let gauge = gauge.get_or_init(|| self.metrics.upstream_rtt.with_label_values(&labels()));
        gauge.set(estimate.get().usual().as_secs_f64());
    }

    pub fn count_try(&self, is_retry: bool) {
        self.requests.inc();
        if is_retry {
            self.retries.inc();
        }
    }

    pub fn count_failure(&self, now: Instant, question: &Question, why: &Failure) {
        self.failures.inc();
        if self.log_throttle.borrow_mut().allows(now) {
            let (name, r#type) = (question.name.to_ascii(), question.query.record_type());
            warn!(upstream = %self.address, name, %r#type, %why, "an upstream failed to answer");
        }
    }
}

/// An upstream that a reload has removed leaves no series behind.
impl Drop for Upstream {
    fn drop(&mut self) {
        let (label, metrics) = (self.address.to_string(), &self.metrics);
        for family in [
            &metrics.upstream_requests,
            &metrics.upstream_retries,
            &metrics.upstream_failures,
        ] {
            _ = family.remove_label_values(&[&label]);
        }
        for kind in NAMES_LABELS {
            _ = metrics.upstream_rtt.remove_label_values(&[&label, kind]);
        }
    }
}
