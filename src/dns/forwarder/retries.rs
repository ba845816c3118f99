//! The retry budget of one route, which keeps many sidecars from overwhelming a struggling
//! upstream. A client or domain whose retries go unanswered is cut off before it has used the
//! budget up.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::dns::fairness::Path;

const QUERIES_PER_RETRY: u32 = 5;
const BURST: u8 = 20;
/// Above this many, all counters are reset early.
const MAX_COUNTERS: usize = 4096;
/// After this long, a client or domain that was cut off may retry again.
const RESET_AFTER: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct RetryBudget {
    /// A retry adds [`QUERIES_PER_RETRY`], and each new query pays off one.
    debt: u32,
    /// For each step of a path: the retries below it since the last reply below it.
    unanswered: HashMap<u32, u8>,
    reset_at: Option<Instant>,
}

impl RetryBudget {
    pub fn earn(&mut self) {
        self.debt = self.debt.saturating_sub(1);
    }

    pub fn spend(&mut self, now: Instant, path: Path) -> bool {
        if self.reset_at.is_none_or(|at| now >= at) || self.unanswered.len() > MAX_COUNTERS {
            (self.unanswered, self.reset_at) = (HashMap::default(), Some(now + RESET_AFTER));
        }
        // A deeper step has a lower limit, so a dead domain is cut off before its parent is.
        let is_cut_off =
            |(depth, step): (u8, u32)| self.unanswered.get(&step) >= Some(&(BURST - 2 * depth));
        let is_used_up = self.debt + QUERIES_PER_RETRY > u32::from(BURST) * QUERIES_PER_RETRY;
        if is_used_up || (0..).zip(path.0).any(is_cut_off) {
            return false;
        }
        self.debt += QUERIES_PER_RETRY;
        for step in path.0 {
            *self.unanswered.entry(step).or_default() += 1;
        }
        true
    }

    pub fn replied(&mut self, now: Instant, path: impl FnOnce() -> Path) {
        if !self.unanswered.is_empty() && self.reset_at > Some(now) {
            for step in path().0 {
                self.unanswered.remove(&step);
            }
        }
    }
}
