//! The command line: one file for each command.

mod check;
mod completions;
mod demo;
mod doctor;
mod grant;
mod inject;
mod ready;
mod records;
mod running;
mod serve;
mod setup;
mod tap;
mod top;
mod webhook;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Command;

use crate::config::{self, SETTINGS, Setting};

const EXAMPLES: &str = "\
Examples:
  podnamed serve --demo                  try it, with no cluster
  podnamed serve --upstream 10.96.0.10   as a sidecar, in front of cluster DNS
  podnamed records --kubeconfig ~/.kube/config --namespace shop
  kubectl get deploy web -o yaml | podnamed inject | kubectl apply -f -
  kubectl exec web-0 -c podnamed -- /podnamed doctor db-0.db
  kubectl exec web-0 -c podnamed -- /podnamed top

The exit status is 0 on success, 2 for a wrong setting or input, and 1 for any other failure.";

const PRECEDENCE: &str = "\
Each setting is also an environment variable, such as PODNAMED_CLUSTER_DOMAIN, and a key of the
--config file, such as cluster-domain. A flag overrides a pod annotation, which overrides a
variable, which overrides the file. An ADDR is IP, IP:PORT or [IPv6]:PORT.";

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

impl From<prometheus::Error> for Error {
    fn from(error: prometheus::Error) -> Self {
        Self::Failure(error.to_string())
    }
}

/// Runs the command that the process's arguments name.
pub fn run() -> ExitCode {
    crate::sys::use_built_in_name_services();
    let outcome = match command().get_matches().subcommand() {
        Some(("serve", matches)) => serve::run(matches),
        Some(("records", matches)) => records::run(matches),
        Some(("check", matches)) => check::run(matches),
        Some(("ready", matches)) => ready::run(matches),
        Some(("inject", matches)) => inject::run(matches),
        Some(("webhook", matches)) => webhook::run(matches),
        Some(("grant", matches)) => grant::run(matches),
        Some(("doctor", matches)) => doctor::run(matches),
        Some(("top", matches)) => top::run(matches),
        Some(("tap", matches)) => tap::run(matches),
        Some(("completions", matches)) => completions::run(matches),
        _ => Err(Error::Usage("name a command; --help lists them".into())),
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

fn command() -> Command {
    Command::new("podnamed")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(EXAMPLES)
        .subcommand_required(true)
        .arg_required_else_help(true)
        .subcommand(serve::command())
        .subcommand(records::command())
        .subcommand(check::command())
        .subcommand(ready::command())
        .subcommand(inject::command())
        .subcommand(webhook::command())
        .subcommand(grant::command())
        .subcommand(doctor::command())
        .subcommand(top::command())
        .subcommand(tap::command())
        .subcommand(completions::command())
}

/// Adds the flags of `serve`.
fn with_settings(command: Command) -> Command {
    command
        .args(SETTINGS.iter().map(Setting::flag))
        .after_help(PRECEDENCE)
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

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
