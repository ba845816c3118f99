//! Why a name does or does not resolve.

use hickory_proto::rr::RecordType;

use super::helpers::*;
use crate::support::*;

#[test]
fn names_are_explained_from_an_objects_file() {
    let server = Pod::with_objects("");
    for (name, expected) in [
        ("WEB-11.Web", ""),
        ("192.0.2.11", ""),
        ("192.0.2.99", "fail:no-such-name"),
        ("web", "note:dashed-targets warn:srv-outgrown-udp"),
        ("web.", "fail:no-such-name"),
        ("wbe", "fail:no-such-service"),
        ("wbe.shop.svc.cluster.local", "fail:no-such-service"),
        ("198-51-100-3.mesh", "fail:pod-not-ready"),
        ("web-1.web", "fail:no-such-pod"),
        ("_http._tcp.web", "fail:no-such-port"),
    ] {
        assert_eq!(server.findings(name), expected, "{name}");
    }
    assert_eq!(
        Pod::with_objects("--oversize-srv").findings("web"),
        "note:dashed-targets warn:srv-oversize"
    );
    let refused = server.doctor("a..b");
    assert_eq!((refused.status, &*refused.stdout), (2, ""));
}

#[test]
fn the_mistakes_of_a_mesh_are_named() {
    #[rustfmt::skip]
    let cases = [
        ("", "mesh", "note:dashed-targets warn:unready-dropped"),
        ("", "_epmd._tcp.mesh", "note:dashed-targets warn:unready-dropped"),
        ("--endpoint-names pod --unready-names", "mesh", "warn:unready-dropped"),
        ("--endpoint-names pod --publish-unready other/mesh", "mesh", "warn:unready-dropped"),
        ("--endpoint-names pod --publish-unready mesh", "mesh", ""),
        ("--endpoint-names pod", "annotated", ""),
    ];
    for (flags, name, expected) in cases {
        assert_eq!(Pod::with_objects(flags).findings(name), expected, "{flags}");
    }
}

#[test]
fn names_for_a_zone_or_a_node_are_explained() {
    #[rustfmt::skip]
    let cases = [
        ("", "eu.a.pin._zone.mesh", ""),
        ("", "eu.c.pin._zone.mesh", "fail:no-pod-in-zone"),
        ("", "eu.c.pin._zone.annotated", ""),
        ("", "eu.c.prefer._zone.mesh", "note:no-pod-in-zone"),
        ("", "eu.a.pin._zone.msh.shop.svc.cluster.local", "fail:no-such-service"),
        ("", "same.rack.mesh.shop.svc.cluster.local", "fail:no-such-name"),
        ("", "same.zone.mesh", "warn:unknown-location"),
        ("--topology-zone eu.a", "same.zone.mesh", ""),
        ("--topology-zone eu.c", "same.zone.mesh", "note:no-pod-in-zone"),
        ("--topology-zone eu.a", "same.node.mesh", "warn:unknown-location"),
        ("--node node-1", "same.node.mesh", ""),
        ("--node node-1", "same.zone.mesh", ""),
        ("--node node-3", "same.node.mesh", "note:no-pod-on-node"),
        ("--node node-9", "same.zone.mesh", "note:no-pod-in-zone"),
    ];
    for (flags, name, expected) in cases {
        assert_eq!(
            Pod::with_objects(flags).findings(name),
            expected,
            "{flags} {name}"
        );
    }
}

#[test]
fn a_typo_in_a_namespace_that_is_not_watched_is_found_by_cluster_dns() {
    let cluster_dns = Pod::with_objects("--authoritative");
    let server = Pod::start(&format!(
        "--objects objects.json --namespace other --upstream {}:1053",
        cluster_dns.ip
    ));
    for (typed, hint) in [
        ("messh", "; it has mesh"),
        ("mseh", "; it has mesh"),
        ("anotated", "; it has annotated"),
        ("mwsh", "; it has mesh"),
        ("msh", "; it has mesh"),
        ("ledger", ""),
    ] {
        let said = server.doctor(&format!("{typed}.shop")).stdout;
        let finding = format!("cluster DNS has no Service {typed} in namespace shop{hint}\n");
        assert!(
            said.contains(&finding) && !said.contains("--namespace"),
            "{said}"
        );
    }
    let said = server.doctor("mesh.shop").stdout;
    assert!(said.contains(" ms, after 2 queries\n"), "{said}");
}

