//! Runs programs, and says all that is known when one fails.

use std::ffi::OsStr;
use std::fs::File;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::common::process::{Outcome, Running, input, outcome};

#[must_use = "a command does nothing until it is run"]
pub struct Cmd(Command);

impl Cmd {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        command.stdin(Stdio::null());
        Self(command)
    }

    /// Adds an argument for each word.
    pub fn args(mut self, words: &str) -> Self {
        self.0.args(words.split_whitespace());
        self
    }

    /// Adds one argument, spaces and all.
    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.0.arg(argument);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    pub fn stdin(mut self, text: &str) -> Self {
        self.0.stdin(input(text));
        self
    }

    pub fn stdout(mut self, file: File) -> Self {
        self.0.stdout(file);
        self
    }

    /// How it ended, well or not.
    pub fn output(mut self) -> Outcome {
        outcome(&mut self.0)
    }

    /// Standard output, or an account of the failure.
    pub fn try_run(self) -> Result<String, String> {
        let command = format!("{:?}", self.0);
        let output = self.output();
        match output.status {
            0 => Ok(output.stdout),
            status => Err(format!(
                "{command} ended with {status}\n{}{}",
                output.stdout, output.stderr
            )),
        }
    }

    /// Standard output of a command that must succeed.
    #[track_caller]
    pub fn run(self) -> String {
        match self.try_run() {
            Ok(stdout) => stdout,
            Err(failure) => panic!("{failure}"),
        }
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let text = self.run();
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error} in:\n{text}"))
    }

    pub fn spawn(mut self) -> Running {
        Running::start(&mut self.0)
    }
}

impl From<Cmd> for Command {
    fn from(cmd: Cmd) -> Self {
        cmd.0
    }
}
