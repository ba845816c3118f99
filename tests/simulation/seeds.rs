//! Scenarios that are generated from seeds.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use super::check::{check, check_and_count};
use super::generate;
use super::judge::Tally;
use podnamed::dns::panics::contain;

const SEEDS: u64 = 2000;

/// A run stops after so many seeds have failed.
const MAX_FAILURES: usize = 10;

fn replay(seeds: &[u64]) {
    for &seed in seeds {
        check(&generate::scenario(seed));
    }
}

#[test]
fn a_shared_reply_sends_no_client_to_tcp_whose_own_try_would_not() {
    replay(&[1_071_250]);
}

#[test]
fn after_a_pause_the_reply_that_came_first_counts() {
    replay(&[2_042_829, 2_053_638]);
}

#[test]
fn a_reply_that_came_during_a_pause_is_read_before_an_expired_answer_goes_out() {
    replay(&[3_215_898, 3_224_820]);
}

#[test]
fn a_query_that_has_shared_a_try_takes_its_late_reply_whatever_its_ttl_and_size() {
    replay(&[3_294_151, 7_159_463]);
}

#[test]
fn no_expired_answer_follows_a_newer_formerr() {
    replay(&[3_033_094]);
}

#[test]
fn an_equal_querys_nxdomain_for_an_external_name_ends_the_turns_of_the_upstreams() {
    replay(&[3_057_784, 3_214_523]);
}

#[test]
fn the_time_before_a_try_has_its_connection_is_no_silence_of_the_upstream() {
    replay(&[3_018_818, 6_004_014]);
}

#[test]
fn an_upstream_that_is_asked_late_is_listened_to_for_as_long_as_the_first() {
    replay(&[5_003_169]);
}

#[test]
fn a_flood_that_asks_again_when_it_is_refused_evicts_no_slow_name() {
    replay(&[5_147_696]);
}

#[test]
fn no_look_up_gets_worse() {
    let number = |name| {
        Some(
            std::env::var(name)
                .ok()?
                .parse::<u64>()
                .expect("a whole number"),
        )
    };
    let (first, count) = (number("SIMULATION_SEED"), number("SIMULATION_COUNT"));
    let count = count.unwrap_or(if first.is_some() { 1 } else { SEEDS });
    let first = first.unwrap_or(0);
    let (began, next, failed) = (
        Instant::now(),
        AtomicU64::new(first),
        Mutex::new(Vec::new()),
    );
    let work = || {
        let mut tally = Tally::default();
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        for seed in
            seeds.take_while(|&seed| seed < first + count && failed.lock().len() < MAX_FAILURES)
        {
            if contain(|| check_and_count(&generate::scenario(seed), &mut tally)).is_none() {
                failed.lock().push(seed);
            }
        }
        tally
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let tally: Tally = std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .sum()
    });
    // Past the test harness, which would hide it.
    _ = writeln!(
        std::io::stderr(),
        "{count} scenarios in {:.1?}\n{tally}",
        began.elapsed()
    );
    let failed = failed.into_inner();
    assert!(
        tally.lookups > 0 && failed.is_empty(),
        "seeds {failed:?} failed; replay one with SIMULATION_SEED=<seed> cargo test --test simulation no_look_up_gets_worse"
    );
}
