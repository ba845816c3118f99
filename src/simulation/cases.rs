//! Hand-written scenarios. Each asserts its own outcome, beside what the judge checks in every
//! scenario.

use std::time::Duration;

use super::check::check;
use super::messages::Stamp;
use super::scenario::Treatment::{Answers, Dead, Fails, Unknown};
use super::scenario::*;
use super::upstream::Fate;

const FOR_EVER: Duration = Duration::MAX;

/// With `ok.test`, whose names are answered at once, and `dead.test`, whose names never are.
fn scenario(upstreams: usize) -> Scenario {
    let mut scenario = Scenario::with_upstreams(upstreams);
    scenario.domain("ok.test");
    scenario.domain("dead.test").at = [Dead; 3];
    scenario
}

/// Teaches podnamed that the first upstream is quick, by the end of the first second.
fn warmed_up(upstreams: usize) -> Scenario {
    let mut scenario = scenario(upstreams);
    scenario.ask_often(0..1000, 10, "*.ok.test");
    scenario
}

fn greedy(lookups: &mut [Lookup]) {
    lookups
        .iter_mut()
        .for_each(|lookup| lookup.is_greedy = true);
}

#[test]
fn a_flood_of_dead_names_costs_other_names_nothing() {
    for (name, over_tcp) in [
        ("one.dead.test", false),
        ("*.dead.test", false),
        ("*.dead.test", true),
    ] {
        let mut scenario = scenario(1);
        (scenario.budget.waiting, scenario.over_tcp) = (512 << 10, over_tcp);
        scenario.budget.upstream_connections = 512 << 10;
        scenario.domain("slow.test").at[0] = Answers(ms(4200));
        greedy(scenario.ask_often(0..4000, 1600, name));
        scenario.ask_often(0..4000, 200, "*.ok.test");
        scenario.ask(1000, "a.slow.test");
        let run = check(&scenario);
        assert!(
            run.endings[..1600]
                .iter()
                .any(|ending| ending.took < ms(3000)),
            "no limit was reached"
        );
        assert!(
            run.endings[1600..]
                .iter()
                .all(|ending| ending.answer.is_some())
        );
    }
}

#[test]
fn a_dead_domain_leaves_the_retries_to_the_others() {
    let mut scenario = warmed_up(1);
    scenario.upstreams[0].loss = 0.05;
    greedy(scenario.ask_often(1000..3000, 800, "*.dead.test"));
    scenario.ask_often(1000..3000, 200, "*.ok.test");
    let run = check(&scenario);
    assert!(
        run.packets
            .iter()
            .any(|it| it.fate == Fate::Lost && it.name.ends_with("ok.test"))
    );
    assert!((0..200).all(|lookup| run.took(lookup) < ms(100)));
    // Each client asks twice.
    assert!(run.queries("dead.test") <= 2 * 800 + 40);
}

#[test]
fn a_burst_of_new_names_is_answered() {
    let mut scenario = scenario(1);
    for delay in [50, 120, 300] {
        scenario.domain(&format!("d{delay}.test")).at[0] = Answers(ms(delay));
        scenario.ask_often(0..70, 700, &format!("*.d{delay}.test"));
    }
    assert!(check(&scenario).queries("test") <= 2100 * 6 / 5);
}

#[test]
fn bursts_to_a_tcp_upstream_use_their_connections_again_and_a_slow_name_holds_up_no_other() {
    let mut scenario = scenario(1);
    scenario.over_tcp = true;
    scenario.ask(0, "a.dead.test");
    for second in 0..10 {
        scenario.ask_often(1000 * second..1000 * second, 100, "*.ok.test");
    }
    assert!((100..=105).contains(&check(&scenario).connections));
}

#[test]
fn a_reused_connection_that_has_gone_silent_is_replaced() {
    let mut scenario = warmed_up(1);
    scenario.over_tcp = true;
    scenario.upstreams[0]
        .outages
        .push((ms(2000)..ms(2001), Outage::Silent));
    scenario.ask(2000, "a.ok.test");
    assert_eq!(check(&scenario).took(0), ms(102));
}

