//! How commands ask a running server: one line of JSON each way, over a Unix socket in the
//! abstract namespace. That needs no file, and reaches no further than the pod.

mod client;
mod protocol;
mod server;

pub(crate) use client::{ask, follow};
pub(crate) use protocol::{Request, TapMessage};
pub(crate) use server::{bind, serve};
