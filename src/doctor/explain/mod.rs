//! From facts to findings. No I/O happens here.

mod from_server;
mod mesh;
mod name;
mod nearby;
mod service;
mod setup;
mod suggestions;
mod wiring;

pub(super) use name::name;
pub(super) use setup::setup;
