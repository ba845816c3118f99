//! Compares two values in compact JSON, one level at a time, so that no tree is built.

use std::collections::{BTreeMap, HashMap, VecDeque};

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

use super::layout::Entry;

pub(super) type Fields<'a> = BTreeMap<String, &'a RawValue>;

pub(super) fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Option<T> {
    serde_json::from_str(json.get()).ok()
}

/// An entry of the edited list or map.
pub(super) enum Step<'a> {
    /// The entry that had this index.
    Keep(usize),
    Change(usize, &'a RawValue, &'a RawValue),
    /// A key, or none for an item, and its value.
    Add(Option<&'a str>, &'a RawValue),
}

impl Step<'_> {
    pub fn index(&self) -> Option<usize> {
        match *self {
            Self::Keep(index) | Self::Change(index, ..) => Some(index),
            Self::Add(..) => None,
        }
    }
}

fn step<'a>(index: usize, old: &'a RawValue, new: &'a RawValue) -> Step<'a> {
    match old.get() == new.get() {
        true => Step::Keep(index),
        false => Step::Change(index, old, new),
    }
}

/// The old and the new values of the keys that a map has only through `<<`.
pub(super) fn inherited_fields(
    entries: &[Entry],
    [old, new]: &[Fields; 2],
) -> Option<[Box<RawValue>; 2]> {
    let (mut old, mut new) = (old.clone(), new.clone());
    entries.iter().for_each(|entry| _ = old.remove(entry.key));
    new.retain(|key, _| old.contains_key(key));
    Some([to_raw_value(&old).ok()?, to_raw_value(&new).ok()?])
}

pub(super) fn map_steps<'a>(
    entries: &[Entry],
    [old, new]: &'a [Fields; 2],
    [old_inherited, new_inherited]: &'a [Box<RawValue>; 2],
) -> Vec<Step<'a>> {
    // Of a repeated key, the last counts.
    let last = HashMap::<_, _>::from_iter(entries.iter().map(|entry| entry.key).zip(0..));
    let kept =
        (entries.iter().enumerate()).filter_map(|(index, Entry { key, .. })| match old.get(*key) {
            None if *key == "<<" => Some(step(index, old_inherited, new_inherited)),
            Some(_) if !new.contains_key(*key) => None,
            Some(old) if last[key] == index => Some(step(index, old, new[*key])),
            _ => Some(Step::Keep(index)),
        });
    let added = new.iter().filter(|(key, _)| !old.contains_key(*key));
    (kept.chain(added.map(|(key, value)| Step::Add(Some(key), value)))).collect()
}

pub(super) fn list_steps<'a>(
    entries: &[Entry],
    old: &'a RawValue,
    new: &'a RawValue,
) -> Option<Vec<Step<'a>>> {
    let old = parse::<Vec<&RawValue>>(old).filter(|old| old.len() == entries.len())?;
    let mut indexes = HashMap::<_, VecDeque<_>>::new();
    for (index, item) in old.iter().enumerate() {
        indexes.entry(identity(item)).or_default().push_back(index);
    }
    let steps = parse::<Vec<&RawValue>>(new)?.into_iter().map(|item| {
        match indexes
            .get_mut(&identity(item))
            .and_then(VecDeque::pop_front)
        {
            Some(index) => step(index, old[index], item),
            None => Step::Add(None, item),
        }
    });
    Some(steps.collect())
}

/// What tells that an item of a list is still the same one, though it may have changed.
fn identity(item: &RawValue) -> [Option<&str>; 2] {
    let Some(fields) = parse::<Fields>(item) else {
        return [None, Some(item.get())];
    };
    let metadata = fields.get("metadata").and_then(|it| parse::<Fields>(it));
    let name = metadata.as_ref().unwrap_or(&fields).get("name");
    [fields.get("kind"), name].map(|field| field.map(|it| it.get()))
}

/// Equal but for the order of keys.
pub(super) fn is_same(one: &RawValue, other: &RawValue) -> bool {
    if one.get() == other.get() {
        return true;
    }
    if let Some((one, other)) = parse::<Fields>(one).zip(parse::<Fields>(other)) {
        let mut values = one.values().zip(other.values());
        return one.keys().eq(other.keys()) && values.all(|(one, other)| is_same(one, other));
    }
    let lists = parse::<Vec<&RawValue>>(one).zip(parse::<Vec<&RawValue>>(other));
    lists.is_some_and(|(one, other)| {
        one.len() == other.len()
            && one
                .iter()
                .zip(other)
                .all(|(one, other)| is_same(one, other))
    })
}
