//! What follows a truncated reply or a failed try.

use std::time::Instant;

use super::state::{EVERY_SIZE, Exchange};
use crate::resolver::client_timeouts::{TOTAL_TIMEOUT, TRY_TIMEOUT};
use crate::resolver::upstreams::demand::Demand;
use crate::resolver::upstreams::failure::Failure;
use crate::resolver::upstreams::outbox::TryId;
use crate::resolver::upstreams::tries::{Form, OpenTry, Tries};

impl Exchange {
    /// The reply to this try was truncated. Returns whether no offer this large had been truncated
    /// before.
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
        let may_be_one_dead_pod = is_last && matches!(why, Failure::Fault(_));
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
            _ if self.progress.needs_stream && !has_stream => {
                // The try with EDNS that went out beside the stream gets its time.
                let timeout = tries.upstreams[self.upstream]
                    .health
                    .timeout(failed.what.question.kind);
                match self.open.iter().any(is_larger) {
                    true => self.last_sent + self.progress.took + timeout,
                    false => now,
                }
            }
            // A supplementary try over TCP has failed, and the exchange goes on over UDP.
            _ if !self.progress.needs_stream && !over_udp => return,
            // A rate limit may refuse a retry while the first try is still being answered.
            Some((oldest, _)) if *oldest < id || may_be_one_dead_pod => {
                self.began
                    + if is_last {
                        TRY_TIMEOUT
                    } else {
                        self.client_timeout
                    }
            }
            Some(_) => now,
        };
        self.progress.failing = Some((until, why));
    }

    /// UDP has failed, which a TCP client would not have noticed. The next upstream is asked
    /// meanwhile.
    pub fn go_on_over_tcp(&mut self, why: Failure) {
        (self.progress.needs_stream, self.progress.too_small) = (true, EVERY_SIZE);
        (self.progress.failing).get_or_insert((self.began + TOTAL_TIMEOUT, why));
    }

    pub fn fail_now(&mut self, now: Instant, why: Failure) {
        self.progress.too_small = EVERY_SIZE;
        self.progress.failing = Some((now, why));
    }
}
