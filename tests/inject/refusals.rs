//! What cannot work is refused with the way out.

use crate::{assert_refused, deployment, injected, wired};
use podnamed::inject::{Options, Watch, Wiring, remove};

#[test]
fn pods_that_no_wiring_suits() {
    let affinity = "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: \
                    [{matchExpressions: [{key: kubernetes.io/os, operator: In, values: [windows]}]}]}}}";
    #[rustfmt::skip]
    let cases = [
        ("hostNetwork: true", "Deployment shop/web: it has hostNetwork: true"),
        ("os: {name: windows}", "Windows"),
        ("nodeSelector: {kubernetes.io/os: windows}", "Windows"),
        (affinity, "Windows"),
        ("containers: [{name: dns, ports: [{containerPort: 53, protocol: UDP}]}]", "\"dns\" has port 53"),
        ("initContainers: [{name: dns, ports: [{containerPort: 9153}]}]", "--admin 0.0.0.0:9154"),
        ("securityContext: {sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: '80'}]}", "\"53\" or less"),
        ("securityContext: {sysctls: [{name: net/ipv4/ip_unprivileged_port_start, value: '54'}]}", "\"53\" or less"),
        ("initContainers: [{name: podnamed}]", "that inject did not add"),
        ("volumes: [{name: podnamed-token}]", "rename"),
        ("containers: [{name: app, volumeMounts: [{name: r, mountPath: /etc/resolv.conf}]}]", "its own /etc/resolv.conf"),
        ("dnsPolicy: None", "no nameserver"),
        ("dnsPolicy: None, dnsConfig: {nameservers: [127.0.0.1]}", "inside the pod"),
        ("dnsConfig: {nameservers: [dns.example]}", "must be an IP address"),
        ("containers: []", "not a patch"),
        ("containers: [app]", ".spec.template.spec.containers must be a list of maps"),
        ("volumes: {}", ".spec.template.spec.volumes must be a list of maps"),
        ("securityContext: 7", "securityContext must be a map"),
        ("dnsConfig: {searches: a}", "searches must be a list of strings"),
    ];
    for (spec, words) in cases {
        for wiring in [Wiring::DnsConfig, Wiring::Mount] {
            assert_refused(&deployment(spec), &wired(wiring), words);
        }
    }
}

#[test]
fn pods_that_are_pointed_to_mount() {
    let marked =
        |marks| deployment("").replace("template: {", &format!("template: {{metadata: {marks}, "));
    for manifest in [
        deployment("dnsPolicy: Default"),
        deployment("containers: [{name: app}, {name: linkerd-proxy}]"),
        deployment("").replace(", namespace: shop", ""),
        marked("{labels: {sidecar.istio.io/inject: 'true'}}"),
        marked("{annotations: {linkerd.io/inject: enabled}}"),
    ] {
        assert_refused(&manifest, &wired(Wiring::DnsConfig), "--wiring mount");
        assert!(injected(&manifest, Wiring::Mount).contains("subPath"));
    }
    let unmeshed = marked("{annotations: {linkerd.io/inject: disabled}}");
    assert!(injected(&unmeshed, Wiring::DnsConfig).contains("127.0.0.1"));
}

#[test]
fn options_that_do_not_suit_the_pod() {
    let homeless = deployment("").replace(", namespace: shop", "");
    let everywhere = Options {
        watch: Watch::AllNamespaces,
        ..wired(Wiring::Mount)
    };
    assert_refused(&homeless, &everywhere, "set metadata.namespace");
    let search = (0..30).map(|number| format!("d{number}.test")).collect();
    assert_refused(
        &deployment(""),
        &Options {
            search,
            ..wired(Wiring::DnsConfig)
        },
        "limit of 32",
    );
}

#[test]
fn text_that_is_no_manifest() {
    let bomb = (1..12).fold("a0: &a0 [x, x]\n".to_owned(), |text, level| {
        text + &format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{}, ", level - 1).repeat(9)
        )
    });
    for (manifest, words) in [
        ("", "no Kubernetes object"),
        ("# nothing\n---\n", "no Kubernetes object"),
        (
            "kind: A\n---\n\n- kind: Pod",
            "line 4 is not a Kubernetes object",
        ),
        ("kind: A\n---\nkind: B\nname: b: c", "line 4"),
        (
            "kind: Pod\n{{- if .Values.x }}\nspec: {}",
            "render it first",
        ),
        ("apiVersion: v1\nkind: Pod\nspec: {}", "no name"),
        (&deployment("").replace("web", "shop/web"), "slash"),
        (&deployment("").replace("shop", "eu/shop"), "slash"),
        ("kind: A\r---\rkind: B\r", "CR alone"),
        ("{\"kind\": \"Pod\", ", "not valid YAML or JSON"),
        (&bomb, "aliases"),
        ("kind: A\n...\nkind: B\n", "a line of ---"),
        (&"---\n".repeat(100_001), "100000 documents"),
        (
            &format!(r#"{{"kind": "Pod", "a": {:?}}}"#, vec![0; 100_000]),
            "100000 values",
        ),
        (
            &format!("---\n{}", &bomb[..bomb.find("a5").unwrap()]).repeat(100),
            "aliases",
        ),
        (&format!("a: {}", "[".repeat(10_000)), "limit"),
        (&"{\"a\":".repeat(10_000), "limit"),
    ] {
        assert_refused(manifest, &wired(Wiring::Mount), words);
    }
}

#[test]
fn a_damaged_record_restores_nothing() {
    for record in [
        "{",
        "{\"/spec/dnsPolicy\": 7}",
        "{\"/spec/dnsConfig\": [7]}",
    ] {
        let marks =
            format!("{{annotations: {{podnamed/wiring: mount, podnamed/original: '{record}'}}}}");
        let manifest =
            deployment("").replace("template: {", &format!("template: {{metadata: {marks}, "));
        assert!(
            remove(&manifest)
                .unwrap_err()
                .to_string()
                .contains("damaged")
        );
    }
}
