//! What the commands that ask a running server share.

use std::net::SocketAddr;

use clap::{ArgMatches, Command, ValueEnum};

use super::Error;
use crate::config::{Given, SETTINGS, Setting, Settings};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Output {
    Text,
    Json,
}

/// Adds the flags that choose the server.
pub(super) fn with_admin(command: Command) -> Command {
    let relevant = SETTINGS
        .iter()
        .filter(|setting| ["admin", "config"].contains(&setting.key));
    command.args(relevant.map(Setting::flag))
}

pub(super) fn admin_address(matches: &ArgMatches) -> Result<SocketAddr, Error> {
    Ok(Settings::admin_address(Given::from_process(matches)?)?)
}

/// Records come from the network, and must not drive the terminal.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
