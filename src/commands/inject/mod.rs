//! `podnamed inject`: a manifest in, the same with the sidecar out.

mod cluster_dns;

use std::io::{self, IsTerminal, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::{Error, block_on, print, with_settings};
use crate::config::{Given, SETTINGS, Settings, Source, parse, reachable};
use crate::inject::{self, Options, Outcome, Refusal, Watch, Wiring};
use crate::input::{self, MIB};
use crate::zone::Scope;

const MAX_MANIFEST: u64 = 16 * MIB;

const EXAMPLES: &str = "\
Examples:
  kubectl get deploy web -o yaml | podnamed inject --image IMAGE | kubectl apply -f -
  podnamed inject --wiring mount --endpoint-names pod app.yaml
  kubectl get deploy web -o yaml | podnamed inject --remove | kubectl apply -f -

The settings are those of `serve`, and go to the sidecar as variables.";

/// The settings that inject cannot pass on, each with the way out.
#[rustfmt::skip]
const NOT_FOR_SIDECARS: [(&str, &str); 7] = [
    ("hosts-file", "the sidecar would not have that file; give each entry as --host NAME=IP"),
    ("objects", "the sidecar would not have that file; remove it, and the sidecar watches its cluster"),
    ("upstream-ca", "the sidecar would not have that file; mount it, and set PODNAMED_UPSTREAM_CA, in inject's output"),
    ("demo", "a sidecar serves its own cluster; remove it"),
    ("resolv-conf", "the sidecar reads the pod's own; use --upstream and --search"),
    ("state-dir", "inject gives the sidecar a state folder; remove it"),
    ("write-resolv-conf", "inject chooses that file; use --wiring mount"),
];

pub(super) fn command() -> Command {
    let option =
        |name, value_name, help| Arg::new(name).long(name).value_name(value_name).help(help);
    let own = [
        Arg::new("file")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("The manifest, in YAML or JSON [default: standard input]"),
        option(
            "wiring",
            "WIRING",
            "How the pod's look-ups reach the sidecar",
        )
        .value_parser(value_parser!(Wiring))
        .default_value("dns-config"),
        option(
            "image",
            "IMAGE",
            "The sidecar's image [default: podnamed:<version>, which you must build and push]",
        )
        .value_parser(image),
        option(
            "cpu-limit",
            "CPU",
            "The sidecar's CPU limit, such as 200m, for a ResourceQuota that demands one [default: none]",
        )
        .value_parser(millicores),
        option(
            "search",
            "DOMAIN",
            "One more search domain, such as the node's (repeatable)",
        )
        .value_parser(|text: &str| parse::name(text.trim()).map(|name| without_root(&name)))
        .value_delimiter(',')
        .action(ArgAction::Append),
        Arg::new("remove")
            .long("remove")
            .action(ArgAction::SetTrue)
            .help("Take the sidecar out again"),
    ];
    let command = Command::new("inject").about("Add the sidecar to the workloads in a manifest");
    with_settings(command.args(own))
        .after_help(EXAMPLES)
        .mut_args(|flag| match flag.get_id().as_str() {
            // Under another id it is no setting of the sidecar.
            "kubeconfig" => option(
                "kubeconfig",
                "FILE",
                "The cluster to ask for its DNS address [default: as kubectl]",
            )
            .id("cluster")
            .value_parser(value_parser!(PathBuf)),
            "upstream" => flag.help(
                "Where the sidecar forwards [default: the current cluster's DNS] (repeatable)",
            ),
            "namespace" => flag.help(
                "A namespace to watch; a single one is also that of workloads that name none",
            ),
            "max-endpoints" => flag
                .help("The most endpoints to hold; the memory limit follows it [default: 20000]"),
            key if NOT_FOR_SIDECARS.iter().any(|(refused, _)| *refused == key) => flag.hide(true),
            _ => flag,
        })
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let given = Given::from_process(matches)?.with_file()?;
    let mut options = options(matches, &given)?;
    let file = matches
        .get_one::<PathBuf>("file")
        .filter(|path| *path != Path::new("-"));
    let source = file.map_or("standard input".into(), |path| format!("{path:?}"));
    let manifest = read(file).map_err(|why| Error::Usage(format!("{source}: {why}")))?;

    let outcome = match matches.get_flag("remove") {
        true => inject::remove(&manifest),
        false => match inject::inject(&manifest, &options) {
            Err(Refusal::NoUpstream) => {
                let kubeconfig = matches
                    .get_one("cluster")
                    .cloned()
                    .or(given.optional("kubeconfig", parse::path)?);
                options.cluster_dns = Some(block_on(cluster_dns::find(kubeconfig))?);
                inject::inject(&manifest, &options)
            }
            outcome => outcome,
        },
    };
    let Outcome { manifest, notes } = outcome.map_err(|refusal| match refusal {
        Refusal::Unreadable(why) => Error::Usage(format!("{source}: {why}")),
        other => Error::Usage(other.to_string()),
    })?;
    let strays = given
        .strays
        .iter()
        .map(|name| format!("ignoring the variable {name:?}, which is no setting"));
    for note in strays.chain(notes.iter().cloned()) {
        _ = writeln!(io::stderr(), "note: {note}");
    }
    print(|out| out.write_all(manifest.as_bytes()))
}

fn read(file: Option<&PathBuf>) -> Result<String, input::Error> {
    let bytes = match file {
        Some(path) => input::read_bytes(input::open(path)?, MAX_MANIFEST)?,
        None if io::stdin().is_terminal() => {
            return Err(input::Error(
                "it is a terminal; pipe a manifest in, or name a file".into(),
            ));
        }
        None => input::read_bytes(io::stdin().lock(), MAX_MANIFEST)?,
    };
    // Decoding forgives a stray byte after `#`, which in a manifest may be part of a value.
    let is_utf8 = str::from_utf8(&bytes).is_ok();
    let text = input::decode(bytes)?;
    match text
        .lines()
        .position(|line| !is_utf8 && line.contains(char::REPLACEMENT_CHARACTER))
    {
        Some(index) => Err(input::Error(format!(
            "line {} is not UTF-8; save the file as UTF-8",
            index + 1
        ))),
        None => Ok(text),
    }
}

/// Checks the settings as the sidecar will, so that a wrong one never reaches a pod.
fn options(matches: &ArgMatches, given: &Given) -> Result<Options, Error> {
    if let Some((key, why)) = NOT_FOR_SIDECARS
        .iter()
        .find(|(key, _)| given.get(key).is_some())
    {
        return Err(given.refuse(key, why).into());
    }
    let mut in_pod = given.clone();
    in_pod.derive("resolv-conf", vec!["/dev/null".into()], "inject");
    let settings = Settings::new(in_pod)?;
    let pods_nameserver = SocketAddr::from((Ipv4Addr::LOCALHOST, parse::DNS_PORT));
    if !settings
        .listen
        .iter()
        .any(|&listener| reachable(listener) == pods_nameserver)
    {
        return Err(given
            .refuse("listen", "the pod will ask 127.0.0.1:53; add that address")
            .into());
    }
    if !(settings.allow.iter()).any(|range| range.contains(&pods_nameserver.ip())) {
        let why = "the pod will ask from 127.0.0.1; add 127.0.0.0/8";
        return Err(given.refuse("allow", why).into());
    }
    if !settings.admin.ip().is_unspecified() || settings.admin.port() == 0 {
        let why =
            "the kubelet probes a fixed port at the pod's address; write 0.0.0.0:PORT or [::]:PORT";
        return Err(given.refuse("admin", why).into());
    }

    let namespaces = settings.selection.scopes.iter().map(Scope::to_string);
    let follows_relay = matches!(settings.source, Source::Relay(_));
    let passed = SETTINGS
        .iter()
        .filter(|setting| !["config", "kubeconfig"].contains(&setting.key));
    Ok(Options {
        wiring: matches
            .get_one("wiring")
            .copied()
            .unwrap_or(Wiring::DnsConfig),
        fallback_nameserver: settings.fallback_nameserver,
        image: matches.get_one("image").cloned(),
        cpu_limit: matches.get_one("cpu-limit").copied(),
        search: matches
            .get_many("search")
            .into_iter()
            .flatten()
            .cloned()
            .collect(),
        variables: passed
            .filter_map(|setting| {
                Some((setting.variable(), given.get(setting.key)?.items.join(",")))
            })
            .collect(),
        cluster_dns: None,
        cluster_domain: without_root(&settings.rules.domain),
        watch: match settings.selection.scopes[..] {
            _ if settings.source == Source::Nothing => Watch::Nothing,
            [Scope::All] if follows_relay => Watch::Relay(Vec::new()),
            _ if follows_relay => Watch::Relay(namespaces.collect()),
            [] => Watch::OwnNamespace,
            [Scope::All] => Watch::AllNamespaces,
            _ => Watch::Namespaces(namespaces.collect()),
        },
        dns_ports: settings
            .listen
            .iter()
            .map(SocketAddr::port)
            .filter(|&port| port != 0)
            .collect(),
        admin_port: settings.admin.port(),
        max_endpoints: given.get("max-endpoints").map(|_| settings.max_endpoints),
        cache_size: usize::try_from(settings.cache_size).unwrap_or(usize::MAX),
        sync_timeout: settings.sync_timeout,
    })
}

fn image(text: &str) -> Result<String, &'static str> {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-/:@+[]".contains(&byte);
    match text.bytes().all(allowed)
        && text.ends_with(|last: char| last.is_ascii_alphanumeric() || last == '_')
    {
        true => Ok(text.into()),
        false => Err("write REGISTRY/NAME:TAG or REGISTRY/NAME@DIGEST"),
    }
}

fn millicores(text: &str) -> Result<u32, &'static str> {
    let (number, unit) = text
        .strip_suffix('m')
        .map_or((text, 1000.0), |rest| (rest, 1.0));
    let millicores = number
        .parse::<f64>()
        .ok()
        .map(|number| (number * unit).round());
    millicores
        .filter(|millicores| (1.0..=1e6).contains(millicores))
        .map(|millicores| millicores as u32)
        .ok_or("write cores or millicores, such as 0.2 or 200m")
}

fn without_root(name: &hickory_proto::rr::Name) -> String {
    name.to_ascii().trim_end_matches('.').into()
}
