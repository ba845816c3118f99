//! `--relay` and `--watch-from`.

use std::io::Write;

use crate::support::*;

const SRV: &str = "0 100 80 pod-10-1-0-1.web.shop~";

fn upstream() -> Upstream {
    Upstream::giving("192.0.2.1")
}

#[test]
fn a_sidecar_follows_any_namespace_by_its_own_settings_and_asks_the_api_server_nothing() {
    let mut pods = in_namespace("cache", slice("redis", &["10.1.0.7", "10.1.0.8"]));
    pods["endpoints"][1]["conditions"] = json!({"ready": false});
    let api = Api::new(&[in_namespace("cache", headless("redis")), pods]);
    let (upstream, relay) = (upstream(), Relay::watching(&api, ""));
    let for_records = |it: &&Request| ["Service", "EndpointSlice"].contains(&it.kind());
    let count_requests = || api.requests().iter().filter(for_records).count();
    let requests = count_requests();
    let sidecar = relay.sidecar(&upstream, "--publish-unready cache/redis");
    assert_eq!(sidecar.metric("services "), 0.0);
    assert_eq!(
        sidecar.ask("redis.cache~ SRV"),
        "0 50 80 pod-10-1-0-7.redis.cache~ | 0 50 80 pod-10-1-0-8.redis.cache~"
    );
    api.put(in_namespace("cache", slice("redis", &["10.1.0.9"])));
    eventually("10.1.0.9", || sidecar.ask("redis.cache~ A"));
    assert_eq!(
        sidecar.ask("9.0.1.10.in-addr.arpa. PTR"),
        "pod-10-1-0-9.redis.cache~"
    );
    assert_eq!((upstream.asked().len(), count_requests()), (0, requests));
    assert_eq!(
        ["watch_up", "subscriptions"].map(|it| sidecar.metric(it)),
        [1.0, 1.0]
    );
    assert_eq!(relay.server.metric("relay_subscri"), 2.0);

    api.delete(in_namespace("cache", headless("redis")));
    eventually("192.0.2.1", || sidecar.ask("redis.cache~ A"));
    drop(sidecar);
    eventually(0.0, || relay.server.metric("relay_subscri"));
}

