//! How serde-saphyr reads a document, and within which limits.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::DeserializeSeed;
use serde_json::value::RawValue;
use serde_saphyr::granit_parser::{self, Event, Parser, ScalarStyle};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, UserMessageFormatter};

use super::error::{Error, abridge};
use super::json::Writer;

const MAX_DEPTH: usize = 64;
const MAX_ALIASED_BYTES: usize = 4 << 20;
const MAX_ALIASED_VALUES: usize = 250_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Dialect {
    /// What could be a name, such as `no` or `1e3`, is text, and no key may be there twice.
    Settings,
    /// As kubectl reads it, with YAML 1.1's `yes` and `0755`.
    Manifest,
    /// The same, but a name is text, so that a namespace may be called `no` or `007`.
    Objects,
}

#[rustfmt::skip]
const NAMES: [&str; 7] = [
    "name", "namespace", "hostname", "nodeName", "zone", "externalName", "kubernetes.io/service-name",
];

/// The bytes of JSON that a file may come to. Without aliases, no byte takes more than six.
pub(super) fn room_for(text: &str) -> usize {
    6 * text.len() + MAX_ALIASED_BYTES
}

/// One document, which begins at `line` of its file.
pub(super) fn read(
    text: &str,
    line: usize,
    is_json: bool,
    dialect: Dialect,
    room: usize,
) -> Result<Box<RawValue>, Error> {
    let mut json = Writer::new(room);
    // JSON needs only its blanks taken out, unless a repeated key must be found.
    if is_json && dialect != Dialect::Settings {
        let read = json.deserialize(&mut serde_json::Deserializer::from_str(text));
        read.map_err(|why| {
            let why = why.to_string().replace("recursion", "nesting");
            Error(format!("in the JSON that begins at line {line}: {why}"))
        })?;
    } else {
        let text = quote_words(text, dialect);
        let options = || options(text.len(), dialect);
        let parse = |text: &str, json: &mut Writer| {
            serde_saphyr::with_deserializer_from_str_with_options(text, options(), |document| {
                json.deserialize(document)
            })
        };
        if let Err(error) = parse(&text, &mut json) {
            // Once more in its place, so that the message has the lines of the file.
            json = Writer::new(room);
            let placed = parse(&("\n".repeat(line - 1) + &text), &mut json);
            return Err(explain(&placed.err().unwrap_or(error), json.is_full()));
        }
    }
    RawValue::from_string(json.text).map_err(|why| Error(why.to_string()))
}

/// The parser's events with their places in the text, up to the first error.
pub fn events(text: &str, with_comments: bool) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    let mut options = granit_parser::Options::default();
    options.emit_comments = with_comments;
    options.max_buffered_comment_events = usize::MAX;
    Parser::new_from_str_with_options(text, options).map_while(|event| {
        let (event, span) = event.ok()?;
        let start = span.start.byte_offset().unwrap_or(0);
        Some((event, start..span.end.byte_offset().unwrap_or(start)))
    })
}

/// serde passes a number on without its spelling, so the words that must stay text get quotes first.
fn quote_words(text: &str, dialect: Dialect) -> Cow<'_, str> {
    let (mut quoted, mut copied, mut follows_name) = (String::new(), 0, false);
    for (event, place) in events(text, false) {
        let is_name = follows_name && dialect == Dialect::Objects;
        follows_name = event.scalar().is_some_and(|(key, _)| NAMES.contains(&key));
        // serde-saphyr gives no value for `!!timestamp`, and JSON has dates as text.
        if event
            .tag()
            .is_some_and(|tag| tag.suffix().ends_with("timestamp"))
            && let Some(tag) = text[copied..place.start].rfind("timestamp")
        {
            quoted.extend([&text[copied..copied + tag], "str"]);
            copied += tag + "timestamp".len();
        }
        let Event::Scalar(word, ScalarStyle::Plain, _, None) = event else {
            continue;
        };
        // To kubectl too, the commit `8361e942` is text, since no float is that large.
        let overflows = word.parse().is_ok_and(|number: f64| !number.is_finite());
        let is_word = (word.bytes()).all(|it| it.is_ascii_alphanumeric() || b"+-._".contains(&it));
        let is_null = matches!(&*word, "" | "null" | "Null" | "NULL");
        // `+5` and `50_000` are no names, so they stay numbers.
        let is_setting = dialect == Dialect::Settings
            && word.starts_with(|it: char| it.is_ascii_digit())
            && !word.contains('_');
        if (is_setting || is_name || overflows) && is_word && !is_null {
            quoted.extend([&text[copied..place.start], "'", &word, "'"]);
            copied = place.end;
        }
    }
    match copied {
        0 => text.into(),
        _ => (quoted + &text[copied..]).into(),
    }
}

/// The document's length bounds its own values, so only nesting and aliases need limits.
fn options(len: usize, dialect: Dialect) -> serde_saphyr::Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: 2 * len + MAX_ALIASED_BYTES,
            max_recorded_anchor_events: MAX_ALIASED_VALUES,
            max_merge_keys: usize::MAX,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! {
            // Or many small documents could each take as long as a large one.
            max_total_replayed_events: MAX_ALIASED_VALUES.min(32 * len),
        },
        duplicate_keys: match dialect {
            Dialect::Settings => DuplicateKeyPolicy::Error,
            Dialect::Manifest | Dialect::Objects => DuplicateKeyPolicy::PassThrough,
        },
        strict_booleans: dialect == Dialect::Settings,
        leading_zero_numbers_as_strings: dialect == Dialect::Settings,
        legacy_octal_numbers: dialect != Dialect::Settings,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        emit_comments: false,
        with_snippet: false,
    }
}

fn explain(error: &serde_saphyr::Error, is_full: bool) -> Error {
    use serde_saphyr::Error::{
        AliasError, AliasReplayLimitExceeded, AliasReplayStackDepthExceeded, Budget,
        MultipleDocuments,
    };
    let cause = abridge(&error.render_with_formatter(&UserMessageFormatter));
    let over_limit = format!(
        "{cause}; a file may nest {MAX_DEPTH} levels, and its aliases may add {MAX_ALIASED_VALUES} \
         values or {} MiB",
        MAX_ALIASED_BYTES >> 20
    );
    Error(match error {
        _ if is_full => over_limit,
        Budget { .. } | AliasReplayLimitExceeded { .. } | AliasReplayStackDepthExceeded { .. } => {
            over_limit
        }
        AliasError { error, .. } => return explain(error, is_full),
        MultipleDocuments { .. } => format!("{cause}; begin each document with a line of ---"),
        _ => format!("it is not valid YAML or JSON: {cause}"),
    })
}
