//! One podnamed watches the API server, and passes others the Services that they ask about.
//!
//! `hub` is the relay's side and `follower` the sidecar's. Neither has a socket or a clock:
//! `server` and `client` add those. `docs/relay.md` describes the protocol.

mod client;
mod followed;
pub(crate) mod follower;
pub(crate) mod http;
pub(crate) mod hub;
mod link;
mod locate;
pub(crate) mod protocol;
mod server;
mod subscriber;
mod subscription;
mod topic;
mod wanted;

pub(crate) use client::follow;
pub(crate) use locate::Locator;
pub(crate) use server::serve;
