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
    pub usual: Duration,
    /// When all of them will have proved silent, if all are in doubt.
    pub silent_at: Option<Instant>,
    /// A truncated reply, and when the whole one will be overdue.
    pub partial: Option<(Rc<Reply>, Instant)>,
}

/// A fetch may have several: a truncated reply, a stand-in's, and the one that replaces it.
pub(in crate::resolver) struct Outcome {
    pub fetch: FetchId,
    pub question: Rc<Question>,
    /// As given when the fetch began.
    pub objects: u64,
    /// `None` if only the [`Outlook`] has changed.
    pub found: Option<Found>,
}

pub(in crate::resolver) struct Found {
    pub reply: Rc<Reply>,
    pub took: Duration,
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
