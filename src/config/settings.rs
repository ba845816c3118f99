//! The settings as typed values. All are checked here, before anything is bound.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;

use super::error::Error;
use super::raw::{Given, Origin};
use super::resolv_conf::ResolvConf;
use super::source::{self, Selection, Source};
use super::{annotations, downward_api, listeners, names, parse, upstreams, writable};
use crate::input;
use crate::names::Overrides;
use crate::routes::RouteTable;
use crate::search_path::SearchPath;
use crate::zone::{Id, Location, Rules};

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// The text behind the other fields, defaults included.
    pub given: Given,
    pub listen: Vec<SocketAddr>,
    pub admin: SocketAddr,
    pub relay: Option<SocketAddr>,
    pub relay_memory: usize,
    /// The Service that sends queries to this pod.
    pub behind: Option<Id>,
    pub allow: Vec<IpNet>,
    pub routes: RouteTable,
    pub names: Arc<Overrides>,
    /// Also the files that these name in `$INCLUDE`.
    pub zone_files: Vec<PathBuf>,
    pub source: Source,
    pub selection: Selection,
    pub rules: Rules,
    pub search: SearchPath,
    pub rotate: bool,
    pub oversize_srv: bool,
    pub sync_timeout: Option<Duration>,
    pub max_stale: Duration,
    pub max_endpoints: usize,
    pub state_dir: Option<PathBuf>,
    /// The file to write, and its text.
    pub write_resolv_conf: Option<(PathBuf, String)>,
    pub fallback_nameserver: bool,
    pub cache_size: u64,
    pub drain: Duration,
    pub log_json: bool,
    pub log_queries: QueryLog,
    /// What is wrong with each of the pod's annotations that was left out.
    pub ignored_annotations: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum QueryLog {
    Off,
    Failures,
    All,
}

impl Settings {
    /// Completes flags and variables with the annotations, the files and the defaults.
    pub fn new(given: Given) -> Result<Self, Error> {
        let given = with_file_and_defaults(given)?;
        let Some(path) = given.optional("annotations", parse::path)? else {
            return Self::check(given);
        };
        let text = input::read(&path, downward_api::MAX_SIZE)
            .map_err(|why| given.refuse("annotations", why))?;
        let (annotations, unreadable) = downward_api::parse(&text);
        let annotations = annotations.iter().map(|(name, value)| (*name, &**value));
        let mut settings = Self::with_annotations(given, annotations)?;
        settings.ignored_annotations.extend(unreadable);
        settings
            .ignored_annotations
            .truncate(downward_api::MAX_ERRORS);
        Ok(settings)
    }

    /// A wrong annotation is no error: it is left out, and listed in `ignored_annotations`.
    pub fn with_annotations<'a>(
        given: Given,
        annotations: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, Error> {
        let (settings, ignored_annotations) =
            annotations::apply(given.with_defaults(), annotations, Self::check)?;
        Ok(Self {
            ignored_annotations,
            ..settings
        })
    }

    fn check(mut given: Given) -> Result<Self, Error> {
        source::refuse_conflicts(&given)?;
        let resolv_conf = read_resolv_conf(&given)?;
        match resolv_conf.cluster_domain() {
            Some(domain) => {
                given.derive("cluster-domain", vec![domain.to_ascii()], "the search list")
            }
            None => given.derive(
                "cluster-domain",
                vec!["cluster.local".into()],
                "the default",
            ),
        }
        let listen = listeners::dns(&given)?;
        let switch = |given: &Given, key| given.one(key, parse::switch);
        let sync_timeout =
            |text: &str| (text != "never").then(|| parse::duration(text)).transpose();
        let (source, selection) = (Source::new(&given)?, Selection::new(&given)?);
        let domain = given.one("cluster-domain", parse::name)?;
        let (names, zone_files) = names::overrides(&given, &domain)?;
        Ok(Self {
            admin: listeners::admin(&given)?,
            relay: listeners::relay(&given)?,
            relay_memory: (given.one("relay-memory", parse::size)?.try_into())
                .unwrap_or(usize::MAX),
            behind: given.optional("behind", str::parse)?,
            allow: given.list("allow", parse::network)?,
            routes: upstreams::route_table(&mut given, &listen, &resolv_conf)?,
            names: names.into(),
            zone_files,
            rules: Rules {
                domain: domain.clone(),
                ttl: given.one("ttl", parse::ttl)?,
                services: selection.services.clone(),
                on_demand: matches!(source, Source::Relay(_)),
                endpoint_names: given.one("endpoint-names", str::parse)?,
                unready_names: switch(&given, "unready-names")?,
                publish_unready: given.list("publish-unready", str::parse)?,
                location: Location {
                    node: given.optional("node", parse::node)?,
                    zone: given.optional("topology-zone", parse::topology_zone)?,
                },
                authoritative: switch(&given, "authoritative")?,
                max_records: Rules::MAX_RECORDS,
                prefer_upstream: given
                    .one("prefer", |text| parse::either("local", "upstream", text))?,
            },
            source,
            selection,
            search: SearchPath::new(&domain, &resolv_conf.search),
            rotate: switch(&given, "rotate")?,
            oversize_srv: switch(&given, "oversize-srv")?,
            sync_timeout: given.one("sync-timeout", sync_timeout)?,
            max_stale: given.one("max-stale", parse::duration)?,
            max_endpoints: given.one("max-endpoints", parse::count)?,
            state_dir: given.optional("state-dir", parse::path)?,
            write_resolv_conf: resolv_conf_to_write(&given, &listen, &resolv_conf)?,
            fallback_nameserver: switch(&given, "fallback-nameserver")?,
            cache_size: given.one("cache-size", parse::size)?,
            drain: given.one("drain", parse::duration)?,
            log_json: given.one("log-format", |text| parse::either("text", "json", text))?,
            log_queries: given.one("log-queries", |text| match (text, parse::switch(text)) {
                ("failures", _) => Ok(QueryLog::Failures),
                (_, Ok(true)) => Ok(QueryLog::All),
                (_, Ok(false)) => Ok(QueryLog::Off),
                (_, Err(why)) => Err(why + ", or failures"),
            })?,
            ignored_annotations: Vec::new(),
            listen,
            given,
        })
    }

