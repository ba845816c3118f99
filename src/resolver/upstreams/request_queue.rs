//! The queries that wait for a TCP or TLS connection to one upstream.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::outbox::TryId;
use crate::resolver::fairness::Path;

pub(super) struct Request {
    pub id: TryId,
    pub message: Vec<u8>,
    pub path: Path,
    /// After this long its connection may be given up for another query.
    pub overdue_after: Duration,
}

/// The lowest rank comes first, and within a rank the oldest try.
#[derive(Default)]
pub(super) struct RequestQueue {
    in_order: BTreeMap<(usize, TryId), Request>,
    /// Each request's rank, and when it joined the queue.
    ranks: BTreeMap<TryId, (usize, Instant)>,
}

impl RequestQueue {
    pub fn len(&self) -> usize {
        self.in_order.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Request> {
        self.in_order.values()
    }

    pub fn insert(&mut self, now: Instant, rank: usize, request: Request) {
        self.ranks.insert(request.id, (rank, now));
        self.in_order.insert((rank, request.id), request);
    }

    pub fn remove(&mut self, id: TryId) -> Option<Request> {
        let (rank, _) = self.ranks.remove(&id)?;
        self.in_order.remove(&(rank, id))
    }

    pub fn pop_first(&mut self) -> Option<Request> {
        let (_, request) = self.in_order.pop_first()?;
        self.ranks.remove(&request.id);
        Some(request)
    }

    /// The request that has waited longest, and when it joined the queue.
    pub fn longest_waiting(&self) -> Option<(TryId, Instant)> {
        let joined = self.ranks.iter().map(|(&id, &(_, since))| (id, since));
        joined.min_by_key(|&(_, since)| since)
    }
}
