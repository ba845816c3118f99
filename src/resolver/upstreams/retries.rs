//! One allowance for a route's retries, so that many sidecars cannot finish off a struggling
//! upstream. A client or domain whose retries bring nothing is cut off before it has used it up.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::resolver::shares::Path;

const QUESTIONS_PER_RETRY: u32 = 5;
const BURST: u8 = 20;
/// Past this many, all are forgiven early.
const MAX_COUNTERS: usize = 4096;
/// After this long, one that was cut off may try again.
const FORGIVE_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Retries {
    /// Counted in questions.
    balance: u32,
    /// For each step of a path: the retries below it since the last reply below it.
    fruitless: HashMap<u32, u8>,
    forgive_at: Option<Instant>,
}

impl Retries {
    const FULL: u32 = BURST as u32 * QUESTIONS_PER_RETRY;

    pub fn new() -> Self {
        Self {
            balance: Self::FULL,
            fruitless: HashMap::default(),
            forgive_at: None,
        }
    }

    pub fn earn(&mut self) {
        self.balance = (self.balance + 1).min(Self::FULL);
    }

    pub fn spend(&mut self, now: Instant, path: Path) -> bool {
        if self.forgive_at.is_none_or(|at| now >= at) || self.fruitless.len() > MAX_COUNTERS {
            (self.fruitless, self.forgive_at) = (HashMap::default(), Some(now + FORGIVE_AFTER));
        }
        // A deeper step has a lower limit, so a dead domain is cut off before its parent is.
        let is_cut_off =
            |(depth, step): (u8, u32)| self.fruitless.get(&step) >= Some(&(BURST - 2 * depth));
        if self.balance < QUESTIONS_PER_RETRY || (0..).zip(path.0).any(is_cut_off) {
            return false;
        }
        self.balance -= QUESTIONS_PER_RETRY;
        for step in path.0 {
            *self.fruitless.entry(step).or_default() += 1;
        }
        true
    }

    pub fn replied(&mut self, now: Instant, path: impl FnOnce() -> Path) {
        if !self.fruitless.is_empty() && self.forgive_at > Some(now) {
            path()
                .0
                .iter()
                .for_each(|step| _ = self.fruitless.remove(step));
        }
    }
}
