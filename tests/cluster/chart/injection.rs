//! Injection by the policy and by the webhook, both held to what `podnamed inject` does.

use serde_json::{Value, json};

use super::{Release, items};
use crate::harness::*;

const ASKS: &str = "podnamed/inject: 'true'";

/// Releases run side by side, so each takes its own namespace's name as the value of the label.
pub fn values(method: &str, system: &Namespace, listed: &str, more: &str) -> String {
    format!(
        "jobs: {{check: false}}
injection: {{enabled: true, method: {method}, webhook: {{replicas: 1}}, namespaceLabel: {system}, namespaces: [{listed}], {more}}}"
    )
}

pub fn label(ns: &Namespace, system: &Namespace) {
    kubectl(&format!("label namespace {ns} podnamed/inject={system}")).run();
}

#[test]
fn a_labelled_deployment_resolves_its_peers_by_pod_name() {
    let (ns, other) = (Namespace::new("label"), Namespace::new("unlisted"));
    let _release = Release::install(
        &ns,
        &values("auto", &ns, &ns.name, "settings: {endpoint-names: pod}"),
    );
    await_sidecars_that_ask(&ns, "");
    let glibc = image("glibc", &["/usr/bin/getent"]);
    ns.apply(&format!(
        "apiVersion: v1
kind: Service
metadata: {{name: web}}
spec: {{clusterIP: None, selector: {{app: web}}, ports: [{{name: http, port: 8080}}]}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{name: web}}
spec:
  replicas: 2
  selector: {{matchLabels: {{app: web}}}}
  template:
    metadata: {{labels: {{app: web, podnamed/inject: 'true'}}}}
    spec:
      securityContext: {{runAsNonRoot: true, seccompProfile: {{type: RuntimeDefault}}}}
      containers:
        - name: app
          image: {glibc}
          securityContext: {{allowPrivilegeEscalation: false, capabilities: {{drop: [ALL]}}}}"
    ));
    let pods = ns.ready_pods("app=web", 2);
    for (pod, peer) in [(&pods[0], &pods[1]), (&pods[1], &pods[0])] {
        eventually("the peer resolves", || {
            let lookup = pod.exec("app", &format!("getent hosts {}.web", peer.name));
            let found = lookup.try_run()?;
            ensure(found.starts_with(&format!("{} ", peer.ip)), found)
        });
    }

    let may_list = |within: &Namespace| {
        let account = format!("--as system:serviceaccount:{ns}:default");
        let answer = within.kubectl("auth can-i list services").args(&account);
        answer.output().stdout
    };
    assert_eq!([may_list(&ns), may_list(&other)], ["yes\n", "no\n"]);
}

