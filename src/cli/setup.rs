//! What `serve`, `records` and `check` all begin with.

use std::sync::Arc;

use clap::ArgMatches;
use tracing::warn;

use super::Error;
use crate::config::{RawSettings, Settings};
use crate::server::logging::{self, Logger};
use crate::server::metrics::Metrics;

pub(super) struct Setup {
    /// Flags and variables alone.
    pub raw: RawSettings,
    pub settings: Settings,
    pub metrics: Arc<Metrics>,
    _logger: Logger,
}

impl Setup {
    pub fn new(matches: &ArgMatches) -> Result<Self, Error> {
        let raw = RawSettings::from_process(matches)?;
        let settings = Settings::new(raw.clone())?;
        Self::with(raw, settings)
    }

    /// Starts the logger, and with it a thread.
    pub fn with(raw: RawSettings, settings: Settings) -> Result<Self, Error> {
        let metrics = Arc::new(Metrics::default());
        let _logger = logging::start(logging::levels()?, settings.log_json, metrics.clone())?;
        for variable in &raw.unknown_variables {
            warn!(variable, "ignoring a variable that is not a setting");
        }
        for why in &settings.ignored_annotations {
            warn!(why, "ignoring an annotation");
        }
        (metrics.ignored_annotations).set(settings.ignored_annotations.len() as i64);
        for why in &settings.zone_files.left_out {
            warn!(why, "leaving records out");
        }
        for why in settings.without_effect() {
            warn!(why, "ignoring a setting");
        }
        Ok(Self {
            raw,
            settings,
            metrics,
            _logger,
        })
    }
}
