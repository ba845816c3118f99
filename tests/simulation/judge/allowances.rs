//! Why a look-up through podnamed may differ from a direct one: the five differences of
//! docs/reference/limits.md, and two facts about the comparison itself.

use std::time::Duration;

use super::Gap;
use super::case::Case;
use crate::messages::Stamp;
use crate::scenario::{ALIAS, CLUSTER_IP, SERVICE, ms};
use crate::upstream::{Fate, Packet};

const SECOND: Duration = ms(1000);
const MARGIN: Duration = ms(1);
/// In the cluster domain, and for a later upstream's answer.
const SHORT_TTL: Duration = ms(5000);
const STALE_AFTER: Duration = ms(1800);

type Allowance = fn(&Case, Gap) -> bool;

/// The first that covers a gap is the one that is counted.
pub(super) const ALLOWANCES: [(&str, Allowance); 7] = [
    ("a margin of 1 ms", margin),
    ("1. the cache", the_cache),
    ("2. expired answers", expired_answers),
    ("3. own records", own_records),
    ("4. asked in order", asked_in_order),
    ("5. at a limit", at_a_limit),
    ("the world changed", the_world_changed),
];

fn margin(case: &Case, gap: Gap) -> bool {
    gap == Gap::Later && case.through.took <= case.direct_time() + MARGIN
}

/// An answer is reused for its TTL, and for 1 s more while a name in steady use is refreshed.
fn the_cache(case: &Case, gap: Gap) -> bool {
    let (Gap::Old | Gap::OtherRecords, Some(answer)) = (gap, case.through.answer) else {
        return false;
    };
    let (lookup, scenario) = (case.lookup, case.scenario);
    let mut earlier = scenario.lookups.iter().filter(|it| it.at < lookup.at);
    let is_in_use = earlier.any(|it| it.name == lookup.name) && answer.ttl == 0;
    case.sources()
        .filter(|it| it.sent < lookup.at)
        .any(|source| {
            let age = lookup.at.saturating_sub(source.heard.unwrap());
            let (ttl, lifetime) = lifetimes(case, source);
            let has_aged = age + SECOND * answer.ttl < ttl + SECOND;
            !ttl.is_zero() && (age < lifetime && has_aged || is_in_use && age < lifetime + SECOND)
        })
}

/// An answer's TTL, and for how much of that it may be cached.
fn lifetimes(case: &Case, source: &Packet) -> (Duration, Duration) {
    let mut ttl = SECOND
        * case
            .scenario
            .domain_of(&source.name)
            .map_or(30, |it| it.ttl);
    if source.upstream > 0 {
        ttl = ttl.min(SHORT_TTL);
    }
    let given = source.name.strip_suffix(".cluster.local");
    let is_search_miss = |given: &str| {
        let mut readings = [given.strip_suffix(".svc"), Some(given)]
            .into_iter()
            .flatten();
        readings.any(|name| case.scenario.domain_of(name).is_some())
    };
    let is_watched = |given: &str| given.ends_with(".steady.svc") || given.ends_with(".shop.svc");
    let keeps_its_ttl = given
        .is_none_or(|it| source.fate == Fate::NotFound && (is_watched(it) || is_search_miss(it)));
    (
        ttl,
        if keeps_its_ttl {
            ttl
        } else {
            ttl.min(SHORT_TTL)
        },
    )
}

/// An expired answer goes out when the upstreams fail, or have been silent for 1.8 s or 80% of the
/// timeout; sooner if they count as silent. Never one with TTL 0, and never after a newer reply.
fn expired_answers(case: &Case, gap: Gap) -> bool {
    let is_the_newest = |source: &Packet| {
        !case.packets().any(|it| {
            let is_newer =
                Some(it.sent) > source.heard && it.heard.is_some_and(|at| at < case.end());
            is_newer
                && it.name == source.name
                && it.fate != Fate::Rejected
                && it.is_answered_by(case.end())
        })
    };
    matches!(gap, Gap::Old | Gap::OtherRecords)
        && case.sources().any(|it| {
            let had_a_ttl = !lifetimes(case, it).0.is_zero();
            it.sent < case.lookup.at
                && had_a_ttl
                && is_the_newest(it)
                && had_nothing_better(case, &it.name, STALE_AFTER)
        })
}

