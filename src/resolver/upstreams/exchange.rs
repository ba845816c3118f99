//! One question at one upstream: which messages go to it when, and what its replies mean.

use std::rc::Rc;
use std::time::{Duration, Instant};

use super::connections::Purpose;
use super::demand::{Demand, Offers};
use super::failure::Failure;
use super::outbox::TryId;
use super::rtt::MAX_TIMEOUT;
use super::tries::{Form, OpenTry, Tries, Try};
use super::upstream::Upstream;
use crate::resolver::patience::{ALL_TRIES, LATER_TRY, ONE_TRY, WITH_SILENT_UPSTREAMS};
use crate::resolver::sockets::Fault;
use crate::routes::Protocol;
use crate::wire::{CLASSIC_PAYLOAD, Reply, SAFE_PAYLOAD};

/// A working upstream that is slow about one name gets this long before a later one stands in.
const SLOW_NAME: Duration = Duration::from_secs(1);
/// While a later upstream is being asked, one that has failed is left alone for this long.
const FAILURE_KEPT: Duration = Duration::from_secs(1);
/// With no other upstream to turn to, probing is in no hurry.
const LONE_PROBE_DELAY: Duration = Duration::from_millis(200);
/// While a question is out, its upstream must be heard from this often, or it is probed.
const SIGN_OF_LIFE: Duration = Duration::from_secs(1);
/// TCP retransmits by itself, so a second try only helps against a dead connection.
const SECOND_CONNECTION_AFTER: Duration = Duration::from_millis(100);
/// Just under the time after which musl asks again.
const FURTHER_CONNECTION_AFTER: Duration = Duration::from_millis(2400);

pub(super) enum State {
    Unasked,
    Waiting,
    /// When, and after how long. The reply may have to wait for an earlier upstream.
    Replied(Rc<Reply>, (Instant, Duration)),
    Failed,
}

pub(super) struct Exchange {
    pub upstream: usize,
    pub state: State,
    /// Every try stays open for as long as a client would wait, so a late reply still counts.
    open: Vec<(TryId, Instant)>,
    began: Instant,
    /// How long a direct client would give this upstream before it turned to the next.
    patience: Duration,
    pub last_sent: Instant,
    /// A client has asked again. Directly that would have been a packet, so it pays for one.
    pub is_paid_for: bool,
    /// It has failed the question, so later upstreams do not wait while it is asked again.
    pub is_second_chance: bool,
    progress: Progress,
}

#[derive(Default)]
struct Progress {
    offered: Offers,
    datagrams: u32,
    /// How many tries have gone over a connection, and when the last did.
    streamed: Option<(u32, Instant)>,
    has_streamed_without_edns: bool,
    needs_stream: bool,
    /// Over UDP, no offer up to this size can bring the answer.
    too_small: u16,
    /// How long the last truncated reply took.
    took: Duration,
    refuses_edns: bool,
    /// A try has failed, and the others get until then.
    failing: Option<(Instant, Failure)>,
    is_reported: bool,
}

impl Exchange {
    pub fn new(now: Instant, upstream: usize, is_first: bool) -> Self {
        Self {
            upstream,
            state: State::Unasked,
            open: Vec::new(),
            began: now,
            patience: if is_first { ONE_TRY } else { LATER_TRY },
            last_sent: now,
            is_paid_for: false,
            is_second_chance: false,
            progress: Progress::default(),
        }
    }

    /// `is_large` if an earlier upstream has truncated its reply.
    pub fn begin(&mut self, now: Instant, upstream: &Upstream, is_large: bool) {
        let has_udp = upstream.address.protocol == Protocol::Udp;
        (self.state, self.began, self.is_paid_for) = (State::Waiting, now, false);
        self.progress = Progress {
            needs_stream: !has_udp || is_large,
            too_small: if has_udp { 0 } else { u16::MAX },
            ..Progress::default()
        };
    }

