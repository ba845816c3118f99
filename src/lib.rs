//! podnamed is a DNS server that runs beside a pod. It makes SRV records and per-pod names from
//! the Kubernetes API, and forwards everything else.
//!
//! The interface is the command line. What is public here is for the tests, and may change in any
//! release. `docs/contributing/architecture.md` is the map of this crate.

mod cli;
pub mod cluster;
pub mod config;
pub mod dns;
mod doctor;
pub mod inject;
pub mod server;

pub use cli::run;
