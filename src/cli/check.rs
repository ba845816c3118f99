//! `podnamed check`: the settings as `serve` would take them.

use clap::{ArgMatches, Command};

use super::flags::with_settings;
use super::output::print;
use super::setup::Setup;
use super::{Error, block_on};
use crate::cluster::Cluster;

pub(super) fn command() -> Command {
    with_settings(
        Command::new("check").about(
            "Check the settings and print where each comes from, without starting the server",
        ),
    )
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let setup = Setup::new(matches)?;
    let settings = &setup.settings;
    settings.require_servable()?;
    let cluster =
        block_on(async { Ok(Cluster::open(settings, setup.metrics.cluster.clone()).await?) })?;
    let mut raw = settings.raw.clone();
    if let (Some(access), []) = (&cluster.access, settings.selection.scopes.as_slice()) {
        raw.set_if_absent(
            "namespace",
            vec![access.namespace.clone()],
            "the pod or the kubeconfig",
        );
    }
    print(|out| {
        for layer in raw.layers() {
            for (setting, value) in layer.iter() {
                let line = format!("{}: {}", setting.key, value.items.join(", ").escape_debug());
                writeln!(out, "{line:<40}  # {}", layer.origin(setting.key))?;
            }
        }
        Ok(())
    })
}
