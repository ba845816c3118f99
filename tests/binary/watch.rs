//! Lists, watches, and the ways in which they fail.

use crate::support::*;

fn upstream() -> Upstream {
    Upstream::giving("192.0.2.1")
}

fn lists(api: &Api) -> usize {
    api.requests()
        .iter()
        .filter(|request| !request.is_watch() && request.kind() == "Service")
        .count()
}

/// The old answer holds, whole, up to the moment of the new one.
#[track_caller]
fn assert_goes_from(server: &Server, old: &str, new: &str) {
    eventually(new, || {
        let answer = server.ask("web.shop~ A");
        assert!(answer == old || answer == new, "{answer}");
        answer
    });
}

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
fn a_page_that_fails_is_asked_for_again() {
    let api = Api::new(&Vec::from_iter(
        (0..1200).map(|index| headless(&format!("s{index}"))),
    ));
    let mut faults = vec![Fault::Status(429), Fault::Status(503), Fault::Close];
    let mut first_slices = Some(Fault::Status(429));
    api.script(move |request| match request.parameter("continue") {
        Some("1000") => faults.pop(),
        _ => first_slices.take_if(|_| request.kind() == "EndpointSlice"),
    });
    assert_eq!(api.watched_by(&upstream(), "").metric("services "), 1200.0);
    assert_eq!(lists(&api), 3 + 3);
}

#[test]
fn a_restore_of_etcd_leads_to_a_new_list() {
    // A watch that ends in good order is renewed without any failure.
    for settled in [false, true] {
        let api = Api::with_web(&["10.1.0.1"]);
        let server = api.watched_by(&upstream(), "");
        pause(if settled { 1500 } else { 0 });
        api.put(slice("web", &["10.1.0.2"]));
        assert_goes_from(&server, "10.1.0.1", "10.1.0.2");
        api.restore(&[headless("web"), slice("web", &["10.1.0.1"])]);
        api.end_watches();
        server.logged("the watch is down");
        assert_goes_from(&server, "10.1.0.2", "10.1.0.1");
        eventually(1.0, || server.metric("watch_up"));
    }
}

