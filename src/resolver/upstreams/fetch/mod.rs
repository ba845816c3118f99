//! One query at all the upstreams of its route, shared by every client that asks it.

mod failover;
mod replies;
mod state;

pub(super) use state::{Context, Fetch};
