//! The settings that make the rules, checked against each other.

use std::cell::RefCell;

use hickory_proto::rr::{Name, RecordType};

use super::error::Error;
use super::raw::RawSettings;
use super::{hosts_file, parse, zone_file};
use crate::dns::rules::search_path::SearchPath;
use crate::dns::rules::{Hosts, Layer, MAX_CHAIN, Rule, Rules, as_written};

const MAX_WARNINGS: usize = 20;

pub(super) struct Loaded {
    pub rules: Rules,
    pub zone_files: zone_file::ZoneFiles,
    /// A warning for each rule that cannot take effect.
    pub without_effect: Vec<String>,
}

pub(super) fn load(
    raw: &RawSettings,
    cluster_domain: &Name,
    search: &[Name],
) -> Result<Loaded, Error> {
    let mut rules = Rules::new(SearchPath::new(cluster_domain, search));
    rules.hidden_type = raw.optional("ip-family", parse::other_family)?;
    let reader = RefCell::new(zone_file::Reader::from_disk());
    let read = |text: &str| {
        let (origin, path) = parse::zone_file(text);
        reader.borrow_mut().read(origin, &path)
    };
    for zone in raw.list("zone-file", read)? {
        (rules.add_zone(zone)).map_err(|why| raw.refuse("zone-file", why))?;
    }

    let (layers, mut audits, mut lifting) = (raw.layers(), Vec::new(), Vec::new());
    for raw in &layers {
        let inherited = audits.last().copied().unwrap_or_default();
        audits.push(raw.optional("audit", parse::switch)?.unwrap_or(inherited));
    }
    for (at, raw) in layers.iter().enumerate() {
        // A later layer may enforce what it was given to try out, but not the other way round.
        let is_audited = !audits[at..].contains(&false);
        for (rule, pattern) in rules.add_layer(layer(raw, is_audited)?) {
            lifting.push(format!(
                "{pattern} in {} has no effect, since a later layer cannot make an exception to \
                 the `block` or `only` that it was given; change those, or remove it",
                raw.origin(rule.setting())
            ));
        }
    }

    refuse_endless_chains(raw, &rules)?;
    refuse_hiding_the_cluster(raw, &rules, cluster_domain)?;
    let refused = rules.without_effect().map(|(rule, pattern)| {
        let (key, by) = match rule {
            Rule::Only => ("only", "`block`, or an earlier `only`,"),
            rule => (rule.setting(), "`block`"),
        };
        format!("{pattern} in `{key}` has no effect, since {by} refuses it; remove one of the two")
    });
    let mut without_effect = Vec::from_iter(lifting.into_iter().chain(refused));
    without_effect.sort_unstable();
    without_effect.truncate(MAX_WARNINGS);
    Ok(Loaded {
        rules,
        zone_files: reader.into_inner().files,
        without_effect,
    })
}

fn layer(raw: &RawSettings, is_audited: bool) -> Result<Layer, Error> {
    let mut hosts = Hosts::default();
    for (pattern, address) in raw.list("host", parse::host)? {
        (hosts.add_address(pattern, address)).map_err(|why| raw.refuse("host", why))?;
    }
    if let Some(path) = raw.optional("hosts-file", parse::path)? {
        hosts_file::read(&path, &mut hosts).map_err(|why| raw.refuse("hosts-file", why))?;
    }
    for (pattern, target) in raw.list("alias", parse::alias)? {
        (hosts.add_alias(pattern, target)).map_err(|why| raw.refuse("alias", why))?;
    }
    let only = raw.list("only", parse::pattern)?;
    Ok(Layer {
        blocks: raw.list("block", parse::pattern)?,
        only: Some(only).filter(|only| !only.is_empty()),
        is_audited,
        hosts,
        routes: raw.list("route", |text| Ok(parse::route(text)?.0))?,
    })
}

fn refuse_endless_chains(raw: &RawSettings, rules: &Rules) -> Result<(), Error> {
    let Some(chain) = rules.endless_chain() else {
        return Ok(());
    };
    let key = match chain
        .iter()
        .any(|name| rules.final_rule(name, RecordType::CNAME) == Some(Rule::Alias))
    {
        true => "alias",
        false => "zone-file",
    };
    let fault = match chain.split_last() {
        Some((last, before)) if before.contains(last) => "the names form a loop".into(),
        _ => format!("a look-up follows at most {MAX_CHAIN} aliases"),
    };
    let chain = Vec::from_iter(chain.iter().map(as_written)).join(" -> ");
    Err(raw.refuse(
        key,
        format!("{fault}: {chain}; point one of them at a name that has an address"),
    ))
}

/// `--block local` is meant for mDNS, and would take every Service along.
fn refuse_hiding_the_cluster(raw: &RawSettings, rules: &Rules, domain: &Name) -> Result<(), Error> {
    let (key, fix) = match rules.hides(domain) {
        None => return Ok(()),
        Some(Rule::ZoneFile) => ("zone-file", "delegate that domain with an NS record"),
        Some(rule) => (rule.setting(), "choose a narrower suffix"),
    };
    let domain = as_written(domain);
    Err(raw.refuse(
        key,
        format!("it would hide the cluster's domain, {domain}; {fix}"),
    ))
}
