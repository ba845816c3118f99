//! A program that has ended, and one that runs in the background.

use std::fs::File;
use std::io::{Seek, Write};
use std::ops::{Deref, DerefMut};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};

#[derive(Debug)]
pub struct Outcome {
    /// As a shell gives it: 128 plus the signal, if one ended the program.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a program to its end, good or bad.
pub fn outcome(command: &mut Command) -> Outcome {
    let output = command.output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let signalled = || 128 + output.status.signal().unwrap();
    Outcome {
        status: output.status.code().unwrap_or_else(signalled),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

impl Outcome {
    /// The program took its input for wrong, printed no result, and said these words.
    #[track_caller]
    pub fn assert_refused(&self, words: &str) {
        assert_eq!((self.status, &*self.stdout), (2, ""), "{self:?}");
        assert!(self.stderr.contains(words), "no {words:?} in {self:?}");
    }
}

/// Standard input with this content. Unlike a pipe, it need not be read.
pub fn input(content: impl AsRef<[u8]>) -> File {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(content.as_ref()).unwrap();
    file.rewind().unwrap();
    file
}

/// A program in the background, killed on drop.
pub struct Running(Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let child = command.spawn();
        Self(child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")))
    }
}

impl Deref for Running {
    type Target = Child;

    fn deref(&self) -> &Child {
        &self.0
    }
}

impl DerefMut for Running {
    fn deref_mut(&mut self) -> &mut Child {
        &mut self.0
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
