//! podnamed is a DNS server that runs beside a pod. It makes SRV records and per-pod names from
//! the Kubernetes API, and forwards everything else.
//!
//! The interface is the command line; `docs/architecture.md` is the map of this crate.

mod admin;
mod answer;
mod cache;
mod cluster;
mod commands;
mod config;
mod doctor;
mod forward;
mod hosts;
mod inject;
mod input;
#[cfg(any(test, feature = "__fuzz"))]
#[doc(hidden)]
pub mod laws;
mod listen;
mod logging;
mod metrics;
mod panics;
mod responder;
mod sys;
mod throttle;
mod wire;
mod zone;

pub use commands::run;
