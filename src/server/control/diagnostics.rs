//! What the server can tell doctor about itself.

use std::cell::RefCell;
use std::rc::Rc;
use std::{env, fs};

use hickory_proto::rr::{Name, RecordType};

use super::protocol::{Explanation, Status, Watch};
use crate::cluster::Publisher;
use crate::config::{RawSettings, SETTINGS, Setting, Settings};
use crate::dns::rules::{Rule, as_written};

pub struct Diagnostics {
    flags_and_variables: RawSettings,
    at_start: RawSettings,
    /// As last read without an error.
    latest: RefCell<Settings>,
    publisher: Rc<Publisher>,
}

impl Diagnostics {
    pub fn new(
        flags_and_variables: RawSettings,
        settings: &Settings,
        publisher: Rc<Publisher>,
    ) -> Self {
        Self {
            flags_and_variables,
            at_start: settings.raw.clone(),
            latest: settings.clone().into(),
            publisher,
        }
    }

    pub fn note_reload(&self, settings: &Settings) {
        self.latest.replace(settings.clone());
    }

    /// Reads the files again, to see what the next start would make of them.
    pub(super) fn status(&self) -> Status {
        let latest = self.latest.borrow();
        let next = Settings::new(self.flags_and_variables.with_relayed_of(&latest.raw));
        let next = next.and_then(|next| next.require_upstream().map(|()| next));
        let newest = next.as_ref().unwrap_or(&latest);
        let items = RawSettings::in_all_layers;
        let in_effect = |Setting { key, reloads, .. }: &Setting| match reloads {
            true => items(&latest.raw, key),
            false => items(&self.at_start, key),
        };
        let awaits_restart =
            |it: &&Setting| !it.reloads && in_effect(it) != items(&newest.raw, it.key);
        let choices = |raw: &RawSettings, reloads: bool| {
            let choices = raw.choices().into_iter();
            choices.filter_map(move |(it, line)| (it.reloads == reloads).then_some(line))
        };
        let zone = self.publisher.zone.read();
        Status {
            origins: (choices(&latest.raw, true).chain(choices(&self.at_start, false))).collect(),
            process: std::process::id(),
            folder: (env::current_dir().ok()).and_then(|it| it.to_str().map(String::from)),
            settings: (SETTINGS.iter())
                .filter_map(|it| Some((it.key.into(), in_effect(it)?)))
                .collect(),
            kubeconfig: env::var("KUBECONFIG").ok(),
            ignored_annotations: newest.ignored_annotations.clone(),
            rules_without_effect: latest.rules_without_effect.clone(),
            awaiting_restart: (SETTINGS.iter().filter(awaits_restart))
                .map(|it| it.key.into())
                .collect(),
            settings_error: next.as_ref().err().map(ToString::to_string),
            topology_zone: zone.own_zone().map(String::from),
            watch: Watch {
                is_up: self.publisher.metrics.is_watch_up(),
                last_error: self.publisher.last_error.borrow().clone(),
                relay: self.publisher.relay_state.get(),
                services: zone.services().len(),
                endpoints: zone.endpoint_count(),
                services_dropped: zone.dropped_count(),
            },
        }
    }

    pub(super) fn explain(&self, name: &Name, wanted: RecordType) -> Explanation {
        let rules = &self.latest.borrow().resolver.rules;
        if (rules.stop(name, Some(wanted), 0)).is_some_and(|stop| stop.rule == Rule::Only) {
            let (rule, leads_to) = (Rule::Only, None);
            return Explanation::Rule { rule, leads_to };
        }
        if let Some(rule) = rules.final_rule(name, wanted) {
            let end = rules.end_of_aliases(name);
            let leads_to = (end != *name).then(|| as_written(&end));
            return Explanation::Rule { rule, leads_to };
        }
        let hostname = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
        Explanation::Zone(self.publisher.zone.read().reason(name, hostname.trim()))
    }
}
