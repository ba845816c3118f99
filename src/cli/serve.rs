//! `podnamed serve`: checks everything, binds, starts the parts, and ends cleanly.

use std::cell::Cell;
use std::fs;
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::rc::Rc;

use clap::{ArgMatches, Command};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::spawn_local;
use tracing::{info, warn};

use super::demo;
use super::flags::with_settings;
use super::setup::Setup;
use super::{Error, block_on};
use crate::cluster::Cluster;
use crate::cluster::relay::follow;
use crate::cluster::tasks::keep_running;
use crate::config::{self, RawSettings, Reloader, Settings, Source};
use crate::server::admin::Admin;
use crate::server::control::{self, Diagnostics};
use crate::server::listen::{DnsThread, Ports};
use crate::server::locator::Locator;
use crate::server::own_service::OwnService;
use crate::server::panics;
use crate::server::relay;
use crate::server::supervisor::{self, History, Link, Role};
use crate::server::wakeups::Wakeups;

pub(super) fn command() -> Command {
    with_settings(Command::new("serve").about("Run the DNS server"))
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let raw = RawSettings::from_process(matches)?;
    let settings = Settings::new(raw.clone())?;
    settings.require_servable()?;
    if !settings.supervise {
        return block_on(serve(
            &Setup::with(raw, settings)?,
            None,
            &History::default(),
        ));
    }
    let ports = Ports::bind(&settings)?;
    let (link, history) = match supervisor::run(settings.memory_limit)? {
        Role::Server(link, history) => (link, history),
        Role::Supervisor(status) => std::process::exit(status.into()),
    };
    let setup = match history.last_end {
        None => Setup::with(raw, settings)?,
        Some(end) => {
            let setup = read_again(raw, settings)?;
            setup.metrics.restarts.inc_by(history.restarts);
            warn!(why = %end, restarts = history.restarts, "restarted the server");
            setup
        }
    };
    block_on(serve(&setup, Some((ports, link)), &history))
}

/// The files may have changed since the first start, but the pod must get its DNS back whatever they say.
fn read_again(raw: RawSettings, first: Settings) -> Result<Setup, Error> {
    let addresses = |it: &Settings| (it.listen.clone(), it.admin, it.relay);
    let current = Settings::new(raw.clone()).and_then(|current| {
        current.require_upstream()?;
        match addresses(&current) == addresses(&first) {
            true => Ok(current),
            false => Err(config::Error(
                "the supervisor keeps its addresses; restart it to change them".into(),
            )),
        }
    });
    match current {
        Ok(current) => Setup::with(raw, current),
        Err(config::Error(why)) => Setup::with(raw, first)
            .inspect(|_| warn!(why, "going back to the settings of the first start")),
    }
}

async fn serve(
    Setup {
        raw,
        settings,
        metrics,
        ..
    }: &Setup,
    supervised: Option<(Ports, Link)>,
    history: &History,
) -> Result<(), Error> {
    panics::report(metrics.panics.clone());
    let cluster = Cluster::open(settings, metrics.cluster.clone()).await?;
    let (ports, link) = supervised.unzip();
    let mut stop = Stop::new(link)?;
    allow_more_sockets();

    let ports = ports.map_or_else(|| Ports::bind(settings), Ok)?;
    let addresses = Vec::from_iter(ports.dns.iter().map(|listener| listener.address));
    let admin_port = TcpListener::from_std(ports.admin)?;
    let relay_port = ports.relay.map(TcpListener::from_std).transpose()?;
    match history.suspects_state_file() && settings.state_dir.is_some() {
        true => warn!("the server keeps failing to start; trying without the state file"),
        false => cluster.restore(),
    }
    // Once the pod runs, the file is the application's to change.
    if let (Some((path, text)), false) = (&settings.write_resolv_conf, history.has_served) {
        let written = write_resolv_conf(path, text).or_else(|error| match error.kind() {
            // The pod can start without its state, but not without this file.
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded
                if cluster.discard_state() =>
            {
                write_resolv_conf(path, text)
            }
            _ => Err(error),
        });
        written
            .map_err(|error| Error::Failure(format!("cannot write {}: {error}", path.display())))?;
    }
    let publisher = cluster.publisher.clone();
    // Before the DNS thread, whose very first query may need a subscription.
    if let Source::Relay(address) = &settings.source {
        let mut locator = Locator::new(address.clone(), settings);
        follow(
            address,
            async move || locator.reach().await,
            settings,
            publisher.clone(),
        );
    }
    let saver = cluster.watch();
    if let Some(link) = link.filter(|_| history.has_served) {
        // From here on, a death is not the state file's fault.
        link.beat();
        cluster.catch_up().await;
    }
    let dns = DnsThread::spawn(
        ports.dns,
        settings.clone(),
        publisher.zone.clone(),
        publisher.sync_changes(),
        metrics.clone(),
    )?;
    if let Some(link) = link {
        spawn_local(link.keep_beating(dns.clone()));
    }
    let diagnostics = Rc::new(Diagnostics::new(raw.clone(), settings, publisher.clone()));
    serve_commands(admin_port.local_addr()?, dns.clone(), diagnostics.clone());
    announce(settings, &addresses, admin_port.local_addr()?)?;

    if let Some(port) = relay_port {
        info!(address = %port.local_addr()?, "relay listening");
        relay::serve(port, settings, &cluster, metrics.clone());
    }
    let admin = Rc::new(Admin {
        metrics: metrics.clone(),
        publisher,
        dns: dns.clone(),
        draining: Cell::new(false),
        own_service: OwnService::of(settings).into(),
    });
    let serving = admin.clone();
    spawn_local(async move { keep_running(async || serving.serve(&admin_port).await).await });
    spawn_local(follow_changes(
        cluster,
        Reloader::new(raw.clone(), settings.clone()),
        admin.clone(),
        diagnostics,
    ));

    tokio::select! {
        () = stop.signalled() => {}
        () = dns.ended() => return Err(Error::Failure("the DNS thread has ended".into())),
    }
    info!(drain = ?settings.drain, "shutting down");
    admin.draining.set(true);
    // A second signal cuts the drain short.
    _ = tokio::time::timeout(settings.drain, stop.signalled()).await;
    dns.stop().await;
    if let Some(saver) = saver {
        saver.finish().await;
    }
    Ok(())
}

