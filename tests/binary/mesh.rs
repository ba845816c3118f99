//! `--mesh`, and the annotation `podnamed/mesh`.

use crate::support::*;

/// A Service with these annotations, and its two pods, of which the second is not ready.
fn service(name: &str, annotations: Value) -> [Value; 2] {
    let (mut service, mut pods) = (headless(name), slice(name, &["10.1.0.1", "10.1.0.2"]));
    service["metadata"]["annotations"] = annotations;
    pods["endpoints"][1]["conditions"] = json!({"ready": false});
    [service, pods]
}

fn targets(server: &Server, service: &str) -> String {
    let answer = server.ask(&format!("{service}.shop~ SRV"));
    let labels = answer.split(' ').filter_map(|word| word.split_once('.'));
    Vec::from_iter(labels.map(|(label, _)| label)).join(" ")
}

const AS_A_MESH: &str = "pod-10-1-0-1 pod-10-1-0-2";

#[test]
fn only_a_mesh_has_pod_names_and_unready_pods_and_its_own_annotations_come_first() {
    #[rustfmt::skip]
    let cases = [
        ("plain", json!({}), "10-1-0-1"),
        ("by-flag", json!({}), AS_A_MESH),
        ("annotated", json!({"podnamed/mesh": "true"}), AS_A_MESH),
        ("denied", json!({"podnamed/mesh": "false"}), "10-1-0-1"),
        ("dashed", json!({"podnamed/endpoint-names": "ip"}), "10-1-0-1 10-1-0-2"),
        ("ready", json!({"podnamed/mesh": "true", "podnamed/publish-unready": "false"}), "pod-10-1-0-1"),
    ];
    let objects = Vec::from_iter(cases.iter().flat_map(|it| service(it.0, it.1.clone())));
    let options = "--mesh by-flag,shop/dashed,other/plain";
    let (server, _folder) = Server::serving(&objects, &Upstream::silent(), options);
    for (name, _, expected) in cases {
        assert_eq!(targets(&server, name), expected, "{name}");
    }
}

#[test]
fn the_annotation_passes_through_the_relay_and_the_state_file() {
    let api = Api::new(&service("web", json!({"podnamed/mesh": "true"})));
    let (relay, folder) = (Relay::watching(&api, ""), Folder::new());
    let upstream = Upstream::failing(ResponseCode::NXDomain);
    let (from, state) = (relay.options("shop"), folder.path(""));
    let options = format!("{from} --sync-timeout never --state-dir {state}");
    let mut sidecar = Server::start(&upstream, &options);
    assert_eq!(targets(&sidecar, "web"), AS_A_MESH);
    sidecar.terminate();
    assert_eq!(sidecar.exit_status(), Some(0));
    drop(relay.server);
    assert_eq!(
        targets(&Server::start(&upstream, &options), "web"),
        AS_A_MESH
    );
}
