//! When each upstream is asked or asked again, and whose reply is accepted.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::state::{Context, Fetch};
use crate::resolver::client_timeouts::{SILENCE_TIMEOUT, TOTAL_TIMEOUT};
use crate::resolver::upstreams::exchange::{Exchange, State};
use crate::resolver::upstreams::failure::Failure;
use crate::resolver::upstreams::outcome::{Found, Quality};
use crate::routes::Protocol;
use crate::wire::Reply;

/// From 20 ms, this makes four retries in the first 1.2 s.
const BACKOFF: u32 = 3;
const MAX_GAP: Duration = Duration::from_millis(1200);
/// In a loop each try comes back as a new client, which would keep the fetch going for ever.
const MAX_DURATION: Duration = Duration::from_secs(30);
/// A query that arrives again after each of this many tries may be podnamed's own, coming back in a
/// loop.
const ECHOES_OF_A_LOOP: u8 = 3;

impl Fetch {
    /// Does all that is due. Returns when to call again, or `None` when the fetch is over.
    pub fn poll(&mut self, cx: &mut Context) -> Option<Instant> {
        let end = (self.demand.last_asked + TOTAL_TIMEOUT).min(self.began + MAX_DURATION);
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

    /// Each upstream is asked, and its reply counts, once those before it have had their time.
    fn go_through_upstreams(&mut self, cx: &mut Context) -> Option<Instant> {
        let (now, count) = (cx.now, self.exchanges.len());
        let (mut failover_at, mut negative_accepted_at, mut wake) = (self.began, self.began, None);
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
                State::Unasked if now < failover_at => {
                    wake_at(Some(failover_at));
                    break;
                }
                State::Unasked => {
                    exchange.begin(now, upstream, self.is_large);
                    let timeout = upstream.health.timeout(self.demand.question.kind);
                    self.retry_gap = self.retry_gap.max(timeout);
                    self.next_retry = now + timeout;
                }
                State::Replied(reply, (arrived, took)) => {
                    // Earlier upstreams have had their time if the fetch has started afresh since.
                    let is_late = *arrived < self.began + *took;
                    let is_negative = reply.is_negative(&self.demand.question.query);
                    match if is_negative {
                        negative_accepted_at
                    } else {
                        failover_at
                    } {
                        accepted_at if now < accepted_at && !is_late => wake_at(Some(accepted_at)),
                        _ => self.accept(cx, index),
                    }
                    break;
                }
                State::Waiting | State::Failed => {}
            }
            if exchange.is_waiting() {
                wake_at(exchange.check_deadlines(now, &self.demand, cx.tries, index + 1 < count));
            }
            if exchange.is_waiting() && !self.is_answered {
                wake_at(exchange.send_due(now, &self.demand, cx.tries));
            }
            if exchange.is_waiting() && !exchange.is_second_chance {
                let upstream = &cx.tries.upstreams[exchange.upstream];
                failover_at = failover_at.max(exchange.failover_at(&self.demand, upstream));
                negative_accepted_at = negative_accepted_at
                    .max(exchange.negative_accepted_at(upstream, self.is_large));
            }
        }
        wake
    }

    /// Each round asks one upstream again, if the route's retry budget allows.
    fn retry_if_due(&mut self, cx: &mut Context) -> Option<Instant> {
        let (now, demand) = (cx.now, &self.demand);
        if self.is_answered || now >= self.began + SILENCE_TIMEOUT && !demand.over_tcp {
            return None;
        }
        if now < self.next_retry {
            return Some(self.next_retry);
        }
        self.retry_gap = (self.retry_gap * BACKOFF).min(MAX_GAP);
        self.next_retry = now + self.retry_gap;
        let is_suspected =
            |it: &Exchange| cx.tries.upstreams[it.upstream].health.silent_at().is_some();
        let overdue = (self.exchanges.iter_mut())
            .take_while(|exchange| !exchange.has_replied())
            .filter(|exchange| exchange.is_overdue(now, demand, cx.tries));
        let chosen =
            overdue.min_by_key(|it| (!it.could_try_tcp(demand), is_suspected(it), it.last_sent));
        if let Some(exchange) = chosen {
            let mut is_allowed =
                || now < self.began + SILENCE_TIMEOUT && cx.route.spend_retry(now, demand.path());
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
            // A truncated reply from an earlier upstream shows that the name exists.
            reply = self.partial.take().map_or(reply, |partial| partial.reply);
            quality = Quality::Inconclusive;
        }
        for mut exchange in self.exchanges.drain(index..) {
            exchange.end(cx.now, &self.demand, cx.tries, None);
        }
        self.report_outcome(
            cx,
            Some(Found {
                reply,
                timing,
                quality,
            }),
        );
        (self.is_answered, self.partial) = (true, None);
    }

    pub(super) fn end(&mut self, cx: &mut Context) {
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
            .map(|partial| found(partial.reply, Quality::Inconclusive));
        let silence = || {
            found(
                Rc::new(Reply::no_reply(&self.demand.question.query)),
                Quality::Failure,
            )
        };
        let found = partial.or(self.last_resort.take()).unwrap_or_else(silence);
        self.report_outcome(cx, Some(found));
    }
}