    pub fn has_replied(&self) -> bool {
        matches!(self.state, State::Replied(..))
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.state, State::Waiting)
    }

    /// Whether it has failed, and a new client could fare better.
    pub fn deserves_another_try(&self, now: Instant, demand: &Demand) -> bool {
        let was_too_large = self.progress.too_small > 0;
        matches!(self.state, State::Failed)
            && (now >= self.last_sent + FAILURE_KEPT || was_too_large && self.may_fit_udp(demand))
    }

    /// Whether some client has offered a size that the upstream has not truncated.
    fn may_fit_udp(&self, demand: &Demand) -> bool {
        let edns = demand.offers.edns.filter(|_| !self.progress.refuses_edns);
        edns.unwrap_or(CLASSIC_PAYLOAD) > self.progress.too_small
    }

    /// Sends whatever is due and needs no allowance. Returns when to call again.
    pub fn send_due(
        &mut self,
        now: Instant,
        demand: &Demand,
        tries: &mut Tries,
    ) -> Option<Instant> {
        let health = &tries.upstreams[self.upstream].health;
        let timeout = health.timeout(demand.question.names);
        let may_drop_udp = health.may_drop_udp;
        if tries.upstreams[self.upstream].address.protocol == Protocol::Udp {
            self.send_missing_offers(now, demand, tries);
        } else if demand.offers.without_edns && !self.progress.has_streamed_without_edns {
            self.send_over_stream(now, demand, tries, false);
        }
        // A TCP client would have lost nothing, so it gets its own transport once UDP is overdue.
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
        if self.is_paid_for && due <= now {
            self.retry_with(demand.payload(), now, demand, tries);
        }
        let moments = [
            self.is_paid_for.then_some(due),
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
            (false, true) => wanted.add(demand.modest_payload()),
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
            Some((_, last)) => self.is_paid_for.then_some(last + FURTHER_CONNECTION_AFTER),
        }
    }

    /// Whether a reply over UDP should have come by now.
    pub fn is_overdue(&self, now: Instant, demand: &Demand, tries: &Tries) -> bool {
        let timeout = tries.upstreams[self.upstream]
            .health
            .timeout(demand.question.names);
        self.is_waiting() && self.may_fit_udp(demand) && now >= self.last_sent + timeout
    }

    /// The client's own way twice, as it would, and then a more modest one every other time.
    pub fn retry(&mut self, now: Instant, demand: &Demand, tries: &mut Tries) {
        let payload = match self.progress.datagrams {
            sent if sent >= 2 && sent % 2 == 0 => demand.modest_payload(),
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

    /// Whether a TCP client waits, and its own transport has not been tried.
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

    fn send(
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
        (self.last_sent, self.is_paid_for) = (now, false);
        if form.over_udp {
            self.progress.offered.add(form.payload);
            self.progress.datagrams += 1;
        } else {
            let earlier = self.progress.streamed.map_or(0, |(count, _)| count);
            self.progress.streamed = Some((earlier + 1, now));
            self.progress.has_streamed_without_edns |= form.payload.is_none();
        }
    }

    /// Closes old tries, has a quiet upstream probed, and ends an exchange that has failed.
    /// Returns when to call again.
    pub fn watch(
        &mut self,
        now: Instant,
        demand: &Demand,
        tries: &mut Tries,
        has_stand_in: bool,
    ) -> Option<Instant> {
        for (id, _) in self
            .open
            .extract_if(.., |(_, sent)| now >= *sent + ALL_TRIES)
        {
            tries.close(now, id);
        }
        // Whatever has become of the stream, a client's larger offer may still bring the answer.
        let may_fail = !(self.progress.needs_stream && self.may_fit_udp(demand));
        if let Some((_, why)) = self
            .progress
            .failing
            .take_if(|(until, _)| may_fail && now >= *until)
        {
            self.end(now, demand, tries, Some(&why));
            return None;
        }
        let upstream = &mut tries.upstreams[self.upstream];
        let timeout = upstream.health.timeout(demand.question.names);
        let doubt_at = match upstream.health.heard_since(self.began) {
            Some(heard) => heard + SIGN_OF_LIFE,
            None if has_stand_in => self.began + upstream.health.doubt_after(demand.question.names),
            None => self.began + timeout.max(LONE_PROBE_DELAY),
        };
        if now >= doubt_at {
            upstream.health.doubt(now, demand.over_tcp);
        }
        let report_at = self.began + WITH_SILENT_UPSTREAMS;
        if now >= report_at && upstream.health.is_silent(now) {
            self.report(now, demand, upstream, &Failure::Silence);
        }
        let moments = [
            Some(if now < doubt_at {
                doubt_at
            } else {
                now + SIGN_OF_LIFE
            }),
            Some(report_at),
            self.open.first().map(|(_, sent)| *sent + ALL_TRIES),
            self.progress.failing.as_ref().map(|(until, _)| *until),
        ];
        moments
            .into_iter()
            .flatten()
            .filter(|&moment| moment > now)
            .min()
    }

    /// When a later upstream is asked, and its records count.
    pub fn stand_in_at(&self, demand: &Demand, upstream: &Upstream) -> Instant {
        let names = demand.question.names;
        let slow = self.began
            + SLOW_NAME
                .max(2 * upstream.health.usual(names))
                .min(self.patience);
        // A handshake that is going to fail must not lose the race to plain DNS.
        let is_unverified =
            matches!(upstream.address.protocol, Protocol::Tls(_)) && upstream.is_verified.is_none();
        let unresponsive = upstream
            .health
            .unresponsive_at(names)
            .filter(|_| !is_unverified);
        match self.is_failing() {
            true => self.began,
            false => unresponsive.map_or(slow, |unresponsive| unresponsive.min(slow)),
        }
    }

    fn is_failing(&self) -> bool {
        self.progress.failing.is_some()
    }

    /// When a later upstream's miss counts. This one may know private names, and surely does if
    /// it has had too many records to send.
    pub fn miss_counts_at(&self, upstream: &Upstream, is_large: bool) -> Instant {
        let patience = self.began + if is_large { ALL_TRIES } else { self.patience };
        upstream
            .health
            .silent_at()
            .map_or(patience, |silent| silent.min(patience))
    }

    /// Forgets a try that has ended.
    pub fn ended(&mut self, id: TryId) {
        self.open.retain(|(open, _)| *open != id);
    }

    /// What came over UDP has expired.
    pub fn ask_afresh(&mut self) {
        self.progress.offered = Offers::default();
    }

    /// The reply to this try was truncated. Returns whether that is news.
    pub fn switch_to_stream(&mut self, now: Instant, truncated: &OpenTry) -> bool {
        let (size, before) = (truncated.what.form.size(), self.progress.too_small);
        self.progress.needs_stream = true;
        self.progress.too_small = before.max(size);
        self.progress.took = now - truncated.sent;
        size > before
    }

    /// Asks again without EDNS, which some upstreams refuse or garble. Returns false if the try
    /// that failed had none.
    pub fn avoid_edns(
        &mut self,
        now: Instant,
        failed: Form,
        demand: &Demand,
        tries: &mut Tries,
    ) -> bool {
        let plain = Form {
            payload: None,
            ..failed
        };
        let is_out =
            |(id, _): &(TryId, Instant)| tries.open.get(id).is_some_and(|it| it.what.form == plain);
        if failed != plain && !self.open.iter().any(is_out) {
            self.send(now, demand, tries, plain, false);
        }
        self.progress.refuses_edns |= failed != plain;
        failed != plain
    }

    /// Whether only one try has gone out.
    pub fn is_first_try(&self) -> bool {
        self.progress.datagrams + self.progress.streamed.map_or(0, |(count, _)| count) == 1
    }

    /// One try has failed. The exchange fails with it, unless another may yet do better.
    pub fn try_failed(
        &mut self,
        now: Instant,
        id: TryId,
        failed: &OpenTry,
        why: Failure,
        tries: &Tries,
        is_last: bool,
    ) {
        let may_be_one_pod = is_last && matches!(why, Failure::Fault(_));
        let over_udp = failed.what.form.over_udp;
        let is_streamed = |id| {
            tries
                .open
                .get(id)
                .is_some_and(|open| !open.what.form.over_udp)
        };
        let has_stream = self.open.iter().any(|(id, _)| is_streamed(id));
        let is_larger = |(id, _): &(TryId, Instant)| {
            (tries.open.get(id)).is_some_and(|open| open.what.form.size() > self.progress.too_small)
        };
        let until = match self.open.first() {
            None => now,
            _ if self.progress.needs_stream && over_udp => return self.go_on_over_tcp(why),
            _ if self.progress.needs_stream && !has_stream && !self.open.iter().any(is_larger) => {
                now
            }
            _ if self.progress.needs_stream && !has_stream => {
                // The try with EDNS that went out beside the stream gets its time.
                let health = &tries.upstreams[self.upstream].health;
                self.last_sent + self.progress.took + health.timeout(failed.what.question.names)
            }
            // An extra way of asking has failed, and the main one goes on.
            _ if !self.progress.needs_stream && !over_udp => return,
            // A rate limit may refuse a retry while the first try is still being answered.
            Some((oldest, _)) if *oldest < id || may_be_one_pod => {
                self.began + if is_last { ONE_TRY } else { self.patience }
            }
            Some(_) => now,
        };
        self.progress.failing = Some((until, why));
    }

    /// UDP has failed, which a TCP client would not have noticed. The next upstream is asked
    /// meanwhile.
    pub fn go_on_over_tcp(&mut self, why: Failure) {
        (self.progress.needs_stream, self.progress.too_small) = (true, u16::MAX);
        (self.progress.failing).get_or_insert((self.began + ALL_TRIES, why));
    }

    pub fn fail_now(&mut self, now: Instant, why: Failure) {
        self.progress.too_small = u16::MAX;
        self.progress.failing = Some((now, why));
    }

    /// Closes all that is open. With a reason, it counts against the upstream.
    pub fn end(&mut self, now: Instant, demand: &Demand, tries: &mut Tries, why: Option<&Failure>) {
        for (id, _) in self.open.drain(..) {
            tries.close(now, id);
        }
        if let Some(why) = why.filter(|_| self.is_waiting()) {
            self.report(now, demand, &mut tries.upstreams[self.upstream], why);
        }
        self.state = State::Failed;
    }

    fn report(&mut self, now: Instant, demand: &Demand, upstream: &mut Upstream, why: &Failure) {
        let is_its_fault = !matches!(why, Failure::Fault(Fault::Displaced));
        if is_its_fault && !std::mem::replace(&mut self.progress.is_reported, true) {
            upstream.count_failure(now, &demand.question, why);
        }
    }
}
