//! What the upstreams' side tells the rest of the resolver.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::tries::FetchId;
use crate::resolver::question::Question;
use crate::wire::Reply;

/// What a question can expect from its upstreams.
pub(in crate::resolver) struct Outlook {
    /// Since when it has been out, or now.
    pub asked_since: Instant,
    /// When it was last put in another way, or again after an outage.
    pub asked_anew: Option<Instant>,
    pub usual: Duration,
    /// When all of them will have proved silent, if all are in doubt.
    pub silent_at: Option<Instant>,
    pub partial: Option<Partial>,
}

/// A truncated reply, while the whole one is being fetched.
#[derive(Clone)]
pub(in crate::resolver) struct Partial {
    pub reply: Rc<Reply>,
    /// The size that its query offered.
    pub offered: u16,
    pub arrived: Instant,
    pub rest_is_overdue: Instant,
}

impl Partial {
    /// In seconds, unless it has expired.
    pub fn age(&self, now: Instant) -> Option<u32> {
        let age = (now - self.arrived).as_secs() as u32;
        (Some(age) < self.reply.shortest_ttl()).then_some(age)
    }
}

/// A fetch may have several: a truncated reply, a stand-in's, and the one that replaces it.
pub(in crate::resolver) struct Outcome {
    pub fetch: FetchId,
    pub question: Rc<Question>,
    /// As given when the fetch began.
    pub objects: u64,
    /// Whether a stand-in's reply has come before it.
    pub is_replacement: bool,
    /// `None` if only the [`Outlook`] has changed.
    pub found: Option<Found>,
}

pub(in crate::resolver) struct Found {
    pub reply: Rc<Reply>,
    /// When it arrived, and after how long. A stand-in's may have been held back since.
    pub timing: Option<(Instant, Duration)>,
    pub quality: Quality,
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::resolver) enum Quality {
    Good,
    /// Better than nothing, but not than an old answer: cut short, or a miss from an upstream
    /// that stood in for one which may know the name.
    Doubtful,
    /// podnamed's own SERVFAIL, which says what went wrong.
    Failure,
}
