//! Keeps the queries that wait, and the fetches behind them, within their budget.

use std::time::Instant;

use super::answers::Step;
use super::delivery::Served;
use super::plan::News;
use super::upstreams::FetchId;
use super::waiting::{Awaited, Ticket, Waiting};
use super::{Resolver, shares};
use crate::metrics::Bound;
use crate::panics::contain;

/// What can be given up to make room.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    Query(Ticket),
    /// A fetch that no client waits for any more.
    Refresh(FetchId),
}

impl Resolver {
    /// Frees an eighth of the budget, so that the cost of choosing is spread over many queries.
    pub(super) fn make_room(&mut self, now: Instant) {
        let is_awaited =
            |waiting: &Waiting, fetch| waiting.queue(Awaited::Upstream(fetch)).next().is_some();
        let queries = self
            .waiting
            .holders(now)
            .map(|holder| holder.map(Place::Query));
        let refreshes = (self.answers.upstreams.holders(now))
            .filter(|holder| !is_awaited(&self.waiting, holder.id))
            .map(|holder| holder.map(Place::Refresh));
        let mut places = shares::heaviest_first(queries.chain(refreshes).collect());
        while self.bytes() > self.budget.waiting / 8 * 7
            && let Some(place) = places.next()
        {
            self.metrics.dropped(Bound::QueriesInFlight);
            let fetch = match place {
                Place::Query(ticket) => self.turn_away(now, ticket),
                Place::Refresh(fetch) => Some(fetch),
            };
            if let Some(fetch) = fetch.filter(|&fetch| !is_awaited(&self.waiting, fetch)) {
                self.answers.upstreams.cancel(now, fetch);
            }
        }
    }

    /// Gives a query what there is without waiting, and returns the fetch that it waited for.
    fn turn_away(&mut self, now: Instant, ticket: Ticket) -> Option<FetchId> {
        let mut lookup = self.waiting.remove(ticket)?;
        let (fetch, limit) = (
            lookup.fetch,
            self.delivery.limit(&lookup.asked.query, lookup.client),
        );
        let failure = Served::failure(&lookup.asked, "too many queries in flight");
        let news = Some(News::Failure(failure.clone()));
        let served = match contain(|| self.answers.advance(now, &mut lookup, limit, news)) {
            Some(Step::Done(served)) => served,
            _ => failure,
        };
        self.delivery.time(1, now - lookup.arrived);
        let answer = self.delivery.answer(now, &lookup, served);
        self.replies.push_back((ticket, answer));
        fetch
    }
}
