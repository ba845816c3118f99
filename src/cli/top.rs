//! `podnamed top`: what a running server has been asked.

use std::cmp::Reverse;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use clap::{ArgMatches, Args, Command, FromArgMatches, ValueEnum};
use serde::Serialize;

use super::Error;
use super::flags::{admin_address, with_admin};
use super::output::print;
use super::pods::{self, LeftOut, Pods, with_pods};
use crate::config::input::printable;
use crate::config::parse;
use crate::dns::statistics::counts::{Row, Summary};
use crate::server::control::{self, Request};

const REFRESH: Duration = Duration::from_secs(2);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";
const TEXT_ROWS: usize = 20;

const COLUMNS: &str = "\
QUESTIONS counts queries. A search miss is the NXDOMAIN that a client gets when it tries a name with
a search domain appended. It counts under the name that the application asked for, and is not a
failure.";

#[derive(Args)]
struct Options {
    /// Sort by the number of queries, the number of failures, or the time of the slowest answer
    #[arg(long, value_enum, default_value_t = Order::Count)]
    sort: Order,
    /// How many names and clients to show [default: 20, or all in another output]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Refresh every two seconds, until interrupted
    #[arg(long)]
    watch: bool,
    /// How to print the tables
    #[arg(long, short, value_enum, default_value_t = Output::Text)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Output {
    Text,
    Json,
    /// The names, as a settings file with the key `only`
    Only,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Count,
    Failures,
    Time,
}

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    summary: &'a Summary,
    #[serde(skip_serializing_if = "LeftOut::is_empty")]
    left_out: &'a LeftOut,
}

pub(super) fn command() -> Command {
    with_pods(with_admin(Options::augment_args(Command::new("top"))))
        .about("Show the names that the running server has been asked for")
        .after_help(COLUMNS)
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let options =
        Options::from_arg_matches(matches).map_err(|error| Error::Usage(error.to_string()))?;
    let (mut has_reader, mut outcome) = (true, Ok(()));
    while has_reader {
        let (mut summary, left_out) = ask(matches)?;
        outcome = left_out.outcome();
        let omissions = [
            options.arrange("names", &mut summary.names, summary.names_forgotten),
            options.arrange("clients", &mut summary.clients, summary.clients_forgotten),
            left_out.lines(),
        ];
        has_reader = false;
        print(|out| {
            // The file may be read long after the terminal is gone.
            if options.output == Output::Only {
                for omission in omissions[0].iter().chain(&omissions[2]) {
                    writeln!(out, "# {}", omission.escape_default())?;
                }
            }
            options.write(&summary, &left_out, out)?;
            out.flush().map(|()| has_reader = options.watch)
        })?;
        for omission in omissions.concat() {
            _ = writeln!(io::stderr(), "{omission}");
        }
        if has_reader {
            std::thread::sleep(REFRESH);
        }
    }
    outcome
}

fn ask(matches: &ArgMatches) -> Result<(Summary, LeftOut), Error> {
    if let Some(pods) = Pods::find(matches)? {
        return Ok(pods::top::sum(pods));
    }
    let summary = control::ask(admin_address(matches)?, &Request::Top);
    Ok((summary.map_err(Error::Failure)?, LeftOut::default()))
}

impl Options {
    /// Sorts and cuts the rows, and says which are left out.
    fn arrange(&self, what: &str, rows: &mut Vec<Row>, forgotten: u64) -> Vec<String> {
        let weight = |row: &Row| match self.sort {
            Order::Count => row.questions as f64,
            Order::Failures => row.failures as f64,
            Order::Time => row.slowest_ms,
        };
        rows.sort_unstable_by(|a, b| {
            weight(b)
                .total_cmp(&weight(a))
                .then_with(|| a.name.cmp(&b.name))
        });
        let default = (self.output == Output::Text).then_some(TEXT_ROWS);
        let (all, limit) = (rows.len(), self.limit.or(default).unwrap_or(usize::MAX));
        rows.truncate(limit);
        let cut = (all > limit)
            .then(|| format!("These are {limit} of {all} {what}; --limit shows more."));
        let forgotten = (forgotten > 0).then(|| {
            format!(
                "Up to {forgotten} {what} are left out, since the server has room for only so many."
            )
        });
        cut.into_iter().chain(forgotten).collect()
    }

    fn write(&self, summary: &Summary, left_out: &LeftOut, out: &mut dyn Write) -> io::Result<()> {
        match self.output {
            Output::Json => writeln!(
                out,
                "{}",
                serde_json::to_string(&Json { summary, left_out })?
            ),
            Output::Only => allow_list(&summary.names, out),
            Output::Text => self.write_tables(summary, out),
        }
    }

    fn write_tables(&self, summary: &Summary, out: &mut dyn Write) -> io::Result<()> {
        if self.watch && io::stdout().is_terminal() {
            write!(out, "{CLEAR_SCREEN}")?;
        }
        table("NAME", &summary.names, out)?;
        // In a sidecar, the pod itself is the only client.
        if !summary.clients.iter().all(Row::is_loopback) {
            writeln!(out)?;
            table("CLIENT", &summary.clients, out)?;
        }
        Ok(())
    }
}

/// Each entry also lets through the names below it, so one that is too wide is left to the user.
fn allow_list(rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    let mut names = Vec::from_iter(rows.iter().map(|row| row.name.as_str()));
    names.sort_unstable();
    names.dedup();
    let (listed, others): (Vec<_>, Vec<_>) =
        (names.into_iter()).partition(|name| name.contains('.') && parse::name(name).is_ok());
    for name in others {
        let name = name.escape_default();
        writeln!(out, "# left out, since it is no full name: {name}")?;
    }
    writeln!(out, "only:")?;
    // The list may not be empty, and no name below this one exists (RFC 6761 §6.4).
    let nothing = listed.is_empty().then_some("invalid");
    (listed.into_iter().chain(nothing)).try_for_each(|name| writeln!(out, "  - \"{name}\""))
}

fn table(title: &str, rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    let width = rows
        .iter()
        .map(|row| row.name.len())
        .fold(title.len(), usize::max);
    let askers = Vec::from_iter(rows.iter().map(pods::top::askers));
    let (heading, askers_width) = match askers.iter().map(String::len).max() {
        None | Some(0) => ("", 0),
        Some(longest) => ("ASKED BY", longest.max("ASKED BY".len()) + 2),
    };
    writeln!(
        out,
        "{title:width$}  QUESTIONS  FAILURES  SEARCH MISSES   SLOWEST  {heading:askers_width$}ANSWERED BY"
    )?;
    for (row, askers) in rows.iter().zip(askers) {
        let mut sources = Vec::from_iter(&row.sources);
        sources.sort_unstable_by_key(|&(source, count)| (Reverse(count), source));
        let sources =
            Vec::from_iter(sources.into_iter().map(|(source, _)| printable(source))).join(", ");
        let Row {
            questions,
            failures,
            search_misses,
            slowest_ms,
            ..
        } = row;
        let name = printable(&row.name);
        writeln!(
            out,
            "{name:width$}  {questions:9}  {failures:8}  {search_misses:13}  {slowest_ms:5.0} ms  {askers:askers_width$}{sources}"
        )?;
    }
    Ok(())
}
