//! Names that choose endpoints by topology zone and by node.

use crate::support::*;

/// Pods 1 to 4, of which the last is not ready.
fn spread(service: &str) -> Value {
    let mut pods = slice(service, &["10.1.0.1", "10.1.0.2", "10.1.0.3", "10.1.0.4"]);
    let places = [
        ("n1", "eu-1a"),
        ("n2", "eu-1a"),
        ("n3", "Corp.Example"),
        ("n4", "eu-1c"),
    ];
    for (index, (node, zone)) in places.into_iter().enumerate() {
        pods["endpoints"][index]["nodeName"] = node.into();
        pods["endpoints"][index]["zone"] = zone.into();
    }
    pods["endpoints"][3]["conditions"] = json!({"ready": false});
    pods
}

fn serving(options: &str) -> (Server, Folder) {
    let mut with_cluster_ip = headless("api");
    with_cluster_ip["spec"]["clusterIP"] = "10.96.0.5".into();
    with_cluster_ip["spec"]["ports"][0]["port"] = 443.into();
    let objects = [
        headless("web"),
        spread("web"),
        with_cluster_ip,
        spread("api"),
        headless("idle"),
        external_name("mail", "mail.example.test"),
    ];
    Server::serving(&objects, &Upstream::giving("192.0.2.1"), options)
}

const ALL: &str = "10.1.0.1 | 10.1.0.2 | 10.1.0.3";
const ZONE_A: &str = "10.1.0.1 | 10.1.0.2";

#[test]
fn pin_and_prefer_choose_a_zone_by_name() {
    let (server, _folder) = serving("");
    for (question, answer) in [
        ("eu-1a.pin._zone.web.shop~ A", ZONE_A),
        ("eu-1a.prefer._zone.web.shop~ A", ZONE_A),
        ("eu-1a.pin._zone.web.shop~ AAAA", "NODATA"),
        ("corp.example.pin._zone.web.shop~ A", "10.1.0.3"),
        ("example.pin._zone.web.shop~ A", "NODATA"),
        ("eu-1c.pin._zone.web.shop~ SRV", "NODATA"),
        ("eu-1c.prefer._zone.web.shop~ A", ALL),
        ("eu-1a.pin._zone.api.shop~ A", ZONE_A),
        (
            "corp.example.pin._zone.api.shop~ SRV",
            "0 100 80 10-1-0-3.api.shop~",
        ),
        ("eu-1a.pin._zone.idle.shop~ A", "NODATA"),
        ("eu-1a.prefer._zone.idle.shop~ A", "NODATA"),
        ("eu-1a.pin._zone.mail.shop~ A", "192.0.2.1"),
        ("eu-1a.hinted._zone.web.shop~ A", "192.0.2.1"),
    ] {
        assert_eq!(server.ask(question), answer, "{question}");
    }
    let (server, _folder) = serving("--publish-unready web");
    assert_eq!(server.ask("eu-1c.pin._zone.web.shop~ A"), "10.1.0.4");
}

#[test]
fn same_node_falls_back_to_the_zone_and_then_to_all() {
    for (options, node, zone) in [
        ("", ALL, ALL),
        ("--node n1", "10.1.0.1", ZONE_A),
        (
            "--node n1 --topology-zone Corp.Example",
            "10.1.0.1",
            "10.1.0.3",
        ),
        ("--node n9 --topology-zone eu-1a", ZONE_A, ZONE_A),
        ("--topology-zone eu-1a", ZONE_A, ZONE_A),
        ("--node n4", ALL, ALL),
        ("--node n9", ALL, ALL),
    ] {
        let (server, _folder) = serving(options);
        for service in ["web", "api"] {
            let ask = |area| server.ask(&format!("same.{area}.{service}.shop~ A"));
            assert_eq!([ask("node"), ask("zone")], [node, zone], "{options}");
        }
    }
}

#[test]
fn the_own_zone_is_learnt_from_any_endpoint_on_the_node_and_then_kept() {
    let api = Api::new(&[headless("web"), spread("web"), headless("agent")]);
    let mut command = podnamed(&format!("serve --upstream 127.0.0.1:1 {}", api.option()));
    // As the downward API gives a label that the pod lacks.
    command.envs([("PODNAMED_NODE", "n9"), ("PODNAMED_TOPOLOGY_ZONE", "")]);
    let server = Server::from_command(&mut command).ready();
    assert_eq!(server.ask("same.zone.web.shop~ A"), ALL);

    let mut agent = slice("agent", &["10.1.9.1"]);
    agent["endpoints"][0]["nodeName"] = "n9".into();
    agent["endpoints"][0]["zone"] = "eu-1a".into();
    api.put(agent.clone());
    eventually(ZONE_A, || server.ask("same.zone.web.shop~ A"));
    api.delete(agent);
    eventually("NXDOMAIN", || server.ask("agent.shop~ A"));
    assert_eq!(server.ask("same.node.web.shop~ A"), ZONE_A);
}

#[test]
fn zones_and_nodes_survive_a_restart_during_an_outage() {
    let (api, folder) = (Api::new(&[headless("web"), spread("web")]), Folder::new());
    let upstream = Upstream::failing(ResponseCode::NXDomain);
    let options = format!("--node n2 --state-dir {}", folder.path(""));
    let first = api.watched_by(&upstream, &options);
    eventually(true, || {
        std::fs::exists(folder.path("objects.json")).unwrap()
    });
    drop(first);
    api.go_down();
    let server = api.serve(&upstream, &options);
    eventually("10.1.0.2", || server.ask("same.node.web.shop~ A"));
    assert_eq!(server.ask("same.zone.web.shop~ A"), ZONE_A);
}

#[test]
fn a_node_or_zone_that_kubernetes_could_not_have_is_refused() {
    for (option, fix) in [
        ("--node Node_1", "spec.nodeName"),
        ("--topology-zone eu/1a", "topology.kubernetes.io/zone"),
    ] {
        assert_refused(&mut podnamed(&format!("records --demo {option}")), &[fix]);
    }
}
