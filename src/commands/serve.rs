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
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_local;
use tracing::info;

use super::demo;
use super::error::Error;
use super::flags::with_settings;
use super::runtime::block_on;
use super::setup::Setup;
use crate::admin::Admin;
use crate::cluster::Cluster;
use crate::config::{Reloader, Settings, Source};
use crate::control::{self, Diagnostics};
use crate::input::POLL_INTERVAL;
use crate::listen::{DnsThread, Listener, bind_tcp};
use crate::own_service::OwnService;
use crate::panics::{self, supervise};
use crate::relay;

pub(super) fn command() -> Command {
    with_settings(Command::new("serve").about("Run the DNS server"))
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let setup = Setup::new(matches)?;
    setup.settings.require_servable()?;
    panics::report(setup.metrics.panics.clone());
    block_on(serve(&setup))
}

async fn serve(
    Setup {
        raw,
        settings,
        metrics,
        ..
    }: &Setup,
) -> Result<(), Error> {
    let cluster = Cluster::open(settings, metrics.clone()).await?;
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let mut signalled = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    allow_more_sockets();

    let bind = |&address| Listener::bind(address, &settings.listen);
    let listeners = settings
        .listen
        .iter()
        .map(bind)
        .collect::<io::Result<Vec<_>>>()?;
    let addresses: Vec<_> = listeners.iter().map(|listener| listener.address).collect();
    let listen = |address, flag| tokio::net::TcpListener::from_std(bind_tcp(address, flag)?);
    let admin_port = listen(settings.admin, "--admin")?;
    let relay_port = settings.relay.map(|it| listen(it, "--relay")).transpose()?;
    cluster.restore();
    if let Some((path, text)) = &settings.write_resolv_conf {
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
        relay::follow(address, settings, publisher.clone());
    }
    let dns = DnsThread::spawn(
        listeners,
        settings.clone(),
        publisher.zone.clone(),
        publisher.sync_changes(),
        metrics.clone(),
    )?;
    let diagnostics = Rc::new(Diagnostics::new(raw.clone(), settings, publisher.clone()));
    serve_commands(admin_port.local_addr()?, dns.clone(), diagnostics.clone());
    announce(settings, &addresses, admin_port.local_addr()?)?;

    if let Some(port) = relay_port {
        info!(address = %port.local_addr()?, "relay listening");
        relay::serve(port, settings, publisher.clone());
    }
    let saver = cluster.watch();
    let admin = Rc::new(Admin {
        publisher,
        dns: dns.clone(),
        draining: Cell::new(false),
        own_service: OwnService::of(settings).into(),
    });
    let serving = admin.clone();
    spawn_local(async move { supervise(async || serving.serve(&admin_port).await).await });
    spawn_local(follow_files(
        cluster,
        Reloader::new(raw.clone(), settings.clone()),
        admin.clone(),
        diagnostics,
    ));

    tokio::select! {
        () = signalled() => {}
        () = dns.ended() => return Err(Error::Failure("the DNS thread has ended".into())),
    }
    info!(drain = ?settings.drain, "shutting down");
    admin.draining.set(true);
    // A second signal cuts the drain short.
    _ = tokio::time::timeout(settings.drain, signalled()).await;
    dns.stop().await;
    if let Some(saver) = saver {
        saver.finish().await;
    }
    Ok(())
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
        tracing::warn!(%error, limit = limit.current, "cannot raise the limit on open files");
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
        file.set_permissions(fs::Permissions::from_mode(0o644))?;
    }
    io::Write::write_all(&mut file, text.as_bytes())
}

fn announce(settings: &Settings, listeners: &[SocketAddr], admin: SocketAddr) -> Result<(), Error> {
    let upstreams: Vec<_> = settings
        .routes
        .default
        .iter()
        .map(ToString::to_string)
        .collect();
    let domain = settings.rules.domain.to_ascii();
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
                supervise(async || control::serve(&socket, &dns, &diagnostics).await).await
            })
        }
        Err(error) => {
            tracing::warn!(%error, "cannot open the socket for `top`, `tap` and `doctor`; give --admin another address")
        }
    }
}

/// One timer serves every file, and none runs without a file.
async fn follow_files(
    mut cluster: Cluster,
    mut reloader: Reloader,
    admin: Rc<Admin>,
    diagnostics: Rc<Diagnostics>,
) {
    while cluster.has_file() || reloader.has_files() {
        tokio::time::sleep(POLL_INTERVAL).await;
        supervise(async || cluster.poll_file().await).await;
        supervise(async || {
            if let Some(settings) = reloader.poll().await {
                diagnostics.note_reload(settings);
                admin.own_service.replace(OwnService::of(settings));
                admin.dns.reload(settings).await;
            }
            let metrics = &cluster.publisher.metrics;
            (metrics.ignored_annotations).set(reloader.ignored_annotations() as i64);
        })
        .await;
    }
}
