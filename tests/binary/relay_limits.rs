//! What many, slow or greedy subscribers may cost a relay, and what a relay may cost a sidecar.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use crate::support::*;

const DROPPED: &str = "dropped_total{limit=\"relay_memory\"}";

#[test]
fn subscriptions_take_no_more_than_the_limit() {
    for padding in [String::new(), "x".repeat(54)] {
        let relay = Relay::start(&format!("--objects {OBJECTS} --relay-memory 16Mi"));
        let idle = relay.server.peak_mib();
        let mut subscribers = Vec::new();
        while relay.server.metric(DROPPED).is_nan() || relay.server.metric(DROPPED) < 2.0 {
            let (mut subscriber, own) = (relay.subscriber(), subscribers.len());
            for number in 0..1000 {
                subscriber.subscribe(&format!("n{padding}/s{own}-{number}{padding}"), json!({}));
            }
            subscriber.skip_lines(1000);
            subscribers.push(subscriber);
        }
        assert!(subscribers.len() > 10, "{}", subscribers.len());
        let growth = relay.server.peak_mib() - idle;
        assert!(growth <= 16, "{growth} MiB");
    }
}

#[test]
fn slow_readers_of_a_changing_service_keep_no_more_than_the_limit() {
    let (api, pods) = (Api::new(&[headless("web")]), many_addresses(20_100));
    let replace_all = |round: usize| {
        for (number, pods) in pods[round..][..20_000 + round].chunks(1000).enumerate() {
            let mut slice = slice("web", pods);
            slice["metadata"]["name"] = format!("web-{number}").into();
            api.put(slice);
        }
    };
    let relay = Relay::watching(&api, "--relay-memory 4Mi");
    let change = |round| {
        replace_all(round);
        eventually(20_000.0 + round as f64, || relay.server.metric("endpoints"));
    };
    // Watching and encoding take about 1 MiB with no slow reader, so they come before the baseline.
    change(0);
    let mut quick = relay.subscriber();
    quick.subscribe("shop/web", json!({}));
    quick.objects();
    drop(quick);
    (1..5).for_each(change);
    let (before, mut readers) = (relay.server.peak_mib(), Vec::new());
    for round in 5..15 {
        let mut reader = relay.subscriber();
        reader.subscribe("shop/web", json!({}));
        readers.push(reader);
        change(round);
    }
    assert!(relay.server.metric(DROPPED) > 0.0);
    let growth = relay.server.peak_mib() - before;
    assert!(growth <= 4, "{growth} MiB");
}

#[test]
fn subscribers_leave_descriptors_for_dns_and_the_admin_port() {
    let upstream = Upstream::giving("192.0.2.1");
    let serve = format!(
        "ulimit -n 256 && exec \"$0\" serve --objects {OBJECTS} --relay 127.0.0.1:0 --upstream {}",
        upstream.address
    );
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().env("PODNAMED_RESOLV_CONF", "/dev/null");
    let server = Server::from_command(shell.args(["-c", &serve, &binary()]));
    let relay = server.logged("relay listening")["address"].take();
    let subscribe = |_| {
        let mut stream = TcpStream::connect(relay.as_str().unwrap()).unwrap();
        _ = stream.write_all(b"GET /v1/watch HTTP/1.1\r\nHost: relay\r\n\r\n");
        _ = stream.read(&mut [0; 64]);
        stream
    };
    let _subscribers = Vec::from_iter((0..280).map(subscribe));
    assert_eq!(server.ask("www.example.test. A"), "192.0.2.1");
    assert_eq!(
        (server.get("/healthz").0, server.metric("relay_subscribers")),
        (200, 128.0)
    );
}

#[test]
fn a_sidecar_skips_what_it_does_not_know_without_keeping_it() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let from = format!(
        "--watch-from {} --sync-timeout never",
        listener.local_addr().unwrap()
    );
    let sidecar = Server::start(&Upstream::giving("192.0.2.1"), &from);
    let (mut stream, _) = listener.accept().unwrap();
    stream.read_exact(&mut [0; 16]).unwrap();
    let (idle, large) = (sidecar.peak_mib(), format!("[{}0]", "0,".repeat(2 << 20)));
    let bookmark = |fields: &str| {
        let head = r#""type":"BOOKMARK","service":"shop/web","subscription":1"#;
        format!("{{{head},\"object\":{{\"later\":{large},{fields}}}}}\n")
    };
    let heartbeat = bookmark(r#""kind":"Relay","watching":true"#);
    write!(stream, "HTTP/1.1 200 OK\r\n\r\n{heartbeat}").unwrap();
    let sidecar = sidecar.ready();
    let client = sidecar.udp();
    client.send(&query("web.shop~ SRV"));
    eventually(1.0, || sidecar.metric("subscriptions"));
    for fields in [
        r#""kind":"Later""#,
        r#""kind":"Subscription","presence":"Later","endpoints":false"#,
    ] {
        stream.write_all(bookmark(fields).as_bytes()).unwrap();
    }
    assert_eq!(summary(&client.receive()), "192.0.2.1");
    assert!(
        !json!(sidecar.lines("is down"))
            .to_string()
            .contains("cannot read")
    );
    assert!(sidecar.peak_mib() < idle + 20);
}

#[test]
fn at_its_cap_a_sidecar_answers_a_flood_of_names_and_keeps_the_services_that_exist() {
    let relay = Relay::watching(&Api::with_web(&["10.1.0.1"]), "");
    let sidecar = relay.sidecar(&Upstream::giving("192.0.2.1"), "");
    let (own, client, mut names) = (sidecar.ask("web.shop~ SRV"), sidecar.udp(), 0..);
    let mut ask_fifty = || {
        (names.by_ref().take(50)).for_each(|it| client.send(&query(&format!("s{it}.shop~ A"))));
        (0..50).for_each(|_| assert_eq!(summary(&client.receive()), "192.0.2.1"));
    };
    eventually(2048.0, || {
        ask_fifty();
        sidecar.metric("subscriptions")
    });
    let began = std::time::Instant::now();
    (0..60).for_each(|_| ask_fifty());
    let replaced = sidecar.metric("dropped_total{limit=\"subscriptions\"}");
    assert!(
        replaced < 80.0 + 10.0 * began.elapsed().as_secs_f64(),
        "{replaced}"
    );
    assert_eq!(sidecar.ask("web.shop~ SRV"), own);
}
