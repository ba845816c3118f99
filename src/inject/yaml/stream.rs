//! The objects of a manifest. Only one at a time is a tree, and only those that change are touched.

use std::borrow::Cow;

use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::diff::{Fields, parse};
use super::{patch, style};
use crate::config::input::{self, Dialect, Document};
use crate::inject::Refusal;

const MAX_DOCUMENTS: usize = 100_000;
/// For an object that inject looks into. A large Deployment has a few thousand.
const MAX_VALUES: usize = 100_000;

/// Whether an object of this kind, with this compact JSON, is worth a look.
type Filter = fn(&str, &str) -> bool;

/// Gives none, one or several objects in the place of one.
type Edit<'a> = dyn FnMut(Value) -> Result<Vec<Value>, Refusal> + 'a;

pub struct Stream<'a> {
    documents: Vec<Document<'a>>,
    matters: Filter,
    has_crlf: bool,
}

impl<'a> Stream<'a> {
    pub fn read(manifest: &'a str, matters: Filter) -> Result<Self, Refusal> {
        let refuse = |why: String| Err(Refusal::Unreadable(why));
        if manifest.lines().any(|line| line.trim_end().contains('\r')) {
            return refuse("it has lines that end in CR alone, which kubectl misreads; save it with LF or CRLF".into());
        }
        let mut documents = Vec::new();
        for document in input::documents(manifest, Dialect::Manifest) {
            match document {
                Err(why) if manifest.contains("{{") => {
                    return refuse(format!("{why}; if this is a template, render it first"));
                }
                Err(why) => return refuse(why.0),
                Ok(Document { value, line, .. }) if !value.get().starts_with(['{', 'n']) => {
                    return refuse(format!(
                        "the document at line {line} is not a Kubernetes object; several go in a List, or between --- lines"
                    ));
                }
                Ok(_) if documents.len() == MAX_DOCUMENTS => {
                    return refuse(format!(
                        "it passes the limit of {MAX_DOCUMENTS} documents; inject it in parts"
                    ));
                }
                Ok(document) => documents.push(document),
            }
        }
        if documents.iter().all(|it| it.value.get() == "null") {
            return refuse("there is no Kubernetes object in it".into());
        }
        let first_line = manifest.split_inclusive('\n').next();
        Ok(Self {
            documents,
            matters,
            has_crlf: first_line.is_some_and(|line| line.ends_with("\r\n")),
        })
    }

    /// Every object that matters, those inside a List too.
    pub fn for_each(&self, mut visit: impl FnMut(&Value)) -> Result<(), Refusal> {
        let mut keep = |object| {
            visit(&object);
            Ok(vec![object])
        };
        (self.documents.iter()).try_for_each(|it| self.replace(&it.value, &mut keep).map(drop))
    }

    /// The manifest, with what `edit` makes of each object that matters.
    pub fn rewrite(&self, edit: &mut Edit) -> Result<String, Refusal> {
        let is_json = (self.documents.iter()).all(|it| it.is_json && it.head.trim().is_empty());
        let mut manifest = String::new();
        for document in &self.documents {
            let values = self.replace(&document.value, edit)?;
            if is_unchanged(&values, &[&document.value]) {
                manifest.extend([document.head, document.body]);
            } else if !values.is_empty() {
                let body = document.body.replace("\r\n", "\n");
                let body = body.strip_suffix('\n').unwrap_or(&body).to_owned() + "\n";
                let text = match is_json && self.documents.len() == 1 {
                    true => write_as_one(&body, &document.value, &values),
                    false => write(&body, &document.value, &values, is_json),
                };
                let mut text = text.ok_or_else(|| Refusal::Unreadable(format!(
                    "inject cannot edit the document at line {} and leave its other values as they are; \
                     write its pod template in plain YAML, without `<<` or `?`",
                    document.line
                )))?;
                manifest += document.head;
                if !is_json && text.trim_start().starts_with('{') && manifest.trim().is_empty() {
                    // kubectl would take the whole for JSON.
                    text.insert_str(0, "---\n");
                }
                match self.has_crlf {
                    true => manifest += &text.replace('\n', "\r\n"),
                    false => manifest += &text,
                }
            }
        }
        Ok(manifest)
    }

