//! The pods that a result does not cover, and why.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::cli::Error;
use crate::dns::zone::Sample;

/// JSON has them all.
const REASONS_SHOWN: usize = 20;

#[derive(Default)]
pub struct LeftOut {
    /// By whether asking them failed, and the reason.
    pods: BTreeMap<(bool, String), Vec<String>>,
}

impl LeftOut {
    pub(super) fn skip(&mut self, pod: &str, why: &str) {
        (self.pods.entry((false, why.into())).or_default()).push(pod.into());
    }

    pub(super) fn fail(&mut self, pod: &str, why: &str) {
        // The API server names the pod in a refusal that is the same for all.
        let why = why.replace(&format!(" \"{pod}\""), "");
        let pods = self.pods.entry((true, why)).or_default();
        pods.insert(pods.partition_point(|it| **it < *pod), pod.into());
    }

    pub fn lines(&self) -> Vec<String> {
        let line = |((failed, why), pods): (&(bool, String), &Vec<String>)| {
            let what = if *failed { "Could not ask" } else { "Left out" };
            format!("{what} {}: {why}", some_of(pods))
        };
        let mut lines = Vec::from_iter(self.pods.iter().take(REASONS_SHOWN).map(line));
        let rest = Vec::from_iter(self.pods.values().skip(REASONS_SHOWN).flatten().cloned());
        if !rest.is_empty() {
            lines.push(format!(
                "Could not ask {}, for other reasons",
                some_of(&rest)
            ));
        }
        lines
    }

    pub(super) fn tell(&self) {
        for line in self.lines() {
            _ = writeln!(io::stderr(), "{line}");
        }
    }

    pub fn is_empty(&self) -> bool {
        self.pods.is_empty()
    }

    /// A script must not take a part for the whole.
    pub fn outcome(&self) -> Result<(), Error> {
        let failed = self.pods.iter().filter(|((failed, _), _)| *failed);
        match failed.map(|(_, pods)| pods.len()).sum() {
            0_usize => Ok(()),
            count => Err(Error::Failure(format!("could not ask {count} of the pods"))),
        }
    }
}

impl Serialize for LeftOut {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let groups = self.pods.iter();
        serializer.collect_seq(
            groups.map(
                |((failed, why), pods)| json!({"pods": pods, "failed": failed, "reason": why}),
            ),
        )
    }
}

/// The first few by name, and how many more there are.
pub(super) fn some_of(all: &[impl AsRef<str>]) -> Sample {
    let mut names = Vec::from_iter(all.iter().map(AsRef::as_ref));
    names.sort_unstable();
    Sample::from_iter(names)
}
