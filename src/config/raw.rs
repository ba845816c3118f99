//! The text of each setting and where it came from: a flag, an annotation, a variable or the file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use clap::ArgMatches;

use super::error::Error;
use super::input::abridge;
use super::layers::{Layer, Values};
use super::relayed::Relayed;
use super::table::{SETTINGS, Setting, Shape, VARIABLE_PREFIX};
use super::{file, parse};

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    Flag,
    Layer(Layer),
    Variable,
    File(PathBuf),
    Default,
    /// Worked out by podnamed. The text says from what.
    Derived(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Value {
    pub items: Vec<String>,
    pub origin: Origin,
}

#[derive(Clone, Debug, Default)]
pub struct RawSettings {
    values: BTreeMap<&'static str, Value>,
    /// What the Namespace and the pod add to the settings that come in layers.
    added: [BTreeMap<&'static str, Value>; 2],
    /// What a relay has sent. `None` until the state folder has been read.
    pub relayed: Option<Relayed>,
    /// Variables that begin with `PODNAMED_` but are not settings.
    pub unknown_variables: Vec<String>,
}

impl RawSettings {
    /// Flags alone.
    pub fn from_flags(matches: &ArgMatches) -> Result<Self, Error> {
        let mut raw = Self::default();
        for setting in SETTINGS {
            if let Ok(Some(items)) = matches.try_get_many::<String>(setting.flag_id()) {
                raw.insert(setting, items.cloned().collect(), Origin::Flag)?;
            }
        }
        Ok(raw)
    }

    /// Flags and this process's variables.
    pub fn from_process(matches: &ArgMatches) -> Result<Self, Error> {
        Self::from_flags(matches)?.with_process_variables()
    }

    pub fn with_process_variables(self) -> Result<Self, Error> {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        self.with_variables(variables)
    }

    /// As a running server reports them.
    pub fn from_server(values: &[(String, Vec<String>)]) -> Self {
        let mut raw = Self::default();
        for (key, items) in values {
            if let Some(setting) = Setting::named(key) {
                raw.set_if_absent(setting.key, items.clone(), "the running server");
            }
        }
        raw
    }

    pub fn with_variables(
        mut self,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, Error> {
        for (name, value) in variables {
            let Some(key) = name
                .strip_prefix(VARIABLE_PREFIX)
                .filter(|_| !is_service_link(&name))
            else {
                continue;
            };
            match SETTINGS.iter().find(|setting| setting.variable() == name) {
                Some(setting) => self.insert(setting, vec![value], Origin::Variable)?,
                None if let Some(meant) = Setting::nearest(key) => {
                    let (name, meant) = (name.escape_debug(), meant.variable());
                    return Err(Error(format!(
                        "the variable {name} is not a setting; did you mean {meant}?"
                    )));
                }
                None => self.unknown_variables.push(name),
            }
        }
        Ok(self)
    }

    /// Adds the settings of the file that `config` names, if it names one.
    pub fn with_file(mut self) -> Result<Self, Error> {
        if let Some(path) = self.optional("config", parse::path)? {
            let settings = file::read(&path).map_err(|why| self.refuse("config", why))?;
            for (setting, items) in settings {
                self.insert(setting, items, Origin::File(path.clone()))?;
            }
        }
        Ok(self)
    }

    /// Adds a layer's value to a setting that comes in layers. It replaces the value of any other,
    /// unless a flag has set that.
    pub(super) fn lay_over(&mut self, layer: Layer, key: &str, text: &str) -> Result<(), Error> {
        let Some(setting) = Setting::named(key) else {
            return Ok(());
        };
        let mut new = Self::default();
        new.insert(setting, lines(setting, text), Origin::Layer(layer))?;
        match (layer, setting.has_layers) {
            (Layer::Namespace, true) => self.added[0].append(&mut new.values),
            (Layer::Pod, true) => self.added[1].append(&mut new.values),
            _ if self.get(key).is_some_and(|it| it.origin == Origin::Flag) => {}
            _ => self.values.append(&mut new.values),
        }
        Ok(())
    }

    /// These settings, then those that the Namespace adds to them, and then the pod's.
    pub fn layers(&self) -> [Cow<'_, Self>; 3] {
        let [of_namespace, of_pod] = self.added.clone().map(|values| {
            Cow::Owned(Self {
                values,
                ..Self::default()
            })
        });
        [Cow::Borrowed(self), of_namespace, of_pod]
    }

    /// Takes out those of these settings that variables have given.
    pub(super) fn take_variables(&mut self, of: impl Fn(&Setting) -> bool) -> Values {
        let taken = self.values.extract_if(.., |key, value| {
            value.origin == Origin::Variable && Setting::named(key).is_some_and(&of)
        });
        (taken.map(|(key, value)| (key.into(), value.items.join(",")))).collect()
    }

    /// Each value that a user has chosen for a pod's look-ups, with where it came from.
    pub fn choices(&self) -> Vec<(&'static Setting, String)> {
        let mut choices = Vec::new();
        for layer in self.layers() {
            for (setting, value) in layer.iter() {
                let is_given = !matches!(value.origin, Origin::Default | Origin::Derived(_));
                if is_given
                    && setting.why_not_an_annotation().is_none()
                    && !setting.parts.is_empty()
                {
                    let (key, items) = (setting.key, abridge(&value.items.join(", ")));
                    let (items, origin) = (items.escape_debug(), layer.origin(key));
                    choices.push((setting, format!("{key}: {items} (from {origin})")));
                }
            }
        }
        choices
    }

    /// The items of a list in all layers, or the last value of another setting.
    pub fn in_all_layers(&self, key: &str) -> Option<Vec<String>> {
        let values = self
            .get(key)
            .into_iter()
            .chain(self.added.iter().filter_map(|it| it.get(key)));
        let items = values.map(|value| value.items.clone());
        items.reduce(|earlier, later| match Setting::named(key) {
            Some(setting) if setting.shape == Shape::List => [earlier, later].concat(),
            _ => later,
        })
    }

    pub fn with_relayed_of(&self, other: &Self) -> Self {
        Self {
            relayed: other.relayed.clone(),
            ..self.clone()
        }
    }

    /// Takes a setting out, and returns its items.
    pub fn take(&mut self, key: &str) -> Option<Vec<String>> {
        self.values.remove(key).map(|value| value.items)
    }

    /// The same values as a sidecar gets them: as variables, which its pod's annotations override.
    pub fn as_variables(&self) -> Self {
        let mut raw = self.clone();
        for value in raw.values.values_mut() {
            if value.origin == Origin::Flag {
                value.origin = Origin::Variable;
            }
        }
        raw
    }

    pub(super) fn with_defaults(mut self) -> Self {
        for setting in SETTINGS {
            if let Some(default) = setting.default {
                let items = split(setting, vec![default.into()]);
                self.values.entry(setting.key).or_insert(Value {
                    items,
                    origin: Origin::Default,
                });
            }
        }
        self
    }

    /// Sets a value unless the user has set one.
    pub fn set_if_absent(
        &mut self,
        key: &'static str,
        items: Vec<String>,
        from: impl Into<String>,
    ) {
        let origin = Origin::Derived(from.into());
        self.values.entry(key).or_insert(Value { items, origin });
    }

    /// Sources call this in order of precedence, so the first value stays.
    fn insert(
        &mut self,
        setting: &'static Setting,
        items: Vec<String>,
        origin: Origin,
    ) -> Result<(), Error> {
        // The downward API gives an empty value for a label that the pod lacks.
        let is_absent_label = setting.key == "topology-zone" && items == [""];
        if self.values.contains_key(setting.key) || is_absent_label {
            return Ok(());
        }
        let items = split(setting, items);
        self.values.insert(
            setting.key,
            Value {
                items: items.clone(),
                origin,
            },
        );
        if setting.shape != Shape::List && items.len() > 1 {
            return Err(self.refuse(setting.key, "it takes one value; remove all but one"));
        }
        self.list(setting.key, parse::expanded).map(drop)
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        debug_assert!(Setting::named(key).is_some(), "{key} is not in the table");
        self.values.get(key)
    }

    /// In the order of the table.
    pub fn iter(&self) -> impl Iterator<Item = (&'static Setting, &Value)> {
        SETTINGS
            .iter()
            .filter_map(|setting| Some((setting, self.get(setting.key)?)))
    }

    pub fn list<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Vec<T>, Error> {
        let items = self.get(key).map_or(&[][..], |value| &value.items);
        let parse = |item: &String| parse(item).map_err(|why| self.refuse_item(key, item, why));
        items.iter().map(parse).collect()
    }

    pub fn optional<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Error> {
        Ok(self.list(key, parse)?.pop())
    }

    pub(super) fn required<T>(
        &self,
        key: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Result<T, Error> {
        self.optional(key, parse)?
            .ok_or_else(|| self.refuse(key, "it needs a value"))
    }

    /// An error that names the setting, its value and where that came from.
    pub fn refuse(&self, key: &str, why: impl fmt::Display) -> Error {
        let items = self.get(key).map(|value| value.items.join(","));
        self.refuse_item(key, &items.unwrap_or_default(), why)
    }

    fn refuse_item(&self, key: &str, item: &str, why: impl fmt::Display) -> Error {
        let (item, why) = (abridge(item), abridge(&why.to_string()));
        Error(format!(
            "{key} = {item:?} (from {}): {why}",
            self.origin(key)
        ))
    }

    pub fn origin(&self, key: &str) -> String {
        match (
            self.get(key).map(|value| &value.origin),
            Setting::named(key),
        ) {
            (Some(Origin::Flag), _) => format!("the flag --{key}"),
            (Some(Origin::Layer(layer)), _) => layer.place_of(key),
            (Some(Origin::Variable), Some(setting)) => {
                format!("the variable {}", setting.variable())
            }
            (Some(Origin::File(path)), _) => format!("the file {}", path.display()),
            (Some(Origin::Derived(from)), _) => from.clone(),
            _ => "the default".into(),
        }
    }
}

/// A list may have an item on each line, as in a block of YAML.
fn lines(setting: &Setting, text: &str) -> Vec<String> {
    match setting.shape {
        Shape::List if !text.trim().is_empty() => (text.lines())
            .filter(|line| !line.trim().is_empty())
            .map(String::from)
            .collect(),
        _ => vec![text.into()],
    }
}

fn split(setting: &Setting, items: Vec<String>) -> Vec<String> {
    if setting.shape != Shape::List {
        return items.iter().map(|item| item.trim().into()).collect();
    }
    let parts = items
        .iter()
        .flat_map(|item| item.trim().trim_end_matches(',').split(','));
    parts.map(|part| part.trim().into()).collect()
}

/// Kubernetes sets these in every pod for a Service whose name begins with `podnamed`.
fn is_service_link(name: &str) -> bool {
    name.ends_with("_SERVICE_HOST") || name.ends_with("_PORT") || name.contains("_PORT_")
}
