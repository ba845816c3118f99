//! The programs of this folder, built and run with a resolv.conf of the test's choice.

use std::collections::BTreeSet;
use std::fs;

use tempfile::{NamedTempFile, TempDir};

use crate::harness::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Resolver {
    Glibc,
    Musl,
    Go,
    Java,
    Node,
    Erlang,
}

pub struct Program {
    pub resolver: Resolver,
    command: String,
    _folder: TempDir,
}

impl Program {
    pub fn build(resolver: Resolver) -> Self {
        #[rustfmt::skip]
        let (build, command) = match resolver {
            Resolver::Glibc => (Some("gcc IN/lookup.c -lresolv -o OUT/lookup"), "OUT/lookup"),
            Resolver::Musl => (Some("musl-gcc -static IN/lookup.c -o OUT/lookup"), "OUT/lookup"),
            Resolver::Go => (Some("go build -o OUT/lookup IN/lookup.go"), "OUT/lookup"),
            Resolver::Java => (Some("javac -d OUT IN/Lookup.java"), "java -cp OUT Lookup"),
            Resolver::Node => (None, "node IN/lookup.mjs"),
            Resolver::Erlang => (None, "escript IN/lookup.erl"),
        };
        let folder = tempfile::tempdir().unwrap();
        let expand = |words: &str| {
            (words.replace("IN/", "tests/cluster/clients/"))
                .replace("OUT", folder.path().to_str().unwrap())
        };
        if let Some(build) = build {
            Cmd::new("env").args(&expand(build)).run();
        }
        Self {
            resolver,
            command: expand(command),
            _folder: folder,
        }
    }

    /// Asks a question such as `addresses web`. `network` is the command that runs the program.
    pub fn ask(
        &self,
        network: Cmd,
        resolv_conf: &str,
        question: &str,
    ) -> Result<BTreeSet<String>, String> {
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, resolv_conf).unwrap();
        let output = network
            .args("unshare --mount sh -c")
            .arg(r#"mount --bind "$0" /etc/resolv.conf && exec "$@""#)
            .arg(file.path())
            .args(&self.command)
            .args(question)
            .try_run()?;
        Ok(output.lines().map(str::to_owned).collect())
    }
}
