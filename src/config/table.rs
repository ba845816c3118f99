//! Every setting, once. Flags, variables, keys of the file and `--help` all come from here, and
//! the chart's schema and the docs' tables are generated from it.

use clap::{Arg, ArgAction};

use self::Part::{Injection, Node, Shared};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Switch,
    Single,
    List,
}

/// A part of the chart that has `settings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Shared,
    Node,
    Injection,
}

impl Part {
    pub const ALL: &[Self] = &[Shared, Node, Injection];
}

#[derive(Debug)]
pub struct Setting {
    pub key: &'static str,
    pub shape: Shape,
    pub value_name: &'static str,
    /// As a user would write it. `None` if there is none, or if it depends on the surroundings.
    pub default: Option<&'static str>,
    pub help: &'static str,
    /// Whether a running server takes a change.
    pub reloads: bool,
    /// Whether an annotation adds to the value, and does not replace it.
    pub has_layers: bool,
    /// What the docs say after `help`, in Markdown.
    pub more: &'static str,
    /// The parts of the chart whose `settings` accept it. Empty if the chart sets it itself, or if
    /// it names a file.
    pub parts: &'static [Part],
    /// Why a pod's annotation may not set it, if it may not.
    no_annotation: Option<&'static str>,
}

const fn switch(key: &'static str, help: &'static str) -> Setting {
    Setting {
        shape: Shape::Switch,
        ..single(key, "BOOL", help).or("false")
    }
}

const fn single(key: &'static str, value_name: &'static str, help: &'static str) -> Setting {
    Setting {
        key,
        shape: Shape::Single,
        value_name,
        default: None,
        help,
        reloads: false,
        has_layers: false,
        more: "",
        parts: Part::ALL,
        no_annotation: None,
    }
}

const fn list(key: &'static str, value_name: &'static str, help: &'static str) -> Setting {
    Setting {
        shape: Shape::List,
        ..single(key, value_name, help)
    }
}

const PRIVATE_RANGES: &str = "127.0.0.0/8, 10.0.0.0/8, 172.16.0.0/12, 192.168.0.0/16, \
    169.254.0.0/16, 100.64.0.0/10, ::1/128, fc00::/7, fe80::/10";

const OPENS_ACCESS: &str = "it decides who can reach podnamed";
const CHOOSES_SOURCE: &str = "it decides whether podnamed needs credentials";
const SET_BY_INJECT: &str = "it must suit the sidecar's container";
const SET_BY_WEBHOOK: &str = "it carries the settings of an earlier layer";
const NEEDS_MEMORY: &str = "the memory limit depends on it";

