//! The relay keeps namespaces apart.

use std::time::{SystemTime, UNIX_EPOCH};

use data_encoding::BASE64URL_NOPAD;

use crate::support::*;

const CLUSTER_DNS: &str = "192.0.2.1";
const SRV: &str = "0 100 80 pod-10-1-0-1.payroll.b~";

fn payroll(share: Option<&str>) -> Value {
    let mut service = in_namespace("b", headless("payroll"));
    service["metadata"]["annotations"] = json!({"podnamed/share": share});
    service
}

fn cluster() -> Api {
    Api::new(&[
        namespace("b", json!({})),
        payroll(None),
        in_namespace("b", slice("payroll", &["10.1.0.1"])),
        in_namespace("b", headless("secret")),
    ])
}

fn reviews(api: &Api) -> usize {
    let requests = api.requests().into_iter();
    requests.filter(|it| it.kind() == "TokenReview").count()
}

/// All that a client of `a` is told about a Service.
fn told_of(relay: &Relay, service: &str) -> Value {
    let mut client = relay.subscriber_with(&token_of("a"));
    client.subscribe(service, json!({"endpoints": true}));
    let lines = json!(client.objects()).to_string();
    serde_json::from_str(&lines.replace(service, "the/name")).unwrap()
}

#[test]
fn a_client_needs_a_valid_token_for_podnamed_unless_all_is_shared() {
    let api = cluster();
    let relay = Relay::watching(&api, "");
    let head = "GET /v1/watch?service=b/payroll HTTP/1.1\r\nHost: relay";
    assert_eq!(Subscriber::bare(relay.address, head).status, 401);
    for token in ["", "false", "b..kubernetes", "B!..podnamed"] {
        assert_eq!(relay.subscriber_with(token).status, 401, "{token}");
    }
    let from = format!("--watch-from {}", relay.address);
    let sidecar = Server::start(&Upstream::giving(CLUSTER_DNS), &from);
    let error = sidecar.logged("the watch is down")["error"].to_string();
    assert!(error.contains("--watch-token"), "{error}");

    let (open, before) = (Relay::watching(&api, "--relay-share all"), reviews(&api));
    assert_eq!(Subscriber::bare(open.address, head).batch().len(), 3);
    assert_eq!(reviews(&api), before);
}

#[test]
fn the_reply_about_another_tenants_service_is_the_same_whether_it_exists_or_not() {
    let api = cluster();
    let relay = Relay::watching(&api, "");
    let hidden = told_of(&relay, "b/payroll");
    assert_eq!(hidden[0]["object"]["presence"], "NothingShared");
    assert_eq!(told_of(&relay, "b/absent"), hidden);
    assert_eq!(told_of(&relay, "nowhere/payroll"), hidden);

    api.put(payroll(Some("a")));
    eventually(json!("ADDED"), || {
        told_of(&relay, "b/payroll")[0]["type"].clone()
    });
    let hidden = told_of(&relay, "b/secret");
    assert_eq!(hidden[0]["object"]["presence"], "NotShared");
    assert_eq!(told_of(&relay, "b/absent"), hidden);
}

#[test]
fn no_line_tells_that_a_hidden_service_has_changed() {
    let api = cluster();
    let relay = Relay::watching(&api, "");
    let mut client = relay.subscriber_with(&token_of("a"));
    for service in ["b/payroll", "b/new", "a/own"] {
        client.subscribe(service, json!({"endpoints": true}));
        client.batch();
    }
    api.put(in_namespace("b", slice("payroll", &["10.1.0.2"])));
    api.put(payroll(Some("c")));
    api.put(in_namespace("b", headless("new")));
    api.put(in_namespace("a", headless("own")));
    assert_eq!(client.batch(), ["ADDED Service own", "Held"]);
}

