//! How long the upstream may take before it is probed, given up, or passed over for the next.

use std::time::{Duration, Instant};

use super::state::Exchange;
use crate::resolver::client_timeouts::{SILENCE_TIMEOUT, TOTAL_TIMEOUT};
use crate::resolver::upstreams::demand::Demand;
use crate::resolver::upstreams::failure::Failure;
use crate::resolver::upstreams::tries::Tries;
use crate::resolver::upstreams::upstream::Upstream;
use crate::routes::Protocol;

/// An upstream that is up but slow about one name gets this long before the next upstream is asked.
const SLOW_NAME: Duration = Duration::from_secs(1);
/// With no other upstream to turn to, probing is in no hurry.
const LONE_PROBE_DELAY: Duration = Duration::from_millis(200);
/// While a query is out, its upstream must be heard from this often, or it is probed.
const MAX_QUIET: Duration = Duration::from_secs(1);

impl Exchange {
    /// Closes old tries, has a quiet upstream probed, and ends an exchange that has failed.
    /// Returns when to call again.
    pub fn check_deadlines(
        &mut self,
        now: Instant,
        demand: &Demand,
        tries: &mut Tries,
        has_next_upstream: bool,
    ) -> Option<Instant> {
        for (id, _) in self
            .open
            .extract_if(.., |(_, sent)| now >= *sent + TOTAL_TIMEOUT)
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
        let timeout = upstream.health.timeout(demand.question.kind);
        let suspect_at = match upstream.health.heard_since(self.began) {
            Some(heard) => heard + MAX_QUIET,
            None if has_next_upstream => {
                self.began + upstream.health.suspect_after(demand.question.kind)
            }
            None => self.began + timeout.max(LONE_PROBE_DELAY),
        };
        if now >= suspect_at {
            upstream.health.suspect_down(now, demand.over_tcp);
        }
        let report_at = self.began + SILENCE_TIMEOUT;
        if now >= report_at && upstream.health.is_silent(now) {
            self.report(now, demand, upstream, &Failure::Silence);
        }
        let moments = [
            Some(if now < suspect_at {
                suspect_at
            } else {
                now + MAX_QUIET
            }),
            Some(report_at),
            self.open.first().map(|(_, sent)| *sent + TOTAL_TIMEOUT),
            self.progress.failing.as_ref().map(|(until, _)| *until),
        ];
        moments
            .into_iter()
            .flatten()
            .filter(|&moment| moment > now)
            .min()
    }

    /// When the next upstream is asked, and its records may be accepted.
    pub fn failover_at(&self, demand: &Demand, upstream: &Upstream) -> Instant {
        let kind = demand.question.kind;
        let slow = self.began
            + SLOW_NAME
                .max(2 * upstream.health.usual(kind))
                .min(self.client_timeout);
        // A handshake that is going to fail must not lose the race to plain DNS.
        let is_unverified =
            matches!(upstream.address.protocol, Protocol::Tls(_)) && upstream.is_verified.is_none();
        let unresponsive = upstream
            .health
            .unresponsive_at(kind)
            .filter(|_| !is_unverified);
        match self.is_failing() {
            true => self.began,
            false => unresponsive.map_or(slow, |unresponsive| unresponsive.min(slow)),
        }
    }

    /// When a later upstream's negative answer may be accepted. That waits longer than its records
    /// would, because this upstream may know private names, and certainly knows this one if it has
    /// sent a truncated reply.
    pub fn negative_accepted_at(&self, upstream: &Upstream, is_large: bool) -> Instant {
        let client_timeout = self.began
            + if is_large {
                TOTAL_TIMEOUT
            } else {
                self.client_timeout
            };
        upstream
            .health
            .silent_at()
            .map_or(client_timeout, |silent| silent.min(client_timeout))
    }
}
