//! Which Roles go with a workload.

use serde_json::{Value, json};

use crate::{deployment, injected, objects, wired};
use podnamed::inject::{Options, Watch, Wiring, inject};

/// Kind, namespace and name of each added object, and whom a binding names.
fn grants(manifest: &str, watch: Watch) -> Vec<String> {
    let options = Options {
        watch,
        ..wired(Wiring::Mount)
    };
    let describe = |object: &Value| {
        let fields = [
            "/kind",
            "/metadata/namespace",
            "/metadata/name",
            "/subjects/0/namespace",
            "/subjects/0/name",
        ];
        let present = fields
            .into_iter()
            .filter_map(|field| object.pointer(field)?.as_str());
        present.collect::<Vec<_>>().join(" ")
    };
    objects(&inject(manifest, &options).unwrap().manifest)[1..]
        .iter()
        .map(describe)
        .collect()
}

#[test]
fn each_watched_namespace_has_a_role_for_the_pods_account() {
    let web = deployment("serviceAccountName: runner");
    let both = Watch::Namespaces(vec!["billing".into(), "shop".into()]);
    let expected = [
        "Role billing podnamed-deployment-web:shop",
        "RoleBinding billing podnamed-deployment-web:shop shop runner",
        "Role shop podnamed-deployment-web",
        "RoleBinding shop podnamed-deployment-web shop runner",
    ];
    assert_eq!(grants(&web, both), expected);
    assert_eq!(grants(&web, Watch::OwnNamespace), expected[2..]);
    let everywhere = [
        "ClusterRole podnamed-deployment-web:shop",
        "ClusterRoleBinding podnamed-deployment-web:shop shop runner",
    ];
    assert_eq!(grants(&web, Watch::AllNamespaces), everywhere);
}

#[test]
fn without_a_namespace_the_role_goes_where_the_workload_does() {
    let web = deployment("").replace("name: web, namespace: shop", "generateName: web-");
    let expected = [
        "Role podnamed-deployment-web",
        "RoleBinding podnamed-deployment-web default",
    ];
    assert_eq!(grants(&web, Watch::OwnNamespace), expected);
}

#[test]
fn a_role_has_the_workloads_labels_and_may_only_list_and_watch() {
    let web = deployment("").replace("name: web", "name: web, labels: {app: web}");
    let role = &objects(&injected(&web, Wiring::Mount))[1];
    assert_eq!(
        role["metadata"]["labels"],
        json!({"app": "web", "podnamed/injected": "true"})
    );
    let rules = json!([
        {"apiGroups": [""], "resources": ["services"], "verbs": ["list", "watch"]},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": ["list", "watch"]},
    ]);
    assert_eq!(role["rules"], rules);
}

#[test]
fn the_role_of_a_workload_that_is_not_in_the_manifest_stays() {
    let web = injected(&deployment(""), Wiring::Mount);
    let roles = &web[web.find("---").unwrap()..];
    let other = deployment("").replace("name: web", "name: api");
    assert!(injected(&(other + roles), Wiring::Mount).ends_with(roles));
}

#[test]
fn the_role_of_a_hook_is_a_hook_that_comes_before_it() {
    let annotations = |own: &str| {
        let web =
            deployment("").replace("name: web", &format!("name: web, annotations: {{{own}}}"));
        let mut annotations =
            objects(&injected(&web, Wiring::Mount))[2]["metadata"]["annotations"].take();
        annotations
            .as_object_mut()
            .unwrap()
            .remove("podnamed/workload");
        annotations
    };
    for (own, weight) in [("", "-1"), ("helm.sh/hook-weight: '-5'", "-6")] {
        assert_eq!(
            annotations(&format!("helm.sh/hook: pre-install, team: a, {own}")),
            json!({"helm.sh/hook": "pre-install", "helm.sh/hook-weight": weight})
        );
    }
    assert_eq!(
        annotations("argocd.argoproj.io/hook: PreSync"),
        json!({"argocd.argoproj.io/hook": "PreSync"})
    );
    assert_eq!(annotations("team: a"), json!({}));
}

#[test]
fn the_role_of_a_helm_test_is_no_test() {
    for (events, expected) in [
        ("test", json!(null)),
        ("post-install, test-success", json!(null)),
        ("pre-install,test", json!("pre-install")),
    ] {
        let marked = format!("name: web, annotations: {{helm.sh/hook: '{events}'}}");
        let manifest = injected(&deployment("").replace("name: web", &marked), Wiring::Mount);
        for role in &objects(&manifest)[1..] {
            assert_eq!(role["metadata"]["annotations"]["helm.sh/hook"], expected);
        }
    }
}