#[test]
fn with_the_watch_down_the_upstreams_last_answer_beats_the_last_known_records() {
    let mut scenario = scenario(1);
    scenario.domain(SERVICE).ttl = 1;
    scenario.cluster.push((ms(1), ClusterEvent::WatchDown));
    scenario.upstreams[0]
        .outages
        .push((ms(34_000)..FOR_EVER, Outage::Silent));
    for at in [29_000, 33_000, 36_000] {
        scenario.ask(at, SERVICE);
    }
    let run = check(&scenario);
    assert_eq!(run.answer(2).stamp.origin, Stamp::ZONE);
    assert_eq!(
        run.answer(0).stamp,
        Stamp {
            origin: 0,
            made: ms(33_001)
        }
    );
}

#[test]
fn one_name_that_times_out_does_not_make_others_stale() {
    for quirk in [None, Some(Quirk::IgnoresTheRoot)] {
        let mut scenario = scenario(1);
        scenario.upstreams[0].quirk = quirk;
        scenario.domain("new.test").exists.start = ms(35_000);
        scenario.ask(0, "a.new.test");
        scenario.ask(30_000, "a.dead.test");
        scenario.ask(40_000, "a.new.test");
        assert_eq!(check(&scenario).answer(0).records, 1);
    }
}

#[test]
fn an_upstream_or_a_name_that_always_takes_600_ms_gives_fresh_answers() {
    for (round_trip, delay) in [(600, 0), (1, 600)] {
        let mut scenario = warmed_up(1);
        scenario.upstreams[0].round_trip = ms(round_trip);
        scenario.domain("far.test").at[0] = Answers(ms(delay));
        scenario.ask(2000, "a.far.test");
        scenario.ask_often(3000..4000, 30, "*.ok.test");
        scenario.ask(40_000, "a.far.test");
        assert!(check(&scenario).answer(0).stamp.made > ms(40_000));
    }
}

#[test]
fn the_first_upstream_answers_when_only_one_name_is_slow_there() {
    for delay in [30, 900] {
        let mut scenario = warmed_up(2);
        scenario.domain("slow.test").at[0] = Answers(ms(delay));
        scenario.ask(2000, "a.slow.test");
        let run = check(&scenario);
        assert_eq!(run.answer(0).stamp.origin, 0);
        assert!(run.packets.iter().all(|packet| packet.upstream == 0));
    }
}

#[test]
fn a_later_upstreams_reply_is_short_lived_and_a_late_one_from_the_first_replaces_it() {
    let mut scenario = warmed_up(2);
    scenario.domain("slow.test").at[0] = Answers(ms(2000));
    scenario.ask(2000, "a.slow.test");
    scenario.ask(4100, "a.slow.test");
    let run = check(&scenario);
    assert_eq!((run.answer(1).stamp.origin, run.answer(1).ttl), (1, 5));
    assert_eq!(
        (run.answer(0).stamp.origin, run.answer(0).ttl, run.took(0)),
        (0, 30, ms(0))
    );
}

#[test]
fn a_silent_first_upstream_is_passed_over_and_taken_back() {
    let mut scenario = warmed_up(2);
    scenario.upstreams[0]
        .outages
        .push((ms(2000)..ms(6000), Outage::Silent));
    for at in [2000, 2100, 5000, 7500] {
        scenario.ask(at, &format!("at{at}.ok.test"));
    }
    let run = check(&scenario);
    let seen = [3, 2, 1, 0].map(|it| (run.answer(it).stamp.origin, run.took(it)));
    assert_eq!(seen, [(1, ms(71)), (1, ms(1)), (1, ms(1)), (0, ms(1))]);
}

#[test]
fn a_later_upstreams_nxdomain_waits_for_the_first_which_may_know_the_name() {
    let mut scenario = warmed_up(2);
    scenario.domain("private.test").at = [Answers(ms(3000)), Unknown, Unknown];
    scenario.upstreams[0]
        .outages
        .push((ms(6000)..FOR_EVER, Outage::Silent));
    scenario.ask(2000, "a.private.test");
    scenario.ask(7000, "b.private.test");
    scenario.ask(40_000, "a.private.test");
    let run = check(&scenario);
    assert_eq!(run.answer(2).records, 1);
    assert_eq!(
        (
            run.answer(1).records,
            run.answer(1).ttl,
            run.took(1) < ms(1100)
        ),
        (0, 5, true)
    );
    // The stale answer is better than a later upstream's negative answer.
    assert_eq!(run.answer(0).stamp, run.answer(2).stamp);
}

