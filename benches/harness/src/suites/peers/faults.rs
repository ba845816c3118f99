//! What a client sees when an upstream that answers in 1 ms loses packets, or all of them.
//!
//! These trials mostly wait, so the servers go through them side by side, each with upstreams of
//! its own.

use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::dns::client::{Client, TIMEOUT};
use crate::dns::upstream::{self, Upstream};
use crate::dns::{Question, Reply};
use crate::kind::Kind;
use crate::options::Options;
use crate::report::{figure, millis, quantile, row, table};
use crate::servers::Server;
use crate::threads::join_all;

type Trial = fn(Kind, &Options) -> Result<Vec<String>>;

const TRIALS: [(&[&str], Trial); 4] = [
    (&["5% loss: 99th percentile, ms", "failed"], loss),
    (
        &[
            "first of two silent: first look-up, ms",
            "worst later one, ms",
        ],
        silent_first,
    ),
    (
        &[
            "dead: expired name, ms",
            "another, 5 s later",
            "new name, ms",
        ],
        dead,
    ),
    (&["100 equal queries: sent on"], equal_questions),
];

pub fn run(options: &Options) -> Result<()> {
    let mut columns = vec!["server"];
    columns.extend(TRIALS.iter().flat_map(|(columns, _)| *columns));
    table("Faults of the upstream", &columns);
    let all_trials = |kind| {
        let cells = TRIALS.iter().map(|(_, trial)| trial(kind, options));
        cells.collect::<Result<Vec<_>>>()
    };
    let results = scope(|scope| {
        join_all(
            options
                .servers
                .iter()
                .map(|&kind| scope.spawn(move || all_trials(kind))),
        )
    })?;
    for (kind, cells) in options.servers.iter().zip(results) {
        row(kind, cells.concat());
    }
    Ok(())
}

fn loss(kind: Kind, options: &Options) -> Result<Vec<String>> {
    let upstream = nearby_upstream()?;
    let server = &Server::start(kind, &[upstream.address], options)?;
    for _ in 0..20 {
        server.await_answer(&upstream::new_name())?;
    }
    upstream.set_loss(0.05);
    let look_ups = scope(|scope| {
        join_all((0..options.size(2000, 20)).map(|_| {
            sleep(Duration::from_millis(5));
            scope.spawn(move || LookUp::run(server, &upstream::new_name(), 2, options))
        }))
    })?;
    let times: Vec<_> = look_ups.iter().map(|look_up| look_up.millis).collect();
    let failed = look_ups
        .iter()
        .filter(|look_up| look_up.failure.is_some())
        .count();
    Ok(vec![
        figure(quantile(&times, 0.99)),
        format!("{failed} of {}", times.len()),
    ])
}

fn silent_first(kind: Kind, options: &Options) -> Result<Vec<String>> {
    let (silent, working) = (nearby_upstream()?, nearby_upstream()?);
    silent.set_loss(1.0);
    let server = Server::start(kind, &[silent.address, working.address], options)?;
    let look_up = || LookUp::run(&server, &upstream::new_name(), 2, options);
    let (first, mut worst) = (look_up()?, look_up()?);
    for _ in 1..options.size(20, 1) {
        sleep(Duration::from_millis(100));
        let later = look_up()?;
        if (later.failure.is_some(), later.millis) > (worst.failure.is_some(), worst.millis) {
            worst = later;
        }
    }
    Ok(vec![first.cell(), worst.cell()])
}

fn dead(kind: Kind, options: &Options) -> Result<Vec<String>> {
    let upstream = nearby_upstream()?;
    let server = Server::start(kind, &[upstream.address], options)?;
    let known = [upstream::brief_name(), upstream::brief_name()];
    known.iter().try_for_each(|it| server.await_answer(it))?;
    // CoreDNS keeps every answer for 5 s, whatever its TTL.
    sleep(Duration::from_millis(options.size(6500, 0)));
    upstream.set_loss(1.0);
    let look_up = |question| LookUp::run(&server, question, 1, options).map(|it| it.cell());
    // By then a health check has noticed, which dnsdist needs for an expired answer.
    let later = Instant::now() + Duration::from_secs(options.size(5, 0));
    let at_once = look_up(&known[0])?;
    sleep(later.saturating_duration_since(Instant::now()));
    let new = upstream::new_name();
    Ok(vec![at_once, look_up(&known[1])?, look_up(&new)?])
}

fn equal_questions(kind: Kind, options: &Options) -> Result<Vec<String>> {
    let upstream = Upstream::start()?;
    // Time for the whole burst to arrive before the first reply can fill the cache.
    upstream.set_delay(Duration::from_millis(10));
    let server = Server::start(kind, &[upstream.address], options)?;
    server.blame(Client::new(server.address, TIMEOUT)?.burst(&upstream::new_name(), 100))?;
    Ok(vec![upstream.queries().to_string()])
}

fn nearby_upstream() -> Result<Upstream> {
    let upstream = Upstream::start()?;
    upstream.set_delay(Duration::from_millis(1));
    Ok(upstream)
}

/// As glibc does it: a socket of its own, and another try after a time-out or a failure.
struct LookUp {
    millis: f64,
    failure: Option<String>,
}

impl LookUp {
    fn run(server: &Server, question: &Question, tries: usize, options: &Options) -> Result<Self> {
        let client = Client::new(server.address, options.size(TIMEOUT, TIMEOUT / 20))?;
        let (start, mut failure) = (Instant::now(), None);
        for _ in 0..tries {
            failure = match server.blame(client.ask(question))? {
                None => Some("no reply".into()),
                Some(Reply::Failure(rcode)) => Some(format!("{rcode:?}")),
                Some(reply) => server.blame(question.check(&reply)).map(|()| None)?,
            };
            if failure.is_none() {
                break;
            }
        }
        Ok(Self {
            millis: millis(start.elapsed()),
            failure,
        })
    }

    fn cell(&self) -> String {
        match &self.failure {
            Some(failure) => format!("{} ({failure})", figure(self.millis)),
            None => figure(self.millis),
        }
    }
}
