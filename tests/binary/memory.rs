//! No objects that the API server would take bring a sidecar past its memory limit.

use crate::support::*;

/// What is left of a sidecar's 64 MiB beside the idle binary, the resolver and the cache.
const MAX_GROWTH_MIB: u64 = 38;

/// Lists the objects, saves them, and starts again from the state folder and a second list.
/// Returns how many Services were loaded.
fn assert_fits(objects: impl IntoIterator<Item = Value>, questions: &[&str]) -> f64 {
    let (upstream, folder) = (Upstream::giving("192.0.2.1"), Folder::new());
    let options = format!("--max-endpoints 20000 --state-dir {}", folder.path(""));
    let api = Api::with_web(&["10.1.0.1"]);
    let idle = api
        .watched_by(&upstream, "--max-endpoints 20000")
        .peak_mib();
    objects
        .into_iter()
        .for_each(|object| api.put_unannounced(object));
    let mut loaded = 0.0;
    for _ in ["fresh", "restored"] {
        let server = api.watched_by(&upstream, &options);
        eventually(true, || {
            std::fs::exists(folder.path("objects.json")).unwrap()
        });
        for question in questions {
            assert!(!server.tcp().ask(&query(question)).answers.is_empty());
        }
        assert_eq!(server.ask("web.shop~ A"), "10.1.0.1");
        let grown = server.peak_mib().saturating_sub(idle);
        assert!(grown < MAX_GROWTH_MIB, "it grew by {grown} MiB");
        loaded = server.metric("services ");
    }
    loaded
}

fn ports(count: usize, name: &str) -> Value {
    Value::from_iter((1..=count).map(|port| json!({"name": format!("{name}{port}"), "port": port})))
}

fn with_ports(service: &str, ports: &Value, pods: &[String]) -> [Value; 2] {
    let mut objects = [headless(service), slice(service, pods)];
    objects[0]["spec"]["ports"] = ports.clone();
    objects[1]["ports"] = ports.clone();
    objects
}

#[test]
fn many_services_of_many_ports_are_all_loaded() {
    let (ports, pod) = (ports(25, "p"), many_addresses(1));
    let objects = (0..9990).flat_map(|number| with_ports(&format!("s{number}"), &ports, &pod));
    assert_eq!(assert_fits(objects, &["s9989.shop~ SRV"]), 9991.0);
}

#[test]
fn services_without_endpoints_are_dropped_by_their_bytes() {
    let ports = ports(10_000, &"p".repeat(58));
    let objects = (0..15).flat_map(|number| with_ports(&format!("s{number}"), &ports, &[]));
    assert!(assert_fits(objects, &[]) < 16.0);
}

#[test]
fn the_largest_slices_and_their_answers_fit() {
    let mut crowded = slice("crowded", &many_addresses(190));
    for (number, endpoint) in crowded["endpoints"]
        .as_array_mut()
        .unwrap()
        .iter_mut()
        .enumerate()
    {
        endpoint["addresses"] = Value::from_iter((1..=100).map(|it| format!("10.3.{number}.{it}")));
        endpoint["hostname"] = "shared".into();
        endpoint["nodeName"] = "n".repeat(253).into();
    }
    let wide = with_ports("wide", &ports(20_000, "p"), &many_addresses(900));
    let objects = wide.into_iter().chain([headless("crowded"), crowded]);
    let questions = [
        "wide.shop~ SRV",
        "crowded.shop~ SRV",
        "shared.crowded.shop~ SRV",
    ];
    assert_eq!(assert_fits(objects, &questions), 3.0);
}
