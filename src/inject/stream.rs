//! A manifest as a run of documents. Only those that change are touched.

use serde_json::{Map, Value, json};

use super::tree::text;
use super::{patch, yaml};

/// The parser limits the aliases of one document. This is for all of them together.
const MAX_ALIASED: usize = 1_000_000;

pub(super) struct Stream<'a> {
    documents: Vec<Document<'a>>,
    is_json: bool,
    has_crlf: bool,
}

struct Document<'a> {
    /// The `---` line and the comments before the content, such as Helm's `# Source:`.
    head: &'a str,
    body: &'a str,
    /// Null if there is no content.
    value: Value,
    /// What stands in its place, if it has changed.
    replacement: Option<Vec<Value>>,
}

impl<'a> Stream<'a> {
    pub fn read(manifest: &'a str) -> Result<Self, String> {
        let json = read_json(manifest);
        let stream = Self {
            is_json: json.is_ok(),
            documents: json.or_else(|json_error| {
                // YAML may begin with a brace too, so JSON's error counts only if both fail.
                read_yaml(manifest).map_err(|yaml_error| {
                    match manifest.trim_start().starts_with('{') {
                        true => format!("it is not valid JSON: {json_error}"),
                        false => yaml_error,
                    }
                })
            })?,
            has_crlf: manifest
                .lines()
                .next()
                .is_some_and(|line| manifest[line.len()..].starts_with('\r')),
        };
        if stream
            .documents
            .iter()
            .all(|document| document.value.is_null())
        {
            return Err("there is no Kubernetes object in it".into());
        }
        Ok(stream)
    }

    /// Every object, those inside a List too.
    pub fn objects(&self) -> Vec<&Value> {
        fn collect<'v>(value: &'v Value, objects: &mut Vec<&'v Value>) {
            match items(value) {
                Some(items) => items.iter().for_each(|item| collect(item, objects)),
                None => objects.push(value),
            }
        }
        let mut objects = Vec::new();
        for document in self
            .documents
            .iter()
            .filter(|document| !document.value.is_null())
        {
            collect(&document.value, &mut objects);
        }
        objects
    }

    /// Puts none, one or several objects in the place of each.
    pub fn replace_each<E>(
        &mut self,
        mut edit: impl FnMut(Value) -> Result<Vec<Value>, E>,
    ) -> Result<(), E> {
        for document in &mut self.documents {
            let values = replace(document.value.clone(), &mut edit)?;
            if values.as_slice() != std::slice::from_ref(&document.value) {
                document.replacement = Some(values);
            }
        }
        Ok(())
    }

    pub fn write(self) -> Result<String, String> {
        let is_lone_json = self.is_json && self.documents.len() == 1;
        let newline = if self.has_crlf { "\r\n" } else { "\n" };
        let mut manifest = String::new();
        for Document {
            head,
            body,
            value,
            replacement,
        } in self.documents
        {
            let mut values = match replacement {
                None => {
                    manifest.extend([head, body]);
                    continue;
                }
                Some(values) if values.is_empty() => continue,
                Some(values) if is_lone_json => vec![one_json_value(values, &value)],
                Some(values) => values,
            }
            .into_iter()
            .peekable();
            manifest.push_str(head);
            let mut added = String::new();
            if values.next_if_eq(&value).is_some() {
                manifest.push_str(body);
            } else if let Some(first) = values.next() {
                added = if self.is_json {
                    to_json(&first)?
                } else {
                    patch::apply(body, &value, &first)?
                };
            }
            if !manifest.is_empty() && !manifest.ends_with('\n') {
                manifest.push_str(newline);
            }
            for value in values {
                added += &if self.is_json {
                    to_json(&value)?
                } else {
                    format!("---\n{}", yaml::write(&value)?)
                };
            }
            manifest.push_str(&added.replace('\n', newline));
        }
        Ok(manifest)
    }
}

/// The field that holds the objects of a List, or of an OpenShift Template.
fn items_key(value: &Value) -> Option<&'static str> {
    match (text(value, "/apiVersion"), text(value, "/kind")?) {
        (Some("template.openshift.io/v1" | "v1"), "Template") => Some("objects"),
        (_, kind) => kind.ends_with("List").then_some("items"),
    }
}

