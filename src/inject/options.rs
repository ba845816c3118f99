//! What the user asks of the sidecar, already validated.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::Path;

use serde_json::Value;

use super::resources::Resources;
use crate::cluster::schema::SHARE;
use crate::config::input::{self, MIB};
use crate::config::layers::Values;
use crate::config::{
    ANNOTATION_PREFIX, Error, RawSettings, SETTINGS, Settings, Source, annotations, parse,
    reachable,
};
use crate::dns::zone::Scope;

/// The settings that inject cannot pass on to the sidecar, each with what to do instead.
#[rustfmt::skip]
pub const NOT_FOR_SIDECARS: &[(&str, &str)] = &[
    ("objects", "the sidecar would not have that file; remove it, and the sidecar watches its cluster"),
    ("annotations", "inject gives the sidecar its pod's annotations; remove it"),
    ("behind", "it is for a podnamed that runs behind a Service; remove it"),
    ("demo", "a sidecar serves its own cluster; remove it"),
    ("resolv-conf", "the sidecar reads the pod's own; use --upstream and --search"),
    ("state-dir", "inject gives the sidecar a state folder; remove it"),
    ("write-resolv-conf", "inject chooses that file; remove it"),
    ("watch-token", "inject gives the sidecar a token; remove it"),
    ("namespace-annotations", "the webhook and the relay supply them; annotate the Namespace"),
    ("supervise", "the sidecar always runs with it; remove it"),
    ("memory-limit", "the sidecar reads its container's limit; use the flag --memory-limit"),
    ("expect-namespace", "inject sets it where the wiring needs it; use -n"),
];

/// The settings whose files the sidecar can take from a ConfigMap.
pub(super) const FROM_CONFIG_MAP: [&str; 2] = ["hosts-file", "zone-file"];

/// Where the sidecar mounts that ConfigMap.
pub(super) const FILES_DIR: &str = "/etc/podnamed-files";

/// inject reads these files itself, so their paths mean nothing to the sidecar.
const READ_HERE: [&str; 3] = ["config", "kubeconfig", "upstream-ca"];

/// Whether a value that the user gives for this setting reaches the sidecar as it is.
pub(super) fn is_for_sidecars(key: &str) -> bool {
    !READ_HERE.contains(&key) && NOT_FOR_SIDECARS.iter().all(|(refused, _)| *refused != key)
}

pub(super) const NAMESPACE_ANNOTATIONS: &str = "PODNAMED_NAMESPACE_ANNOTATIONS";

/// They travel in an annotation, and all of a pod's together may have 256 KiB.
const MAX_CERTIFICATE_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Options {
    pub wiring: Wiring,
    /// Whether the user named no wiring, so that an earlier one stays.
    pub has_default_wiring: bool,
    /// Whether the pod may ask cluster DNS when the sidecar fails.
    pub fallback_nameserver: bool,
    /// Whether `only` is enforced, so that no container may go around the sidecar.
    pub has_allow_list: bool,
    pub image: Option<String>,
    /// The names of Secrets to add to the pod's own.
    pub image_pull_secrets: Vec<String>,
    pub resources: Resources,
    /// Those of the pod's annotations, which come first.
    pub pod_resources: Resources,
    /// For workloads that name no namespace.
    pub default_namespace: Option<String>,
    /// The ConfigMap that holds the sidecar's hosts file and zone files.
    pub config_map: Option<String>,
    /// Those of `--upstream-ca`, in PEM.
    pub certificates: Option<String>,
    /// More search domains, after the cluster's.
    pub search: Vec<String>,
    /// The settings of `serve` that were given, as variables and their values.
    pub variables: Vec<(String, String)>,
    /// As found in the current cluster. It serves where `--upstream` was not given.
    pub cluster_dns: Option<IpAddr>,
    pub cluster_domain: String,
    pub watch: Watch,
    pub dns_ports: Vec<u16>,
    pub admin_port: u16,
    pub max_endpoints: Option<usize>,
    pub cache_size: usize,
    /// The sidecar's settings, against which a pod's annotations are checked.
    pub raw: RawSettings,
    /// A warning for each setting that has no effect.
    pub ineffective_settings: Vec<String>,
}

/// How the pod's look-ups reach the sidecar.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Wiring {
    /// The sidecar writes a resolv.conf, and the other containers mount it
    Mount,
    /// Set dnsPolicy: None, and make the sidecar the nameserver in dnsConfig
    DnsConfig,
}

