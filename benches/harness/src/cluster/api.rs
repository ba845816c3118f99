//! Writes to the API server, through `kubectl proxy`.

use std::ops::Range;
use std::path::Path;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use ureq::http::Request;

use super::{NAMESPACE, Pod, Service};
use crate::host;
use crate::process::Owned;

pub struct Api {
    url: String,
    agent: ureq::Agent,
    _proxy: Owned,
}

impl Api {
    pub(super) fn connect(kubeconfig: &Path) -> Result<Self> {
        let ip = host::fresh_address().ip();
        let mut proxy = Command::new("kubectl");
        proxy
            .env("KUBECONFIG", kubeconfig)
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        proxy.args([
            "proxy",
            "--port=80",
            &format!("--address={ip}"),
            &format!("--accept-hosts={ip}"),
        ]);
        let config = ureq::Agent::config_builder()
            .proxy(None)
            .http_status_as_error(false);
        let api = Self {
            url: format!("http://{ip}"),
            agent: config
                .timeout_global(Some(Duration::from_secs(120)))
                .build()
                .into(),
            _proxy: Owned::spawn(&mut proxy)?,
        };
        api.await_ready()?;
        Ok(api)
    }

    pub(super) fn await_ready(&self) -> Result<()> {
        let deadline = Instant::now() + Duration::from_secs(180);
        while let Err(error) = self.call("GET", "/readyz", &Value::Null) {
            ensure!(
                Instant::now() < deadline,
                "the API server is not ready: {error}"
            );
            sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    pub fn create(&self, services: &[Service]) -> Result<()> {
        for object in services.iter().flat_map(Service::objects) {
            self.call("POST", &collection_of(&object), &object)?;
        }
        Ok(())
    }

    /// Replaces some pods of one slice with new ones, in one write.
    pub fn replace(&self, service: &mut Service, pods: Range<usize>) -> Result<()> {
        service.pods[pods.clone()].fill_with(Pod::fresh);
        self.update(&service.slice_of(pods.start))
    }

    pub fn update(&self, object: &Value) -> Result<()> {
        self.call("PUT", &path_of(object)?, object).map(drop)
    }

    pub fn delete(&self, services: &[Service]) -> Result<()> {
        for object in services.iter().flat_map(Service::objects) {
            self.call("DELETE", &path_of(&object)?, &Value::Null)?;
        }
        Ok(())
    }

    /// A new token for a relay, as the kubelet gets one for each sidecar.
    pub fn token(&self) -> Result<String> {
        let path = format!("/api/v1/namespaces/{NAMESPACE}/serviceaccounts/reader/token");
        let spec = json!({"audiences": ["podnamed"], "expirationSeconds": 86_400});
        let reply: Value =
            serde_json::from_str(&self.call("POST", &path, &json!({"spec": spec}))?)?;
        Ok(reply["status"]["token"]
            .as_str()
            .context("no token")?
            .into())
    }

    /// The text of the reply.
    pub fn call(&self, method: &str, path: &str, body: &Value) -> Result<String> {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url));
        let request = request
            .header("Content-Type", "application/json")
            .body(body)?;
        let mut response = self
            .agent
            .run(request)
            .with_context(|| format!("{method} {path}"))?;
        let text = response.body_mut().read_to_string()?;
        ensure!(
            response.status().is_success(),
            "{method} {path}: {} {text}",
            response.status()
        );
        Ok(text)
    }
}

fn collection_of(object: &Value) -> String {
    if object["kind"] == "Service" {
        format!("/api/v1/namespaces/{NAMESPACE}/services")
    } else {
        format!("/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices")
    }
}

fn path_of(object: &Value) -> Result<String> {
    let name = object["metadata"]["name"]
        .as_str()
        .context("an object without a name")?;
    Ok(format!("{}/{name}", collection_of(object)))
}
