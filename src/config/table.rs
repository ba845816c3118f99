//! Every setting, once. Flags, variables, keys of the file and `--help` all come from here, and
//! `crate::generated` makes the chart's schema and the docs' tables of it.

use clap::{Arg, ArgAction};

use self::Part::{Injection, Node, Shared};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    Switch,
    Single,
    List,
}

/// A part of the chart that has `settings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Shared,
    Node,
    Injection,
}

impl Part {
    pub const ALL: &[Self] = &[Shared, Node, Injection];
}

#[derive(Debug)]
pub(crate) struct Setting {
    pub key: &'static str,
    pub shape: Shape,
    pub value_name: &'static str,
    /// As a user would write it. `None` if there is none, or if it depends on the surroundings.
    pub default: Option<&'static str>,
    pub help: &'static str,
    /// Whether a running server takes a change.
    pub reloads: bool,
    /// What the docs say after `help`, in Markdown.
    #[cfg_attr(not(test), expect(dead_code))]
    pub more: &'static str,
    /// Those that take it. None does where the chart sets it, or it names a file.
    #[cfg_attr(not(test), expect(dead_code))]
    pub parts: &'static [Part],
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
        more: "",
        parts: Part::ALL,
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

#[rustfmt::skip]
pub(crate) static SETTINGS: &[Setting] = &[
    single("config", "FILE", "A YAML file of settings").not_in_chart(),
    single("annotations", "FILE", "The pod's annotations, from the downward API; each podnamed/KEY is a setting")
        .not_in_chart().more("See [annotations](#annotations)."),
    list("listen", "ADDR", "Where to serve DNS, over UDP and TCP").or("127.0.0.1:53")
        .not_in_chart().more("`[::]` takes IPv4 too."),
    single("admin", "ADDR", "Where to serve /metrics, /healthz and /readyz").or("[::]:9153")
        .not_in_chart().more("See [metrics](metrics.md)."),
    list("allow", "CIDR", "Clients that may ask; others get REFUSED").or(PRIVATE_RANGES)
        .only_in(&[Shared, Node]).more("A list replaces the default. Pods on some clouds have public addresses."),
    list("upstream", "ADDR", "Where to forward, in order of preference; also tcp://ADDR and tls://ADDR#NAME [default: the nameservers of --resolv-conf]")
        .reloads().more("The port of [TLS](limits.md#tcp-and-tls) defaults to 853. A link-local address names its interface, as in `fe80::53%eth1`. podnamed's own address is left out of the default."),
    list("route", "SUFFIX=ADDR", "Another upstream for a domain; the longest suffix wins").reloads(),
    single("upstream-ca", "FILE", "The certificates, in PEM, that tls:// upstreams are verified against [default: the public roots]").reloads().not_in_chart(),
    list("host", "PATTERN=IP", "A fixed address for a name, with its PTR, or for all below *.name")
        .reloads().more("See [names of your own](own-names.md)."),
    single("hosts-file", "FILE", "Fixed addresses, in the format of /etc/hosts").reloads().not_in_chart(),
    list("alias", "PATTERN=NAME", "Make a name, or all below *.name, a CNAME of another").reloads(),
    list("block", "SUFFIX", "Answer NXDOMAIN for a domain and all below it, and ask no upstream")
        .reloads().more("It [guards against mistakes](own-names.md#what-to-know), not against the pod itself."),
    single("ip-family", "4|6", "Give no addresses of the other family, and ask no upstream for them [default: both]").reloads(),
    list("zone-file", "FILE", "Serve a zone from a file in the format of RFC 1035; write ZONE=FILE if the file does not name its zone")
        .reloads().not_in_chart().more("See [zone files](own-names.md#zone-files)."),
    list("namespace", "NS", "A namespace to hold [default: the pod's or the kubeconfig's; all of an objects file]")
        .not_in_chart().more("Behind a relay, the default is all."),
    switch("all-namespaces", "Hold every namespace").not_in_chart(),
    list("service", "NAME", "Hold only this Service, and ask the API server only for it").not_in_chart(),
    single("kubeconfig", "FILE", "How to reach the cluster [default: KUBECONFIG, then the pod's service account]")
        .not_in_chart().more("`~/.kube/config` is used only when named."),
    single("objects", "FILE", "Take Services and EndpointSlices from a YAML or JSON file, in place of a cluster").not_in_chart(),
    switch("demo", "Serve a built-in example cluster on 127.0.0.1:1053")
        .not_in_chart().more("The admin port is then on loopback."),
    single("watch-from", "HOST:PORT", "Take each Service from a relay when it is first asked about; needs no credentials")
        .only_in(&[Node, Injection]).more("That [relay](relay.md) gives every namespace. The port defaults to 9154."),
    single("relay", "ADDR", "Serve what is held to other podnameds, for their --watch-from")
        .not_in_chart().more("It serves the clients in `--allow`. The port defaults to 9154."),
    single("relay-memory", "SIZE", "The bytes that a relay may spend on its subscribers").or("256Mi")
        .only_in(&[Shared]).more("See [its limits](relay.md#limits)."),
    single("behind", "NAMESPACE/NAME", "The Service that leads to this replica; /readyz fails while that is an upstream")
        .not_in_chart().more("The Service must be one that podnamed holds."),
    switch("no-watch", "Hold nothing: only forward and cache").only_in(&[Injection]),
    single("cluster-domain", "NAME", "The cluster's domain [default: from the search list, else cluster.local]"),
    single("endpoint-names", "ip|pod", "What SRV and PTR records call a pod that has no hostname").or("ip")
        .more("See [endpoints and their names](records.md#endpoints-and-their-names)."),
    switch("unready-names", "Give names to pods that are starting or terminating, too"),
    list("publish-unready", "SERVICE", "List every pod of this Service, ready or not: NAME, NAMESPACE/NAME or *")
        .more("See [pods that are not ready](records.md#pods-that-are-not-ready)."),
    single("node", "NAME", "The node that podnamed runs on, for the names same.node and same.zone")
        .not_in_chart().more("See [those names](records.md#names-for-a-zone-or-a-node)."),
    single("topology-zone", "NAME", "The zone that podnamed runs in [default: that of any endpoint on --node]")
        .not_in_chart().more("An empty value counts as none, so the downward API can pass a label that the pod may lack."),
    switch("authoritative", "Answer NXDOMAIN for unknown names in a watched namespace, in place of forwarding")
        .more("See [whose name it is](records.md#whose-name-it-is). Not with `--service`."),
    single("prefer", "local|upstream", "Whose answer comes first for a Service that podnamed holds").or("local"),
    single("ttl", "SECONDS", "The TTL of podnamed's own answers").or("5"),
    switch("rotate", "Rotate the addresses of an answer; =false keeps the upstream's order").or("true"),
    switch("oversize-srv", "Send up to 8,000 bytes of SRV records over UDP to a loopback client without EDNS")
        .only_in(&[Node, Injection]).more("See [size](records.md#size)."),
    single("sync-timeout", "DURATION|never", "How long /readyz and SRV questions wait for the first list").or("5s"),
    single("max-stale", "DURATION", "How long an expired reply or an unwatched SRV set is trusted").or("1h"),
    single("max-endpoints", "N", "Past this many endpoints the largest Services are let go, and their names forwarded").or("200000")
        .more("It also sets [a limit in bytes](limits.md#limits)."),
    single("state-dir", "DIR", "Keep the last known objects here, for the next start").not_in_chart(),
    single("resolv-conf", "FILE", "Where the default upstreams and the search list come from").or("/etc/resolv.conf").not_in_chart(),
    single("write-resolv-conf", "FILE", "Write a copy of --resolv-conf with podnamed as its nameserver")
        .not_in_chart().more("It needs a listener on port 53."),
    switch("fallback-nameserver", "List cluster DNS after podnamed in the pod's resolv.conf, for when podnamed is down")
        .only_in(&[Injection]).more("See [what clients make of it](clients.md#a-fallback-nameserver)."),
    single("cache-size", "SIZE", "The cache's bytes, bookkeeping included; 0 turns it off").or("2Mi"),
    single("drain", "DURATION", "Go on answering for this long after SIGTERM, with /readyz failing").or("0s").only_in(&[Injection]),
    single("log-format", "text|json", "How to write logs; levels come from RUST_LOG").or("text"),
    switch("log-queries", "Log every query; =failures logs only those that fail")
        .more("Logging all about doubles the CPU time of a query."),
];

pub(super) const VARIABLE_PREFIX: &str = "PODNAMED_";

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

    const fn more(self, more: &'static str) -> Self {
        Self { more, ..self }
    }

    const fn only_in(self, parts: &'static [Part]) -> Self {
        Self { parts, ..self }
    }

    const fn not_in_chart(self) -> Self {
        self.only_in(&[])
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

    pub(super) fn names_a_path(&self) -> bool {
        self.value_name.ends_with("FILE") || self.value_name == "DIR"
    }

    pub fn variable(&self) -> String {
        VARIABLE_PREFIX.to_owned() + &self.key.to_ascii_uppercase().replace('-', "_")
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
        let flag = Arg::new(self.key)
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
