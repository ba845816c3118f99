//! The file in which the downward API gives a pod its annotations.

use super::annotations::ONLY;
use super::error::Error;
use super::layers::Values;
use super::table::ANNOTATION_PREFIX;
use crate::config::input::MIB;

/// Kubernetes allows 256 KiB of annotations, and escapes make each byte up to four.
pub(super) const MAX_SIZE: u64 = 2 * MIB;
/// Each wrong annotation is logged, and a pod may have thousands.
pub(super) const MAX_ERRORS: usize = 20;

/// The lines `name="value"` that the kubelet writes, and what is wrong with any others. One
/// for the allow-list is never passed over.
pub(super) fn parse(text: &str) -> Result<(Values, Vec<String>), Error> {
    let (mut annotations, mut unreadable) = (Values::new(), Vec::new());
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let pair = line.split_once('=');
        let is_for_another_tool = pair.is_some() && !line.contains(ANNOTATION_PREFIX);
        if is_for_another_tool || line.is_empty() || line.starts_with('#') {
            continue;
        }
        let is_name = |name: &str| !name.contains([' ', '"', '\'', ':']);
        let pair = pair.and_then(|(name, value)| Some((name.trim_end(), unquote(value.trim())?)));
        let why = match pair.filter(|(name, _)| is_name(name)) {
            Some((name, _)) if annotations.contains_key(name) => "repeats a name; remove one",
            Some((name, value)) => {
                annotations.insert(name.into(), value);
                continue;
            }
            None => "is not as the downward API writes it, such as podnamed/ttl=\"30\"",
        };
        if line.contains(ONLY) {
            return Err(Error(format!(
                "line {number} of the annotations, for {ONLY}, {why}"
            )));
        }
        if unreadable.len() < MAX_ERRORS {
            unreadable.push(format!("line {number} of the annotations {why}"));
        }
    }
    Ok((annotations, unreadable))
}

/// Reads a string as Go's `%q` writes it.
fn unquote(quoted: &str) -> Option<String> {
    let mut rest = quoted.strip_prefix('"')?.strip_suffix('"')?.chars();
    let mut text = String::new();
    while let Some(next) = rest.next() {
        text.push(match next {
            '"' => return None,
            '\\' => match rest.next()? {
                'a' => '\x07',
                'b' => '\x08',
                'f' => '\x0c',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'v' => '\x0b',
                'x' => code_point(&mut rest, 2)?,
                'u' => code_point(&mut rest, 4)?,
                'U' => code_point(&mut rest, 8)?,
                same @ ('\\' | '"') => same,
                _ => return None,
            },
            plain => plain,
        });
    }
    Some(text)
}

fn code_point(text: &mut std::str::Chars, digits: usize) -> Option<char> {
    let add_digit = |sum: u32, _| Some(sum << 4 | text.next()?.to_digit(16)?);
    char::from_u32((0..digits).try_fold(0, add_digit)?)
}
