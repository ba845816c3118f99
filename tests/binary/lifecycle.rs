//! Starting, being watched, and ending.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;

use crate::support::*;

#[test]
fn the_demo_answers_the_lines_that_it_prints() {
    let mut server = Server::start(&Upstream::silent(), "--demo");
    let lines = BufReader::new(server.process.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let digs: Vec<_> = lines
        .skip(1)
        .take_while(|line| line.contains("dig "))
        .collect();
    assert_eq!(digs.len(), 3);
    for line in digs {
        assert!(line.contains(&format!("@127.0.0.1 -p {} ", server.address.port())));
        assert!(
            !server
                .reply(line.split_once("+short ").unwrap().1)
                .answers
                .is_empty(),
            "{line}"
        );
    }
}

#[test]
fn every_query_is_counted_once_by_source() {
    let server = Server::with_objects(&Upstream::giving("192.0.2.1"), "--host a.corp=10.9.0.1");
    assert!(!server.get("/metrics").1.contains("podnamed_queries_total"));
    for question in [
        "web.shop~ SRV",
        "web.shop~ SRV",
        "a.corp. A",
        "b.test. A",
        "b.test. A",
        "x.web.shop~ NAPTR",
        "test. AXFR",
    ] {
        server.ask(question);
    }
    let text = server.get("/metrics").1;
    let counts: Vec<_> = text
        .lines()
        .filter_map(|line| line.strip_prefix("podnamed_queries_total"))
        .collect();
    assert_eq!(
        counts,
        [
            r#"{rcode="NOERROR",source="cache",type="A"} 1"#,
            r#"{rcode="NOERROR",source="hosts",type="A"} 1"#,
            r#"{rcode="NOERROR",source="upstream",type="A"} 1"#,
            r#"{rcode="NOERROR",source="zone",type="SRV"} 2"#,
            r#"{rcode="NXDOMAIN",source="zone",type="other"} 1"#,
            r#"{rcode="REFUSED",source="error",type="other"} 1"#,
        ]
    );
    assert_eq!(server.metric("answer_duration_seconds_count"), 7.0);
    assert!(text.lines().filter(|line| !line.starts_with('#')).count() < 50);
    assert!(!text.contains("shop") && !text.contains("corp"));
    assert_eq!((server.get("/").0, server.get("/records").0), (404, 404));
}

#[test]
fn idle_connections_do_not_lock_a_probe_out() {
    let server = Server::forwarding_to(&Upstream::silent(), "");
    let _idle: Vec<_> = (0..100)
        .map(|_| TcpStream::connect(server.admin).unwrap())
        .collect();
    assert_eq!(server.get("/healthz").0, 200);
    assert!(server.metric(r#"dropped_total{limit="admin_connections"}"#) > 0.0);
}

#[test]
fn a_name_from_the_network_is_escaped_in_the_log() {
    let server = Server::forwarding_to(&Upstream::giving("192.0.2.1"), "--log-queries");
    let mut query = query("a.test. A");
    query.queries[0].name =
        hickory_proto::rr::Name::from_labels([&b"a\n\x1b\"b"[..], b"test"]).unwrap();
    server.udp().ask(&query);
    server.udp().ask(&query);
    eventually(2, || server.lines("query").len());
    let line = server.lines("query").remove(1);
    assert!(
        line["name"]
            .as_str()
            .unwrap()
            .bytes()
            .all(|byte| byte.is_ascii_graphic()),
        "{line}"
    );
    assert_eq!(
        (&line["source"], &line["type"], &line["rcode"]),
        (&json!("cache"), &json!("A"), &json!("NOERROR"))
    );
}

#[test]
fn a_log_that_nobody_reads_stalls_nothing() {
    let words = format!(
        "serve --objects {OBJECTS} --upstream 127.0.0.1:1 --listen 127.0.0.1:0 --admin 127.0.0.1:0 --log-queries"
    );
    let mut process = Running::start(podnamed(&words).stderr(std::process::Stdio::piped()));
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
    let address = log.find_map(|line| {
        Some(
            line.ok()?
                .split_once("listening address=")?
                .1
                .parse()
                .unwrap(),
        )
    });
    let client = UdpClient::new(address.unwrap());
    // Several times what a pipe and the queue hold.
    for _ in 0..3000 {
        assert_eq!(client.ask(&query("api.shop~ A")).answers.len(), 1);
    }
}

#[test]
fn sigterm_lets_a_query_in_flight_finish() {
    let upstream = Upstream::silent();
    let mut server = Server::forwarding_to(&upstream, "");
    let client = server.udp();
    client.send(&query("a.test. A"));
    let asked = upstream.asked_about("a.test.");
    server.terminate();
    server.logged("shutting down");
    upstream.send(&asked, &asked.addresses(60, &["192.0.2.1"]));
    assert_eq!(summary(&client.receive()), "192.0.2.1");
    assert_eq!(server.exit_status(), Some(0));
}

#[test]
fn while_draining_it_answers_and_is_not_ready() {
    let mut server = Server::with_objects(&Upstream::silent(), "--drain 1h").ready();
    server.terminate();
    eventually(503, || server.get("/readyz").0);
    assert_eq!(
        (server.ask("api.shop~ A"), server.get("/healthz").0),
        ("10.96.10.10".into(), 200)
    );
    server.terminate();
    assert_eq!(server.exit_status(), Some(0));
}

#[test]
fn a_port_that_is_taken_is_status_1_with_the_fix() {
    let taken = Upstream::silent();
    let words = format!(
        "serve --no-watch --upstream 127.0.0.1:1 --listen {}",
        taken.address
    );
    let Outcome { status, stderr, .. } = outcome(&mut podnamed(&words));
    assert!(
        status == 1 && stderr.contains("give --listen another"),
        "{stderr}"
    );
}

#[test]
fn completions_know_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(output(&mut podnamed(&format!("completions {shell}"))).contains("all-namespaces"));
    }
}
