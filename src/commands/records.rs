//! `podnamed records`: the zone as text.

use clap::{ArgMatches, Command};
use hickory_proto::rr::{RData, Record};

use super::setup::Setup;
use super::{Error, block_on, print, with_settings};
use crate::cluster::api::Failure;
use crate::cluster::{Cluster, role};
use crate::config::Source;

pub(super) fn command() -> Command {
    with_settings(
        Command::new("records").about("Print the records that `serve` would hold, and exit"),
    )
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let mut setup = Setup::new(matches)?;
    setup.settings.rules.max_records = usize::MAX;
    let settings = &setup.settings;
    if let Source::Relay(_) = settings.source {
        let why = "a relay lists nothing; run `podnamed records` in one of its pods, or use `podnamed doctor NAME`";
        return Err(settings.given.refuse("watch-from", why).into());
    }
    let zone = block_on(async {
        let cluster = Cluster::open(settings, setup.metrics.clone()).await?;
        cluster.list().await.map_err(|(scope, failure)| {
            let fix = match &failure {
                Failure::Status(status) if status.is_forbidden() => {
                    format!(
                        "\npipe this to `kubectl apply -f -`:\n{}",
                        role::for_refusal(scope, &status.message)
                    )
                }
                _ => String::new(),
            };
            Error::Failure(format!("cannot list the cluster: {failure}{fix}"))
        })?;
        Ok(cluster.publisher.zone.clone())
    })?;
    let zone = zone.read();
    let from_zone = zone
        .records()
        .filter(|record| !settings.hosts.contains(&record.name));
    let records = settings.hosts.records(settings.rules.ttl).chain(from_zone);
    let mut lines: Vec<_> = records.map(|record| line(&record)).collect();
    lines.sort_unstable();
    print(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")))
}

/// hickory's own text would turn `xn--` labels into Unicode, and leave TXT data unquoted.
fn line(record: &Record) -> String {
    let data = match &record.data {
        RData::SRV(srv) => format!(
            "{} {} {} {}",
            srv.priority,
            srv.weight,
            srv.port,
            srv.target.to_ascii()
        ),
        RData::CNAME(name) => name.to_ascii(),
        RData::PTR(name) => name.to_ascii(),
        RData::TXT(text) => format!("\"{text}\""),
        other => other.to_string(),
    };
    format!(
        "{} {} IN {} {data}",
        record.name.to_ascii(),
        record.ttl,
        record.record_type()
    )
}
