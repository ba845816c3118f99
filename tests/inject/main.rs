//! `podnamed inject` and `podnamed doctor`, run as a user does, with no cluster.

mod api_server;
mod doctor;
mod inject;
mod kubeconfig;

use std::io::{Seek, Write};
use std::process::Command;

#[derive(Debug)]
struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

/// The binary, with nothing that could lead it to the cluster of whoever runs the tests.
fn podnamed(words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_podnamed"));
    command
        .env_clear()
        .env("HOME", "/nonexistent")
        .args(words.split_whitespace());
    command
}

fn run(command: &mut Command, input: impl AsRef<[u8]>) -> Run {
    let mut stdin = tempfile::tempfile().unwrap();
    stdin.write_all(input.as_ref()).unwrap();
    stdin.rewind().unwrap();
    let output = command.stdin(stdin).output().unwrap();
    Run {
        status: output.status.code().unwrap(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}
