//! A namespace that belongs to one test.

use std::{fmt, fs, thread};

use serde_json::json;
use tempfile::NamedTempFile;

use super::{Cmd, Pod, ensure, eventually, kubectl};

/// Deleted on drop. If the test failed, it first prints its pods, events and logs.
pub struct Namespace {
    pub name: String,
}

impl Namespace {
    /// A fresh namespace under Pod Security `restricted`.
    pub fn new(prefix: &str) -> Self {
        Self::with_pod_security(prefix, "restricted")
    }

    pub fn with_pod_security(prefix: &str, level: &str) -> Self {
        let name = format!("{prefix}-{:06x}", rand::random::<u32>() >> 8);
        // The service account is made here because a pod that comes before it is refused.
        let manifest = format!(
            "apiVersion: v1
kind: Namespace
metadata: {{name: {name}, labels: {{pod-security.kubernetes.io/enforce: {level}}}}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{name: default, namespace: {name}}}"
        );
        kubectl("apply --server-side -f -").stdin(&manifest).run();
        Self { name }
    }

    /// `<service>.<namespace>.svc.cluster.local`
    pub fn fqdn(&self, service: &str) -> String {
        format!("{service}.{self}.svc.cluster.local")
    }

    pub fn kubectl(&self, words: &str) -> Cmd {
        kubectl("--namespace").arg(&self.name).args(words)
    }

    /// A kubeconfig whose context is this namespace: the administrator's, or else that of a service account.
    pub fn kubeconfig(&self, account: Option<&str>) -> NamedTempFile {
        let mut config = kubectl("config view --raw -o json").json();
        config["contexts"][0]["context"]["namespace"] = json!(self.name);
        if let Some(account) = account {
            let token = self.kubectl("create token").arg(account).run();
            config["users"][0]["user"] = json!({"token": token.trim()});
        }
        let file = NamedTempFile::new().unwrap();
        fs::write(&file, config.to_string()).unwrap();
        file
    }

    /// Runs a line of the docs, as a user whose context is this namespace.
    pub fn shell(&self, line: &str) -> Result<String, String> {
        let kubeconfig = self.kubeconfig(None);
        Cmd::new("bash")
            .args("-o pipefail -c")
            .arg(format!(r#"podnamed() {{ "$LAB_BINARY" "$@"; }}; {line}"#))
            .env("KUBECONFIG", kubeconfig.path())
            .env("REGISTRY", "docker.io/library")
            .try_run()
    }

    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        self.kubectl("apply -f -").stdin(manifest).run();
    }

    /// Applies a headless Service with port 8080 and an endpoint for each address: `pod-0`, `pod-1` and so on.
    #[track_caller]
    pub fn publish(&self, service: &str, addresses: &[impl AsRef<str>]) {
        let endpoint = |(index, address): (usize, &str)| json!({"addresses": [address], "targetRef": {"kind": "Pod", "name": format!("pod-{index}")}});
        let endpoints = json!(Vec::from_iter(
            addresses
                .iter()
                .map(AsRef::as_ref)
                .enumerate()
                .map(endpoint)
        ));
        self.apply(&format!(
            "apiVersion: v1
kind: Service
metadata: {{name: {service}}}
spec: {{clusterIP: None}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: {service}, labels: {{kubernetes.io/service-name: {service}}}}}
addressType: IPv4
ports: [{{name: http, port: 8080}}]
endpoints: {endpoints}"
        ));
    }

    /// Waits until a workload, such as `deployment/web`, has all its new pods ready.
    #[track_caller]
    pub fn rollout(&self, workload: &str) {
        self.kubectl("rollout status --timeout=180s")
            .arg(workload)
            .run();
    }

    /// The pods that match a label selector and are not being deleted, by name.
    pub fn pods(&self, selector: &str) -> Vec<Pod> {
        let list = self.kubectl("get pods -o json -l").arg(selector).json();
        let items = list["items"].as_array().unwrap().iter();
        items
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
            .map(Pod::from)
            .collect()
    }

    /// Waits until exactly `count` pods match, all of them ready.
    #[track_caller]
    pub fn ready_pods(&self, selector: &str, count: usize) -> Vec<Pod> {
        eventually(&format!("{count} pods with {selector} are ready"), || {
            let pods = self.pods(selector);
            let ready = pods.iter().filter(|pod| pod.ready).count();
            let state = format!("{ready} of {} are", pods.len());
            ensure(ready == count && pods.len() == count, state)?;
            Ok(pods)
        })
    }

    pub fn describe(&self) {
        let show = |words: &str| {
            let output = self.kubectl(words).output();
            eprintln!("--- {self}: {words}\n{}{}", output.stdout, output.stderr);
        };
        show("get pods,services,endpointslices -o wide");
        show("events --types=Warning");
        let pods = self.kubectl("get pods -o name").output().stdout;
        for pod in pods.lines() {
            show(&format!("logs {pod} --all-containers --prefix --tail=25"));
        }
    }
}

impl fmt::Display for Namespace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(formatter)
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if thread::panicking() {
            self.describe();
        }
        kubectl("delete namespace --wait=false")
            .arg(&self.name)
            .output();
    }
}
