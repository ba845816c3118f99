//! The command line: one file for each command.

mod check;
mod completions;
mod demo;
mod doctor;
mod flags;
mod inject;
mod output;
mod pods;
mod ready;
mod records;
mod serve;
mod setup;
mod status;
mod tap;
mod top;
mod webhook;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, Command};

use crate::config;

type Run = fn(&ArgMatches) -> Result<(), Error>;

/// In the order of `--help`.
const COMMANDS: [(fn() -> Command, Run); 11] = [
    (serve::command, serve::run),
    (records::command, records::run),
    (check::command, check::run),
    (ready::command, ready::run),
    (inject::command, inject::run),
    (webhook::command, webhook::run),
    (doctor::command, doctor::run),
    (status::command, status::run),
    (top::command, top::run),
    (tap::command, tap::run),
    (completions::command, completions::run),
];

const EXAMPLES: &str = "\
Examples:
  podnamed serve --demo                  try it, with no cluster
  podnamed serve --upstream 10.96.0.10   as a sidecar, in front of cluster DNS
  podnamed records --kubeconfig ~/.kube/config --namespace shop
  podnamed inject --image IMAGE app.yaml | kubectl apply -f -
  kubectl exec web-0 -c podnamed -- /podnamed doctor db-0.db
  podnamed status -n shop                which pods have the sidecar
  podnamed top --pods deploy/web         what they look up

The exit status is 0 on success, 2 for a wrong setting or input, and 1 for any other failure.";

/// Why a command failed, which decides its exit status.
#[derive(Debug, thiserror::Error)]
enum Error {
    /// A wrong setting or input.
    #[error("{0}")]
    Usage(String),
    #[error("{0}")]
    Failure(String),
}

impl From<config::Error> for Error {
    fn from(error: config::Error) -> Self {
        Self::Usage(error.0)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Failure(error.to_string())
    }
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    crate::server::sys::use_built_in_name_services();
    let program = std::env::args_os().next().map(PathBuf::from);
    let outcome = match program.as_deref().and_then(|it| it.file_name()?.to_str()) {
        Some("kubectl_complete-podnamed") => completions::for_kubectl(command()),
        Some("kubectl-podnamed") => dispatch(command().bin_name("kubectl podnamed")),
        _ => dispatch(command()),
    };
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    _ = writeln!(io::stderr(), "podnamed: {error}");
    ExitCode::from(match error {
        Error::Usage(_) => 2,
        Error::Failure(_) => 1,
    })
}

fn dispatch(podnamed: Command) -> Result<(), Error> {
    let names = Vec::from_iter(
        podnamed
            .get_subcommands()
            .map(|it| it.get_name().to_owned()),
    );
    let matches = podnamed.get_matches();
    let mut commands = names.into_iter().zip(COMMANDS);
    let chosen = commands.find_map(|(name, (_, run))| matches.subcommand_matches(&name).map(run));
    chosen.expect("clap requires a command")
}

fn command() -> Command {
    Command::new("podnamed")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(EXAMPLES)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommands(COMMANDS.iter().map(|(command, _)| command()))
}

/// Runs `work` on this thread, which is the only one that its tasks see.
fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(4)
        .build_local(tokio::runtime::LocalOptions::default())?;
    let outcome = runtime.block_on(work);
    // A look-up of the API server's name may still be blocking a thread.
    runtime.shutdown_background();
    outcome
}
