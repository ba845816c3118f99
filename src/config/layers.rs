//! Settings come in layers: the chart's or `inject`'s, the Namespace's annotations, and the pod's.
//!
//! A pod from the webhook starts with a copy of the first two, and the relay's then replace that.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::annotations::{self, is_like_only};
use super::error::Error;
use super::input::abridge;
use super::raw::RawSettings;
use super::table::{ANNOTATION_PREFIX, Setting};

/// A layer travels in one of the sidecar's variables, and Linux allows those 128 KiB.
pub const MAX_BYTES: usize = 100 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Layer {
    Chart,
    Namespace,
    Pod,
}

impl Layer {
    /// Where a user finds this layer's value of a setting.
    pub(super) fn place_of(self, key: &str) -> String {
        match self {
            Self::Chart => format!("the chart's injection.settings.{key}"),
            Self::Namespace => format!("the Namespace's annotation {ANNOTATION_PREFIX}{key}"),
            Self::Pod => format!("the annotation {ANNOTATION_PREFIX}{key}"),
        }
    }
}

pub type Values = BTreeMap<String, String>;

/// The layers that a relay can send. `None` where it has said nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layers {
    /// By the key of each setting.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chart: Option<Values>,
    /// By the name of each annotation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Values>,
}

impl Layers {
    pub fn update(&mut self, newer: Self) {
        self.chart = newer.chart.or(self.chart.take());
        self.namespace = newer.namespace.or(self.namespace.take());
    }
}

type Entries = BTreeMap<(Layer, &'static str), String>;

pub(super) struct Applied<T> {
    pub settings: T,
    /// The values of the first two layers that are in `settings`.
    pub accepted: Layers,
    /// What is wrong with each value that is not.
    pub ignored: Vec<String>,
}

/// Adds the layers to `raw`, as far as `check` accepts them. In place of a wrong value of the chart
/// or the Namespace, the last good one stays. A wrong allow-list that has none is an error.
pub(super) fn apply<T>(
    mut raw: RawSettings,
    of_pod: Values,
    check: impl Fn(RawSettings) -> Result<T, Error>,
) -> Result<Applied<T>, Error> {
    let relayed = raw.relayed.clone().unwrap_or_default();
    let takes_chart = raw.get("live-settings").is_some() && raw.get("watch-from").is_some();
    let copy = Layers {
        chart: takes_chart.then(|| raw.take_variables(Setting::is_live)),
        namespace: raw.optional("namespace-annotations", |text| {
            serde_json::from_str(text)
                .map_err(|_| "write a JSON object whose values are strings".into())
        })?,
    };
    let (mut latest, mut last_good) = (copy.clone(), copy);
    let is_first_try = relayed.last_good.namespace.is_none();
    latest.update(relayed.latest);
    last_good.update(relayed.last_good);

    let (mut ignored, raw) = (Vec::new(), raw.with_defaults());
    let mut wanted = entries(&latest, &of_pod, &mut ignored);
    let mut safe = entries(&last_good, &of_pod, &mut Vec::new());
    let is_proven = |layer| layer == Layer::Chart || layer == Layer::Namespace && !is_first_try;
    safe.retain(|&(layer, key), _| is_proven(layer) || key == "only");
    for (layer, _, why) in ignored.iter().filter(|(_, name, _)| is_like_only(name)) {
        if !is_proven(*layer) {
            return Err(Error(why.clone()));
        } else if let Some((key, list)) = safe.get_key_value(&(*layer, "only")) {
            wanted.entry(*key).or_insert_with(|| list.clone());
        }
    }

    let with = |entries: &Entries| {
        let mut raw = raw.clone();
        for (&(layer, key), value) in entries {
            raw.lay_over(layer, key, value)?;
        }
        check(raw)
    };
    let mut ignored = Vec::from_iter(ignored.into_iter().map(|(.., why)| why));
    let (settings, taken) = match with(&wanted) {
        Ok(settings) => (settings, wanted),
        Err(_) => approach(safe, &wanted, with, &mut ignored)?,
    };
    let layer = |wanted: Layer, prefix: &str| {
        let own = taken.iter().filter(|((layer, _), _)| *layer == wanted);
        Values::from_iter(own.map(|((_, key), value)| (format!("{prefix}{key}"), value.clone())))
    };
    let accepted = Layers {
        chart: takes_chart.then(|| layer(Layer::Chart, "")),
        namespace: Some(layer(Layer::Namespace, ANNOTATION_PREFIX)),
    };
    Ok(Applied {
        settings,
        accepted,
        ignored,
    })
}

/// `unknown` gets each annotation that is no setting, with its layer and what is wrong with it.
fn entries(
    layers: &Layers,
    of_pod: &Values,
    unknown: &mut Vec<(Layer, String, String)>,
) -> Entries {
    let mut entries = Entries::new();
    // The chart's other settings shape the pod, and so reach only new ones.
    for (key, value) in layers.chart.iter().flatten() {
        let setting = Setting::named(key).filter(|it| it.is_live());
        entries.extend(setting.map(|it| ((Layer::Chart, it.key), value.clone())));
    }
    let of_namespace = layers
        .namespace
        .iter()
        .flatten()
        .map(|it| (Layer::Namespace, it));
    for (layer, (name, value)) in of_namespace.chain(of_pod.iter().map(|it| (Layer::Pod, it))) {
        match annotations::setting(layer, name) {
            Ok(setting) => entries.extend(setting.map(|it| ((layer, it.key), value.clone()))),
            Err(why) => unknown.push((layer, name.clone(), why)),
        }
    }
    entries
}

/// Takes one change at a time. One may be right only beside another, so each is tried until no
/// more can be taken.
fn approach<T>(
    mut taken: Entries,
    wanted: &Entries,
    with: impl Fn(&Entries) -> Result<T, Error>,
    ignored: &mut Vec<String>,
) -> Result<(T, Entries), Error> {
    let mut settings = with(&taken)?;
    let mut pending = BTreeSet::from_iter(taken.keys().chain(wanted.keys()).copied());
    pending.retain(|key| taken.get(key) != wanted.get(key));
    loop {
        let (before, mut errors) = (pending.len(), Vec::new());
        pending.retain(|&key| {
            let mut next = taken.clone();
            next.remove(&key);
            next.extend(wanted.get(&key).map(|value| (key, value.clone())));
            let outcome = with(&next).map(|better| (settings, taken) = (better, next));
            outcome
                .map_err(|Error(why)| errors.push(blame(key, &why)))
                .is_err()
        });
        if pending.len() == before {
            ignored.extend(errors);
            return Ok((settings, taken));
        }
    }
}

/// A value can make another setting wrong, and the error then names only that one.
fn blame((layer, key): (Layer, &str), why: &str) -> String {
    let (origin, why) = (layer.place_of(key), abridge(why));
    match why.contains(&origin) {
        true => why,
        false => format!("with {origin}, {why}"),
    }
}
