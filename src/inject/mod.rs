//! Adds the sidecar to the workloads of a manifest, or takes it out.
//!
//! `manifest` finds each `workload`, and `pod` edits its pod templates with the container from
//! `sidecar`. `undo` records how to take that back, and `earlier` reads back the options. `yaml`
//! writes the result into the user's text, so that all else stays as it was.

mod admission;
mod advice;
mod dns_config;
mod earlier;
mod manifest;
mod obstacles;
mod options;
mod outcome;
mod pod;
mod rbac;
mod resources;
mod sidecar;
mod sizing;
mod templates;
pub mod tree;
mod undo;
pub mod webhook;
mod workload;
mod yaml;

pub use admission::{Admitted, admit};
pub use manifest::{inject, remove};
pub use options::{NOT_FOR_SIDECARS, Options, Watch, Wiring};
pub use outcome::{Outcome, Refusal};
pub use rbac::INJECTED;
pub use resources::Resources;
pub use workload::wish;
