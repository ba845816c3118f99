//! The Helm chart, one module for each of its parts.

mod fleet;
mod injection;
mod lifecycle;
mod monitoring;
mod node;
mod relay;
mod shared;
mod tenants;
mod values;
mod webhook;

use serde_json::Value;

use crate::harness::*;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/chart");

/// The chart, installed under the name of its namespace until this is dropped.
struct Release<'a>(&'a Namespace);

impl<'a> Release<'a> {
    fn install(ns: &'a Namespace, values: &str) -> Self {
        let release = Self(ns);
        release.upgrade(values);
        release
    }

    fn upgrade(&self, values: &str) {
        self.upgrading(CHART, values).run();
    }

    fn upgrading(&self, chart: &str, values: &str) -> Cmd {
        let upgrade = self.helm("upgrade").arg(chart);
        upgrade.args("--install --values -").stdin(values)
    }

    fn helm(&self, verb: &str) -> Cmd {
        helm(&format!("{verb} {0} -n {0}", self.0))
    }

    /// Waits until a part, such as `shared`, has only its newest pods.
    fn rollout(&self, part: &str) {
        self.0.rollout(&format!("deployment/{}", self.name(part)));
    }

    /// The name of a part's objects.
    fn name(&self, part: &str) -> String {
        format!("{}-podnamed-{part}", self.0)
    }

    /// What `--watch-from` takes.
    fn relay(&self) -> String {
        format!("{}.{}.svc:9154", self.name("shared"), self.0)
    }
}

impl Drop for Release<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.0.describe();
        }
        self.helm("uninstall").output();
    }
}

/// The objects that these values give, or Helm's refusal.
fn render(values: &str) -> Result<Vec<Value>, String> {
    render_with("--no-hooks --kube-version 1.36.0", values)
}

fn render_with(flags: &str, values: &str) -> Result<Vec<Value>, String> {
    let template = helm("template podnamed --values -").args(flags).arg(CHART);
    let manifest = template.stdin(values).try_run()?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&manifest).unwrap();
    Ok(objects.into_iter().filter(Value::is_object).collect())
}

#[track_caller]
fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}
