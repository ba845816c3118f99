//! The facts about one look-up. They come from the scenario and from the packets on the network,
//! never from podnamed's own state.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::Gap;
use crate::clients::{Run, Sent};
use crate::messages::Stamp;
use crate::scenario::{
    ALIAS, ALIAS_TARGET, ClusterEvent, Lookup, SERVICE, Scenario, Treatment, ms,
};
use crate::stub::{Answer, Ending};
use crate::upstream::{Fate, Packet};

const SILENT_FOR: Duration = ms(10_000);
const WATCH_TRUSTED_FOR: Duration = ms(2000);

pub(super) struct Case<'a> {
    pub scenario: &'a Scenario,
    pub lookup: &'a Lookup,
    index: usize,
    pub direct: Ending,
    pub through: Ending,
    pub direct_run: &'a Run,
    pub run: &'a Run,
}

impl<'a> Case<'a> {
    pub fn new(scenario: &'a Scenario, index: usize, direct: &'a Run, through: &'a Run) -> Self {
        Self {
            scenario,
            lookup: &scenario.lookups[index],
            index,
            direct: direct.endings[index],
            through: through.endings[index],
            direct_run: direct,
            run: through,
        }
    }

    pub fn gaps(&self) -> impl Iterator<Item = Gap> + use<> {
        let (direct, through) = (self.direct.answer, self.through.answer);
        // NXDOMAIN for a Service that exists is no success.
        let lacks_the_alias = |it: &Answer| {
            let domain = self
                .scenario
                .domain_of(ALIAS)
                .filter(|_| self.lookup.name == ALIAS);
            domain.is_some_and(|domain| domain.at[it.stamp.origin] == Treatment::Unknown)
        };
        // A truncated answer is more than none, though its client may then wait for TCP.
        let has_used_tcp = |run| self.sent_in(run).any(|(_, it)| it.over_tcp);
        let is_a_gain = direct.is_none()
            && (through.is_some() || has_used_tcp(self.run) && !has_used_tcp(self.direct_run));
        let forwarded = through.filter(|it| it.stamp.origin != Stamp::ZONE);
        let origin = direct.map_or(0, |it| it.stamp.origin);
        let has_other_records = |(direct, through): (Answer, Answer)| {
            through.stamp.origin == origin
                && (through.records < direct.records || direct.records == 0 && through.records > 0)
        };
        let gaps = [
            (
                Gap::Failed,
                direct.is_some_and(|it| !lacks_the_alias(&it)) && through.is_none(),
            ),
            (
                Gap::Later,
                !is_a_gain && self.through.took > self.direct_time(),
            ),
            (
                Gap::Old,
                forwarded.is_some() && self.sources().all(|it| it.sent < self.lookup.at),
            ),
            (Gap::Own, through.is_some_and(|it| it.is_own)),
            (
                Gap::OtherUpstream,
                forwarded.is_some_and(|it| it.stamp.origin != origin),
            ),
            (
                Gap::OtherRecords,
                direct.zip(through).is_some_and(has_other_records),
            ),
        ];
        gaps.into_iter()
            .filter_map(|(gap, is_there)| is_there.then_some(gap))
    }

    /// Whether it was for a watched headless Service, and got anything else than its pods.
    pub fn lacks_own_records(&self) -> bool {
        let read_at = self.scenario.resumed(self.lookup.at);
        self.watched_pods(read_at).is_some_and(|made| {
            let stamp = Stamp {
                origin: Stamp::ZONE,
                made,
            };
            let has_them =
                self.through.answer.is_some_and(|it| it.stamp == stamp) && self.end() == read_at;
            !has_them && read_at < self.lookup.at + self.scenario.timeout
        })
    }

    /// How long the direct look-up took to succeed, or until its queries had failed.
    pub fn direct_time(&self) -> Duration {
        self.direct
            .answer
            .map_or(self.direct.last_error, |_| self.direct.took)
    }

    pub fn end(&self) -> Duration {
        self.lookup.at + self.through.took
    }

    /// 80% of the client's timeout.
    pub fn patience(&self) -> Duration {
        self.scenario.timeout / 5 * 4
    }

    /// The queries that its client sent in one of the runs.
    pub fn sent_in(&self, run: &'a Run) -> impl Iterator<Item = (Duration, Sent)> + use<'a> {
        let index = self.index;
        run.sent
            .iter()
            .copied()
            .filter(move |(_, it)| it.lookup == index)
    }

    /// podnamed's packets about the name or its alias's target, and its connection attempts.
    pub fn packets(&self) -> impl Iterator<Item = &'a Packet> + Clone + use<'a> {
        let name = &self.lookup.name;
        let is_about_it = move |it: &&Packet| {
            it.name == *name || it.name.is_empty() || name == ALIAS && it.name == ALIAS_TARGET
        };
        self.run.packets.iter().filter(is_about_it)
    }

    /// The packets whose reply it may have got. There are several only within a millisecond.
    pub fn sources(&self) -> impl Iterator<Item = &'a Packet> + use<'a> {
        let stamp = self
            .through
            .answer
            .map(|it| (it.stamp.origin, Some(it.stamp.made.as_millis())));
        let end = self.end();
        self.packets().filter(move |it| {
            it.heard
                .is_some_and(|heard| heard <= end && it.is_answered_by(heard))
                && Some((it.upstream, it.ends.map(|ends| ends.as_millis()))) == stamp
        })
    }

    /// Whether, at some time in the range, the upstream had left a query unanswered for 80% of the
    /// timeout within the last 10 s, and had answered nothing since that was sent.
    pub fn counts_as_silent(&self, upstream: usize, during: RangeInclusive<Duration>) -> bool {
        let own = || self.run.packets.iter().filter(|it| it.upstream == upstream);
        let replies = || {
            own()
                .filter(|it| !matches!(it.fate, Fate::Closed | Fate::Connected))
                .filter_map(|it| it.heard)
        };
        own().any(|query| {
            let from = query.sent + self.patience();
            let moment = from.max(*during.start());
            let is_waiting =
                query.fate == Fate::Connected || query.ends.is_none_or(|ends| ends >= from);
            moment <= *during.end()
                && moment <= from + SILENT_FOR
                && is_waiting
                && !replies().any(|heard| query.sent < heard && heard < moment)
        })
    }

    /// When the pods that podnamed knows of came, if its watch counts as up.
    pub fn watched_pods(&self, moment: Duration) -> Option<Duration> {
        let mut events = Vec::from_iter(
            self.scenario
                .cluster
                .iter()
                .filter(|(time, _)| *time <= moment),
        );
        events.sort_by_key(|(time, _)| *time);
        let (mut pods, mut known, mut down_since) = (Duration::ZERO, Duration::ZERO, None);
        for &(time, event) in events {
            match event {
                ClusterEvent::Pods(_) => pods = time,
                ClusterEvent::WatchDown => down_since = Some(time),
                ClusterEvent::WatchUp => down_since = None,
            }
            known = if down_since.is_none() { pods } else { known };
        }
        let is_trusted = down_since.is_none_or(|since| moment < since + WATCH_TRUSTED_FOR);
        (self.lookup.name == SERVICE && is_trusted).then_some(known)
    }
}
