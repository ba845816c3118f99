//! Checks that each look-up through podnamed does no worse than the same one made directly.
//!
//! The numbers in the comments are those of "Differences from asking directly" in docs/limits.md.

mod differences;

use std::time::Duration;

use self::differences::{Case, TRY_TIMEOUT};
use super::clients::Run;
use super::messages::Stamp;
use super::scenario::{ALIAS, ClusterEvent, SERVICE, Scenario, StubKind, ms};
use super::stub::Answer;
use super::upstream::Fate;

const MARGIN: Duration = ms(1);
const FAILOVER_TTL: Duration = ms(5000);
const REFRESH_GRACE: Duration = ms(1000);
const SEARCH_MISS_TTL: Duration = ms(300_000);
const WATCH_TRUSTED_FOR: Duration = ms(30_000);
/// Queries to upstreams, in multiples of those of direct clients, beside one burst of retries.
const QUERY_MULTIPLE: usize = 4;
const RETRY_BURST: usize = 20;

pub struct Violation {
    /// `None` if it is about the run as a whole.
    pub lookup: Option<usize>,
    pub why: String,
}

pub fn judge(scenario: &Scenario, direct: &Run, through: &Run) -> Result<(), Violation> {
    for (index, lookup) in scenario
        .lookups
        .iter()
        .enumerate()
        .filter(|(_, it)| !it.is_greedy)
    {
        let case = Case {
            scenario,
            lookup,
            direct: direct.endings[index],
            through: through.endings[index],
            run: through,
        };
        case.judge().map_err(|why| Violation {
            lookup: Some(index),
            why: format!(
                "{why}\ndirectly: {:?}\nthrough podnamed: {:?}",
                case.direct, case.through
            ),
        })?;
    }
    let queries = through
        .packets
        .iter()
        .filter(|packet| !packet.is_probe)
        .count();
    let probes = through
        .packets
        .iter()
        .filter(|it| it.is_probe && !(it.over_tcp && it.name.is_empty()))
        .count();
    let seconds = through
        .packets
        .last()
        .map_or(0, |last| last.sent.as_secs() as usize + 1);
    let direct = direct.packets.len();
    match queries <= QUERY_MULTIPLE * direct + RETRY_BURST
        && probes <= QUERY_MULTIPLE * (direct + seconds * scenario.upstreams.len())
    {
        true => Ok(()),
        false => Err(Violation {
            lookup: None,
            why: format!(
                "{queries} queries and {probes} probes, against {direct} queries directly"
            ),
        }),
    }
}