    /// The admin address alone, so that a probe does not depend on the other settings.
    pub fn admin_address(given: Given) -> Result<SocketAddr, Error> {
        listeners::admin(&with_file_and_defaults(given)?)
    }

    /// A warning for each setting that is set but has no effect.
    pub fn without_effect(&self) -> impl Iterator<Item = String> {
        let for_records = [
            "endpoint-names",
            "unready-names",
            "publish-unready",
            "prefer",
        ];
        let idle = self.given.iter().filter(move |(setting, value)| {
            self.source == Source::Nothing
                && for_records.contains(&setting.key)
                && setting
                    .default
                    .is_none_or(|default| value.items != [default])
        });
        idle.map(|(setting, _)| {
            let why = "it has no effect with no-watch, where the upstream makes every record; \
                       set it there, or use --watch-from";
            self.given.refuse(setting.key, why).0
        })
    }

    /// The checks that matter only to a server.
    pub fn require_servable(&self) -> Result<(), Error> {
        self.require_upstream()?;
        if let Some(dir) = &self.state_dir {
            writable::folder(dir).map_err(|why| self.given.refuse("state-dir", why))?;
        }
        if let Some((file, _)) = &self.write_resolv_conf {
            writable::file(file).map_err(|why| self.given.refuse("write-resolv-conf", why))?;
        }
        Ok(())
    }

    /// Only a command that forwards needs an upstream.
    pub fn require_upstream(&self) -> Result<(), Error> {
        match self.routes.default.is_empty() {
            true => Err(self.given.refuse(
                "upstream",
                "there is no upstream besides podnamed itself; pass --upstream with cluster DNS's \
                 address, which `kubectl -n kube-system get service kube-dns` shows on most clusters",
            )),
            false => Ok(()),
        }
    }
}

fn with_file_and_defaults(given: Given) -> Result<Given, Error> {
    let mut given = given.with_file()?;
    if given.optional("demo", parse::switch)? == Some(true) {
        given.derive("listen", vec!["127.0.0.1:1053".into()], "the demo");
        given.derive("admin", vec!["127.0.0.1:9153".into()], "the demo");
        given.derive("cluster-domain", vec!["cluster.local".into()], "the demo");
    }
    Ok(given.with_defaults())
}

fn read_resolv_conf(given: &Given) -> Result<ResolvConf, Error> {
    let path = given.one("resolv-conf", parse::path)?;
    let by_default = given
        .get("resolv-conf")
        .is_some_and(|value| value.origin == Origin::Default);
    match by_default && !path.exists() {
        true => Ok(ResolvConf::default()),
        false => ResolvConf::read(&path).map_err(|why| given.refuse("resolv-conf", why)),
    }
}

fn resolv_conf_to_write(
    given: &Given,
    listen: &[SocketAddr],
    resolv_conf: &ResolvConf,
) -> Result<Option<(PathBuf, String)>, Error> {
    const KEY: &str = "write-resolv-conf";
    let Some(path) = given.optional(KEY, parse::path)? else {
        return Ok(None);
    };
    if path == given.one("resolv-conf", parse::path)?
        && given
            .get("upstream")
            .is_some_and(|value| matches!(value.origin, Origin::Derived(_)))
    {
        return Err(given.refuse(
            KEY,
            "the next start would find no upstream in it; write another file, or pass --upstream",
        ));
    }
    let Some(&listener) = listen.iter().find(|it| it.port() == parse::DNS_PORT) else {
        return Err(given.refuse(KEY, "resolv.conf cannot name a port; listen on port 53"));
    };
    let own = listeners::reachable(listener).ip();
    let text = match given.one("fallback-nameserver", parse::switch)? {
        true => resolv_conf.preferring(own),
        false => resolv_conf.pointing_at(own),
    };
    Ok(Some((path, text)))
}
