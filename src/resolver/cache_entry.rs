//! Everything that is cached for one query.

use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::delivery::Served;
use super::lifetime::Lifetime;
use super::own_names::{OwnAnswer, Version};
use super::usage::Usage;
use crate::metrics::Source;
use crate::wire::Reply;

#[derive(Default)]
pub(super) struct Entry {
    /// The answer as last given, for the fast path. It shares its reply with another field.
    pub finished: Option<FinishedAnswer>,
    pub fetched: Option<CachedReply>,
    pub failed: Option<Box<CachedFailure>>,
    pub own: Option<Box<(Version, OwnAnswer)>>,
    pub chain: Option<Box<Chain>>,
}

pub(super) struct FinishedAnswer {
    /// The generation in which it was made. In a later one the fast path ignores it.
    pub generation: u64,
    pub reply: Rc<Reply>,
    pub source: Source,
    /// The lifetime and usage of the upstream's reply in it. `None` if all its records are
    /// podnamed's own.
    pub lifetime: Option<(Lifetime, Weak<Usage>)>,
}

/// The upstream's last reply.
#[derive(Clone)]
pub(super) struct CachedReply {
    pub reply: Rc<Reply>,
    pub lifetime: Lifetime,
    pub took: Duration,
    /// The revision of the Service behind the name, if any, when the upstream was asked.
    pub revision: u64,
    /// False for a truncated reply, and for a negative answer from any upstream but the first.
    pub is_definite: bool,
    /// Whether this or an earlier reply has said that the name exists.
    pub has_existed: bool,
    /// Set once the name has been asked for a second time.
    pub usage: Option<Rc<Usage>>,
}

/// The upstream's failures since its last reply (RFC 9520 §3.2).
#[derive(Debug)]
pub(super) struct CachedFailure {
    pub served: Served,
    pub at: Instant,
    pub in_a_row: u32,
}

/// CNAMEs joined to their target's records. It is valid for as long as its parts are the same.
#[derive(Debug)]
pub(super) struct Chain {
    pub parts: Vec<Weak<Reply>>,
    pub reply: Rc<Reply>,
}

impl Entry {
    /// The bytes that it uses on the heap.
    pub fn size(&self) -> usize {
        let fetched = self.fetched.as_ref().map(|fetched| {
            fetched.reply.size() + fetched.usage.as_ref().map_or(0, |usage| usage.size())
        });
        let failed =
            (self.failed.as_ref()).map(|it| size_of::<CachedFailure>() + it.served.reply.size());
        let own = self.own.as_ref().map(|own| {
            size_of_val(&**own) + own.1.served().map_or(0, |served| served.reply.size())
        });
        let chain = self.chain.as_ref().map(|chain| {
            size_of::<Chain>() + chain.parts.len() * size_of::<Reply>() + chain.reply.size()
        });
        [fetched, failed, own, chain].into_iter().flatten().sum()
    }
}

impl CachedFailure {
    /// Failures further apart than this do not count as consecutive.
    pub const RUN_ENDS_AFTER: Duration = Duration::from_secs(10);

    /// The first failure is not served from the cache, so that a client's own retry reaches the
    /// upstream. Later ones are, for 1, 2 and then 3 s.
    pub fn is_fresh(&self, now: Instant) -> bool {
        now < self.at + Duration::from_secs((self.in_a_row - 1).min(3).into())
    }
}
