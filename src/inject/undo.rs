//! The places of a pod template that inject edits, and the annotations that let it undo the edits.

use serde_json::{Map, Value};

use super::options::Options;
use super::tree::{entry, get, is_empty, list, remove_items, take};
use super::{earlier, sidecar};

/// The annotation that marks an injected pod.
pub(super) const WIRING: &str = "podnamed/wiring";
/// The annotation that holds, by pointer, the old values that removal alone would not bring back.
const ORIGINAL: &str = "podnamed/original";

/// The key in that annotation for a namespace that inject wrote into the workload.
const ADDED_NAMESPACE: &str = "added-namespace";

/// The key for the options that the sidecar itself does not show.
pub(super) const GIVEN: &str = "options";

/// The annotation that lists the volumes that Cluster Autoscaler may discard, with commas.
pub(super) const SAFE_TO_EVICT: &str =
    "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

pub(super) const ANNOTATIONS: &str = "/metadata/annotations";
pub(super) const SYSCTLS: &str = "/spec/securityContext/sysctls";
pub(super) const DNS_POLICY: &str = "/spec/dnsPolicy";
pub(super) const DNS_CONFIG: &str = "/spec/dnsConfig";
pub(super) const NAMESERVERS: &str = "/spec/dnsConfig/nameservers";
pub(super) const SEARCHES: &str = "/spec/dnsConfig/searches";
pub(super) const OPTIONS: &str = "/spec/dnsConfig/options";

const MAP: &str = "a map";
const MAPS: &str = "a list of maps";
const STRINGS: &str = "a list of strings";

/// The pointer to each container, init containers first.
pub(super) fn containers(template: &Value) -> impl Iterator<Item = String> + use<> {
    let counted =
        ["/spec/initContainers", "/spec/containers"].map(|at| (at, list(template, at).len()));
    (counted.into_iter())
        .flat_map(|(at, count)| (0..count).map(move |index| format!("{at}/{index}")))
}

pub(super) fn each_container(template: &Value) -> impl Iterator<Item = &Value> {
    containers(template).map(|at| get(template, &at))
}

/// The maps and lists that inject adds to, with their shapes, parents first.
fn collections(template: &Value) -> Vec<(String, &'static str)> {
    let fixed = [
        ("/metadata", MAP),
        (ANNOTATIONS, MAP),
        ("/spec/securityContext", MAP),
        (SYSCTLS, MAPS),
        ("/spec/initContainers", MAPS),
        ("/spec/volumes", MAPS),
    ];
    let mounts = containers(template).map(|container| (format!("{container}/volumeMounts"), MAPS));
    (fixed
        .map(|(pointer, shape)| (pointer.into(), shape))
        .into_iter())
    .chain(mounts)
    .collect()
}

/// The first place that does not have the shape that Kubernetes demands, and that shape.
pub(super) fn misshapen(template: &Value) -> Option<(String, &'static str)> {
    let others = [
        ("/spec/containers", MAPS),
        (DNS_CONFIG, MAP),
        (NAMESERVERS, STRINGS),
        (SEARCHES, STRINGS),
        (OPTIONS, MAPS),
    ];
    let others = others.map(|(pointer, shape)| (pointer.into(), shape));
    (collections(template).into_iter().chain(others)).find(|(pointer, shape)| {
        match (get(template, pointer), *shape) {
            (Value::Null, _) | (Value::Object(_), MAP) => false,
            (Value::Array(items), MAPS) => !items.iter().all(Value::is_object),
            (Value::Array(items), STRINGS) => !items.iter().all(Value::is_string),
            _ => true,
        }
    })
}

