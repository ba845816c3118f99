//! A relay as a source: the sidecar's side of the protocol in `docs/reference/relay.md`.
//!
//! `follower` decides, with no socket and no clock, and `client` adds those.

mod client;
mod followed;
pub mod follower;
mod link;
pub mod protocol;
mod wanted;

pub use client::{RelayState, Unreachable, follow};
