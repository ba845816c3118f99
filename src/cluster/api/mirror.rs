//! A watched copy of objects from which no records are made: Namespaces, LimitRanges, or one
//! ConfigMap. Nothing that needs them has to wait for the API server.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use kube::Client;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Notify;
use tracing::{info, warn};

use super::Failure;
use super::encoding::Encoding;
use super::requests::Feed;
use crate::cluster::backoff::Backoff;
use crate::cluster::metrics::ClusterMetrics;
use crate::config::ANNOTATION_PREFIX;
use crate::config::layers::{self, Values};
use crate::dns::zone::Id;

/// Each watch is followed by a new list.
const WATCH_TIME: Duration = Duration::from_secs(600);
const HEALTHY_AFTER: Duration = Duration::from_secs(2);
/// An ordinary one takes 300 bytes. A namespace's are parsed for each of its pods.
const MAX_LIMIT_RANGE_BYTES: usize = 32 << 10;
const MAX_BYTES: usize = 16 << 20;
const BYTES_PER_ENTRY: usize = 128;

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    /// Their annotations `podnamed/…` are kept. Each is filed under its name, as its own namespace.
    Namespaces,
    /// The JSON of their `spec` is kept, under that key.
    LimitRanges,
    /// Its `data` is kept.
    ConfigMap(Id),
}

/// What is kept of each object. `None` if that would be too large.
pub type Objects = BTreeMap<Id, Option<Rc<Values>>>;

pub struct Mirror {
    subject: Subject,
    store: RefCell<Store>,
    /// `None` until the first list has come in, or has failed.
    is_up: Cell<Option<bool>>,
    is_known: Cell<bool>,
    changed: Notify,
}

#[derive(Default)]
struct Store {
    objects: Objects,
    bytes: usize,
}

#[derive(Deserialize)]
struct Object<'a> {
    metadata: Metadata,
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
    data: Option<Values>,
}

#[derive(Deserialize)]
struct Metadata {
    namespace: Option<String>,
    name: String,
    annotations: Option<Values>,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Mirror {
    pub fn of(subject: Subject) -> Self {
        Self {
            subject,
            store: RefCell::default(),
            is_up: Cell::new(None),
            is_known: Cell::new(false),
            changed: Notify::new(),
        }
    }

    /// The last known ones stay while the API server is out of reach.
    pub fn objects(&self) -> Ref<'_, Objects> {
        Ref::map(self.store.borrow(), |store| &store.objects)
    }

    pub fn is_up(&self) -> bool {
        self.is_up.get() == Some(true)
    }

    pub fn has_tried(&self) -> bool {
        self.is_up.get().is_some()
    }

    /// Whether they have been listed, or podnamed may not list them.
    pub fn is_known(&self) -> bool {
        self.is_known.get()
    }

    /// Ends at the first change after this call.
    pub fn changed(&self) -> impl Future<Output = ()> {
        self.changed.notified()
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        while !holds(self) {
            self.changed().await;
        }
    }

    pub async fn follow(&self, client: &Client, metrics: &ClusterMetrics) {
        let (watch, mut backoff) = (metrics.add_watch(), Backoff::FRESH);
        loop {
            let (began, mut retry_after) = (Instant::now(), Duration::ZERO);
            match self.list_and_watch(client, metrics, watch).await {
                Ok(()) if began.elapsed() < HEALTHY_AFTER => {}
                Ok(()) => backoff = Backoff::FRESH,
                Err(error) => {
                    retry_after = error.retry_after();
                    self.is_known.update(|it| it || error.is_forbidden());
                    let was_up = metrics.set_watch_up(watch, false);
                    if !self.has_tried() || was_up {
                        let kind = self.subject.plural();
                        warn!(%error, "cannot watch the {kind}; going by the last known ones");
                    }
                    self.set_up(false);
                }
            }
            tokio::time::sleep(backoff.next(retry_after, &mut rand::rng())).await;
        }
    }

    fn set_up(&self, is_up: bool) {
        self.is_up.set(Some(is_up));
        self.changed.notify_waiters();
    }

