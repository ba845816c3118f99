//! How commands ask a running server: one line of JSON each way, over a Unix socket in the
//! abstract namespace. That needs no file, and reaches no further than the pod.

mod client;
mod diagnostics;
mod protocol;
mod server;

pub use client::{REFUSED, ask, follow, parse, servers};
pub use diagnostics::Diagnostics;
pub use protocol::{Explanation, Request, Status, TapMessage, Watch};
pub use server::{answer, bind, serve};
