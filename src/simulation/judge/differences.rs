//! When a look-up may do worse than a direct one, and by how much.
//!
//! The numbers in the comments are those of "Differences from asking directly" in docs/limits.md.

use std::time::Duration;

use crate::simulation::clients::Run;
use crate::simulation::scenario::{Lookup, Outage, Scenario, StubKind, ms};
use crate::simulation::stub::{Answer, Ending};
use crate::simulation::upstream::{Fate, Packet};

const STALE_AFTER: Duration = ms(500);
const FAILURE_CACHED: Duration = ms(3000);
/// The longest gap between podnamed's retries, and between its probes.
const RETRY_GAP: Duration = ms(1200);
/// Just under the time that glibc gives its first nameserver.
pub const TRY_TIMEOUT: Duration = ms(4900);
/// 9: a client gives one nameserver this long, however many upstreams are behind it.
const TOTAL_TIMEOUT: Duration = ms(10_000);
const CONNECT_TIMEOUT: Duration = ms(3500);

/// One look-up, and how it ended in both runs.
pub struct Case<'a> {
    pub scenario: &'a Scenario,
    pub lookup: &'a Lookup,
    pub direct: Ending,
    pub through: Ending,
    pub run: &'a Run,
}

impl Case<'_> {
    pub fn packets(&self, from: Duration, to: Duration) -> impl Iterator<Item = &Packet> {
        self.run
            .packets
            .iter()
            .filter(move |packet| (from..=to).contains(&packet.sent))
    }

    /// 1: the upstream fails, or takes longer than 500 ms and twice its usual time.
    pub fn may_be_stale(&self) -> bool {
        let upstreams = 0..self.scenario.upstreams.len();
        let usual = upstreams
            .filter_map(|upstream| self.scenario.usual_time(upstream, self.lookup.target()))
            .min();
        let stale_after = STALE_AFTER.max(2 * usual.unwrap_or_default());
        self.direct.answer.is_none_or(|direct| {
            let is_late = self.direct.took + self.detour() >= stale_after;
            is_late
                || self.joined_a_lost_query()
                || direct.stamp.origin > 0
                || self.may_do_worse(&direct)
        })
    }

    pub fn may_do_worse(&self, direct: &Answer) -> bool {
        let (start, upstream) = (self.lookup.at, direct.stamp.origin);
        // 4: musl races the upstreams.
        let was_raced = self.lookup.stub == StubKind::Musl && upstream > 0;
        // 6: over UDP, an earlier upstream may do better than it did over TCP, or take longer.
        let took_another_way = self.direct.used_tcp && !self.scenario.over_tcp && upstream > 0;
        // 2, 3: the upstream was out when podnamed asked, now or a moment before.
        let since = start.saturating_sub(
            FAILURE_CACHED + RETRY_GAP + self.scenario.upstreams[upstream].round_trip,
        );
        let since = since.saturating_sub(if self.scenario.over_tcp {
            CONNECT_TIMEOUT
        } else {
            ms(0)
        });
        let mut lately = self
            .packets(since, start + self.direct.took + self.detour())
            .filter(|it| it.upstream == upstream);
        let was_out = lately.any(|it| {
            it.fate == Fate::InOutage
                && (it.name == self.lookup.target() || it.over_tcp && it.is_probe)
        });
        let was_out = was_out
            || self.through.took.is_zero()
                && self.scenario.upstreams[upstream].outage_at(start).is_some();
        // A name that comes or goes meanwhile has another answer in each run.
        let changes = self
            .scenario
            .domain_of(self.lookup.target())
            .is_some_and(|it| {
                [it.exists.start, it.exists.end]
                    .iter()
                    .any(|&at| start < at && at <= start + self.direct.took)
            });
        // 4: an upstream's truncated reply outweighs a later one's negative answer.
        let is_overruled = direct.records == 0
            && self.packets(since, start + self.through.took).any(|it| {
                it.fate == Fate::Truncated
                    && it.upstream < upstream
                    && it.name == self.lookup.target()
            });
        // A kept connection gets the query there sooner, which may be before an outage begins.
        let was_sooner = self.scenario.over_tcp
            && self.scenario.upstreams[..upstream].iter().any(|it| {
                it.outages
                    .iter()
                    .any(|(during, _)| (start..=start + self.direct.took).contains(&during.start))
            });
        let is_out_of_time = self.direct.took + self.detour() >= TOTAL_TIMEOUT;
        was_raced
            || took_another_way
            || is_out_of_time
            || was_out
            || changes
            || was_sooner
            || is_overruled
            || self.answered_nothing(upstream)
    }

    /// 2: whether all that was sent to the upstream for a second went astray, just before or
    /// during the look-up.
    fn answered_nothing(&self, upstream: usize) -> bool {
        let (start, end) = (self.lookup.at, self.lookup.at + self.through.took);
        let own = || self.run.packets.iter().filter(|it| it.upstream == upstream);
        let is_quick = |it: &Packet| {
            it.fate == Fate::Answered
                && !it.is_probe
                && it.ends.is_some_and(|ends| {
                    ends < start && ends <= it.sent + self.scenario.upstreams[upstream].round_trip
                })
        };
        // Once it has answered any name at once, ignoring the root no longer makes it look silent.
        let has_sign_of_life = own().any(is_quick);
        let is_closed = |it: &Packet| {
            self.scenario.upstreams[upstream].outage_at(it.sent) == Some(Outage::ClosedPort)
        };
        let is_astray = |it: &&Packet| {
            is_closed(it) || it.ends.is_none() && (it.fate != Fate::Unserved || !has_sign_of_life)
        };
        let round_trip = self.scenario.upstreams[upstream].round_trip;
        own().filter(is_astray).any(|probe| {
            let moment = probe.sent.max(start);
            let is_heard = |it: &Packet| {
                !is_closed(it)
                    && it
                        .ends
                        .is_some_and(|ends| ends + ms(400) > probe.sent && ends < moment)
            };
            probe.is_probe
                && probe.sent <= end
                && probe.sent + 2 * RETRY_GAP + round_trip >= start
                && !own().any(is_heard)
        })
    }

    /// 3: an equal query was out when the look-up began, and no reply to it was on its way.
    fn joined_a_lost_query(&self) -> bool {
        let start = self.lookup.at;
        let earlier = || {
            self.packets(start.saturating_sub(TOTAL_TIMEOUT), start)
                .filter(|it| it.sent < start && it.name == self.lookup.target() && !it.is_probe)
        };
        let replies = earlier().filter(|it| it.fate == Fate::Answered);
        let answered = replies
            .filter_map(|it| it.ends.filter(|&ends| ends <= start))
            .max();
        earlier().any(|it| it.fate == Fate::Lost && Some(it.sent) >= answered)
    }

    /// 3: an earlier upstream still has another client's equal query open. That delays a later
    /// upstream's negative answer, and hides that the earlier one has begun to fail since.
    fn joined_an_open_query(&self) -> bool {
        let (start, name) = (self.lookup.at, self.lookup.target());
        let miss = self.through.answer.filter(|it| it.records == 0);
        let holds_up_miss = |upstream| miss.is_some_and(|miss| upstream < miss.stamp.origin);
        let hides_failure = |upstream: usize| {
            self.scenario.upstreams[upstream].outage_at(start).is_some()
                && (self.direct.answer).is_some_and(|direct| upstream < direct.stamp.origin)
        };
        let mut open = (self.packets(start.saturating_sub(TRY_TIMEOUT), start)).filter(|it| {
            it.name == name && it.sent < start && it.ends.is_none_or(|ends| ends > start)
        });
        // For a TCP client, an upstream whose UDP port is closed is tried over TCP.
        let has_tcp_company = self.scenario.lookups.iter().any(|it| {
            let is_other = !std::ptr::eq(it, self.lookup) && it.target() == name;
            is_other && it.stub == StubKind::GlibcTcp && it.at.abs_diff(start) <= self.through.took
        });
        open.any(|it| {
            holds_up_miss(it.upstream) || it.fate == Fate::Answered && hides_failure(it.upstream)
        }) || has_tcp_company && holds_up_miss(0)
    }

    /// The time that asking in another way than the client may cost.
    pub fn detour(&self) -> Duration {
        let (name, start) = (self.lookup.target(), self.lookup.at);
        let span = || {
            self.packets(start.saturating_sub(ms(10_000)), start + self.through.took)
                .filter(|it| it.name == name)
        };
        let cost = |it: &Packet| it.ends.map_or(2 * RETRY_GAP, |ends| ends - it.sent);
        // Without a cache, a client that comes back over TCP has its answer fetched again.
        let is_refetched = self.through.used_tcp
            && self.lookup.stub != StubKind::GlibcTcp
            && self.scenario.cache_size < 1 << 20;
        let costly = span().filter(|it| match (self.scenario.over_tcp, self.lookup.stub) {
            // A kept connection that turns out to be closed costs a round trip.
            (true, _) => it.fate == Fate::InOutage && it.ends.unwrap_or(it.sent) >= start,
            // 6: a query that came over TCP goes over UDP first.
            (false, StubKind::GlibcTcp) => !it.over_tcp && it.fate != Fate::Answered,
            (false, _) => is_refetched && it.fate == Fate::Lost,
        });
        let costs = costly.map(cost);
        let extra = if self.scenario.over_tcp {
            costs.sum()
        } else {
            costs.max().unwrap_or_default()
        };
        // 8: a connection that is taken from a flood has to be made anew.
        let is_flooded = self
            .scenario
            .lookups
            .iter()
            .any(|it| it.is_greedy && it.at <= start && start < it.at + 2 * TOTAL_TIMEOUT);
        let farthest = self
            .scenario
            .upstreams
            .iter()
            .map(|it| it.round_trip)
            .max()
            .unwrap_or_default();
        let extra = extra
            + if is_flooded && self.scenario.over_tcp {
                2 * farthest
            } else {
                Duration::ZERO
            };
        let next_retry = match self.joined_a_lost_query() {
            _ if self.joined_an_open_query() => TRY_TIMEOUT,
            true => RETRY_GAP,
            false => Duration::ZERO,
        };
        extra
            + next_retry
            + if is_refetched {
                self.direct.took
            } else {
                Duration::ZERO
            }
    }
}
