//! Which upstreams a name goes to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use hickory_proto::rr::Name;

use super::retries::RetryBudget;
use crate::metrics::{Bound, Metrics};
use crate::resolver::fairness::Path;
use crate::routes::{Address, RouteTable, longest_match};

pub(super) struct Routes {
    pub table: RouteTable,
    /// The default comes first.
    pub all: Vec<Route>,
    by_suffix: BTreeMap<Name, usize>,
}

pub(super) struct Route {
    /// In order of preference.
    pub upstreams: Vec<usize>,
    /// Each route has its own budget, so that a dead route does not use up the others' retries.
    retries: RetryBudget,
    metrics: Arc<Metrics>,
}

impl Routes {
    /// `number` gives each address its upstream's number.
    pub fn new(
        table: RouteTable,
        metrics: &Arc<Metrics>,
        mut number: impl FnMut(&Address) -> usize,
    ) -> Self {
        let route = |addresses: &Vec<Address>| {
            let mut upstreams = Vec::new();
            for upstream in addresses.iter().map(&mut number) {
                if !upstreams.contains(&upstream) {
                    upstreams.push(upstream);
                }
            }
            Route {
                upstreams,
                retries: RetryBudget::new(),
                metrics: metrics.clone(),
            }
        };
        Self {
            all: [&table.default]
                .into_iter()
                .chain(table.by_suffix.values())
                .map(route)
                .collect(),
            by_suffix: table.by_suffix.keys().cloned().zip(1..).collect(),
            table,
        }
    }

    pub fn find(&self, name: &Name) -> usize {
        longest_match(&self.by_suffix, name).copied().unwrap_or(0)
    }
}

impl Route {
    pub fn earn_retries(&mut self) {
        self.retries.earn();
    }

    pub fn spend_retry(&mut self, now: Instant, path: Path) -> bool {
        let is_allowed = self.retries.spend(now, path);
        if !is_allowed {
            self.metrics.dropped(Bound::RetryBudget);
        }
        is_allowed
    }

    pub fn replied(&mut self, now: Instant, path: impl FnOnce() -> Path) {
        self.retries.replied(now, path);
    }
}
