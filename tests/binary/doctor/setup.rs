//! The report, and causes that lie with the server, its settings, its upstreams or its watch.

use std::fs;

use super::helpers::*;
use crate::support::*;

#[test]
fn the_text_has_a_line_for_each_check_and_the_walk_of_the_search_list() {
    let server = Pod::with_objects("");
    let run = server.doctor("web-11.web.shop");
    let words = |line: &str| {
        line.split_whitespace()
            .take(3)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let expected = [
        "ok settings taken",
        "ok settings upstream:",
        "ok settings log-format:",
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
            .contains(&format!("process {}\n", server.process_id())),
        "{run:?}"
    );
    assert_eq!(run.status, 0);
}

#[test]
fn the_demo_is_healthy() {
    assert_eq!(
        Pod::start(&format!("--demo --upstream {}", upstream(NXDomain))).findings(""),
        ""
    );
}

#[test]
fn each_upstream_is_checked() {
    let (failing, ignorant, closed) = (upstream(ServFail), upstream(NXDomain), own_ip());
    let server = Pod::start(&format!(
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
fn a_server_that_refuses_its_own_pod_is_found() {
    assert_eq!(
        Pod::with_objects("--allow 192.0.2.0/24").findings("web"),
        "fail:not-allowed fail:no-reply"
    );
}

#[test]
fn without_a_server_it_says_so_and_checks_its_own_settings() {
    let (ip, folder) = (own_ip(), pod_folder());
    let mut command = podnamed(&format!(
        "doctor web -o json --listen {ip} --admin {ip}:1054 --write-resolv-conf /nonexistent/r"
    ));
    let run = outcome(
        command
            .arg("--resolv-conf")
            .arg(folder.path().join("resolv.conf")),
    );
    let expected = "warn:own-settings fail:no-resolv-conf fail:not-listening fail:no-upstream fail:no-api-server fail:no-admin fail:no-reply";
    assert_eq!(findings(&run), expected);
}

#[test]
fn in_a_pod_without_the_sidecar_the_name_is_diagnosed() {
    let (cluster_dns, folder) = (Pod::with_objects("--authoritative"), pod_folder());
    let api = Api::new(&[headless("db"), slice("db", &["192.0.2.1"])]);
    let doctor = |words: &str| {
        // The servers of other tests are on this network too.
        let mut command = podnamed(&format!(
            "doctor -o json --admin 127.0.0.1:1 --resolv-conf resolv.conf --upstream {}:1053 {words}",
            cluster_dns.ip
        ));
        outcome(command.current_dir(&folder))
    };
    for (words, expected) in [
        ("api:80", ""),
        ("aip", " fail:no-such-service"),
        ("web-1.web", " fail:no-such-name"),
        (&format!("{} nobody.db", api.option()), " fail:no-such-pod"),
        (
            &format!("{} pod-192-0-2-1.db", api.option()),
            " fail:no-sidecar",
        ),
    ] {
        let run = doctor(words);
        let found = findings(&run).replace(" warn:not-cluster-dns", "");
        assert_eq!(found, format!("warn:own-settings{expected}"), "{run:?}");
    }
}

#[test]
fn a_role_without_watch_is_told_from_one_without_list() {
    let api = Api::new(&[]);
    api.script(|request| {
        (request.is_watch() && request.kind() == "EndpointSlice").then_some(Fault::Status(403))
    });
    let kubeconfig = api.kubeconfig_file();
    let server = Pod::with_variables(
        &format!("--upstream {}", upstream(NoError)),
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
    let api = Api::new(&[]);
    let server = Pod::start(&format!(
        "{} --upstream {}",
        api.option(),
        upstream(NXDomain)
    ));
    eventually(2, || {
        api.requests().iter().filter(|it| it.is_watch()).count()
    });
    api.put_unannounced(headless("new"));
    api.put_unannounced(slice("new", &["192.0.2.1"]));
    assert!(server.findings("new").ends_with("fail:out-of-date"));
}

#[test]
fn the_settings_are_those_in_effect_whatever_their_files_say_by_now() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("config");
    fs::write(&config, "endpoint-names: pod\nblock: ads.test").unwrap();
    let server = Pod::with_objects(&format!("--config {}", config.display()));
    assert_eq!(server.findings("annotated"), "");

    fs::write(&config, "block: [ads.test, more.test]").unwrap();
    eventually("warn:restart-needed fail:blocked", || {
        server.findings("more.test")
    });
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