#[test]
fn a_slow_name_is_answered_on_any_transport() {
    for stub in [StubKind::Glibc, StubKind::GlibcTcp, StubKind::Musl] {
        for (delay, over_tcp) in [(3600, false), (4800, false), (4800, true)] {
            let mut scenario = scenario(1);
            scenario.over_tcp = over_tcp;
            scenario.domain("slow.test").at[0] = Answers(ms(delay));
            scenario.ask(0, "a.slow.test").stub = stub;
            assert_eq!(
                check(&scenario).took(0),
                ms(delay + 1 + u64::from(over_tcp))
            );
        }
    }
}

#[test]
fn a_reply_fills_the_cache_after_its_client_has_gone() {
    let mut scenario = scenario(1);
    scenario.domain("slow.test").at[0] = Answers(ms(7000));
    scenario.ask(0, "a.slow.test").stub = StubKind::Musl;
    scenario.ask(8000, "a.slow.test");
    let run = check(&scenario);
    assert!(run.endings[0].answer.is_none());
    assert_eq!((run.answer(0).records, run.took(0)), (1, ms(0)));
}

#[test]
fn an_upstream_that_answers_nothing_gives_servfail_within_four_seconds() {
    // Also when all that podnamed has seen of it was slow.
    for usual in [0, 4500] {
        let mut scenario = scenario(1);
        scenario.domain("first.test").at[0] = Answers(ms(usual));
        scenario.upstreams[0]
            .outages
            .push((ms(6000)..FOR_EVER, Outage::Silent));
        scenario.ask(0, "a.first.test");
        scenario.ask(6000, "a.ok.test").stub = StubKind::GlibcTcp;
        let ending = check(&scenario).endings[1];
        assert!(
            ending.answer.is_none() && ending.took < ms(4000),
            "{ending:?}"
        );
    }
}

#[test]
fn an_upstream_that_cannot_take_edns_is_asked_without_it() {
    for quirk in [Quirk::DropsEdns, Quirk::GarblesEdns, Quirk::RejectsEdns] {
        let mut scenario = scenario(1);
        scenario.upstreams[0].quirk = Some(quirk);
        for lookup in scenario.ask_often(0..2000, 200, "*.ok.test") {
            lookup.stub = StubKind::GlibcEdns(1232);
        }
        let run = check(&scenario);
        assert!((0..200).all(|it| run.answer(it).records == 1 && run.took(it) < ms(1000)));
        assert!(run.took(0) <= ms(2));
    }
}

#[test]
fn every_kind_of_refusal_moves_on_to_the_next_upstream() {
    let quirks = [Quirk::NotImplemented, Quirk::Refers].map(|quirk| (Some(quirk), None));
    let outages =
        [Outage::ClosedPort, Outage::Refuses, Outage::Fails].map(|outage| (None, Some(outage)));
    for (quirk, outage) in quirks.into_iter().chain(outages) {
        let mut scenario = scenario(2);
        scenario.upstreams[0].quirk = quirk;
        scenario.upstreams[0]
            .outages
            .extend(outage.map(|outage| (ms(0)..FOR_EVER, outage)));
        scenario.ask(0, "a.ok.test");
        let run = check(&scenario);
        assert_eq!((run.answer(0).stamp.origin, run.took(0)), (1, ms(2)));
    }
}

#[test]
fn a_large_answer_needs_no_tcp_if_the_client_offers_enough() {
    let mut scenario = scenario(1);
    scenario.upstreams[0].quirk = Some(Quirk::ClosedTcp);
    scenario.domain("big.test").records = 120;
    scenario.ask(0, "a.big.test").stub = StubKind::GlibcEdns(4096);
    assert_eq!(check(&scenario).answer(0).records, 120);
}

