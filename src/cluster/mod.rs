//! Where the zone's objects come from: the API server, a file, or the demo.

mod access;
pub(crate) mod api;
mod backoff;
pub(crate) mod export;
pub(crate) mod file;
mod list;
pub(crate) mod objects;
mod publisher;
pub(crate) mod role;
mod saver;
mod schema;
mod standing;
mod state;
pub(crate) mod store;
mod watch;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{spawn_blocking, spawn_local};
use tracing::{info, warn};

pub(crate) use access::{Access, causes};
pub(crate) use objects::Resource;
pub(crate) use publisher::Publisher;
pub(crate) use saver::Saver;

use self::api::{Failure, Feed};
use self::standing::Trust;
use self::state::StateFile;
use self::store::Store;
use self::watch::Watcher;
use crate::config::{self, Selection, Settings, Source};
use crate::input::ChangedFile;
use crate::metrics::Metrics;
use crate::zone::{Scope, Standing};

pub(crate) const DEMO: &str = include_str!("demo.yaml");

/// A source that has been checked, and the zone that it fills.
pub(crate) struct Cluster {
    pub publisher: Rc<Publisher>,
    pub selection: Selection,
    /// `None` unless the source is an API server.
    pub access: Option<Access>,
    file: Option<ChangedFile>,
    max_endpoints: usize,
}

impl Cluster {
    /// Reads the credentials or the objects. Nothing is sent.
    pub async fn open(settings: &Settings, metrics: Arc<Metrics>) -> Result<Self, config::Error> {
        let max_endpoints = settings.max_endpoints;
        let mut selection = settings.selection.or(Scope::All);
        let (mut access, mut file) = (None, None);
        let objects = match &settings.source {
            Source::File(path) => {
                file = Some(ChangedFile::current(path));
                Some(file::read(path, &selection, max_endpoints))
            }
            Source::Demo => Some(file::parse(DEMO, &selection, max_endpoints)),
            Source::Nothing => {
                selection.scopes.clear();
                None
            }
            Source::Cluster { kubeconfig } => {
                let access = access.insert(Access::new(kubeconfig.as_deref()).await?);
                selection = settings.selection.or(default_scope(access, settings)?);
                None
            }
        };
        let publisher = Rc::new(Publisher::new(
            &settings.rules,
            &selection.scopes,
            max_endpoints,
            metrics,
        ));
        if let Some(objects) = objects {
            publisher.replace(
                &Scope::All,
                objects.map_err(|why| settings.given.refuse("objects", why))?,
            );
            for scope in &selection.scopes {
                publisher.set_standing(scope, Standing::Current);
                publisher.stop_waiting_for(scope);
            }
        }
        Ok(Self {
            publisher,
            selection,
            access,
            file,
            max_endpoints,
        })
    }

    /// Lists a cluster once.
    pub async fn list(&self) -> Result<(), (&Scope, Failure)> {
        let Some(access) = &self.access else {
            return Ok(());
        };
        for scope in &self.selection.scopes {
            let feeds = Feed::all(scope, &self.selection.services);
            list::list(&access.client, scope, &feeds, &self.publisher)
                .await
                .map_err(|failure| (scope, failure))?;
            self.publisher.set_standing(scope, Standing::Current);
        }
        Ok(())
    }

    /// Starts the tasks that keep a cluster's records current.
    pub fn watch(&self, settings: &Settings) -> Option<Saver> {
        let access = self.access.as_ref()?;
        let state = (settings.state_dir.as_ref())
            .map(|dir| StateFile::new(dir, &access.server, &self.selection));
        let age = state.as_ref().and_then(|state| self.restore(state));
        let trusted_for = age.and_then(|age| settings.max_stale.checked_sub(age));
        let mut watches = Vec::new();
        for scope in &self.selection.scopes {
            if trusted_for.is_some() {
                self.publisher.set_standing(scope, Standing::Doubted);
            }
            let (up, watched) = tokio::sync::watch::channel(None);
            let watcher = Watcher {
                access: access.clone(),
                scope: scope.clone(),
                feeds: Feed::all(scope, &self.selection.services),
                publisher: self.publisher.clone(),
                up,
                number: self.publisher.metrics.add_watch(),
            };
            let trust = Trust {
                publisher: self.publisher.clone(),
                scope: scope.clone(),
                sync_timeout: settings.sync_timeout,
                max_stale: settings.max_stale,
            };
            spawn_local(watcher.run());
            spawn_local(trust.follow(watched.clone(), trusted_for));
            watches.push(watched);
        }
        Some(Saver::spawn(state?, self.publisher.clone(), watches))
    }

    /// Returns the age of what it restored.
    fn restore(&self, state: &StateFile) -> Option<Duration> {
        let (objects, age) = state
            .load(&self.selection, self.max_endpoints)
            .inspect_err(
                |why| warn!(file = %state.path.display(), why = why.0, "ignoring the state file"),
            )
            .ok()??;
        self.publisher.replace(&Scope::All, objects);
        info!(file = %state.path.display(), age_seconds = age.as_secs(), "restored the last known objects");
        Some(age)
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// Reads the objects file again if it has changed.
    pub async fn poll_file(&mut self) {
        let Some(file) = &mut self.file else { return };
        if !file.changed().await {
            return;
        }
        let path = PathBuf::from(file.path());
        let (selection, max_endpoints) = (self.selection.clone(), self.max_endpoints);
        let read = spawn_blocking(move || file::read(&path, &selection, max_endpoints)).await;
        let read: Result<Store, _> =
            read.unwrap_or_else(|error| Err(crate::input::Error(error.to_string())));
        match read {
            Ok(objects) => {
                self.publisher.replace(&Scope::All, objects);
                info!(file = %file.path().display(), "reloaded the objects");
            }
            Err(why) => {
                warn!(file = %file.path().display(), why = why.0, "the objects stay as they were")
            }
        }
    }
}

fn default_scope(access: &Access, settings: &Settings) -> Result<Scope, config::Error> {
    let namespace = access.namespace.trim();
    match crate::zone::is_label(namespace) || !settings.selection.scopes.is_empty() {
        true => Ok(Scope::Namespace(namespace.into())),
        false => Err(config::Error(format!(
            "the kubeconfig's namespace {namespace:?} is not valid; pass --namespace"
        ))),
    }
}
