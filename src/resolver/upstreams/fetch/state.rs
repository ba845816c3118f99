//! The state of one fetch, and how a further client joins it.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::resolver::client_timeouts::TRY_TIMEOUT;
use crate::resolver::question::{Client, Question};
use crate::resolver::upstreams::demand::Demand;
use crate::resolver::upstreams::exchange::{Exchange, State};
use crate::resolver::upstreams::outcome::{Found, Outcome, Partial};
use crate::resolver::upstreams::routes::Route;
use crate::resolver::upstreams::tries::Tries;

/// After a pause this long, old tries say nothing about a new one, and the fetch starts afresh.
const OUTDATED_AFTER: Duration = Duration::from_secs(3);

/// What a fetch works with.
pub struct Context<'a> {
    pub now: Instant,
    pub tries: &'a mut Tries,
    pub route: &'a mut Route,
    pub outcomes: &'a mut VecDeque<Outcome>,
}

pub struct Fetch {
    pub demand: Demand,
    pub route: usize,
    pub(super) revision: u64,
    pub began: Instant,
    /// In the route's order.
    pub(super) exchanges: Vec<Exchange>,
    pub(super) next_retry: Instant,
    pub(super) retry_gap: Duration,
    /// A reply has been passed on. The fetch now only listens for a better one from an earlier
    /// upstream.
    pub is_answered: bool,
    /// Whether an upstream has truncated its reply.
    pub(super) is_large: bool,
    pub partial: Option<Partial>,
    /// What goes out if every upstream fails.
    pub(super) last_resort: Option<Found>,
    pub(super) echoes: u8,
    /// When the query was last sent in another form, or again after an outage. The time before that
    /// does not show that the upstream is slow.
    pub asked_anew: Option<Instant>,
}

impl Fetch {
    pub fn new(now: Instant, demand: Demand, revision: u64, index: usize, route: &Route) -> Self {
        Self {
            demand,
            route: index,
            revision,
            began: now,
            exchanges: (route.upstreams.iter())
                .map(|&upstream| Exchange::new(now, upstream, upstream == route.upstreams[0]))
                .collect(),
            next_retry: now,
            retry_gap: Duration::ZERO,
            is_answered: false,
            is_large: false,
            partial: None,
            last_resort: None,
            echoes: 0,
            asked_anew: None,
        }
    }

    pub fn is_outdated(&self, now: Instant) -> bool {
        self.exchanges.iter().all(|exchange| {
            let is_asked = matches!(exchange.state, State::Waiting | State::Failed);
            is_asked && now > exchange.last_sent + OUTDATED_AFTER
        })
    }

    /// Whether an upstream that has failed should be asked again, as a new client would do without
    /// podnamed.
    pub fn has_another_chance(&self, now: Instant) -> bool {
        let deserves_one = |it: &Exchange| it.deserves_another_try(now, &self.demand);
        !self.exchanges.iter().any(Exchange::has_replied) && self.exchanges.iter().any(deserves_one)
    }

    /// Without its tries.
    pub fn size(&self) -> usize {
        let replies = self
            .exchanges
            .iter()
            .filter_map(|exchange| match &exchange.state {
                State::Replied(reply, _) => Some(reply),
                _ => None,
            });
        let replies = replies.chain(self.partial.iter().map(|partial| &partial.reply));
        let replies = replies.chain(self.last_resort.iter().map(|found| &found.reply));
        size_of::<Self>()
            + size_of_val(&*self.exchanges)
            + 2 * self.demand.question.size()
            + replies.map(|reply| reply.size()).sum::<usize>()
    }

    /// Another client has the same query, or the same client asks again.
    pub fn join(&mut self, now: Instant, question: &Rc<Question>, client: Client) {
        if self.demand.lacks_offer_of(question) {
            self.asked_anew = Some(now);
        }
        self.demand.add(now, question, client);
        let is_outdated = self.is_outdated(now);
        if is_outdated {
            (self.began, self.retry_gap, self.echoes) = (now, Duration::ZERO, 0);
            (self.partial, self.is_large) = (None, false);
        }
        if is_outdated || self.has_another_chance(now) {
            let mut is_later_one_asked = false;
            for exchange in self.exchanges.iter_mut().rev() {
                let was_waiting = exchange.is_waiting();
                if is_outdated || exchange.deserves_another_try(now, &self.demand) {
                    exchange.state = State::Unasked;
                    exchange.is_second_chance = is_later_one_asked && !is_outdated;
                }
                is_later_one_asked |= was_waiting;
            }
        }
        if !client.tcp
            && self
                .partial
                .take_if(|partial| partial.age(now).is_none())
                .is_some()
        {
            self.exchanges.iter_mut().for_each(Exchange::ask_afresh);
        }
        let is_echo = self
            .exchanges
            .iter()
            .any(|it| it.is_waiting() && !it.client_has_retried);
        self.echoes = self.echoes.saturating_add(is_echo.into());
        (self.exchanges.iter_mut()).for_each(|exchange| exchange.client_has_retried = true);
    }

    /// An upstream that was silent is back, so a client that still waits gets one more try there.
    pub fn upstream_is_back(&mut self, now: Instant, upstream: usize) -> bool {
        let is_wanted = now < self.demand.last_asked + TRY_TIMEOUT;
        let Some(exchange) = self.exchange_at(upstream).filter(|_| is_wanted) else {
            return false;
        };
        exchange.client_has_retried = true;
        self.asked_anew = Some(now);
        true
    }

    pub fn cancel(&mut self, now: Instant, tries: &mut Tries) {
        for exchange in &mut self.exchanges {
            exchange.end(now, &self.demand, tries, None);
        }
    }

    pub(super) fn report_outcome(&self, cx: &mut Context, found: Option<Found>) {
        // Drop earlier outcomes without a reply: a query woken by one after the fetch is answered
        // would start another fetch.
        cx.outcomes
            .retain(|it| it.fetch != self.demand.fetch || it.found.is_some());
        cx.outcomes.push_back(Outcome {
            fetch: self.demand.fetch,
            question: self.demand.question.clone(),
            revision: self.revision,
            is_replacement: self.is_answered,
            found,
        });
    }

    pub(super) fn exchange_at(&mut self, upstream: usize) -> Option<&mut Exchange> {
        self.exchanges
            .iter_mut()
            .find(|it| it.upstream == upstream && it.is_waiting())
    }
}
