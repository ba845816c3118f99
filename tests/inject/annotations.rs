//! Settings in a pod's annotations.

use crate::{annotated, assert_refused, notes, objects, options_with, template, wired};
use podnamed::inject::{Wiring, inject, remove};

#[test]
fn a_wrong_annotation_is_refused() {
    #[rustfmt::skip]
    let cases = [
        ("podnamed/ttl: soon", "Deployment shop/web: ttl = \"soon\" (from the annotation podnamed/ttl)"),
        ("podnamed/ttl: 30", "put it in quotes"),
        ("podnamed/endpoint-name: pod", "did you mean podnamed/endpoint-names?"),
        ("podnamed/cpu-limits: '1'", "did you mean podnamed/cpu-limit?"),
        ("podnamed/hosts-file: /etc/hosts", "names a file"),
        ("podnamed/listen: 127.0.0.2", "not allowed"),
        ("podnamed/cache-size: 1Gi", "memory limit"),
        ("podnamed/upstream: 127.0.0.1", "own listener"),
        ("podnamed/authoritative: 'true'", "cannot be combined with service"),
        ("podnamed/memory-limit: 64m", "the annotation podnamed/memory-limit = \"64m\""),
    ];
    for (annotation, words) in cases {
        assert_refused(
            &annotated(annotation, ""),
            &options_with(&[("SERVICE", "web")]),
            words,
        );
    }
}

#[test]
fn a_setting_stays_an_annotation_and_the_pod_is_made_to_suit_it() {
    let manifest = annotated(
        "podnamed/cluster-domain: k8s.test, podnamed/namespace: 'shop, billing'",
        "",
    );
    let options = wired(Wiring::DnsConfig);
    let spec = &template(&manifest, &options)["spec"];
    assert_eq!(spec["dnsConfig"]["searches"][0], "shop.svc.k8s.test");
    assert!(!spec["initContainers"].to_string().contains("billing"));

    let injected = inject(&manifest, &options).unwrap().manifest;
    assert_eq!(objects(&injected)[1]["metadata"]["namespace"], "billing");
    let removed = remove(&injected).unwrap();
    assert!(notes(&removed).contains("-n billing"));
    assert_eq!(objects(&removed.manifest), objects(&manifest));
}

#[test]
fn a_setting_for_records_is_pointed_out_where_nothing_is_watched() {
    let said = |annotations, variables| {
        notes(&inject(&annotated(annotations, ""), &options_with(variables)).unwrap())
            .contains("no effect")
    };
    assert!(said("", &[("NO_WATCH", "true"), ("ENDPOINT_NAMES", "pod")]));
    assert!(said(
        "podnamed/endpoint-names: pod",
        &[("NO_WATCH", "true")]
    ));
    assert!(!said("podnamed/endpoint-names: pod", &[]));
    assert!(!said("", &[("NO_WATCH", "true")]));
}
