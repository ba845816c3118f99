//! The options that an earlier `inject` was given, read back from the pod template that it made.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use clap::ValueEnum;
use serde_json::Value;

use super::options::{FROM_CONFIG_MAP, Options, Wiring, is_for_sidecars};
use super::outcome::Notes;
use super::resources::{LEAST_BYTES, Resource, Resources};
use super::sidecar;
use super::sizing::USUAL_MILLICORES;
use super::tree::{get, list, text};
use super::undo::{self, ANNOTATIONS, DNS_CONFIG, DNS_POLICY, SEARCHES, WIRING};
use super::workload::Workload;
use crate::config::{ANNOTATION_PREFIX, SETTINGS, Setting, parse};

/// The value of each option, by its long name.
pub(super) type Flags = BTreeMap<String, String>;

/// inject may choose these settings itself, as it does the resources. So the sidecar does not show
/// whether they were given, and the record has to.
const ALSO_CHOSEN: [&str; 3] = ["upstream", "prefer", "max-endpoints"];

/// Each option with the earlier ones that it takes the place of.
#[rustfmt::skip]
const REPLACES: [(&str, &[&str]); 5] = [
    // A list that follows an audit is meant to be enforced.
    ("only", &["audit"]),
    ("namespace", &["all-namespaces", "no-watch"]),
    ("all-namespaces", &["namespace", "no-watch"]),
    ("watch-from", &["no-watch"]),
    ("no-watch", &["watch-from", "namespace", "all-namespaces", "service", "authoritative"]),
];

pub(super) struct Earlier {
    flags: Flags,
    namespace: Option<String>,
    certificates: Option<String>,
    /// As `dns-config` found it.
    cluster_dns: Option<IpAddr>,
    /// Such a sidecar has no record of its options, and its image has no `ready --started`.
    has_probes: bool,
}

/// The options that [`Earlier::of`] could not tell from the sidecar.
pub(super) fn to_record(options: &Options) -> Flags {
    let settings = settings(options).filter(|(key, _)| ALSO_CHOSEN.contains(&key.as_str()));
    settings.chain(options.resources.flags()).collect()
}

impl Earlier {
    pub fn of(workload: &Workload, template: &Value) -> Option<Self> {
        let annotations = get(template, ANNOTATIONS);
        let wiring = annotations[WIRING].as_str()?;
        let container = sidecar::find(template)?;
        let original = undo::original(template);
        let has_probes = container["startupProbe"].is_object();

        let mut flags = Flags::new();
        for setting in SETTINGS.iter().filter(|it| is_for_sidecars(it.key)) {
            let value = sidecar::variable(container, &setting.variable());
            flags.extend(value.map(|value| (setting.key.into(), value)));
        }
        let first_upstream = flags.get("upstream").and_then(|all| all.split(',').next());
        let cluster_dns = first_upstream.and_then(|address| address.parse().ok());
        if has_probes {
            guess_record(&mut flags, container, annotations);
        } else {
            flags.retain(|key, _| !ALSO_CHOSEN.contains(&key.as_str()));
            let recorded = original[undo::GIVEN].as_object().into_iter().flatten();
            let recorded = recorded.filter(|(key, _)| {
                ALSO_CHOSEN.contains(&key.as_str())
                    || key.starts_with("cpu-")
                    || key.starts_with("memory-")
            });
            flags.extend(recorded.filter_map(|(key, it)| Some((key.clone(), it.as_str()?.into()))));
        }
        let is_default = |image: &str| match has_probes {
            true => image.starts_with("podnamed:"),
            false => image == sidecar::DEFAULT_IMAGE,
        };
        let image = text(container, "/image").filter(|image| !is_default(image));
        let search = added_searches(template, &original).join(",");
        flags.extend(others(
            Some(wiring),
            image,
            sidecar::config_map(template),
            &search,
        ));
        Some(Self {
            // A tool such as Kustomize may have moved the workload since.
            namespace: undo::added_namespace(template)
                .filter(|it| workload.key.namespace.as_ref() == Some(it)),
            certificates: annotations[sidecar::CERTIFICATES].as_str().map(Into::into),
            cluster_dns: cluster_dns
                .filter(|_| !flags.contains_key("upstream") && !original[DNS_POLICY].is_null()),
            flags,
            has_probes,
        })
    }

    /// `given`, and each earlier option that it leaves out. The notes say which is which.
    pub fn complete(
        self,
        given: &Options,
        workload: &Workload,
        notes: &mut Notes,
    ) -> Result<Options, String> {
        let new = flags(given);
        let is_replaced = |key: &str| {
            let is_on = |option| {
                new.get(option)
                    .is_some_and(|it| parse::switch(it) != Ok(false))
            };
            (REPLACES.iter()).any(|(option, older)| is_on(*option) && older.contains(&key))
        };
        let mut kept = self.flags.clone();
        kept.retain(|key, _| !new.contains_key(key) && !is_replaced(key));
        if self.has_probes && kept.contains_key("image") {
            return Err(
                "its sidecar's image is older than this inject, and cannot start without \
                        probes; name the new one with --image"
                    .into(),
            );
        }
        describe(workload, &self.flags, &kept, &new, notes);

        let find = |key: &str| kept.get(key).map(String::as_str);
        let afresh =
            |why| format!("{why}; to forget the earlier options, run `inject --remove` first");
        let wiring = find("wiring").map_or(Ok(given.wiring), |it| Wiring::from_str(it, false));
        let searches = find("search").map(|all| all.split(',').map(Into::into).collect());
        Ok(Options {
            wiring: wiring.map_err(afresh)?,
            image: given.image.clone().or(find("image").map(Into::into)),
            resources: given
                .resources
                .or(Resources::parse("--", find).map_err(afresh)?),
            default_namespace: given.default_namespace.clone().or(self.namespace),
            config_map: (given.config_map.clone()).or(find("config-map").map(Into::into)),
            certificates: given.certificates.clone().or(self.certificates),
            search: searches.unwrap_or_else(|| given.search.clone()),
            cluster_dns: self.cluster_dns.or(given.cluster_dns),
            ..with_settings(given, &kept).map_err(afresh)?
        })
    }
}

