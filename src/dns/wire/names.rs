//! Names inside messages, where they may be compressed (RFC 1035 §4.1.4).

use hickory_proto::rr::Name;
use hickory_proto::serialize::binary::BinDecodable;

use super::numbers::u16_at;

pub(super) const POINTER: u16 = 0xc000;
pub(super) const MAX_NAME: usize = 255;
pub(super) const MAX_LABEL: u8 = 63;

/// One part of a record's data.
#[derive(Clone, Copy)]
pub(super) enum Field {
    Bytes(usize),
    /// A length byte and that many more.
    Text,
    /// A name that every client can read compressed.
    ShortName,
    /// A name that some servers compress, though they must not (RFC 3597 §4).
    FullName,
}

/// The fields of a type's data, as far as its last name.
pub(super) fn fields(record_type: u16) -> &'static [Field] {
    use Field::{Bytes, FullName, ShortName, Text};
    match record_type {
        // NS, MD, MF, CNAME, MB, MG, MR, PTR
        2..=5 | 7..=9 | 12 => &[ShortName],
        // SOA, MINFO
        6 | 14 => &[ShortName, ShortName],
        // MX
        15 => &[Bytes(2), ShortName],
        // RP
        17 => &[FullName, FullName],
        // AFSDB, RT, KX, SVCB, HTTPS
        18 | 21 | 36 | 64 | 65 => &[Bytes(2), FullName],
        // SIG, RRSIG
        24 | 46 => &[Bytes(18), FullName],
        // PX
        26 => &[Bytes(2), FullName, FullName],
        // NXT, DNAME, NSEC
        30 | 39 | 47 => &[FullName],
        // SRV
        33 => &[Bytes(6), FullName],
        // NAPTR
        35 => &[Bytes(4), Text, Text, Text, FullName],
        _ => &[],
    }
}

/// Puts the name that stands at `at` into `name`, in full, and returns where it ends there.
pub(super) fn read(message: &[u8], mut at: usize, name: &mut Vec<u8>) -> Option<usize> {
    name.clear();
    let mut end = None;
    // Pointers may form a circle, and no true name has more steps than bytes.
    for _ in 0..MAX_NAME {
        match *message.get(at)? {
            0xc0.. => {
                end.get_or_insert(at + 2);
                at = usize::from(u16_at(message, at)? & !POINTER);
            }
            len @ 0..=MAX_LABEL => {
                name.extend_from_slice(message.get(at..=at + usize::from(len))?);
                at += 1 + usize::from(len);
                if len == 0 {
                    return (name.len() <= MAX_NAME).then_some(end.unwrap_or(at));
                }
            }
            _ => return None,
        }
    }
    None
}

/// The same name in lower case, for comparing.
pub(super) fn read_lower(message: &[u8], at: usize) -> Option<Vec<u8>> {
    let mut name = Vec::new();
    read(message, at, &mut name)?;
    name.make_ascii_lowercase();
    Some(name)
}

/// Every query passes through here. A block of a fixed size takes a few instructions, where a
/// build for size would loop over the bytes.
pub(super) fn make_lowercase(name: &mut [u8]) {
    let lower = |block: &mut [u8; 16]| {
        *block = (u128::from_ne_bytes(*block) | capitals(u128::from_ne_bytes(*block)) >> 2)
            .to_ne_bytes();
    };
    name.as_chunks_mut().0.iter_mut().for_each(lower);
    match name.last_chunk_mut() {
        Some(last) => lower(last),
        None => name.make_ascii_lowercase(),
    }
}

/// The top bit of each byte that is a capital letter.
fn capitals(bytes: u128) -> u128 {
    let each = |byte: u8| u128::from_ne_bytes([byte; 16]);
    let low = bytes & each(0x7f);
    (low + each(0x80 - b'A')) & !(low + each(0x7f - b'Z')) & !bytes & each(0x80)
}

/// A name that is written out in full.
pub fn read_name(bytes: &[u8]) -> Option<Name> {
    Name::from_bytes(bytes).ok()
}

pub fn write_name(name: &Name, out: &mut Vec<u8>) {
    for label in name {
        out.push(label.len() as u8);
        out.extend_from_slice(label);
    }
    out.push(0);
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_byte_at_every_place_is_lowered_as_the_standard_library_does() {
        for (len, first) in (0..40).flat_map(|len| (0..=u8::MAX).map(move |first| (len, first))) {
            let mut name = Vec::from_iter((0..len).map(|at| first.wrapping_add(at)));
            let expected = name.to_ascii_lowercase();
            super::make_lowercase(&mut name);
            assert_eq!(name, expected);
        }
    }
}
