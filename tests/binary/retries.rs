//! Lost packets, and upstreams that are slow, silent or failing.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use crate::support::*;

fn with_two(first: &Upstream, second: &Upstream) -> Server {
    Server::forwarding_to(first, &format!("--upstream {}", second.address))
}

/// Teaches the server that the upstream is fast, which makes its retries as early as they get.
fn warm_up(server: &Server, suffix: &str) {
    for host in 0..30 {
        server.ask(&format!("warm{host}{suffix} A"));
    }
}

#[test]
fn lost_packets_fail_no_look_up() {
    let mut packets = 0;
    let upstream = Upstream::new(move |asked| {
        packets += 1;
        (packets % 20 != 0).then(|| asked.addresses(60, &["192.0.2.1"]))
    });
    let server = Server::forwarding_to(&upstream, "");
    for host in 0..300 {
        assert_eq!(server.ask(&format!("h{host}.test. A")), "192.0.2.1");
    }
    assert!(server.metric("upstream_retries_total") >= 1.0);
}

#[test]
fn no_retry_comes_sooner_than_20_ms_and_each_has_a_port_of_its_own() {
    let upstream = Upstream::giving("192.0.2.1");
    let server = Server::forwarding_to(&upstream, "");
    warm_up(&server, ".test.");
    let mut packets = 0;
    upstream.set(move |asked| {
        packets += usize::from(asked.name() == "lost.test.");
        (packets > 1).then(|| asked.addresses(60, &["192.0.2.1"]))
    });
    let began = Instant::now();
    assert_eq!(server.ask("lost.test. A"), "192.0.2.1");
    assert!(began.elapsed() >= Duration::from_millis(20));
    let tries = upstream
        .asked()
        .into_iter()
        .filter(|asked| asked.name() == "lost.test.");
    assert!(BTreeSet::from_iter(tries.map(|asked| asked.from)).len() >= 2);
}

#[test]
fn cluster_names_and_outside_names_have_separate_estimates() {
    let upstream = Upstream::new(|asked| {
        (asked.name() != "far.test.").then(|| asked.addresses(60, &["192.0.2.1"]))
    });
    let server = Server::forwarding_to(&upstream, "");
    let client = server.udp();
    client.send(&query("far.test. A"));
    let asked = upstream.asked_about("far.test.");
    pause(400);
    upstream.send(&asked, &asked.addresses(60, &["192.0.2.1"]));
    client.receive();
    let outside = || server.metric(r#"upstream_rtt_seconds{names="outside""#);
    let before = outside();
    warm_up(&server, ".other~");
    assert!(before >= 0.4 && outside() == before);
    assert!(server.metric(r#"upstream_rtt_seconds{names="cluster""#) > 0.0);
}

#[test]
fn refused_servfail_and_a_closed_port_move_on_to_the_next_upstream() {
    let (refusing, failing) = (
        Upstream::failing(ResponseCode::Refused),
        Upstream::failing(ResponseCode::ServFail),
    );
    let last = Upstream::failing(ResponseCode::NXDomain);
    let others = format!(
        "--upstream 127.0.0.1:1 --upstream {} --upstream {}",
        failing.address, last.address
    );
    let server = Server::forwarding_to(&refusing, &others);
    assert_eq!(server.ask("a.test. A"), "NXDOMAIN");
    assert_eq!(server.metric("upstream_failures_total"), 3.0);

    last.set(|asked| Some(asked.reply(ResponseCode::Refused)));
    let reply = server.reply("b.test. A");
    assert_eq!(
        (summary(&reply), extended_error(&reply)),
        ("SERVFAIL".into(), Some(23))
    );
}

#[test]
fn silence_ends_in_servfail_with_an_extended_error_for_those_who_speak_edns() {
    let server = Server::forwarding_to(&Upstream::silent(), "");
    let plain = server.udp();
    plain.send(&query("a.test. A"));
    let reply = server.reply("a.test. A");
    assert_eq!(
        (summary(&reply), extended_error(&reply)),
        ("SERVFAIL".into(), Some(22))
    );
    let reply = plain.receive();
    assert_eq!((summary(&reply), reply.edns), ("SERVFAIL".into(), None));
}

#[test]
fn a_damaged_reply_moves_on_to_the_next_upstream() {
    let (first, second) = (Upstream::silent(), Upstream::giving("192.0.2.2"));
    let sender = first.clone();
    first.set(move |asked| {
        let bytes = asked.addresses(60, &["192.0.2.1"]).to_vec().unwrap();
        sender.send_bytes(asked, &bytes[..bytes.len() - 13]);
        None
    });
    let server = with_two(&first, &second);
    let mut host = 0;
    eventually(true, || {
        host += 1;
        assert_eq!(server.ask(&format!("h{host}.test. A")), "192.0.2.2");
        server
            .lines("an upstream failed")
            .iter()
            .any(|line| line["why"] == "its reply was damaged")
    });
}

#[test]
fn a_refused_retry_does_not_end_the_first_try() {
    let mut packets = 0;
    let upstream = Upstream::new(move |asked| {
        packets += 1;
        (packets > 1).then(|| asked.reply(ResponseCode::Refused))
    });
    let server = Server::forwarding_to(&upstream, "");
    let client = server.udp();
    client.send(&query("slow.test. A"));
    eventually(true, || upstream.asked().len() > 2);
    let asked = upstream.asked_about("slow.test.");
    upstream.send(&asked, &asked.addresses(60, &["192.0.2.1"]));
    assert_eq!(summary(&client.receive()), "192.0.2.1");
}

#[test]
fn a_slow_name_is_answered_after_a_silent_upstream_would_have_failed() {
    let upstream = Upstream::new(|asked| {
        (asked.name() == ".").then(|| asked.negative(ResponseCode::NoError, 60))
    });
    let server = Server::forwarding_to(&upstream, "");
    let client = server.udp();
    client.send(&query("slow.test. A"));
    let asked = upstream.asked_about("slow.test.");
    pause(4500);
    upstream.send(&asked, &asked.addresses(60, &["192.0.2.1"]));
    assert_eq!(summary(&client.receive()), "192.0.2.1");
    assert_eq!(server.metric("upstream_failures_total"), 0.0);
}

#[test]
fn a_dead_route_runs_out_of_retries_and_the_others_keep_theirs() {
    let mut packets = 0;
    let losing_one = Upstream::new(move |asked| {
        packets += 1;
        (packets > 1).then(|| asked.addresses(60, &["192.0.2.1"]))
    });
    let server = Server::forwarding_to(
        &losing_one,
        &format!("--route corp={}", Upstream::silent().address),
    );
    let client = server.udp();
    (0..30).for_each(|host| client.send(&query(&format!("h{host}.corp. A"))));
    eventually(true, || {
        server.metric(r#"dropped_total{limit="retry_budget"}"#) > 0.0
    });
    assert_eq!(server.ask("lost.test. A"), "192.0.2.1");
}
