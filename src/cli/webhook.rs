//! `podnamed webhook`: `inject`, as a mutating admission webhook.

use std::net::{Ipv6Addr, SocketAddr};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use futures_util::future::join_all;
use hyper::StatusCode;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tracing::{info, warn};

use super::flags::{option, with_settings};
use super::inject;
use super::{Error, block_on};
use crate::cluster::Access;
use crate::cluster::api::mirror::Mirror;
use crate::cluster::tasks::keep_running;
use crate::config::{RawSettings, parse};
use crate::inject::webhook::{Certificate, Server};
use crate::inject::{NOT_FOR_SIDECARS, Options, Resources, Wiring};
use crate::server::admin;
use crate::server::listen::bind_tcp;
use crate::server::logging;
use crate::server::metrics::Metrics;
use crate::server::panics;

const PORT: u16 = 9443;
/// The API server may go on calling a pod for a moment after it has left its Service.
const DRAIN: Duration = Duration::from_secs(5);
/// Until then its probe fails, so that an older replica, which has them, goes on answering.
const WAIT_FOR_NAMESPACES: Duration = Duration::from_secs(2);
const CONTAINER_FLAGS: [&str; 5] = [
    "image",
    "cpu-request",
    "cpu-limit",
    "memory-request",
    "memory-limit",
];

pub(super) fn command() -> Command {
    let file = |name, help| {
        option(name, "FILE", help)
            .value_parser(value_parser!(PathBuf))
            .required_unless_present("check")
    };
    let own = [
        option("bind", "ADDR", "Where to serve HTTPS")
            .value_parser(|text: &str| parse::socket_address(text, PORT))
            .default_value("[::]:9443"),
        file(
            "tls-cert",
            "The server's certificate, in PEM; it is read again when it changes",
        ),
        file("tls-key", "The certificate's private key, in PEM"),
        option("path-secret", "TEXT", "Answer only at /labelled/TEXT and /required/TEXT, which only the API server knows"),
        option(
            "image-pull-secret",
            "NAME",
            "A Secret to add to the imagePullSecrets of each pod that gets the sidecar (repeatable)",
        )
        .action(ArgAction::Append),
        Arg::new("check")
            .long("check")
            .action(ArgAction::SetTrue)
            .help("Only check the sidecar's options and settings"),
    ];
    let inject = inject::command();
    let as_in_inject =
        (inject.get_arguments()).filter(|flag| CONTAINER_FLAGS.contains(&flag.get_id().as_str()));
    let command = Command::new("webhook")
        .about("Add the sidecar to new pods, as an admission webhook; the chart runs it");
    with_settings(command.args(own).args(as_in_inject.cloned()))
        .after_help("The settings are the same as for `serve`. The sidecar gets them as environment variables.")
        .mut_args(|flag| {
            let is_refused = (NOT_FOR_SIDECARS.iter()).any(|(key, _)| flag.get_id() == key);
            match flag.get_id().as_str() {
                "admin" => flag.help(
                    "Where the webhook serves /metrics; the variable PODNAMED_ADMIN is the sidecar's [default: [::]:9153]",
                ),
                "kubeconfig" => flag.help(
                    "The kubeconfig with which the webhook reads Namespaces and LimitRanges [default: KUBECONFIG, then the pod's service account]",
                ),
                key if CONTAINER_FLAGS.contains(&key) => flag,
                _ => flag.hide(is_refused),
            }
        })
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let mut flags = RawSettings::from_flags(matches)?;
    let admin = flags.optional("admin", |text| {
        parse::socket_address(text, parse::ADMIN_PORT)
    })?;
    let admin = admin.unwrap_or((Ipv6Addr::UNSPECIFIED, parse::ADMIN_PORT).into());
    flags.take("admin");
    let mut raw = flags.with_process_variables()?.with_file()?;
    let kubeconfig = raw.optional("kubeconfig", parse::path)?;
    raw.take("kubeconfig");
    let sidecars = options(matches, &raw)?;
    let log_json = raw.get("log-format").is_some_and(|it| it.items == ["json"]);
    let metrics = Arc::new(Metrics::default());
    let _logger = logging::start(logging::levels()?, log_json, metrics.clone())?;
    for variable in &raw.unknown_variables {
        warn!(variable, "ignoring a variable that is not a setting");
    }
    for why in &sidecars.ineffective_settings {
        warn!(why, "a setting has no effect");
    }
    let [chain, key] = ["tls-cert", "tls-key"].map(|flag| matches.get_one::<PathBuf>(flag));
    match (chain, key, matches.get_one("bind")) {
        (Some(chain), Some(key), Some(&address)) if !matches.get_flag("check") => {
            let certificate = Certificate::read(chain, key).map_err(Error::Usage)?;
            let secret = matches.get_one::<String>("path-secret").map(String::as_str);
            let server = Server::new(sidecars, secret, certificate, metrics.clone());
            block_on(serve(server, [address, admin], kubeconfig, metrics))
        }
        _ => Ok(()),
    }
}

