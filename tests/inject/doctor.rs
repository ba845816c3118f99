//! The causes that need no cluster, set up with real servers on loopback.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, UdpSocket};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::api_server::{self, failure, list};
use crate::{Run, podnamed, run};

const NXDOMAIN: u8 = 3;
const SERVFAIL: u8 = 2;

/// An upstream that gives every question the same response code, and no record.
fn upstream(code: u8) -> SocketAddr {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    thread::spawn(move || {
        let mut message = [0; 512];
        while let Ok((length, client)) = socket.recv_from(&mut message) {
            (message[2], message[3]) = (message[2] | 0x80, 0x80 | code);
            _ = socket.send_to(&message[..length], client);
        }
    });
    address
}

/// A loopback address of this test's own, so that fixed ports are free.
fn own_ip() -> String {
    let [a, b, c] = rand::random::<[u8; 3]>().map(|byte| byte % 254 + 1);
    format!("127.{a}.{b}.{c}")
}

fn pod_folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let resolv_conf = "search shop.svc.cluster.local svc.cluster.local\noptions ndots:5\n";
    fs::write(folder.path().join("resolv.conf"), resolv_conf).unwrap();
    folder
}

/// A Service of three Erlang nodes. That on `node-3`, alone in `eu.c`, is not ready.
fn mesh(name: &str, annotations: Value) -> Value {
    let endpoint = |(host, zone): (u8, &str)| {
        json!({
            "addresses": [format!("198.51.100.{host}")],
            "targetRef": {"kind": "Pod", "name": format!("{name}-{host}")},
            "conditions": {"ready": host != 3},
            "nodeName": format!("node-{host}"),
            "zone": zone,
        })
    };
    let ports = json!([{"name": "epmd", "port": 4369}]);
    json!({"kind": "List", "items": [
        {
            "kind": "Service",
            "metadata": {"name": name, "namespace": "shop", "annotations": annotations},
            "spec": {"clusterIP": "None", "ports": ports},
        },
        {
            "kind": "EndpointSlice",
            "metadata": {"name": name, "namespace": "shop", "labels": {"kubernetes.io/service-name": name}},
            "addressType": "IPv4",
            "ports": ports,
            "endpoints": ([(1, "eu.a"), (2, "eu.b"), (3, "eu.c")].map(endpoint)),
        },
    ]})
}

struct Server {
    child: Child,
    ip: String,
    _folder: TempDir,
}

impl Server {
    /// Holds a Service `web` of twelve pods, and the Erlang meshes of [`mesh`].
    /// In `flags`, `OWN_IP` stands for its address.
    fn start(flags: &str) -> Self {
        Self::with_variables(flags, &[])
    }