impl Wiring {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DnsConfig => "dns-config",
            Self::Mount => "mount",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Watch {
    OwnNamespace,
    Namespaces(Vec<String>),
    AllNamespaces,
    /// Takes Services from a relay: those of these namespaces, or else of any.
    Relay(Vec<String>),
    Nothing,
}

impl Watch {
    fn of(settings: &Settings) -> Self {
        let namespaces = settings.selection.scopes.iter().map(Scope::to_string);
        match (&settings.source, &settings.selection.scopes[..]) {
            (Source::Nothing, _) => Self::Nothing,
            (Source::Relay(_), [Scope::All]) => Self::Relay(Vec::new()),
            (Source::Relay(_), _) => Self::Relay(namespaces.collect()),
            (_, []) => Self::OwnNamespace,
            (_, [Scope::All]) => Self::AllNamespaces,
            _ => Self::Namespaces(namespaces.collect()),
        }
    }

    pub(super) fn only_namespace(&self) -> Option<&str> {
        match self {
            Self::Namespaces(watched) | Self::Relay(watched) if let [only] = &watched[..] => {
                Some(only)
            }
            _ => None,
        }
    }

    pub(super) fn needs_api_server(&self) -> bool {
        !matches!(self, Self::Relay(_) | Self::Nothing)
    }
}

impl Options {
    /// Checks the settings as the sidecar will, so that a wrong one never reaches a pod.
    pub fn new(raw: &RawSettings, wiring: Wiring) -> Result<Self, Error> {
        if let Some((key, why)) = (NOT_FOR_SIDECARS.iter()).find(|(key, _)| raw.get(key).is_some())
        {
            return Err(raw.refuse(key, why));
        }
        if let Some((file, _)) = raw.iter().find(|(it, _)| FROM_CONFIG_MAP.contains(&it.key)) {
            let why = "the sidecar would not have that file; put it in a ConfigMap and pass \
                       --config-map, or give each entry as --host NAME=IP";
            return Err(raw.refuse(file.key, why));
        }
        let mut in_pod = raw.clone();
        in_pod.set_if_absent("resolv-conf", vec!["/dev/null".into()], "inject");
        let settings = Settings::new(in_pod.clone())?;
        require_reachable(&settings)?;
        let passed = (raw.iter()).filter(|(setting, _)| !READ_HERE.contains(&setting.key));
        let ports = settings.listen.iter().map(SocketAddr::port);
        Ok(Self {
            wiring,
            has_default_wiring: false,
            fallback_nameserver: settings.fallback_nameserver,
            has_allow_list: settings.resolver.rules.has_allow_list(),
            image: None,
            image_pull_secrets: Vec::new(),
            default_namespace: None,
            config_map: None,
            resources: Resources::default(),
            pod_resources: Resources::default(),
            certificates: raw.optional("upstream-ca", |path| certificates(path.as_ref()))?,
            search: Vec::new(),
            variables: passed
                .map(|(setting, value)| (setting.variable(), value.items.join(",")))
                .collect(),
            cluster_dns: None,
            cluster_domain: cluster_domain(&settings),
            watch: Watch::of(&settings),
            dns_ports: ports.filter(|&port| port != 0).collect(),
            admin_port: settings.admin.port(),
            max_endpoints: raw.get("max-endpoints").map(|_| settings.max_endpoints),
            cache_size: usize::try_from(settings.resolver.cache_size).unwrap_or(usize::MAX),
            raw: in_pod.as_variables(),
            ineffective_settings: settings.without_effect().collect(),
        })
    }

    /// As [`Self::new`], where the hosts file and the zone files are keys of this ConfigMap.
    pub fn with_config_map(raw: &RawSettings, wiring: Wiring, name: &str) -> Result<Self, Error> {
        let (mut rest, mut files) = (raw.clone(), Vec::new());
        for setting in (SETTINGS.iter()).filter(|it| FROM_CONFIG_MAP.contains(&it.key)) {
            if rest.take(setting.key).is_some() {
                let paths = raw.list(setting.key, in_config_map)?;
                files.push((setting.variable(), paths.join(",")));
            }
        }
        if files.is_empty() {
            let why = "--config-map is not used; name its keys with --hosts-file or --zone-file";
            return Err(Error(why.into()));
        }
        let mut options = Self::new(&rest, wiring)?;
        options.variables.extend(files);
        options.config_map = Some(name.into());
        Ok(options)
    }

