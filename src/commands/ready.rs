//! `podnamed ready`: the start-up probe.

use clap::{ArgMatches, Command};

use super::error::Error;
use super::flags::with_settings;
use crate::admin;
use crate::config::{RawSettings, Settings};

pub(super) fn command() -> Command {
    with_settings(
        Command::new("ready").about("Exit with 0 if the running server is ready; for exec probes"),
    )
    .mut_args(|flag| {
        let relevant = ["admin", "config"].contains(&flag.get_id().as_str());
        flag.hide(!relevant)
    })
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let address = Settings::admin_address(RawSettings::from_process(matches)?)?;
    match admin::get(address, "/readyz") {
        Ok((true, _)) => Ok(()),
        Ok((false, why)) => Err(Error::Failure(format!(
            "not ready: {}",
            why.trim().escape_debug()
        ))),
        Err(error) => Err(Error::Failure(format!(
            "no answer from {address}: {error}; if `serve` has another --admin, give this command the same"
        ))),
    }
}
