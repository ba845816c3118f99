//! The YAML file of settings.

use std::path::Path;

use indexmap::IndexMap;
use serde_json::value::RawValue;

use super::table::{Setting, Shape};
use crate::config::input::{self, Dialect, Error, MIB};

pub(super) const MAX_SIZE: u64 = MIB;
/// As text in memory, a short one takes many times its bytes in the file.
const MAX_VALUES: usize = 100_000;
const MAX_NAME: usize = 255;
/// For these `0x10` is a name, and for other settings it is a number.
const TAKE_NAMES: [&str; 6] = ["NAME", "NS", "SERVICE", "SUFFIX", "FILE", "DIR"];

type Entries = Vec<(&'static Setting, Vec<String>)>;

pub(super) fn read(path: &Path) -> Result<Entries, Error> {
    parse(&input::read(path, MAX_SIZE)?)
}

pub fn parse(text: &str) -> Result<Entries, Error> {
    let hint = if text.contains("]:") {
        "; put an [IPv6]:PORT address in quotes"
    } else if text.contains("*.") {
        "; put a value that begins with `*` in quotes"
    } else {
        ""
    };
    let (mut entries, mut values) = (Entries::new(), 0);
    for document in input::documents(text, Dialect::Settings) {
        let document = document.map_err(|why| Error(format!("{why}{hint}")))?;
        values += input::count_values(document.value.get().as_bytes());
        if values > MAX_VALUES {
            return Err(Error(format!(
                "it has more than the limit of {MAX_VALUES} values; leave some out"
            )));
        }
        let keys = match Value::of(&document.value) {
            Value::Map(keys) => keys,
            Value::Nothing => continue,
            _ => return Err(Error("expected lines of `key: value`".into())),
        };
        for (key, value) in keys {
            let setting = setting(&key)?;
            if entries.iter().any(|(seen, _)| seen.key == key) {
                return Err(Error(format!("the key {key:?} is there twice; remove one")));
            }
            let wrong = |why| Error(format!("the key {key:?} {why}"));
            let items = items(setting, value).map_err(|why| wrong(why.to_string()))?;
            (items.iter().try_for_each(|it| input::require_text(it))).map_err(wrong)?;
            entries.push((setting, items));
        }
    }
    Ok(entries)
}

/// One level of a value. A whole tree could take a hundred times the memory of its text.
enum Value<'a> {
    Nothing,
    Text(String),
    List(Vec<&'a RawValue>),
    Map(IndexMap<String, &'a RawValue>),
}

impl<'a> Value<'a> {
    fn of(json: &'a RawValue) -> Self {
        let json = json.get();
        let value = match json.as_bytes().first() {
            Some(b'"') => serde_json::from_str(json).map(Self::Text),
            Some(b'[') => serde_json::from_str(json).map(Self::List),
            Some(b'{') => serde_json::from_str(json).map(Self::Map),
            Some(b'n') | None => Ok(Self::Nothing),
            Some(_) => Ok(Self::Text(json.into())),
        };
        value.unwrap_or(Self::Nothing)
    }
}

fn setting(key: &str) -> Result<&'static Setting, Error> {
    let fix = match (Setting::named(key), Setting::nearest(key)) {
        _ if key == "config" => "one file cannot name another".into(),
        (Some(setting), _) => return Ok(setting),
        (None, Some(meant)) => format!("did you mean {:?}?", meant.key),
        (None, None) => "`podnamed serve --help` lists the settings".into(),
    };
    Err(Error(format!("unknown key {key:?}; {fix}")))
}

fn items(setting: &Setting, json: &RawValue) -> Result<Vec<String>, &'static str> {
    let takes_pairs = matches!(setting.key, "route" | "host" | "alias" | "zone-file");
    let may_be_empty = takes_pairs || setting.key == "block";
    let mut found = Vec::new();
    match Value::of(json) {
        Value::List(values) if takes_pairs => {
            for value in values {
                found.extend(items(setting, value)?);
            }
        }
        Value::Map(pairs) if takes_pairs => {
            for (name, value) in pairs {
                // Each item repeats the name.
                if name.len() > MAX_NAME {
                    return Err("has a name that is longer than DNS allows");
                }
                found.extend(
                    scalars(Value::of(value))?
                        .iter()
                        .map(|it| format!("{name}={it}")),
                );
            }
        }
        Value::List(_) if setting.shape != Shape::List => {
            return Err("takes one value, not a list");
        }
        Value::Nothing if may_be_empty => {}
        value if TAKE_NAMES.contains(&setting.value_name) => found = scalars(value)?,
        value => found.extend(scalars(value)?.into_iter().map(in_decimal)),
    }
    // An empty `upstream` or `namespace` would silently mean something else.
    match found.is_empty() && !may_be_empty {
        true => Err("has no value; give it one, or remove it"),
        false => Ok(found),
    }
}

fn scalars(value: Value) -> Result<Vec<String>, &'static str> {
    let scalar = |value| match value {
        Value::Text(text) => Ok(text),
        Value::Nothing => Err("has no value; give it one, or remove it"),
        Value::List(_) | Value::Map(_) => {
            Err("takes plain values; put one that contains `[`, `{` or `: ` in quotes")
        }
    };
    match value {
        Value::List(values) => values.into_iter().map(Value::of).map(scalar).collect(),
        value => Ok(vec![scalar(value)?]),
    }
}

fn in_decimal(text: String) -> String {
    let mut bases = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter();
    let number =
        bases.find_map(|(mark, base)| u64::from_str_radix(text.strip_prefix(mark)?, base).ok());
    number.map_or(text, |number| number.to_string())
}
