//! Settings, from flags, annotations, variables and a file.
//!
//! `table` declares each setting, `raw` collects the text that the user gave for each, and
//! `settings` parses and checks that text. `CONTRIBUTING.md` says how to add one.

pub mod annotations;
mod downward_api;
mod error;
pub mod file;
pub mod hosts_file;
pub mod input;
pub mod layers;
mod listeners;
pub mod parse;
mod raw;
mod relayed;
mod reload;
mod resolv_conf;
mod rules;
mod settings;
mod source;
mod table;
mod upstreams;
mod writable;
pub mod zone_file;

pub use error::Error;
pub use listeners::reachable;
pub use raw::RawSettings;
pub use reload::Reloader;
pub use resolv_conf::ResolvConf;
pub use settings::Settings;
pub use source::{Host, RelayAddress, Selection, Source};
pub use table::{ANNOTATION_PREFIX, Part, SETTINGS, Setting, Shape};
