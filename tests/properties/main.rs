//! Checks the properties on inputs that are generated from a fixed seed.

mod checks;

use std::collections::BTreeMap;
use std::net::IpAddr;

use hickory_proto::op::{self, Edns, Message};
use hickory_proto::rr::rdata::opt::EdnsOption;
use hickory_proto::rr::rdata::{CNAME, SRV, TXT};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use self::checks::allow_list::allow_list;
use self::checks::files::{objects, settings, zone_of};
use self::checks::fixtures::settings_with;
use self::checks::queries::queries;
use self::checks::replies::upstream_reply;
use podnamed::cluster::api::encoding::Encoding;
use podnamed::cluster::catalog::store::Store;
use podnamed::cluster::objects::{Resource, Update};
use podnamed::config::SETTINGS;
use podnamed::dns::zone::Scope;

/// Few names and addresses, so that they clash often.
const SERVICES: &[&str] = &["a", "b"];
const LABELS: &[&str] = &["p", "q", "10-0-0-1", "dotted.pod"];
const ADDRESSES: &[&str] = &["10.0.0.1", "10.0.0.2", "10.0.0.3", "fd00::1", "fd00::"];

fn ports() -> impl Strategy<Value = Value> {
    let port = (select(&["", "http"]), option::of(80..82))
        .prop_map(|(name, port)| json!({"name": name, "port": port}));
    option::of(vec(port, 0..3)).prop_map(|ports| json!(ports))
}

fn service() -> impl Strategy<Value = Value> {
    let kind = select(vec![
        json!({"clusterIP": "None"}),
        json!({"clusterIP": "None", "ipFamilies": ["IPv6", "IPv4"], "publishNotReadyAddresses": true}),
        json!({"clusterIPs": ["10.0.0.3", "fd00::9"]}),
        json!({"type": "ExternalName", "externalName": "example.test"}),
    ]);
    (select(SERVICES), kind, ports()).prop_map(|(name, mut spec, ports)| {
        spec["ports"] = ports;
        json!({"kind": "Service", "metadata": {"name": name, "namespace": "n"}, "spec": spec})
    })
}

fn slice() -> impl Strategy<Value = Value> {
    let label = || option::of(select(LABELS));
    let endpoint = (select(ADDRESSES), any::<Option<bool>>(), label(), label(), label()).prop_map(|(address, ready, pod, hostname, place)| {
        let pod = pod.map(|name| json!({"kind": "Pod", "name": name}));
        json!({"addresses": [address], "conditions": {"ready": ready}, "targetRef": pod, "hostname": hostname, "nodeName": place, "zone": place})
    });
    (0..3, option::weighted(0.9, select(SERVICES)), vec(endpoint, 0..5), ports()).prop_map(|(name, service, endpoints, ports)| {
        let metadata = json!({"name": format!("s{name}"), "namespace": "n", "labels": {"kubernetes.io/service-name": service}});
        json!({"kind": "EndpointSlice", "metadata": metadata, "endpoints": endpoints, "ports": ports})
    })
}

fn object() -> impl Strategy<Value = Value> {
    prop_oneof![service(), slice(), slice()]
}

fn update(object: &Value, deleted: bool) -> Update {
    let resource = if object["kind"] == "Service" {
        Resource::Services
    } else {
        Resource::EndpointSlices
    };
    match Encoding::Json
        .object(resource, object.to_string().as_bytes(), "n")
        .unwrap()
    {
        Update::Service(id, spec) => Update::Service(id, spec.filter(|_| !deleted)),
        Update::Slice(id, slice) => Update::Slice(id, slice.filter(|_| !deleted)),
    }
}

