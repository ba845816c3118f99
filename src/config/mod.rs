//! Settings, from flags, annotations, variables and a file.
//!
//! `table` declares each setting, `raw` collects the text that the user gave for each, and
//! `settings` parses and checks that text. `CONTRIBUTING.md` says how to add one.

pub(crate) mod annotations;
mod downward_api;
mod error;
pub(crate) mod file;
pub(crate) mod hosts_file;
mod listeners;
mod names;
pub(crate) mod parse;
mod raw;
mod reload;
mod resolv_conf;
mod settings;
mod source;
mod table;
mod upstreams;
mod writable;
pub(crate) mod zone_file;

pub(crate) use error::Error;
pub(crate) use listeners::reachable;
pub(crate) use raw::RawSettings;
pub(crate) use reload::Reloader;
pub(crate) use resolv_conf::ResolvConf;
pub(crate) use settings::{QueryLog, Settings};
pub(crate) use source::{Host, RelayAddress, Selection, Source};
pub(crate) use table::{ANNOTATION_PREFIX, SETTINGS, Setting};
#[cfg(test)]
pub(crate) use table::{Part, Shape};
