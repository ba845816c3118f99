//! The last known objects on disk, for a start during an outage.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};

use super::export;
use crate::cluster::api::framing::{Garbled, JsonList};
use crate::cluster::catalog::scope_state::Versions;
use crate::cluster::catalog::store::Store;
use crate::cluster::catalog::sync::UpToDate;
use crate::cluster::catalog::{Catalog, Event};
use crate::cluster::objects::Update;
use crate::config::Selection;
use crate::config::input::{self, Error};
use crate::dns::zone::{Coverage, Id, Scope};

const FILE_NAME: &str = "objects.json";
/// Raise this with any change that an older file would be misread under, and keep reading those.
const FORMAT: u32 = 1;

/// Whose objects a file holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Provenance {
    format: u32,
    server: String,
    namespaces: Vec<String>,
    services: Vec<String>,
}

#[derive(Deserialize)]
struct Head {
    podnamed: Provenance,
    #[serde(default)]
    relayed: Relayed,
}

/// What a relay has said beside the objects.
#[derive(Default, Serialize, Deserialize)]
struct Relayed {
    zone: Option<Box<str>>,
    subscriptions: Vec<(Id, Coverage, Versions)>,
}

/// What is written.
pub struct Contents {
    objects: Vec<Update>,
    relayed: Option<Relayed>,
}

/// What has been read.
pub struct Saved {
    objects: Store,
    relayed: Relayed,
    pub age: Duration,
}

impl Contents {
    pub fn of(catalog: &Catalog) -> Self {
        let subscriptions = catalog.scopes().iter().filter_map(|(scope, it)| {
            Some((scope.service()?.clone(), it.coverage?, it.versions?.0))
        });
        let zone = catalog.zone.read();
        Self {
            objects: catalog.store().snapshot(),
            relayed: zone.settings.on_demand.then(|| Relayed {
                zone: zone.own_zone().map(Box::from),
                subscriptions: subscriptions.collect(),
            }),
        }
    }
}

impl Saved {
    pub fn restore(self, catalog: &mut Catalog, now: Instant) {
        let written = now.checked_sub(self.age);
        catalog.handle(Event::Snapshot(Scope::All, self.objects), now);
        if let Some(zone) = self.relayed.zone {
            catalog.handle(Event::OwnZoneReported(zone), now);
        }
        let mut scopes = Vec::from_iter(catalog.scopes().keys().cloned());
        if catalog.zone.read().settings.on_demand {
            scopes.clear();
            for (service, coverage, versions) in self.relayed.subscriptions {
                let scope = Scope::Service(service.clone());
                catalog.handle(Event::Opened(scope.clone()), now);
                catalog.handle(Event::CoverageReported(service, coverage), now);
                catalog.handle(
                    Event::VersionsReached(scope.clone(), versions),
                    written.unwrap_or(now),
                );
                scopes.push(scope);
            }
        }
        for scope in scopes {
            let up_to_date = written.map_or(UpToDate::Never, UpToDate::Restored);
            catalog.handle(Event::UpToDate(scope, up_to_date), now);
        }
    }
}

/// The file's time of change says when its objects were last known to be current.
#[derive(Clone, Debug)]
pub struct StateFile {
    pub path: PathBuf,
    provenance: Provenance,
}

impl StateFile {
    pub fn new(dir: &Path, server: &str, selection: &Selection) -> Self {
        let provenance = Provenance {
            format: FORMAT,
            server: server.into(),
            namespaces: selection.scopes.iter().map(ToString::to_string).collect(),
            services: selection.services.clone(),
        };
        Self {
            path: dir.join(FILE_NAME),
            provenance,
        }
    }

    /// The objects and their age, if there is a file.
    pub fn load(
        &self,
        selection: &Selection,
        max_endpoints: usize,
    ) -> Result<Option<Saved>, Error> {
        let Ok(written) = self.written() else {
            return Ok(None);
        };
        let mut reader = super::Reader {
            selection,
            store: Store::new(max_endpoints),
        };
        let mut list = JsonList::default();
        let mut text = BufReader::new(input::open(&self.path)?);
        let unreadable = |error| Error(format!("cannot read it: {error}"));
        while let chunk @ [_, ..] = text.fill_buf().map_err(unreadable)? {
            let add = |item: &[u8]| {
                let item = serde_json::from_slice(item)?;
                reader.add(item, None, 0).map_err(Garbled)
            };
            list.read(chunk, add)
                .map_err(|why| Error(format!("it is damaged: {why}")))?;
            let len = chunk.len();
            text.consume(len);
        }
        let head: Head = serde_json::from_slice(list.frame())
            .map_err(|error| Error(format!("it is damaged: {error}")))?;
        if head.podnamed != self.provenance {
            return Err(Error(format!(
                "it was written for {:?}, not {:?}",
                head.podnamed, self.provenance
            )));
        }
        Ok(Some(Saved {
            objects: reader.store,
            relayed: head.relayed,
            // A date ahead means that the clock has been wrong by at least that much.
            age: written.elapsed().unwrap_or_else(|ahead| ahead.duration()),
        }))
    }

    /// A reader sees the old file or the new one, whole. Unless all of the objects are `current`,
    /// the file keeps its age.
    pub fn save(&self, contents: &Contents, current: bool) -> io::Result<()> {
        self.write(contents, current)
            .inspect_err(|_| self.remove_unfinished())
    }

    /// A write that failed or was killed must not keep the volume full.
    pub fn remove_unfinished(&self) {
        _ = fs::remove_file(self.unfinished());
    }

    fn unfinished(&self) -> PathBuf {
        self.path.with_extension("new")
    }

    fn write(&self, contents: &Contents, current: bool) -> io::Result<()> {
        fs::create_dir_all(self.path.parent().unwrap_or(Path::new(".")))?;
        let mut out = BufWriter::new(File::create(self.unfinished())?);
        let provenance = serde_json::to_string(&self.provenance)?;
        write!(
            out,
            r#"{{"apiVersion":"v1","kind":"List","podnamed":{provenance},"#
        )?;
        if let Some(relayed) = &contents.relayed {
            write!(out, r#""relayed":{},"#, serde_json::to_string(relayed)?)?;
        }
        write!(out, r#""items":["#)?;
        for (index, object) in contents
            .objects
            .iter()
            .filter_map(export::object)
            .enumerate()
        {
            writeln!(out, "{}", if index == 0 { "" } else { "," })?;
            serde_json::to_writer(&mut out, &object)?;
        }
        writeln!(out, "\n]}}")?;
        let file = out.into_inner()?;
        if let (false, Ok(written)) = (current, self.written()) {
            file.set_modified(written)?;
        }
        file.sync_all()?;
        fs::rename(self.unfinished(), &self.path)
    }

    fn written(&self) -> io::Result<SystemTime> {
        self.path.metadata()?.modified()
    }

    pub fn touch(&self) -> io::Result<()> {
        File::options()
            .write(true)
            .open(&self.path)?
            .set_modified(SystemTime::now())
    }
}