/// Those of a webhook that runs with these arguments and variables, from its `webhook` on.
pub(super) fn options_of<'a>(
    arguments: impl Iterator<Item = &'a str>,
    variables: impl Iterator<Item = (String, String)>,
) -> Result<Options, String> {
    let first_line = |error: clap::Error| error.to_string().lines().take(1).collect::<String>();
    let matches = command()
        .try_get_matches_from(arguments)
        .map_err(first_line)?;
    let raw = RawSettings::from_flags(&matches).and_then(|it| it.with_variables(variables));
    let mut raw = raw.map_err(|error| error.0)?;
    // It names a file in the webhook's pod, not on this machine.
    raw.take("upstream-ca");
    options(&matches, &raw).map_err(|error| error.to_string())
}

fn options(matches: &ArgMatches, raw: &RawSettings) -> Result<Options, Error> {
    let flag = |key: &str| matches.get_one::<String>(key).map(String::as_str);
    let secrets = matches.get_many("image-pull-secret").into_iter().flatten();
    Ok(Options {
        image_pull_secrets: secrets.cloned().collect(),
        image: flag("image").map(Into::into),
        resources: Resources::parse("--", flag).map_err(Error::Usage)?,
        ..Options::new(raw, Wiring::Mount)?
    })
}

async fn serve(
    server: Rc<Server>,
    [address, admin]: [SocketAddr; 2],
    kubeconfig: Option<PathBuf>,
    metrics: Arc<Metrics>,
) -> Result<(), Error> {
    let access = match Access::new(kubeconfig.as_deref()).await {
        Err(error) if kubeconfig.is_some() => return Err(error.into()),
        access => access,
    };
    panics::report(metrics.panics.clone());
    let mut terminate = signal(SignalKind::terminate())?;
    let listener = TcpListener::from_std(bind_tcp(address, "--bind")?)?;
    let admin_port = TcpListener::from_std(bind_tcp(admin, "--admin")?)?;
    info!(address = %listener.local_addr()?, "listening");
    info!(address = %admin_port.local_addr()?, "admin listening");
    let mirrors = [&server.namespaces.all, &server.namespaces.limit_ranges];
    let follow = async |mirror: &Mirror| match &access {
        Ok(it) => keep_running(async || mirror.follow(&it.client, &metrics.cluster).await).await,
        Err(_) => std::future::pending().await,
    };
    let reviews = async {
        match &access {
            Ok(_) => {
                let tried = join_all(mirrors.map(|it| it.until(Mirror::has_tried)));
                _ = timeout(WAIT_FOR_NAMESPACES, tried).await;
            }
            Err(_) => warn!(
                "there are no credentials for the API server, so the webhook cannot read Namespaces \
                 and LimitRanges; mount the pod's token, or pass --kubeconfig"
            ),
        }
        server.serve(&listener).await;
    };
    let shown = metrics.clone();
    let page = async move |path: &str| match path {
        "/metrics" => admin::metrics_page(&shown),
        _ => (StatusCode::NOT_FOUND, "the path here is /metrics\n".into()),
    };
    let drain = async {
        terminate.recv().await;
        info!(drain = ?DRAIN, "shutting down");
        server.drain();
        // A second signal cuts the drain short.
        _ = timeout(DRAIN, terminate.recv()).await;
    };
    tokio::select! {
        () = reviews => {}
        _ = join_all(mirrors.map(&follow)) => {}
        () = admin::serve(&admin_port, &metrics, page) => {}
        () = server.certificate.follow() => {}
        () = drain => {}
    }
    Ok(())
}
