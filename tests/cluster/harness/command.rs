//! Runs programs, and says all that is known when one fails.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Seek, Write};
use std::process::{Child, Command, Stdio};

use serde_json::Value;

#[must_use = "a command does nothing until it is run"]
pub struct Cmd(Command);

#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended the program.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// A program in the background, killed on drop.
pub struct Running(Child);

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
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file.rewind().unwrap();
        self.0.stdin(file);
        self
    }

    pub fn stdout(mut self, file: File) -> Self {
        self.0.stdout(file);
        self
    }

    /// How it ended, well or not.
    pub fn output(mut self) -> Output {
        let output = self.0.output();
        let output = output.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.0));
        Output {
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Standard output, or an account of the failure.
    pub fn try_run(self) -> Result<String, String> {
        let command = format!("{:?}", self.0);
        let output = self.output();
        match output.status {
            Some(0) => Ok(output.stdout),
            status => Err(format!(
                "{command} ended with {status:?}\n{}{}",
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
        let child = self.0.spawn();
        Running(child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", self.0)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