#[test]
fn a_short_name_is_taken_for_what_it_most_nearly_is() {
    let server = Pod::with_objects("");
    let said = server.doctor("wbe.shop").stdout;
    assert!(
        said.contains("no Service wbe in namespace shop; the nearest is web"),
        "{said}"
    );
    assert!(!server.findings("www.example.test").contains("namespace"));
}

#[test]
fn a_service_in_another_namespace_is_suggested() {
    let knowing = Pod::with_objects("--authoritative");
    for typed in ["pg", "pg.dta", "pg.shop", "pg.dta.svc.cluster.local"] {
        let said = knowing.doctor(typed).stdout;
        assert!(said.contains("; there is pg.data\n"), "{said}");
        assert_eq!(knowing.findings(typed), "fail:no-such-service");
    }
    let flags = format!("--objects objects.json --upstream {}:1053", knowing.ip);
    for namespaces in ["shop", "shop,data"] {
        let server = Pod::start(&format!("{flags} --namespace {namespaces}"));
        for typed in ["pg.dta", "pg.daat"] {
            let said = server.doctor(typed).stdout;
            assert!(said.contains("; it has pg.data\n"), "{said}");
        }
    }
}

#[test]
fn a_port_or_a_url_is_taken_for_its_host() {
    let server = Pod::with_objects("");
    for (typed, host) in [
        ("api:80", "api"),
        ("api.shop:http", "api.shop"),
        ("api/health", "api"),
        ("http://api", "api"),
        ("https://API.shop:8443/a/b?c=http://d#e", "API.shop"),
        ("postgres://me:secret@api:5432/shop", "api"),
        ("jdbc:sqlserver://api;password=secret", "api"),
        ("dns:///api:50051", "api"),
        ("10.96.0.6:80", "10.96.0.6"),
    ] {
        let said = server.doctor(typed).stdout;
        let is_right = said.contains(&format!("name         {host} resolves as"));
        assert!(is_right && !said.contains("secret"), "{said}");
    }
    for typed in ["fd00::1", "[fd00::1]:80", "http://[fd00::1]/"] {
        let said = server.doctor(typed).stdout;
        assert!(said.contains(".d.f.ip6.arpa.\n  PTR"), "{said}");
    }
}

#[test]
fn top_does_not_count_doctors_queries() {
    let server = Pod::with_objects("");
    assert_eq!(server.findings("wbe"), "fail:no-such-service");
    assert_eq!(server.findings("web-11.web"), "");
    let top = server.top();
    assert_eq!([&top["names"], &top["clients"]], [&json!([]); 2]);
}

#[test]
fn an_alias_that_a_service_comes_before_is_found() {
    let server = Pod::with_objects("--alias api=a.test");
    assert_eq!(
        server.findings("api"),
        "warn:rule-passed-over note:not-headless"
    );
}

#[test]
fn other_addresses_are_shown_wherever_cluster_dns_has_them() {
    let upstream = Upstream::new(|asked| {
        let is_a = asked.message.queries[0].query_type == RecordType::A;
        Some(match (&*asked.name(), is_a) {
            ("web-11.web." | "annotated.shop.svc.cluster.local.", true) => {
                asked.addresses(60, &["203.0.113.1"])
            }
            ("six.test.", false) => asked.addresses(60, &["2001:db8::1"]),
            ("six.test.", true) => asked.reply(NoError),
            _ => asked.reply(NXDomain),
        })
    });
    let server = Pod::start(&format!(
        "--objects objects.json --upstream {} --block six.test,annotated.shop.svc.cluster.local",
        upstream.address
    ));
    for (name, expected) in [
        ("web-11.web", "warn:other-addresses"),
        ("annotated", "fail:blocked"),
        ("six.test", "fail:blocked"),
    ] {
        assert_eq!(server.findings(name), expected, "{name}");
    }
}

