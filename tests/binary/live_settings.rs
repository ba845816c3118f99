//! The chart's settings and a Namespace's annotations reach running sidecars through the relay.

use crate::support::*;

const OUTSIDE: &str = "192.0.2.1";
const LIVE: &str = "--live-settings shop/sidecars";

fn chart(data: Value) -> Value {
    json!({"kind": "ConfigMap", "metadata": {"name": "sidecars", "namespace": "shop"}, "data": data})
}

/// With the copies that the webhook gives it, as variables.
fn sidecar_command(
    relay: &Relay,
    upstream: &Upstream,
    verb: &str,
    options: &str,
) -> std::process::Command {
    let from = relay.options("a");
    let mut command = podnamed(&format!(
        "{verb} --upstream {} {from} {options}",
        upstream.address
    ));
    command.env("PODNAMED_BLOCK", "chart-copy.example");
    command.env(
        "PODNAMED_NAMESPACE_ANNOTATIONS",
        r#"{"podnamed/block":"namespace-copy.example"}"#,
    );
    command
}

fn blocked(sidecar: &Server) -> String {
    let labels = ["chart-copy", "namespace-copy", "chart", "namespace", "pod"].into_iter();
    let is_blocked = |label: &&str| sidecar.ask(&format!("{label}.example. A")) == "NXDOMAIN";
    Vec::from_iter(labels.filter(is_blocked)).join(" ")
}

#[test]
fn the_relays_layers_replace_the_copies_and_outlast_the_relay_and_a_restart() {
    let (api, folder, upstream) = (Api::new(&[]), Folder::new(), Upstream::giving(OUTSIDE));
    let relay = Relay::watching(&api, LIVE);
    let annotations = folder.write("annotations", "podnamed/block=\"pod.example\"\n");
    let options = format!(
        "{LIVE} --log-format json --annotations {annotations} --state-dir {}",
        folder.path("")
    );
    let [mut serve, mut check] =
        ["serve", "check"].map(|it| sidecar_command(&relay, &upstream, it, &options));
    let sidecar = Server::from_command(&mut serve).ready();
    assert_eq!(blocked(&sidecar), "chart-copy namespace-copy pod");
    api.put(namespace(
        "a",
        json!({"podnamed/block": "namespace.example", "podnamed/share": "*"}),
    ));
    api.put(namespace("b", json!({"podnamed/block": "chart.example"})));
    eventually("chart-copy namespace pod", || blocked(&sidecar));
    api.put(chart(json!({"ttl": "7"})));
    eventually("namespace pod", || blocked(&sidecar));
    api.put(chart(
        json!({"block": "chart.example", "only": "example", "cache-size": "1Gi"}),
    ));
    eventually("chart namespace pod", || blocked(&sidecar));
    assert_eq!(sidecar.metric("ignored_annotations"), 0.0);

    let (doctor, check) = (
        outcome(&mut podnamed(&format!("doctor --admin {}", sidecar.admin))).stdout,
        output(&mut check),
    );
    for (value, layer) in [
        (
            "block: chart.example",
            "the chart's injection.settings.block",
        ),
        (
            "block: namespace.example",
            "the Namespace's annotation podnamed/block",
        ),
        ("block: pod.example", "the annotation podnamed/block"),
    ] {
        for text in [&doctor, &check] {
            assert!(
                text.lines()
                    .any(|it| it.contains(value) && it.contains(layer)),
                "{text}"
            );
        }
    }
    assert!(check.contains("cache-size: 2Mi"), "{check}");

    drop((relay.server, sidecar));
    let sidecar = Server::from_command(&mut serve);
    assert_eq!(blocked(&sidecar), "chart namespace pod");
    assert_eq!(sidecar.ask("unlisted.test. A"), "NXDOMAIN");
}

#[test]
fn a_sidecar_that_is_not_of_this_chart_keeps_its_first_layer() {
    let api = Api::new(&[
        chart(json!({"block": "chart.example"})),
        namespace("a", json!({"podnamed/block": "namespace.example"})),
    ]);
    let (relay, upstream) = (Relay::watching(&api, LIVE), Upstream::giving(OUTSIDE));
    for options in ["", "--live-settings other/sidecars"] {
        let sidecar =
            Server::from_command(&mut sidecar_command(&relay, &upstream, "serve", options));
        eventually("chart-copy namespace", || blocked(&sidecar));
    }
}

