//! What OpenShift, Cluster Autoscaler, sandboxes, service meshes and Vault ask of the sidecar.

use serde_json::{Value, json};

use crate::{SAFE_TO_EVICT, annotated, assert_refused, deployment, notes, template, wired};
use podnamed::inject::{Options, Watch, Wiring, inject};

fn sidecar(manifest: &str, options: &Options) -> Value {
    template(manifest, options)["spec"]["initContainers"][0].take()
}

#[test]
fn a_user_is_named_only_where_the_pods_is_root() {
    for (context, user) in [
        ("{}", json!(null)),
        ("{runAsUser: 1000680000}", json!(null)),
        ("{runAsUser: 0}", json!(65532)),
    ] {
        let manifest = deployment(&format!("securityContext: {context}"));
        let own = &sidecar(&manifest, &wired(Wiring::Mount))["securityContext"];
        assert_eq!([&own["runAsUser"], &own["runAsGroup"]], [&user, &user]);
        assert_eq!(own["runAsNonRoot"], true);
    }
}

#[test]
fn the_state_folder_does_not_pin_the_node() {
    let plain = wired(Wiring::DnsConfig);
    let listed = |manifest: &str| {
        template(manifest, &plain)["metadata"]["annotations"][SAFE_TO_EVICT].take()
    };
    assert_eq!(listed(&deployment("")), "podnamed");
    let own = annotated(&format!("{SAFE_TO_EVICT}: 'cache,tmp'"), "");
    assert_eq!(listed(&own), "cache,tmp,podnamed");

    let stateless = Options {
        watch: Watch::Nothing,
        ..plain
    };
    let pod = template(&deployment(""), &stateless).to_string();
    assert!(!pod.contains("emptyDir") && !pod.contains("evict"), "{pod}");
}

#[test]
fn vaults_agent_never_waits_for_a_sidecar_that_comes_after_it() {
    let first = |value: &str| {
        annotated(
            &format!("vault.hashicorp.com/agent-init-first: {value}"),
            "",
        )
    };
    let [dns_config, mount] = [Wiring::DnsConfig, Wiring::Mount].map(wired);
    for value in ["'true'", "'True'", "'1'"] {
        assert_refused(&first(value), &dns_config, "--wiring mount");
        assert!(inject(&first(value), &mount).is_ok());
    }
    assert!(inject(&first("'false'"), &dns_config).is_ok());
    let copying = first("'true', vault.hashicorp.com/agent-copy-volume-mounts: app");
    assert_refused(&copying, &mount, "agent-copy-volume-mounts");
}

/// OpenShift's `anyuid` refuses any profile, and Pod Security `restricted` demands one.
#[test]
fn it_has_a_seccomp_profile_only_where_all_containers_do() {
    const PROFILE: &str = "securityContext: {seccompProfile: {type: RuntimeDefault}}";
    for (spec, has_one) in [
        (String::new(), false),
        (PROFILE.into(), true),
        (PROFILE.replace("RuntimeDefault", "Unconfined"), false),
        (format!("containers: [{{name: app, {PROFILE}}}]"), true),
        (
            format!("containers: [{{name: app, {PROFILE}}}], initContainers: [{{name: first}}]"),
            false,
        ),
    ] {
        let sidecar = sidecar(&deployment(&spec), &wired(Wiring::Mount));
        let profile = &sidecar["securityContext"]["seccompProfile"];
        assert_eq!(profile.is_object(), has_one, "{spec}");
    }
}

#[test]
fn docker_in_docker_keeps_the_kubelets_resolv_conf() {
    let manifest =
        deployment("containers: [{name: dind, securityContext: {privileged: true}}, {name: app}]");
    let options = wired(Wiring::Mount);
    let containers = &template(&manifest, &options)["spec"]["containers"];
    assert_eq!(
        containers[0],
        json!({"name": "dind", "securityContext": {"privileged": true}})
    );
    assert_eq!(containers[1]["volumeMounts"][0]["subPath"], "resolv.conf");
    let said = notes(&inject(&manifest, &options).unwrap());
    assert!(
        said.contains("\"dind\" of Deployment shop/web is privileged"),
        "{said}"
    );
}

#[test]
fn virtual_machines_and_sandboxes_are_refused_with_the_way_out() {
    let [dns_config, mount] = [Wiring::DnsConfig, Wiring::Mount].map(wired);
    let class = |name| deployment(&format!("runtimeClassName: {name}"));
    let launcher = "template: {metadata: {labels: {kubevirt.io: virt-launcher}}, ";
    for options in [&dns_config, &mount] {
        assert_refused(
            &deployment("").replace("template: {", launcher),
            options,
            "KubeVirt",
        );
        assert_refused(&class("gvisor"), options, "shared Deployment");
        assert!(inject(&class("nvidia"), options).is_ok());
    }
    assert_refused(&class("kata-qemu"), &mount, "--wiring dns-config");
    let pod = template(&class("kata-qemu"), &dns_config).to_string();
    assert!(!pod.contains("subPath"), "{pod}");
}

#[test]
fn it_starts_after_a_meshs_proxy_only_if_that_starts_before_all_else() {
    const PROXY: &str = "{name: istio-proxy, restartPolicy: Always}";
    for (own, expected) in [
        (
            format!("{{name: istio-init}}, {PROXY}, {{name: first}}"),
            "istio-init istio-proxy podnamed first",
        ),
        (
            format!("{{name: first}}, {PROXY}"),
            "podnamed first istio-proxy",
        ),
        ("{name: linkerd-init}".into(), "podnamed linkerd-init"),
    ] {
        let manifest = deployment(&format!("initContainers: [{own}]"));
        let pod = template(&manifest, &wired(Wiring::Mount));
        let containers = pod["spec"]["initContainers"].as_array().unwrap().iter();
        let names = Vec::from_iter(containers.map(|it| it["name"].as_str().unwrap()));
        assert_eq!(names.join(" "), expected);
    }
}
