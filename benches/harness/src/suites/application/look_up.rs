//! The process that calls `getaddrinfo`, inside a backend's pod.

use std::net::ToSocketAddrs;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::report::millis;
use crate::threads::join_all;

/// `plan` is `THREADS,SECONDS,NAME...`. Prints the time of each look-up after each thread's first round.
pub fn look_up(plan: &str) -> Result<()> {
    let mut words = plan.split(',');
    let mut number = || anyhow::Ok(words.next().context("a short plan")?.parse::<u32>()?);
    let (threads, seconds) = (number()?, number()?);
    let (names, start) = (Vec::from_iter(words), Instant::now());
    let end = start + Duration::from_secs(seconds.into());
    let pause = Duration::from_secs(1) / u32::try_from(names.len())?;
    let work = |thread: u32| {
        let (mut due, mut times) = (start + pause * thread / threads, Vec::new());
        for name in names.iter().cycle() {
            sleep(due.saturating_duration_since(Instant::now()));
            let began = Instant::now();
            if began >= end {
                break;
            }
            let outcome = (*name, 80).to_socket_addrs();
            times.push((millis(began.elapsed()), outcome.is_ok()));
            due += pause;
        }
        Ok(times.split_off(names.len().min(times.len())))
    };
    let times =
        scope(|scope| join_all((0..threads).map(|thread| scope.spawn(move || work(thread)))))?;
    // Printing keeps the machine busy, and the other backends may have started a little later.
    sleep(Duration::from_secs(seconds.min(100).into()) / 50);
    let line = |(time, succeeded): &(f64, bool)| format!("{time} {succeeded}\n");
    print!("{}", String::from_iter(times.iter().flatten().map(line)));
    Ok(())
}
