//! `top`, `tap` and the query log.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::support::*;

/// Knows every name under example.test, and fails those under broken.test.
fn upstream() -> Upstream {
    Upstream::new(|asked| match asked.name() {
        name if name.ends_with(".example.test.") => Some(asked.addresses(60, &["192.0.2.1"])),
        name if name.ends_with(".broken.test.") => Some(asked.reply(ResponseCode::ServFail)),
        _ => Some(asked.negative(ResponseCode::NXDomain, 60)),
    })
}

/// Asks as glibc does in a pod of the namespace `shop`.
fn search(server: &Server, name: &str) {
    let domains = [".shop~", "~", ".cluster.local.", "."];
    let exists = |domain| {
        ["A", "AAAA"].map(|kind| server.ask(&format!("{name}{domain} {kind}")))[0] != "NXDOMAIN"
    };
    _ = domains.into_iter().any(exists);
}

/// Until a name has been asked for as it is, its search misses are known only by their timing.
fn make_known(server: &Server, name: &str) {
    server.ask(&format!("{name}. TXT"));
}

fn top(server: &Server, options: &str) -> String {
    output(&mut podnamed(&format!(
        "top --admin {} {options}",
        server.admin
    )))
}

fn rows(server: &Server, table: &str, options: &str) -> Vec<String> {
    let summary: Value =
        serde_json::from_str(&top(server, &format!("--output json {options}"))).unwrap();
    let row = |row: &Value| {
        format!(
            "{} {} {} {}",
            row["name"].as_str().unwrap(),
            row["questions"],
            row["failures"],
            row["search_misses"]
        )
    };
    summary[table].as_array().unwrap().iter().map(row).collect()
}

struct Tap(Running);

impl Tap {
    fn start(server: &Server, options: &str) -> Self {
        let mut command = podnamed(&format!("tap --admin {} {options}", server.admin));
        let mut process = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
        let greeting = BufReader::new(process.stderr.as_mut().unwrap())
            .lines()
            .next();
        assert!(greeting.unwrap().unwrap().starts_with("Waiting"));
        Self(process)
    }

    fn lines(&mut self) -> impl Iterator<Item = String> {
        BufReader::new(self.0.stdout.as_mut().unwrap())
            .lines()
            .map(Result::unwrap)
    }
}

#[test]
fn top_folds_search_misses_into_the_name_that_was_meant() {
    let server = Server::with_objects(&upstream(), "");
    for name in [
        "api.example.test",
        "api.example.test",
        "heketi.heketi",
        "pgg.data",
    ] {
        search(&server, name);
    }
    server.ask("nobody.web.shop~ A");
    (0..3).for_each(|_| drop(server.ask("a.broken.test. A")));
    let expected = [
        "api.example.test 16 0 12",
        "pgg.data 8 2 6",
        "heketi.heketi.svc.cluster.local 4 0 2",
        "a.broken.test 3 3 0",
        "nobody.web.shop.svc.cluster.local 1 1 0",
    ];
    assert_eq!(rows(&server, "names", ""), expected);
    assert_eq!(
        rows(&server, "names", "--sort failures --limit 2"),
        [expected[3], expected[1]]
    );
    assert_eq!(rows(&server, "clients", ""), ["127.0.0.1 32 6 20"]);
    assert_eq!(server.metric("search_misses_total"), 20.0);
    let text = top(&server, "");
    assert!(
        text.lines().nth(1).unwrap().ends_with("upstream, cache") && !text.contains("CLIENT"),
        "{text}"
    );
}

