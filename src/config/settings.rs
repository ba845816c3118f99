//! The settings as typed values. All are checked here, before anything is bound.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::error::Error;
use super::layers::{self, Values};
use super::raw::{Origin, RawSettings};
use super::relayed::Relayed;
use super::resolv_conf::ResolvConf;
use super::source::{self, Selection, Source};
use super::zone_file::ZoneFiles;
use super::{downward_api, listeners, parse, rules, upstreams, writable};
use crate::config::input;
use crate::dns::resolver::{QueryLog, ResolverSettings};
use crate::dns::zone::{Id, Location, ZoneSettings};

#[derive(Clone, Debug)]
pub struct Settings {
    /// The text behind the other fields, defaults included.
    pub raw: RawSettings,
    pub listen: Vec<SocketAddr>,
    pub admin: SocketAddr,
    pub relay: Option<SocketAddr>,
    pub relay_memory: usize,
    pub relay_shares_all: bool,
    pub watch_token: Option<PathBuf>,
    /// The ConfigMap with the chart's layer of settings.
    pub live_settings: Option<Id>,
    /// The Service that sends queries to this pod.
    pub behind: Option<Id>,
    pub resolver: ResolverSettings,
    /// Also the files that these name in `$INCLUDE`.
    pub zone_files: ZoneFiles,
    pub rules_without_effect: Vec<String>,
    pub source: Source,
    pub selection: Selection,
    pub zone: ZoneSettings,
    pub max_endpoints: usize,
    pub state_dir: Option<PathBuf>,
    /// The file to write, and its text.
    pub write_resolv_conf: Option<(PathBuf, String)>,
    pub fallback_nameserver: bool,
    pub drain: Duration,
    pub supervise: bool,
    pub memory_limit: Option<u64>,
    expected_namespace: Option<String>,
    pub log_json: bool,
    /// What is wrong with each value of a layer that was left out.
    pub ignored_annotations: Vec<String>,
}

impl Settings {
    /// Completes flags and variables with the annotations, the files and the defaults.
    pub fn new(raw: RawSettings) -> Result<Self, Error> {
        let mut raw = with_file_and_defaults(raw)?;
        let (mut of_pod, mut unreadable) = (Values::new(), Vec::new());
        if let Some(path) = raw.optional("annotations", parse::path)? {
            let text = input::read(&path, downward_api::MAX_SIZE)
                .map_err(|why| raw.refuse("annotations", why))?;
            (of_pod, unreadable) = downward_api::parse(&text)?;
        }
        let state_dir = raw.optional("state-dir", parse::path)?;
        if let (Some(dir), Some(_), None) = (state_dir, raw.get("watch-from"), &raw.relayed) {
            raw.relayed = Relayed::load(&dir).unwrap_or_else(|input::Error(why)| {
                unreadable.push(format!(
                    "cannot use the settings that the relay last sent: {why}"
                ));
                None
            });
        }
        let mut settings = Self::with_annotations(raw, of_pod)?;
        settings.ignored_annotations.extend(unreadable);
        settings
            .ignored_annotations
            .truncate(downward_api::MAX_ERRORS);
        Ok(settings)
    }

    /// A wrong annotation is left out, and listed in `ignored_annotations`. Only one for the
    /// allow-list is an error, since the pod could then resolve everything.
    pub fn with_annotations(raw: RawSettings, of_pod: Values) -> Result<Self, Error> {
        let applied = layers::apply(raw, of_pod, Self::check)?;
        let mut settings = applied.settings;
        settings.raw.relayed.get_or_insert_default().last_good = applied.accepted;
        settings.ignored_annotations = applied.ignored;
        Ok(settings)
    }

