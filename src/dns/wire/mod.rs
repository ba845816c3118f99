//! DNS messages as bytes: queries coming in, and replies that are encoded once and sent often.

mod chain;
mod header;
mod names;
mod numbers;
mod opt;
mod pack;
mod query;
mod render;
mod reply;
mod slot;
mod upstream;

pub use names::{read_name, write_name};
pub use opt::{CLASSIC_PAYLOAD, SAFE_PAYLOAD};
pub use pack::data_bytes;
pub use query::{Query, Rejection};
pub use render::{Age, Edits, Limit};
pub use reply::{ExtendedError, Reply, Sections, is_conclusive};
