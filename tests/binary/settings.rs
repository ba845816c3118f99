//! Where settings come from, and how wrong ones are refused.

use crate::support::*;

const BASE: &str = "--no-watch --upstream 127.0.0.1:1";

/// What `check` says about one setting: its value and origin.
fn checked(command: &mut std::process::Command, key: &str) -> (String, String) {
    let text = output(command);
    let line = text
        .lines()
        .find_map(|line| line.strip_prefix(&format!("{key}: ")))
        .unwrap();
    let (value, origin) = line.split_once("  # ").unwrap();
    (value.trim().into(), origin.into())
}

#[test]
fn a_flag_comes_before_a_variable_before_the_file_before_the_default() {
    let folder = Folder::new();
    let file = folder.write(
        "config.yaml",
        "ttl: 1\ndrain: 1s\nmax-stale: 1m\nallow: 10.0.0.0/8\nauthoritative: true\n",
    );
    let mut command = podnamed(&format!("check {BASE} --ttl 3 --authoritative=false"));
    command.envs([
        ("PODNAMED_CONFIG", &*file),
        ("PODNAMED_TTL", "2"),
        ("PODNAMED_DRAIN", "2s"),
        ("PODNAMED_LISTEN", "127.0.0.1, [::1]:54"),
    ]);
    let from_file = format!("the file {file}");
    for (key, value, origin) in [
        ("ttl", "3", "the flag --ttl"),
        ("drain", "2s", "the variable PODNAMED_DRAIN"),
        (
            "listen",
            "127.0.0.1, [::1]:54",
            "the variable PODNAMED_LISTEN",
        ),
        ("max-stale", "1m", &from_file),
        ("allow", "10.0.0.0/8", &from_file),
        ("cache-size", "2Mi", "the default"),
    ] {
        assert_eq!(checked(&mut command, key), (value.into(), origin.into()));
    }
}

#[test]
fn resolv_conf_gives_the_upstreams_less_podnamed_and_the_cluster_domain() {
    let folder = Folder::new();
    let text = "search shop.svc.k8s.test svc.k8s.test k8s.test\nnameserver 127.0.0.1\nnameserver 127.0.0.9\noptions ndots:5\n";
    let mut command = podnamed(&format!(
        "check --no-watch --resolv-conf {}",
        folder.write("resolv.conf", text)
    ));
    assert_eq!(checked(&mut command, "upstream").0, "127.0.0.9:53");
    assert_eq!(
        checked(&mut command, "cluster-domain"),
        ("k8s.test.".into(), "the search list".into())
    );
    assert_refused(
        command.args(["--listen", "0.0.0.0"]),
        &["no upstream besides podnamed itself", "--upstream"],
    );
}

#[test]
fn wrong_flags_are_refused_by_serve_and_check_with_the_setting_the_value_and_the_fix() {
    #[rustfmt::skip]
    let cases: &[(&str, &[&str])] = &[
        ("--upstream kube-dns.kube-system", &["upstream = \"kube-dns.kube-system\"", "the flag --upstream", "host name", "IP:PORT"]),
        ("--upstream dns.example:53", &["host name"]),
        ("--upstream https://10.0.0.1", &["tcp://", "tls://"]),
        ("--upstream tls://dns.example", &["host name", "tls://9.9.9.9#"]),
        ("--upstream tls://127.0.0.1#a..b", &["certificate"]),
        ("--upstream 127.0.0.1:2#dns.example", &["only for tls://"]),
        ("--upstream fe80::1%none0", &["no interface \"none0\""]),
        ("--upstream 127.0.0.2%lo", &["only an IPv6 address"]),
        ("--upstream tls://127.0.0.1 --upstream-ca /dev/null", &["no certificate"]),
        ("--upstream 10.0.0.1:0", &["no DNS server"]),
        ("--upstream 127.0.0.1", &["own listener"]),
        ("--upstream tcp://127.0.0.5:54 --listen 0.0.0.0:54", &["own listener"]),
        ("--route corp=127.0.0.1:53", &["own listener"]),
        ("--route corp", &["SUFFIX=ADDR"]),
        ("--host db=db.corp", &["host name"]),
        ("--host a..b=10.0.0.1", &["not a domain name"]),
        ("--listen localhost", &["host name"]),
        ("--listen 0.0.0.0:54 --listen 127.0.0.1:54", &["overlaps"]),
        ("--admin 127.0.0.1:53", &["another port"]),
        ("--allow 10.0.0.0/33", &["10.0.0.0/8"]),
        ("--cluster-domain ${DOMAIN}", &["nothing expanded", "$(DOMAIN)"]),
        ("--cluster-domain $DOMAIN", &["nothing expanded", "$(DOMAIN)"]),
        ("--cluster-domain $(DOMAIN)", &["define DOMAIN in the container's `env`"]),
        ("--ttl 5 --ttl 6", &["ttl = \"5,6\"", "one value"]),
        ("--ttl -1", &["number of seconds"]),
        ("--ttl=", &["empty"]),
        ("--max-stale 60", &["such as 500ms"]),
        ("--max-stale 99999999h", &["up to a year"]),
        ("--cache-size 2mb", &["2Mi"]),
        ("--max-endpoints 0", &["above 0"]),
        ("--prefer both", &["local or upstream"]),
        ("--endpoint-names name", &["ip or pod"]),
        ("--log-queries=maybe", &["true or false"]),
        ("--demo", &["no-watch", "cannot be combined with demo"]),
        ("--hosts-file /no/such/file", &["hosts-file", "cannot open"]),
        ("--config /no/such/file", &["config", "cannot open"]),
        ("--resolv-conf /no/such/file", &["resolv-conf", "cannot open"]),
        ("--write-resolv-conf /no/such/file", &["cannot write", "emptyDir"]),
        ("--write-resolv-conf out --listen 127.0.0.1:54", &["port 53"]),
        ("--upstraem 10.0.0.1", &["--upstream"]),
    ];
    for (options, mentions) in cases {
        for command in ["serve", "check"] {
            assert_refused(
                &mut podnamed(&format!("{command} {BASE} {options}")),
                mentions,
            );
        }
    }
}