#[rustfmt::skip]
pub static SETTINGS: &[Setting] = &[
    single("config", "FILE", "A YAML file of settings").not_in_chart(),
    single("annotations", "FILE", "A downward API file of the pod's annotations; each annotation podnamed/KEY gives the setting KEY")
        .not_in_chart().more("See [annotations](#annotations)."),
    list("listen", "ADDR", "Where to serve DNS, over UDP and TCP").or("127.0.0.1:53")
        .not_an_annotation(OPENS_ACCESS).not_in_chart().more("`[::]` accepts IPv4 too."),
    single("admin", "ADDR", "Where to serve /metrics, /healthz and /readyz").or("[::]:9153")
        .not_an_annotation(OPENS_ACCESS).not_in_chart().more("See [metrics](metrics.md)."),
    list("allow", "CIDR", "The clients that may send queries; others get REFUSED").or(PRIVATE_RANGES)
        .not_an_annotation(OPENS_ACCESS).only_in(&[Shared, Node]).more("A list replaces the default. Pods on some clouds have public addresses."),
    list("upstream", "ADDR", "The DNS servers to forward queries to, in order of preference; write tcp://ADDR for TCP and tls://ADDR#NAME for TLS [default: the nameservers of --resolv-conf]")
        .reloads().more("The port of [TLS](limits.md#tcp-and-tls) defaults to 853. A link-local address names its interface, as in `fe80::53%eth1`. podnamed's own address is left out of the default."),
    list("route", "SUFFIX=ADDR", "Forward the queries for this domain to another server; the longest matching suffix wins").in_layers(),
    single("upstream-ca", "FILE", "The CA certificates, in PEM, that tls:// upstreams are verified against [default: the public root CAs]").reloads().not_in_chart(),
    list("host", "PATTERN=IP", "Answer a name with a fixed address; a PATTERN is a name, or *.name for all names below it")
        .in_layers().more("See [names of your own](own-names.md)."),
    single("hosts-file", "FILE", "A file of fixed addresses, in the format of /etc/hosts").reloads().not_in_chart(),
    list("alias", "PATTERN=NAME", "Answer a name, or all names below *.name, with a CNAME to another name").in_layers(),
    list("block", "SUFFIX", "Answer NXDOMAIN for a domain and all names below it, without asking an upstream")
        .in_layers(),
    list("only", "SUFFIX", "Resolve only this domain and the names below it; any other query gets NXDOMAIN, and no upstream hears of it")
        .in_layers().more("See [an allow-list](../allow-list.md)."),
    switch("audit", "Refuse nothing for --only and --block, but log each name that they would refuse; without --only, log every name").in_layers(),
    single("ip-family", "4|6", "Answer only with IPv4 or only with IPv6 addresses; queries for the other kind get an empty answer at once [default: both]").reloads(),
    list("zone-file", "FILE", "Serve a zone from a file in the format of RFC 1035; write ZONE=FILE if the file does not name its zone")
        .reloads().not_in_chart().more("See [zone files](own-names.md#zone-files)."),
    list("namespace", "NS", "A namespace whose Services to watch [default: the namespace of the pod or the kubeconfig; with --objects, all]")
        .not_in_chart().more("With `--watch-from`, the default is every namespace."),
    switch("all-namespaces", "Watch the Services of every namespace").not_in_chart(),
    list("service", "NAME", "Watch only the Services of this name, instead of all in the namespace").not_in_chart(),
    single("kubeconfig", "FILE", "The kubeconfig for reaching the API server [default: KUBECONFIG, then the pod's service account]")
        .not_in_chart().more("`~/.kube/config` is used only when named."),
    single("objects", "FILE", "Read Services and EndpointSlices from a YAML or JSON file, instead of watching a cluster").not_in_chart(),
    switch("demo", "Serve a built-in example cluster on 127.0.0.1:1053")
        .not_an_annotation(CHOOSES_SOURCE).not_in_chart().more("The admin port then listens only on loopback."),
    single("watch-from", "HOST:PORT", "Get Services from a podnamed that runs with --relay, instead of from the API server; this needs no Role")
        .not_an_annotation(CHOOSES_SOURCE).only_in(&[Node, Injection]).more("podnamed subscribes to each Service at that [relay](relay.md) when it is first looked up. The port defaults to 9154."),
    single("watch-token", "FILE", "A service account's token with the audience podnamed, to show the relay of --watch-from; it is read for each connection").not_in_chart(),
    single("live-settings", "NAMESPACE/NAME", "A ConfigMap of settings for sidecars; a relay watches it, and a sidecar of that relay takes its values in place of its own variables")
        .not_an_annotation(SET_BY_WEBHOOK).not_in_chart().more("See [layers](#layers)."),
    single("namespace-annotations", "JSON", "The annotations of the pod's Namespace, which hold until a relay has sent them")
        .not_an_annotation(SET_BY_WEBHOOK).not_in_chart(),
    single("relay", "ADDR", "Act as a relay: on this address, pass the watched Services on to podnameds that run with --watch-from")
        .not_an_annotation(OPENS_ACCESS).not_in_chart().more("`--allow` limits its clients if you set that, or `--relay-share all`. The port defaults to 9154."),
    single("relay-share", "namespace|all", "Whether a relay gives a sidecar only its own namespace's Services and those shared with it, or asks for no token and gives all [default: namespace; with --objects or --demo, all]")
        .not_an_annotation(OPENS_ACCESS).only_in(&[Shared]).more("See [sharing](../fleet.md#share-a-service)."),
    single("relay-memory", "SIZE", "The most memory that a relay may use for the podnameds that connect to it").or("256Mi")
        .not_an_annotation(NEEDS_MEMORY).only_in(&[Shared]).more("See [its limits](relay.md#limits)."),
    single("behind", "NAMESPACE/NAME", "The Service that sends queries to this pod; /readyz fails if that Service is also an upstream, since queries would loop")
        .not_an_annotation("it is for a podnamed that runs behind a Service").not_in_chart().more("The Service must be one that podnamed watches."),
    switch("no-watch", "Watch no Services; only forward and cache").only_in(&[Injection])
        .not_an_annotation(CHOOSES_SOURCE),
    single("cluster-domain", "NAME", "The cluster's domain [default: taken from the search list in --resolv-conf, or else cluster.local]"),
    single("endpoint-names", "ip|pod", "How SRV and PTR records name a pod that has no hostname: by its IP address or by its pod name").or("ip")
        .more("See [endpoints and their names](records.md#endpoints-and-their-names)."),
    switch("unready-names", "Resolve a pod's own name even while the pod is starting or terminating"),
    list("publish-unready", "SERVICE", "List the pods of this Service even when they are not ready, like publishNotReadyAddresses; write NAME, NAMESPACE/NAME or *")
        .more("See [pods that are not ready](records.md#pods-that-are-not-ready)."),
    list("mesh", "SERVICE", "The pods of this Service form a mesh: name them as --endpoint-names pod does, and list them as --publish-unready does; write NAME, NAMESPACE/NAME or *")
        .more("See [a mesh](../mesh.md)."),
    single("node", "NAME", "The node that podnamed runs on, which the names same.node.SERVICE and same.zone.SERVICE need")
        .not_in_chart().more("See [those names](records.md#names-for-a-zone-or-a-node)."),
    single("topology-zone", "NAME", "The availability zone that podnamed runs in [default: the zone of any endpoint on --node]")
        .not_in_chart().more("An empty value counts as none, so the downward API can pass a label that the pod may lack."),
    switch("authoritative", "Answer NXDOMAIN for unknown names in a watched namespace, instead of forwarding them")
        .more("See [whose name it is](records.md#whose-name-it-is). It cannot be combined with `--service`."),
    single("prefer", "auto|local|upstream", "For a watched Service, whether podnamed's own records or the upstream's answer count; auto prefers podnamed's for headless Services and pods [default: auto; with --authoritative, --objects or --demo, local]")
        .more("See [whose name it is](records.md#whose-name-it-is)."),
    single("ttl", "SECONDS", "The TTL of the records that podnamed makes itself").or("5"),
    switch("rotate", "Change the order of addresses from one answer to the next; --rotate=false keeps the upstream's order").or("true"),
    switch("oversize-srv", "Send up to 8,000 bytes of SRV records over UDP to a loopback client without EDNS")
        .only_in(&[Node, Injection]).more("See [size](records.md#size)."),
    single("sync-timeout", "DURATION|never", "At start-up, how long /readyz and SRV queries wait for podnamed to load the Services").or("5s"),
    single("max-stale", "DURATION", "How long to go on serving an expired answer while the upstream fails, and the last known SRV records while the watch is down").or("1h"),
    single("max-endpoints", "N", "The most endpoints to keep in memory; beyond that, podnamed drops the largest Services and forwards their names").or("200000")
        .not_an_annotation(NEEDS_MEMORY).more("It also sets [a limit in bytes](limits.md#limits)."),
    single("state-dir", "DIR", "Save the watched Services in this directory, so that podnamed can answer after a restart even if the API server is down").not_in_chart(),
    single("resolv-conf", "FILE", "The file that the default upstreams and the search list are read from").or("/etc/resolv.conf").not_in_chart(),
    single("write-resolv-conf", "FILE", "Write a copy of --resolv-conf with podnamed as its nameserver")
        .not_in_chart().more("It needs a listener on port 53."),
    switch("fallback-nameserver", "List cluster DNS after podnamed in the pod's resolv.conf, so that look-ups work while podnamed is down")
        .only_in(&[Injection]).more("See [when that is safe](limits.md#a-fallback-nameserver)."),
    single("cache-size", "SIZE", "The most memory that the cache may use; 0 turns the cache off").or("2Mi")
        .not_an_annotation(NEEDS_MEMORY),
    single("drain", "DURATION", "After SIGTERM, how long to go on answering queries while /readyz fails").or("0s").only_in(&[Injection]),
    switch("supervise", "Run the server under a small parent process that holds its sockets, and restarts it when it dies or hangs")
        .not_an_annotation(SET_BY_INJECT).not_in_chart().more("See [the supervisor](limits.md#the-supervisor)."),
    single("memory-limit", "SIZE", "The container's memory limit; with --supervise, the server is restarted when its heap passes two thirds of it")
        .not_an_annotation(SET_BY_INJECT).not_in_chart(),
    single("expect-namespace", "NS", "Refuse to start unless the variable POD_NAMESPACE names this namespace")
        .not_an_annotation(SET_BY_INJECT).not_in_chart().more("`inject --wiring dns-config` sets it, because the search list that it writes suits only one namespace."),
    single("log-format", "text|json", "The format of the log; the variable RUST_LOG sets its level").or("text"),
    switch("log-queries", "Log every query; --log-queries=failures logs only those that fail")
        .more("Logging every query about doubles the CPU time of a query."),
];

