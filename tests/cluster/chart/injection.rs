//! Injection by label, held to what `podnamed inject` does.

use serde_json::{Value, json};

use super::{Release, items};
use crate::harness::*;

fn values(ns: &Namespace, settings: &str) -> String {
    format!("injection: {{enabled: true, namespaces: [{ns}], settings: {{{settings}}}}}")
}

#[test]
fn a_labelled_deployment_resolves_its_peers_by_pod_name() {
    let (ns, other) = (Namespace::new("label"), Namespace::new("unlisted"));
    let _release = Release::install(&ns, &values(&ns, "endpoint-names: pod"));
    await_policies(&ns);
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

#[test]
fn the_label_gives_the_same_pod_as_inject() {
    let ns = Namespace::with_pod_security("same", "privileged");
    let release = Release::install(&ns, &values(&ns, ""));
    #[rustfmt::skip]
    let settings = [
        ("", ""),
        (
            "endpoint-names: pod, max-endpoints: 1000001, ttl: 0, upstream: [10.0.0.2, 10.0.0.3], route: a.test=10.0.0.4, publish-unready: [web, 'shop/*']",
            "--endpoint-names pod --max-endpoints 1000001 --ttl 0 --upstream 10.0.0.2 --upstream 10.0.0.3 --route a.test=10.0.0.4 --publish-unready web,shop/*",
        ),
        ("no-watch: true, upstream: 10.0.0.2", "--no-watch --upstream 10.0.0.2"),
        ("watch-from: 'tier.test:9154', fallback-nameserver: true, log-queries: failures", "--watch-from tier.test:9154 --fallback-nameserver --log-queries=failures"),
    ];
    let specs = [
        "",
        "automountServiceAccountToken: false",
        "dnsPolicy: Default",
        "securityContext: {runAsUser: 0}",
        "dnsPolicy: None, dnsConfig: {nameservers: [10.0.0.9], searches: [a.test]}",
        "securityContext: {sysctls: [{name: net/ipv4/ip_unprivileged_port_start, value: '53'}]}",
        "securityContext: {sysctls: [{name: net.ipv4.tcp_syncookies, value: '1'}]},
         volumes: [{name: data, emptyDir: {}}],
         initContainers: [{name: istio-init, image: mesh}, {name: migrate, image: app, volumeMounts: [{name: data, mountPath: /data}]}],
         containers: [{name: app, image: app, ports: [{containerPort: 9153, protocol: UDP}]}, {name: istio-proxy, image: mesh}, {name: log, image: app}]",
    ];
    for (settings, flags) in settings {
        release.upgrade(&values(&ns, settings));
        let same = |spec| {
            let by_label = comparable(admit(&ns, &pod(spec))?);
            let by_inject = comparable(admit(&ns, &inject(&pod(spec), flags).run())?);
            let difference = format!("by label: {by_label:#}\nby inject: {by_inject:#}");
            ensure(by_label == by_inject, difference)
        };
        eventually("the policy has these settings", || same(specs[0]));
        for spec in &specs[1..] {
            same(spec).unwrap_or_else(|why: String| panic!("{flags}; {spec}: {why}"));
        }
    }
}

#[test]
fn the_label_refuses_the_pods_that_inject_refuses() {
    let ns = Namespace::with_pod_security("refuse", "privileged");
    let release = Release::install(&ns, &values(&ns, ""));
    await_policies(&ns);
    eventually_eq("Kubernetes finds no fault in the types", "{}", || {
        let policy = kubectl("get validatingadmissionpolicy -o jsonpath={.status.typeChecking}");
        policy.arg(release.name("injection")).try_run()
    });
    #[rustfmt::skip]
    let cases = [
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
    for (spec, reason) in cases {
        let by_inject = inject(&pod(spec), "").output().stderr;
        assert!(by_inject.contains(reason), "{spec}: {by_inject}");
        let by_label = admit(&ns, &pod(spec)).unwrap_err();
        assert!(by_label.contains(reason), "{spec}: {by_label}");
    }

    let unlisted = Namespace::with_pod_security("unlisted", "privileged");
    let unlabelled = pod("").replace("podnamed/inject", "other");
    let opted_out = pod("").replace(r#""team":"a""#, r#""podnamed/inject":"false""#);
    for (ns, pod) in [(&unlisted, pod("")), (&ns, unlabelled), (&ns, opted_out)] {
        let admitted = admit(ns, &pod).unwrap();
        assert_eq!(admitted["spec"]["initContainers"], Value::Null, "{pod}");
    }
}

/// The API server takes a moment to load a new policy.
fn await_policies(ns: &Namespace) {
    eventually("both policies are in force", || {
        // Pod Security would refuse these pods before the validating policy does.
        let refusal = admit(
            ns,
            &pod(&restricted("dnsConfig: {nameservers: [127.0.0.1]}")),
        );
        ensure(refusal.is_err(), "nothing is refused")?;
        let pod = admit(ns, &pod(&restricted("")))?;
        ensure(pod["spec"]["initContainers"].is_array(), "nothing is added")
    });
}

fn restricted(spec: &str) -> String {
    format!(
        "securityContext: {{runAsNonRoot: true, seccompProfile: {{type: RuntimeDefault}}}},
         containers: [{{name: app, image: app, securityContext: {{allowPrivilegeEscalation: false, capabilities: {{drop: [ALL]}}}}}}],
         {spec}"
    )
}

/// A labelled pod with these fields in its spec, and one container unless they name others.
fn pod(spec: &str) -> String {
    let mut spec: Value = serde_saphyr::from_str(&format!("{{{spec}}}")).unwrap();
    if spec["containers"].is_null() {
        spec["containers"] = json!([{"name": "app", "image": "app"}]);
    }
    let metadata =
        json!({"name": "app", "labels": {"podnamed/inject": "true"}, "annotations": {"team": "a"}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}).to_string()
}

fn inject(pod: &str, flags: &str) -> Cmd {
    podnamed("inject --wiring mount").args(flags).stdin(pod)
}

/// The manifest's pod as the API server would store it, or its refusal.
fn admit(ns: &Namespace, manifest: &str) -> Result<Value, String> {
    let create = ns.kubectl("create --dry-run=server --validate=false -o json -f -");
    let created = create.stdin(manifest).try_run()?;
    let mut objects = serde_json::Deserializer::from_str(&created).into_iter::<Value>();
    let pod = objects.find(|object| object.as_ref().unwrap()["kind"] == "Pod");
    Ok(pod.unwrap().unwrap())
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
