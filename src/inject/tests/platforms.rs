//! What OpenShift, Cluster Autoscaler, a LimitRange, Istio and Vault ask of the sidecar.

use serde_json::{Value, json};

use super::{annotated, assert_refused, deployment, notes, template};
use crate::inject::options::Watch;
use crate::inject::undo::SAFE_TO_EVICT;
use crate::inject::{Options, Resources, Wiring, inject};

fn sidecar(manifest: &str, options: &Options) -> Value {
    template(manifest, options)["spec"]["initContainers"][0].take()
}

/// `flags` is like `cpu-limit=1 memory-limit=64Mi`.
fn with_resources(flags: &str) -> Options {
    let find =
        |key: &str| (flags.split(' ')).find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
    Options {
        resources: Resources::parse("--", find).unwrap(),
        ..Options::plain(Wiring::Mount)
    }
}

#[test]
fn a_user_is_named_only_where_the_pods_is_root() {
    for (context, user) in [
        ("{}", json!(null)),
        ("{runAsUser: 1000680000}", json!(null)),
        ("{runAsUser: 0}", json!(65532)),
    ] {
        let manifest = deployment(&format!("securityContext: {context}"));
        let own = &sidecar(&manifest, &Options::plain(Wiring::Mount))["securityContext"];
        assert_eq!([&own["runAsUser"], &own["runAsGroup"]], [&user, &user]);
        assert_eq!(own["runAsNonRoot"], true);
    }
}

#[test]
fn the_state_folder_does_not_pin_the_node() {
    let plain = Options::plain(Wiring::DnsConfig);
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
fn resources_come_from_annotations_then_options_then_the_defaults() {
    #[rustfmt::skip]
    let cases = [
        ("", "", "10m 16Mi - 64Mi"),
        ("cpu-request=50m memory-request=32Mi cpu-limit=0.1", "", "50m 32Mi 100m 64Mi"),
        ("cpu-limit=5m memory-request=0.5Gi", "", "5m 512Mi 5m 512Mi"),
        ("memory-limit=100M", "", "10m 16Mi - 100000000"),
        ("cpu-request=50m", "podnamed/cpu-request: 20m, podnamed/memory-limit: 1Gi", "20m 16Mi - 1024Mi"),
        ("cpu-request=50m cpu-limit=100m", "podnamed/cpu-request: '1'", "1000m 16Mi 1000m 64Mi"),
        ("cpu-request=50m", "podnamed/cpu-limit: 20m", "20m 16Mi 20m 64Mi"),
    ];
    for (flags, annotations, expected) in cases {
        let sidecar = sidecar(&annotated(annotations, ""), &with_resources(flags));
        let amounts = ["requests", "limits"].map(|side| {
            ["cpu", "memory"].map(|it| sidecar["resources"][side][it].as_str().unwrap_or("-"))
        });
        assert_eq!(amounts.concat().join(" "), expected);
    }
}

#[test]
fn the_note_on_a_guaranteed_pod_gives_options_that_keep_it_so() {
    let manifest =
        deployment("containers: [{name: app, resources: {limits: {cpu: 1, memory: 1Gi}}}]");
    let said = |flags| notes(&inject(&manifest, &with_resources(flags)).unwrap());
    assert!(said("").contains("--cpu-request 100m --cpu-limit 100m --memory-request 64Mi"));
    assert!(!said("cpu-request=100m cpu-limit=100m memory-request=64Mi").contains("Guaranteed"));
    assert!(said("memory-limit=32Mi").contains("may need 64Mi"));
}

#[test]
fn vaults_agent_never_waits_for_a_sidecar_that_comes_after_it() {
    let first = |value: &str| {
        annotated(
            &format!("vault.hashicorp.com/agent-init-first: {value}"),
            "",
        )
    };
    let [dns_config, mount] = [Wiring::DnsConfig, Wiring::Mount].map(Options::plain);
    for value in ["'true'", "'True'", "'1'"] {
        assert_refused(&first(value), &dns_config, "--wiring mount");
        assert!(inject(&first(value), &mount).is_ok());
    }
    assert!(inject(&first("'false'"), &dns_config).is_ok());
    let copying = first("'true', vault.hashicorp.com/agent-copy-volume-mounts: app");
    assert_refused(&copying, &mount, "agent-copy-volume-mounts");
}
