//! Changes the text of a YAML document only where its value has changed, so that comments stay.

use std::collections::{HashMap, VecDeque};
use std::ops::Range;

use serde_json::{Map, Value, json};

use super::layout::{Entry, Layout, Node, Shape, line_start};
use super::yaml;

/// `text`, whose value is `old`, edited to have the value `new`.
pub(super) fn apply(text: &str, old: &Value, new: &Value) -> Result<String, String> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let text = if text.ends_with('\n') {
        text
    } else {
        text + "\n"
    };
    let Some(layout) = Layout::of(&text) else {
        return yaml::write(new);
    };
    let mut patch = Patch {
        text: &text,
        comments: &layout.comments,
        expands_aliases: false,
        edits: Vec::new(),
    };
    // An edit under an anchor also changes its aliases, so the result counts only if it reads right.
    for expands_aliases in [false, true] {
        patch.expands_aliases = expands_aliases;
        patch.edits.clear();
        let edited = patch
            .node(&layout.root, old, new)
            .and_then(|()| patch.result());
        if let Some(edited) = edited.filter(|it| yaml::parse(it, 0).as_ref() == Ok(new)) {
            return Ok(edited);
        }
    }
    Ok(patch.comments_in(0..text.len(), 0) + &yaml::write(new)?)
}

struct Patch<'a> {
    text: &'a str,
    comments: &'a [(usize, &'a str)],
    expands_aliases: bool,
    edits: Vec<(Range<usize>, String)>,
}

impl Patch<'_> {
    /// `None` if the node cannot be edited in place, and must be written anew.
    fn node(&mut self, node: &Node, old: &Value, new: &Value) -> Option<()> {
        match (&node.shape, old, new) {
            _ if old == new && !(self.expands_aliases && node.has_alias) => Some(()),
            (Shape::Map(entries), Value::Object(old), Value::Object(new)) if !new.is_empty() => {
                self.map(entries, old, new)
            }
            (Shape::List(entries), Value::Array(old), Value::Array(new)) if !new.is_empty() => {
                self.list(entries, old, new)
            }
            _ => None,
        }
    }

    fn map(
        &mut self,
        entries: &[Entry],
        old: &Map<String, Value>,
        new: &Map<String, Value>,
    ) -> Option<()> {
        let written: HashMap<_, _> = entries
            .iter()
            .map(|entry| (entry.key.as_str(), entry))
            .collect();
        let loses_a_key = old.keys().any(|key| !new.contains_key(key));
        if written.contains_key("<<") && (self.expands_aliases || loses_a_key) {
            return None;
        }
        for entry in entries {
            match (old.get(&entry.key), new.get(&entry.key)) {
                (Some(old), Some(new)) => self.entry(entry, old, new, json!({&entry.key: new}))?,
                (Some(_), None) => self.remove(entry)?,
                // A merge, or a key that kubectl spells otherwise, such as `on`.
                (None, _) => {}
            }
        }
        let last = entries.last()?;
        for (key, value) in new {
            if !written.contains_key(key.as_str()) && old.get(key) != Some(value) {
                self.insert(last.range.end, last, &json!({key: value}))?;
            }
        }
        Some(())
    }

    fn list(&mut self, entries: &[Entry], old: &[Value], new: &[Value]) -> Option<()> {
        let first = entries.first().filter(|_| entries.len() == old.len())?;
        let mut places = HashMap::<_, VecDeque<_>>::new();
        for (index, item) in old.iter().enumerate() {
            places.entry(identity(item)).or_default().push_back(index);
        }
        let (mut next, mut end) = (0, self.above_comments(first.range.start));
        for item in new {
            let mut place = || places.get_mut(&identity(item))?.pop_front();
            match std::iter::from_fn(&mut place).find(|&index| index >= next) {
                Some(index) => {
                    entries[next..index]
                        .iter()
                        .try_for_each(|entry| self.remove(entry))?;
                    self.entry(&entries[index], &old[index], item, json!([item]))?;
                    (next, end) = (index + 1, entries[index].range.end);
                }
                None => self.insert(end, first, &json!([item]))?,
            }
        }
        entries[next..]
            .iter()
            .try_for_each(|entry| self.remove(entry))
    }

    /// Edits the entry's value, or else writes `whole` in its place, below the comments that it had.
    fn entry(&mut self, entry: &Entry, old: &Value, new: &Value, whole: Value) -> Option<()> {
        let before = self.edits.len();
        if self.node(&entry.value, old, new).is_none() {
            self.edits.truncate(before);
            let start = line_start(self.text, entry.range.start);
            let lead = &self.text[start..entry.range.start];
            let comments =
                self.comments_in(entry.range.clone(), lead.len() - lead.trim_start().len());
            let lines = indented(&whole, lead.len())?;
            self.edits.push((
                start..entry.range.end,
                comments + lead + &lines[lead.len()..],
            ));
        }
        Some(())
    }

    fn remove(&mut self, entry: &Entry) -> Option<()> {
        let start = line_start(self.text, entry.range.start);
        let comments = self.comments_in(entry.range.clone(), entry.range.start - start);
        self.edits.push((start..entry.range.end, comments));
        // The first key of an item shares its line with the dash.
        self.text[start..entry.range.start]
            .trim()
            .is_empty()
            .then_some(())
    }

    fn insert(&mut self, at: usize, sibling: &Entry, whole: &Value) -> Option<()> {
        let column = sibling.range.start - line_start(self.text, sibling.range.start);
        self.edits.push((at..at, indented(whole, column)?));
        Some(())
    }

    /// Where the comments begin that stand right above this place, and so belong to it.
    fn above_comments(&self, at: usize) -> usize {
        let start = line_start(self.text, at);
        let above = self.text[..start].split_inclusive('\n').rev();
        let comments = above.take_while(|line| line.trim_start().starts_with('#'));
        start - comments.map(str::len).sum::<usize>()
    }

    fn comments_in(&self, range: Range<usize>, column: usize) -> String {
        let first = self.comments.partition_point(|&(at, _)| at < range.start);
        let within = self.comments[first..]
            .iter()
            .take_while(|(at, _)| range.contains(at));
        let indent = " ".repeat(column);
        within
            .flat_map(|&(_, comment)| [&indent, comment, "\n"])
            .collect()
    }

    fn result(&self) -> Option<String> {
        let (mut text, mut copied) = (String::new(), 0);
        for (range, replacement) in &self.edits {
            text.extend([self.text.get(copied..range.start)?, replacement]);
            copied = range.end;
        }
        Some(text + &self.text[copied..])
    }
}

/// What tells that an item of a list is still the same one, though it may have changed.
fn identity(item: &Value) -> String {
    match (&item["kind"], &item["metadata"]["name"], &item["name"]) {
        (Value::Null, _, Value::Null) if item.is_object() => String::new(),
        (Value::Null, _, Value::Null) => item.to_string(),
        (kind, object, name) => format!("{kind} {object} {name}"),
    }
}

fn indented(value: &Value, column: usize) -> Option<String> {
    let indent = " ".repeat(column);
    let text = yaml::write(value).ok()?;
    let lines = text.split_inclusive('\n');
    Some(
        lines
            .flat_map(|line| [if line == "\n" { "" } else { &indent }, line])
            .collect(),
    )
}
