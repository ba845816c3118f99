//! How far one exchange has come.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crate::resolver::client_timeouts::{LATER_TRY_TIMEOUT, TRY_TIMEOUT};
use crate::resolver::sockets::Fault;
use crate::resolver::upstreams::demand::{Demand, UdpOffers};
use crate::resolver::upstreams::failure::Failure;
use crate::resolver::upstreams::outbox::TryId;
use crate::resolver::upstreams::tries::Tries;
use crate::resolver::upstreams::upstream::Upstream;
use crate::routes::Protocol;
use crate::wire::{CLASSIC_PAYLOAD, Reply};

/// While a later upstream is being asked, one that has failed is left alone for this long.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// The value of [`Progress::too_small`] when UDP cannot bring the answer at all.
pub(super) const EVERY_SIZE: u16 = u16::MAX;

pub enum State {
    Unasked,
    Waiting,
    /// With its time of arrival and how long it took. It may not be accepted until the earlier
    /// upstreams have had their time.
    Replied(Rc<Reply>, (Instant, Duration)),
    Failed,
}

pub struct Exchange {
    pub upstream: usize,
    pub state: State,
    /// Every try stays open for as long as a client would wait, so a late reply still counts.
    pub(super) open: Vec<(TryId, Instant)>,
    pub(super) began: Instant,
    /// How long a client without podnamed would wait for this upstream before it turned to the
    /// next.
    pub(super) client_timeout: Duration,
    pub last_sent: Instant,
    /// A client has asked again. Without podnamed that would have been a packet, so one try may go
    /// out beyond the retry budget.
    pub client_has_retried: bool,
    /// This upstream has failed the query once, so later upstreams do not wait while it is asked
    /// again.
    pub is_second_chance: bool,
    pub(super) progress: Progress,
}

#[derive(Default)]
pub(super) struct Progress {
    pub offered: UdpOffers,
    pub datagrams: u32,
    /// How many tries have gone over a connection, and when the last did.
    pub streamed: Option<(u32, Instant)>,
    pub has_streamed_without_edns: bool,
    pub needs_stream: bool,
    /// Over UDP, no offer up to this size can bring the answer.
    pub too_small: u16,
    /// How long the last truncated reply took.
    pub took: Duration,
    pub refuses_edns: bool,
    /// A try has failed for this reason. The exchange fails at this time, unless another try is
    /// answered first.
    pub failing: Option<(Instant, Failure)>,
    pub is_reported: bool,
}

impl Exchange {
    pub fn new(now: Instant, upstream: usize, is_first: bool) -> Self {
        Self {
            upstream,
            state: State::Unasked,
            open: Vec::new(),
            began: now,
            client_timeout: if is_first {
                TRY_TIMEOUT
            } else {
                LATER_TRY_TIMEOUT
            },
            last_sent: now,
            client_has_retried: false,
            is_second_chance: false,
            progress: Progress::default(),
        }
    }

    /// `is_large` if an earlier upstream has truncated its reply.
    pub fn begin(&mut self, now: Instant, upstream: &Upstream, is_large: bool) {
        let has_udp = upstream.address.protocol == Protocol::Udp;
        (self.state, self.began, self.client_has_retried) = (State::Waiting, now, false);
        self.progress = Progress {
            needs_stream: !has_udp || is_large,
            too_small: if has_udp { 0 } else { EVERY_SIZE },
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
            && (now >= self.last_sent + PAUSE_AFTER_FAILURE
                || was_too_large && self.may_fit_udp(demand))
    }

    /// Whether some client has offered a size that the upstream has not truncated.
    pub(super) fn may_fit_udp(&self, demand: &Demand) -> bool {
        let edns = demand.offers.edns.filter(|_| !self.progress.refuses_edns);
        edns.unwrap_or(CLASSIC_PAYLOAD) > self.progress.too_small
    }

    pub(super) fn is_failing(&self) -> bool {
        self.progress.failing.is_some()
    }

    /// Forgets a try that has ended.
    pub fn ended(&mut self, id: TryId) {
        self.open.retain(|(open, _)| *open != id);
    }

    /// The truncated reply has expired, so every form of the query may go out over UDP again.
    pub fn ask_afresh(&mut self) {
        self.progress.offered = UdpOffers::default();
    }

    /// Whether only one try has gone out.
    pub fn is_first_try(&self) -> bool {
        self.progress.datagrams + self.progress.streamed.map_or(0, |(count, _)| count) == 1
    }

    /// Closes all open tries. If there is a reason, it counts as a failure of the upstream.
    pub fn end(&mut self, now: Instant, demand: &Demand, tries: &mut Tries, why: Option<&Failure>) {
        for (id, _) in self.open.drain(..) {
            tries.close(now, id);
        }
        if let Some(why) = why.filter(|_| self.is_waiting()) {
            self.report(now, demand, &mut tries.upstreams[self.upstream], why);
        }
        self.state = State::Failed;
    }

    pub(super) fn report(
        &mut self,
        now: Instant,
        demand: &Demand,
        upstream: &mut Upstream,
        why: &Failure,
    ) {
        let is_its_fault = !matches!(why, Failure::Fault(Fault::Evicted));
        if is_its_fault && !std::mem::replace(&mut self.progress.is_reported, true) {
            upstream.count_failure(now, &demand.question, why);
        }
    }
}