    async fn list_and_watch(
        &self,
        client: &Client,
        metrics: &ClusterMetrics,
        watch: usize,
    ) -> Result<(), Failure> {
        let (feed, mut listed) = (self.subject.feed(), Store::default());
        let add = |item: &RawValue| {
            let (id, values) = self.read(item)?;
            listed.insert(id, values, &self.subject, metrics);
            Ok(())
        };
        let version = feed.list(client, add).await?;
        self.store.replace(listed);
        self.is_known.set(true);
        self.set_up(true);
        let events = feed.watch(client, &version, WATCH_TIME, Encoding::Json);
        let mut events = events.await?;
        if !metrics.set_watch_up(watch, true) {
            info!("watching the {}", self.subject.plural());
        }
        let apply = |_, line: &[u8]| {
            let Event { r#type, object } = serde_json::from_slice(line)?;
            match r#type {
                "BOOKMARK" => return Ok(()),
                "ERROR" => return Err(Failure::ErrorEvent(serde_json::from_str(object.get())?)),
                _ => {}
            }
            let ((id, values), mut store) = (self.read(object)?, self.store.borrow_mut());
            match r#type {
                "DELETED" => store.remove(&id),
                _ => store.insert(id, values, &self.subject, metrics),
            }
            self.changed.notify_waiters();
            Ok(())
        };
        loop {
            metrics.heard_from_source(watch);
            if !events.read(apply).await? {
                return Ok(());
            }
        }
    }

    /// What has not changed keeps its address, so that a relay does not send it again.
    fn read(&self, json: &RawValue) -> Result<(Id, Rc<Values>), Failure> {
        let Object {
            metadata,
            spec,
            data,
        } = serde_json::from_str(json.get())?;
        let name = &metadata.name;
        let id = Id::new(metadata.namespace.as_ref().unwrap_or(name), name);
        let values = match self.subject {
            Subject::Namespaces => (metadata.annotations.into_iter().flatten())
                .filter(|(name, _)| name.starts_with(ANNOTATION_PREFIX))
                .collect(),
            Subject::LimitRanges => {
                Values::from_iter(spec.map(|it| ("spec".into(), it.get().into())))
            }
            Subject::ConfigMap(_) => data.unwrap_or_default(),
        };
        let old = self.objects().get(&id).cloned().flatten();
        let same = old.filter(|old| **old == values);
        Ok((id, same.unwrap_or_else(|| values.into())))
    }
}

impl Subject {
    fn plural(&self) -> &'static str {
        match self {
            Self::Namespaces => "Namespaces",
            Self::LimitRanges => "LimitRanges",
            Self::ConfigMap(_) => "ConfigMaps",
        }
    }

    fn feed(&self) -> Feed<()> {
        let plural = self.plural().to_lowercase();
        match self {
            Self::ConfigMap(id) => {
                let path = format!("/api/v1/namespaces/{}/{plural}", id.namespace());
                Feed::at(path, Some(id.name()))
            }
            _ => Feed::at(format!("/api/v1/{plural}"), None),
        }
    }
}

impl Store {
    fn remove(&mut self, id: &Id) {
        if let Some(old) = self.objects.remove(id) {
            self.bytes -= size(&old);
        }
    }

    fn insert(&mut self, id: Id, values: Rc<Values>, of: &Subject, metrics: &ClusterMetrics) {
        self.remove(&id);
        let (mut kept, most) = match of {
            Subject::LimitRanges => (Some(values), MAX_LIMIT_RANGE_BYTES),
            Subject::Namespaces | Subject::ConfigMap(_) => (Some(values), layers::MAX_BYTES),
        };
        let others: usize =
            (in_namespace(&self.objects, id.namespace()).map(|(_, it)| size(it))).sum();
        // The names have more room, so that large objects cannot hide that another exists.
        let is_empty = size(&kept) == BYTES_PER_ENTRY;
        if !is_empty && (others + size(&kept) > most || self.bytes + size(&kept) > MAX_BYTES) {
            let kind = of.plural();
            warn!(object = %id, most_bytes = most, "ignoring one of the {kind}, since they are too many or too large");
            metrics.dropped(
                match of {
                    Subject::LimitRanges => "limit_ranges",
                    Subject::Namespaces | Subject::ConfigMap(_) => "settings",
                },
                1,
            );
            kept = None;
        }
        if others <= most && self.bytes + size(&kept) <= 2 * MAX_BYTES {
            self.bytes += size(&kept);
            self.objects.insert(id, kept);
        }
    }
}

pub fn in_namespace<'a>(
    objects: &'a Objects,
    namespace: &str,
) -> impl Iterator<Item = (&'a Id, &'a Option<Rc<Values>>)> {
    (objects.range(Id::new(namespace, "")..)).take_while(move |(id, _)| id.namespace() == namespace)
}

/// A layer of settings travels as JSON, so that is what counts.
fn size(kept: &Option<Rc<Values>>) -> usize {
    let entries = kept.iter().flat_map(|values| values.iter());
    let bytes = entries.map(|entry| BYTES_PER_ENTRY + serde_json::json!(entry).to_string().len());
    BYTES_PER_ENTRY + bytes.sum::<usize>()
}
