//! What experience says about one upstream.
//!
//! An unanswered question proves nothing, since only its name may be slow. It starts probes,
//! which any working server answers at once, and only their silence counts against the upstream.

use std::time::{Duration, Instant};

use super::rtt::{MAX_TIMEOUT, MIN_TIMEOUT, Rtt};
use crate::resolver::question::Names;

/// A later upstream stands in no sooner than this after a question went out.
const HEAD_START: Duration = Duration::from_millis(70);
const SILENT_AFTER: Duration = Duration::from_secs(1);
const SILENT_AFTER_AT_MOST: Duration = Duration::from_millis(2500);
/// Probes go on for this long after the last question, so that the next one finds fresh evidence.
const PROBE_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Health {
    estimates: [Rtt; 2],
    /// Falls at once and at most doubles with each reply, so one slow name hardly moves it.
    quickest: Option<Duration>,
    heard: Option<Instant>,
    probing: Option<Probing>,
    /// Since when no query with EDNS has been answered.
    edns_unanswered: Option<Instant>,
    /// It has answered without EDNS while a query with EDNS went unanswered.
    pub may_drop_edns: bool,
    /// It has answered over TCP while a query over UDP went unanswered.
    pub may_drop_udp: bool,
}

struct Probing {
    since: Instant,
    until: Instant,
    next: Instant,
    gap: Duration,
    sent: u32,
    for_tcp_client: bool,
}

impl Health {
    /// How long to wait for a reply before asking again.
    pub fn timeout(&self, names: Names) -> Duration {
        self.estimates[names as usize].timeout()
    }

    pub fn usual(&self, names: Names) -> Duration {
        (self.estimates[names as usize].usual()).max(self.quickest.unwrap_or_default())
    }

    pub fn heard_since(&self, moment: Instant) -> Option<Instant> {
        self.heard.filter(|&heard| heard >= moment)
    }

    pub fn sent_edns(&mut self, now: Instant) {
        self.edns_unanswered.get_or_insert(now);
    }

    /// Any reply shows that it is there. `names` is `None` for a probe, whose time says nothing
    /// about real questions. Every try has an id of its own, so even a retry is a true sample.
    pub fn replied(&mut self, now: Instant, sent: Instant, names: Option<Names>) {
        let took = now - sent;
        let risen =
            (self.quickest).map_or(took, |quickest| 2 * quickest + Duration::from_millis(1));
        self.quickest = Some(risen.min(took));
        (self.heard, self.probing) = (Some(now), None);
        if let Some(names) = names {
            self.estimates[names as usize] = self.estimates[names as usize].with(took);
        }
    }

    pub fn replied_over_udp(&mut self, now: Instant, to_edns: bool) {
        self.may_drop_udp = false;
        self.edns_unanswered = self.edns_unanswered.filter(|_| !to_edns);
        let overdue = |since| now >= since + self.timeout(Names::Outside);
        self.may_drop_edns = self.edns_unanswered.is_some_and(overdue);
    }

    /// A question is overdue, and nothing has been heard lately.
    pub fn doubt(&mut self, now: Instant, for_tcp_client: bool) {
        let gap = self.probe_timeout().min(HEAD_START);
        let (since, until, next) = (now, now, now);
        let probing = self.probing.get_or_insert(Probing {
            since,
            until,
            next,
            gap,
            sent: 0,
            for_tcp_client,
        });
        probing.until = now + PROBE_FOR;
        probing.for_tcp_client |= for_tcp_client;
    }

    /// How long a question goes unanswered before probing begins, if another upstream could stand in.
    pub fn doubt_after(&self, names: Names) -> Duration {
        self.timeout(names)
            .min(self.probe_timeout().max(HEAD_START - MIN_TIMEOUT))
    }

    /// From then on a later upstream stands in, unless this one is heard from first.
    pub fn unresponsive_at(&self, names: Names) -> Option<Instant> {
        let rest_of_head_start = HEAD_START.saturating_sub(self.doubt_after(names));
        Some(self.probing.as_ref()?.since + self.probe_timeout().max(rest_of_head_start))
    }

    /// From then on nothing waits for it, unless it is heard from first.
    pub fn silent_at(&self) -> Option<Instant> {
        let wait = (SILENT_AFTER + 2 * self.quickest.unwrap_or_default()).min(SILENT_AFTER_AT_MOST);
        Some(self.probing.as_ref()?.since + wait)
    }

    pub fn is_silent(&self, now: Instant) -> bool {
        self.silent_at().is_some_and(|silent| silent <= now)
    }

    pub fn next_probe(&self) -> Option<Instant> {
        Some(self.probing.as_ref()?.next)
    }

    /// If a probe is due, how many have gone before it.
    pub fn take_probe(&mut self, now: Instant) -> Option<u32> {
        self.probing.take_if(|probing| now >= probing.until);
        let probing = self
            .probing
            .as_mut()
            .filter(|probing| now >= probing.next)?;
        probing.next = now + probing.gap.min(MAX_TIMEOUT);
        probing.gap = (probing.gap * 4).min(MAX_TIMEOUT);
        probing.sent += 1;
        Some(probing.sent - 1)
    }

    /// Whether a TCP client has been waiting since the last call.
    pub fn take_tcp_probe(&mut self) -> bool {
        (self.probing.as_mut()).is_some_and(|probing| std::mem::take(&mut probing.for_tcp_client))
    }

    fn probe_timeout(&self) -> Duration {
        (2 * self.quickest.unwrap_or_default()).max(MIN_TIMEOUT)
    }
}
