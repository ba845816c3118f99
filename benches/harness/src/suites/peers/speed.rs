//! What an answer costs in CPU time, how long it takes, and how many fit through TCP.

use std::time::Instant;

use anyhow::Result;

use crate::cluster::Service;
use crate::dns::client::{self, Client, TIMEOUT};
use crate::dns::upstream::{self, Upstream};
use crate::host::Core;
use crate::kind::{Kind, Source};
use crate::options::Options;
use crate::report::chart::{self, Panel};
use crate::report::{NOT_APPLICABLE, figure, median, micros, quantile, row, table};
use crate::rounds::{self, Workload};
use crate::servers::Server;

pub fn run(options: &Options) -> Result<()> {
    let upstream = Core::Load.run(Upstream::start)?;
    let start = |kind| Core::Server.run(|| Server::start(kind, &[upstream.address], options));
    let floor = start(Kind::Floor)?;
    let servers = options
        .servers
        .iter()
        .copied()
        .map(start)
        .collect::<Result<Vec<_>>>()?;
    cpu(&floor, &servers, options)?;
    if options.has_row("only") {
        allow_list(&floor, &upstream, options)?;
    }
    if options.has_row("latency") {
        latency(&floor, &servers, options)?;
    }
    if options.has_row("tcp") {
        tcp(&servers, options)?;
    }
    Ok(())
}

fn cpu(floor: &Server, servers: &[Server], options: &Options) -> Result<()> {
    let [single, many] = Service::fixed();
    let mut workloads = vec![
        ("a", "local A", Workload::Repeat(vec![single.a()])),
        ("srv", "SRV of 10", Workload::Repeat(vec![many.srv()])),
        ("cached", "cached", Workload::Cached),
        ("new", "new name", Workload::NewNames),
    ];
    workloads.retain(|(row, ..)| options.has_row(row));
    if workloads.is_empty() {
        return Ok(());
    }
    servers
        .iter()
        .try_for_each(|server| server.await_answer(&upstream::new_name()))?;

    let names: Vec<_> = servers
        .iter()
        .map(|server| server.kind.to_string())
        .collect();
    let columns: Vec<_> = ["query", "floor, µs"]
        .into_iter()
        .chain(names.iter().map(String::as_str))
        .collect();
    let title = "CPU time for a query, in multiples of the floor's";
    table(title, &columns);
    let mut panels = Vec::new();
    for (name, label, workload) in workloads {
        let applies = |server: &&Server| server.kind.has_records() || !["a", "srv"].contains(&name);
        let mut cost = rounds::cost(floor, servers.iter().filter(applies), &workload, options)?;
        for (index, server) in servers.iter().enumerate() {
            if !applies(&server) {
                cost.ratios.insert(index, NOT_APPLICABLE);
            }
        }
        row(
            label,
            [&cost.floor_micros]
                .into_iter()
                .chain(&cost.ratios)
                .copied()
                .map(figure),
        );
        panels.push(Panel {
            title: label.into(),
            values: cost.ratios,
        });
    }
    chart::draw("cpu", title, &options.servers, &panels, options)
}

fn allow_list(floor: &Server, upstream: &Upstream, options: &Options) -> Result<()> {
    let listed = upstream::new_name();
    let others = (1..10_000).map(|number| format!("- host-{number}.listed.example\n"));
    let file = options.scratch.join("only.yaml");
    let list = format!(
        "only:\n- {}\n{}",
        listed.name.split_once('.').unwrap_or_default().1,
        String::from_iter(others)
    );
    std::fs::write(&file, list)?;
    let flags = ["--no-watch".into(), format!("--config={}", file.display())];
    let start = |flags| {
        let source = Source::Flags(flags);
        let server = Core::Server
            .run(|| Server::spawn(Kind::Podnamed, source, &[upstream.address], options))?;
        server.await_answer(&listed).map(|()| server)
    };
    let servers = [start(&flags[..1])?, start(&flags)?];
    table(
        "CPU time for a query to podnamed, in multiples of the floor's",
        &["query", "no allow-list", "one of 10,000 names"],
    );
    for (label, workload) in [
        ("cached", Workload::Cached),
        ("new name", Workload::NewNames),
    ] {
        let cost = rounds::cost(floor, &servers, &workload, options)?;
        row(label, cost.ratios.into_iter().map(figure));
    }
    Ok(())
}

fn latency(floor: &Server, servers: &[Server], options: &Options) -> Result<()> {
    let (all, others) = split_by_records([floor].into_iter().chain(servers));
    let results = rounds::shuffled(&all, options, |index, until| {
        let question = all[index].fit(&Service::fixed()[0].a());
        let client = Client::new(all[index].address, TIMEOUT)?;
        let mut times = vec![micros(client.time(&question)?)];
        while Instant::now() < until {
            times.push(micros(client.time(&question)?));
        }
        Ok(times)
    })?;
    table(
        "Latency of a local A answer, with one query in flight",
        &["server", "median, µs", "99th percentile, µs"],
    );
    for (server, rounds) in all.iter().zip(results) {
        let times = rounds.concat();
        row(
            server.kind,
            [median(&times), quantile(&times, 0.99)].map(figure),
        );
    }
    empty_rows(&others);
    Ok(())
}

fn tcp(servers: &[Server], options: &Options) -> Result<()> {
    let (all, others) = split_by_records(servers.iter());
    let question = Service::fixed()[0].a();
    let rates = |pipelined: u16| {
        rounds::shuffled(&all, options, |index, until| {
            let (start, mut answers) = (Instant::now(), 0.0);
            while answers == 0.0 || Instant::now() < until {
                let replies = client::over_tcp(all[index].address, &question, pipelined)?;
                replies.iter().try_for_each(|reply| question.check(reply))?;
                answers += f64::from(pipelined);
            }
            Ok(answers / start.elapsed().as_secs_f64() / 1e3)
        })
    };
    // dnsmasq closes a connection after 100 queries.
    let (single, pipelined) = (rates(1)?, rates(100)?);
    table(
        "TCP, one connection at a time: thousands of local A answers a second",
        &["server", "1 query a connection", "100, pipelined"],
    );
    for (index, server) in all.iter().enumerate() {
        row(
            server.kind,
            [median(&single[index]), median(&pipelined[index])].map(figure),
        );
    }
    empty_rows(&others);
    Ok(())
}

/// Those that have records of their own, and the others.
fn split_by_records<'a>(
    servers: impl Iterator<Item = &'a Server>,
) -> (Vec<&'a Server>, Vec<&'a Server>) {
    servers.partition(|server| server.kind.has_records())
}

fn empty_rows(servers: &[&Server]) {
    for server in servers {
        row(server.kind, [NOT_APPLICABLE; 2].map(figure));
    }
}