/// Marks `template`, which was `before` until inject edited it.
pub(super) fn record(
    template: &mut Value,
    before: &Value,
    options: &Options,
    added_namespace: Option<&str>,
) {
    let mut original = Map::new();
    original.extend(added_namespace.map(|name| (ADDED_NAMESPACE.into(), name.into())));
    let given = earlier::to_record(options);
    if !given.is_empty() {
        original.insert(GIVEN.into(), Value::from_iter(given));
    }
    for (pointer, _) in collections(before) {
        if let Some(empty) = before.pointer(&pointer).filter(|value| is_empty(value)) {
            original.insert(pointer, empty.clone());
        }
    }
    if let Some(own) = list(before, SYSCTLS)
        .iter()
        .find(|sysctl| sidecar::is_port_sysctl(sysctl))
    {
        original.insert(sidecar::PORT_SYSCTL.into(), own["value"].clone());
    }
    if let Some(own) = get(before, ANNOTATIONS).get(SAFE_TO_EVICT)
        && without_state_volume(&get(template, ANNOTATIONS)[SAFE_TO_EVICT]).as_ref() != Some(own)
    {
        original.insert(SAFE_TO_EVICT.into(), own.clone());
    }
    for pointer in [DNS_POLICY, DNS_CONFIG] {
        if before.pointer(pointer) != template.pointer(pointer) {
            // In a list, because null and absent must come back as they were.
            let old = before.pointer(pointer).into_iter().cloned().collect();
            original.insert(pointer.into(), old);
        }
    }
    let annotations = entry(template, ANNOTATIONS);
    annotations[WIRING] = options.wiring.as_str().into();
    if !original.is_empty() {
        annotations[ORIGINAL] = Value::Object(original).to_string().into();
    }
}

/// What [`record`] wrote. Null if that is nothing, or damaged, which [`restore`] reports.
pub(super) fn original(template: &Value) -> Value {
    let json = get(template, ANNOTATIONS)[ORIGINAL].as_str();
    serde_json::from_str(json.unwrap_or_default()).unwrap_or_default()
}

/// The namespace that inject wrote into the workload that this template belongs to.
pub(super) fn added_namespace(template: &Value) -> Option<String> {
    original(template)[ADDED_NAMESPACE].as_str().map(Into::into)
}

/// Takes out what inject put in, and keeps what others have added since.
/// Returns whether there was a sidecar.
pub(super) fn restore(template: &mut Value) -> Result<bool, String> {
    let Some(Value::Object(annotations)) = template.pointer_mut(ANNOTATIONS) else {
        return Ok(false);
    };
    if annotations.shift_remove(WIRING).is_none() {
        return Ok(false);
    }
    let damaged = |cause: String| {
        format!(
            "its annotation {ORIGINAL} is damaged ({cause}); start from the manifest that has no sidecar"
        )
    };
    let mut original: Map<String, Value> = match annotations.shift_remove(ORIGINAL) {
        Some(json) => serde_json::from_str(json.as_str().unwrap_or_default())
            .map_err(|error| damaged(error.to_string()))?,
        None => Map::new(),
    };
    annotations.shift_remove(sidecar::CERTIFICATES);
    let evictable = (original.shift_remove(SAFE_TO_EVICT))
        .or_else(|| without_state_volume(annotations.get(SAFE_TO_EVICT)?));
    match evictable {
        Some(volumes) => annotations.insert(SAFE_TO_EVICT.into(), volumes),
        None => annotations.shift_remove(SAFE_TO_EVICT),
    };

    let is_ours = |item: &Value| sidecar::VOLUMES.iter().any(|it| item["name"] == *it);
    let is_sidecar = |container: &Value| container["name"] == sidecar::NAME;
    remove_items(template, "/spec/initContainers", is_sidecar);
    remove_items(template, "/spec/volumes", is_ours);
    for container in containers(template) {
        remove_items(template, &format!("{container}/volumeMounts"), is_ours);
    }
    if !original.contains_key(sidecar::PORT_SYSCTL) {
        remove_items(template, SYSCTLS, sidecar::is_port_sysctl);
    }
    for pointer in [DNS_POLICY, DNS_CONFIG] {
        match original
            .get(pointer)
            .map(|old| old.as_array().map(Vec::as_slice))
        {
            None => {}
            Some(Some([])) => _ = take(template, pointer),
            Some(Some([old])) => *entry(template, pointer) = old.clone(),
            Some(_) => return Err(damaged(format!("at {pointer}"))),
        }
    }
    for (pointer, _) in collections(template).iter().rev() {
        if template.pointer(pointer).is_some_and(is_empty) {
            match original.shift_remove(pointer).filter(is_empty) {
                Some(empty) => *entry(template, pointer) = empty,
                None => _ = take(template, pointer),
            }
        }
    }
    match misshapen(template) {
        Some((pointer, _)) => Err(damaged(format!("at {pointer}"))),
        None => Ok(true),
    }
}

/// The value of [`SAFE_TO_EVICT`] without the sidecar's volume, if any other is left.
fn without_state_volume(volumes: &Value) -> Option<Value> {
    let names = volumes.as_str()?.split(',');
    let others = Vec::from_iter(names.filter(|&name| name != sidecar::STATE_VOLUME));
    (!others.is_empty()).then(|| others.join(",").into())
}
