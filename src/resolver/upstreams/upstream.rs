//! One upstream: its health, its connections, and what is counted and logged about it.

use std::collections::VecDeque;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus::{Gauge, IntCounter};
use tracing::warn;

use super::connections::Connections;
use super::health::Health;
use super::loops::LoopCheck;
use super::outbox::TryId;
use crate::metrics::Metrics;
use crate::resolver::question::{NameKind, Question};
use crate::routes::Address;
use crate::throttle::Throttle;

const NAMES_LABELS: [&str; 2] = ["cluster", "outside"];

pub(super) struct Upstream {
    pub address: Address,
    pub health: Health,
    pub connections: Connections,
    /// For TLS: whether its certificate was good at the last handshake, if there was one.
    pub is_verified: Option<bool>,
    /// The probes that are out, oldest first.
    pub probes: VecDeque<TryId>,
    /// When the last of them is given up.
    pub probes_end: Option<Instant>,
    /// A second kind of probe, for a server that cannot reach the root.
    pub last_answered: Option<Rc<Question>>,
    pub loop_check: LoopCheck,
    /// Lets a query try TCP beyond the retry budget, in case only UDP is blocked.
    pub free_tcp_tries: Throttle,
    requests: IntCounter,
    retries: IntCounter,
    failures: IntCounter,
    round_trips: [Option<Gauge>; 2],
    log_throttle: Throttle,
    metrics: Arc<Metrics>,
}

impl Upstream {
    pub fn new(address: Address, loop_token: u64, metrics: Arc<Metrics>) -> Self {
        let label = [address.to_string()];
        Self {
            connections: Connections::new(address.clone()),
            address,
            health: Health::default(),
            is_verified: None,
            probes: VecDeque::new(),
            probes_end: None,
            last_answered: None,
            loop_check: LoopCheck::new(loop_token),
            free_tcp_tries: Throttle::every(Duration::from_secs(1)),
            requests: metrics.upstream_requests.with_label_values(&label),
            retries: metrics.upstream_retries.with_label_values(&label),
            failures: metrics.upstream_failures.with_label_values(&label),
            round_trips: [None, None],
            log_throttle: Throttle::for_logs(),
            metrics,
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let timers = [
            self.health.next_probe(),
            self.probes_end.filter(|_| !self.probes.is_empty()),
            self.connections.next_timer,
        ];
        timers.into_iter().flatten().min()
    }

    pub fn count_message(&self, is_retry: bool) {
        self.requests.inc();
        if is_retry {
            self.retries.inc();
        }
    }

    pub fn show_round_trip(&mut self, kind: NameKind) {
        let labels = || [self.address.to_string(), NAMES_LABELS[kind as usize].into()];
        self.round_trips[kind as usize]
            .get_or_insert_with(|| self.metrics.upstream_rtt.with_label_values(&labels()))
            .set(self.health.usual(kind).as_secs_f64());
    }

    pub fn count_failure(&mut self, now: Instant, question: &Question, why: &dyn Display) {
        self.failures.inc();
        if self.log_throttle.allows(now) {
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
