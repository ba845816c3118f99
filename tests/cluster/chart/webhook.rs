//! What only the webhook has: a certificate, and pods that can be down.

use super::injection::{admit, await_sidecars, label, pod, values};
use super::{Release, render};
use crate::harness::*;

#[test]
fn its_certificate_survives_an_upgrade_and_pods_start_without_it() {
    let (system, shop) = (
        Namespace::new("hook"),
        Namespace::with_pod_security("hooked", "privileged"),
    );
    let values = |settings| {
        values(
            "webhook",
            &system,
            "",
            &format!("settings: {{no-watch: true, {settings}}}"),
        )
    };
    let release = Release::install(&system, &values(""));
    label(&shop, &system);
    await_sidecars(&shop, "");
    let name = release.name("webhook");
    let certificate = || {
        system
            .kubectl("get secret -o jsonpath={.data}")
            .arg(&name)
            .run()
    };
    let before = certificate();
    assert!(before.contains("tls.key"));

    let wrong = admit(&shop, &pod("", "podnamed/upstream: 10.96.0.300", "")).unwrap_err();
    assert!(
        wrong.contains("the annotation podnamed/upstream"),
        "{wrong}"
    );

    release.upgrade(&values("max-stale: 7m"));
    await_sidecars(&shop, "PODNAMED_MAX_STALE");
    assert_eq!(certificate(), before);

    system
        .kubectl("scale --replicas 0 deployment")
        .arg(&name)
        .run();
    eventually("a pod is admitted without the sidecar", || {
        let (admitted, _) = admit(&shop, &pod("podnamed/inject: 'true'", "", "")).unwrap();
        ensure(admitted["spec"]["initContainers"].is_null(), "it has one")
    });
}

/// cert-manager is not to be had in the lab, so this only follows the names from one object to the next.
#[test]
fn with_cert_manager_helm_makes_no_key() {
    let values = "{shared: {enabled: true}, injection: {enabled: true, method: webhook, webhook: {certManager: true}}}";
    let objects = render(values).unwrap();
    let find = |kind: &str| {
        let mut named = objects
            .iter()
            .filter(|it| it["metadata"]["name"] == "podnamed-webhook");
        named.find(|it| it["kind"] == kind)
    };
    assert_eq!(find("Secret"), None);
    let [issuer, certificate, deployment, configuration] = [
        "Issuer",
        "Certificate",
        "Deployment",
        "MutatingWebhookConfiguration",
    ]
    .map(|kind| find(kind).unwrap());
    assert_eq!(
        certificate["spec"]["issuerRef"]["name"],
        issuer["metadata"]["name"]
    );
    let volume = &deployment["spec"]["template"]["spec"]["volumes"][0];
    assert_eq!(
        volume["secret"]["secretName"],
        certificate["spec"]["secretName"]
    );
    let namespace = certificate["metadata"]["namespace"].as_str().unwrap();
    assert_eq!(
        certificate["spec"]["dnsNames"][0],
        format!("podnamed-webhook.{namespace}.svc")
    );
    let source = &configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"];
    assert_eq!(*source, format!("{namespace}/podnamed-webhook"));
    assert!(!configuration.to_string().contains("caBundle"));
}
