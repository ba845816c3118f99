//! The binary as a command.

use std::process::Command;

use crate::common::process::outcome;

/// `tests/arm64` names another.
pub fn binary() -> String {
    std::env::var("TESTED_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_podnamed").into())
}

/// The binary with these words, and nothing that could lead it to this machine's nameserver or cluster.
pub fn podnamed(words: &str) -> Command {
    let mut command = Command::new(binary());
    command
        .env_clear()
        .env("HOME", "/nonexistent")
        .args(words.split_whitespace());
    // These two read no resolv.conf, and would pass the setting on to pods.
    if !words.starts_with("inject") && !words.starts_with("webhook") {
        command.env("PODNAMED_RESOLV_CONF", "/dev/null");
    }
    command
}

/// Standard output of a command that must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let outcome = outcome(command);
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    outcome.stdout
}

#[track_caller]
pub fn assert_refused(command: &mut Command, mentions: &[&str]) {
    let outcome = outcome(command);
    assert_eq!(outcome.status, 2, "{command:?}: {outcome:?}");
    for words in mentions {
        outcome.assert_refused(words);
    }
}
