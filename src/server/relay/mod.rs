//! One podnamed watches the API server, and passes others their Services and their settings.
//!
//! `hub` decides, with no socket and no clock, and `server` adds those. `door` finds out who a
//! client is, and `tenants` says what it may have. `docs/reference/relay.md` describes the protocol.

mod door;
pub mod hub;
mod server;
mod subscriber;
mod subscription;
pub mod tenants;
mod tokens;
mod topic;

pub use server::serve;
