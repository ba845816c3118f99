//! One allowance for a route's retries, so that many sidecars cannot finish off a struggling
//! upstream. A client or domain whose retries bring nothing is cut off before it has used it up.

use std::time::{Duration, Instant};

use crate::resolver::shares::Path;

const QUESTIONS_PER_RETRY: u32 = 5;
const BURST: u8 = 20;
const COUNTERS: usize = 1024;
/// After this long, one that was cut off may try again.
const FORGIVE_AFTER: Duration = Duration::from_secs(10);

pub(super) struct Retries {
    /// Counted in questions.
    balance: u32,
    /// For each step of a path, by its hash: the retries below it since the last reply below it.
    fruitless: Option<(Instant, Box<[u8; COUNTERS]>)>,
}

impl Retries {
    const FULL: u32 = BURST as u32 * QUESTIONS_PER_RETRY;

    pub fn new() -> Self {
        Self {
            balance: Self::FULL,
            fruitless: None,
        }
    }

    pub fn earn(&mut self) {
        self.balance = (self.balance + 1).min(Self::FULL);
    }

    pub fn spend(&mut self, now: Instant, path: Path) -> bool {
        self.forgive(now);
        let (_, counters) = (self.fruitless).get_or_insert_with(|| (now, Box::new([0; _])));
        // A deeper step has a lower limit, so a dead domain is cut off before its parent is.
        let mut steps = (0..).zip(path.0);
        let is_cut_off =
            steps.any(|(depth, step)| counters[step as usize % COUNTERS] >= BURST - 2 * depth);
        let Some(rest) = self
            .balance
            .checked_sub(QUESTIONS_PER_RETRY)
            .filter(|_| !is_cut_off)
        else {
            return false;
        };
        self.balance = rest;
        for step in path.0 {
            counters[step as usize % COUNTERS] += 1;
        }
        true
    }

    pub fn replied(&mut self, now: Instant, path: impl FnOnce() -> Path) {
        self.forgive(now);
        if let Some((_, counters)) = &mut self.fruitless {
            for step in path().0 {
                counters[step as usize % COUNTERS] = 0;
            }
        }
    }

    fn forgive(&mut self, now: Instant) {
        self.fruitless
            .take_if(|(since, _)| now >= *since + FORGIVE_AFTER);
    }
}
