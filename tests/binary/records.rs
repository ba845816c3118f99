//! The rules of `docs/reference/records.md`.

use std::collections::BTreeSet;

use hickory_proto::rr::{RData, RecordType};

use crate::support::*;

/// Gives 192.0.2.1 under example.test, and NXDOMAIN elsewhere.
fn cases_upstream() -> Upstream {
    Upstream::new(|asked| match asked.name().ends_with("example.test.") {
        true => Some(asked.addresses(60, &["192.0.2.1"])),
        false => Some(asked.negative(ResponseCode::NXDomain, 77)),
    })
}

#[test]
fn every_case_gets_its_answer_over_udp_and_tcp() {
    let upstream = cases_upstream();
    let (mut server, mut cases) = (None, 0);
    let lines = include_str!("../data/cases.txt").lines();
    for line in lines.filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some(options) = line.strip_prefix("serve") {
            server = Some(Server::with_objects(&upstream, options));
            continue;
        }
        let server = server.as_ref().unwrap();
        let (question, expected) = line.split_once(" = ").unwrap();
        let query = query(question);
        let reached_upstream = || {
            upstream
                .asked()
                .iter()
                .any(|asked| asked.message.queries == query.queries)
        };
        let reached_before = reached_upstream();
        // The second and third come from the cache.
        for reply in [
            server.udp().ask(&query),
            server.udp().ask(&query),
            server.tcp().ask(&query),
        ] {
            assert_eq!(
                reply.metadata.authoritative,
                expected != "FORWARDED",
                "{line}"
            );
            if expected == "FORWARDED" {
                assert!(reached_upstream(), "{line}");
                continue;
            }
            let sorted = Vec::from_iter(BTreeSet::from_iter(expected.split(" | "))).join(" | ");
            assert_eq!(summary(&reply), sorted, "{line}");
            assert_eq!(reached_upstream(), reached_before, "{line}");
            let authorities: Vec<_> = reply
                .authorities
                .iter()
                .map(|record| record.record_type())
                .collect();
            assert_eq!(
                authorities == [RecordType::SOA],
                reply.answers.is_empty(),
                "{line}"
            );
        }
        cases += 1;
    }
    assert_eq!(
        cases,
        include_str!("../data/cases.txt")
            .lines()
            .filter(|line| !line.starts_with('#') && line.contains(" = "))
            .count()
    );
}

