//! The whole cost of the sidecar to a pod and its node: a later start, a longer Job, and what the
//! node's programs use while the pod does nothing.

mod programs;
mod workload;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use self::programs::{PROGRAMS, Usage};
use self::workload::Workloads;
use crate::cluster::{Lab, Service};
use crate::dns::upstream::Upstream;
use crate::host::fresh_node_address;
use crate::kind::Kind;
use crate::options::Options;
use crate::report::{figure, quantile, row, table};
use crate::servers::Server;

pub fn run(lab: &Lab, options: &Options) -> Result<()> {
    let own = [Service::new("db", 1)];
    lab.api.create(&own)?;
    Workloads::prepare(lab, options)?;
    let (outside, relay) = (Upstream::start()?, fresh_node_address()?);
    let flags = ["--all-namespaces", &format!("--relay={}", relay.ip())];
    let source = lab.source(&flags);
    let relay = Server::spawn_at(relay, Kind::Podnamed, source, &[outside.address], options)?;
    relay.await_answer(&own[0].a())?;

    let behind = |relay: std::net::SocketAddr| [format!("--watch-from={}", relay.ip())];
    let (up, down) = (behind(relay.address), behind(fresh_node_address()?));
    let all = [
        ("none", None),
        ("behind a relay", Some(&up[..])),
        ("watching", Some(&[][..])),
        ("behind a relay that is down", Some(&down[..])),
    ];
    let kinds = (all.into_iter().take(options.size(all.len(), 2)))
        .map(|(label, inject)| Workloads::new(lab, label, inject, options))
        .collect::<Result<Vec<_>>>()?;
    let healthy = &kinds[..options.size(3, 2)];

    time(
        "From a pod's creation to Ready",
        &kinds,
        Workloads::start_pod,
        options,
    )?;
    time(
        "From a Job's creation to Complete",
        healthy,
        Workloads::run_job,
        options,
    )?;
    relay.check_has_admitted()?;
    at_rest(lab, healthy, options)?;
    lab.api.delete(&own)
}

/// The kinds take turns, so that a change in the machine's load falls on all of them.
fn time<'a>(
    title: &str,
    kinds: &[Workloads<'a>],
    work: fn(&Workloads<'a>) -> Result<Duration>,
    options: &Options,
) -> Result<()> {
    let rounds = options.rounds;
    let mut samples = vec![Vec::new(); kinds.len()];
    for _ in 0..rounds {
        for (kind, samples) in kinds.iter().zip(&mut samples) {
            // The kubelet looks at its containers once a second, so each begins at a random phase.
            sleep(Duration::from_millis(
                options.size(fastrand::u64(1000..2000), 0),
            ));
            samples.push(work(kind)?.as_secs_f64());
        }
    }
    table(
        &format!("{title}, seconds, in {rounds} rounds"),
        &["sidecar", "mean", "later than with none", "least", "most"],
    );
    let mean = |samples: &[f64]| samples.iter().sum::<f64>() / samples.len() as f64;
    for (kind, own) in kinds.iter().zip(&samples) {
        let later = mean(own) - mean(&samples[0]);
        let cells = [mean(own), later, quantile(own, 0.0), quantile(own, 1.0)];
        row(kind.label, cells.map(figure));
    }
    Ok(())
}

fn at_rest(lab: &Lab, kinds: &[Workloads], options: &Options) -> Result<()> {
    let count = options.size(20, 1);
    // Once a minute the kubelet clears away what deleted pods have left, and that must not count.
    let [settling, period] = options.size([70, 60], [0, 1]).map(Duration::from_secs);
    let measure = |sidecars: usize| {
        sleep(settling);
        let (before, began) = (Usage::of_node()?, Instant::now());
        sleep(period);
        let usage = Usage::of_node()?.since(&before, began.elapsed());
        ensure!(
            usage.sidecars() == sidecars,
            "{} sidecars run, not {sidecars}",
            usage.sidecars()
        );
        anyhow::Ok(usage)
    };
    Workloads::delete_pods(lab)?;
    let empty = measure(0)?;
    let mut usages = Vec::new();
    for kind in kinds {
        kind.start_pods(count)?;
        usages.push(measure(count * usize::from(kind.has_sidecar))?);
        Workloads::delete_pods(lab)?;
    }
    let show = |title: &str, read: fn(&Usage) -> [f64; PROGRAMS.len()]| {
        let columns = [
            &["sidecar"][..],
            &PROGRAMS,
            &["all", "times none", "less the empty node's"],
        ];
        table(
            &format!("{title} for each of {count} idle pods"),
            &columns.concat(),
        );
        let all = |usage| read(usage).iter().sum::<f64>() / count as f64;
        for (kind, usage) in kinds.iter().zip(&usages) {
            let each = read(usage).map(|total| total / count as f64);
            let sums = [
                all(usage),
                all(usage) / all(&usages[0]),
                all(usage) - all(&empty),
            ];
            row(kind.label, each.into_iter().chain(sums).map(figure));
        }
    };
    show("Millicores", |usage| usage.millicores);
    show("Proportional memory in MiB", |usage| usage.mib);
    Ok(())
}