#[test]
fn every_record_is_the_same_through_a_relay() {
    let relay = Relay::start(&format!("--objects {OBJECTS}"));
    let sidecar = relay.sidecar(&Upstream::failing(ResponseCode::NXDomain), "");
    let records = output(&mut podnamed(&format!(
        "records --objects {OBJECTS} --endpoint-names pod"
    )));
    let mut lines: Vec<_> = records.lines().collect();
    // Only a Service's own names can subscribe to it.
    lines.sort_by_key(|line| !line.split(' ').next().unwrap().contains(".svc."));
    for line in lines {
        let [owner, _, _, kind, data] = line.splitn(5, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let data = data.replace(".svc.cluster.local.", "~");
        eventually(true, || {
            answers(&sidecar.reply(&format!("{owner} {kind}"))).contains(&data)
        });
    }
}

#[test]
fn absence_is_subscribed_to_and_an_empty_namespace_covers_all_its_names() {
    let api = Api::with_web(&["10.1.0.1"]);
    let (upstream, relay) = (upstream(), Relay::watching(&api, ""));
    let sidecar = relay.sidecar(&upstream, "--authoritative");
    for name in ["new.shop~", "api.example.com~", "other.com~", "a.b.c.com~"] {
        assert_eq!(sidecar.ask(&format!("{name} SRV")), "NXDOMAIN");
    }
    assert_eq!(
        (sidecar.metric("subscriptions"), upstream.asked().len()),
        (2.0, 0)
    );
    api.put(with_cluster_ip("new"));
    api.put(in_namespace("com", with_cluster_ip("other")));
    eventually("10.96.0.5", || sidecar.ask("new.shop~ A"));
    eventually("10.96.0.5", || sidecar.ask("other.com~ A"));
}

#[test]
fn what_the_relay_or_the_sidecar_has_not_loaded_is_left_to_cluster_dns() {
    let big = [headless("big"), slice("big", &many_addresses(20))];
    let api = Api::with_web(&["10.1.0.1"]);
    big.into_iter().for_each(|object| api.put(object));
    for (of_relay, of_sidecar, question) in [
        ("--namespace shop", "--authoritative", "web.other~ SRV"),
        ("--service web", "--authoritative", "big.shop~ SRV"),
        ("--max-endpoints 10", "--authoritative", "big.shop~ SRV"),
        ("", "--authoritative --max-endpoints 10", "big.shop~ SRV"),
        ("", "--service web", "big.shop~ SRV"),
    ] {
        let relay = Relay::watching(&api, of_relay);
        let sidecar = relay.sidecar(&upstream(), of_sidecar);
        assert_eq!(
            sidecar.ask(question),
            "192.0.2.1",
            "{of_relay} {of_sidecar}"
        );
        assert_eq!(sidecar.ask("web.shop~ SRV"), SRV);
    }
}

#[test]
fn a_service_that_was_dropped_comes_back_when_it_fits() {
    let api = Api::with_web(&["10.1.0.1"]);
    let relay = Relay::watching(&api, "");
    let sidecar = relay.sidecar(&upstream(), "--max-endpoints 10");
    assert_eq!(sidecar.ask("web.shop~ SRV"), SRV);
    api.put(slice("web", &many_addresses(20)));
    eventually("192.0.2.1", || sidecar.ask("web.shop~ A"));
    api.put(slice("web", &["10.1.0.2"]));
    eventually("10.1.0.2", || sidecar.ask("web.shop~ A"));
}

#[test]
fn the_pods_behind_a_cluster_ip_are_sent_only_to_those_who_ask_for_them() {
    let api = Api::new(&[
        with_cluster_ip("api"),
        slice("api", &["10.1.0.1"]),
        headless("web"),
    ]);
    let relay = Relay::watching(&api, "");
    let mut raw = relay.subscriber();
    raw.subscribe("shop/api", json!({}));
    assert_eq!(raw.batch(), ["ADDED Service api", "Held"]);
    raw.subscribe("shop/web", json!({}));
    raw.batch();
    api.put(slice("api", &["10.1.0.2"]));
    api.put(slice("web", &["10.1.0.3"]));
    assert_eq!(raw.batch(), ["ADDED EndpointSlice web", "Held"]);

    let sidecar = relay.sidecar(&Upstream::failing(ResponseCode::NXDomain), "");
    assert_eq!(sidecar.ask("api.shop~ SRV"), "0 100 80 api.shop~");
    assert_eq!(sidecar.metric("endpoints"), 0.0);
    assert_eq!(
        sidecar.ask("10-1-0-2.api.shop~ SRV"),
        "0 100 80 pod-10-1-0-2.api.shop~"
    );
}

#[test]
fn the_relay_tells_a_sidecar_its_zone() {
    let located = |service, address, node, zone| {
        let mut pods = slice(service, &[address]);
        pods["metadata"]["name"] = node;
        pods["endpoints"][0]["nodeName"] = pods["metadata"]["name"].clone();
        pods["endpoints"][0]["zone"] = zone;
        pods
    };
    let api = Api::new(&[
        headless("web"),
        located("web", "10.1.0.1", json!("n1"), json!("a")),
        located("web", "10.1.0.2", json!("n2"), json!("b")),
    ]);
    let relay = Relay::watching(&api, "");
    let sidecar = relay.sidecar(&upstream(), "--node n3");
    eventually("10.1.0.1 | 10.1.0.2", || {
        sidecar.ask("same.zone.web.shop~ A")
    });
    api.put(located("unasked", "10.1.0.3", json!("n3"), json!("b")));
    eventually("10.1.0.2", || sidecar.ask("same.zone.web.shop~ A"));
}

#[test]
fn a_get_reads_like_a_watch_and_nothing_can_be_listed() {
    let relay = Relay::start("--demo --listen 127.0.0.1:0 --admin 127.0.0.1:0");
    let mut curl = Subscriber::get(relay.address, "/v1/watch?service=shop/api&service=shop/web");
    assert_eq!(curl.batch(), ["ADDED Service api", "Held"]);
    assert_eq!(
        curl.batch(),
        ["ADDED Service web", "ADDED EndpointSlice web-1", "Held"]
    );
    for (target, status) in [
        ("/v1/watch?service=shop/*", 400),
        ("/v1/watch?service=shop", 400),
        ("/v2/watch", 404),
    ] {
        assert_eq!(Subscriber::get(relay.address, target).status, status);
    }
    let closed = Relay::start(&format!("--objects {OBJECTS} --allow 10.0.0.0/8"));
    assert_eq!(Subscriber::get(closed.address, "/v1/watch").status, 403);
}

#[test]
fn lines_go_on_after_a_body_of_known_length_and_reach_an_http_1_0_client() {
    let api = Api::with_web(&["10.1.0.1"]);
    let relay = Relay::watching(&api, "");
    let line = r#"{"type":"SUBSCRIBE","service":"shop/web"}"#;
    let head = format!("POST /v1/watch HTTP/1.0\r\nContent-Length: {}", line.len());
    let mut subscriber = Subscriber::new(relay.address, &head);
    subscriber.write(line);
    assert_eq!(subscriber.batch().len(), 3);
    api.put(slice("web", &["10.1.0.2"]));
    assert_eq!(subscriber.batch(), ["MODIFIED EndpointSlice web", "Held"]);
}

#[test]
fn the_relays_name_is_resolved_by_the_upstream() {
    let relay = Relay::watching(&Api::with_web(&["10.1.0.1"]), "");
    // Nothing listens at the first address.
    let upstream = Upstream::new(|asked| match &*asked.name() {
        "relay.dns.svc.cluster.local." => Some(asked.addresses(5, &["127.0.0.2", "127.0.0.1"])),
        "relay.corp.test." => Some(asked.addresses(5, &["127.0.0.1"])),
        _ => Some(asked.negative(ResponseCode::NXDomain, 5)),
    });
    for name in [
        "relay.dns",
        "relay.dns.svc",
        "Relay.dns.svc.cluster.local.",
        "relay.corp.test",
    ] {
        let options = format!(
            "--watch-from {name}:{} --sync-timeout never {}",
            relay.address.port(),
            relay.token_option("shop")
        );
        let sidecar = Server::start(&upstream, &options);
        assert_eq!(sidecar.ask("web.shop~ SRV"), "0 100 80 10-1-0-1.web.shop~");
    }
}

#[test]
fn a_silent_relay_holds_up_only_srv_and_that_only_until_the_timeout() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let from = format!("--watch-from {}", silent.local_addr().unwrap());
    let patient = Server::start(&upstream(), &format!("{from} --sync-timeout never"));
    assert_eq!(patient.ask("web.shop~ A"), "192.0.2.1");
    assert_eq!(
        (patient.get("/readyz").0, patient.metric("watch_up")),
        (503, 0.0)
    );
    let sidecar = Server::start(&upstream(), &format!("{from} --sync-timeout 300ms"));
    assert_eq!(sidecar.ask("web.shop~ SRV"), "192.0.2.1");
    sidecar.ready();
}

