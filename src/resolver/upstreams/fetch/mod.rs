//! One question at a route's upstreams: whom to ask when, and whose reply counts.

mod replies;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::demand::Demand;
use super::exchange::{Exchange, State};
use super::failure::Failure;
use super::outcome::{Found, Outcome, Partial, Quality};
use super::routes::Route;
use super::tries::Tries;
use crate::resolver::patience::{ALL_TRIES, ONE_TRY, WITH_SILENT_UPSTREAMS};
use crate::resolver::question::{Client, Question};
use crate::routes::Protocol;
use crate::wire::Reply;

/// From 20 ms, this makes four retries in the first 1.2 s.
const BACKOFF: u32 = 3;
const MAX_GAP: Duration = Duration::from_millis(1200);
/// After a pause this long, old tries say nothing about a new one, and the fetch starts afresh.
const GOES_COLD_AFTER: Duration = Duration::from_secs(3);
/// In a loop each try comes back as a new client, which would keep the fetch going for ever.
const MAX_LIFE: Duration = Duration::from_secs(30);
/// A question that comes again after this many tries in a row may be podnamed's own.
const ECHOES_OF_A_LOOP: u8 = 3;

/// What a fetch works with.
pub(super) struct Context<'a> {
    pub now: Instant,
    pub tries: &'a mut Tries,
    pub route: &'a mut Route,
    pub outcomes: &'a mut VecDeque<Outcome>,
}

pub(super) struct Fetch {
    pub demand: Demand,
    pub route: usize,
    objects: u64,
    pub began: Instant,
    /// In the route's order.
    exchanges: Vec<Exchange>,
    next_retry: Instant,
    retry_gap: Duration,
    /// After a stand-in's reply has been passed on, it only listens for a better one.
    pub is_answered: bool,
    /// Whether an upstream has truncated its reply.
    is_large: bool,
    pub partial: Option<Partial>,
    /// What goes out if every upstream fails.
    last_resort: Option<Found>,
    echoes: u8,
    /// When it was last put in another way, or again after an outage. The time before that does not
    /// show that the upstream is slow.
    pub asked_anew: Option<Instant>,
}

