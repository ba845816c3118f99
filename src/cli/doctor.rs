//! `podnamed doctor`: why a name does or does not resolve.

use clap::{Arg, ArgMatches, Command};

use super::flags::{showing_only, with_settings};
use super::output::{Output, print};
use super::pods::{self, Pods, with_pods};
use super::{Error, block_on};
use crate::config::RawSettings;
use crate::doctor::{self, Subject};

const EXAMPLES: &str = "\
Examples:
  kubectl exec deploy/web -c podnamed -- /podnamed doctor
  kubectl exec deploy/web -c podnamed -- /podnamed doctor _http._tcp.web
  podnamed doctor --pods deploy/web db-0.db

doctor takes its settings from the running `podnamed serve`. If several are running, choose one with
--admin or --listen. If no server is found, doctor runs one of its own, with the settings of `serve`.";

pub(super) fn command() -> Command {
    let name = Arg::new("name")
        .value_name("NAME")
        .value_parser(str::parse::<Subject>)
        .help("A name as the application writes it, HOST:PORT, a URL, or an IP address");
    let output = Output::flag().help("How to print the report");
    let command = Command::new("doctor")
        .about("Say why a name does or does not resolve in this pod, and what to change");
    let command = with_settings(command.args([name, output])).after_help(EXAMPLES);
    with_pods(showing_only(
        command,
        &["name", "output", "admin", "listen"],
    ))
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    if let Some(pods) = Pods::find(matches)? {
        return pods::doctor::run(pods, matches);
    }
    let own = RawSettings::from_process(matches)?;
    let report = block_on(async { Ok(doctor::examine(own, matches.get_one("name")).await?) })?;
    print(|out| match matches.get_one("output") {
        Some(Output::Json) => writeln!(out, "{:#}", report.to_json()),
        _ => write!(out, "{report}"),
    })?;
    match report.failures() {
        0 => Ok(()),
        1 => Err(Error::Failure("a check failed".into())),
        failures => Err(Error::Failure(format!("{failures} checks failed"))),
    }
}
