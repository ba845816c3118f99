//! `podnamed tap`: a running server's queries, as they happen.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::time::Duration;

use clap::{ArgMatches, Args, Command, FromArgMatches};
use hickory_proto::rr::Name;

use super::Error;
use super::flags::{admin_address, with_admin};
use super::output::{Output, print};
use super::pods::{self, Pods, with_pods};
use crate::config::input::printable;
use crate::config::parse;
use crate::dns::rules::as_written;
use crate::server::control::{self, TapMessage};
use crate::server::listen::{Filter, Line};

#[derive(Args)]
struct Options {
    /// Show only names that contain these labels, such as example.com or db
    #[arg(long, value_parser = |text: &str| parse::name(text.trim_start_matches("*.")))]
    name: Option<Name>,
    /// Show only failed queries, apart from the NXDOMAIN answers that search domains cause
    #[arg(long)]
    failures: bool,
    /// Show only queries that took longer than this, such as 100ms
    #[arg(long, value_name = "DURATION", value_parser = parse::duration)]
    slower_than: Option<Duration>,
    /// How to print each query
    #[arg(long, short, value_enum, default_value_t = Output::Text)]
    output: Output,
    /// With --pods, the most pods to follow; each takes a kubectl process
    #[arg(long, value_name = "N", default_value = "50", requires = "pods")]
    max_pods: NonZeroUsize,
    /// What `kubectl exec` starts would otherwise outlive it, and keep one of the server's connections.
    #[arg(long, hide = true)]
    until_input_ends: bool,
}

pub(super) fn command() -> Command {
    with_pods(with_admin(Options::augment_args(Command::new("tap"))))
        .about("Print the running server's queries as they happen")
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let options =
        Options::from_arg_matches(matches).map_err(|error| Error::Usage(error.to_string()))?;
    let filter = Filter {
        name: options.name.as_ref().map(as_written),
        failures: options.failures,
        slower_than: options.slower_than,
    };
    if let Some(pods) = Pods::find(matches)? {
        let messages = pods::tap::follow(pods, options.max_pods.get(), filter);
        let mut messages = messages.map(|(pod, message)| (Some(pod), message));
        return show(&mut messages, options.output, "no pod is left to follow");
    }
    if options.until_input_ends {
        std::thread::spawn(|| {
            _ = io::copy(&mut io::stdin(), &mut io::sink());
            std::process::exit(0)
        });
    }
    let messages = control::follow(admin_address(matches)?, filter).map_err(Error::Failure)?;
    show(
        &mut messages.map(|message| (None, message)),
        options.output,
        "the server has ended",
    )
}

fn show(
    messages: &mut dyn Iterator<Item = (Option<String>, TapMessage)>,
    output: Output,
    ending: &str,
) -> Result<(), Error> {
    _ = writeln!(io::stderr(), "Waiting for queries; press Ctrl-C to stop.");
    print(|out| {
        for (pod, message) in messages {
            let prefix = pod.as_ref().map_or(String::new(), |pod| format!("{pod} "));
            match (&message, output) {
                (_, Output::Json) => {
                    let mut json = serde_json::to_value(&message)?;
                    if let Some(pod) = pod {
                        json["pod"] = pod.into();
                    }
                    writeln!(out, "{json}")?
                }
                (TapMessage::Query(line), _) => {
                    writeln!(out, "{prefix}{}", printable(&describe(line)).trim_end())?
                }
                (TapMessage::Lost { lost }, _) => writeln!(
                    out,
                    "{prefix}{lost} lines were lost, because they were not read fast enough"
                )?,
            }
            out.flush()?;
        }
        Err(io::Error::other(ending))
    })
}

fn describe(line: &Line) -> String {
    let Line {
        time,
        client,
        name,
        r#type,
        rcode,
        source,
        duration_ms,
        ..
    } = line;
    let outcome = match (&line.answers[..], line.search_miss) {
        (_, true) => "(search miss)".into(),
        ([], _) if rcode == "NOERROR" => "(no records)".into(),
        (answers, _) => answers.join(", "),
    };
    format!("{time} {client} {duration_ms:7.1} ms {source:8} {rcode:8} {type:5} {name} {outcome}")
}
