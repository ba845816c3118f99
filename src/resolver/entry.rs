//! All that is remembered about one question.

use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::delivery::Served;
use super::life::Life;
use super::own::{Own, Version};
use super::usage::Usage;
use crate::metrics::Source;
use crate::wire::Reply;

#[derive(Default)]
pub(super) struct Entry {
    /// The answer as last given, for the fast path. It shares its reply with another field.
    pub finished: Option<Finished>,
    pub fetched: Option<Fetched>,
    pub failed: Option<Box<Failed>>,
    pub own: Option<Box<(Version, Own)>>,
    pub chain: Option<Box<Chain>>,
}

pub(super) struct Finished {
    /// Once anything has changed, the answer is checked against what it depends on.
    pub generation: u64,
    pub reply: Rc<Reply>,
    pub source: Source,
    /// Of the upstream's reply in it. `None` if it is all podnamed's own.
    pub life: Option<(Life, Weak<Usage>)>,
}

/// The upstream's last reply.
#[derive(Clone)]
pub(super) struct Fetched {
    pub reply: Rc<Reply>,
    pub life: Life,
    pub took: Duration,
    /// The version of the Service behind the name, if any, when the question went out.
    pub objects: u64,
    /// False for a part of a reply, or a miss from an upstream that stood in for another.
    pub is_sure: bool,
    /// Whether this or an earlier reply has said that the name exists.
    pub once_existed: bool,
    /// From the second time that it is asked for.
    pub usage: Option<Rc<Usage>>,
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
        let fetched = self.fetched.as_ref().map(|fetched| {
            fetched.reply.size() + fetched.usage.as_ref().map_or(0, |usage| usage.size())
        });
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

impl Failed {
    /// A failure long after another does not continue its run.
    pub const RUN_ENDS_AFTER: Duration = Duration::from_secs(10);

    /// The first failure is not kept, so that a client's own second try reaches the upstream.
    /// The next ones are, for 1, 2 and then 3 s.
    pub fn holds(&self, now: Instant) -> bool {
        now < self.at + Duration::from_secs((self.in_a_row - 1).min(3).into())
    }
}