/// Whether every upstream failed or counted as silent, or none gave a reply within this time.
fn had_nothing_better(case: &Case, name: &str, wait: Duration) -> bool {
    let (start, end) = (case.lookup.at, case.end());
    let upstreams = || 0..case.scenario.upstreams.len();
    let has_failed = |upstream| {
        case.packets()
            .any(|it| it.upstream == upstream && it.ends >= Some(start) && it.has_failed_by(end))
    };
    let is_own = |it: &&Packet| {
        case.sent_in(case.run)
            .last()
            .is_some_and(|(at, sent)| it.sent >= at && it.spelling == sent.spelling)
    };
    // After a pause podnamed reads the replies in the order in which they came.
    let mut read_last = case.sources().filter(|it| it.heard == Some(end));
    let decided = read_last.find_map(|it| it.ends).unwrap_or(end);
    let is_a_reply = |it: &Packet| {
        it.name == name && it.heard.is_some() && it.is_answered_by(end) && it.ends < Some(decided)
    };
    !case.packets().filter(is_own).any(is_a_reply)
        && (case.through.took >= wait.min(case.patience())
            || upstreams().all(has_failed)
            || upstreams().all(|upstream| case.counts_as_silent(upstream, start..=end)))
}

/// Its records of a watched headless Service come first. Its others fill in when cluster DNS has
/// none, fails, or is silent for 1 s. An ExternalName's target must then be asked for.
fn own_records(case: &Case, gap: Gap) -> bool {
    let (name, answer) = (&case.lookup.name, case.through.answer);
    if answer.is_some_and(|it| {
        it.stamp.origin == Stamp::ZONE && Some(it.stamp.made) == case.watched_pods(case.end())
    }) {
        return gap == Gap::Own;
    }
    let has_none = case.packets().any(|it| {
        it.name == *name && it.fate == Fate::NotFound && it.heard.is_some_and(|at| at <= case.end())
    });
    let fills_in = [SERVICE, CLUSTER_IP, ALIAS].contains(&&**name)
        && (has_none || had_nothing_better(case, name, SECOND));
    fills_in && (gap == Gap::Own || name == ALIAS && matches!(gap, Gap::Later | Gap::OtherRecords))
}

/// Upstreams are asked in order, within the time that the client gives one nameserver. Equal
/// queries share a try until it is overdue.
fn asked_in_order(case: &Case, gap: Gap) -> bool {
    let shared_for = case.scenario.timeout / 50;
    let shares = |at: Duration, it: &Packet| it.sent <= at && at <= it.sent + shared_for;
    let shared_tries = case.sent_in(case.run).filter(|&(at, sent)| {
        let is_anothers = |it: &&Packet| it.name.is_empty() || it.spelling != sent.spelling;
        case.packets().filter(is_anothers).any(|it| shares(at, it))
    });
    let has_turned = || {
        let during = case.lookup.at..=case.end();
        case.packets()
            .any(|it| it.upstream > 0 && during.contains(&it.sent))
            || case.sent_in(case.direct_run).any(|(_, it)| it.server > 0)
                && case.direct.answer.is_none_or(|it| it.stamp.origin > 0)
    };
    match gap {
        Gap::Later
            if case.through.took
                <= case.direct_time() + shared_for * shared_tries.count() as u32 =>
        {
            true
        }
        Gap::Old | Gap::OtherRecords
            if case
                .sources()
                .any(|it| it.sent < case.lookup.at && shares(case.lookup.at, it)) =>
        {
            true
        }
        Gap::OtherUpstream => case
            .sources()
            .any(|it| (0..it.upstream).all(|earlier| was_passed_over(case, earlier, it))),
        Gap::Later | Gap::Failed => has_turned() && took_turns_in_time(case, shared_for),
        _ => false,
    }
}

