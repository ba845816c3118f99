//! Replies that are ready to be given, as the cache and the resolver pass them around.

use std::rc::{Rc, Weak};

use crate::dns::metrics::Source;
use crate::dns::question::Question;
use crate::dns::wire::{Age, Reply};
use crate::dns::zone::Dependencies;

/// A reply, and how it came about.
#[derive(Clone, Debug)]
pub struct Served {
    pub reply: Rc<Reply>,
    pub source: Source,
    pub age: Age,
}

impl Served {
    pub fn new(reply: impl Into<Rc<Reply>>, source: Source) -> Self {
        Self {
            reply: reply.into(),
            source,
            age: Age::Seconds(0),
        }
    }

    pub fn failure(question: &Question, why: &str) -> Self {
        Self::new(Reply::failure(&question.query, why), Source::Error)
    }
}

/// A [`Verdict`](crate::dns::answer::Verdict) whose records have been encoded as a reply.
#[derive(Clone, Debug)]
pub enum OwnAnswer {
    Own(Served),
    /// For when the upstream has no records, fails or stays silent.
    Fallback(Served),
    /// Records that the upstream's reply may correct, and the last reply that did.
    Outdated(Served, Weak<Reply>),
    Forward,
    /// The Services have not been loaded yet.
    Wait,
    /// A relay has been asked for the Service.
    Subscribe,
}

impl OwnAnswer {
    pub fn served(&self) -> Option<&Served> {
        match self {
            Self::Own(served) | Self::Fallback(served) | Self::Outdated(served, _) => Some(served),
            Self::Forward | Self::Wait | Self::Subscribe => None,
        }
    }
}

/// All that podnamed's own answer to one query depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Version {
    pub zone: Dependencies,
    pub reloads: u64,
}
