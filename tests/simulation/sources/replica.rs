//! A replica of the shared tier: the watch's decisions, a catalog and a hub, with the model's API
//! server where `cluster::watch` has HTTP.

use std::sync::Arc;
use std::time::Instant;

use rand::rngs::StdRng;

use super::api_server::{ApiServer, FEEDS};
use crate::fixtures::settings_with;
use podnamed::cluster::api::Failure;
use podnamed::cluster::api::progress::{Progress, Step, UP_AFTER};
use podnamed::cluster::catalog::{Catalog, Event};
use podnamed::dns::zone::Scope;
use podnamed::server::metrics::Metrics;
use podnamed::server::relay::hub::Hub;

pub(super) struct Replica {
    pub catalog: Catalog,
    pub hub: Hub,
    /// Until then its watches are open, and bring nothing.
    pub lags_until: Instant,
    progress: Progress,
    paused_until: Instant,
    /// When the watches were opened, and when the API server will end them.
    watches: Option<(Instant, Instant)>,
}

impl Replica {
    pub fn new(now: Instant) -> Self {
        let (settings, metrics) = (
            settings_with(&[("RELAY", "127.0.0.1")]),
            Arc::new(Metrics::default()),
        );
        Self {
            catalog: Catalog::new(&settings, &[Scope::All], metrics.cluster.clone(), now),
            hub: Hub::new(4 << 20, 100, metrics),
            lags_until: now,
            progress: Progress::START,
            paused_until: now,
            watches: None,
        }
    }

    pub fn run(&mut self, api: &mut ApiServer, now: Instant, random: &mut StdRng) {
        if now >= self.paused_until
            && let Err(failure) = self.take_step(api, now, random)
        {
            self.watches = None;
            self.paused_until = now + self.progress.failed(&failure, now, random);
        }
        if let Some(versions) = self.progress.versions() {
            self.catalog
                .handle(Event::VersionsReached(Scope::All, versions), now);
        }
        self.catalog
            .handle(Event::UpToDate(Scope::All, self.progress.up_to_date), now);
        self.catalog.handle_time(now);
        let news = self.catalog.take_recent_changes();
        self.hub.catch_up(news, &self.catalog, now);
    }

    fn take_step(
        &mut self,
        api: &mut ApiServer,
        now: Instant,
        random: &mut StdRng,
    ) -> Result<(), Failure> {
        match (self.progress.step, self.watches) {
            (Step::List { .. }, _) => self.list(api, now),
            (Step::Watch { resumed }, None) => {
                (0..FEEDS.len()).try_for_each(|feed| api.watch(self.version(feed), now))?;
                self.progress.opened(now);
                if now < api.empty_watches_until {
                    return self.progress.closed(now);
                }
                self.watches = Some((now, now + Progress::watch_duration(random)));
                if resumed {
                    self.check(api, now)
                } else {
                    Ok(())
                }
            }
            (Step::Watch { .. }, Some((opened, ends))) => {
                if now < api.down_until {
                    return Err(Failure::Network("reset".into()));
                } else if now >= ends || now < api.empty_watches_until {
                    self.watches = None;
                    return self.progress.closed(now);
                } else if now >= opened + UP_AFTER {
                    self.progress.confirmed(now);
                }
                for feed in (0..FEEDS.len()).filter(|_| now >= self.lags_until) {
                    for (version, update) in api.events(feed, self.version(feed)) {
                        self.progress.advanced(feed, &version.to_string());
                        self.catalog.change(vec![update])?;
                    }
                }
                Ok(())
            }
        }
    }

    fn list(&mut self, api: &mut ApiServer, now: Instant) -> Result<(), Failure> {
        let mut listed = self.catalog.store().for_relist(&Scope::All);
        for feed in 0..FEEDS.len() {
            let updates = api.list(feed, self.progress.freshness(feed), now)?;
            updates.into_iter().try_for_each(|it| listed.apply(it))?;
        }
        self.catalog
            .handle(Event::Snapshot(Scope::All, listed), now);
        self.progress
            .listed(vec![api.version().to_string(); FEEDS.len()], now);
        self.check(api, now)
    }

    fn check(&mut self, api: &mut ApiServer, now: Instant) -> Result<(), Failure> {
        api.request(now)?;
        self.catalog.handle(
            Event::EtcdVersionChecked(Scope::All, now, api.version() as u64),
            now,
        );
        Progress::check(self.progress.highest_version(), &api.version().to_string())
    }

    fn version(&self, feed: usize) -> usize {
        self.progress.version(feed).parse().unwrap()
    }
}
