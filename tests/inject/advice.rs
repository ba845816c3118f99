//! What the user is told beside the manifest.

use crate::{deployment, injected, notes, options_with, wired};
use podnamed::inject::{Options, Wiring, inject, remove};

fn said(manifest: &str, options: &Options) -> String {
    notes(&inject(manifest, options).unwrap())
}

fn plain() -> Options {
    wired(Wiring::Mount)
}

#[test]
fn a_headless_service_that_selects_the_workload_brings_up_mesh() {
    let web = deployment("").replace("template: {", "template: {metadata: {labels: {app: web}}, ");
    let headless = "clusterIP: None, selector: {app: web}";
    for (metadata, spec, variables, is_mentioned) in [
        ("", headless, &[][..], true),
        ("", headless, &[("ENDPOINT_NAMES", "pod")], true),
        ("", headless, &[("MESH", "peers")], false),
        ("annotations: {podnamed/mesh: 'true'}", headless, &[], false),
        ("namespace: other", headless, &[], false),
        ("", "selector: {app: web}", &[], false),
        ("", "clusterIP: None, selector: {app: db}", &[], false),
        ("", "clusterIP: None", &[], false),
    ] {
        let service =
            format!("kind: Service\nmetadata: {{name: peers, {metadata}}}\nspec: {{{spec}}}");
        let said = said(&format!("{web}---\n{service}"), &options_with(variables));
        let lines = said.lines().filter(|it| it.ends_with("add --mesh peers"));
        assert_eq!(
            lines.count(),
            usize::from(is_mentioned),
            "{service}: {said}"
        );
    }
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
    for (variable, granted) in [
        (("NO_WATCH", "false"), &[OWN][..]),
        (("NAMESPACE", "billing,shop"), &[ABROAD, OWN]),
        (("ALL_NAMESPACES", "true"), &[EVERYWHERE]),
        (("NO_WATCH", "true"), &[]),
    ] {
        let options = options_with(&[variable]);
        let manifest = inject(&deployment(""), &options).unwrap().manifest;
        assert_eq!(commands(notes(&remove(&manifest).unwrap())), granted);
        assert_eq!(commands(said(&manifest, &options)), [""; 0]);
        let surplus = granted.iter().copied().filter(|&grant| grant != OWN);
        let at_home = options_with(&[("NAMESPACE", "shop")]);
        assert_eq!(commands(said(&manifest, &at_home)), Vec::from_iter(surplus));
    }
}
