//! The command line.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use pico_args::Arguments;

use crate::kind::Kind;

const SUITES: [&str; 8] = [
    "peers",
    "application",
    "pod",
    "node",
    "fleet",
    "relay",
    "soak",
    "growth",
];

/// Of the suite `peers`.
const ROWS: [&str; 10] = [
    "a",
    "srv",
    "cached",
    "new",
    "only",
    "latency",
    "tcp",
    "start",
    "faults",
    "footprint",
];

/// Each peer, with the option that names its binary.
const PEERS: [(Kind, &str); 5] = [
    (Kind::Dnsdist, "--dnsdist"),
    (Kind::Unbound, "--unbound"),
    (Kind::Dnsmasq, "--dnsmasq"),
    (Kind::CoreDns, "--coredns"),
    (Kind::NodeLocal, "--node-cache"),
];

pub struct Options {
    pub suites: Vec<&'static str>,
    pub rows: Vec<&'static str>,
    pub servers: Vec<Kind>,
    pub quick: bool,
    pub rounds: usize,
    pub soak: Duration,
    pub charts: Option<PathBuf>,
    /// podnamed.
    pub binary: PathBuf,
    /// podnamed and each peer that there is a binary of.
    programs: Vec<(Kind, PathBuf)>,
    /// An empty folder, which the caller removes.
    pub scratch: PathBuf,
}

impl Options {
    pub fn parse(mut arguments: Arguments) -> Result<Self> {
        let quick = arguments.contains("--quick");
        let binary: PathBuf = arguments.value_from_str("--binary")?;
        let mut programs = vec![(Kind::Podnamed, binary.clone())];
        for (kind, option) in PEERS {
            // Each server starts in a folder of its own.
            let given = arguments.opt_value_from_fn(option, |path| fs::canonicalize(path))?;
            let packaged = (kind != Kind::NodeLocal).then(|| kind.program().into());
            programs.extend(given.or(packaged).map(|path| (kind, path)));
        }
        let available = Vec::from_iter(programs.iter().map(|&(kind, _)| kind));
        let options = Self {
            quick,
            binary,
            programs,
            scratch: arguments.value_from_str("--scratch")?,
            charts: arguments.opt_value_from_str("--charts")?,
            rounds: arguments
                .opt_value_from_str("--rounds")?
                .unwrap_or(if quick { 1 } else { 25 }),
            soak: Duration::from_secs(
                arguments
                    .opt_value_from_str("--seconds")?
                    .unwrap_or(if quick { 6 } else { 1800 }),
            ),
            rows: choose(arguments.opt_value_from_str("--rows")?, &ROWS, String::from)?,
            servers: choose(
                arguments.opt_value_from_str("--servers")?,
                &available,
                Kind::program,
            )?,
            suites: choose(arguments.opt_free_from_str()?, &SUITES, String::from)?,
        };
        let rest = arguments.finish();
        ensure!(rest.is_empty(), "unexpected arguments {rest:?}; see --help");
        ensure!(options.rounds > 0, "--rounds must be at least 1");
        Ok(options)
    }

    pub fn program(&self, kind: Kind) -> Option<&Path> {
        let found = self.programs.iter().find(|(it, _)| *it == kind);
        found.map(|(_, path)| path.as_path())
    }

    /// The first for real figures, the second for `--quick`.
    pub fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    pub fn round(&self) -> Duration {
        Duration::from_millis(self.size(120, 20))
    }

    pub fn has_suite(&self, suite: &str) -> bool {
        self.suites.contains(&suite)
    }

    pub fn has_row(&self, row: &str) -> bool {
        self.rows.contains(&row)
    }
}

/// The items that a list with commas names, or all of them.
fn choose<T: Copy>(list: Option<String>, known: &[T], name: fn(T) -> String) -> Result<Vec<T>> {
    let Some(list) = list else {
        return Ok(known.to_vec());
    };
    let names: Vec<_> = known.iter().copied().map(name).collect();
    let find = |word: &str| {
        let index = names
            .iter()
            .position(|name| name.eq_ignore_ascii_case(word));
        index
            .map(|index| known[index])
            .with_context(|| format!("{word:?} is none of {}", names.join(", ")))
    };
    list.split(',').map(find).collect()
}
