//! A record's data, from its words to its wire form.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use data_encoding::{BASE64, HEXUPPER_PERMISSIVE};
use hickory_proto::rr::Name;
use hickory_proto::serialize::txt::parse_ttl;

use super::lexer::Word;
use super::print;
use super::types::{Field, PARAMETERS, Type, number};
use crate::dns::wire::write_name;

pub(super) fn parse(kind: &Type, words: &[Word], origin: Option<&Name>) -> Result<Vec<u8>, String> {
    match words {
        [marker, words @ ..] if marker.raw == r"\#" => generic(kind, words),
        _ if kind.fields.is_empty() => Err("its data is not in hex".into()),
        _ => encode(kind.fields, words, origin),
    }
    .map_err(|why| format!("{why}; write it like `{kind} {}`", kind.example))
}

/// `3600` or `1h`.
pub(super) fn seconds(text: &str) -> Result<u32, String> {
    parse_ttl(text).map_err(|_| format!("{text} is not a time such as 300, 5m or 1d"))
}

/// `\# LENGTH HEX`, which works for any type (RFC 3597 §5).
fn generic(kind: &Type, words: &[Word]) -> Result<Vec<u8>, String> {
    let mut len = encode(&[Field::U16, Field::Hex], words, None)?;
    let bytes = len.split_off(2);
    if !u16::try_from(bytes.len()).is_ok_and(|it| it.to_be_bytes() == *len) {
        return Err(format!("after `\\#`, write the length: {}", bytes.len()));
    }
    match kind.fields.is_empty() || print::fields(kind.fields, &bytes).is_some() {
        true => Ok(bytes),
        false => Err(format!("these bytes are no {kind} record")),
    }
}

fn encode(fields: &[Field], mut words: &[Word], origin: Option<&Name>) -> Result<Vec<u8>, String> {
    let mut out = Vec::new();
    for &field in fields {
        let is_at_end = words.is_empty();
        let mut rest = || std::mem::take(&mut words);
        match field {
            Field::Types => out.extend(types(rest())?),
            Field::Parameters => out.extend(parameters(rest())?),
            Field::Hex | Field::Base64 => {
                let digits = String::from_iter(rest().iter().map(|part| part.raw));
                out.extend(value(field, digits.as_bytes())?);
            }
            Field::Texts if !is_at_end => {
                for text in rest() {
                    out.extend(value(field, &text.bytes()?)?);
                }
            }
            _ => match (field, words.split_off_first().ok_or("a value is missing")?) {
                (Field::Domain, word) => write_name(&word.name(origin)?, &mut out),
                (_, word) => out.extend(value(field, &word.bytes()?)?),
            },
        }
    }
    match words.first() {
        Some(extra) => Err(format!("{} is one value too many", extra.raw)),
        None => Ok(out),
    }
}

/// A field that one text gives, which has no quotes or escapes left.
fn value(field: Field, bytes: &[u8]) -> Result<Vec<u8>, String> {
    fn read<T: FromStr>(text: &str, what: &str) -> Result<T, String> {
        text.parse().map_err(|_| format!("{text} is not {what}"))
    }
    let text = &*String::from_utf8_lossy(bytes);
    Ok(match field {
        Field::Ipv4 => read::<Ipv4Addr>(text, "an IPv4 address")?.octets().into(),
        Field::Ipv6 => read::<Ipv6Addr>(text, "an IPv6 address")?.octets().into(),
        Field::U8 => vec![read(text, "a number up to 255")?],
        Field::U16 => (read::<u16>(text, "a number up to 65535")?.to_be_bytes()).into(),
        Field::U32 => (read::<u32>(text, "a number up to 4294967295")?.to_be_bytes()).into(),
        Field::Seconds => seconds(text)?.to_be_bytes().into(),
        Field::Named(len, names) => match names.iter().find(|it| it.0.eq_ignore_ascii_case(text)) {
            Some((_, number)) => number.to_be_bytes()[2 - len..].into(),
            None => value(if len == 1 { Field::U8 } else { Field::U16 }, bytes)?,
        },
        Field::Text | Field::Texts | Field::Tag => match u8::try_from(bytes.len()) {
            Ok(len) => [&[len], bytes].concat(),
            Err(_) => return Err("a text has over 255 bytes, so cut it into several".into()),
        },
        Field::Hex => {
            (HEXUPPER_PERMISSIVE.decode(bytes)).or(Err("the data is not pairs of hex digits"))?
        }
        Field::Base64 => BASE64.decode(bytes).or(Err("the data is not base64"))?,
        Field::Tail | Field::Domain | Field::Types | Field::Parameters => bytes.into(),
    })
}