#[test]
fn a_share_on_a_service_or_its_namespace_is_given_and_taken_back() {
    let api = cluster();
    let (relay, upstream) = (Relay::watching(&api, ""), Upstream::giving(CLUSTER_DNS));
    let [of_a, of_b, of_c] = ["a", "b", "c"].map(|it| relay.sidecar_in(it, &upstream, ""));
    // This one subscription stands for all names in `b`.
    assert_eq!(of_a.ask("secret.b~ SRV"), CLUSTER_DNS);
    assert_eq!(of_a.ask("payroll.b~ SRV"), CLUSTER_DNS);
    assert_eq!(of_a.metric("subscriptions"), 1.0);
    assert_eq!(of_b.ask("payroll.b~ SRV"), SRV);
    let shared = |share| namespace("b", json!({"podnamed/share": share}));
    for (object, with_a, with_c) in [
        (payroll(Some("x, a")), SRV, CLUSTER_DNS),
        (payroll(Some("aa")), CLUSTER_DNS, CLUSTER_DNS),
        (payroll(Some("*")), SRV, SRV),
        (payroll(Some("a;c")), CLUSTER_DNS, CLUSTER_DNS),
        (shared("c\nx"), CLUSTER_DNS, SRV),
        (shared("*"), SRV, SRV),
        (namespace("b", json!({})), CLUSTER_DNS, CLUSTER_DNS),
    ] {
        api.put(object);
        eventually(with_a, || of_a.ask("payroll.b~ SRV"));
        eventually(with_c, || of_c.ask("payroll.b~ SRV"));
    }
    assert_eq!(of_a.metric("endpoints"), 0.0);
}

#[test]
fn one_token_is_checked_once_and_false_ones_hardly_at_all() {
    let api = cluster();
    let relay = Relay::watching(&api, "");
    for _ in 0..50 {
        assert_eq!(relay.subscriber_with(&token_of("a")).status, 200);
    }
    assert_eq!(reviews(&api), 1);
    let began = std::time::Instant::now();
    for number in 0..300 {
        assert_ne!(relay.subscriber_with(&format!("false{number}")).status, 200);
    }
    assert!(reviews(&api) <= 13 + began.elapsed().as_secs() as usize);
    assert_eq!(relay.subscriber_with(&token_of("a")).status, 200);
}

#[test]
fn a_sidecar_keeps_what_it_has_while_its_token_or_a_share_cannot_be_checked() {
    for unavailable in ["TokenReview", "Namespace"] {
        let api = cluster();
        api.put(namespace("b", json!({"podnamed/share": "a"})));
        let (relay, upstream) = (
            Relay::watching(&api, ""),
            Upstream::failing(ResponseCode::NXDomain),
        );
        let sidecar = relay.sidecar_in("a", &upstream, "");
        assert_eq!(sidecar.ask("payroll.b~ SRV"), SRV);
        api.script(move |it| (it.kind() == unavailable).then_some(Fault::Status(500)));
        drop(relay.server);
        let _restarted = Relay::at(relay.address, &format!("{} --all-namespaces", api.option()));
        eventually(true, || {
            assert_eq!(sidecar.ask("payroll.b~ SRV"), SRV);
            json!(sidecar.lines("the watch is down"))
                .to_string()
                .contains("cannot check")
        });
        api.recover();
        eventually(1.0, || {
            assert_eq!(sidecar.ask("payroll.b~ SRV"), SRV);
            sidecar.metric("watch_up")
        });
    }
}

#[test]
fn a_connection_ends_with_its_token_and_a_sidecar_goes_on_with_the_renewed_one() {
    let (api, folder) = (cluster(), Folder::new());
    let relay = Relay::watching(&api, "");
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs();
    let claims = BASE64URL_NOPAD.encode(json!({"exp": now + 8}).to_string().as_bytes());
    let brief = format!("b.{claims}.podnamed");
    let mut thief = relay.subscriber_with(&brief);
    let file = folder.write("token", &brief);
    let options = format!(
        "--watch-from {} --watch-token {file} --endpoint-names pod",
        relay.address
    );
    let sidecar = Server::start(&Upstream::giving(CLUSTER_DNS), &options).ready();
    assert_eq!((thief.status, &*sidecar.ask("payroll.b~ SRV")), (200, SRV));
    folder.write("token", token_of("b"));

    thief.read_to_end();
    assert_eq!(relay.subscriber_with(&brief).status, 401);
    api.put(in_namespace("b", slice("payroll", &["10.1.0.2"])));
    eventually("10.1.0.2", || sidecar.ask("payroll.b~ A"));
    assert_eq!((reviews(&api), sidecar.lines("is down").len()), (2, 0));
}