/// Where the signals to stop come from.
enum Stop {
    Process {
        terminate: Signal,
        interrupt: Signal,
    },
    Supervisor(UnixStream),
}

impl Stop {
    fn new(link: Option<Link>) -> io::Result<Self> {
        Ok(match link {
            Some(link) => Self::Supervisor(link.stop_signals()?),
            None => Self::Process {
                terminate: signal(SignalKind::terminate())?,
                interrupt: signal(SignalKind::interrupt())?,
            },
        })
    }

    async fn signalled(&mut self) {
        match self {
            Self::Process {
                terminate,
                interrupt,
            } => tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            },
            Self::Supervisor(link) => _ = link.read_u8().await,
        }
    }
}

/// Every try at an upstream has a socket, and many runtimes start with a soft limit of 1,024.
fn allow_more_sockets() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: limit.maximum,
            ..limit
        },
    ) {
        warn!(%error, limit = limit.current, "cannot raise the limit on open files");
    }
}

/// In place, since other containers mount this very file; and only if it differs, since they
/// may be reading it while the sidecar restarts.
fn write_resolv_conf(path: &Path, text: &str) -> io::Result<()> {
    if fs::read(path).is_ok_and(|old| old == text.as_bytes()) {
        return Ok(());
    }
    let is_new = !path.exists();
    let mut file = fs::File::create(path)?;
    if is_new {
        // Root in another container could write the kubelet's file even without capabilities. In an
        // emptyDir anyone could replace this one anyway, and each container's mount decides.
        let folder = path.with_file_name(".").metadata()?.permissions().mode();
        let is_open_to_all = folder & 0o1777 == 0o777;
        file.set_permissions(fs::Permissions::from_mode(if is_open_to_all {
            0o666
        } else {
            0o644
        }))?;
    }
    io::Write::write_all(&mut file, text.as_bytes())
}

fn announce(settings: &Settings, listeners: &[SocketAddr], admin: SocketAddr) -> Result<(), Error> {
    let upstreams: Vec<_> = settings
        .resolver
        .routes
        .default
        .iter()
        .map(ToString::to_string)
        .collect();
    let domain = settings.zone.domain.to_ascii();
    info!(
        version = env!("CARGO_PKG_VERSION"),
        upstreams = upstreams.join(","),
        domain,
        "starting"
    );
    for address in listeners {
        info!(%address, "listening");
    }
    info!(address = %admin, "admin listening");
    match (&settings.source, listeners.first()) {
        (Source::Demo, Some(&listener)) => demo::begin(listener, admin, settings),
        _ => Ok(()),
    }
}

/// The pod needs its DNS more than it needs `top`, so a name that is taken does not stop the start.
fn serve_commands(admin: SocketAddr, dns: DnsThread, diagnostics: Rc<Diagnostics>) {
    match control::bind(admin) {
        Ok(socket) => {
            _ = spawn_local(async move {
                keep_running(async || control::serve(&socket, &dns, &diagnostics).await).await
            })
        }
        Err(error) => {
            warn!(%error, "cannot open the socket for `top`, `tap` and `doctor`; give --admin another address")
        }
    }
}

async fn follow_changes(
    mut cluster: Cluster,
    mut reloader: Reloader,
    admin: Rc<Admin>,
    diagnostics: Rc<Diagnostics>,
) {
    let (mut wakeups, publisher) = (Wakeups::default(), &admin.publisher);
    loop {
        let has_files = cluster.file().is_some() || reloader.files().next().is_some();
        tokio::select! {
            () = wakeups.next(reloader.files().chain(cluster.file())), if has_files => {}
            () = publisher.settings_relayed.notified() => {}
        }
        keep_running(async || cluster.poll_file().await).await;
        keep_running(async || {
            let sent = publisher.relayed_settings.take();
            let Some((settings, differs)) = reloader.poll(sent).await else {
                return;
            };
            if differs {
                admin.own_service.replace(OwnService::of(settings));
                admin.dns.reload(settings).await;
            }
            diagnostics.note_reload(settings);
            (admin.metrics.ignored_annotations).set(settings.ignored_annotations.len() as i64);
        })
        .await;
    }
}