#[test]
fn wrong_sources_are_refused() {
    #[rustfmt::skip]
    let cases: &[(&str, &[&str])] = &[
        ("", &["no cluster to watch", "--demo"]),
        ("--kubeconfig /no/such/file", &["kubeconfig", "/no/such/file"]),
        ("--objects /no/such/file", &["objects", "cannot open"]),
        ("--demo --namespace Shop", &["namespace = \"Shop\"", "lower-case"]),
        ("--demo --namespace a --all-namespaces", &["cannot be combined"]),
        ("--demo --service web --authoritative", &["cannot be combined", "NXDOMAIN"]),
        ("--state-dir /dev/null/state", &["not a folder"]),
    ];
    for (options, mentions) in cases {
        assert_refused(
            &mut podnamed(&format!("serve --upstream 127.0.0.1:1 {options}")),
            mentions,
        );
    }
    assert_refused(&mut podnamed("serve --no-watch"), &["no upstream"]);
}

#[test]
fn wrong_variables_are_refused_and_those_of_kubernetes_are_no_settings() {
    let with = |name: &str, value: &str| {
        let mut command = podnamed(&format!("check {BASE}"));
        command.env(name, value);
        command
    };
    assert_refused(
        &mut with("PODNAMED_TTL", "soon"),
        &["ttl = \"soon\"", "the variable PODNAMED_TTL"],
    );
    assert_refused(
        &mut with("PODNAMED_CLUSTER_DOMIAN", "x"),
        &["did you mean PODNAMED_CLUSTER_DOMAIN"],
    );
    assert_refused(&mut with("PODNAMED_ALLOW", ""), &["empty"]);
    assert_refused(&mut with("RUST_LOG", "verbose"), &["RUST_LOG", "debug"]);
    for link in [
        "PORT",
        "SERVICE_HOST",
        "SERVICE_PORT",
        "SERVICE_PORT_DNS",
        "PORT_53_UDP_ADDR",
        "ADMIN_PORT",
        "SHARED_SERVICE_HOST",
    ] {
        let Outcome { status, stderr, .. } = outcome(&mut with(
            &format!("PODNAMED_{link}"),
            "udp://10.96.0.53:53",
        ));
        assert_eq!((status, &*stderr), (0, ""));
    }
    let Outcome { status, stderr, .. } = outcome(&mut with("PODNAMED_IMAGE", "x"));
    assert!(status == 0 && stderr.contains("PODNAMED_IMAGE"));
}

#[test]
fn wrong_files_of_settings_are_refused() {
    let folder = Folder::new();
    #[rustfmt::skip]
    let cases: &[(&str, &[&str])] = &[
        ("cluster_domain: x\n", &["unknown key \"cluster_domain\"", "did you mean \"cluster-domain\""]),
        ("upstreams: [10.0.0.1]\n", &["did you mean \"upstream\""]),
        ("ttl: 1\nttl: 2\n", &["duplicate", "ttl", "line 2"]),
        ("{\"ttl\": 1, \"ttl\": 2}", &["duplicate", "ttl"]),
        ("ttl: 1\n---\nttl: 2\n", &["twice"]),
        ("ttl: [1, 2]\n", &["one value"]),
        ("allow:\n", &["no value"]),
        ("listen: [::1]:53\n", &["in quotes"]),
        ("- ttl\n", &["key: value"]),
        ("cluster-domain: ${DOMAIN}\n", &["nothing expanded", "the file"]),
    ];
    for (text, mentions) in cases {
        let file = folder.write("config.yaml", text);
        assert_refused(
            &mut podnamed(&format!("check {BASE} --config {file}")),
            &[mentions, &[&*file][..]].concat(),
        );
    }
}

#[test]
fn check_binds_nothing() {
    let taken = Upstream::silent();
    output(&mut podnamed(&format!(
        "check {BASE} --listen {}",
        taken.address
    )));
}