fn types(words: &[Word]) -> Result<Vec<u8>, String> {
    let mut windows = vec![Vec::new(); 256];
    for word in words {
        let [window, bit] = number(&word.raw.to_ascii_uppercase())?.to_be_bytes();
        let (bits, at) = (&mut windows[usize::from(window)], usize::from(bit / 8));
        bits.resize(bits.len().max(at + 1), 0);
        bits[at] |= 0x80 >> (bit % 8);
    }
    let used = (0..=255).zip(windows).filter(|(_, bits)| !bits.is_empty());
    let window = |(number, bits): (u8, Vec<u8>)| [vec![number, bits.len() as u8], bits].concat();
    Ok(used.flat_map(window).collect())
}

/// A file has them in any order, and a message in the order of their keys (RFC 9460 §2.2).
fn parameters(words: &[Word]) -> Result<Vec<u8>, String> {
    let mut pairs = BTreeMap::new();
    for parts in words.chunk_by(|_, next| next.is_attached) {
        let text = parts
            .iter()
            .map(Word::bytes)
            .collect::<Result<Vec<_>, _>>()?
            .concat();
        let mut halves = text.splitn(2, |&byte| byte == b'=');
        let (name, text) = (
            halves.next().unwrap_or_default(),
            halves.next().unwrap_or_default(),
        );
        let (key, field) = key(name)?;
        let mut items = match (field, &list(text)[..]) {
            (Field::Tail | Field::Base64, _) => vec![value(field, text)?],
            (_, keys) if key == 0 => (keys.iter())
                .map(|name| Ok(self::key(name)?.0.to_be_bytes().into()))
                .collect::<Result<_, String>>()?,
            (_, items) => items
                .iter()
                .map(|it| value(field, it))
                .collect::<Result<_, _>>()?,
        };
        if key == 0 {
            items.sort_unstable();
        }
        if pairs.insert(key, items.concat()).is_some() {
            return Err(format!("{} is given twice", name.escape_ascii()));
        }
    }
    let pair = |(key, value): (u16, Vec<u8>)| {
        [
            &key.to_be_bytes()[..],
            &(value.len() as u16).to_be_bytes(),
            &value,
        ]
        .concat()
    };
    let bytes = Vec::from_iter(pairs.into_iter().flat_map(pair));
    match print::fields(&[Field::Parameters], &bytes) {
        Some(_) => Ok(bytes),
        None => Err("a value does not suit its key".into()),
    }
}

/// Under a name such as `key3`, any key takes its value in wire form.
fn key(name: &[u8]) -> Result<(u16, Field), String> {
    let name = String::from_utf8_lossy(name);
    let known = (0..).zip(PARAMETERS).find(|(_, it)| it.0 == name);
    (known.map(|(key, (_, field))| (key, field)))
        .or_else(|| Some((name.strip_prefix("key")?.parse().ok()?, Field::Tail)))
        .ok_or_else(|| format!("{name} is not a key such as alpn, port or key123"))
}

/// Commas part the items, unless a `\` comes before them (RFC 9460 §A.1).
fn list(text: &[u8]) -> Vec<Vec<u8>> {
    let (mut items, mut item, mut bytes) = (Vec::new(), Vec::new(), text.iter());
    while let Some(&byte) = bytes.next() {
        match byte {
            b',' => items.push(std::mem::take(&mut item)),
            b'\\' => item.extend(bytes.next()),
            _ => item.push(byte),
        }
    }
    items.push(item);
    items
}
