//! The flags that several commands have.

use std::net::SocketAddr;

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::Error;
use crate::config::{RawSettings, SETTINGS, Setting, Settings};

const PRECEDENCE: &str = "\
Each setting is also an environment variable, such as PODNAMED_CLUSTER_DOMAIN, and a key of the
--config file, such as cluster-domain. A flag overrides a pod annotation, which overrides a
variable, which overrides the file. An ADDR is IP, IP:PORT or [IPv6]:PORT.";

/// A flag that takes a value.
pub(super) fn option(name: &'static str, value_name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value_name).help(help)
}

/// A flag that takes none.
pub(super) fn switch(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name)
        .long(name)
        .action(ArgAction::SetTrue)
        .help(help)
}

/// Leaves the other flags out of `--help`.
pub(super) fn showing_only(command: Command, ids: &[&str]) -> Command {
    command.mut_args(|flag| {
        let is_shown = ids.contains(&flag.get_id().as_str());
        flag.hide(!is_shown)
    })
}

/// Adds the flags of `serve`, but for those whose names the command uses itself.
pub(super) fn with_settings(command: Command) -> Command {
    let is_free =
        |it: &&Setting| (command.get_arguments()).all(|own| own.get_long() != Some(it.key));
    let flags = Vec::from_iter(SETTINGS.iter().filter(is_free).map(Setting::flag));
    command.args(flags).after_help(PRECEDENCE)
}

/// Adds the flags that choose which running server to ask.
pub(super) fn with_admin(command: Command) -> Command {
    let relevant = SETTINGS
        .iter()
        .filter(|setting| ["admin", "config"].contains(&setting.key));
    command.args(relevant.map(Setting::flag))
}

pub(super) fn admin_address(matches: &ArgMatches) -> Result<SocketAddr, Error> {
    let raw = RawSettings::from_process(matches)?;
    Ok(Settings::admin_address(raw)?)
}
