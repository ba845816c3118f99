//! A process that calls `getaddrinfo`, in a mount namespace where resolv.conf is a pod's.

use std::fs;
use std::net::{SocketAddr, ToSocketAddrs};
use std::process::Command;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::cluster::NAMESPACE;
use crate::host::output;
use crate::options::Options;
use crate::report::millis;
use crate::threads::join_all;

pub struct Backend {
    server: SocketAddr,
    plan: String,
}

impl Backend {
    pub fn new(server: SocketAddr, names: &[String], threads: usize, seconds: usize) -> Self {
        let plan = format!("{threads},{seconds},{}", names.join(","));
        Self { server, plan }
    }

    /// The time of each look-up in milliseconds, and whether it succeeded.
    pub fn run(&self, options: &Options) -> Result<Vec<(f64, bool)>> {
        let (ip, domain) = (self.server.ip(), "cluster.local");
        let resolv_conf = options.scratch.join(format!("resolv.conf-{ip}"));
        let search = format!("{NAMESPACE}.svc.{domain} svc.{domain} {domain}");
        fs::write(
            &resolv_conf,
            format!("nameserver {ip}\nsearch {search}\noptions ndots:5\n"),
        )?;
        let script = r#"mount --bind "$1" /etc/resolv.conf && exec "$2" --look-up "$3""#;
        let text = output(
            Command::new("unshare")
                .args(["--mount", "sh", "-c", script, "sh"])
                .args([
                    resolv_conf,
                    std::env::current_exe()?,
                    self.plan.clone().into(),
                ]),
        )?;
        let read = |line: &str| {
            let (time, succeeded) = line.split_once(' ').context("a short line")?;
            Ok((time.parse()?, succeeded.parse()?))
        };
        text.lines().map(read).collect()
    }
}

/// The process itself. It prints the time of each look-up after each thread's first round.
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
    times
        .iter()
        .flatten()
        .for_each(|(time, succeeded)| println!("{time} {succeeded}"));
    Ok(())
}
