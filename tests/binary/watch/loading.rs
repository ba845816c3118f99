//! What is listed and watched, and what is loaded of it.

use super::helpers::*;
use crate::support::*;

#[test]
fn events_are_followed_without_polling() {
    let api = Api::with_web(&["10.1.0.1"]);
    let server = api.watched_by(&upstream(), "");
    api.put(slice("web", &["10.1.0.1", "10.1.0.2"]));
    assert_goes_from(&server, "10.1.0.1", "10.1.0.1 | 10.1.0.2");
    let mut moved = slice("web", &["10.1.0.1"]);
    moved["metadata"]["labels"]["kubernetes.io/service-name"] = "other".into();
    api.put(moved);
    eventually("NXDOMAIN", || server.ask("web.shop~ A"));
    api.delete(headless("web"));
    eventually("192.0.2.1", || server.ask("web.shop~ A"));
    assert_eq!(lists(&api), 1);
    assert_eq!(server.metric("watch_up"), 1.0);
}

#[test]
fn only_what_is_selected_is_asked_for() {
    let targets = |options: &str| {
        let api = Api::new(&[]);
        output(&mut podnamed(&format!(
            "records {} {options}",
            api.option()
        )));
        Vec::from_iter(
            api.requests()
                .iter()
                .map(|request| request.target.replace("limit=500", "")),
        )
    };
    let slices = "/apis/discovery.k8s.io/v1";
    assert_eq!(
        targets(""),
        [
            "/api/v1/namespaces/shop/services?".into(),
            format!("{slices}/namespaces/shop/endpointslices?")
        ]
    );
    assert_eq!(
        targets("--all-namespaces"),
        [
            "/api/v1/services?".into(),
            format!("{slices}/endpointslices?")
        ]
    );
    assert_eq!(targets("--namespace a --namespace b").len(), 4);
    assert_eq!(
        targets("--all-namespaces --service web,db"),
        [
            "/api/v1/services?fieldSelector=metadata.name%3Ddb&".into(),
            "/api/v1/services?fieldSelector=metadata.name%3Dweb&".into(),
            format!(
                "{slices}/endpointslices?labelSelector=kubernetes.io%2Fservice-name+in+%28db%2Cweb%29&"
            ),
        ]
    );
}

#[test]
fn a_list_is_read_page_by_page() {
    let api = Api::new(&Vec::from_iter(
        (0..1200).map(|index| headless(&format!("s{index}"))),
    ));
    assert_eq!(api.watched_by(&upstream(), "").metric("services "), 1200.0);
    assert_eq!(lists(&api), 3);
}

#[test]
fn a_start_reads_from_the_api_servers_cache_and_watches_for_minutes() {
    let api = Api::with_web(&["10.1.0.1"]);
    let _server = api.watched_by(&upstream(), "");
    let requests = api.requests();
    assert_eq!(requests.len(), 5);
    for request in requests.iter().filter(|it| !it.is_version_check()) {
        match request.parameter("timeoutSeconds") {
            Some(seconds) => assert!((300..600).contains(&seconds.parse().unwrap())),
            None => assert_eq!(request.parameter("resourceVersion"), Some("0")),
        }
    }
}

#[test]
fn until_the_services_are_loaded_srv_waits_and_all_else_is_forwarded() {
    let api = Api::with_web(&["10.1.0.1"]);
    api.go_down();
    let upstream = upstream();
    let server = api.serve(&upstream, "--sync-timeout never --authoritative");
    let waiting = server.udp();
    waiting.send(&query("web.shop~ SRV"));
    for question in [
        "web.shop~ A",
        "web.other~ SRV",
        "kubernetes.default.shop~ A",
    ] {
        assert_eq!(server.ask(question), "192.0.2.1");
    }
    assert_eq!(
        (server.get("/readyz").0, server.get("/healthz").0),
        (503, 200)
    );
    assert_eq!(
        outcome(&mut podnamed(&format!("ready --admin {}", server.admin))).status,
        1
    );
    api.recover();
    assert_eq!(summary(&waiting.receive()), "0 100 80 10-1-0-1.web.shop~");
    let server = server.ready();
    output(&mut podnamed(&format!("ready --admin {}", server.admin)));
    assert_eq!(server.ask("web.shop~ A"), "10.1.0.1");
}

#[test]
fn a_rotated_token_is_picked_up() {
    let api = Api::with_web(&["10.1.0.1"]);
    let server = api.watched_by(&upstream(), "");
    api.issue_token("second");
    api.script(|request| (request.token != "second").then_some(Fault::Status(401)));
    api.end_watches();
    api.put(slice("web", &["10.1.0.2"]));
    assert_goes_from(&server, "10.1.0.1", "10.1.0.2");
}

#[test]
fn past_max_endpoints_the_largest_service_is_forwarded_until_it_fits_again() {
    let api = Api::new(&[
        headless("big"),
        slice("big", &many_addresses(5)),
        headless("web"),
        slice("web", &["10.1.0.1"]),
    ]);
    let server = api.watched_by(&upstream(), "--max-endpoints 10 --authoritative");
    api.put(slice("big", &many_addresses(10)));
    assert_eq!(server.logged("dropped a Service")["service"], "shop/big");
    eventually(1.0, || server.metric("services_let_go"));
    assert_eq!(
        (server.ask("big.shop~ A"), server.ask("web.shop~ A")),
        ("192.0.2.1".into(), "10.1.0.1".into())
    );
    assert_eq!(server.metric("endpoints"), 1.0);
    api.put(slice("big", &many_addresses(2)));
    eventually("10.2.0.1 | 10.2.0.2", || server.ask("big.shop~ A"));

    // A Service that loses all its slices needs no list to be whole again.
    api.put(slice("big", &many_addresses(10)));
    eventually(1.0, || server.metric("services_let_go"));
    api.delete(slice("big", &many_addresses(10)));
    eventually("NXDOMAIN", || server.ask("big.shop~ A"));
    assert_eq!(lists(&api), 2);
}

#[test]
fn files_in_kubeconfig_that_do_not_exist_are_skipped_as_by_kubectl() {
    let api = Api::with_web(&["10.1.0.1"]);
    let paths = api.option().replace("--kubeconfig ", "/no/such/file:");
    assert!(output(podnamed("records").env("KUBECONFIG", paths)).contains("10.1.0.1"));
}
