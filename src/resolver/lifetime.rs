//! For how long an upstream's reply is fresh.

use std::time::{Duration, Instant};

use super::question::{NameKind, Question};
use crate::wire::{Age, Reply};

const MAX_SECONDS: u32 = 3600;
/// A negative answer in the cluster domain is cached only briefly, since it could hide a new
/// Service.
const CLUSTER_NEGATIVE_SECONDS: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Lifetime {
    pub began: Instant,
    pub seconds: u32,
}

impl Lifetime {
    /// A reply with TTL 0, or a negative answer without an SOA (RFC 2308 §5), is never fresh.
    pub fn of(reply: &Reply, question: &Question, arrived: Instant) -> Self {
        let most = match question.kind == NameKind::Cluster && reply.is_negative(&question.query) {
            true => CLUSTER_NEGATIVE_SECONDS,
            false => MAX_SECONDS,
        };
        Self {
            began: arrived,
            seconds: reply.lifetime(&question.query).unwrap_or(0).min(most),
        }
    }

    pub fn length(self) -> Duration {
        Duration::from_secs(self.seconds.into())
    }

    pub fn end(self) -> Instant {
        self.began + self.length()
    }

    /// `None` once the reply has expired.
    pub fn age(self, now: Instant) -> Option<Age> {
        let age = now.saturating_duration_since(self.began).as_secs();
        (age < self.seconds.into()).then_some(Age::Seconds(age as u32))
    }

    pub fn overdue(self, now: Instant) -> Duration {
        now.saturating_duration_since(self.end())
    }
}
