//! DNS messages as bytes: queries coming in, and replies that are encoded once and sent often.

mod chain;
mod header;
mod names;
mod opt;
mod pack;
mod query;
mod render;
mod reply;
mod slot;
mod upstream;

pub(crate) use names::{read_name, write_name};
pub(crate) use query::{Query, Rejection};
pub(crate) use render::{Age, Edits, Limit};
pub(crate) use reply::{ExtendedError, Reply, Sections, is_conclusive};
pub(crate) use upstream::Unusable;

/// The largest UDP message without EDNS (RFC 1035 §2.3.4).
pub(crate) const CLASSIC_PAYLOAD: u16 = 512;
/// The largest UDP message that crosses any IPv6 path unfragmented (DNS Flag Day 2020).
pub(crate) const SAFE_PAYLOAD: u16 = 1232;

fn u16_at(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?))
}