#[test]
fn watches_that_keep_ending_empty_lead_to_a_new_list() {
    let api = Api::with_web(&["10.1.0.1"]);
    let server = api.watched_by(&upstream(), "");
    api.put_unannounced(slice("web", &["10.1.0.2"]));
    api.script(|request| request.is_watch().then(|| Fault::Body(String::new())));
    api.end_watches();
    assert_goes_from(&server, "10.1.0.1", "10.1.0.2");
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
fn without_a_list_the_pod_starts_at_the_timeout() {
    let api = Api::with_web(&["10.1.0.1"]);
    api.script(|_| Some(Fault::Hang));
    let server = api.serve(&upstream(), "--sync-timeout 300ms --authoritative");
    assert_eq!(server.ask("web.shop~ SRV"), "192.0.2.1");
    assert_eq!(server.ready().metric("watch_up"), 0.0);
}

#[test]
fn through_an_outage_the_records_stay_and_the_watch_resumes_where_it_was() {
    let api = Api::with_web(&["10.1.0.1"]);
    let server = api.watched_by(&upstream(), "");
    api.go_down();
    server.logged("the watch is down");
    api.put(slice("web", &["10.1.0.2"]));
    assert_eq!(
        (server.metric("watch_up"), server.get("/readyz").0),
        (0.0, 200)
    );
    assert_eq!(server.ask("web.shop~ A"), "10.1.0.1");
    api.recover();
    assert_goes_from(&server, "10.1.0.1", "10.1.0.2");
    eventually(1.0, || server.metric("watch_up"));
    assert_eq!(lists(&api), 1);
}

#[test]
fn an_expired_or_garbled_watch_leads_to_a_new_list() {
    let interruptions: [fn(&Api); 5] = [
        |api| api.write_to_watches(&error_event(410)),
        |api| api.write_to_watches(&error_event(500)),
        |api| api.write_to_watches("<html>\n"),
        |api| api.write_to_watches(&"x".repeat(9 << 20)),
        |api| {
            let mut listed = false;
            api.script(move |request| {
                listed |= !request.is_watch();
                (!listed).then_some(Fault::Status(410))
            });
            api.end_watches();
        },
    ];
    for interrupt in interruptions {
        let api = Api::with_web(&["10.1.0.1"]);
        let server = api.watched_by(&upstream(), "");
        api.put_unannounced(slice("web", &["10.1.0.2"]));
        interrupt(&api);
        assert_goes_from(&server, "10.1.0.1", "10.1.0.2");
    }
}

#[test]
fn a_relist_that_fails_halfway_shows_nothing_of_itself() {
    let api = Api::with_web(&["10.1.0.1"]);
    let server = api.watched_by(&upstream(), "");
    api.put_unannounced(headless("new"));
    let mut faults = [Fault::Status(500), Fault::Body("{}".into())].into_iter();
    api.script(move |request| {
        (request.kind() == "EndpointSlice").then(|| faults.next().unwrap_or(Fault::Hang))
    });
    api.write_to_watches(&error_event(410));
    eventually(4, || lists(&api));
    assert_eq!(
        (server.ask("web.shop~ A"), server.ask("new.shop~ A")),
        ("10.1.0.1".into(), "192.0.2.1".into())
    );
}

#[test]
fn too_many_requests_are_retried_no_sooner_than_asked_with_growing_pauses() {
    let api = Api::with_web(&["10.1.0.1"]);
    let (times, timed) = std::sync::mpsc::channel();
    let mut refusals = 0..4;
    api.script(move |_| {
        _ = times.send(std::time::Instant::now());
        refusals.next().map(|_| Fault::Status(429))
    });
    let server = api.watched_by(&upstream(), "");
    let times: Vec<_> = timed.iter().take(5).collect();
    for (pair, least) in times.windows(2).zip([1125, 1250, 1500, 2000]) {
        assert!((pair[1] - pair[0]).as_millis() >= least);
    }
    assert_eq!(server.lines("the watch is down").len(), 1);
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
fn a_missing_permission_is_logged_with_the_role_and_spares_other_namespaces() {
    let api = Api::with_web(&["10.1.0.1"]);
    api.script(|request| {
        request
            .target
            .contains("/vault/")
            .then_some(Fault::Status(403))
    });
    let server = api
        .serve(&upstream(), "--namespace shop,vault --sync-timeout 0")
        .ready();
    let list: Value = serde_json::from_str(
        server.logged("lacks a permission")["role"]
            .as_str()
            .unwrap(),
    )
    .unwrap();
    let (role, binding) = (&list["items"][0], &list["items"][1]);
    assert_eq!(
        (&role["kind"], &role["metadata"]["namespace"]),
        (&json!("Role"), &json!("vault"))
    );
    assert_eq!(
        role["rules"][1],
        json!({"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]})
    );
    assert_eq!(
        binding["subjects"],
        json!([{"kind": "ServiceAccount", "name": "web", "namespace": "shop"}])
    );
    assert_eq!(binding["roleRef"]["name"], role["metadata"]["name"]);
    eventually("10.1.0.1", || server.ask("web.shop~ A"));
    assert_eq!(server.metric("watch_up"), 0.0);

    let Outcome { status, stderr, .. } = outcome(&mut podnamed(&format!(
        "records {} --namespace vault",
        api.option()
    )));
    assert!(
        status == 1 && stderr.contains(&list.to_string()),
        "{stderr}"
    );
}

#[test]
fn an_object_that_cannot_be_used_costs_the_others_nothing() {
    let mut broken = headless("broken");
    broken["spec"]["clusterIP"] = "ten".into();
    let api = Api::new(&[
        broken,
        headless("web"),
        slice("web", &["010.1.0.9", "10.1.0.1"]),
    ]);
    let server = api.watched_by(&upstream(), "");
    assert_eq!(server.logged("cannot be used")["object"], "shop/broken");
    let mut garbled = slice("web", &["10.1.0.3"]);
    garbled["endpoints"] = 7.into();
    api.put(garbled);
    api.put(slice("web", &["10.1.0.2"]));
    assert_goes_from(&server, "10.1.0.1", "10.1.0.2");
    assert_eq!(
        (server.metric("unusable_objects_total"), lists(&api)),
        (2.0, 1)
    );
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
