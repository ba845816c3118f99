//! `podnamed records`: the zone as text.

use clap::{ArgMatches, Command};
use hickory_proto::rr::Record;

use super::flags::with_settings;
use super::output::print;
use super::setup::Setup;
use super::{Error, block_on};
use crate::cluster::Cluster;
use crate::cluster::api::{Failure, role};
use crate::config::{Source, zone_file};

pub(super) fn command() -> Command {
    with_settings(
        Command::new("records").about("Print the records that `serve` would answer with, and exit"),
    )
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let mut setup = Setup::new(matches)?;
    setup.settings.zone.max_records = usize::MAX;
    let settings = &setup.settings;
    if let Source::Relay(_) = settings.source {
        let why = "a relay cannot list its Services; run `podnamed records` in one of the relay's pods, or use `podnamed doctor NAME`";
        return Err(settings.raw.refuse("watch-from", why).into());
    }
    let zone = block_on(async {
        let cluster = Cluster::open(settings, setup.metrics.cluster.clone()).await?;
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
            Error::Failure(format!(
                "cannot list the cluster's Services: {failure}{fix}"
            ))
        })?;
        Ok(cluster.publisher.zone.clone())
    })?;
    let zone = zone.read();
    let rules = &settings.resolver.rules;
    let is_served = |it: &Record| rules.final_rule(&it.name, it.record_type()).is_none();
    let records = (rules.records(settings.zone.ttl)).chain(zone.records().filter(is_served));
    let mut lines: Vec<_> = records.map(|record| zone_file::line(&record)).collect();
    lines.sort_unstable();
    print(|out| lines.iter().try_for_each(|line| writeln!(out, "{line}")))
}
