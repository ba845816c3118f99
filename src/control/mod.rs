//! How commands ask a running server: one line of JSON each way, over a Unix socket in the
//! abstract namespace. That needs no file, and reaches no further than the pod.

mod client;
mod diagnostics;
mod protocol;
mod server;

pub(crate) use client::{REFUSED, ask, follow, servers};
pub(crate) use diagnostics::Diagnostics;
pub(crate) use protocol::{Explanation, Request, Status, TapMessage, Watch};
pub(crate) use server::{bind, serve};
