//! `podnamed doctor`, for the causes that need no cluster.

mod helpers;
mod names;
mod relay;
mod setup;
