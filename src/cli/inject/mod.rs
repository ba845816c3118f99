//! `podnamed inject`: a manifest in, the same with the sidecar out.

mod cluster_dns;

use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};

use super::Error;
use super::flags::{option, switch, with_settings};
use super::output::print;
use crate::config::input::{self, MIB};
use crate::config::{RawSettings, parse};
use crate::dns::rules::as_written;
use crate::dns::zone::is_label;
use crate::inject::{self, NOT_FOR_SIDECARS, Options, Outcome, Refusal, Resources, Wiring};

const MAX_MANIFEST: u64 = 16 * MIB;

const EXAMPLES: &str = "\
Examples:
  podnamed inject --image IMAGE app.yaml | kubectl apply -f -
  podnamed inject --image IMAGE --mesh mesh app.yaml | kubectl apply -f -
  kubectl get deploy web -o yaml | podnamed inject --remove | kubectl apply -f -

IMAGE is where you pushed podnamed's image. The sidecar gets the settings as environment variables.
A workload that has the sidecar already keeps each earlier option that you do not give again.";

/// These are accepted, but a sidecar has no use for them.
const FOR_OTHER_SERVERS: [&str; 5] = ["listen", "allow", "relay", "relay-memory", "node"];

pub(super) fn command() -> Command {
    let own = [
        Arg::new("file")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("The manifest, in YAML or JSON [default: standard input]"),
        option("filename", "FILE", "The manifest, given as for kubectl")
            .short('f')
            .value_parser(value_parser!(PathBuf))
            .conflicts_with("file"),
        Arg::new("default-namespace")
            .short('n')
            .value_name("NAMESPACE")
            .value_parser(|text: &str| parse::label(text))
            .help(
                "The namespace of workloads whose manifest names none; not the same as --namespace",
            ),
        option(
            "context",
            "NAME",
            "For --wiring dns-config, the kubeconfig context in which to look up the address of cluster DNS [default: the current one]",
        ),
        option(
            "wiring",
            "WIRING",
            "How the pod's look-ups reach the sidecar [default: mount]",
        )
        .value_parser(value_parser!(Wiring)),
        option(
            "image",
            "IMAGE",
            "The sidecar's image [default: podnamed:<version>, which you must build and push]",
        )
        .value_parser(image),
        option(
            "cpu-request",
            "CPU",
            "The sidecar's CPU request [default: 10m, or 2% of the pod's if that is less; in a Guaranteed pod, the limit]",
        ),
        option(
            "cpu-limit",
            "CPU",
            "The sidecar's CPU limit [default: 100m if all the pod's containers have one]",
        ),
        option(
            "memory-request",
            "SIZE",
            "The sidecar's memory request [default: 16Mi, or 2% of the pod's if that is less; in a Guaranteed pod, the limit]",
        ),
        option(
            "memory-limit",
            "SIZE",
            "The sidecar's memory limit [default: 64Mi, or what --max-endpoints and --cache-size need]",
        ),
        option(
            "search",
            "DOMAIN",
            "A search domain to add to the pod's, such as one that the node has (repeatable)",
        )
        .value_parser(|text: &str| parse::name(text.trim()).map(|name| as_written(&name)))
        .value_delimiter(',')
        .action(ArgAction::Append),
        option(
            "config-map",
            "NAME",
            "A ConfigMap to mount in the sidecar; --hosts-file and --zone-file then name its keys",
        )
        .value_parser(object_name),
        switch(
            "remove",
            "Remove the sidecar, and restore the workload as it was",
        ),
    ];
    let command = Command::new("inject").about("Add the sidecar to the workloads in a manifest");
    with_settings(command.args(own))
        .after_help(EXAMPLES)
        .mut_args(|flag| match flag.get_id().as_str() {
            // Under another id it is no setting of the sidecar.
            "kubeconfig" => option(
                "kubeconfig",
                "FILE",
                "For --wiring dns-config, the kubeconfig with which to look up the address of cluster DNS [default: the same as kubectl's]",
            )
            .id("cluster")
            .value_parser(value_parser!(PathBuf)),
            "upstream" => flag.help(
                "The DNS servers that the sidecar forwards queries to [default: the pod's nameservers] (repeatable)",
            ),
            "namespace" => flag.help(
                "A namespace whose Services the sidecar watches (repeatable); if it is the only one, it is also the default for -n",
            ),
            "max-endpoints" => flag
                .help("The most endpoints that the sidecar keeps in memory; its memory limit grows with this [default: 20000]"),
            // inject's own flag, and not the setting.
            "memory-limit" => flag,
            key if NOT_FOR_SIDECARS.iter().any(|(refused, _)| *refused == key) => flag.hide(true),
            key if FOR_OTHER_SERVERS.contains(&key) => flag.hide(true),
            _ => flag,
        })
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let raw = RawSettings::from_process(matches)?.with_file()?;
    let mut options = options(matches, &raw)?;
    let file = matches
        .get_one::<PathBuf>("file")
        .or(matches.get_one("filename"))
        .filter(|path| *path != Path::new("-"));
    let source = file.map_or("standard input".into(), |path| format!("{path:?}"));
    let manifest = read(file).map_err(|why| Error::Usage(format!("{source}: {why}")))?;

    let outcome = match matches.get_flag("remove") {
        true => inject::remove(&manifest),
        false => match inject::inject(&manifest, &options) {
            Err(Refusal::NoUpstream) => {
                let of_settings = raw.optional("kubeconfig", parse::path)?;
                let kubeconfig = matches.get_one("cluster").cloned().or(of_settings);
                let context = matches.get_one::<String>("context").map(String::as_str);
                options.cluster_dns = Some(cluster_dns::find(kubeconfig, context)?);
                inject::inject(&manifest, &options)
            }
            outcome => outcome,
        },
    };
    let Outcome { manifest, notes } = outcome.map_err(|refusal| match refusal {
        Refusal::Unreadable(why) => Error::Usage(format!("{source}: {why}")),
        other => Error::Usage(input::abridge(&other.to_string())),
    })?;
    let unknown_variables = raw
        .unknown_variables
        .iter()
        .map(|name| format!("ignoring the variable {name:?}, which is not a setting"));
    for note in unknown_variables.chain(notes.iter().cloned()) {
        _ = writeln!(io::stderr(), "note: {note}");
    }
    print(|out| out.write_all(manifest.as_bytes()))
}

