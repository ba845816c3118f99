//! Scenarios that are generated from seeds: the first few thousand, and those that have found a bug.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use parking_lot::Mutex;

use super::check::check;
use super::generate;
use crate::panics::contain;

const SEEDS: u64 = 2000;

/// A run without a time limit stops after so many seeds have failed.
const MAX_FAILURES: usize = 10;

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
    let (first, seconds) = (number("SIMULATION_SEED"), number("SIMULATION_SECONDS"));
    let (began, next, failed) = (
        Instant::now(),
        AtomicU64::new(first.unwrap_or(0)),
        Mutex::new(Vec::new()),
    );
    let is_wanted = |seed| match (first, seconds) {
        (_, Some(seconds)) => began.elapsed().as_secs() < seconds,
        _ if failed.lock().len() >= MAX_FAILURES => false,
        (Some(only), None) => seed == only,
        (None, None) => seed < SEEDS,
    };
    let work = || {
        let seeds = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        let try_seed = |&seed: &u64| {
            if contain(|| check(&generate::scenario(seed))).is_none() {
                failed.lock().push(seed);
            }
        };
        seeds
            .take_while(|&seed| is_wanted(seed))
            .inspect(try_seed)
            .count()
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let count: usize = std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        workers
            .into_iter()
            .map(|worker| worker.join().unwrap())
            .sum()
    });
    println!("{count} scenarios in {:.1?}", began.elapsed());
    let failed = failed.into_inner();
    assert!(
        count > 0 && failed.is_empty(),
        "seeds {failed:?} failed; replay one with SIMULATION_SEED=<seed> cargo test --lib no_look_up_gets_worse"
    );
}

#[test]
fn rare_mixes_of_faults_get_no_worse() {
    for (seed, what) in [
        (
            6374,
            "a failed upstream is asked again while a later one is answering",
        ),
        (
            7603,
            "TCP is closed, and a client's larger offer is still out",
        ),
        (
            9623,
            "TCP is dropped, and a client offers more than the one before it",
        ),
        (
            10_513,
            "a fetch starts afresh just before a later upstream's reply",
        ),
        (
            13_123,
            "musl asks for a large set that only ever comes truncated",
        ),
        (
            14_324,
            "a truncated reply arrives as a later upstream's becomes due",
        ),
        (
            16_896,
            "a client has room for more than the truncated reply in the cache",
        ),
        (
            18_042,
            "a far upstream is back after its connections timed out",
        ),
        (
            21_822,
            "a slow, large set takes a second round trip over TCP",
        ),
        (24_991, "the second of three upstreams is slow"),
        (
            45_006,
            "an upstream ignores the root, and its other names are slow",
        ),
        (48_825, "several kept connections have been closed"),
        (53_387, "connection attempts from an outage are still open"),
        (
            57_172,
            "a tcp:// upstream garbles EDNS, and a client without it joins",
        ),
        (
            69_065,
            "a client joins before the second upstream has been asked",
        ),
        (
            70_855,
            "a TCP client waits, and the upstream's TCP is closed",
        ),
        (95_898, "an outage ends while a slow name is out"),
        (
            96_702,
            "a connection is refused while another query is queued again",
        ),
        (154_658, "a referral is all that was ever received"),
        (
            355_136,
            "a fresh part of a set and an expired whole one are both at hand",
        ),
    ] {
        println!("{what}");
        check(&generate::scenario(seed));
    }
}