pub(super) const VARIABLE_PREFIX: &str = "PODNAMED_";
pub const ANNOTATION_PREFIX: &str = "podnamed/";

impl Setting {
    const fn or(self, default: &'static str) -> Self {
        Self {
            default: Some(default),
            ..self
        }
    }

    const fn reloads(self) -> Self {
        Self {
            reloads: true,
            ..self
        }
    }

    /// It reloads too.
    const fn in_layers(self) -> Self {
        Self {
            has_layers: true,
            ..self.reloads()
        }
    }

    const fn more(self, more: &'static str) -> Self {
        Self { more, ..self }
    }

    const fn only_in(self, parts: &'static [Part]) -> Self {
        Self { parts, ..self }
    }

    const fn not_in_chart(self) -> Self {
        self.only_in(&[])
    }

    const fn not_an_annotation(self, why: &'static str) -> Self {
        Self {
            no_annotation: Some(why),
            ..self
        }
    }

    pub fn why_not_an_annotation(&self) -> Option<&'static str> {
        match self.names_a_path() {
            true => Some("it names a file"),
            false => self.no_annotation,
        }
    }

    /// Whether a change in the chart reaches running sidecars. The webhook fits the upstreams to
    /// each pod, and a wrong one would cut a sidecar off from its relay.
    pub fn is_live(&self) -> bool {
        self.parts.contains(&Injection)
            && self.why_not_an_annotation().is_none()
            && !["upstream", "prefer"].contains(&self.key)
    }

    pub fn named(key: &str) -> Option<&'static Self> {
        SETTINGS.iter().find(|setting| setting.key == key)
    }

    /// The setting that a mistyped key most likely meant.
    pub(super) fn nearest(key: &str) -> Option<&'static Self> {
        let key = key.to_ascii_lowercase().replace('_', "-");
        let likeness = |setting: &&Self| strsim::jaro_winkler(&key, setting.key);
        let nearest = SETTINGS
            .iter()
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        nearest.filter(|setting| likeness(setting) > 0.85)
    }

    fn names_a_path(&self) -> bool {
        self.value_name.ends_with("FILE") || self.value_name == "DIR"
    }

    pub fn variable(&self) -> String {
        VARIABLE_PREFIX.to_owned() + &self.key.to_ascii_uppercase().replace('-', "_")
    }

    /// The flag's name within clap. `inject` has a `--memory-limit` of its own, which is no setting.
    pub(super) fn flag_id(&self) -> &'static str {
        match self.key {
            "memory-limit" => "container-memory-limit",
            key => key,
        }
    }

    pub fn flag(&self) -> Arg {
        let repeat = if self.shape == Shape::List {
            " (repeatable)"
        } else {
            ""
        };
        let default = match self.default {
            Some(default) if default != "false" => format!(" [default: {default}]"),
            _ => String::new(),
        };
        // Every flag appends, so that a single one given twice can be refused with both values.
        let flag = Arg::new(self.flag_id())
            .long(self.key)
            .value_name(self.value_name)
            .action(ArgAction::Append)
            .help_heading("Settings")
            .help(format!("{}{repeat}{default}", self.help));
        match self.shape {
            Shape::Switch => flag
                .num_args(0..=1)
                .require_equals(true)
                .default_missing_value("true"),
            Shape::Single | Shape::List => flag.allow_negative_numbers(true),
        }
    }
}
