//! `/metrics?brief=true`, which the chart's PodMonitor asks sidecars for.

use crate::support::*;

#[test]
fn a_sidecar_has_about_a_dozen_series_whatever_it_is_asked() {
    let api = Api::with_web(&["10.0.0.1"]);
    let relay = Relay::watching(&api, "");
    let sidecar = relay.sidecar(&Upstream::giving("192.0.2.1"), "--block ads.test");
    for name in ["a.test.", "a.test.", "ads.test."] {
        for kind in ["A", "AAAA", "TXT"] {
            sidecar.ask(&format!("{name} {kind}"));
        }
    }
    let (full, brief) = (
        sidecar.get("/metrics").1,
        sidecar.get("/metrics?brief=true").1,
    );
    assert!(brief.lines().count() <= 12, "{brief}");
    for line in ["{rcode=\"NOERROR\"} 6", "{rcode=\"NXDOMAIN\"} 3"] {
        assert!(
            brief.contains(&format!("podnamed_queries_total{line}\n")),
            "{brief}"
        );
    }

    // Of what a sidecar has, only two gauges of faults are left out, and only while they are 0.
    let alerts = include_str!("../../manifests/chart/monitoring/alerts.yaml");
    let words = alerts.split(|c: char| c != '_' && !c.is_ascii_alphanumeric());
    for metric in
        words.filter(|it| it.starts_with("podnamed_") && full.contains(&format!("\n{it}")))
    {
        assert_eq!(
            brief.contains(metric),
            !["podnamed_services_let_go", "podnamed_ignored_annotations"].contains(&metric),
            "{metric}"
        );
    }
    let full = Relay::watching(
        &Api::with_web(&["10.0.0.1", "10.0.0.2"]),
        "--max-endpoints 1",
    );
    eventually(true, || {
        full.server
            .get("/metrics?brief=true")
            .1
            .contains("podnamed_services_let_go 1")
    });
}
