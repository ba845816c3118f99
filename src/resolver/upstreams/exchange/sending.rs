//! Which messages go to the upstream, and when.

use std::time::{Duration, Instant};

use super::state::Exchange;
use crate::resolver::upstreams::connections::Purpose;
use crate::resolver::upstreams::demand::Demand;
use crate::resolver::upstreams::rtt::MAX_TIMEOUT;
use crate::resolver::upstreams::tries::{Form, Tries, Try};
use crate::routes::Protocol;
use crate::wire::{CLASSIC_PAYLOAD, SAFE_PAYLOAD};

/// TCP retransmits by itself, so a second try only helps against a dead connection.
const SECOND_CONNECTION_AFTER: Duration = Duration::from_millis(100);
/// Just under the time after which musl asks again.
const FURTHER_CONNECTION_AFTER: Duration = Duration::from_millis(2400);

impl Exchange {
    /// Sends the tries that are due and are not charged to the retry budget. Returns when to call
    /// again.
    pub fn send_due(
        &mut self,
        now: Instant,
        demand: &Demand,
        tries: &mut Tries,
    ) -> Option<Instant> {
        let health = &tries.upstreams[self.upstream].health;
        let timeout = health.timeout(demand.question.kind);
        let may_drop_udp = health.may_drop_udp;
        if tries.upstreams[self.upstream].address.protocol == Protocol::Udp {
            self.send_missing_offers(now, demand, tries);
        } else if demand.offers.without_edns && !self.progress.has_streamed_without_edns {
            self.send_over_stream(now, demand, tries, false);
        }
        // A client that asked over TCP would not have suffered UDP's losses, so TCP is tried once
        // UDP is overdue.
        let is_there = tries.upstreams[self.upstream]
            .health
            .heard_since(self.began)
            .is_some();
        let tcp_due = self.could_try_tcp(demand).then_some(self.began + timeout);
        if tcp_due.is_some_and(|due| due <= now) && is_there && !self.progress.needs_stream {
            self.send_over_stream(now, demand, tries, true);
        }
        if self.progress.needs_stream || may_drop_udp {
            let due = self.stream_due(timeout);
            if due.is_some_and(|due| due <= now) {
                self.send_over_stream(now, demand, tries, self.progress.streamed.is_some());
            }
        }
        let stream_due = self
            .stream_due(timeout)
            .filter(|_| self.progress.needs_stream);
        if !self.may_fit_udp(demand) {
            return stream_due;
        }
        // The gaps grow, so a dead name that is asked for all the time costs few packets.
        let due = self.last_sent + ((self.last_sent - self.began) / 2).clamp(timeout, MAX_TIMEOUT);
        if self.client_has_retried && due <= now {
            self.retry_with(demand.payload(), now, demand, tries);
        }
        let moments = [
            self.client_has_retried.then_some(due),
            tcp_due.filter(|&due| due > now),
            stream_due.filter(|&due| due > now),
        ];
        moments.into_iter().flatten().min()
    }

    /// Each way in which a client has asked over UDP goes out once.
    fn send_missing_offers(&mut self, now: Instant, demand: &Demand, tries: &mut Tries) {
        let may_drop_edns = tries.upstreams[self.upstream].health.may_drop_edns;
        let mut wanted = demand.offers;
        match (self.progress.needs_stream, may_drop_edns) {
            // EDNS may bring all of a truncated reply sooner than TCP does.
            (true, false) => wanted.add(Some(SAFE_PAYLOAD)),
            (false, true) => wanted.add(demand.safe_payload()),
            _ => {}
        }
        if wanted.edns > self.progress.offered.edns && !self.progress.refuses_edns {
            self.send(now, demand, tries, Form::udp(wanted.edns), false);
        }
        if wanted.without_edns && !self.progress.offered.without_edns {
            self.send(now, demand, tries, Form::udp(None), false);
        }
    }

    fn stream_due(&self, timeout: Duration) -> Option<Instant> {
        match self.progress.streamed {
            None => Some(self.began),
            Some(_) if self.is_failing() => None,
            Some((1, last)) => Some(last + timeout.max(SECOND_CONNECTION_AFTER)),
            Some((_, last)) => self
                .client_has_retried
                .then_some(last + FURTHER_CONNECTION_AFTER),
        }
    }

    /// Whether a reply over UDP should have come by now.
    pub fn is_overdue(&self, now: Instant, demand: &Demand, tries: &Tries) -> bool {
        let timeout = tries.upstreams[self.upstream]
            .health
            .timeout(demand.question.kind);
        self.is_waiting() && self.may_fit_udp(demand) && now >= self.last_sent + timeout
    }

    /// The first two tries are in the client's own form. After that, every other one uses
    /// [`Demand::safe_payload`].
    pub fn retry(&mut self, now: Instant, demand: &Demand, tries: &mut Tries) {
        let payload = match self.progress.datagrams {
            sent if sent >= 2 && sent % 2 == 0 => demand.safe_payload(),
            _ => demand.payload(),
        };
        self.retry_with(payload, now, demand, tries);
    }

    /// Offers another size where that one is known not to work.
    fn retry_with(
        &mut self,
        payload: Option<u16>,
        now: Instant,
        demand: &Demand,
        tries: &mut Tries,
    ) {
        let payload = match payload.unwrap_or(CLASSIC_PAYLOAD) {
            _ if self.progress.refuses_edns => None,
            size if size <= self.progress.too_small => demand.offers.edns,
            _ => payload,
        };
        self.send(now, demand, tries, Form::udp(payload), true);
    }

    /// Whether a client that asked over TCP is waiting, and TCP has not been tried yet.
    pub fn could_try_tcp(&self, demand: &Demand) -> bool {
        demand.over_tcp && self.progress.streamed.is_none()
    }

    pub fn send_over_stream(
        &mut self,
        now: Instant,
        demand: &Demand,
        tries: &mut Tries,
        is_retry: bool,
    ) {
        let payload = demand
            .payload()
            .filter(|_| !self.progress.refuses_edns && !demand.offers.without_edns);
        self.send(now, demand, tries, Form::stream(payload), is_retry);
    }

    pub(super) fn send(
        &mut self,
        now: Instant,
        demand: &Demand,
        tries: &mut Tries,
        form: Form,
        is_retry: bool,
    ) {
        let what = Try {
            fetch: Some(demand.fetch),
            upstream: self.upstream,
            question: demand.question.clone(),
            client: demand.client,
            form,
            is_retry,
            purpose: (self.progress.streamed.filter(|_| is_retry))
                .map_or(Purpose::FirstTry, |(_, last)| Purpose::Replaces(last)),
        };
        self.open.push((tries.send(now, what), now));
        (self.last_sent, self.client_has_retried) = (now, false);
        if form.over_udp {
            self.progress.offered.add(form.payload);
            self.progress.datagrams += 1;
        } else {
            let earlier = self.progress.streamed.map_or(0, |(count, _)| count);
            self.progress.streamed = Some((earlier + 1, now));
            self.progress.has_streamed_without_edns |= form.payload.is_none();
        }
    }
}