#[test]
fn a_search_for_another_family_that_goes_past_the_name_is_no_failure() {
    let folder = Folder::new();
    let search = "search shop.svc.cluster.local svc.cluster.local cluster.local";
    let options = format!("--resolv-conf {}", folder.write("resolv.conf", search));
    let objects = [
        headless("web"),
        slice("web", &["10.1.0.1"]),
        in_namespace("data", with_cluster_ip("pg")),
    ];
    let (server, _folder) = Server::serving(
        &objects,
        &Upstream::failing(ResponseCode::NXDomain),
        &options,
    );
    let getent_hosts = |name: &str| {
        for kind in ["AAAA", "A"] {
            let ask = |domain: &str| server.reply(&format!("{name}{domain} {kind}"));
            _ = [".shop~", "~", ".cluster.local.", "."]
                .into_iter()
                .any(|it| !ask(it).answers.is_empty());
        }
    };
    // The last lacks its namespace, and must not hide behind the one before.
    for name in ["pod-10-1-0-1.web", "pod-10-1-0-1.web", "pg.data", "pg"] {
        getent_hosts(name);
    }
    let expected = [
        "pod-10-1-0-1.web.shop.svc.cluster.local 10 0 6",
        "pg 8 2 6",
        "pg.data.svc.cluster.local 6 0 4",
    ];
    assert_eq!(rows(&server, "names", ""), expected);
    assert_eq!(rows(&server, "clients", ""), ["127.0.0.1 24 2 16"]);
}

#[test]
fn top_sorts_by_time_and_names_clients_by_their_pods() {
    let upstream = Upstream::silent();
    let objects = [headless("web"), slice("web", &["127.0.0.7"])];
    let (server, _folder) = Server::serving(&objects, &upstream, "");
    (0..3).for_each(|_| drop(server.ask("web.shop~ A")));
    let pod = UdpClient::from_address("127.0.0.7", server.address);
    pod.send(&query("slow.test. A"));
    let asked = upstream.asked_about("slow.test.");
    pause(50);
    upstream.send(&asked, &asked.addresses(60, &["192.0.2.1"]));
    pod.receive();
    assert_eq!(rows(&server, "names", "--sort time")[0], "slow.test 1 0 0");
    assert_eq!(
        rows(&server, "clients", ""),
        ["127.0.0.1 3 0 0", "shop/pod-127-0-0-7 1 0 0"]
    );
}

#[test]
fn a_flood_of_names_does_not_push_those_in_steady_use_out_of_top() {
    let server = Server::with_objects(&upstream(), "");
    let mut client = server.tcp();
    for round in 0..50 {
        client.ask(&query("web.shop~ A"));
        (0..100).for_each(|host| client.send(&query(&format!("h{round}-{host}.web.shop~ A"))));
        (0..100).for_each(|_| drop(client.receive_bytes()));
    }
    let rows = rows(&server, "names", "");
    assert!(
        rows[0] == "web.shop.svc.cluster.local 50 0 0" && rows.len() < 1500,
        "{}",
        rows.len()
    );
    let Outcome { stdout, stderr, .. } = outcome(&mut podnamed(&format!(
        "top -o json --admin {}",
        server.admin
    )));
    let forgotten = 5001 - rows.len();
    let summary: Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(summary["names_forgotten"], forgotten);
    assert!(
        stderr.contains(&format!("{forgotten} names are left out")),
        "{stderr}"
    );
}

#[test]
fn top_says_when_its_limit_leaves_names_out() {
    let server = Server::with_objects(&upstream(), "");
    server.ask("api.shop~ A");
    server.ask("web.shop~ A");
    let notes = |limit| {
        let command = format!("top --admin {} --limit {limit}", server.admin);
        outcome(&mut podnamed(&command)).stderr
    };
    assert_eq!(notes(1), "These are 1 of 2 names; --limit shows more.\n");
    assert_eq!(notes(2), "");
}

#[test]
fn the_demo_gives_top_something_to_show() {
    let server = Server::start(&Upstream::silent(), "--demo");
    eventually(true, || {
        top(&server, "").contains("db-9.db.shop.svc.cluster.local")
    });
    assert_eq!(server.metric("upstream_requests_total"), 0.0);
}

#[test]
fn without_a_server_top_and_tap_say_where_to_run_them() {
    for command in ["top", "tap"] {
        let Outcome { status, stderr, .. } =
            outcome(&mut podnamed(&format!("{command} --admin 127.0.0.1:1")));
        assert!(
            status == 1 && stderr.contains("the same --admin"),
            "{stderr}"
        );
    }
}

