//! A pod's annotations `podnamed/<key>`, as settings.

use std::collections::BTreeMap;
use std::path::Path;

use super::table::{Setting, Shape};
use super::{Error, Given, Settings};
use crate::input::{self, MIB};

pub(crate) const PREFIX: &str = "podnamed/";

/// Kubernetes allows 256 KiB of annotations, and escapes make each byte up to four.
const MAX_SIZE: u64 = 2 * MIB;
/// Each wrong annotation is logged, and a pod may have thousands.
const MAX_SHOWN: usize = 20;

/// The keys that are for `inject` and the admission of the pod, and no settings.
pub(crate) const RESERVED: [&str; 10] = [
    "inject",
    "wiring",
    "original",
    "workload",
    "skipped",
    "certificates",
    "cpu-request",
    "cpu-limit",
    "memory-request",
    "memory-limit",
];

/// Why an annotation cannot give this setting, if it cannot.
pub(crate) fn refusal(setting: &Setting) -> Option<&'static str> {
    Some(match setting.key {
        _ if setting.names_a_path() => "it names a file",
        "listen" | "admin" | "relay" | "allow" => "it decides who can reach podnamed",
        "no-watch" | "watch-from" | "demo" => "it decides whether podnamed needs credentials",
        "behind" => "it is for a podnamed that runs behind a Service",
        "max-endpoints" | "cache-size" | "relay-memory" => "the memory limit depends on it",
        _ => return None,
    })
}

/// The settings with the annotations in this file.
pub(super) fn read(given: Given, path: &Path) -> Result<Settings, Error> {
    let text = input::read(path, MAX_SIZE).map_err(|why| given.refuse("annotations", why))?;
    let (annotations, unreadable) = parse(&text);
    let annotations = annotations.iter().map(|(name, value)| (*name, &**value));
    let mut settings = apply(given, annotations)?;
    let ignored = &mut settings.ignored_annotations;
    ignored.extend(unreadable);
    ignored.truncate(MAX_SHOWN);
    Ok(settings)
}

/// The settings with those of the annotations that are right. Only `given` itself can fail them.
pub(crate) fn apply<'a>(
    given: Given,
    annotations: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<Settings, Error> {
    let given = given.with_defaults();
    let mut ignored = Vec::new();
    let mut pending = Vec::new();
    for (name, value) in annotations {
        match setting(name) {
            Ok(setting) => pending.extend(setting.map(|setting| (setting, value))),
            Err(why) => ignored.push(why),
        }
    }
    let with = |annotations: &[(&'static Setting, &str)]| {
        let mut given = given.clone();
        for &(setting, value) in annotations {
            given.annotate(setting, items(setting, value))?;
        }
        Settings::check(given)
    };
    let mut settings = with(&pending).or_else(|_| {
        let (mut taken, mut settings) = (Vec::new(), with(&[])?);
        // One may be right only beside another, so each is tried until no more can be taken.
        loop {
            let (before, mut errors) = (taken.len(), Vec::new());
            pending.retain(|&next| match with(&[&taken[..], &[next]].concat()) {
                Ok(better) => {
                    settings = better;
                    taken.push(next);
                    false
                }
                Err(Error(why)) => {
                    errors.push(blame(next.0, &why));
                    true
                }
            });
            if taken.len() == before {
                ignored.extend(errors);
                return Ok::<_, Error>(settings);
            }
        }
    })?;
    settings.ignored_annotations = ignored;
    Ok(settings)
}

/// `None` for an annotation that is not meant as a setting.
fn setting(name: &str) -> Result<Option<&'static Setting>, String> {
    let Some(key) = name.strip_prefix(PREFIX) else {
        return Ok(None);
    };
    if RESERVED.contains(&key) {
        return Ok(None);
    }
    let name = name.escape_debug();
    let Some(setting) = Setting::named(key) else {
        let resembles = |reserved: &&str| strsim::osa_distance(key, reserved) <= 2;
        let meant = (RESERVED.into_iter().find(resembles))
            .or_else(|| Setting::nearest(key).map(|setting| setting.key));
        return Err(match meant {
            Some(meant) => {
                format!("the annotation {name} is not a setting; did you mean {PREFIX}{meant}?")
            }
            None => format!("the annotation {name} is not a setting; remove it"),
        });
    };
    match refusal(setting) {
        Some(why) => Err(format!(
            "the annotation {name} is not allowed, since {why}; give --{key} to `inject`, or set it in the chart"
        )),
        None => Ok(Some(setting)),
    }
}

/// A list may have an item on each line, as in a block of YAML.
fn items(setting: &Setting, value: &str) -> Vec<String> {
    match setting.shape {
        Shape::List if !value.trim().is_empty() => (value.lines())
            .filter(|line| !line.trim().is_empty())
            .map(String::from)
            .collect(),
        _ => vec![value.into()],
    }
}

/// An annotation can make another setting wrong, and the error then names only that one.
fn blame(setting: &Setting, why: &str) -> String {
    let name = format!("the annotation {PREFIX}{}", setting.key);
    // A value may be very long, and the fix comes last.
    let characters = Vec::from_iter(why.chars());
    let why = match characters.len() {
        ..=600 => why.into(),
        length => {
            String::from_iter([&characters[..200], &['…'], &characters[length - 400..]].concat())
        }
    };
    match why.contains(&name) {
        true => why,
        false => format!("with {name}, {why}"),
    }
}

/// The lines `name="value"` that the kubelet writes, and what is wrong with any others.
fn parse(text: &str) -> (BTreeMap<&str, String>, Vec<String>) {
    let (mut annotations, mut unreadable) = (BTreeMap::new(), Vec::new());
    for (number, line) in (1..).zip(text.lines().map(str::trim)) {
        let pair = line.split_once('=');
        let is_anothers = pair.is_some() && !line.contains(PREFIX);
        if is_anothers || line.is_empty() || line.starts_with('#') {
            continue;
        }
        let is_name = |name: &str| !name.contains([' ', '"', '\'', ':']);
        let pair = pair.and_then(|(name, value)| Some((name.trim_end(), unquote(value.trim())?)));
        let why = match pair.filter(|(name, _)| is_name(name)) {
            Some((name, _)) if annotations.contains_key(name) => "repeats a name; remove one",
            Some((name, value)) => {
                annotations.insert(name, value);
                continue;
            }
            None => "is not as the downward API writes it, such as podnamed/ttl=\"30\"",
        };
        if unreadable.len() < MAX_SHOWN {
            unreadable.push(format!("line {number} of the annotations {why}"));
        }
    }
    (annotations, unreadable)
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
