//! What comes of an injection: a manifest with notes for the user, or a refusal.

use std::fmt::Display;

use indexmap::IndexSet;

#[derive(Debug)]
pub struct Outcome {
    pub manifest: String,
    pub notes: Notes,
}

/// What the user should know about the result, each thing once.
#[derive(Debug, Default)]
pub struct Notes(pub(super) IndexSet<String>);

impl Notes {
    pub(super) fn add(&mut self, note: impl Into<String>) {
        self.0.insert(note.into());
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.0.iter()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{0}")]
    Unreadable(String),
    /// The sidecar cannot be put into this workload, or taken out of it.
    #[error("{reason}")]
    Workload { reason: String },
    /// One of the pod's `podnamed/` annotations is wrong.
    #[error("{reason}")]
    Annotation { reason: String },
    /// Try again with `Options::cluster_dns` set.
    #[error("the dns-config wiring needs the address of cluster DNS")]
    NoUpstream,
}

impl Refusal {
    pub(super) fn naming(mut self, workload: impl Display) -> Self {
        if let Self::Workload { reason } | Self::Annotation { reason } = &mut self {
            *reason = format!("{workload}: {reason}");
        }
        self
    }
}

impl From<String> for Refusal {
    fn from(reason: String) -> Self {
        Self::Workload { reason }
    }
}