#[test]
fn a_name_that_fails_costs_a_few_queries() {
    let mut scenario = scenario(1);
    scenario.domain("broken.test").at[0] = Fails;
    scenario.ask_often(0..2000, 500, "a.broken.test");
    assert_eq!(check(&scenario).queries("broken.test"), 3);
}

#[test]
fn a_late_reply_costs_at_most_six_queries_and_none_comes_sooner_than_20_ms() {
    let mut scenario = warmed_up(1);
    scenario.domain("slow.test").at = [Answers(ms(1190)); 3];
    scenario.ask(2000, "a.slow.test");
    let run = check(&scenario);
    let sent = Vec::from_iter(
        run.packets
            .iter()
            .filter(|it| it.name == "a.slow.test")
            .map(|it| it.sent),
    );
    assert!(sent.len() <= 6 && sent[1] - sent[0] == ms(20), "{sent:?}");
}

#[test]
fn a_clients_own_retry_and_the_next_upstream_need_no_retry_budget() {
    let mut scenario = scenario(2);
    scenario.upstreams[0]
        .outages
        .push((ms(0)..FOR_EVER, Outage::Silent));
    scenario.upstreams[1]
        .outages
        .push((ms(0)..ms(1000), Outage::Silent));
    scenario.ask_often(0..100, 100, "*.ok.test");
    let run = check(&scenario);
    assert!((0..100).all(|lookup| run.answer(lookup).stamp.origin == 1));
    assert!(run.queries("ok.test") <= 3 * 100 + 20);
}

#[test]
fn an_expired_answer_goes_out_when_the_upstream_is_slow_and_a_negative_one_when_it_is_silent() {
    let mut scenario = scenario(1);
    // Even a large set with TTL 0.
    let large = scenario.domain("large.test");
    (large.ttl, large.records) = (0, 200);
    scenario.upstreams[0]
        .outages
        .push((ms(1000)..ms(50_000), Outage::Silent));
    for at in [0, 40_000, 45_000, 53_000] {
        scenario.ask(at, "a.large.test").stub = StubKind::GlibcTcp;
        scenario.ask(at, "nowhere.test");
    }
    let run = check(&scenario);
    assert_eq!(
        [5, 4, 3, 2].map(|it| run.took(it).as_millis()),
        [500, 1204, 0, 0]
    );
    assert_eq!(
        [5, 4, 3, 2].map(|it| run.answer(it).records),
        [200, 0, 200, 0]
    );
    assert!(run.answer(1).stamp.made > ms(50_000) && run.answer(0).stamp.made > ms(50_000));
}

#[test]
fn nxdomain_is_cached_for_five_seconds_in_the_cluster_domain_and_for_its_ttl_elsewhere() {
    let mut scenario = scenario(1);
    for at in [0, 100, 5100] {
        scenario.ask(at, "new.other.svc.cluster.local");
        scenario.ask(at, "nowhere.test");
    }
    let run = check(&scenario);
    assert_eq!(
        (run.answer(1).stamp.made, run.answer(0).stamp.made),
        (ms(5101), ms(1))
    );
    assert_eq!(run.answer(0).ttl, 25);
}

#[test]
fn a_change_to_a_service_invalidates_no_other_answer() {
    let mut scenario = scenario(1);
    scenario.domain(ALIAS_TARGET);
    scenario
        .cluster
        .extend((1..20).map(|step| (ms(100 * step), ClusterEvent::Pods(2))));
    for name in ["a.ok.test", ALIAS, SERVICE] {
        scenario.ask_often(50..2050, 20, name);
    }
    assert_eq!(check(&scenario).queries(""), 2);
}

#[test]
fn an_answer_is_cached_no_longer_than_max_stale() {
    let mut scenario = scenario(1);
    scenario.upstreams[0]
        .outages
        .push((ms(1000)..FOR_EVER, Outage::Fails));
    for at in [0, 3_629_000, 3_631_000] {
        scenario.ask(at, "a.ok.test");
    }
    let answers = check(&scenario)
        .endings
        .into_iter()
        .map(|ending| ending.answer.is_some());
    assert_eq!(Vec::from_iter(answers), [true, true, false]);
}