fn read(file: Option<&PathBuf>) -> Result<String, input::Error> {
    let text = match file {
        Some(path) => input::decode(input::open(path)?, MAX_MANIFEST),
        None if io::stdin().is_terminal() => Err(input::Error(
            "it is a terminal; pipe a manifest in, or name a file".into(),
        )),
        None => input::decode(io::stdin().lock(), MAX_MANIFEST),
    }?;
    // Its comments are written out again.
    input::require_all_text(&text).map(|()| text)
}

fn options(matches: &ArgMatches, raw: &RawSettings) -> Result<Options, Error> {
    let wiring = *matches.get_one("wiring").unwrap_or(&Wiring::Mount);
    let flag = |key: &str| matches.get_one::<String>(key).map(String::as_str);
    let search = matches.get_many("search").into_iter().flatten();
    Ok(Options {
        has_default_wiring: !matches.contains_id("wiring"),
        image: matches.get_one("image").cloned(),
        default_namespace: matches.get_one("default-namespace").cloned(),
        resources: Resources::parse("--", flag).map_err(Error::Usage)?,
        search: search.cloned().collect(),
        ..match flag("config-map") {
            Some(name) => Options::with_config_map(raw, wiring, name)?,
            None => Options::new(raw, wiring)?,
        }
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

fn object_name(text: &str) -> Result<String, &'static str> {
    match text.len() <= 253 && text.split('.').all(is_label) {
        true => Ok(text.into()),
        false => Err("Kubernetes has no such name; use lower-case letters, digits, `-` and `.`"),
    }
}
