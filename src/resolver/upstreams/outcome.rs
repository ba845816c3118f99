//! What the upstreams' side tells the rest of the resolver.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::tries::FetchId;
use crate::resolver::question::Question;
use crate::wire::Reply;

/// How the fetch for a query is going, and what can be expected from its upstreams.
pub struct FetchStatus {
    /// When the fetch began, or now if there is none.
    pub asked_since: Instant,
    /// When the query was last sent in another form, or again after an outage.
    pub asked_anew: Option<Instant>,
    pub usual: Duration,
    /// When all the upstreams will count as silent, if all are suspected to be down.
    pub silent_at: Option<Instant>,
    pub partial: Option<Partial>,
}

/// A truncated reply, while the whole one is being fetched.
#[derive(Clone)]
pub struct Partial {
    pub reply: Rc<Reply>,
    /// The size that its query offered.
    pub offered: u16,
    pub arrived: Instant,
    pub rest_is_overdue: Instant,
}

impl Partial {
    /// In seconds, or `None` once it has expired.
    pub fn age(&self, now: Instant) -> Option<u32> {
        let age = (now - self.arrived).as_secs() as u32;
        (Some(age) < self.reply.shortest_ttl()).then_some(age)
    }
}

/// News from a fetch. There may be several: a truncated reply, a later upstream's reply, and an
/// earlier upstream's that replaces it.
pub struct Outcome {
    pub fetch: FetchId,
    pub question: Rc<Question>,
    /// As given when the fetch began.
    pub revision: u64,
    /// Whether a later upstream's reply has been passed on before it.
    pub is_replacement: bool,
    /// `None` if only the [`FetchStatus`] has changed.
    pub found: Option<Found>,
}

pub struct Found {
    pub reply: Rc<Reply>,
    /// When it arrived, and how long it took. It may have waited for an earlier upstream since.
    pub timing: Option<(Instant, Duration)>,
    pub quality: Quality,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Quality {
    Good,
    /// Better than nothing, but worse than a stale answer: it is truncated, or a negative answer
    /// from a later upstream while an earlier one may know the name.
    Inconclusive,
    /// podnamed's own SERVFAIL, which says what went wrong.
    Failure,
}
