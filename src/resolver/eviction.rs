//! Chooses what to give up when the waiting queries and their fetches exceed their budget.

use std::time::Instant;

use super::fairness::heaviest_first;
use super::upstreams::{FetchId, Upstreams};
use super::waiting::{Ticket, Waiting};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Evictable {
    Query(Ticket),
    /// A fetch that no client waits for any more.
    Refresh(FetchId),
}

pub(super) fn eviction_order(
    now: Instant,
    waiting: &Waiting,
    upstreams: &Upstreams,
) -> impl Iterator<Item = Evictable> + use<> {
    let queries = waiting
        .consumers(now)
        .map(|consumer| consumer.map(Evictable::Query));
    let refreshes = (upstreams.consumers(now))
        .filter(|consumer| !waiting.awaits(consumer.id))
        .map(|consumer| consumer.map(Evictable::Refresh));
    heaviest_first(queries.chain(refreshes).collect())
}
