//! What is sent when an answer does not fit.

use std::collections::BTreeSet;

use crate::support::*;

fn service_of(pods: usize, options: &str) -> (Server, Folder) {
    Server::serving(
        &[headless("web"), slice("web", &many_addresses(pods))],
        &Upstream::silent(),
        options,
    )
}

fn over_udp(server: &Server, query: &Message) -> (usize, Message) {
    let client = server.udp();
    client.send(query);
    let bytes = client.receive_bytes();
    (bytes.len(), Message::from_vec(&bytes).unwrap())
}

#[test]
fn additional_records_go_first_and_set_no_flag() {
    let (server, _folder) = service_of(8, "");
    let (len, reply) = over_udp(&server, &query("web.shop~ SRV"));
    assert!((512 - 16..=512).contains(&len), "{len}");
    assert_eq!((reply.answers.len(), reply.metadata.truncation), (8, false));
    assert!((1..8).contains(&reply.additionals.len()));
}

#[test]
fn a_cut_answer_keeps_all_that_fits_and_rotates_through_the_set() {
    let (server, _folder) = service_of(100, "");
    for (question, record_len) in [("web.shop~ A", 16), ("web.shop~ SRV", 57)] {
        for (query, limit) in [
            (query(question), 512),
            (with_edns(query(question), 700), 700),
        ] {
            let mut seen = BTreeSet::new();
            for _ in 0..100 {
                let (len, reply) = over_udp(&server, &query);
                assert!(
                    reply.metadata.truncation && len <= limit && len > limit - record_len,
                    "{len}"
                );
                seen.extend(answers(&reply));
            }
            assert_eq!(seen.len(), 100);
        }
    }
}

#[test]
fn loopback_gets_what_its_edns_offers() {
    let (server, _folder) = service_of(100, "");
    let (len, reply) = over_udp(&server, &with_edns(query("web.shop~ SRV"), 8192));
    assert_eq!(
        (
            reply.answers.len(),
            reply.additionals.len(),
            reply.metadata.truncation
        ),
        (100, 100, false)
    );
    assert!(len > 1232);
    assert_eq!(reply.answers[0].ttl, 5);
}

#[test]
fn tcp_carries_four_thousand_addresses_and_cuts_what_is_larger() {
    let (server, _folder) = service_of(4000, "");
    let addresses = server.tcp().ask(&query("web.shop~ A"));
    assert_eq!(
        (
            BTreeSet::from_iter(answers(&addresses)).len(),
            addresses.metadata.truncation
        ),
        (4000, false)
    );
    let services = server.tcp().ask(&query("web.shop~ SRV"));
    assert!(services.metadata.truncation && services.answers.len() > 1100);
    assert!(services.answers.iter().all(|record| record.ttl == 0));
    assert!(answers(&services)[0].starts_with("0 1 80 "));
}

#[test]
fn oversize_srv_goes_whole_up_to_8000_bytes_and_only_without_edns() {
    let (server, _folder) = service_of(100, "--oversize-srv");
    let (_, whole) = over_udp(&server, &query("web.shop~ SRV"));
    assert_eq!(
        (whole.answers.len(), whole.metadata.truncation),
        (100, false)
    );
    assert!(over_udp(&server, &query("web.shop~ A")).0 <= 512);
    assert!(over_udp(&server, &with_edns(query("web.shop~ SRV"), 512)).0 <= 512);
    let (larger, _folder) = service_of(200, "--oversize-srv");
    assert!(over_udp(&larger, &query("web.shop~ SRV")).0 <= 512);
}

#[test]
fn an_uncompressed_reply_from_upstream_still_fits_a_client_without_edns() {
    use hickory_proto::serialize::binary::{BinEncodable, BinEncoder, NameEncoding};
    let upstream = Upstream::silent();
    let server = Server::forwarding_to(&upstream, "");
    let client = server.udp();
    client.send(&query("web.other~ A"));
    let asked = upstream.asked_about("web.other.svc.cluster.local.");
    let addresses = many_addresses(25);
    let mut bytes = Vec::new();
    let mut encoder = BinEncoder::new(&mut bytes);
    encoder.set_name_encoding(NameEncoding::Uncompressed);
    asked
        .addresses(
            30,
            &addresses.iter().map(String::as_str).collect::<Vec<_>>(),
        )
        .emit(&mut encoder)
        .unwrap();
    assert!(bytes.len() > 1000);
    upstream.send_bytes(&asked, &bytes);
    let reply = client.receive();
    assert_eq!(
        (answers(&reply), reply.metadata.truncation),
        (addresses, false)
    );
}

#[test]
fn an_answer_is_made_from_a_bounded_number_of_records_and_the_listing_from_all() {
    let mut pods = slice("web", &many_addresses(100));
    pods["ports"] = Value::from_iter((1..=100).map(|port| json!({"port": port})));
    let (server, folder) = Server::serving(&[headless("web"), pods], &Upstream::silent(), "");
    assert!(
        server
            .tcp()
            .ask(&query("web.shop~ SRV"))
            .metadata
            .truncation
    );
    // A record and its place in the index take 62 to 64 bytes.
    assert!((500_000.0..550_000.0).contains(&server.metric("cache_bytes")));
    let listing = output(&mut podnamed(&format!(
        "records --objects {}",
        folder.path("objects")
    )));
    assert_eq!(
        listing
            .matches("\nweb.shop.svc.cluster.local. 0 IN SRV")
            .count(),
        10_000
    );
}
