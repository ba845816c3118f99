//! Tests that wait out the server's long timers.

use std::io::Write;

use hickory_proto::rr::RecordType;

use crate::support::*;

#[test]
fn idle_and_half_sent_connections_time_out() {
    let server = Server::with_objects(&Upstream::silent(), "");
    let (mut idle, mut half_sent) = (server.tcp(), server.tcp());
    half_sent.0.write_all(&[0, 40, 1, 2, 3]).unwrap();
    assert!(idle.receive().is_none() && half_sent.receive().is_none());
}

#[test]
fn a_list_that_hangs_is_given_up() {
    let api = Api::with_web(&["10.1.0.1"]);
    let mut first = Some(Fault::Hang);
    api.script(move |_| first.take());
    assert_eq!(
        api.watched_by(&Upstream::silent(), "").ask("web.shop~ A"),
        "10.1.0.1"
    );
}

#[test]
fn with_the_role_revoked_cluster_dns_takes_over_and_srv_follows_at_max_stale() {
    let upstream = Upstream::new(|asked| match asked.message.queries[0].query_type {
        RecordType::SRV => Some(asked.service()),
        _ if asked.name().starts_with("pod-") => Some(asked.negative(ResponseCode::NXDomain, 30)),
        _ => Some(asked.addresses(30, &["10.1.0.2"])),
    });
    let api = Api::with_web(&["10.1.0.1"]);
    let server = api.watched_by(&upstream, "--max-stale 36s");
    api.script(|_| Some(Fault::Status(403)));
    api.end_watches();
    server.logged("lacks a permission");
    assert_eq!(server.ask("web.shop~ A"), "10.1.0.1");

    eventually("10.1.0.2", || server.ask("web.shop~ A"));
    assert_eq!(server.ask("web.shop~ SRV"), "0 100 0 3465.web.shop~");
    assert_eq!(server.ask("pod-10-1-0-1.web.shop~ A"), "10.1.0.1");
    eventually("10 100 0 3465.web.shop~", || server.ask("web.shop~ SRV"));
    assert_eq!(server.get("/readyz").0, 200);

    api.recover();
    eventually("10.1.0.1", || server.ask("web.shop~ A"));
}