#[test]
fn the_records_command_prints_what_is_served() {
    let text = output(&mut podnamed(&format!(
        "records --objects {OBJECTS} --host Db.Corp=10.9.9.9"
    )));
    let lines: Vec<_> = text.lines().collect();
    assert!(lines.is_sorted());
    for expected in [
        "_pg._tcp.db.shop.svc.cluster.local. 5 IN SRV 0 50 5432 db-0.db.shop.svc.cluster.local.",
        "10-1-1-12.shop.pod.cluster.local. 5 IN A 10.1.1.12",
        "3634613737323764.api.shop.svc.cluster.local. 5 IN A 10.96.10.10",
        "mail.shop.svc.cluster.local. 5 IN CNAME mail.example.test.",
        "dns-version.cluster.local. 5 IN TXT \"1.1.0\"",
        "9.9.9.10.in-addr.arpa. 5 IN PTR db.corp.",
    ] {
        assert!(lines.contains(&expected), "{expected}");
    }
    let server = Server::with_objects(&Upstream::silent(), "--host db.corp=10.9.9.9");
    for line in lines {
        let [owner, _, _, record_type, data] = line.splitn(5, ' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let served = answers(&server.reply(&format!("{owner} {record_type}")));
        assert!(
            served.contains(&data.replace(".svc.cluster.local.", "~")),
            "{line}"
        );
    }
}

#[test]
fn the_question_comes_back_in_its_own_letter_case() {
    let server = Server::with_objects(&Upstream::giving("192.0.2.1"), "");
    for owner in [
        "WeB.sHoP.SVC.cluster.LOCAL.",
        "web.SHOP~",
        "Out.Example.",
        "oUT.eXAMPLE.",
    ] {
        let (client, query) = (server.udp(), query(&format!("{owner} A")).to_vec().unwrap());
        client.send_bytes(&query);
        let reply = client.receive_bytes();
        assert_eq!(reply[12..query.len()], query[12..]);
        assert!(!Message::from_vec(&reply).unwrap().answers.is_empty());
    }
}

#[test]
fn negative_answers_carry_the_soa_and_the_ttl() {
    let server = Server::with_objects(&Upstream::silent(), "--ttl 9 --cluster-domain k8s.test");
    for (question, apex) in [
        ("x.web.shop.svc.k8s.test. A", "k8s.test."),
        ("11.0.1.10.in-addr.arpa. A", "in-addr.arpa."),
    ] {
        let record = server.reply(question).authorities.remove(0);
        let RData::SOA(soa) = record.data else {
            panic!()
        };
        assert_eq!(
            (record.name, record.ttl, soa.serial, soa.minimum),
            (name(apex), 9, 1, 9)
        );
        assert_eq!(
            (soa.mname, soa.rname),
            (
                name(&format!("ns.dns.{apex}")),
                name(&format!("hostmaster.{apex}"))
            )
        );
    }
    assert_eq!(server.reply("web.shop.svc.k8s.test. A").answers[0].ttl, 9);
}

#[test]
fn addresses_rotate_with_and_without_the_cache() {
    for options in ["", "--cache-size 0"] {
        let server = Server::with_objects(&Upstream::silent(), options);
        let firsts: Vec<_> = (0..4)
            .map(|_| answers(&server.reply("web.shop~ A")).remove(0))
            .collect();
        assert_eq!(firsts, ["10.1.0.12", "10.1.0.13", "10.1.0.11", "10.1.0.12"]);
    }
}

#[test]
fn srv_targets_are_written_out_and_their_addresses_follow() {
    let server = Server::with_objects(&Upstream::silent(), "");
    let client = server.udp();
    client.send(&query("_http._tcp.dual.shop~ SRV"));
    let bytes = client.receive_bytes();
    let target = b"\x06dual-0\x04dual\x04shop\x03svc\x07cluster\x05local\x00";
    assert!(bytes.windows(target.len()).any(|window| window == target));
    let additionals = Message::from_vec(&bytes).unwrap().additionals;
    let glue: Vec<_> = additionals
        .iter()
        .map(|record| (record.name.clone(), record.data.to_string()))
        .collect();
    let expected = [
        ("10-1-4-42", "10.1.4.42"),
        ("dual-0", "10.1.4.41"),
        ("dual-0", "fd00:1::41"),
    ];
    assert_eq!(
        glue,
        expected.map(|(label, address)| (name(&format!("{label}.dual.shop~")), address.to_owned()))
    );
}

#[test]
fn annotations_override_the_options() {
    let mut service = headless("web");
    service["metadata"]["annotations"] =
        json!({"podnamed/endpoint-names": "pod", "podnamed/unready-names": "true"});
    let mut pods = slice("web", &["10.1.0.1", "10.1.0.2"]);
    pods["endpoints"][1]["conditions"] = json!({"ready": false});
    let (server, _folder) = Server::serving(&[service, pods], &Upstream::silent(), "");
    assert_eq!(
        server.ask("web.shop~ SRV"),
        "0 100 80 pod-10-1-0-1.web.shop~"
    );
    assert_eq!(server.ask("pod-10-1-0-2.web.shop~ A"), "10.1.0.2");
}

#[test]
fn the_annotation_publish_unready_overrides_the_option_but_not_the_service_itself() {
    let (one, both) = ("10.1.0.1", "10.1.0.1 | 10.1.0.2");
    for (annotation, in_spec, options, answer) in [
        ("true", false, "", both),
        ("false", false, "--publish-unready *", one),
        ("false", true, "", both),
        ("perhaps", false, "--publish-unready web", both),
    ] {
        let mut service = headless("web");
        service["metadata"]["annotations"] = json!({"podnamed/publish-unready": annotation});
        service["spec"]["publishNotReadyAddresses"] = in_spec.into();
        let mut pods = slice("web", &["10.1.0.1", "10.1.0.2"]);
        pods["endpoints"][1]["conditions"] = json!({"ready": false, "terminating": true});
        let (server, _folder) = Server::serving(&[service, pods], &Upstream::silent(), options);
        assert_eq!(server.ask("web.shop~ A"), answer, "{annotation} {options}");
    }
    for pattern in ["Web", "shop/", "a/b/c", "web.shop", "we*"] {
        let mut command = podnamed(&format!("records --demo --publish-unready {pattern}"));
        assert_refused(&mut command, &["NAMESPACE/NAME"]);
    }
}

#[test]
fn a_dashed_ipv6_address_is_a_host_name_and_resolves_in_every_spelling() {
    for (address, target, other) in [
        ("fd00:1:2::", "fd00-1-2--0", "fd00-1-2--"),
        ("::5", "0--5", "--5"),
        ("fd00:0:0:0:0:0:0:7", "fd00--7", "fd00-0-0-0-0-0-0-7"),
        ("::ffff:10.1.0.1", "0--ffff-a01-1", "--ffff-a01-1"),
    ] {
        let objects = [headless("web"), slice("web", &[address])];
        let (server, _folder) = Server::serving(&objects, &Upstream::silent(), "");
        assert_eq!(
            server.ask("web.shop~ SRV"),
            format!("0 100 80 {target}.web.shop~")
        );
        let address = address.parse::<std::net::IpAddr>().unwrap().to_string();
        for (label, below) in [
            (target, "web.shop~"),
            (other, "web.shop~"),
            (target, "shop.pod.cluster.local."),
        ] {
            // hickory reads no name from text that begins with a dash.
            let mut query = query(&format!("{below} AAAA"));
            query.queries[0].name = name(below).prepend_label(label.as_bytes()).unwrap();
            assert_eq!(summary(&server.udp().ask(&query)), address, "{label}");
        }
    }
}

#[test]
fn a_port_that_no_record_can_carry_costs_only_itself() {
    let mut pods = slice("web", &["10.1.0.1"]);
    pods["ports"] =
        json!([{"name": "a", "port": 70000}, {"name": "b", "port": -1}, {"name": "c", "port": 80}]);
    let server = Api::new(&[headless("web"), pods]).watched_by(&Upstream::silent(), "");
    assert_eq!(server.ask("web.shop~ SRV"), "0 100 80 10-1-0-1.web.shop~");
    assert_eq!(server.logged("ignoring a port")["port"], 70000);
}

#[test]
fn a_hostname_wins_a_label_and_the_loser_gets_a_target_that_leads_to_it() {
    let mut pods = slice("web", &["10.1.0.1", "10.1.0.2"]);
    pods["endpoints"][0]["hostname"] = "pod-10-1-0-2".into();
    let (server, _folder) = Server::serving(
        &[headless("web"), pods],
        &Upstream::silent(),
        "--endpoint-names pod",
    );
    assert_eq!(server.ask("pod-10-1-0-2.web.shop~ A"), "10.1.0.1");
    assert_eq!(
        server.ask("web.shop~ SRV"),
        "0 50 80 10-1-0-2.web.shop~ | 0 50 80 pod-10-1-0-2.web.shop~"
    );
}

#[test]
fn slices_of_names_without_the_label_or_without_their_service_are_ignored() {
    let mut names = slice("web", &["db.example.test"]);
    (names["addressType"], names["metadata"]["name"]) = ("FQDN".into(), "names".into());
    let mut unlabelled = slice("web", &["10.1.0.2"]);
    unlabelled["metadata"] = json!({"name": "unlabelled", "namespace": "shop"});
    let objects = [
        headless("web"),
        slice("web", &["10.1.0.1"]),
        names,
        unlabelled,
        slice("orphan", &["10.1.0.3"]),
    ];
    let (server, _folder) = Server::serving(&objects, &Upstream::giving("192.0.2.1"), "");
    assert_eq!(server.ask("web.shop~ A"), "10.1.0.1");
    assert_eq!(server.ask("orphan.shop~ A"), "192.0.2.1");
    assert_eq!(
        server.ask("10-1-0-3.shop.pod.cluster.local. A"),
        "192.0.2.1"
    );
}

#[test]
fn an_alias_is_followed_to_its_end() {
    let objects = [
        external_name("one", "two.shop.svc.cluster.local"),
        external_name("two", "one.shop.svc.cluster.local."),
        external_name("lost", "gone.invalid"),
        external_name("literal", "192.0.2.9"),
    ];
    let (server, _folder) = Server::serving(&objects, &cases_upstream(), "");
    assert_eq!(server.ask("one.shop~ A"), "SERVFAIL");
    assert_eq!(server.ask("one.shop~ CNAME"), "two.shop~");
    let lost = server.reply("lost.shop~ A");
    assert_eq!(
        (summary(&lost), answers(&lost), lost.authorities.len()),
        ("NXDOMAIN".into(), vec!["gone.invalid.".into()], 1)
    );
    assert_eq!(server.ask("literal.shop~ A"), "192.0.2.9");
}

#[test]
fn prefer_upstream_uses_own_records_only_when_the_upstream_has_none() {
    let upstream = Upstream::new(|asked| match asked.name().split('.').next().unwrap() {
        "web" => Some(asked.addresses(60, &["192.0.2.1"])),
        "db" => Some(asked.negative(ResponseCode::NoError, 60)),
        "api" => Some(asked.reply(ResponseCode::ServFail)),
        "heketi" => None,
        _ => Some(asked.negative(ResponseCode::NXDomain, 60)),
    });
    let server = Server::with_objects(&upstream, "--prefer upstream");
    for _ in ["fresh", "cached"] {
        assert_eq!(server.ask("web.shop~ A"), "192.0.2.1");
        assert_eq!(server.ask("db.shop~ A"), "10.1.1.10 | 10.1.1.11");
        assert_eq!(server.ask("api.shop~ A"), "10.96.10.10");
        assert_eq!(server.ask("heketi.heketi~ A"), "10.96.20.20");
        assert_eq!(server.ask("web-74df5dddbc-kjfql.web.shop~ A"), "10.1.0.11");
        assert_eq!(server.ask("web-74df5dddbc-kjfql.web.shop~ AAAA"), "NODATA");
    }
}

#[test]
fn authoritative_with_all_namespaces_claims_all_of_svc() {
    let server = Server::with_objects(
        &Upstream::giving("192.0.2.1"),
        "--all-namespaces --authoritative",
    );
    assert_eq!(server.ask("www.example.org~ A"), "NXDOMAIN");
    assert_eq!(server.ask("org~ A"), "NXDOMAIN");
    assert_eq!(server.ask("heketi~ A"), "NODATA");
    assert_eq!(server.ask("svc.cluster.local. A"), "NODATA");
    assert_eq!(server.ask("*.shop~ A"), "192.0.2.1");
    assert_eq!(server.ask("www.example.org.cluster.local. A"), "192.0.2.1");
}