#[test]
fn tap_shows_each_query_that_meets_its_filters() {
    let server = Server::with_objects(&upstream(), "");
    server.ask("api.shop~ A");
    server.ask("api.shop~ A");
    make_known(&server, "api.example.test");
    let mut taps = ["--output json", "--name example.test", "--failures"]
        .map(|options| Tap::start(&server, options));
    server.ask("api.shop~ A");
    search(&server, "api.example.test");
    server.ask("a.broken.test. A");
    server.ask("nobody.web.shop~ A");

    let first: Value = serde_json::from_str(&taps[0].lines().next().unwrap()).unwrap();
    let seen = ["client", "name", "source", "answers"].map(|key| first[key].clone());
    assert_eq!(
        json!(seen),
        json!([
            "127.0.0.1",
            "api.shop.svc.cluster.local.",
            "zone",
            ["10.96.10.10"]
        ])
    );
    let named = Vec::from_iter(taps[1].lines().take(7));
    assert!(
        named[..6]
            .iter()
            .all(|line| line.ends_with("(search miss)")),
        "{named:#?}"
    );
    assert!(
        named[6].ends_with("upstream NOERROR  A     api.example.test. 192.0.2.1"),
        "{named:#?}"
    );
    let failures = Vec::from_iter(taps[2].lines().take(2));
    assert!(
        failures[0].ends_with("a.broken.test.") && failures[1].contains("nobody.web"),
        "{failures:#?}"
    );
}

#[test]
fn tap_can_show_only_slow_queries() {
    let server = Server::with_objects(&Upstream::silent(), "");
    let mut tap = Tap::start(&server, "--slower-than 1s");
    server.ask("api.shop~ A");
    server.udp().send(&query("silent.test. A"));
    let line = tap.lines().next().unwrap();
    assert!(line.ends_with("none     A     silent.test."), "{line}");
}

#[test]
fn a_query_that_gets_no_reply_is_a_failure_in_top_and_the_metrics() {
    let server = Server::forwarding_to(&Upstream::silent(), "--log-queries=failures");
    server.udp().send(&query("silent.test. A"));
    eventually(1.0, || {
        server.metric(r#"queries_total{rcode="none",source="error""#)
    });
    assert_eq!(rows(&server, "names", ""), ["silent.test 1 1 0"]);
    assert_eq!(server.metric("upstream_failures_total"), 1.0);
    assert_eq!(server.logged("query")["rcode"], "none");
}

#[test]
fn a_tap_that_is_not_read_loses_lines_says_so_and_stalls_nothing() {
    let server = Server::with_objects(&Upstream::silent(), "");
    let (mut tap, mut client) = (Tap::start(&server, ""), server.tcp());
    for _ in 0..50 {
        (0..100).for_each(|_| client.send(&query("api.shop~ A")));
        assert!((0..100).all(|_| client.receive_bytes().is_some()));
    }
    let (mut shown, mut lost) = (0, 0);
    for line in tap.lines() {
        match line.split_once(" lines were lost") {
            Some((count, _)) => lost += count.parse::<u32>().unwrap(),
            None => shown += 1,
        }
        if shown + lost >= 5000 {
            break;
        }
    }
    assert!(shown + lost == 5000 && lost > 0);
}

#[test]
fn the_query_log_has_durations_and_can_keep_to_failures() {
    let server = Server::with_objects(&upstream(), "--log-queries=failures");
    make_known(&server, "api.example.test");
    search(&server, "api.example.test");
    for question in [
        "nowhere.test. A",
        "nowhere.test. A",
        "nowhere.test. A",
        "a.broken.test. A",
    ] {
        server.ask(question);
    }
    let failed = || {
        Vec::from_iter(
            server
                .lines("query")
                .iter()
                .map(|line| line["name"].to_string()),
        )
    };
    eventually(true, || failed().contains(&r#""a.broken.test.""#.into()));
    assert_eq!(failed()[..3], [r#""nowhere.test.""#; 3]);
    assert!(server.lines("query")[3]["duration_ms"].as_f64().unwrap() > 0.0);
    assert_eq!(
        server.logged("an upstream failed")["name"],
        "a.broken.test."
    );
}
