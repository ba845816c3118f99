//! Users' files, as people save them, read within stated limits.

mod changes;
mod documents;
mod scalar;
mod text;
mod yaml;

pub(crate) use changes::{ChangedFile, POLL_INTERVAL};
pub(crate) use documents::{documents, yaml_error, yaml_options};
pub(crate) use scalar::stays_text;
pub(crate) use text::{decode, open, read, read_bytes, read_with_comments};
pub(crate) use yaml::{Documents, Events, events};

pub(crate) const MIB: u64 = 1 << 20;

/// What is wrong with a file, and the fix. The caller names the file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Error(pub String);
