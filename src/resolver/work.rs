//! Shares out the CPU time for building large answers, each of which holds up all other queries.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use foldhash::HashMap;

/// Measured on SRV sets, the dearest kind. The resolver reads no clock to time them.
const TIME_PER_BYTE: Duration = Duration::from_nanos(30);
/// A smaller answer costs little more than its query does.
const LARGE: usize = 4096;
/// How far ahead of its share an account may run.
const BURST: Duration = Duration::from_millis(50);
const MAX_SHARERS: u32 = 16;

/// One client's questions about one version of one Service.
pub(super) type Account = (IpAddr, u64);

/// When each account will have paid for what was built for it.
#[derive(Default)]
pub(super) struct Work(HashMap<Account, Instant>);

impl Work {
    /// When the account may build again, unless that is now.
    pub fn next_turn(&self, now: Instant, account: Account) -> Option<Instant> {
        let paid = *self.0.get(&account)?;
        (paid > now + BURST).then(|| paid - BURST)
    }

    /// Large answers get half of the time, in equal parts for the accounts that want it.
    pub fn charge(&mut self, now: Instant, account: Account, bytes: usize) {
        if bytes >= LARGE {
            self.0.retain(|_, paid| *paid > now);
            let others = self.0.len() - usize::from(self.0.contains_key(&account));
            let sharers = (others as u32 + 1).min(MAX_SHARERS);
            *self.0.entry(account).or_insert(now) += TIME_PER_BYTE * bytes as u32 * 2 * sharers;
        }
    }
}
