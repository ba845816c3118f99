//! The server that doctor asks: the running one, or else the same code in doctor's own process.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::rr::{Name, RecordType};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};

use super::source;
use crate::config::{Error, RawSettings, Settings, Source, parse};
use crate::server::control::{self, Diagnostics, Explanation, Request, Status};
use crate::server::listen::DnsThread;
use crate::server::metrics::Metrics;

/// How long doctor waits for any one thing. A resolver gives a nameserver as long.
pub(super) const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) enum Server {
    Running(SocketAddr),
    /// It has no sockets, and writes no files.
    Own(DnsThread, Box<Diagnostics>),
}

/// Why doctor has no running server to ask.
pub(super) enum Absence {
    NoneFound,
    Several,
    Refused(String),
}

impl Server {
    pub async fn start(mut settings: Settings) -> Result<Self, Error> {
        settings.resolver.allow = vec![ipnet::Ipv4Net::default().into()];
        let metrics = Arc::new(Metrics::default());
        let cluster = source::open(&settings, &metrics).await?;
        cluster.watch();
        let publisher = cluster.publisher;
        let (zone, changes) = (publisher.zone.clone(), publisher.sync_changes());
        let dns = DnsThread::spawn(Vec::new(), settings.clone(), zone, changes, metrics);
        let dns = dns.map_err(|error| Error(error.to_string()))?;
        let diagnostics = Diagnostics::new(settings.raw.clone(), &settings, publisher);
        Ok(Self::Own(dns, diagnostics.into()))
    }

    pub async fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T, String> {
        control::parse(&self.answer(request).await?)
    }

    async fn answer(&self, request: Request) -> Result<Box<RawValue>, String> {
        match *self {
            Self::Running(admin) => (spawn_blocking(move || control::ask(admin, &request)).await)
                .map_err(|error| error.to_string())?,
            Self::Own(ref dns, ref diagnostics) => control::answer(request, dns, diagnostics).await,
        }
    }

    pub async fn explain(&self, name: &Name, kind: RecordType) -> Option<Explanation> {
        let request = Request::Explain(name.to_ascii(), kind.into());
        self.ask(request).await.ok()
    }

    /// Gives a server that has just started the time for a first try at its source.
    pub async fn status(&self) -> Result<Status, String> {
        let status = async || self.ask::<Status>(Request::Status).await;
        let is_settled = |Status { watch, .. }: &Status| {
            watch.is_up || watch.last_error.is_some() || watch.relay.is_some()
        };
        poll(status, |it| it.as_ref().map_or(true, is_settled)).await
    }
}

/// The first result that is final, or the last one within [`TIMEOUT`].
pub(super) async fn poll<T>(get: impl AsyncFn() -> T, is_final: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let result = get().await;
        if is_final(&result) || Instant::now() >= deadline {
            return result;
        }
        sleep(Duration::from_millis(50)).await;
    }
}

/// The running server and its settings, if exactly one has whichever addresses doctor was given.
/// Otherwise doctor's own settings.
pub(super) fn find(own: RawSettings) -> Result<(Settings, Result<Server, Absence>), Error> {
    let candidates = match (own.get("admin"), control::servers()) {
        (None, Ok(listed)) => Vec::from_iter(listed),
        _ => vec![Settings::admin_address(own.clone())?],
    };
    let listeners = |text: &str| parse::socket_address(text, parse::DNS_PORT);
    let wanted = own.list("listen", listeners)?;
    let (mut found, mut absence) = (Vec::new(), Absence::NoneFound);
    for admin in candidates {
        match control::ask::<Status>(admin, &Request::Status) {
            Ok(status) => {
                let theirs =
                    RawSettings::from_server(&status.settings).list("listen", listeners)?;
                if wanted.iter().all(|it| theirs.contains(it)) {
                    found.push((admin, status));
                }
            }
            Err(why) if why.starts_with(control::REFUSED) => absence = Absence::Refused(why),
            Err(_) => {}
        }
    }
    Ok(match &found[..] {
        [(admin, status)] => (adopt(*admin, status)?, Ok(Server::Running(*admin))),
        [] => (Settings::new(own)?, Err(absence)),
        _ => (Settings::new(own)?, Err(Absence::Several)),
    })
}

fn adopt(admin: SocketAddr, status: &Status) -> Result<Settings, Error> {
    if let Some(folder) = &status.folder {
        // In another container the folder may be missing, and a file's own error will say so.
        _ = std::env::set_current_dir(folder);
    }
    let theirs = RawSettings::from_server(&status.settings);
    let without = |keys: &[&str]| {
        let mut raw = theirs.clone();
        keys.iter().for_each(|key| _ = raw.take(key));
        raw.set_if_absent("resolv-conf", vec!["/dev/null".into()], "doctor");
        Settings::new(raw)
    };
    // The server has read these files, and explains its own names. A relay's name may be a host.
    let unneeded = [
        "config",
        "annotations",
        "namespace-annotations",
        "state-dir",
        "resolv-conf",
        "zone-file",
    ];
    let may_be_broken = ["hosts-file", "host", "alias", "upstream-ca"];
    let mut settings =
        without(&unneeded).or_else(|_| without(&[&unneeded[..], &may_be_broken].concat()))?;

    settings.raw = theirs;
    // The server may have been given port 0.
    settings.admin.set_port(admin.port());
    settings.zone.location.zone = status.topology_zone.as_deref().map(Box::from);
    (settings.ignored_annotations).clone_from(&status.ignored_annotations);
    (settings.rules_without_effect).clone_from(&status.rules_without_effect);
    if let Source::Cluster {
        kubeconfig: kubeconfig @ None,
    } = &mut settings.source
    {
        let is_one_file = |path: &&String| !path.is_empty() && !path.contains(':');
        *kubeconfig = status
            .kubeconfig
            .as_ref()
            .filter(is_one_file)
            .map(Into::into);
    }
    Ok(settings)
}