    fn check(mut raw: RawSettings) -> Result<Self, Error> {
        source::refuse_conflicts(&raw)?;
        let resolv_conf = read_resolv_conf(&raw)?;
        match resolv_conf.cluster_domain() {
            Some(domain) => {
                raw.set_if_absent("cluster-domain", vec![domain.to_ascii()], "the search list")
            }
            None => raw.set_if_absent(
                "cluster-domain",
                vec!["cluster.local".into()],
                "the default",
            ),
        }
        let listen = listeners::dns(&raw)?;
        let switch = |raw: &RawSettings, key| raw.required(key, parse::switch);
        let sync_timeout =
            |text: &str| (text != "never").then(|| parse::duration(text)).transpose();
        let (source, selection) = (Source::new(&raw)?, Selection::new(&raw)?);
        let authoritative = switch(&raw, "authoritative")?;
        // Only in a real cluster does the upstream know the same Services.
        let prefer = match source {
            Source::Cluster { .. } | Source::Relay(_) if !authoritative => "auto",
            _ => "local",
        };
        raw.set_if_absent("prefer", vec![prefer.into()], "the default");
        let domain = raw.required("cluster-domain", parse::name)?;
        let loaded = rules::load(&raw, &domain, &resolv_conf.search)?;
        let fallback_nameserver = switch(&raw, "fallback-nameserver")?;
        if fallback_nameserver && raw.layers().iter().any(|it| it.get("only").is_some()) {
            let why =
                "the pod would get from cluster DNS what `only` refuses; remove one of the two";
            return Err(raw.refuse("fallback-nameserver", why));
        }
        let relay_shares_all = source::relay_shares_all(&mut raw, &source)?;
        let mesh = raw.list("mesh", str::parse)?;
        Ok(Self {
            admin: listeners::admin(&raw)?,
            relay: listeners::relay(&raw)?,
            relay_memory: (raw.required("relay-memory", parse::size)?.try_into())
                .unwrap_or(usize::MAX),
            relay_shares_all,
            watch_token: raw.optional("watch-token", parse::path)?,
            live_settings: raw.optional("live-settings", |text| {
                (text.parse()).map_err(|_| "write a ConfigMap as NAMESPACE/NAME".into())
            })?,
            behind: raw.optional("behind", str::parse)?,
            resolver: ResolverSettings {
                rules: loaded.rules.into(),
                routes: upstreams::route_table(&mut raw, &listen, &resolv_conf)?,

                allow: raw.list("allow", parse::network)?,
                client_timeout: resolv_conf.timeout(),
                sync_timeout: raw.required("sync-timeout", sync_timeout)?,
                cache_size: raw.required("cache-size", parse::size)?,
                max_stale: raw.required("max-stale", parse::duration)?,
                rotate: switch(&raw, "rotate")?,
                oversize_srv: switch(&raw, "oversize-srv")?,
                log_queries: raw.required("log-queries", |text| {
                    match (text, parse::switch(text)) {
                        ("failures", _) => Ok(QueryLog::Failures),
                        (_, Ok(true)) => Ok(QueryLog::All),
                        (_, Ok(false)) => Ok(QueryLog::Off),
                        (_, Err(why)) => Err(why + ", or failures"),
                    }
                })?,
            },
            zone_files: loaded.zone_files,
            rules_without_effect: loaded.without_effect,
            zone: ZoneSettings {
                domain: domain.clone(),
                ttl: raw.required("ttl", parse::ttl)?,
                services: selection.services.clone(),
                on_demand: matches!(source, Source::Relay(_)),
                endpoint_names: raw.required("endpoint-names", str::parse)?,
                unready_names: switch(&raw, "unready-names")?,
                publish_unready: [raw.list("publish-unready", str::parse)?, mesh.clone()].concat(),
                mesh,
                location: Location {
                    node: raw.optional("node", parse::node)?,
                    zone: raw.optional("topology-zone", parse::topology_zone)?,
                },
                authoritative,
                max_records: ZoneSettings::MAX_RECORDS,
                prefer: raw.required("prefer", str::parse)?,
            },
            source,
            selection,
            max_endpoints: raw.required("max-endpoints", parse::count)?,
            state_dir: raw.optional("state-dir", parse::path)?,
            write_resolv_conf: resolv_conf_to_write(&raw, &listen, &resolv_conf)?,
            fallback_nameserver,
            drain: raw.required("drain", parse::duration)?,
            supervise: switch(&raw, "supervise")?,
            memory_limit: raw.optional("memory-limit", parse::memory_limit)?,
            expected_namespace: raw.optional("expect-namespace", parse::label)?,
            log_json: raw.required("log-format", |text| parse::either("text", "json", text))?,
            ignored_annotations: Vec::new(),
            listen,
            raw,
        })
    }

    /// The admin address alone, so that a probe does not depend on the other settings.
    pub fn admin_address(raw: RawSettings) -> Result<SocketAddr, Error> {
        listeners::admin(&with_file_and_defaults(raw)?)
    }

