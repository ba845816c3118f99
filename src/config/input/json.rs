//! Writes whatever serde reads as compact JSON, with no tree in between.

use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

pub(super) struct Writer {
    pub text: String,
    /// The most bytes that it writes.
    room: usize,
}

/// How many lists, maps and scalars this JSON has, found without parsing it.
pub fn count_values(json: &[u8]) -> usize {
    let (mut count, mut in_string) = (1, false);
    let mut bytes = json.iter().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b',' | b'[' | b'{' if !matches!(bytes.peek(), Some(b']' | b'}')) => count += 1,
            _ => {}
        }
    }
    count
}

impl Writer {
    pub fn new(room: usize) -> Self {
        Self {
            text: String::new(),
            room,
        }
    }

    pub fn is_full(&self) -> bool {
        self.text.len() > self.room
    }

    fn scalar<E: Error>(&mut self, value: impl Into<Value>) -> Result<(), E> {
        self.text += &value.into().to_string();
        match self.is_full() {
            true => Err(E::custom("it grows too large")),
            false => Ok(()),
        }
    }

    /// The bracket takes the place of the last comma.
    fn close(&mut self, bracket: char) {
        if self.text.ends_with(',') {
            self.text.pop();
        }
        self.text.push(bracket);
    }
}

impl<'de> DeserializeSeed<'de> for &mut Writer {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, source: D) -> Result<(), D::Error> {
        source.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Writer {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a value that JSON has")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    /// Helm writes a large user ID as `1.00068e+09`. A fraction can only be a quantity, which may
    /// as well be text, and as text it does not drift when it is read again.
    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        match value as i64 {
            whole if whole as f64 == value => self.scalar(whole),
            _ => self.scalar(format!("{value:?}")),
        }
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.text.push('[');
        while items.next_element_seed(&mut *self)?.is_some() {
            self.text.push(',');
        }
        self.close(']');
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        self.text.push('{');
        while let Some(key) = fields.next_key::<String>()? {
            self.scalar(key)?;
            self.text.push(':');
            fields.next_value_seed(&mut *self)?;
            self.text.push(',');
        }
        self.close('}');
        Ok(())
    }
}
