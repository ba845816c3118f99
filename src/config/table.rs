//! Every setting, once. Flags, variables, keys of the file and `--help` all come from here.

use clap::{Arg, ArgAction};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    Switch,
    Single,
    List,
}

#[derive(Debug)]
pub(crate) struct Setting {
    pub key: &'static str,
    pub shape: Shape,
    value_name: &'static str,
    /// As a user would write it. `None` if there is none, or if it depends on the surroundings.
    pub default: Option<&'static str>,
    help: &'static str,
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
    single("config", "FILE", "A YAML file of settings"),
    single("annotations", "FILE", "The pod's annotations, from the downward API; each podnamed/KEY is a setting"),
    list("listen", "ADDR", "Where to serve DNS, over UDP and TCP").or("127.0.0.1:53"),
    single("admin", "ADDR", "Where to serve /metrics, /healthz and /readyz").or("[::]:9153"),
    list("allow", "CIDR", "Clients that may ask; others get REFUSED").or(PRIVATE_RANGES),
    list("upstream", "ADDR", "Where to forward, in order of preference; also tcp://ADDR and tls://ADDR#NAME [default: the nameservers of --resolv-conf]"),
    list("route", "SUFFIX=ADDR", "Another upstream for a domain; the longest suffix wins"),
    single("upstream-ca", "FILE", "The certificates, in PEM, that tls:// upstreams are verified against [default: the public roots]"),
    list("host", "PATTERN=IP", "A fixed address for a name, with its PTR, or for all below *.name"),
    single("hosts-file", "FILE", "Fixed addresses, in the format of /etc/hosts"),
    list("alias", "PATTERN=NAME", "Make a name, or all below *.name, a CNAME of another"),
    list("block", "SUFFIX", "Answer NXDOMAIN for a domain and all below it, and ask no upstream"),
    single("ip-family", "4|6", "Give no addresses of the other family, and ask no upstream for them"),
    list("zone-file", "FILE", "Serve a zone from a file in the format of RFC 1035; write ZONE=FILE if the file does not name its zone"),
    list("namespace", "NS", "A namespace to hold [default: the pod's or the kubeconfig's; all of an objects file]"),
    switch("all-namespaces", "Hold every namespace"),
    list("service", "NAME", "Hold only this Service, and ask the API server only for it"),
    single("kubeconfig", "FILE", "How to reach the cluster [default: KUBECONFIG, then the pod's service account]"),
    single("objects", "FILE", "Take Services and EndpointSlices from a YAML or JSON file, in place of a cluster"),
    switch("demo", "Serve a built-in example cluster on 127.0.0.1:1053"),
    single("watch-from", "HOST:PORT", "Take each Service from a relay when it is first asked about; needs no credentials"),
    single("relay", "ADDR", "Serve what is held to other podnameds, for their --watch-from"),
    single("relay-memory", "SIZE", "The bytes that a relay may spend on its subscribers").or("256Mi"),
    switch("no-watch", "Hold nothing: only forward and cache"),
    single("cluster-domain", "NAME", "The cluster's domain [default: from the search list, else cluster.local]"),
    single("endpoint-names", "ip|pod", "What SRV and PTR records call a pod that has no hostname").or("ip"),
    switch("unready-names", "Give names to pods that are starting or terminating, too"),
    list("publish-unready", "SERVICE", "List every pod of this Service, ready or not: NAME, NAMESPACE/NAME or *"),
    single("node", "NAME", "The node that podnamed runs on, for the names same.node and same.zone"),
    single("topology-zone", "NAME", "The zone that podnamed runs in [default: that of any endpoint on --node]"),
    switch("authoritative", "Answer NXDOMAIN for unknown names in a watched namespace, in place of forwarding"),
    single("prefer", "local|upstream", "Whose answer comes first for a Service that podnamed holds").or("local"),
    single("ttl", "SECONDS", "The TTL of podnamed's own answers").or("5"),
    switch("rotate", "Rotate the addresses of an answer; =false keeps the upstream's order").or("true"),
    switch("oversize-srv", "Send up to 8,000 bytes of SRV records over UDP to a loopback client without EDNS"),
    single("sync-timeout", "DURATION|never", "How long /readyz and SRV questions wait for the first list").or("5s"),
    single("max-stale", "DURATION", "How long an expired reply or an unwatched SRV set is trusted").or("1h"),
    single("max-endpoints", "N", "Past this many endpoints the largest Services are let go, and their names forwarded").or("200000"),
    single("state-dir", "DIR", "Keep the last known objects here, for the next start"),
    single("resolv-conf", "FILE", "Where the default upstreams and the search list come from").or("/etc/resolv.conf"),
    single("write-resolv-conf", "FILE", "Write a copy of --resolv-conf with podnamed as its nameserver"),
    switch("fallback-nameserver", "List cluster DNS after podnamed in the pod's resolv.conf, for when podnamed is down"),
    single("cache-size", "SIZE", "The cache's bytes, bookkeeping included; 0 turns it off").or("2Mi"),
    single("drain", "DURATION", "Go on answering for this long after SIGTERM, with /readyz failing").or("0s"),
    single("log-format", "text|json", "How to write logs; levels come from RUST_LOG").or("text"),
    switch("log-queries", "Log every query; =failures logs only those that fail"),
];

pub(super) const VARIABLE_PREFIX: &str = "PODNAMED_";

impl Setting {
    const fn or(self, default: &'static str) -> Self {
        Self {
            default: Some(default),
            ..self
        }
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
