//! Whose answer counts under `--prefer auto`, the default in a cluster.

use crate::support::*;

const THEIRS: &str = "10.96.0.99";

fn cluster() -> Api {
    Api::new(&[
        with_cluster_ip("api"),
        slice("api", &["10.1.0.2"]),
        headless("web"),
        slice("web", &["10.1.0.1"]),
        external_name("alias", "web.shop.svc.cluster.local"),
    ])
}

#[test]
fn cluster_dns_comes_first_except_for_the_pods_that_podnamed_lists() {
    let (api, upstream) = (cluster(), Upstream::giving(THEIRS));
    let [auto, local] = ["", "--prefer local"].map(|options| api.watched_by(&upstream, options));
    for (question, under_auto, under_local) in [
        ("api.shop~ A", THEIRS, "10.96.0.5"),
        ("alias.shop~ A", THEIRS, "10.1.0.1 | web.shop~"),
        ("db-3.web.shop~ A", THEIRS, "NXDOMAIN"),
        ("bucket.api.shop~ A", THEIRS, "NXDOMAIN"),
        ("web.shop~ A", "10.1.0.1", "10.1.0.1"),
        ("pod-10-1-0-1.web.shop~ A", "10.1.0.1", "10.1.0.1"),
        ("pod-10-1-0-2.api.shop~ A", "10.1.0.2", "10.1.0.2"),
    ] {
        assert_eq!(
            [auto.ask(question), local.ask(question)],
            [under_auto, under_local],
            "{question}"
        );
    }
}

#[test]
fn podnameds_record_fills_in_when_cluster_dns_has_none_fails_or_is_silent() {
    let api = cluster();
    let failing = [ResponseCode::NXDomain, ResponseCode::ServFail].map(Upstream::failing);
    for upstream in failing.into_iter().chain([Upstream::silent()]) {
        let server = api.watched_by(&upstream, "");
        assert_eq!(server.ask("api.shop~ A"), "10.96.0.5");
        assert_eq!(server.ask("api.shop~ SRV"), "0 100 80 api.shop~");
        assert_eq!(server.ask("alias.shop~ A"), "10.1.0.1 | web.shop~");
    }
}

#[test]
fn in_an_outage_an_expired_answer_comes_first_unless_the_service_has_changed() {
    let (api, upstream) = (
        cluster(),
        Upstream::new(|asked| Some(asked.addresses(1, &[THEIRS]))),
    );
    let server = api.watched_by(&upstream, "");
    assert_eq!(server.ask("api.shop~ A"), THEIRS);
    upstream.set(|asked| Some(asked.reply(ResponseCode::ServFail)));
    pause(1100);
    assert_eq!(server.ask("api.shop~ A"), THEIRS);
    let mut changed = with_cluster_ip("api");
    changed["spec"]["clusterIP"] = "10.96.0.6".into();
    api.put(changed);
    eventually("10.96.0.6", || server.ask("api.shop~ A"));
}

#[test]
fn with_the_watch_down_a_new_pod_resolves_and_an_unready_one_is_not_lost() {
    let (api, upstream) = (cluster(), Upstream::giving("10.1.0.9"));
    let [plain, mesh] =
        ["", "--publish-unready web"].map(|options| api.watched_by(&upstream, options));
    api.go_down();
    eventually(0.0, || plain.metric("watch_up") + mesh.metric("watch_up"));
    assert_eq!(plain.ask("web-9.web.shop~ A"), "10.1.0.9");
    for server in [&plain, &mesh] {
        server.logged("asks cluster DNS first");
    }
    assert_eq!(plain.ask("web.shop~ A"), "10.1.0.9");
    assert_eq!(mesh.ask("web.shop~ A"), "10.1.0.1 | 10.1.0.9");
}

#[test]
fn an_srv_query_waits_for_a_dead_relay_no_longer_than_sync_timeout() {
    let (api, upstream) = (cluster(), Upstream::new(|asked| Some(asked.service())));
    let relay = Relay::watching(&api, "");
    let options = format!("{} --sync-timeout 1s --prefer local", relay.options("shop"));
    let sidecar = Server::start(&upstream, &options);
    eventually("0 100 80 api.shop~", || sidecar.ask("api.shop~ SRV"));
    drop(relay);
    assert_eq!(
        sidecar.ask("same.zone.api.shop~ SRV"),
        "10 100 0 3465.web.shop~"
    );
    // That would have ended the wait too, but only after 30 s.
    assert!(sidecar.lines("asks cluster DNS first").is_empty());
}