fn items(value: &Value) -> Option<&Vec<Value>> {
    value[items_key(value)?].as_array()
}

fn replace<E>(
    mut value: Value,
    edit: &mut impl FnMut(Value) -> Result<Vec<Value>, E>,
) -> Result<Vec<Value>, E> {
    let Some((key, old)) = items_key(&value).zip(items(&value)) else {
        return edit(value);
    };
    let mut new = Vec::new();
    for item in old {
        new.extend(replace(item.clone(), edit)?);
    }
    if key == "items" && new.len() > old.len() {
        // A DeploymentList cannot hold a Role.
        (value["apiVersion"], value["kind"]) = ("v1".into(), "List".into());
    }
    value[key] = new.into();
    Ok(vec![value])
}

/// One JSON value stays one, as most tools expect: a List holds the Roles, and goes with them.
fn one_json_value(mut values: Vec<Value>, old: &Value) -> Value {
    let list = |items: &[Value]| json!({"apiVersion": "v1", "kind": "List", "items": items});
    if values.len() != 1 {
        return list(&values);
    }
    let value = values.remove(0);
    match items(&value) {
        Some(new)
            if new.len() == 1
                && value == list(new)
                && items(old).is_some_and(|old| old.len() > 1) =>
        {
            new[0].clone()
        }
        _ => value,
    }
}

fn read_json(manifest: &str) -> serde_json::Result<Vec<Document<'_>>> {
    let mut values = serde_json::Deserializer::from_str(manifest).into_iter::<Map<_, _>>();
    let mut documents = Vec::new();
    let mut rest = manifest;
    while let Some(object) = values.next() {
        let value = Value::Object(object?);
        let after = manifest[values.byte_offset()..].trim_start_matches([' ', '\t', '\r', '\n']);
        let body = &rest[..rest.len() - after.len()];
        documents.push(Document {
            head: "",
            body,
            value,
            replacement: None,
        });
        rest = after;
    }
    Ok(documents)
}

fn read_yaml(manifest: &str) -> Result<Vec<Document<'_>>, String> {
    if manifest.lines().any(|line| line.trim_end().contains('\r')) {
        return Err(
            "it has lines that end in CR alone, which kubectl misreads; save it with LF or CRLF"
                .into(),
        );
    }
    let mut documents = Vec::new();
    let mut lines_before = 0;
    let mut room = manifest.len() + MAX_ALIASED;
    let mut rest = manifest;
    while !rest.is_empty() {
        let mut lines = rest.split_inclusive('\n').enumerate();
        let own = lines
            .by_ref()
            .take_while(|&(index, line)| index == 0 || after_marker(line).is_none());
        let (document, after) = rest.split_at(own.map(|(_, line)| line.len()).sum());
        let head = document
            .split_inclusive('\n')
            .take_while(|line| has_no_content(line));
        let (head, body) = document.split_at(head.map(str::len).sum());
        lines_before += head.matches('\n').count();
        let value = yaml::parse(body, lines_before)?;
        room = room
            .checked_sub(weight(&value))
            .ok_or("its aliases add more than the limit of 1 MB; write the values out")?;
        lines_before += body.matches('\n').count();
        // A marker with content on its line must outlive that content.
        let (head, body) = match after_marker(body) {
            Some(_) => document.split_at(head.len() + "---".len()),
            None => (head, body),
        };
        documents.push(Document {
            head,
            body,
            value,
            replacement: None,
        });
        rest = after;
    }
    Ok(documents)
}

/// About how long its text would be without aliases.
fn weight(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(weight).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| key.len() + weight(value))
            .sum(),
        _ => 0,
    }
}

/// What follows the `---` that begins a document.
fn after_marker(line: &str) -> Option<&str> {
    let rest = line.trim_start_matches('\u{feff}').strip_prefix("---")?;
    (rest.is_empty() || rest.starts_with([' ', '\t', '\r', '\n'])).then_some(rest)
}

fn has_no_content(line: &str) -> bool {
    let rest = after_marker(line)
        .unwrap_or(line)
        .trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n']);
    rest.is_empty() || rest.starts_with('#') || line.starts_with('%')
}

fn to_json(value: &Value) -> Result<String, String> {
    serde_json::to_string_pretty(value)
        .map(|json| json + "\n")
        .map_err(|error| error.to_string())
}
