//! Whether one upstream is up, and how fast it is.
//!
//! An unanswered query proves nothing, since only its name may be slow. The upstream is then
//! suspected to be down, and is sent probes that any working server answers at once. Only if those
//! go unanswered too does it count as silent.

use std::time::{Duration, Instant};

use super::rtt::{MAX_TIMEOUT, MIN_TIMEOUT, Rtt};
use crate::resolver::question::NameKind;

/// The next upstream is asked no sooner than this after a query went out.
const HEAD_START: Duration = Duration::from_millis(70);
const SILENT_AFTER: Duration = Duration::from_secs(1);
const SILENT_AFTER_AT_MOST: Duration = Duration::from_millis(2500);
/// Probes go on for this long after the last query, so that the next query finds the health up to
/// date.
const PROBE_FOR: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Health {
    estimates: [Rtt; 2],
    /// The recent fastest round trip. It falls at once and at most doubles with each reply, so one
    /// slow name hardly moves it.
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
    pub fn timeout(&self, kind: NameKind) -> Duration {
        self.estimates[kind as usize].timeout()
    }

    pub fn usual(&self, kind: NameKind) -> Duration {
        (self.estimates[kind as usize].usual()).max(self.quickest.unwrap_or_default())
    }

    pub fn heard_since(&self, moment: Instant) -> Option<Instant> {
        self.heard.filter(|&heard| heard >= moment)
    }

    pub fn sent_edns(&mut self, now: Instant) {
        self.edns_unanswered.get_or_insert(now);
    }

    /// Any reply shows that it is there. `kind` is `None` for a probe, whose time says nothing
    /// about real queries. Every try has an id of its own, so even a retry is a true sample.
    pub fn replied(&mut self, now: Instant, sent: Instant, kind: Option<NameKind>) {
        let took = now - sent;
        let risen =
            (self.quickest).map_or(took, |quickest| 2 * quickest + Duration::from_millis(1));
        self.quickest = Some(risen.min(took));
        (self.heard, self.probing) = (Some(now), None);
        if let Some(kind) = kind {
            self.estimates[kind as usize] = self.estimates[kind as usize].with(took);
        }
    }

    pub fn replied_over_udp(&mut self, now: Instant, to_edns: bool) {
        self.may_drop_udp = false;
        self.edns_unanswered = self.edns_unanswered.filter(|_| !to_edns);
        let overdue = |since| now >= since + self.timeout(NameKind::Outside);
        self.may_drop_edns = self.edns_unanswered.is_some_and(overdue);
    }

    /// Starts or prolongs the probing, because a query is overdue and nothing has been heard
    /// lately.
    pub fn suspect_down(&mut self, now: Instant, for_tcp_client: bool) {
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

    /// How long a query goes unanswered before probing begins, if the route has another upstream.
    pub fn suspect_after(&self, kind: NameKind) -> Duration {
        self.timeout(kind)
            .min(self.probe_timeout().max(HEAD_START - MIN_TIMEOUT))
    }

    /// When the next upstream takes over, unless this one replies first. `None` if it is not
    /// suspected to be down.
    pub fn unresponsive_at(&self, kind: NameKind) -> Option<Instant> {
        let rest_of_head_start = HEAD_START.saturating_sub(self.suspect_after(kind));
        Some(self.probing.as_ref()?.since + self.probe_timeout().max(rest_of_head_start))
    }

    /// When queries stop waiting for this upstream at all, unless it replies first. `None` if it is
    /// not suspected to be down.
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
