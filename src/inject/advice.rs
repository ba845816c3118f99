//! Notes on what may go wrong after inject, which it cannot see from the manifest alone.

use std::collections::HashMap;
use std::net::IpAddr;

use indexmap::IndexSet;
use serde_json::Value;

use super::options::{Options, Watch};
use super::outcome::Notes;
use super::tree::{get, list, text};
use super::undo;
use super::workload::{Workload, path};

/// The manifest's headless Services that say nothing about a mesh, by one label of their selector.
#[derive(Default)]
pub(super) struct Services(HashMap<String, Vec<Service>>);

struct Service {
    name: String,
    namespace: Option<String>,
    selector: IndexSet<String>,
}

impl Services {
    pub fn add(&mut self, object: &Value) {
        let selector = labels(&object["spec"]["selector"]);
        let rarest = (selector.iter()).min_by_key(|label| self.0.get(*label).map(Vec::len));
        if object["kind"] == "Service"
            && object["spec"]["clusterIP"] == "None"
            && !decides_on_mesh(object)
            && let Some((name, label)) = text(object, "/metadata/name").zip(rarest.cloned())
        {
            self.0.entry(label).or_default().push(Service {
                name: name.into(),
                namespace: text(object, "/metadata/namespace").map(Into::into),
                selector,
            });
        }
    }
}

fn labels(map: &Value) -> IndexSet<String> {
    let pairs = map.as_object().into_iter().flatten();
    (pairs.map(|(key, value)| format!("{key}={value}"))).collect()
}

fn decides_on_mesh(object: &Value) -> bool {
    let marks = get(object, undo::ANNOTATIONS);
    !marks["podnamed/mesh"].is_null() || !marks["podnamed/publish-unready"].is_null()
}

/// For a workload that gets its first sidecar.
pub(super) fn on_mesh(
    workload: &Workload,
    template: &Value,
    services: &Services,
    options: &Options,
    notes: &mut Notes,
) {
    let is_given = |variable| options.variable(variable).is_some();
    if is_given("PODNAMED_MESH")
        || is_given("PODNAMED_PUBLISH_UNREADY")
        || options.watch == Watch::Nothing
        || decides_on_mesh(template)
    {
        return;
    }
    let labels = labels(get(template, "/metadata/labels"));
    let selects = |service: &&Service| {
        let namespaces = service
            .namespace
            .as_ref()
            .zip(workload.key.namespace.as_ref());
        namespaces.is_none_or(|(its, own)| its == own) && service.selector.is_subset(&labels)
    };
    let candidates = labels.iter().filter_map(|label| services.0.get(label));
    if let Some(Service { name, .. }) = candidates.flatten().find(selects) {
        notes.add(format!(
            "if the pods of {workload} connect to each other, as Erlang nodes do, add --mesh {}",
            name.escape_debug()
        ));
    }
}

/// For a workload whose earlier sidecar is replaced or removed.
pub(super) fn on_replacing(workload: &Workload, notes: &mut Notes) {
    if workload.is_from_cluster && !workload.applied_with_sidecar {
        notes.add(format!(
            "`kubectl apply` did not add the sidecar of {workload}, so it would leave parts of it \
             behind: pipe to `kubectl replace -f -`, or change the manifest that it came from"
        ));
    }
}

/// For a workload that gets its first sidecar.
pub(super) fn on_adding(workload: &Workload, notes: &mut Notes) {
    if workload.templates.are_guessed {
        let places = Vec::from_iter(workload.templates.editable.iter().map(|at| path(at)));
        notes.add(format!(
            "inject treated {} of {workload} as a pod template; if the controller runs the pods under \
             a service account that the template does not name, use --watch-from, which needs no Role",
            places.join(" and ")
        ));
    }
    if workload.is_from_cluster {
        notes.add(format!(
            "{workload} came from the cluster, and its next deployment will undo this: to keep the \
             sidecar, inject the manifest that it came from"
        ));
    }
}

/// For a pod template that has no sidecar any more.
pub(super) fn on_leftovers(workload: &Workload, template: &Value, notes: &mut Notes) {
    let is_local = |server: &Value| {
        let address = server.as_str().and_then(|text| text.parse::<IpAddr>().ok());
        address.is_some_and(|address| address.is_loopback())
    };
    if list(template, undo::NAMESERVERS).iter().any(is_local) {
        notes.add(format!(
            "{workload} still has a nameserver on loopback; unless something else listens there, \
             take dnsPolicy and dnsConfig out with `kubectl edit`"
        ));
    }
}

/// For the containers of a custom resource that are in no pod template.
pub(super) fn on_other_containers(workload: &Workload, notes: &mut Notes) {
    if let Some(first) = workload.templates.other_containers.first() {
        notes.add(format!(
            "{workload} has containers at {}, in no pod template that inject can edit; \
             the chart's injection by label gives pods the sidecar as they are created",
            path(first)
        ));
    }
}
