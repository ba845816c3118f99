//! What an application feels: glibc's `getaddrinfo` with a pod's resolv.conf, asking cluster DNS
//! directly, through a CoreDNS cache, and through podnamed.
//!
//! Each backend has a cluster DNS of its own, so all run at once and each is counted apart.

mod backend;
mod cluster_dns;

use std::thread::scope;
use std::time::Duration;

use anyhow::{Result, ensure};

use self::backend::Backend;
pub use self::backend::look_up;
use self::cluster_dns::ClusterDns;
use crate::cluster::{Lab, Service, Tier};
use crate::dns::upstream::{Upstream, usual_name};
use crate::options::Options;
use crate::report::{figure, median, quantile, row, table};
use crate::servers::{Kind, Server};
use crate::threads::join_all;

const OUTSIDE_DELAY: Duration = Duration::from_millis(20);
/// Each backend has this many threads, and each looks up every name once a second.
const BUSY_THREADS: usize = 16;

#[derive(Clone, Copy)]
enum Path {
    Direct,
    NodeCache,
    Sidecar,
    BehindRelay,
}

struct Trial {
    label: String,
    threads: usize,
    loses_packets: bool,
    cluster_dns: ClusterDns,
    /// What the backend asks, unless that is cluster DNS.
    nearest: Option<Server>,
}

pub fn run(lab: &Lab, options: &Options) -> Result<()> {
    let own = [Service::new("db", 1)];
    lab.api.create(&own)?;
    let outside = Upstream::start()?;
    outside.set_delay(OUTSIDE_DELAY);
    let tier = Tier::start(1, &own[0], lab, outside.address, options)?;
    let names = (0..4).map(|_| usual_name().name);
    let names = Vec::from_iter(names.chain(["db".into(), "kubernetes.default".into()]));

    let trial = |path, condition: &str, loss_percent, threads| {
        let cluster_dns = ClusterDns::start(lab, outside.address, loss_percent, &own[0], options)?;
        let upstream = [cluster_dns.server.address];
        let (label, nearest) = match path {
            Path::Direct => ("cluster DNS", None),
            Path::NodeCache => ("a CoreDNS cache", Some(cluster_dns.node_cache(options)?)),
            Path::Sidecar => (
                "podnamed",
                Some(Server::spawn(
                    Kind::Podnamed,
                    lab.source(&[]),
                    &upstream,
                    options,
                )?),
            ),
            Path::BehindRelay => (
                "podnamed behind a relay",
                Some(tier.sidecar_before(upstream[0], &[])?),
            ),
        };
        nearest
            .iter()
            .try_for_each(|it| it.await_answer(&own[0].a()))?;
        let label = format!("{condition}, {label}");
        anyhow::Ok(Trial {
            label,
            threads,
            loses_packets: loss_percent > 0,
            cluster_dns,
            nearest,
        })
    };
    let mut trials = Vec::new();
    for (condition, loss_percent) in [("healthy", 0), ("1% loss", 1)] {
        for path in [Path::Direct, Path::NodeCache, Path::Sidecar] {
            trials.push(trial(
                path,
                condition,
                loss_percent,
                options.size(BUSY_THREADS, 1),
            )?);
        }
    }
    for path in [Path::Sidecar, Path::BehindRelay] {
        trials.push(trial(path, "one thread", 0, 1)?);
    }
    measure(&trials, &names, options)?;
    lab.api.delete(&own)
}

fn measure(trials: &[Trial], names: &[String], options: &Options) -> Result<()> {
    let seconds = options.size(300, 2);
    let run = |trial: &Trial| {
        let server = trial.nearest.as_ref().unwrap_or(&trial.cluster_dns.server);
        let before = [server.questions()?, trial.cluster_dns.server.questions()?];
        let outcomes = Backend::new(server.address, names, trial.threads, seconds).run(options)?;
        let times = Vec::from_iter(outcomes.iter().map(|&(time, _)| time));
        let failed = outcomes.iter().filter(|(_, succeeded)| !succeeded).count();
        ensure!(
            failed == 0 || trial.loses_packets,
            "{}: {failed} look-ups failed",
            trial.label
        );
        let asked = server.questions()? - before[0];
        let sent_on = trial.cluster_dns.server.questions()? - before[1];
        let slow = times
            .iter()
            .filter(|&&time| time >= 1e3 * OUTSIDE_DELAY.as_secs_f64());
        let counts = [times.len(), failed, slow.count()].map(|count| count.to_string());
        let figures = [
            median(&times),
            quantile(&times, 0.999),
            quantile(&times, 1.0),
        ];
        let questions = [format!("{sent_on}"), figure(100.0 * sent_on / asked)];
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
            "questions at cluster DNS",
            "% of glibc's",
        ],
    );
    for (trial, cells) in trials.iter().zip(rows) {
        row(&trial.label, cells);
    }
    Ok(())
}