/// Whether an earlier upstream had failed the query, had been silent for 80% of the timeout, or
/// counted as silent, when this packet went to a later one.
fn was_passed_over(case: &Case, earlier: usize, packet: &Packet) -> bool {
    let mut asked = case.packets().filter(|it| {
        let is_the_query =
            it.name.is_empty() || (&it.name, it.spelling) == (&packet.name, packet.spelling);
        is_the_query && it.upstream == earlier && it.sent <= packet.sent
    });
    asked.any(|it| {
        let is_unanswered = !it.is_answered_by(packet.sent);
        it.has_failed_by(packet.sent)
            || is_unanswered && packet.sent >= it.sent + case.patience()
            || is_unanswered && case.counts_as_silent(earlier, it.sent..=packet.sent)
    })
}

/// Whether each of the client's queries went to each upstream when its turn came, for as long as
/// the client had no reply, and whether no reply was held back.
fn took_turns_in_time(case: &Case, shared_for: Duration) -> bool {
    let sent = Vec::from_iter(case.sent_in(case.run));
    sent.iter().all(|&(at, query)| {
        let is_a_try = |it: &&Packet| {
            it.name.is_empty() || it.name == case.lookup.name && it.spelling == query.spelling
        };
        let tries = case.packets().filter(is_a_try).filter(|it| it.sent >= at);
        let turned_to_tcp = sent.iter().find(|(_, it)| it.over_tcp && !query.over_tcp);
        // The reply to an equal query counts too, as the cache shares it.
        let turned_to_target = (case.packets())
            .filter(|it| it.name == ALIAS && it.fate == Fate::NotFound && it.heard >= Some(at));
        let turned = turned_to_target
            .filter_map(|it| it.heard)
            .chain(turned_to_tcp.map(|&(at, _)| at));
        let until = turned.fold(case.end(), Duration::min);
        let mut turn = at + shared_for;
        let is_in_time = (0..case.scenario.upstreams.len()).all(|upstream| {
            let own = || tries.clone().filter(move |it| it.upstream == upstream);
            let was_asked = own().any(|it| it.sent <= turn) || turn >= until;
            let first = own().find(|it| !it.name.is_empty());
            turn = match first.filter(|it| it.has_failed_by(turn + case.patience())) {
                Some(failed) => failed.ends.unwrap(),
                None => turn + case.patience(),
            };
            was_asked
        });
        is_in_time
            && !tries.clone().any(|it| {
                it.heard
                    .is_some_and(|heard| heard < until && it.is_answered_by(heard))
            })
    })
}

/// At a limit, the client or domain that caused the overload is refused: a flood, or a query that
/// has failed five times within a second.
fn at_a_limit(case: &Case, gap: Gap) -> bool {
    let failures = case
        .packets()
        .filter(|it| it.has_failed_by(case.end()))
        .filter_map(|it| it.heard);
    let failures = Vec::from_iter(failures.filter(|&at| at + 2 * SECOND > case.lookup.at));
    let keeps_failing = failures.iter().any(|&first| {
        failures
            .iter()
            .filter(|&&at| first <= at && at < first + SECOND)
            .count()
            >= 5
    });
    (case.lookup.is_greedy || keeps_failing) && gap != Gap::OtherUpstream
}

/// The two runs meet another world if an outage, a pause or a name begins or ends during a look-up.
/// That explains no old answer, and none from the wrong upstream.
fn the_world_changed(case: &Case, gap: Gap) -> bool {
    let (scenario, start) = (case.scenario, case.lookup.at);
    let end = start + case.direct.took.max(case.through.took);
    let outages = scenario
        .upstreams
        .iter()
        .flat_map(|it| &it.outages)
        .map(|(during, _)| during);
    let name = scenario.domain_of(&case.lookup.name).map(|it| &it.exists);
    let mut changes = outages.chain(name).flat_map(|it| [it.start, it.end]);
    let was_paused = scenario
        .pauses
        .iter()
        .any(|it| it.start <= end && start < it.end);
    matches!(gap, Gap::Failed | Gap::Later | Gap::OtherRecords)
        && (was_paused || changes.any(|at| start < at && at <= end))
}