    /// What stands in the place of one object, which is borrowed if it has not changed.
    fn replace<'v>(
        &self,
        json: &'v RawValue,
        edit: &mut Edit,
    ) -> Result<Vec<Cow<'v, RawValue>>, Refusal> {
        let unchanged = Ok(vec![Cow::Borrowed(json)]);
        let fields = parse::<Fields>(json).unwrap_or_default();
        let text = |key| fields.get(key).and_then(|it| parse::<&str>(it));
        let kind = text("kind").unwrap_or_default();
        let key = match (text("apiVersion"), kind) {
            (Some("template.openshift.io/v1" | "v1"), "Template") => Some("objects"),
            _ => kind.ends_with("List").then_some("items"),
        };
        if let Some(key) = key
            && let Some(old) = fields.get(key).and_then(|it| parse::<Vec<&RawValue>>(it))
        {
            let mut new = Vec::new();
            for item in &old {
                new.extend(self.replace(item, edit)?);
            }
            if is_unchanged(&new, &old) {
                return unchanged;
            }
            // A DeploymentList cannot hold a Role.
            let becomes_list = key == "items" && new.len() > old.len();
            let (items, version, kind) = (raw(new)?, raw("v1")?, raw("List")?);
            let mut fields = fields.clone();
            fields.insert(key.into(), &items);
            if becomes_list {
                fields.extend([("apiVersion".into(), &*version), ("kind".into(), &*kind)]);
            }
            return Ok(vec![Cow::Owned(raw(fields)?)]);
        }
        if !(self.matters)(kind, json.get()) {
            return unchanged;
        }
        if input::count_values(json.get().as_bytes()) > MAX_VALUES {
            return Err(Refusal::Unreadable(format!(
                "a {} in it passes the limit of {MAX_VALUES} values; apply that one without inject",
                kind.escape_debug()
            )));
        }
        let object = || parse::<Value>(json).unwrap_or_default();
        let mut values = edit(object())?.into_iter().peekable();
        let same = values
            .next_if_eq(&object())
            .map(|_| Ok(Cow::Borrowed(json)));
        (same
            .into_iter()
            .chain(values.map(|it| raw(it).map(Cow::Owned))))
        .collect()
    }
}

fn is_unchanged(new: &[Cow<RawValue>], old: &[&RawValue]) -> bool {
    (new.iter().map(|it| it.get())).eq(old.iter().map(|it| it.get()))
}

fn raw(value: impl serde::Serialize) -> Result<Box<RawValue>, Refusal> {
    to_raw_value(&value).map_err(|error| Refusal::Unreadable(error.to_string()))
}

/// The first value takes the document's text, and each other is a document after it.
fn write(body: &str, old: &RawValue, values: &[Cow<RawValue>], is_json: bool) -> Option<String> {
    let (first, others) = values.split_first()?;
    let mut text = patch::apply(body, old, first, is_json)?;
    for value in others {
        let value: Value = parse(value)?;
        text += &match is_json {
            true => format!("{value:#}\n"),
            false => format!("---\n{}", style::to_yaml(&value)?),
        };
    }
    Some(text)
}

/// One JSON value stays one, as most tools expect: a List holds the Roles, and goes with them.
fn write_as_one(body: &str, old: &RawValue, values: &[Cow<RawValue>]) -> Option<String> {
    let list = |items: &str| format!(r#"{{"apiVersion": "v1", "kind": "List", "items": {items}}}"#);
    let [new] = values else {
        let list_of =
            |items: &[Cow<RawValue>]| RawValue::from_string(list(raw(items).ok()?.get())).ok();
        let text = list(&format!("[\n{body}]")) + "\n";
        return patch::apply(
            &text,
            &list_of(&[Cow::Borrowed(old)])?,
            &list_of(values)?,
            true,
        );
    };
    let text = patch::apply(body, old, new, true)?;
    match (bare_items(&text).as_deref(), bare_items(old.get())) {
        (Some([only]), Some(old)) if old.len() > 1 => Some(format!("{only}\n")),
        _ => Some(text),
    }
}

/// The items of a List that has nothing else to say.
fn bare_items(json: &str) -> Option<Vec<&RawValue>> {
    let fields: Fields = serde_json::from_str(json).ok()?;
    let is_bare = fields.len() == 3 && parse(fields.get("kind")?) == Some("List");
    parse(fields.get("items").filter(|_| is_bare)?)
}