impl Fetch {
    pub fn new(now: Instant, demand: Demand, objects: u64, index: usize, route: &Route) -> Self {
        Self {
            demand,
            route: index,
            objects,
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

    pub fn is_cold(&self, now: Instant) -> bool {
        self.exchanges.iter().all(|exchange| {
            let is_asked = matches!(exchange.state, State::Waiting | State::Failed);
            is_asked && now > exchange.last_sent + GOES_COLD_AFTER
        })
    }

    /// Directly, a new client would ask an upstream that has failed again.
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

    /// Another client has the same question, or the same client asks again.
    pub fn join(&mut self, now: Instant, question: &Rc<Question>, client: Client) {
        if self.demand.lacks_offer_of(question) {
            self.asked_anew = Some(now);
        }
        self.demand.add(now, question, client);
        let is_cold = self.is_cold(now);
        if is_cold {
            (self.began, self.retry_gap, self.echoes) = (now, Duration::ZERO, 0);
            (self.partial, self.is_large) = (None, false);
        }
        if is_cold || self.has_another_chance(now) {
            let mut is_later_one_asked = false;
            for exchange in self.exchanges.iter_mut().rev() {
                let was_waiting = exchange.is_waiting();
                if is_cold || exchange.deserves_another_try(now, &self.demand) {
                    exchange.state = State::Unasked;
                    exchange.is_second_chance = is_later_one_asked && !is_cold;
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
            .any(|it| it.is_waiting() && !it.is_paid_for);
        self.echoes = self.echoes.saturating_add(is_echo.into());
        (self.exchanges.iter_mut()).for_each(|exchange| exchange.is_paid_for = true);
    }

    /// An upstream that was silent is back, so a client that still waits gets one more try there.
    pub fn upstream_is_back(&mut self, now: Instant, upstream: usize) -> bool {
        let is_wanted = now < self.demand.last_asked + ONE_TRY;
        let Some(exchange) = self.exchange_at(upstream).filter(|_| is_wanted) else {
            return false;
        };
        exchange.is_paid_for = true;
        self.asked_anew = Some(now);
        true
    }

    pub fn loop_proven(&mut self, cx: &mut Context, upstream: usize) {
        self.note_failure(cx, upstream, &Failure::Loop, None);
        if let Some(exchange) = self.exchange_at(upstream) {
            exchange.fail_now(cx.now, Failure::Loop);
        }
    }

    /// Does all that is due. Returns when to call again, or `None` when the fetch is over.
    pub fn poll(&mut self, cx: &mut Context) -> Option<Instant> {
        let end = (self.demand.last_asked + ALL_TRIES).min(self.began + MAX_LIFE);
        let wake = (cx.now < end)
            .then(|| self.go_through_upstreams(cx))
            .flatten();
        let is_worth_waiting = |exchange: &Exchange| {
            let is_silent = cx.tries.upstreams[exchange.upstream]
                .health
                .is_silent(cx.now);
            exchange.is_waiting() && !(self.is_answered && is_silent)
        };
        if cx.now >= end || !self.exchanges.iter().any(is_worth_waiting) {
            self.end(cx);
            return None;
        }
        let retry = self.retry_if_due(cx);
        self.look_for_loop(cx);
        [wake, retry, Some(end)].into_iter().flatten().min()
    }

    pub fn cancel(&mut self, now: Instant, tries: &mut Tries) {
        for exchange in &mut self.exchanges {
            exchange.end(now, &self.demand, tries, None);
        }
    }

    /// Each upstream is asked, and its reply counts, once those before it have had their time.
    fn go_through_upstreams(&mut self, cx: &mut Context) -> Option<Instant> {
        let (now, count) = (cx.now, self.exchanges.len());
        let (mut stand_in_at, mut miss_counts_at, mut wake) = (self.began, self.began, None);
        let mut wake_at = |moment: Option<Instant>| wake = moment.into_iter().chain(wake).min();
        let mut needs_tls = false;
        for (index, exchange) in self.exchanges.iter_mut().enumerate() {
            let upstream = &cx.tries.upstreams[exchange.upstream];
            needs_tls |= upstream.is_verified == Some(false);
            if needs_tls && !matches!(upstream.address.protocol, Protocol::Tls(_)) {
                exchange.end(now, &self.demand, cx.tries, None);
                continue;
            }
            match &exchange.state {
                State::Unasked if now < stand_in_at => {
                    wake_at(Some(stand_in_at));
                    break;
                }
                State::Unasked => {
                    exchange.begin(now, upstream, self.is_large);
                    let timeout = upstream.health.timeout(self.demand.question.names);
                    self.retry_gap = self.retry_gap.max(timeout);
                    self.next_retry = now + timeout;
                }
                State::Replied(reply, (arrived, took)) => {
                    // Earlier upstreams have had their time if the fetch has started afresh since.
                    let is_late = *arrived < self.began + *took;
                    let is_miss = reply.is_negative(&self.demand.question.query);
                    match if is_miss { miss_counts_at } else { stand_in_at } {
                        counts_at if now < counts_at && !is_late => wake_at(Some(counts_at)),
                        _ => self.accept(cx, index),
                    }
                    break;
                }
                State::Waiting | State::Failed => {}
            }
            if exchange.is_waiting() {
                wake_at(exchange.watch(now, &self.demand, cx.tries, index + 1 < count));
            }
            if exchange.is_waiting() && !self.is_answered {
                wake_at(exchange.send_due(now, &self.demand, cx.tries));
            }
            if exchange.is_waiting() && !exchange.is_second_chance {
                let upstream = &cx.tries.upstreams[exchange.upstream];
                stand_in_at = stand_in_at.max(exchange.stand_in_at(&self.demand, upstream));
                miss_counts_at =
                    miss_counts_at.max(exchange.miss_counts_at(upstream, self.is_large));
            }
        }
        wake
    }

    /// Each round asks one upstream again, if the route's allowance has room.
    fn retry_if_due(&mut self, cx: &mut Context) -> Option<Instant> {
        let (now, demand) = (cx.now, &self.demand);
        if self.is_answered || now >= self.began + WITH_SILENT_UPSTREAMS && !demand.over_tcp {
            return None;
        }
        if now < self.next_retry {
            return Some(self.next_retry);
        }
        self.retry_gap = (self.retry_gap * BACKOFF).min(MAX_GAP);
        self.next_retry = now + self.retry_gap;
        let is_in_doubt =
            |it: &Exchange| cx.tries.upstreams[it.upstream].health.silent_at().is_some();
        let overdue = (self.exchanges.iter_mut())
            .take_while(|exchange| !exchange.has_replied())
            .filter(|exchange| exchange.is_overdue(now, demand, cx.tries));
        let chosen =
            overdue.min_by_key(|it| (!it.could_try_tcp(demand), is_in_doubt(it), it.last_sent));
        if let Some(exchange) = chosen {
            let mut is_allowed = || {
                now < self.began + WITH_SILENT_UPSTREAMS && cx.route.spend_retry(now, demand.path())
            };
            if is_allowed() {
                exchange.retry(now, demand, cx.tries);
            }
            // Its UDP may be blocked, and then a TCP client would have been served.
            let upstream = &mut cx.tries.upstreams[exchange.upstream];
            if exchange.could_try_tcp(demand)
                && (upstream.free_tcp_tries.allows(now) || is_allowed())
            {
                exchange.send_over_stream(now, demand, cx.tries, true);
            }
        }
        Some(self.next_retry)
    }

    fn look_for_loop(&mut self, cx: &mut Context) {
        if self.echoes == ECHOES_OF_A_LOOP {
            self.echoes += 1;
            for exchange in self
                .exchanges
                .iter()
                .filter(|exchange| exchange.is_waiting())
            {
                let check = &mut cx.tries.upstreams[exchange.upstream].loop_check;
                if let Some(probe) = check.probe(cx.now, &self.demand.question) {
                    cx.tries.probe(cx.now, exchange.upstream, probe, false);
                }
            }
        }
    }

    fn accept(&mut self, cx: &mut Context, index: usize) {
        let State::Replied(reply, timing) = &self.exchanges[index].state else {
            return;
        };
        let (mut reply, timing, mut quality) = (reply.clone(), Some(*timing), Quality::Good);
        if index > 0 && reply.is_negative(&self.demand.question.query) {
            // An upstream that had too many records to send knows better.
            reply = self.partial.take().map_or(reply, |partial| partial.reply);
            quality = Quality::Doubtful;
        }
        for mut exchange in self.exchanges.drain(index..) {
            exchange.end(cx.now, &self.demand, cx.tries, None);
        }
        self.tell(
            cx,
            Some(Found {
                reply,
                timing,
                quality,
            }),
        );
        (self.is_answered, self.partial) = (true, None);
    }

    fn end(&mut self, cx: &mut Context) {
        let replied = self.exchanges.iter().position(Exchange::has_replied);
        replied.into_iter().for_each(|index| self.accept(cx, index));
        for exchange in &mut self.exchanges {
            exchange.end(cx.now, &self.demand, cx.tries, Some(&Failure::Silence));
        }
        if self.is_answered {
            return;
        }
        let found = |reply, quality| Found {
            reply,
            timing: None,
            quality,
        };
        let partial = self
            .partial
            .take()
            .map(|partial| found(partial.reply, Quality::Doubtful));
        let silence = || {
            found(
                Rc::new(Reply::no_reply(&self.demand.question.query)),
                Quality::Failure,
            )
        };
        let found = partial.or(self.last_resort.take()).unwrap_or_else(silence);
        self.tell(cx, Some(found));
    }

    fn tell(&self, cx: &mut Context, found: Option<Found>) {
        // Woken with no news once the fetch is answered, a client would start another.
        cx.outcomes
            .retain(|it| it.fetch != self.demand.fetch || it.found.is_some());
        cx.outcomes.push_back(Outcome {
            fetch: self.demand.fetch,
            question: self.demand.question.clone(),
            objects: self.objects,
            is_replacement: self.is_answered,
            found,
        });
    }

    fn exchange_at(&mut self, upstream: usize) -> Option<&mut Exchange> {
        self.exchanges
            .iter_mut()
            .find(|it| it.upstream == upstream && it.is_waiting())
    }
}
