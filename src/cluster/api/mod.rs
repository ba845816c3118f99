//! The API server as a source: credentials, lists and watches.

mod access;
pub mod encoding;
mod failure;
pub mod framing;
pub mod list;
pub mod mirror;
pub mod progress;
mod protobuf;
pub mod requests;
pub mod role;
pub mod token_review;
pub mod watch;

pub use access::Access;
pub use failure::Failure;
