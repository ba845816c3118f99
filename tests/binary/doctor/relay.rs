//! Causes that lie with a relay.

use super::helpers::*;
use crate::support::*;

#[test]
fn names_are_explained_from_a_relay() {
    let relay = Pod::with_objects("--relay OWN_IP:1055 --namespace shop,empty,data");
    let (ip, upstream) = (&relay.ip, upstream(NXDomain));
    let server = Pod::start(&format!(
        "--watch-from {ip}:1055 --upstream {upstream} --sync-timeout never"
    ));
    for (name, expected) in [
        ("mesh", " note:dashed-targets warn:unready-dropped"),
        ("annotated", " note:dashed-targets"),
        ("mesh-1.mesh", ""),
        ("api", " note:not-headless"),
        ("pg.data", " note:not-headless warn:no-pod-selected"),
        ("mesh-3.mesh", " fail:pod-not-ready"),
        ("mesh-4.mesh", " fail:no-such-pod"),
        ("eu.c.pin._zone.mesh", " fail:no-pod-in-zone"),
        ("wbe.shop", " fail:no-such-service"),
        ("no_label", " fail:no-such-service"),
        ("web.empty.svc.cluster.local", " fail:no-such-service"),
        ("web.billing.svc.cluster.local", " fail:not-relayed"),
        ("www.example.test", " fail:no-such-name"),
    ] {
        let expected = format!("warn:not-cluster-dns{expected}");
        // On a busy machine, the first query about a Service may not wait for the relay.
        eventually(expected, || server.findings(name));
    }
    let said = server.doctor("wbe.shop").stdout;
    assert!(said.contains("no Service wbe in namespace shop"), "{said}");
}

#[test]
fn another_tenants_service_is_neither_confirmed_nor_suggested() {
    let api = Api::new(&[in_namespace("b", headless("payroll"))]);
    let relay = Relay::watching(&api, "");
    let server = Pod::start(&format!(
        "{} --upstream {}",
        relay.options("a"),
        upstream(NXDomain)
    ));
    for name in ["payroll.b", "payrol.b"] {
        let name = format!("{name}.svc.cluster.local");
        eventually("warn:not-cluster-dns fail:not-shared", || {
            server.findings(&name)
        });
    }
    assert!(!server.doctor("payrol.b").stdout.contains("payroll"));
}

#[test]
fn the_faults_of_a_relay_are_told_apart() {
    let aloof = Pod::with_objects("--relay OWN_IP:1055 --allow 192.0.2.0/24");
    let api = Api::new(&[]);
    api.script(|_| Some(Fault::Status(403)));
    let kubeconfig = api.kubeconfig_file();
    let blind = Pod::with_variables(
        &format!(
            "--relay OWN_IP:1055 --relay-share all --upstream {}",
            upstream(NoError)
        ),
        &[("KUBECONFIG", &kubeconfig)],
    );
    let private = Pod::with_variables(
        &format!("--relay OWN_IP:1055 --upstream {}", upstream(NoError)),
        &[("KUBECONFIG", &kubeconfig)],
    );
    for (relay, port, cause) in [
        (&aloof, 1056, "relay-unreachable"),
        (&aloof, 1055, "relay-refuses"),
        (&private, 1055, "relay-wants-token"),
        (&blind, 1054, "not-a-relay"),
        (&blind, 1055, "relay-watch-down"),
    ] {
        let expected = format!("fail:{cause} fail:watch-down");
        let (ip, upstream) = (&relay.ip, upstream(NoError));
        let follower = Pod::start(&format!("--watch-from {ip}:{port} --upstream {upstream}"));
        assert_eq!(follower.findings(""), expected);
    }
}

#[test]
fn a_sidecar_that_works_as_a_cache_only_has_no_fault() {
    for code in [NXDomain, ResponseCode::Refused] {
        let upstream = Upstream::new(move |asked| match &*asked.name() {
            "a.test." => Some(asked.addresses(60, &["192.0.2.1"])),
            _ => Some(asked.negative(code, 60)),
        });
        let flags = format!("--watch-from relay.dns.svc --upstream {}", upstream.address);
        let server = Pod::start(&flags);
        assert_eq!(server.findings("a.test."), "note:cache-only");
        assert_eq!(server.findings("web"), "note:cache-only fail:cache-only");
    }
}