impl Case<'_> {
    fn judge(&self) -> Result<(), &'static str> {
        if let Some(pods) = self.watched_pods(self.lookup.at) {
            let is_current = |answer: Answer| {
                answer.stamp
                    == Stamp {
                        origin: Stamp::ZONE,
                        made: pods,
                    }
            };
            return require(
                self.through.answer.is_some_and(is_current) && self.through.took.is_zero(),
                "it is not the zone's current answer",
            );
        }
        if let Some(direct) = self
            .direct
            .answer
            .filter(|direct| !self.may_do_worse(direct))
        {
            let through = self.through.answer.ok_or("it failed")?;
            require(
                self.through.took <= self.direct.took + MARGIN + self.detour(),
                "it came later",
            )?;
            // musl has no TCP, so a CNAME or a tcp:// upstream leaves it fewer records.
            let is_cut = self.lookup.stub == StubKind::Musl
                && (self.scenario.over_tcp || self.lookup.name == ALIAS);
            let is_comparable =
                !is_cut && through.records > 0 && through.stamp.origin == direct.stamp.origin;
            require(
                !is_comparable || through.records >= direct.records,
                "it has fewer records",
            )?;
        }
        match self.through.answer {
            Some(answer) if answer.stamp.origin == Stamp::ZONE => self.judge_own_records(&answer),
            Some(answer) => self.judge_age(&answer).and(self.judge_origin(&answer)),
            None => Ok(()),
        }
    }

    fn judge_age(&self, answer: &Answer) -> Result<(), &'static str> {
        let ttl = self
            .scenario
            .domain_of(self.lookup.target())
            .map_or(30, |domain| domain.ttl);
        let mut ttl = Duration::from_secs(ttl.into());
        if answer.stamp.origin > 0 {
            ttl = ttl.min(FAILOVER_TTL);
        }
        // 10: a search miss is cached for longer.
        if answer.records == 0
            && self.lookup.name.ends_with(".cluster.local")
            && self.lookup.name != ALIAS
        {
            return require(
                self.lookup.at <= answer.stamp.made + SEARCH_MISS_TTL + REFRESH_GRACE
                    || self.may_be_stale(),
                "a negative answer was cached too long",
            );
        }
        // A reply may be shared by all who wait when it arrives.
        let age = self.lookup.at.saturating_sub(
            answer.stamp.made
                + if self.through.used_tcp {
                    ms(21)
                } else {
                    MARGIN
                },
        );
        match age <= ttl {
            true => require(
                age + Duration::from_secs(answer.ttl.into()) <= ttl + ms(1000)
                    || self.may_be_stale(),
                "its TTL has not aged",
            ),
            false => {
                // 11: a name in steady use is served while it is refreshed.
                let earlier = self
                    .scenario
                    .lookups
                    .iter()
                    .filter(|it| it.target() == self.lookup.target() && it.at < self.lookup.at);
                let is_in_grace = earlier.count() > 0
                    && !ttl.is_zero()
                    && age <= ttl + REFRESH_GRACE
                    && answer.ttl == 0;
                require(
                    is_in_grace || self.may_be_stale(),
                    "it is older than its TTL",
                )
            }
        }
    }

    /// 4: a later upstream's answer needs trouble at each earlier one.
    fn judge_origin(&self, answer: &Answer) -> Result<(), &'static str> {
        let (name, made) = (self.lookup.target(), answer.stamp.made);
        let is_troubled = |upstream: usize| {
            let failover_after = match (answer.records, upstream) {
                (0, 0) => TRY_TIMEOUT,
                (0, _) => ms(2900),
                _ => ms(1000),
            };
            let is_slow = self
                .scenario
                .usual_time(upstream, name)
                .is_none_or(|usual| usual >= failover_after);
            // Before its first reply, nothing shows that a far upstream is there at all.
            let is_far = self.scenario.upstreams[upstream].round_trip >= ms(20);
            let mut lately = self
                .packets(made.saturating_sub(ms(20_000)), made + failover_after)
                .filter(|it| it.upstream == upstream);
            is_slow
                || is_far
                || lately.any(|it| it.fate != Fate::Answered && (it.is_probe || it.name == name))
        };
        require(
            (0..answer.stamp.origin).all(is_troubled),
            "a later upstream stood in for no reason",
        )
    }

    /// With the watch down, podnamed's records go out only if the upstream has nothing newer.
    fn judge_own_records(&self, answer: &Answer) -> Result<(), &'static str> {
        let end = self.lookup.at + self.through.took;
        if self.watched_pods(end) == Some(answer.stamp.made) {
            return Ok(());
        }
        require(
            self.may_be_stale(),
            "the last known records went out while the upstream was well",
        )?;
        let earlier =
            self.scenario
                .lookups
                .iter()
                .zip(&self.run.endings)
                .filter(|(other, ending)| {
                    other.name == SERVICE && other.at + ending.took < self.lookup.at
                });
        let mut origins = earlier.filter_map(|(_, ending)| Some(ending.answer?.stamp.origin));
        let is_kept = self.scenario.cache_size >= 1 << 20;
        require(
            !is_kept || origins.all(|origin| origin == Stamp::ZONE),
            "the upstream's last answer was newer",
        )
    }

    /// When the pods that podnamed must answer with came, unless it is to ask the upstream first.
    fn watched_pods(&self, moment: Duration) -> Option<Duration> {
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
        let is_trusted = down_since.is_none_or(|since| moment <= since + WATCH_TRUSTED_FOR);
        (self.lookup.name == SERVICE && is_trusted).then_some(known)
    }
}

fn require(holds: bool, otherwise: &'static str) -> Result<(), &'static str> {
    holds.then_some(()).ok_or(otherwise)
}
