//! What the user is told beside the manifest.

use super::{deployment, injected, notes};
use crate::inject::options::Watch;
use crate::inject::{Options, Resources, Wiring, inject, remove};

fn said(manifest: &str, options: &Options) -> String {
    notes(&inject(manifest, options).unwrap())
}

fn plain() -> Options {
    Options::plain(Wiring::Mount)
}

#[test]
fn resources_that_the_sidecar_may_upset() {
    let limited = "containers: [{name: app, resources: {limits: {cpu: 1}}}]";
    for (spec, words) in [
        (limited, "--cpu-limit"),
        ("resources: {requests: {memory: 1Gi}}", "10m and 16Mi"),
    ] {
        assert!(said(&deployment(spec), &plain()).contains(words));
        assert!(!said(&deployment(""), &plain()).contains(words));
    }
    let resources = Resources::parse("--", |key| (key == "cpu-limit").then_some("250m")).unwrap();
    let options = Options {
        resources,
        ..plain()
    };
    assert!(!said(&deployment(limited), &options).contains("--cpu-limit"));
}

#[test]
fn a_live_workload_is_told_what_apply_will_not_do() {
    let live = deployment("").replace("name: web", "name: web, uid: u");
    assert!(said(&live, &plain()).contains("inject the manifest that it came from"));
    assert!(!said(&deployment(""), &plain()).contains("came from"));

    let created = injected(&live, Wiring::DnsConfig);
    let mark =
        "uid: u, annotations: {kubectl.kubernetes.io/last-applied-configuration: podnamed/wiring}";
    for (manifest, told) in [(&created, true), (&created.replace("uid: u", mark), false)] {
        for said in [said(manifest, &plain()), notes(&remove(manifest).unwrap())] {
            assert_eq!(said.contains("kubectl replace"), told, "{said}");
        }
    }
}

#[test]
fn a_nameserver_that_outlives_the_sidecar_is_pointed_out() {
    let said = |manifest: &str| notes(&remove(manifest).unwrap());
    let stranded = deployment("dnsPolicy: None, dnsConfig: {nameservers: [127.0.0.1]}");
    assert!(said(&stranded).contains("loopback"));
    assert!(!said(&injected(&deployment(""), Wiring::DnsConfig)).contains("loopback"));
}

#[test]
fn each_grant_that_is_no_longer_needed_has_its_command() {
    const OWN: &str = "role,rolebinding podnamed-deployment-web -n shop";
    const ABROAD: &str = "role,rolebinding podnamed-deployment-web:shop -n billing";
    const EVERYWHERE: &str = "clusterrole,clusterrolebinding podnamed-deployment-web:shop";
    let commands = |said: String| {
        let quoted = said.split('`');
        Vec::from_iter(quoted.filter_map(|it| Some(it.strip_prefix("kubectl delete ")?.to_owned())))
    };
    let both = Watch::Namespaces(vec!["billing".into(), "shop".into()]);
    for (watch, (variable, value), granted) in [
        (Watch::OwnNamespace, ("NO_WATCH", "false"), &[OWN][..]),
        (both, ("NAMESPACE", "billing,shop"), &[ABROAD, OWN]),
        (
            Watch::AllNamespaces,
            ("ALL_NAMESPACES", "true"),
            &[EVERYWHERE],
        ),
        (Watch::Nothing, ("NO_WATCH", "true"), &[]),
    ] {
        let variables = vec![(format!("PODNAMED_{variable}"), value.into())];
        let options = Options {
            watch,
            variables,
            ..plain()
        };
        let manifest = inject(&deployment(""), &options).unwrap().manifest;
        assert_eq!(commands(notes(&remove(&manifest).unwrap())), granted);
        assert_eq!(commands(said(&manifest, &options)), [""; 0]);
        let surplus = granted.iter().copied().filter(|&grant| grant != OWN);
        assert_eq!(commands(said(&manifest, &plain())), Vec::from_iter(surplus));
    }
}