#[test]
fn the_records_outlast_the_relay_and_a_restart_and_then_catch_up() {
    let (api, folder) = (Api::with_web(&["10.1.0.1"]), Folder::new());
    let (upstream, relay) = (
        Upstream::failing(ResponseCode::NXDomain),
        Relay::watching(&api, ""),
    );
    let (address, state) = (relay.address, format!("--state-dir {}", folder.path("")));
    let mut sidecar = relay.sidecar(&upstream, &state);
    assert_eq!(sidecar.ask("web.shop~ SRV"), SRV);
    drop(relay.server);
    eventually(0.0, || sidecar.metric("watch_up"));
    assert_eq!(sidecar.ask("web.shop~ SRV"), SRV);
    sidecar.terminate();
    assert_eq!(sidecar.exit_status(), Some(0));

    let token = folder.write("token", token_of("shop"));
    let options =
        format!("--watch-from {address} --watch-token {token} --endpoint-names pod {state}");
    let sidecar = Server::start(&upstream, &options);
    assert_eq!(sidecar.ask("web.shop~ SRV"), SRV);
    api.delete(slice("web", &["10.1.0.1"]));
    let mut other = slice("web", &["10.1.0.2"]);
    other["metadata"]["name"] = "other".into();
    api.put(other);
    let _relay = Relay::at(address, &format!("{} --all-namespaces", api.option()));
    eventually("10.1.0.2", || sidecar.ask("web.shop~ A"));
}

#[test]
fn the_relay_passes_on_that_its_own_watch_is_down() {
    let api = Api::with_web(&["10.1.0.1"]);
    let relay = Relay::watching(&api, "");
    let sidecar = relay.sidecar(&upstream(), "");
    assert_eq!(sidecar.ask("web.shop~ SRV"), SRV);
    api.go_down();
    eventually(0.0, || sidecar.metric("watch_up"));
    let mut curl = Subscriber::get(relay.address, "/v1/watch?service=shop/web");
    assert!(curl.objects().pop().unwrap()["object"]["staleMilliseconds"].is_u64());
    api.recover();
    eventually(1.0, || sidecar.metric("watch_up"));
}

