//! Reads and edits a JSON tree by pointer. As in Kubernetes, null counts as absent.

use serde_json::Value;

pub fn get<'a>(root: &'a Value, pointer: &str) -> &'a Value {
    root.pointer(pointer).unwrap_or(&Value::Null)
}

pub fn text<'a>(root: &'a Value, pointer: &str) -> Option<&'a str> {
    get(root, pointer).as_str().filter(|text| !text.is_empty())
}

pub fn list<'a>(root: &'a Value, pointer: &str) -> &'a [Value] {
    get(root, pointer).as_array().map_or(&[], Vec::as_slice)
}

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        _ => false,
    }
}

/// The value at `pointer`, made along with its parents if it is absent.
pub fn entry<'a>(root: &'a mut Value, pointer: &str) -> &'a mut Value {
    pointer.split('/').skip(1).fold(root, |parent, key| {
        let length = parent.as_array().map_or(0, Vec::len);
        if let Some(index) = key.parse::<usize>().ok().filter(|&index| index < length) {
            return &mut parent[index];
        }
        if !parent.is_object() {
            *parent = Value::Null;
        }
        &mut parent[key]
    })
}

pub fn append(root: &mut Value, pointer: &str, item: Value) {
    match entry(root, pointer) {
        Value::Array(items) => items.push(item),
        absent => *absent = Value::Array(vec![item]),
    }
}

pub fn remove_items(root: &mut Value, pointer: &str, unwanted: impl Fn(&Value) -> bool) {
    if let Some(Value::Array(items)) = root.pointer_mut(pointer) {
        items.retain(|item| !unwanted(item));
    }
}

/// Takes a field out, and keeps the order of the others.
pub fn take(root: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    root.pointer_mut(parent)?.as_object_mut()?.shift_remove(key)
}