#[test]
fn a_route_that_hides_a_name_is_found() {
    let knowing = Pod::with_objects("--host db.corp.test=192.0.2.7");
    let server = Pod::start(&format!(
        "--demo --upstream {}:1053 --route corp.test={}",
        knowing.ip,
        upstream(NXDomain)
    ));
    assert_eq!(server.findings("db.corp.test."), "fail:disagreement");
}

#[test]
fn the_servers_own_rules_and_limits_are_given_as_reasons() {
    let zone = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/data/zones/corp.example.zone"
    );
    let server = Pod::with_objects(&format!(
        "--zone-file {zone} --block ads.test,annotated.shop.svc.cluster.local --ip-family 4 --host six.test=fd00::6 \
         --alias db=pair.corp.example,short=none.shop --max-endpoints 10"
    ));
    for (name, cause, words) in [
        ("db", "", "by --alias to pair.corp.example"),
        ("x.apps.corp.example", "", "by --zone-file"),
        ("x.ads.test", " fail:blocked", "--block covers x.ads.test"),
        ("annotated", " fail:blocked", "covers annotated.shop.svc"),
        ("short", " fail:dangling-alias", "alias of none.shop,"),
        (
            "gone.corp.example",
            " fail:dangling-alias",
            "nowhere.corp.example",
        ),
        (
            "none.corp.example",
            " fail:not-in-zone-file",
            "no such record",
        ),
        ("six.test", " fail:other-family", "--ip-family"),
        (
            "web-11.web",
            " fail:max-endpoints",
            "within --max-endpoints",
        ),
    ] {
        let run = server.doctor(&format!("--output json {name}"));
        assert_eq!(
            findings(&run),
            format!("warn:max-endpoints{cause}"),
            "{name}"
        );
        assert!(run.stdout.contains(words), "{run:?}");
    }
}

#[test]
fn addresses_that_differ_from_those_of_cluster_dns_are_shown() {
    let upstream = Upstream::new(|asked| match asked.message.queries[0].query_type {
        RecordType::A => Some(asked.addresses(60, &["203.0.113.1"])),
        _ => Some(asked.reply(NoError)),
    });
    let server = Pod::start(&format!(
        "--objects objects.json --upstream {}",
        upstream.address
    ));
    assert_eq!(server.findings("web-11.web"), "warn:other-addresses");
    let report = server.doctor("web-11.web").stdout;
    assert!(
        report.contains("192.0.2.11") && report.contains("cluster DNS gives 203.0.113.1"),
        "{report}"
    );
    assert_eq!(server.findings("outside.test."), "");
}

#[test]
fn a_name_without_a_reply_is_a_failure_and_none_of_the_listeners() {
    let upstream =
        Upstream::new(|asked| (asked.name() != "dead.test.").then(|| asked.reply(NoError)));
    let server = Pod::start(&format!("--no-watch --upstream {}", upstream.address));
    assert_eq!(server.findings("dead.test."), "fail:no-reply");
    let server = Pod::start("--no-watch --upstream 127.0.0.1:1");
    assert_eq!(
        server.findings("a.test."),
        "fail:upstream-silent fail:upstream-failing"
    );
}

#[test]
fn a_refused_name_gets_the_entry_to_add_and_stays_in_the_pod() {
    let upstream = Upstream::giving("192.0.2.1");
    let server = Pod::with_objects(&format!(
        "--only api.shop.svc.cluster.local,ok.test --block no.ok.test --host no.ok.test=10.0.0.1 --route test={}",
        upstream.address
    ));
    for (name, entry) in [
        ("a.evil.test", "--only a.evil.test"),
        ("web", "--only web.shop.svc.cluster.local"),
    ] {
        let run = server.doctor(&format!("--output json {name}"));
        assert_eq!(findings(&run), "warn:rule-passed-over fail:not-listed");
        assert!(run.stdout.contains(entry), "{}", run.stdout);
    }
    assert!(!upstream.asked_names().iter().any(|it| it.contains("evil")));
    assert_eq!(
        server.findings("api.shop"),
        "warn:rule-passed-over note:not-headless"
    );
}
