//! Reads the settings again when their files change, or a relay sends others.

use std::path::{Path, PathBuf};

use tracing::{info, warn};

use super::error::Error;
use super::layers::Layers;
use super::raw::RawSettings;
use super::relayed::Relayed;
use super::settings::Settings;
use super::table::{SETTINGS, Setting};
use super::{file, hosts_file, parse};
use crate::config::input::{self, ChangedFile};

pub struct Reloader {
    flags_and_variables: RawSettings,
    current: Settings,
    files: Vec<ChangedFile>,
    /// The files that were empty when `current` was read.
    blank: Vec<PathBuf>,
    /// What the state folder has, as far as this process has written it.
    saved: Option<Relayed>,
}

impl Reloader {
    pub fn new(flags_and_variables: RawSettings, current: Settings) -> Self {
        let files = paths(&current)
            .map(|path| ChangedFile::new(&path))
            .collect();
        let blank = paths(&current).filter(|path| is_blank(path)).collect();
        Self {
            flags_and_variables,
            current,
            files,
            blank,
            saved: None,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(ChangedFile::path)
    }

    /// The settings if they were read again, and whether any of those that reload has changed.
    /// `sent` is what a relay has sent since the last call.
    pub async fn poll(&mut self, sent: Layers) -> Option<(&Settings, bool)> {
        let relayed = self.current.raw.relayed.get_or_insert_default();
        let before = relayed.latest.clone();
        relayed.latest.update(sent);
        let has_news = relayed.latest != before;
        let mut changed = Vec::new();
        for file in &mut self.files {
            if file.changed().await {
                changed.push(file.path().to_owned());
            }
        }
        if changed.is_empty() && !has_news {
            return None;
        }
        let mut new = self
            .reread()
            .inspect_err(|error| {
                warn!(
                    why = error.0,
                    "cannot reload the settings; the previous ones stay in effect"
                )
            })
            .ok()?;
        for why in &new.ignored_annotations {
            if !self.current.ignored_annotations.contains(why) {
                warn!(why, "ignoring an annotation");
            }
        }
        for why in &new.zone_files.left_out {
            if !self.current.zone_files.left_out.contains(why) {
                warn!(why, "leaving records out");
            }
        }
        for why in new.without_effect() {
            if !self.current.without_effect().any(|known| known == why) {
                warn!(why, "ignoring a setting");
            }
        }
        let is_changed = |setting: &&Setting| {
            let [before, after] =
                [&self.current, &new].map(|it| it.raw.get(setting.key).map(|value| &value.items));
            before != after
        };
        let (reloading, needing_restart): (Vec<_>, Vec<_>) =
            (SETTINGS.iter().filter(is_changed)).partition(|setting| setting.reloads);
        for setting in needing_restart {
            warn!(
                setting = setting.key,
                "this change takes effect at the next start"
            );
        }
        if !paths(&new).eq(paths(&self.current)) {
            self.files = paths(&new).map(|path| ChangedFile::new(&path)).collect();
        }
        let names_differ = new.resolver.rules != self.current.resolver.rules;
        if !names_differ {
            // Share the DNS thread's copy, so that the zone files are in memory only once.
            new.resolver.rules = self.current.resolver.rules.clone();
        }
        // Names and routes also change with the files that a setting names.
        let differs = !reloading.is_empty()
            || names_differ
            || new.resolver.routes != self.current.resolver.routes;
        self.blank.retain(|path| is_blank(path));
        self.current = new;
        self.save();
        if differs {
            info!(files = ?changed, from_relay = has_news, "reloaded the settings");
        }
        Some((&self.current, differs))
    }

    fn save(&mut self) {
        let relayed = &self.current.raw.relayed;
        if let Some((dir, new)) = self.current.state_dir.as_ref().zip(relayed.as_ref())
            && new.latest != Layers::default()
            && *relayed != self.saved
        {
            match new.save(dir) {
                Ok(()) => self.saved = relayed.clone(),
                Err(error) => warn!(%error, "cannot save the relay's settings for the next start"),
            }
        }
    }

    fn reread(&self) -> Result<Settings, Error> {
        let new = Settings::new(self.flags_and_variables.with_relayed_of(&self.current.raw))?;
        new.require_upstream()?;
        // A file is empty for a moment when it is written in place.
        // The kubelet swaps a link instead, and a pod may well lose its last annotation.
        let annotations = new.raw.optional("annotations", parse::path)?;
        let emptied = paths(&new)
            .filter(|path| annotations.as_ref() != Some(path))
            .find(|path| is_blank(path) && !self.blank.contains(path));
        match emptied {
            Some(path) => Err(Error(format!(
                "{} is empty; to remove everything that was in it, leave a comment in it",
                path.display()
            ))),
            None => Ok(new),
        }
    }
}

fn paths(settings: &Settings) -> impl Iterator<Item = PathBuf> {
    let path = |key| settings.raw.optional(key, parse::path).ok().flatten();
    ["config", "annotations", "hosts-file", "upstream-ca"]
        .into_iter()
        .filter_map(path)
        .chain(settings.zone_files.paths.iter().cloned())
}

fn is_blank(path: &Path) -> bool {
    input::read(path, file::MAX_SIZE.max(hosts_file::MAX_SIZE))
        .is_ok_and(|text| text.trim().is_empty())
}
