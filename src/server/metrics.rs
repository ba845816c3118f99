//! All of a process's Prometheus metrics: the server's own, and those of the layers below.

use std::sync::Arc;

use prometheus::{Counter, Gauge, IntCounter, IntCounterVec, IntGauge};
use rustix::time::{ClockId, clock_gettime};

use crate::cluster::metrics::ClusterMetrics;
use crate::dns::metrics::{DnsMetrics, OptionalGauge, Registry};

pub struct Metrics {
    registry: Registry,
    pub dns: Arc<DnsMetrics>,
    pub cluster: Arc<ClusterMetrics>,
    pub panics: IntCounter,
    pub restarts: IntCounter,
    pub ignored_annotations: IntGauge,
    pub admissions: IntCounterVec,
    pub token_reviews: IntCounterVec,
    pub relay_subscribers: OptionalGauge,
    pub relay_subscriptions: OptionalGauge,
    pub replica_ready: OptionalGauge,
    pub webhook_ready: OptionalGauge,
    resident_memory: Gauge,
    cpu: Counter,
    open_files: Gauge,
}

impl Default for Metrics {
    #[rustfmt::skip]
    fn default() -> Self {
        let registry = Registry::default();
        let build = registry.gauges("podnamed_build_info", "Always 1, with the version of podnamed as a label.", &["version"]);
        build.with_label_values(&[env!("CARGO_PKG_VERSION")]).set(1.0);
        Self {
            dns: DnsMetrics::new(&registry).into(),
            cluster: ClusterMetrics::new(&registry).into(),
            panics: registry.counter("podnamed_panics_total", "Panics in podnamed. Each loses one query or event, and is a bug."),
            restarts: registry.counter("podnamed_restarts_total", "Times that the supervisor has replaced the server."),
            ignored_annotations: registry.gauge("podnamed_ignored_annotations", "Annotations of the pod or its Namespace that are ignored because they are invalid."),
            admissions: registry.counters("podnamed_admissions_total", "New pods that the webhook gave the sidecar, let go without it, or refused.", &["outcome", "namespace"]),
            token_reviews: registry.counters("podnamed_token_reviews_total", "Tokens that this relay has had the API server check.", &["outcome"]),
            relay_subscribers: registry.optional_gauge("podnamed_relay_subscribers", "Connections to this relay."),
            relay_subscriptions: registry.optional_gauge("podnamed_relay_subscriptions", "Services followed through this relay, summed over its subscribers."),
            replica_ready: registry.optional_gauge("podnamed_replica_ready", "Whether this replica of the relay is ready."),
            webhook_ready: registry.optional_gauge("podnamed_webhook_ready", "Whether this replica of the webhook takes reviews."),
            resident_memory: registry.add(Gauge::new("process_resident_memory_bytes", "Resident memory.")),
            cpu: registry.add(Counter::new("process_cpu_seconds_total", "User and system CPU time.")),
            open_files: registry.add(Gauge::new("process_open_fds", "Open file descriptors.")),
            registry,
        }
    }
}

impl Metrics {
    pub fn dropped(&self, limit: &str) {
        self.dropped_many(limit, 1);
    }

    pub fn dropped_many(&self, limit: &str, count: u64) {
        self.registry.dropped(limit, count);
    }

    /// The text that Prometheus scrapes.
    pub fn render(&self) -> prometheus::Result<String> {
        self.cluster.observe_watches();
        (self.resident_memory).set(resident_bytes().unwrap_or(f64::NAN));
        self.open_files.set(open_files().unwrap_or(f64::NAN));
        self.cpu.inc_by((cpu_seconds() - self.cpu.get()).max(0.0));
        self.registry.render()
    }
}

fn resident_bytes() -> Option<f64> {
    let statm = std::fs::read_to_string("/proc/self/statm").ok()?;
    let pages: usize = statm.split(' ').nth(1)?.parse().ok()?;
    Some((pages * rustix::param::page_size()) as f64)
}

fn open_files() -> Option<f64> {
    Some(std::fs::read_dir("/proc/self/fd").ok()?.count() as f64)
}

fn cpu_seconds() -> f64 {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
