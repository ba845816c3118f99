//! One query at one upstream: which messages go to it when, and what its replies mean.

mod deadlines;
mod failures;
mod sending;
mod state;

pub(super) use state::{Exchange, State};
