//! The OPT record and its options (RFC 6891 §6.1).

use super::numbers::u16_at;

/// The largest UDP message without EDNS (RFC 1035 §2.3.4).
pub const CLASSIC_PAYLOAD: u16 = 512;
/// The largest UDP message that crosses any IPv6 path unfragmented (DNS Flag Day 2020).
pub const SAFE_PAYLOAD: u16 = 1232;

pub(super) const TYPE: u16 = 41;
/// The length of the record without options.
pub(super) const LEN: usize = 11;
/// RFC 3225 §3.
pub(super) const DNSSEC_OK: u16 = 0x8000;
/// RFC 8914 §2.
pub(super) const EXTENDED_ERROR: u16 = 15;

/// Cookies (RFC 7873), keepalive (RFC 7828) and padding (RFC 7830) concern one hop only.
const HOP_BY_HOP: [u16; 3] = [10, 11, 12];

/// The options that a forwarder passes on, or `None` if the list is damaged.
pub(super) fn end_to_end(mut options: &[u8]) -> Option<Vec<u8>> {
    let mut kept = Vec::new();
    while !options.is_empty() {
        let (option, rest) = options.split_at_checked(4 + usize::from(u16_at(options, 2)?))?;
        if !HOP_BY_HOP.contains(&u16_at(option, 0)?) {
            kept.extend_from_slice(option);
        }
        options = rest;
    }
    Some(kept)
}

pub(super) fn write(payload: u16, dnssec_ok: bool, options: &[u8], out: &mut Vec<u8>) {
    let [a, b] = TYPE.to_be_bytes();
    let [c, d] = payload.to_be_bytes();
    let [e, f] = if dnssec_ok { DNSSEC_OK } else { 0 }.to_be_bytes();
    let [g, h] = (options.len() as u16).to_be_bytes();
    out.extend_from_slice(&[0, a, b, c, d, 0, 0, e, f, g, h]);
    out.extend_from_slice(options);
}