/// Checks the given and the kept settings together.
fn with_settings(given: &Options, kept: &Flags) -> Result<Options, String> {
    let (mut raw, mut files, mut keeps_any) = (given.raw.clone(), Vec::new(), false);
    raw.take("resolv-conf");
    for setting in SETTINGS.iter().filter(|it| is_for_sidecars(it.key)) {
        let value = kept.get(setting.key).map(String::as_str);
        keeps_any |= value.is_some();
        if FROM_CONFIG_MAP.contains(&setting.key) {
            let paths = value.or(given.variable(&setting.variable()));
            files.extend(paths.map(|paths| (setting.variable(), paths.to_owned())));
        } else if let Some(value) = value {
            let items = value.split(',');
            raw.set_if_absent(
                setting.key,
                items.map(Into::into).collect(),
                "the earlier inject",
            );
        }
    }
    if !keeps_any {
        return Ok(given.clone());
    }
    let mut options = Options::new(&raw, given.wiring).map_err(|error| error.0)?;
    options.variables.extend(files);
    Ok(options)
}

fn flags(options: &Options) -> Flags {
    let wiring = Some(options.wiring.as_str()).filter(|_| !options.has_default_wiring);
    let (image, config_map) = (options.image.as_deref(), options.config_map.as_deref());
    (settings(options).chain(options.resources.flags()))
        .chain(others(wiring, image, config_map, &options.search.join(",")))
        .collect()
}

fn settings(options: &Options) -> impl Iterator<Item = (String, String)> {
    let given = |it: &Setting| Some((it.key.into(), options.variable(&it.variable())?.into()));
    SETTINGS.iter().filter_map(given)
}

fn others(
    wiring: Option<&str>,
    image: Option<&str>,
    config_map: Option<&str>,
    search: &str,
) -> Flags {
    let search = Some(search).filter(|it| !it.is_empty());
    let all = ["wiring", "image", "config-map", "search"].into_iter();
    (all.zip([wiring, image, config_map, search]))
        .filter_map(|(key, value)| Some((key.into(), value?.into())))
        .collect()
}

fn added_searches<'a>(template: &'a Value, original: &Value) -> Vec<&'a str> {
    if original[DNS_CONFIG].is_null() {
        return Vec::new();
    }
    let own = list(&original[DNS_CONFIG], "/0/searches").iter();
    let own = HashSet::<&str>::from_iter(own.filter_map(Value::as_str));
    let clusters = if original[DNS_POLICY].is_null() { 0 } else { 3 };
    let added = list(template, SEARCHES).iter().skip(clusters);
    added
        .filter_map(Value::as_str)
        .filter(|it| !own.contains(it))
        .collect()
}

/// Without a record, what differs from the fixed defaults of such sidecars was given.
fn guess_record(flags: &mut Flags, container: &Value, annotations: &Value) {
    flags.retain(|key, it| key != "max-endpoints" || it.parse() != Ok(sidecar::MAX_ENDPOINTS));
    let endpoints = flags.get("max-endpoints").and_then(|it| it.parse().ok());
    let cache = (flags.get("cache-size").map(String::as_str))
        .or(Setting::named("cache-size").and_then(|it| it.default));
    let cache = cache.and_then(|it| usize::try_from(parse::size(it).ok()?).ok());
    let needed = sidecar::needed_memory(endpoints, cache.unwrap_or(0));
    for (resource, side, default) in [
        (Resource::Cpu, "request", USUAL_MILLICORES),
        (Resource::Cpu, "limit", 0),
        (Resource::Memory, "request", LEAST_BYTES),
        (Resource::Memory, "limit", needed),
    ] {
        let key = format!("{}-{side}", resource.name());
        if let Some(amount) = resource.among(&container["resources"][format!("{side}s")])
            && amount != default
            && annotations[format!("{ANNOTATION_PREFIX}{key}")].is_null()
        {
            flags.insert(key, resource.write(amount));
        }
    }
}

fn describe(workload: &Workload, old: &Flags, kept: &Flags, new: &Flags, notes: &mut Notes) {
    let mut say = |what: String| notes.add(format!("{workload} {}", what.escape_debug()));
    if !kept.is_empty() {
        let kept = Vec::from_iter(kept.iter().map(|(key, value)| format!("--{key}={value}")));
        say(format!("keeps {}", kept.join(" ")));
    }
    for (key, value) in new {
        match old.get(key) {
            None => say(format!("gains --{key}={value}")),
            Some(old) if old != value => say(format!("changes --{key} from {old} to {value}")),
            Some(_) => {}
        }
    }
    for (key, value) in old {
        if !kept.contains_key(key) && !new.contains_key(key) {
            say(format!("loses --{key}={value}"));
        }
    }
}