/// The queries of the cases, in any letter case, with any flags and EDNS.
fn query() -> impl Strategy<Value = Vec<u8>> {
    let cases = include_str!("../data/cases.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    let long = format!("{0}.{0}.test. A", "x".repeat(60));
    let questions = cases
        .filter_map(|line| Some(line.split_once(" = ")?.0.to_owned()))
        .chain([long]);
    let edns = (
        select(&[0, 512, 600, 1232, 4096]),
        any::<bool>(),
        option::of(select(&[10, 12, 65_001])),
    );
    (
        select(Vec::from_iter(questions)),
        any::<(u16, u64, [bool; 3])>(),
        option::of(edns),
    )
        .prop_map(|(question, (id, case, flags), edns)| {
            let (name, record_type) = question.split_once(' ').unwrap();
            let name = name.replace('~', ".svc.cluster.local.");
            let flip = |(index, letter): (usize, char)| {
                if case >> (index % 64) & 1 == 1 {
                    letter.to_ascii_uppercase()
                } else {
                    letter
                }
            };
            let name = Name::from_ascii(String::from_iter(name.char_indices().map(flip))).unwrap();
            let mut message = Message::query();
            let metadata = &mut message.metadata;
            (
                metadata.id,
                [
                    metadata.recursion_desired,
                    metadata.authentic_data,
                    metadata.checking_disabled,
                ],
            ) = (id, flags);
            message.add_query(op::Query::query(name, record_type.parse().unwrap()));
            if let Some((payload, dnssec_ok, option)) = edns {
                let mut edns = Edns::new();
                edns.set_max_payload(payload).set_dnssec_ok(dnssec_ok);
                option.into_iter().for_each(|code| {
                    edns.options_mut()
                        .insert(EdnsOption::Unknown(code, vec![1; 8]))
                });
                message.set_edns(edns);
            }
            message.to_vec().unwrap()
        })
}

fn reply() -> impl Strategy<Value = Vec<u8>> {
    let name = || {
        select(&["q.test.", "Q.test.", "a.q.test.", "other."])
            .prop_map(|name| Name::from_ascii(name).unwrap())
    };
    let data = prop_oneof![
        4 => any::<IpAddr>().prop_map(RData::from),
        1 => name().prop_map(|name| RData::CNAME(CNAME(name))),
        1 => (any::<u16>(), name()).prop_map(|(port, name)| RData::SRV(SRV::new(0, 1, port, name))),
        1 => "[a-z]{1,200}".prop_map(|text| RData::TXT(TXT::try_from(text).unwrap())),
    ];
    let record = (name(), any::<u32>(), data)
        .prop_map(|(name, ttl, data)| Record::from_rdata(name, ttl, data))
        .boxed();
    let sections = (
        vec(record.clone(), 0..60),
        vec(record.clone(), 0..3),
        vec(record, 0..9),
    );
    (
        select(&[RecordType::A, RecordType::AAAA, RecordType::SRV]),
        sections,
        any::<bool>(),
    )
        .prop_map(|(wanted, sections, edns)| {
            let mut message = Message::response(1, op::OpCode::Query);
            message.add_query(op::Query::query(
                Name::from_ascii("q.test.").unwrap(),
                wanted,
            ));
            (message.answers, message.authorities, message.additionals) = sections;
            message.edns = edns.then(Edns::new);
            message.to_vec().unwrap()
        })
}

/// Mostly whole, else with some bytes changed or the end cut off.
fn damaged(whole: impl Strategy<Value = Vec<u8>>) -> impl Strategy<Value = Vec<u8>> {
    let changes = option::weighted(0.3, vec(any::<(Index, u8)>(), 1..4));
    (whole, changes, option::weighted(0.1, any::<Index>())).prop_map(|(mut bytes, changes, cut)| {
        for (at, byte) in changes.into_iter().flatten() {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        bytes
    })
}

#[test]
fn an_error_with_an_answer_but_no_question_keeps_the_answer() {
    upstream_reply(b"\0\x01\x81\x0a\0\0\0\x01\0\0\0\0\0\0\x2f\x49\x21\x49\x4b\x01\x81\0\x01\0");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(53), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn only_listed_names_leave_the_pod(dice in vec(any::<u8>(), 0..1500)) {
        allow_list(&dice);
    }

    #[test]
    fn the_fast_path_replies_as_the_full_one_does(messages in vec(damaged(query()), 1..8)) {
        messages.iter().for_each(|message| queries(message));
    }

    #[test]
    fn a_forwarded_reply_parses_and_fits(message in damaged(reply())) {
        upstream_reply(&message);
    }

    #[test]
    fn every_target_resolves_and_survives_the_state_file(list in vec(object(), 0..8)) {
        objects(&json!(list).to_string());
    }

    #[test]
    fn any_text_is_taken_or_refused_as_a_setting(setting in 0..SETTINGS.len(), value in "[-0-9a-f.:=,/$(\\[\\]hmsMié ]{0,24}") {
        settings(format!("{}: '{value}'", SETTINGS[setting].key).as_bytes());
        settings(format!("10.0.0.1 {value}\nsearch {value}").as_bytes());
    }

    #[test]
    fn any_order_of_events_gives_the_zone_of_a_fresh_list(
        events in vec((object(), prop::bool::weighted(0.2), prop::bool::weighted(0.1)), 0..20),
    ) {
        let rules = settings_with(&[]).zone;
        let mut truth = BTreeMap::new();
        let list = |truth: &BTreeMap<String, Update>| {
            let mut listed = Store::new(1000);
            truth.values().rev().for_each(|update| listed.apply(update.clone()).unwrap());
            listed
        };
        let mut watched = Store::new(1000);
        let mut zone = zone_of(&mut watched, &rules);
        for (object, deleted, missed) in &events {
            truth.insert(object["metadata"]["name"].to_string(), update(object, *deleted));
            match missed {
                true => watched.replace(&Scope::All, list(&truth)),
                false => watched.apply(update(object, *deleted)).unwrap(),
            }
            watched.take_changes().for_each(|(id, change)| zone.apply(id, change));
        }
        let fresh = zone_of(&mut list(&truth), &rules);
        prop_assert_eq!(Vec::from_iter(zone.records()), Vec::from_iter(fresh.records()));
        prop_assert_eq!(zone.endpoint_count(), fresh.endpoint_count());
    }

    #[test]
    fn a_service_is_loaded_whole_or_not_at_all(list in vec(object(), 0..20), limit in 1..8_usize) {
        let rules = settings_with(&[]).zone;
        let (mut bounded, mut unbounded) = (Store::new(limit), Store::new(1000));
        for object in &list {
            bounded.apply(update(object, false)).unwrap();
            unbounded.apply(update(object, false)).unwrap();
        }
        let (bounded, unbounded) = (zone_of(&mut bounded, &rules), zone_of(&mut unbounded, &rules));
        prop_assert!(bounded.endpoint_count() <= limit);
        for whole in unbounded.services() {
            let loaded = bounded.services().find(|loaded| loaded.id == whole.id);
            prop_assert!(loaded.map_or(bounded.is_dropped(&whole.id), |loaded| loaded.len() == whole.len()));
        }
    }
}