/// The chart's values, and the same as flags.
#[rustfmt::skip]
const SIDECARS: [(&str, &str); 4] = [
    (
        "settings: {endpoint-names: pod, max-endpoints: 1000001, cache-size: 5M, sync-timeout: 1m30s, ttl: 0, ip-family: 4, block: [ads.test],
           upstream: [10.0.0.2, 10.0.0.3], route: a.test=10.0.0.4, publish-unready: [web, 'shop/*']},
         resources: {requests: {cpu: 0.05, memory: 32Mi}, limits: {cpu: 100m}}",
        "--endpoint-names pod --max-endpoints 1000001 --cache-size 5M --sync-timeout 1m30s --ttl 0 --ip-family 4 --block ads.test --upstream 10.0.0.2
         --upstream 10.0.0.3 --route a.test=10.0.0.4 --publish-unready web,shop/* --cpu-request 50m --memory-request 32Mi --cpu-limit 100m",
    ),
    ("", ""),
    (
        "settings: {no-watch: true, upstream: 10.0.0.2}, resources: {requests: {memory: 100Mi}, limits: {cpu: 5m}}",
        "--no-watch --upstream 10.0.0.2 --memory-request 100Mi --cpu-limit 5m",
    ),
    (
        "settings: {watch-from: 'tier.test:9154', fallback-nameserver: true, log-queries: failures, sync-timeout: never}",
        "--watch-from tier.test:9154 --fallback-nameserver --log-queries=failures --sync-timeout never",
    ),
];

/// Annotations, and a spec.
#[rustfmt::skip]
const PODS: &[(&str, &str)] = &[
    ("", "automountServiceAccountToken: false"),
    ("podnamed/skipped: copied, podnamed/ttl: '9'", "dnsPolicy: Default"),
    ("podnamed/cpu-request: 300m, podnamed/memory-limit: 20Mi", "dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.9], searches: [a.test]}"),
    ("podnamed/cpu-limit: 2m, podnamed/memory-request: 2Gi", "securityContext: {runAsUser: 0}"),
    ("podnamed/memory-request: 20Mi", "securityContext: {sysctls: [{name: net/ipv4/ip_unprivileged_port_start, value: '53'}]}"),
    (
        "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: data",
        "securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: '1'}]},
         volumes: [{name: data, emptyDir: {}}],
         initContainers: [{name: istio-init, image: mesh}, {name: migrate, image: app, volumeMounts: [{name: data, mountPath: /data}]}],
         containers: [{name: app, image: app, ports: [{containerPort: 9153, protocol: UDP}]}, {name: istio-proxy, image: mesh}, {name: log, image: app}]",
    ),
];

#[test]
fn the_policy_gives_the_same_pod_as_inject() {
    assert_same_as_inject("policy", &SIDECARS);
}

/// It runs inject's code, so one set of values shows that they reach it.
#[test]
fn the_webhook_gives_the_same_pod_as_inject() {
    assert_same_as_inject("webhook", &SIDECARS[..1]);
}

fn assert_same_as_inject(method: &str, sidecars: &[(&str, &str)]) {
    let ns = Namespace::with_pod_security("same", "privileged");
    let release = Release(&ns);
    for (more, flags) in sidecars {
        release.upgrade(&values(method, &ns, &ns.name, more));
        let same = |annotations, spec| {
            let pod = pod(ASKS, annotations, spec);
            let by_label = comparable(admit(&ns, &pod)?.0);
            let by_inject = inject(&pod.replace(r#""podnamed/skipped":"copied","#, ""), flags);
            let by_inject = comparable(admit(&ns, &by_inject.run())?.0);
            let difference = format!("by label: {by_label:#}\nby inject: {by_inject:#}");
            ensure(by_label == by_inject, difference)
        };
        eventually("it has these settings", || same("", ""));
        for (annotations, spec) in PODS {
            same(annotations, spec).unwrap_or_else(|why| panic!("{flags}; {spec}: {why}"));
        }
    }
}

#[rustfmt::skip]
const OBSTACLES: &[(&str, &str)] = &[
    ("hostNetwork: true", "hostNetwork"),
    ("os: {name: windows}", "Windows"),
    ("nodeSelector: {kubernetes.io/os: windows}", "Windows"),
    (
        "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
           {matchExpressions: [{key: kubernetes.io/os, operator: In, values: [windows]}]}]}}}",
        "Windows",
    ),
    ("containers: [{name: podnamed, image: app}]", "container named podnamed"),
    ("volumes: [{name: podnamed-token, emptyDir: {}}]", "podnamed-token"),
    ("initContainers: [{name: dns, image: app, ports: [{containerPort: 53, protocol: UDP}]}]", "port 53"),
    ("containers: [{name: app, image: app, ports: [{containerPort: 9153}]}]", "port 9153"),
    ("securityContext: {sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: '54'}]}", "sysctl"),
    ("dnsPolicy: None, dnsConfig: {nameservers: [127.0.0.1]}", "inside the pod"),
    (
        "volumes: [{name: dns, emptyDir: {}}],
         containers: [{name: app, image: app, volumeMounts: [{name: dns, mountPath: /etc/resolv.conf}]}]",
        "its own /etc/resolv.conf",
    ),
];

#[test]
fn the_policy_tells_which_pods_get_the_sidecar() {
    let [system, labelled] =
        ["policy", "labelled"].map(|it| Namespace::with_pod_security(it, "privileged"));
    let release = assert_each_pod_is_told_apart("policy", &system, &labelled);
    for name in ["injection", "labelled", "elsewhere", "warnings"] {
        eventually_eq("Kubernetes finds no fault in the types", "{}", || {
            let policy =
                kubectl("get validatingadmissionpolicy -o jsonpath={.status.typeChecking}");
            policy.arg(release.name(name)).try_run()
        });
    }

    // A policy cannot refuse every wrong annotation, so it refuses none.
    let resources = |annotations| {
        let (mut pod, warnings) = admit(&labelled, &pod("", annotations, "")).unwrap();
        (
            pod["spec"]["initContainers"][0]["resources"].take(),
            warnings.contains("is ignored"),
        )
    };
    let (usual, _) = resources("");
    for wrong in [
        "podnamed/cpu-limit: lots",
        "podnamed/memory-limit: '64'",
        "podnamed/cpu-request: '2', podnamed/cpu-limit: '1'",
    ] {
        assert_eq!(resources(wrong), (usual.clone(), true), "{wrong}");
    }
    assert!(!resources("podnamed/cpu-limit: '0.5'").1);

    // This is what `helm template | kubectl apply` leaves in a cluster that lacks the API.
    kubectl(&format!(
        "delete mutatingadmissionpolicies -l app.kubernetes.io/instance={system}"
    ))
    .run();
    eventually("a pod that asks starts, with a warning", || {
        let (pod, warnings) = admit(&system, &pod(ASKS, "", ""))?;
        ensure(
            !has_sidecar(&pod) && warnings.contains("not in force"),
            warnings,
        )
    });
}

#[test]
fn the_webhook_tells_which_pods_get_the_sidecar() {
    let [system, labelled] =
        ["webhook", "labelled"].map(|it| Namespace::with_pod_security(it, "privileged"));
    assert_each_pod_is_told_apart("webhook", &system, &labelled);
}

/// The release's own namespace is the listed one.
fn assert_each_pod_is_told_apart<'a>(
    method: &str,
    listed: &'a Namespace,
    labelled: &Namespace,
) -> Release<'a> {
    let values = values(
        method,
        listed,
        &listed.name,
        "settings: {watch-from: tier.test}",
    );
    let release = Release::install(listed, &values);
    let elsewhere = Namespace::with_pod_security("elsewhere", "privileged");
    label(labelled, listed);
    await_sidecars(labelled, "");
    await_sidecars_that_ask(listed, "");
    let says = |ns, pod: String, words: &str| {
        let (Ok((_, said)) | Err(said)) = admit(ns, &pod);
        ensure(said.contains(words), said)
    };
    eventually("all of it is in force", || {
        for ns in [listed, labelled] {
            says(
                ns,
                pod(ASKS, "", "hostNetwork: true"),
                "cannot have the sidecar",
            )?;
        }
        says(labelled, pod("", "", "hostNetwork: true"), "goes without")?;
        says(&elsewhere, pod("", ASKS, ""), "gets no sidecar")
    });

    let assert_skipped = |spec, reason: &str| {
        let (pod, warnings) = admit(labelled, &pod("", "", spec)).unwrap();
        let why = pod["metadata"]["annotations"]["podnamed/skipped"].as_str();
        assert!(why.is_some_and(|why| why.contains(reason)), "{pod}");
        assert!(warnings.contains(reason), "{spec}: {warnings}");
        assert!(!has_sidecar(&pod), "{pod}");
    };
    for (spec, reason) in OBSTACLES {
        let by_inject = inject(&pod("", "", spec), "").output().stderr;
        assert!(by_inject.contains(reason), "{spec}: {by_inject}");
        let refusal = admit(listed, &pod(ASKS, "", spec)).unwrap_err();
        assert!(refusal.contains(reason), "{spec}: {refusal}");
        assert_skipped(spec, reason);
    }
    assert_skipped("resources: {limits: {memory: 32Mi}}", "for the whole pod");

    for (ns, labels, annotations, gets_it) in [
        (labelled, "podnamed/inject: 'false'", "", false),
        (labelled, "", "podnamed/inject: 'false'", false),
        (labelled, "app.kubernetes.io/name: podnamed", "", false),
        (listed, "", "", false),
        (listed, "", ASKS, true),
        (listed, ASKS, "podnamed/inject: disabled", false),
        (&elsewhere, ASKS, "", false),
    ] {
        let (pod, _) = admit(ns, &pod(labels, annotations, "")).unwrap();
        assert_eq!(has_sidecar(&pod), gets_it, "{ns}: {labels}; {annotations}");
    }

    // Two tests do this, and each needs its own value to stay.
    static KUBE_SYSTEM: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let _turn = KUBE_SYSTEM.lock();
    kubectl(&format!(
        "label --overwrite namespace kube-system podnamed/inject={listed}"
    ))
    .run();
    let create = kubectl("-n kube-system create --dry-run=server -o json -f -");
    assert!(!has_sidecar(&create.stdin(&pod("", "", "")).json()));
    kubectl("label namespace kube-system podnamed/inject-").run();
    release
}

fn has_sidecar(pod: &Value) -> bool {
    pod["spec"]["initContainers"][0]["name"] == "podnamed"
}

/// Waits until any new pod gets a sidecar with this text in it. The API server takes a moment to
/// load a policy, and a webhook to start.
pub fn await_sidecars(ns: &Namespace, text: &str) {
    await_sidecar(ns, "", text);
}

pub fn await_sidecars_that_ask(ns: &Namespace, text: &str) {
    await_sidecar(ns, ASKS, text);
}

fn await_sidecar(ns: &Namespace, labels: &str, text: &str) {
    let restricted = "securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
        containers: [{name: app, image: app, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]";
    eventually("new pods get the sidecar", || {
        let (pod, _) = admit(ns, &pod(labels, "", restricted))?;
        ensure(
            has_sidecar(&pod) && pod.to_string().contains(text),
            pod.to_string(),
        )
    });
}

/// A pod with these labels, annotations and fields in its spec, and one container unless they name others.
pub fn pod(labels: &str, annotations: &str, spec: &str) -> String {
    let [labels, annotations, mut spec] = [labels, annotations, spec]
        .map(|fields| serde_saphyr::from_str::<Value>(&format!("{{{fields}}}")).unwrap());
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "app", "image": "app"}]);
    }
    let metadata = json!({"name": "app", "labels": labels, "annotations": annotations});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string()
}

fn inject(pod: &str, flags: &str) -> Cmd {
    podnamed("inject --wiring mount").args(flags).stdin(pod)
}

/// The manifest's pod as the API server would store it, with the warnings; or the refusal.
pub fn admit(ns: &Namespace, manifest: &str) -> Result<(Value, String), String> {
    let create = ns.kubectl("create --dry-run=server --validate=false -o json -f -");
    let created = create.stdin(manifest).output();
    ensure(created.status == 0, &created.stderr)?;
    let mut objects = serde_json::Deserializer::from_str(&created.stdout).into_iter::<Value>();
    let pod = objects.find(|object| object.as_ref().unwrap()["kind"] == "Pod");
    Ok((pod.unwrap().unwrap(), created.stderr))
}

/// Leaves out the default token, whose name is random, the order of the sidecar's variables, and
/// the note that only `inject --remove` reads.
fn comparable(mut pod: Value) -> Value {
    fn drop_token(value: &mut Value) {
        let is_token = |item: &Value| {
            let name = item["name"].as_str();
            name.is_some_and(|name| name.starts_with("kube-api-access-"))
        };
        match value {
            Value::Array(list) => {
                list.retain(|item| !is_token(item));
                list.iter_mut().for_each(drop_token);
            }
            Value::Object(map) => map.values_mut().for_each(drop_token),
            _ => {}
        }
    }
    drop_token(&mut pod);
    if let Some(env) = pod.pointer_mut("/spec/initContainers/0/env") {
        let mut sorted = items(env).to_vec();
        sorted.sort_by_key(Value::to_string);
        *env = sorted.into();
    }
    let mut annotations = pod["metadata"]["annotations"].take();
    annotations["podnamed/original"] = Value::Null;
    json!({"annotations": annotations, "spec": pod["spec"]})
}