    /// A warning for each setting that is set but has no effect.
    pub fn without_effect(&self) -> impl Iterator<Item = String> {
        let for_records = [
            "endpoint-names",
            "unready-names",
            "publish-unready",
            "mesh",
            "prefer",
        ];
        let ineffective = self.raw.iter().filter(move |(setting, value)| {
            self.source == Source::Nothing
                && for_records.contains(&setting.key)
                && !matches!(value.origin, Origin::Derived(_))
                && setting
                    .default
                    .is_none_or(|default| value.items != [default])
        });
        let ineffective = ineffective.map(|(setting, _)| {
            let why = "it has no effect with no-watch, where the upstream makes every record; \
                       set it there, or use --watch-from";
            self.raw.refuse(setting.key, why).0
        });
        let ineffective = ineffective.chain(self.rules_without_effect.iter().cloned());
        ineffective.chain(self.resolver.routes.left_out.iter().map(|plain| {
            format!(
                "the upstream {plain} is never asked, since it follows a tls:// one and would get \
                 its queries in clear; remove it, or put it first"
            )
        }))
    }

    /// The checks that matter only to a server.
    pub fn require_servable(&self) -> Result<(), Error> {
        self.require_expected_namespace()?;
        self.require_upstream()?;
        if let Some(dir) = &self.state_dir {
            writable::folder(dir).map_err(|why| self.raw.refuse("state-dir", why))?;
        }
        if let Some((file, _)) = &self.write_resolv_conf {
            writable::file(file).map_err(|why| self.raw.refuse("write-resolv-conf", why))?;
        }
        Ok(())
    }

    pub fn require_expected_namespace(&self) -> Result<(), Error> {
        let Some(expected) = &self.expected_namespace else {
            return Ok(());
        };
        let why = match std::env::var("POD_NAMESPACE") {
            Ok(actual) if actual == *expected => return Ok(()),
            Ok(actual) => format!(
                "this pod is in the namespace {actual:?}, where its short names would lead to the \
                 Services of {expected:?}; run inject again with -n {}, or with --wiring mount",
                actual.escape_debug()
            ),
            Err(_) => "the variable POD_NAMESPACE is not set; give it the pod's \
                       metadata.namespace by the downward API"
                .into(),
        };
        Err(self.raw.refuse("expect-namespace", why))
    }

    /// Whether the user has set this, and has not left it to its default.
    pub fn is_given(&self, key: &str) -> bool {
        (self.raw.get(key))
            .is_some_and(|value| !matches!(value.origin, Origin::Default | Origin::Derived(_)))
    }

    /// Only a command that forwards needs an upstream.
    pub fn require_upstream(&self) -> Result<(), Error> {
        match self.resolver.routes.default.is_empty() {
            true => Err(self.raw.refuse(
                "upstream",
                "there is no upstream besides podnamed itself; pass --upstream with cluster DNS's \
                 address, which `kubectl -n kube-system get service kube-dns` shows on most clusters",
            )),
            false => Ok(()),
        }
    }
}

fn with_file_and_defaults(raw: RawSettings) -> Result<RawSettings, Error> {
    let mut raw = raw.with_file()?;
    if raw.optional("demo", parse::switch)? == Some(true) {
        raw.set_if_absent("listen", vec!["127.0.0.1:1053".into()], "the demo");
        raw.set_if_absent("admin", vec!["127.0.0.1:9153".into()], "the demo");
        raw.set_if_absent("cluster-domain", vec!["cluster.local".into()], "the demo");
    }
    Ok(raw.with_defaults())
}

fn read_resolv_conf(raw: &RawSettings) -> Result<ResolvConf, Error> {
    let path = raw.required("resolv-conf", parse::path)?;
    let by_default = raw
        .get("resolv-conf")
        .is_some_and(|value| value.origin == Origin::Default);
    match by_default && !path.exists() {
        true => Ok(ResolvConf::default()),
        false => ResolvConf::read(&path).map_err(|why| raw.refuse("resolv-conf", why)),
    }
}

fn resolv_conf_to_write(
    raw: &RawSettings,
    listen: &[SocketAddr],
    resolv_conf: &ResolvConf,
) -> Result<Option<(PathBuf, String)>, Error> {
    const KEY: &str = "write-resolv-conf";
    let Some(path) = raw.optional(KEY, parse::path)? else {
        return Ok(None);
    };
    if path == raw.required("resolv-conf", parse::path)?
        && raw
            .get("upstream")
            .is_some_and(|value| matches!(value.origin, Origin::Derived(_)))
    {
        return Err(raw.refuse(
            KEY,
            "the next start would find no upstream in it; write another file, or pass --upstream",
        ));
    }
    let Some(&listener) = listen.iter().find(|it| it.port() == parse::DNS_PORT) else {
        return Err(raw.refuse(KEY, "resolv.conf cannot name a port; listen on port 53"));
    };
    let own = listeners::reachable(listener).ip();
    let text = match raw.required("fallback-nameserver", parse::switch)? {
        true => resolv_conf.preferring(own),
        false => resolv_conf.pointing_at(own),
    };
    Ok(Some((path, text)))
}
