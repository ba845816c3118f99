//! Printing to standard output.

use std::io::{self, Write};

use clap::{Arg, ValueEnum, value_parser};

use super::Error;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Output {
    Text,
    Json,
}

impl Output {
    pub fn flag() -> Arg {
        Arg::new("output")
            .long("output")
            .short('o')
            .value_name("FORMAT")
            .value_parser(value_parser!(Self))
            .default_value("text")
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no failure.
pub(super) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}
