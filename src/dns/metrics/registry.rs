//! Where each layer declares its metrics.

use prometheus::core::Collector;
use prometheus::{
    GaugeVec, Histogram, HistogramOpts, IntCounter, IntCounterVec, IntGauge, Opts, TextEncoder,
};

/// Clones share their metrics.
#[derive(Clone)]
pub struct Registry {
    all: prometheus::Registry,
    dropped: IntCounterVec,
}

impl Default for Registry {
    fn default() -> Self {
        let all = prometheus::Registry::new();
        let help = "Queries, connections and other items that were refused or dropped because a limit was reached.";
        let dropped = IntCounterVec::new(Opts::new("podnamed_dropped_total", help), &["limit"]);
        let dropped = register(&all, dropped);
        Self { all, dropped }
    }
}

impl Registry {
    /// Counts what was dropped at a limit. `docs/reference/limits.md` lists their names.
    pub fn dropped(&self, limit: &str, count: u64) {
        self.dropped.with_label_values(&[limit]).inc_by(count);
    }

    pub fn add<M: Collector + Clone + 'static>(&self, metric: prometheus::Result<M>) -> M {
        register(&self.all, metric)
    }

    pub fn counter(&self, name: &str, help: &str) -> IntCounter {
        self.add(IntCounter::new(name, help))
    }

    pub fn counters(&self, name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
        self.add(IntCounterVec::new(Opts::new(name, help), labels))
    }

    pub fn gauge(&self, name: &str, help: &str) -> IntGauge {
        self.add(IntGauge::new(name, help))
    }

    pub fn gauges(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        self.add(GaugeVec::new(Opts::new(name, help), labels))
    }

    pub fn optional_gauge(&self, name: &str, help: &str) -> OptionalGauge {
        OptionalGauge(self.gauges(name, help, &[]))
    }

    pub fn histogram(&self, name: &str, help: &str, buckets: &[f64]) -> Histogram {
        let options = HistogramOpts::new(name, help).buckets(buckets.into());
        self.add(Histogram::with_opts(options))
    }

    /// The text that Prometheus scrapes.
    pub fn render(&self) -> prometheus::Result<String> {
        TextEncoder::new().encode_to_string(&self.all.gather())
    }
}

/// A gauge that is exported only once it has been set.
pub struct OptionalGauge(GaugeVec);

impl OptionalGauge {
    pub fn set(&self, value: f64) {
        self.0.with_label_values::<&str>(&[]).set(value);
    }

    pub fn add(&self, value: f64) {
        self.0.with_label_values::<&str>(&[]).add(value);
    }

    pub fn get(&self) -> f64 {
        self.0.with_label_values::<&str>(&[]).get()
    }

    pub fn unset(&self) {
        self.0.reset();
    }
}

fn register<M: Collector + Clone + 'static>(
    all: &prometheus::Registry,
    metric: prometheus::Result<M>,
) -> M {
    let metric = metric.expect("a metric's name is valid");
    (all.register(Box::new(metric.clone()))).expect("a metric is declared once");
    metric
}
