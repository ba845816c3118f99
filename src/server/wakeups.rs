//! Says when it is worth looking at some files again.
//!
//! The kubelet changes a volume by swapping its link `..data`, which the kernel reports, so a sidecar
//! sleeps until then. Other files are polled, since that works on every file system.
//!
//! The reports come by dnotify. By default a user may have 128 inotify instances on a whole node, so a
//! node full of sidecars would leave hardly any for the applications that run as the same user.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};
use tracing::info;

use crate::server::sys;

/// Soon enough to show a change within 2 s, and rare enough for under one wake-up a second.
const POLL_INTERVAL: Duration = Duration::from_millis(1250);

#[derive(Default)]
pub struct Wakeups {
    volumes: HashSet<PathBuf>,
    /// The kernel reports on the folders for as long as they are open.
    reports: Option<(Signal, Vec<File>)>,
}

impl Wakeups {
    /// Returns when any of the files may have changed since the last call, or before the first.
    pub async fn next(&mut self, files: impl IntoIterator<Item = &Path>) {
        let volumes: Option<HashSet<_>> = files.into_iter().map(volume_of).collect();
        match (volumes, &mut self.reports) {
            (Some(volumes), _) if volumes != self.volumes => {
                self.reports = (ask_for_reports(&volumes))
                    .inspect_err(|error| info!(%error, "the kernel reports no changes to files; polling them"))
                    .ok();
                self.volumes = volumes;
            }
            (Some(_), Some((reports, _))) => _ = reports.recv().await,
            _ => tokio::time::sleep(POLL_INTERVAL).await,
        }
    }
}

fn volume_of(file: &Path) -> Option<PathBuf> {
    let is_the_kubelets = file.read_link().ok()?.starts_with("..data");
    is_the_kubelets.then(|| file.with_file_name("."))
}

fn ask_for_reports(volumes: &HashSet<PathBuf>) -> io::Result<(Signal, Vec<File>)> {
    // First, since the signal would end a process that does not handle it.
    let reports = signal(SignalKind::io())?;
    let open = |path| File::open(path).and_then(|it| sys::signal_new_entries(&it).map(|()| it));
    Ok((reports, volumes.iter().map(open).collect::<Result<_, _>>()?))
}
