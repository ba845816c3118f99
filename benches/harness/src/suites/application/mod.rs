//! What an application feels: glibc's `getaddrinfo` in a pod of the lab, asking cluster DNS
//! directly, through a node's cache, and through podnamed.
//!
//! Each backend has a cluster DNS of its own, so all run at once and each is counted apart.

mod backend;
mod cluster_dns;
mod look_up;

use std::thread::{scope, sleep};
use std::time::Duration;

use anyhow::{Result, ensure};

use self::backend::Backend;
use self::cluster_dns::ClusterDns;
pub use self::look_up::look_up;
use crate::cluster::{Lab, Service};
use crate::dns::upstream::{Upstream, usual_name};
use crate::host::fresh_node_address;
use crate::kind::Kind;
use crate::options::Options;
use crate::report::{figure, median, quantile, row, table};
use crate::servers::{Server, questions_at, waits_at};
use crate::threads::{join, join_all};

const OUTSIDE_DELAY: Duration = Duration::from_millis(20);
/// Each backend has this many threads, and each looks up every name once a second.
const BUSY_THREADS: usize = 16;
/// The backends start, and ask for each name for the first time.
const WARM_UP_SECONDS: usize = 5;

#[derive(Clone, Copy)]
enum Path {
    Direct,
    NodeCache,
    Sidecar,
    BehindRelay,
}

struct Trial<'a> {
    label: String,
    threads: usize,
    loses_packets: bool,
    cluster_dns: ClusterDns,
    node_cache: Option<Server>,
    has_sidecar: bool,
    backend: Backend<'a>,
}

pub fn run(lab: &Lab, options: &Options) -> Result<()> {
    let own = [Service::new("db", 1)];
    lab.api.create(&own)?;
    Backend::load_images(lab, options)?;
    let outside = Upstream::start()?;
    outside.set_delay(OUTSIDE_DELAY);
    let tier = fresh_node_address()?;
    let flags = ["--all-namespaces", &format!("--relay={}", tier.ip())];
    let source = lab.source(&flags);
    let tier = Server::spawn_at(tier, Kind::Podnamed, source, &[outside.address], options)?;
    tier.await_answer(&own[0].a())?;
    let behind_relay = [format!("--watch-from={}", tier.address.ip())];
    let names = (0..4).map(|_| usual_name().name);
    let names = Vec::from_iter(names.chain(["db".into(), "kubernetes.default".into()]));

    let trial = |path, condition: &str, loss_percent, threads| {
        let cluster_dns = ClusterDns::start(lab, outside.address, loss_percent, &own[0], options)?;
        let (label, node_cache, inject) = match path {
            Path::Direct => ("cluster DNS", None, None),
            Path::NodeCache => {
                let cache = cluster_dns.node_cache(options)?;
                cache.await_answer(&own[0].a())?;
                let label = match cache.kind {
                    Kind::NodeLocal => "NodeLocal DNSCache",
                    _ => "a CoreDNS cache",
                };
                (label, Some(cache), None)
            }
            Path::Sidecar => ("podnamed", None, Some(&[][..])),
            Path::BehindRelay => ("podnamed behind a relay", None, Some(&behind_relay[..])),
        };
        let nameserver = node_cache.as_ref().unwrap_or(&cluster_dns.server).address;
        anyhow::Ok(Trial {
            label: format!("{condition}, {label}"),
            threads,
            loses_packets: loss_percent > 0,
            backend: Backend::create(lab, nameserver.ip(), inject, options)?,
            has_sidecar: inject.is_some(),
            cluster_dns,
            node_cache,
        })
    };
    let mut trials = Vec::new();
    for (condition, loss_percent) in [("healthy", 0), ("1% loss", 1)] {
        for path in [Path::Direct, Path::NodeCache, Path::Sidecar] {
            // A lost packet stalls a thread for 5 s, so it takes more of them for as many look-ups.
            let stalls = loss_percent > 0 && matches!(path, Path::Direct);
            let threads = options.size(BUSY_THREADS * (1 + usize::from(stalls)), 1);
            trials.push(trial(path, condition, loss_percent, threads)?);
        }
    }
    for path in [Path::Sidecar, Path::BehindRelay] {
        trials.push(trial(path, "one thread", 0, 1)?);
    }
    Backend::await_all(lab)?;
    measure(&trials, &names, options)?;
    tier.check_has_admitted()?;
    Backend::delete_all(lab)?;
    lab.api.delete(&own)
}

fn measure(trials: &[Trial], names: &[String], options: &Options) -> Result<()> {
    let seconds = options.size(300, 2);
    let run = |trial: &Trial| {
        let sidecar = (trial.has_sidecar).then(|| trial.backend.sidecar_metrics());
        let (sidecar, cluster_dns) = (sidecar.transpose()?, &trial.cluster_dns.server);
        let from_glibc = || match sidecar {
            Some(metrics) => questions_at(metrics),
            None => trial.node_cache.as_ref().unwrap_or(cluster_dns).questions(),
        };
        let before = [from_glibc()?, cluster_dns.questions()?];
        let (outcomes, waits_in_warm_up) = scope(|scope| {
            let waits = scope.spawn(|| {
                sleep(Duration::from_secs(options.size(WARM_UP_SECONDS, 1) as u64));
                sidecar.map(waits_at).transpose()
            });
            let outcomes = trial.backend.look_up(names, trial.threads, seconds)?;
            anyhow::Ok((outcomes, join(waits)?))
        })?;
        let waits = match sidecar.zip(waits_in_warm_up) {
            Some((metrics, before)) => (waits_at(metrics)? - before).to_string(),
            None => String::new(),
        };
        let times = Vec::from_iter(outcomes.iter().map(|&(time, _)| time));
        let failed = outcomes.iter().filter(|(_, succeeded)| !succeeded).count();
        ensure!(
            failed == 0 || trial.loses_packets,
            "{}: {failed} look-ups failed",
            trial.label
        );
        let asked = from_glibc()? - before[0];
        let sent_on = cluster_dns.questions()? - before[1];
        let slow = times
            .iter()
            .filter(|&&time| time >= 1e3 * OUTSIDE_DELAY.as_secs_f64());
        let counts = [times.len(), failed, slow.count()].map(|count| count.to_string());
        let figures = [
            median(&times),
            quantile(&times, 0.999),
            quantile(&times, 1.0),
        ];
        let questions = [format!("{sent_on}"), figure(100.0 * sent_on / asked), waits];
        Ok(Vec::from_iter(
            counts
                .into_iter()
                .chain(figures.map(figure))
                .chain(questions),
        ))
    };
    let rows = scope(|scope| join_all(trials.iter().map(|trial| scope.spawn(|| run(trial)))))?;
    table(
        &format!("getaddrinfo for {seconds} s"),
        &[
            "upstream, path",
            "look-ups",
            "failed",
            "of 20 ms or more",
            "median, ms",
            "p99.9",
            "worst",
            "queries at cluster DNS",
            "% of glibc's",
            "queries that waited",
        ],
    );
    for (trial, cells) in trials.iter().zip(rows) {
        row(&trial.label, cells);
    }
    Ok(())
}
