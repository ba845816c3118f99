//! All that is remembered about one question.

use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::delivery::Served;
use super::own::{Own, Version};
use crate::metrics::Source;
use crate::wire::{Age, Reply};

#[derive(Debug, Default)]
pub(super) struct Entry {
    /// The answer as last given, for the fast path. It shares its reply with another field.
    pub finished: Option<Finished>,
    pub fetched: Option<Fetched>,
    pub failed: Option<Box<Failed>>,
    pub own: Option<Box<(Version, Own)>>,
    pub chain: Option<Box<Chain>>,
}

#[derive(Debug)]
pub(super) struct Finished {
    /// Once anything has changed, the answer is checked against what it depends on.
    pub generation: u64,
    pub reply: Rc<Reply>,
    pub source: Source,
    /// `None` if it is all podnamed's own.
    pub life: Option<Life>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Life {
    pub began: Instant,
    pub seconds: u32,
}

/// The upstream's last reply.
#[derive(Clone, Debug)]
pub(super) struct Fetched {
    pub reply: Rc<Reply>,
    pub life: Life,
    pub took: Duration,
    /// The version of the Service behind the name, if any, when the question went out.
    pub objects: u64,
}

/// The upstream's failures since its last reply (RFC 9520 §3.2).
#[derive(Debug)]
pub(super) struct Failed {
    pub served: Served,
    pub at: Instant,
    pub in_a_row: u32,
}

/// CNAMEs joined to their target's records. It holds for as long as its parts are the same.
#[derive(Debug)]
pub(super) struct Chain {
    pub parts: Vec<Weak<Reply>>,
    pub reply: Rc<Reply>,
}

impl Entry {
    /// The bytes that it holds on the heap.
    pub fn size(&self) -> usize {
        let fetched = self.fetched.as_ref().map(|fetched| fetched.reply.size());
        let failed = (self.failed.as_ref()).map(|it| size_of::<Failed>() + it.served.reply.size());
        let own = self.own.as_ref().map(|own| {
            size_of_val(&**own) + own.1.served().map_or(0, |served| served.reply.size())
        });
        let chain = self.chain.as_ref().map(|chain| {
            size_of::<Chain>() + chain.parts.len() * size_of::<Reply>() + chain.reply.size()
        });
        [fetched, failed, own, chain].into_iter().flatten().sum()
    }
}

impl Life {
    /// Unless it is over.
    pub fn age(self, now: Instant) -> Option<Age> {
        let age = now.saturating_duration_since(self.began).as_secs();
        (age < self.seconds.into()).then_some(Age::Seconds(age as u32))
    }

    pub fn overdue(self, now: Instant) -> Duration {
        now.saturating_duration_since(self.began + Duration::from_secs(self.seconds.into()))
    }
}

impl Failed {
    /// A failure long after another does not continue its run.
    pub const RUN_ENDS_AFTER: Duration = Duration::from_secs(10);

    /// The first failure is not kept, so that a client's own second try reaches the upstream.
    /// The next ones are, for 1, 2 and then 3 s.
    pub fn holds(&self, now: Instant) -> bool {
        now < self.at + Duration::from_secs((self.in_a_row - 1).min(3).into())
    }
}