    /// The options for one pod. Its annotations stay annotations, which the sidecar reads itself,
    /// but its resources, its grants and its `dnsConfig` must suit them.
    pub(super) fn annotated(&self, annotations: &Value) -> Result<Self, String> {
        let mut own = Values::new();
        for (name, value) in annotations.as_object().into_iter().flatten() {
            match (name.strip_prefix(ANNOTATION_PREFIX), value.as_str()) {
                (None, _) => {}
                (_, None) => {
                    let name = name.escape_debug();
                    return Err(format!(
                        "the annotation {name} must be text; put it in quotes"
                    ));
                }
                (Some(key), _) if annotations::RESERVED.contains(&key) => {}
                (_, Some(value)) => _ = own.insert(name.clone(), value.into()),
            }
        }
        let mut options = self.clone();
        options.pod_resources = Resources::of_annotations(annotations)?;
        if own.is_empty() {
            return Ok(options);
        }
        let settings =
            Settings::with_annotations(self.raw.clone(), own).map_err(|error| error.0)?;
        let mut wrong = settings.ignored_annotations.iter();
        match wrong.find(|why| !self.ineffective_settings.contains(why)) {
            Some(why) => Err(why.clone()),
            None => Ok(options.suiting(&settings)),
        }
    }

    /// The options for the pods of a Namespace with these annotations. A pod starts without a wrong
    /// one, as the running pods do, unless that is the allow-list.
    pub fn in_namespace(&self, mut annotations: Values) -> Result<Self, String> {
        let mut options = self.clone();
        annotations.retain(|name, _| name.starts_with(ANNOTATION_PREFIX) && name != SHARE);
        if annotations.is_empty() {
            return Ok(options);
        }
        let json = serde_json::json!(annotations).to_string();
        (options.raw).set_if_absent("namespace-annotations", vec![json.clone()], "the Namespace");
        options.variables.push((NAMESPACE_ANNOTATIONS.into(), json));
        let settings = Settings::with_annotations(options.raw.clone(), Values::new());
        Ok(options.suiting(&settings.map_err(|error| error.0)?))
    }

    fn suiting(self, settings: &Settings) -> Self {
        let ignored = settings.ignored_annotations.iter().cloned();
        Self {
            fallback_nameserver: settings.fallback_nameserver,
            has_allow_list: settings.resolver.rules.has_allow_list(),
            cluster_domain: cluster_domain(settings),
            watch: Watch::of(settings),
            ineffective_settings: ignored.chain(settings.without_effect()).collect(),
            ..self
        }
    }

    pub(super) fn variable(&self, name: &str) -> Option<&str> {
        let found = self.variables.iter().find(|(own, _)| own == name);
        found.map(|(_, value)| value.as_str())
    }
}

fn require_reachable(settings: &Settings) -> Result<(), Error> {
    let nameserver = SocketAddr::from((Ipv4Addr::LOCALHOST, parse::DNS_PORT));
    let (key, why) = if !(settings.listen.iter()).any(|&at| reachable(at) == nameserver) {
        ("listen", "the pod will ask 127.0.0.1:53; add that address")
    } else if !(settings.resolver.allow.iter()).any(|range| range.contains(&nameserver.ip())) {
        ("allow", "the pod will ask from 127.0.0.1; add 127.0.0.0/8")
    } else if !settings.admin.ip().is_unspecified() || settings.admin.port() == 0 {
        (
            "admin",
            "the pod's port and Prometheus need a fixed port on every address; write \
             0.0.0.0:PORT or [::]:PORT",
        )
    } else {
        return Ok(());
    };
    Err(settings.raw.refuse(key, why))
}

/// Turns `KEY` or `ZONE=KEY` into the same with the sidecar's path.
fn in_config_map(item: &str) -> Result<String, String> {
    let (zone, key) = item.split_at(item.find('=').map_or(0, |at| at + 1));
    if let Some(zone) = zone.strip_suffix('=') {
        parse::name(zone)?;
    }
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    match key.bytes().all(allowed) && !key.trim_matches('.').is_empty() {
        true => Ok(format!("{zone}{FILES_DIR}/{key}")),
        false => Err("with --config-map it names a key of that ConfigMap, not a path".into()),
    }
}

fn cluster_domain(settings: &Settings) -> String {
    let domain = settings.zone.domain.to_ascii();
    domain.trim_end_matches('.').into()
}

/// The certificates alone, since the file may hold a private key as well.
fn certificates(path: &Path) -> Result<String, String> {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let text = input::read(path, MIB).map_err(|error| error.0)?;
    let mut pem = String::new();
    for (body, _) in (text.split(BEGIN).skip(1)).filter_map(|rest| rest.split_once(END)) {
        let lines = [BEGIN].into_iter().chain(body.split_whitespace());
        pem.extend(lines.chain([END]).flat_map(|line| [line, "\n"]));
    }
    match pem.len() <= MAX_CERTIFICATE_BYTES {
        true => Ok(pem),
        false => Err(format!(
            "a pod can carry {} KiB of certificates; keep only those that sign the upstreams'",
            MAX_CERTIFICATE_BYTES >> 10
        )),
    }
}