#[test]
fn a_stalled_subscriber_gets_the_latest_state_and_costs_the_others_nothing() {
    let api = Api::with_web(&["10.1.0.1"]);
    let relay = Relay::watching(&api, "");
    let (mut stalled, sidecar) = (relay.subscriber(), relay.sidecar(&upstream(), ""));
    stalled.subscribe("shop/web", json!({}));
    let pods = many_addresses(1100);
    // The relay drops a subscriber that is stalled for 30 s, so a slow machine makes fewer changes.
    let (began, mut newest) = (std::time::Instant::now(), 999);
    while newest < 1099 && began.elapsed().as_secs() < 15 {
        newest += 1;
        api.put(slice("web", &pods[newest - 1000..=newest]));
        let question = format!("{}.web.shop~ A", pods[newest].replace('.', "-"));
        eventually(&*pods[newest], || sidecar.ask(&question));
    }
    let has_newest = |batch: Vec<Value>| {
        json!(batch)
            .to_string()
            .contains(&format!("\"{}\"", pods[newest]))
    };
    assert!((0..50).any(|_| has_newest(stalled.objects())));
}

#[test]
fn a_greedy_or_garbled_subscriber_is_dropped_and_no_other() {
    let relay = Relay::watching(&Api::with_web(&["10.1.0.1"]), "--relay-memory 256Ki");
    let mut modest = relay.subscriber();
    let mut greedy = relay.subscriber();
    (0..1000).for_each(|number| greedy.subscribe(&format!("shop/s{number}"), json!({})));
    greedy.read_to_end();
    assert_eq!(
        relay.server.metric("dropped_total{limit=\"relay_memory\"}"),
        1.0
    );
    for line in [
        "{\n".into(),
        "x".repeat(10_000),
        "{\"type\":\"SUBSCRIBE\",\"service\":\"*\"}\n".into(),
    ] {
        let mut garbled = relay.subscriber();
        garbled.send(&line);
        garbled.read_to_end();
    }
    // Connections that say nothing are dropped too.
    let _idle =
        Vec::from_iter((0..40).map(|_| std::net::TcpStream::connect(relay.address).unwrap()));
    modest.send("{\"type\":\"LATER\",\"in\":\"another release\"}\n");
    modest.subscribe("shop/web", json!({"alsoNew": 1}));
    assert_eq!(modest.batch().len(), 3);
}

#[test]
fn a_relay_that_sends_nonsense_is_left_and_tried_again() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let sidecar = Server::start(
        &upstream(),
        &format!("--watch-from {}", listener.local_addr().unwrap()),
    );
    for body in [
        "<html>\n".into(),
        "x".repeat(9 << 20),
        "{\"type\":\"BOOKMARK\",\"object\":7}\n".into(),
    ] {
        let (mut stream, _) = listener.accept().unwrap();
        std::io::Read::read(&mut stream, &mut [0; 1024]).unwrap();
        _ = write!(stream, "HTTP/1.1 200 OK\r\n\r\n{body}");
        _ = std::io::copy(&mut stream, &mut std::io::sink());
    }
    eventually(3, || {
        let errors = sidecar.lines("the watch is down").into_iter();
        errors
            .filter(|it| it["error"].as_str().unwrap().contains("cannot read"))
            .count()
    });
    assert_eq!(sidecar.ask("web.shop~ A"), "192.0.2.1");
}

#[test]
fn settings_that_make_no_sense_with_a_relay_are_refused() {
    for (options, words) in [
        ("--watch-from relay.dns --demo", "one source"),
        ("--watch-from relay.dns --no-watch", "one source"),
        ("--watch-from relay.dns --relay 127.0.0.1", "knows only"),
        ("--no-watch --relay 127.0.0.1", "knows no Services"),
        ("--demo --relay 127.0.0.1:9153", "another port"),
        (
            "--demo --relay 127.0.0.1 --relay-share namespace",
            "cannot check tokens",
        ),
        ("--watch-from http://relay.dns", "HOST:PORT"),
        ("--watch-from relay.dns:0", "HOST:PORT"),
        ("--watch-from 10.0.0.300", "HOST:PORT"),
    ] {
        assert_refused(
            &mut podnamed(&format!("check --upstream 127.0.0.1:1 {options}")),
            &[words],
        );
    }
    assert_refused(
        &mut podnamed("records --watch-from 127.0.0.1"),
        &["cannot list its Services"],
    );
}