#[test]
fn a_wrong_value_is_reported_and_the_last_good_one_stays_while_the_others_change() {
    let good = json!({"podnamed/block": "namespace.example", "podnamed/only": "example"});
    let (api, folder) = (Api::new(&[namespace("a", good)]), Folder::new());
    let (relay, upstream) = (Relay::watching(&api, ""), Upstream::giving(OUTSIDE));
    let state = format!("--state-dir {}", folder.path(""));
    let mut sidecar = relay.sidecar_in("a", &upstream, &state);
    eventually("namespace", || blocked(&sidecar));
    for (number, mut wrong) in (1..).zip([
        json!({"podnamed/block": "a..b", "podnamed/only": "example"}),
        json!({"podnamed/block": "namespace.example", "podnamed/only": ""}),
        json!({"podnamed/block": "namespace.example", "podnamed/onyl": "example"}),
        json!({"podnamed/block": "namespace.example", "podnamed/only": "example", "podnamed/alias": "a.example=a.example"}),
    ]) {
        let address = format!("10.0.0.{number}");
        wrong["podnamed/host"] = format!("db.example={address}").into();
        api.put(namespace("a", wrong));
        eventually(&*address, || sidecar.ask("db.example. A"));
        eventually(1.0, || sidecar.metric("ignored_annotations"));
        assert!(sidecar.get("/metrics?brief=true").1.contains("ignored_annotations 1"));
        let why = sidecar.logged("ignoring an annotation")["why"].to_string();
        assert!(why.contains("the Namespace's annotation"), "{why}");
        for _before_and_after_a_restart in 0..2 {
            assert_eq!(blocked(&sidecar), "namespace");
            assert_eq!(sidecar.ask("unlisted.test. A"), "NXDOMAIN");
            sidecar = relay.sidecar_in("a", &upstream, &state);
        }
    }
    api.put(namespace(
        "a",
        json!({"podnamed/block": "x.".repeat(60_000)}),
    ));
    eventually(1.0, || {
        relay.server.metric("dropped_total{limit=\"settings\"}")
    });
    assert_eq!(blocked(&sidecar), "namespace");
    api.put(namespace("a", json!({})));
    eventually(OUTSIDE, || sidecar.ask("unlisted.test. A"));
}

#[test]
fn a_later_layer_adds_and_narrows_but_lifts_nothing() {
    let of_namespace = json!({
        "podnamed/only": "b.example, other.test",
        "podnamed/block": "x.b.example",
        "podnamed/host": "chart.example=10.0.0.1, db.b.example=10.0.0.2, mq.b.example=10.0.0.2",
    });
    let of_chart =
        json!({"only": "example", "block": "chart.example", "host": "db.b.example=10.0.0.1"});
    let (api, folder) = (
        Api::new(&[chart(of_chart), namespace("a", of_namespace)]),
        Folder::new(),
    );
    let (relay, upstream) = (Relay::watching(&api, LIVE), Upstream::giving(OUTSIDE));
    let of_pod =
        "podnamed/audit=\"true\"\npodnamed/host=\"mq.b.example=10.0.0.3,y.x.b.example=10.0.0.3\"";
    let options = format!(
        "{LIVE} --annotations {}",
        folder.write("annotations", of_pod)
    );
    let sidecar = relay.sidecar_in("a", &upstream, &options);
    for (name, answer) in [
        ("chart.example", "NXDOMAIN"),
        ("other.test", "NXDOMAIN"),
        ("c.example", "NXDOMAIN"),
        ("y.x.b.example", "NXDOMAIN"),
        ("db.b.example", "10.0.0.2"),
        ("mq.b.example", "10.0.0.3"),
        ("www.b.example", OUTSIDE),
    ] {
        eventually(answer, || sidecar.ask(&format!("{name}. A")));
    }
}