    fn with_variables(flags: &str, variables: &[(&str, &Path)]) -> Self {
        let (ip, folder) = (own_ip(), pod_folder());
        let endpoint = |host| json!({"addresses": [format!("192.0.2.{host}")], "targetRef": {"kind": "Pod", "name": format!("web-{host}")}});
        let objects = json!({"kind": "List", "items": [
            {"kind": "Service", "metadata": {"name": "web", "namespace": "shop"}, "spec": {"clusterIP": "None"}},
            {
                "kind": "EndpointSlice",
                "metadata": {"name": "web", "namespace": "shop", "labels": {"kubernetes.io/service-name": "web"}},
                "addressType": "IPv4",
                "endpoints": (11..23).map(endpoint).collect::<Value>(),
            },
            {"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "web", "namespace": "shop"}, "spec": []},
            mesh("mesh", json!({})),
            mesh("annotated", json!({"podnamed/publish-unready": "true"})),
        ]});
        fs::write(folder.path().join("objects.json"), objects.to_string()).unwrap();
        let flags = flags.replace("OWN_IP", &ip);
        let flags =
            format!("serve --listen {ip}:1053 --admin {ip}:1054 --resolv-conf resolv.conf {flags}");
        let mut command = podnamed(&flags);
        command.current_dir(&folder).envs(variables.iter().copied());
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut log = BufReader::new(child.stderr.take().unwrap())
            .lines()
            .map_while(Result::ok);
        assert_eq!(
            log.by_ref()
                .filter(|line| line.contains("listening"))
                .take(2)
                .count(),
            2
        );
        thread::spawn(|| log.count());
        Self {
            child,
            ip,
            _folder: folder,
        }
    }

    fn with_objects(flags: &str) -> Self {
        Self::start(&format!(
            "--objects objects.json --upstream {} {flags}",
            upstream(NXDOMAIN)
        ))
    }

    fn doctor(&self, words: &str) -> Run {
        run(
            &mut podnamed(&format!("doctor --admin {}:1054 {words}", self.ip)),
            "",
        )
    }

    #[track_caller]
    fn findings(&self, name: &str) -> String {
        findings(&self.doctor(&format!("--output json {name}")))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Each finding as `status:cause`, less the one about the port, which only root could avoid.
#[track_caller]
fn findings(run: &Run) -> String {
    let report: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    let checks = report["checks"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|check| check["cause"] != "not-port-53");
    let found = checks.filter_map(|check| {
        Some(format!(
            "{}:{}",
            check["status"].as_str()?,
            check["cause"].as_str()?
        ))
    });
    let found = found.collect::<Vec<_>>().join(" ");
    let failed = found.contains("fail:");
    assert_eq!(
        (run.status, &report["ok"]),
        (failed.into(), &json!(!failed)),
        "{run:?}"
    );
    found
}

#[test]
fn the_text_has_a_line_for_each_check_and_the_walk_of_the_search_list() {
    let server = Server::with_objects("");
    let run = server.doctor("web-11.web.shop");
    let words = |line: &str| {
        line.split_whitespace()
            .take(3)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let expected = [
        "ok settings those",
        "warn wiring podnamed",
        "fix: in a",
        &format!("ok listener {}:1053", server.ip),
        "ok watch the",
        "",
        "podnamed cluster DNS",
        "web-11.web.shop.shop.svc.cluster.local.",
        "A NXDOMAIN NXDOMAIN",
        "web-11.web.shop.svc.cluster.local.",
        "A 192.0.2.11 NXDOMAIN",
        "",
        "ok name web-11.web.shop",
    ];
    let lines = run
        .stdout
        .lines()
        .filter(|line| !line.starts_with("ok    upstream     127.0.0.1:"));
    assert_eq!(lines.map(words).collect::<Vec<_>>(), expected, "{run:?}");
    assert!(
        run.stdout
            .contains(&format!("process {}\n", server.child.id())),
        "{run:?}"
    );
    assert_eq!(run.status, 0);
}

#[test]
fn names_are_explained_from_an_objects_file() {
    let server = Server::with_objects("");
    for (name, expected) in [
        ("WEB-11.Web", ""),
        ("192.0.2.11", ""),
        ("192.0.2.99", "fail:no-such-name"),
        ("web", "note:dashed-targets warn:srv-outgrown-udp"),
        ("web.", "fail:no-such-name"),
        ("wbe", "fail:no-such-service"),
        ("wbe.shop.svc.cluster.local", "fail:no-such-service"),
        ("198-51-100-3.mesh", "fail:pod-not-ready"),
        ("web-1.web", "fail:no-such-pod"),
        ("_http._tcp.web", "fail:no-such-port"),
    ] {
        assert_eq!(server.findings(name), expected, "{name}");
    }
    assert_eq!(
        Server::with_objects("--oversize-srv").findings("web"),
        "note:dashed-targets warn:srv-oversize"
    );
    let refused = server.doctor("a..b");
    assert_eq!((refused.status, &*refused.stdout), (2, ""));
}

#[test]
fn the_mistakes_of_a_mesh_are_named() {
    #[rustfmt::skip]
    let cases = [
        ("", "mesh", "note:dashed-targets warn:unready-dropped"),
        ("", "_epmd._tcp.mesh", "note:dashed-targets warn:unready-dropped"),
        ("--endpoint-names pod --unready-names", "mesh", "warn:unready-dropped"),
        ("--endpoint-names pod --publish-unready other/mesh", "mesh", "warn:unready-dropped"),
        ("--endpoint-names pod --publish-unready mesh", "mesh", ""),
        ("--endpoint-names pod", "annotated", ""),
    ];
    for (flags, name, expected) in cases {
        assert_eq!(
            Server::with_objects(flags).findings(name),
            expected,
            "{flags}"
        );
    }
}

#[test]
fn names_for_a_zone_or_a_node_are_explained() {
    #[rustfmt::skip]
    let cases = [
        ("", "eu.a.pin._zone.mesh", ""),
        ("", "eu.c.pin._zone.mesh", "fail:no-pod-in-zone"),
        ("", "eu.c.pin._zone.annotated", ""),
        ("", "eu.c.prefer._zone.mesh", "note:no-pod-in-zone"),
        ("", "eu.a.pin._zone.msh.shop.svc.cluster.local", "fail:no-such-service"),
        ("", "same.rack.mesh.shop.svc.cluster.local", "fail:no-such-name"),
        ("", "same.zone.mesh", "warn:unknown-location"),
        ("--topology-zone eu.a", "same.zone.mesh", ""),
        ("--topology-zone eu.c", "same.zone.mesh", "note:no-pod-in-zone"),
        ("--topology-zone eu.a", "same.node.mesh", "warn:unknown-location"),
        ("--node node-1", "same.node.mesh", ""),
        ("--node node-1", "same.zone.mesh", ""),
        ("--node node-3", "same.node.mesh", "note:no-pod-on-node"),
        ("--node node-9", "same.zone.mesh", "note:no-pod-in-zone"),
    ];
    for (flags, name, expected) in cases {
        assert_eq!(
            Server::with_objects(flags).findings(name),
            expected,
            "{flags} {name}"
        );
    }
}

/// A server that follows whatever is at this port of another.
fn follower(relay: &Server, port: u16) -> Server {
    let (ip, upstream) = (&relay.ip, upstream(0));
    Server::start(&format!("--watch-from {ip}:{port} --upstream {upstream}"))
}

#[test]
fn names_are_explained_from_a_relay() {
    let relay = Server::with_objects("--relay OWN_IP:1055 --namespace shop,empty");
    let (ip, upstream) = (&relay.ip, upstream(NXDOMAIN));
    let server = Server::start(&format!(
        "--watch-from {ip}:1055 --upstream {upstream} --sync-timeout never"
    ));
    for (name, expected) in [
        ("mesh", " note:dashed-targets warn:unready-dropped"),
        ("annotated", " note:dashed-targets"),
        ("mesh-1.mesh", ""),
        ("mesh-3.mesh", " fail:pod-not-ready"),
        ("mesh-4.mesh", " fail:no-such-pod"),
        ("eu.c.pin._zone.mesh", " fail:no-pod-in-zone"),
        ("wbe.shop", " fail:no-such-service"),
        ("no_label", " fail:no-such-service"),
        ("web.empty.svc.cluster.local", " fail:no-such-service"),
        ("web.billing.svc.cluster.local", " fail:not-relayed"),
        ("www.example.test", " fail:no-such-name"),
    ] {
        let expected = format!("warn:not-cluster-dns{expected}");
        // On a busy machine, the first question about a Service may not wait for the relay.
        let deadline = Instant::now() + Duration::from_secs(30);
        while server.findings(name) != expected && Instant::now() < deadline {}
        assert_eq!(server.findings(name), expected, "{name}");
    }
    let said = server.doctor("wbe.shop").stdout;
    assert!(said.contains("no Service wbe in namespace shop"), "{said}");
}

#[test]
fn the_faults_of_a_relay_are_told_apart() {
    let aloof = Server::with_objects("--relay OWN_IP:1055 --allow 192.0.2.0/24");
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = api_server::start(folder.path(), |_| failure(403, "forbidden"));
    let blind = Server::with_variables(
        &format!("--relay OWN_IP:1055 --upstream {}", upstream(0)),
        &[("KUBECONFIG", &kubeconfig)],
    );
    for (relay, port, cause) in [
        (&aloof, 1056, "relay-unreachable"),
        (&aloof, 1055, "relay-refuses"),
        (&blind, 1054, "not-a-relay"),
        (&blind, 1055, "relay-watch-down"),
    ] {
        let expected = format!("fail:{cause} fail:watch-down");
        assert_eq!(follower(relay, port).findings(""), expected);
    }
}

#[test]
fn a_typo_in_a_namespace_that_is_not_watched_is_found_by_cluster_dns() {
    let cluster_dns = Server::with_objects("--authoritative");
    let server = Server::start(&format!(
        "--objects objects.json --namespace other --upstream {}:1053",
        cluster_dns.ip
    ));
    for (typed, hint) in [
        ("messh", "; it has mesh"),
        ("mseh", "; it has mesh"),
        ("anotated", "; it has annotated"),
        ("mwsh", "; it has mesh"),
        ("msh", "; it has mesh"),
        ("ledger", ""),
    ] {
        let said = server.doctor(&format!("{typed}.shop")).stdout;
        let finding = format!("cluster DNS has no Service {typed} in namespace shop{hint}\n");
        assert!(
            said.contains(&finding) && !said.contains("--namespace"),
            "{said}"
        );
    }
    let said = server.doctor("mesh.shop").stdout;
    assert!(said.contains(" ms, after 2 questions\n"), "{said}");
}

#[test]
fn a_short_name_is_taken_for_what_it_most_nearly_is() {
    let server = Server::with_objects("");
    let said = server.doctor("wbe.shop").stdout;
    assert!(
        said.contains("no Service wbe in namespace shop; the nearest is web"),
        "{said}"
    );
    assert!(!server.findings("www.example.test").contains("namespace"));
}

#[test]
fn the_demo_is_healthy() {
    assert_eq!(
        Server::start(&format!("--demo --upstream {}", upstream(NXDOMAIN))).findings(""),
        ""
    );
}

#[test]
fn each_upstream_is_checked() {
    let (failing, ignorant, closed) = (upstream(SERVFAIL), upstream(NXDOMAIN), own_ip());
    let server = Server::start(&format!(
        "--no-watch --upstream {ignorant} --route a.test={failing} --route b.test={closed}:1053"
    ));
    let expected = "warn:not-cluster-dns fail:upstream-failing fail:upstream-silent";
    assert_eq!(server.findings(""), expected);
    assert_eq!(
        server.findings("www.a.test."),
        format!("{expected} fail:upstream-failing")
    );
}

#[test]
fn a_route_that_hides_a_name_is_found() {
    let knowing = Server::with_objects("--host db.corp.test=192.0.2.7");
    let server = Server::start(&format!(
        "--demo --upstream {}:1053 --route corp.test={}",
        knowing.ip,
        upstream(NXDOMAIN)
    ));
    assert_eq!(server.findings("db.corp.test."), "fail:disagreement");
}

#[test]
fn a_server_that_refuses_its_own_pod_is_found() {
    assert_eq!(
        Server::with_objects("--allow 192.0.2.0/24").findings("web"),
        "fail:not-allowed fail:no-reply"
    );
}

#[test]
fn without_a_server_it_says_so_and_checks_its_own_settings() {
    let (ip, folder) = (own_ip(), pod_folder());
    let mut command = podnamed(&format!(
        "doctor web -o json --listen {ip} --admin {ip}:1054 --write-resolv-conf /nonexistent/r"
    ));
    let run = run(
        command
            .arg("--resolv-conf")
            .arg(folder.path().join("resolv.conf")),
        "",
    );
    let expected = "warn:own-settings fail:no-resolv-conf fail:not-listening fail:no-upstream fail:no-api-server fail:no-admin fail:no-reply";
    assert_eq!(findings(&run), expected);
}

#[test]
fn a_role_without_watch_is_told_from_one_without_list() {
    let folder = tempfile::tempdir().unwrap();
    let kubeconfig = api_server::start(folder.path(), |request| {
        match request.contains("watch=true") {
            true if request.contains("endpointslices") => {
                failure(403, "User \"system:serviceaccount:shop:web\" cannot watch")
            }
            _ => list(json!([])),
        }
    });
    let server = Server::with_variables(
        &format!("--upstream {}", upstream(0)),
        &[("KUBECONFIG", &kubeconfig)],
    );
    let said = server.doctor("").stdout;
    assert!(
        said.contains("may not watch EndpointSlices in namespace shop\n"),
        "{said}"
    );
    assert!(
        said.contains(r#"{"kind":"ServiceAccount","name":"web","namespace":"shop"}"#),
        "{said}"
    );
}

#[test]
fn records_that_lag_behind_the_objects_are_found() {
    let folder = tempfile::tempdir().unwrap();
    // Only doctor asks for one Service by name.
    let kubeconfig = api_server::start(folder.path(), |request| {
        match request.contains("name%3Dnew") {
            true => list(json!([{"metadata": {"name": "new"}, "spec": {"clusterIP": "None"}}])),
            false if request.contains("%28new%29") => list(
                json!([{"metadata": {"name": "new"}, "endpoints": [{"addresses": ["192.0.2.1"]}]}]),
            ),
            false => list(json!([])),
        }
    });
    let server = Server::start(&format!(
        "--kubeconfig {} --upstream {}",
        kubeconfig.display(),
        upstream(NXDOMAIN)
    ));
    assert!(server.findings("new").ends_with("fail:out-of-date"));
}

#[test]
fn the_settings_are_those_in_effect_whatever_their_files_say_by_now() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config");
    fs::write(&config, "endpoint-names: pod\nblock: ads.test").unwrap();
    let server = Server::with_objects(&format!("--config {}", config.display()));
    assert_eq!(server.findings("annotated"), "");

    fs::write(&config, "block: [ads.test, more.test]").unwrap();
    let deadline = Instant::now() + Duration::from_secs(60);
    let reloaded = "warn:restart-needed fail:blocked";
    while server.findings("more.test") != reloaded && Instant::now() < deadline {}
    assert_eq!(server.findings("more.test"), reloaded);
    assert_eq!(server.findings("annotated"), "warn:restart-needed");

    fs::write(&config, "alias: a.test=a.test").unwrap();
    assert_eq!(
        server.findings("more.test"),
        "fail:broken-settings fail:blocked"
    );
    let said = server.doctor("").stdout;
    assert!(
        said.contains("would not start again") && said.contains("loop"),
        "{said}"
    );
}

#[test]
fn the_servers_own_rules_and_limits_are_given_as_reasons() {
    let zone = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/data/zones/corp.example.zone"
    );
    let server = Server::with_objects(&format!(
        "--zone-file {zone} --block ads.test,annotated.shop.svc.cluster.local --ip-family 4 --host six.test=fd00::6 \
         --alias db=pair.corp.example,short=mesh.shop --max-endpoints 10"
    ));
    for (name, cause, words) in [
        ("db", "", "by --alias to pair.corp.example"),
        ("x.apps.corp.example", "", "by --zone-file"),
        ("x.ads.test", " fail:blocked", "--block covers x.ads.test"),
        ("annotated", " fail:blocked", "covers annotated.shop.svc"),
        ("short", " fail:dangling-alias", "alias of mesh.shop,"),
        (
            "gone.corp.example",
            " fail:dangling-alias",
            "nowhere.corp.example",
        ),
        (
            "none.corp.example",
            " fail:not-in-zone-file",
            "no such record",
        ),
        ("six.test", " fail:other-family", "--ip-family"),
        ("web-11.web", " fail:max-endpoints", "past --max-endpoints"),
    ] {
        let run = server.doctor(&format!("--output json {name}"));
        assert_eq!(
            findings(&run),
            format!("warn:max-endpoints{cause}"),
            "{name}"
        );
        assert!(run.stdout.contains(words), "{run:?}");
    }
}
