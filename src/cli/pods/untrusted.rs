//! Whoever owns a pod decides what it prints. All of that comes in through here.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::config::input::printable;

/// Room for the longest name with each of its bytes escaped.
const MAX_CHARACTERS: usize = 1024;

/// One line of a bounded length, which cannot drive a terminal.
pub fn text(text: &str) -> String {
    match text.char_indices().nth(MAX_CHARACTERS) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

/// Reads JSON, and makes each of its strings [`text`].
pub(super) fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    // Through text again, since `from_value` would put a second reader of `T` into the binary.
    let json = serde_json::from_slice(json).map(|it| cleaned(it).to_string());
    let parsed = json.and_then(|json| serde_json::from_str(&json));
    parsed.map_err(|_| "its reply is not one that this version of podnamed knows".into())
}

fn cleaned(value: Value) -> Value {
    match value {
        Value::String(string) => text(&string).into(),
        Value::Array(items) => items.into_iter().map(cleaned).collect(),
        Value::Object(fields) => (fields.into_iter())
            .map(|(key, value)| match value {
                // doctor's advice has several lines.
                Value::String(lines) if key == "fix" => (key, lines.lines().map(text).collect()),
                value => (text(&key), cleaned(value)),
            })
            .collect(),
        other => other,
    }
}
