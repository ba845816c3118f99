//! Chooses the sidecar's requests and limits, so that the pod is admitted, scaled and evicted as before.

use serde_json::{Value, json};

use super::options::Options;
use super::outcome::Notes;
use super::resources::{KIB, LEAST_BYTES, Range, Resource, number};
use super::tree::{get, is_empty, list};
use super::workload::Workload;
use super::{sidecar, undo};

pub(super) const USUAL_MILLICORES: u64 = 10;
const LIMIT_MILLICORES: u64 = 100;
/// An HPA divides by the sum of all containers' requests, so the sidecar adds at most a fiftieth.
const SHARE_OF_POD: u64 = 50;

/// The container's `resources`, or why the namespace's LimitRanges leave no room for it.
pub(super) fn resources(
    workload: &Workload,
    template: &Value,
    options: &Options,
    limit_ranges: &[Value],
    notes: &mut Notes,
) -> Result<Value, String> {
    let is_guaranteed = undo::each_container(template).all(|container| {
        let equal = |it: Range| it.limit.is_some() && it.request == it.limit;
        (Resource::ALL.into_iter()).all(|resource| equal(range_of(container, resource)))
    });
    let needed = sidecar::needed_memory(options.max_endpoints, options.cache_size);
    let mut resources = json!({"requests": {}, "limits": {}});
    for resource in Resource::ALL {
        let asked = options.pod_resources.or(options.resources).of(resource);
        let wanted = wanted(template, resource, asked, needed, is_guaranteed);
        let Range { request, limit } = fit(wanted, template, resource, limit_ranges)?;
        let name = resource.name();
        for (side, amount) in [("requests", request), ("limits", limit)] {
            if let Some(amount) = amount {
                resources[side][name] = resource.write(amount).into();
            }
        }
        if request > wanted.request {
            notes.add(format!(
                "a LimitRange raises the sidecar's {name} request to {}, which an HPA counts as the pod's",
                resource.write(request.unwrap_or_default())
            ));
        }
        if is_guaranteed && request != limit {
            notes.add(format!(
                "{workload} leaves the Guaranteed QoS class, because the sidecar's {name} request \
                 is set below its limit; set the two alike, or neither"
            ));
        }
        if resource == Resource::Memory && limit.is_some_and(|limit| limit < needed) {
            notes.add(format!(
                "the sidecar of {workload} may need {}, which is above its memory limit; raise \
                 that, or lower max-endpoints",
                resource.write(needed)
            ));
        }
    }
    if !is_empty(get(template, "/spec/resources")) {
        let [cpu, memory] = ["cpu", "memory"].map(|it| resources["requests"][it].as_str());
        notes.add(format!(
            "{workload} has resources for the whole pod, which must also cover the sidecar's \
             requests of {} and {}",
            cpu.unwrap_or_default(),
            memory.unwrap_or_default()
        ));
    }
    Ok(resources)
}

/// What was asked for, and the rest as the pod's own containers suggest.
fn wanted(
    template: &Value,
    resource: Resource,
    asked: Range,
    needed: u64,
    is_guaranteed: bool,
) -> Range {
    let has_limit = |container| range_of(container, resource).limit.is_some();
    // A ResourceQuota on limits.cpu admits only pods whose containers all have one.
    let cpu_limit = (undo::each_container(template).all(has_limit)).then_some(LIMIT_MILLICORES);
    let (usual, step, limit) = match resource {
        Resource::Cpu => (USUAL_MILLICORES, 1, cpu_limit),
        Resource::Memory => (LEAST_BYTES, KIB, Some(needed)),
    };
    let request = match running_total(template, resource, |it| it.request) {
        _ if is_guaranteed => asked.limit.or(limit),
        0 => Some(usual),
        total => Some((total / SHARE_OF_POD / step * step).clamp(step, usual)),
    };
    asked.or(Range { request, limit })
}

/// The nearest that the LimitRanges admit. Their defaults need no thought: the pod has been given
/// them, so the sidecar sets whatever they would.
fn fit(
    wanted: Range,
    template: &Value,
    resource: Resource,
    limit_ranges: &[Value],
) -> Result<Range, String> {
    let (mut least, mut most, mut most_request, mut ratio) = (0, u64::MAX, u64::MAX, f64::INFINITY);
    for rule in limit_ranges.iter().flat_map(|it| list(it, "/spec/limits")) {
        let max = resource.among(&rule["max"]).unwrap_or(u64::MAX);
        match rule["type"].as_str() {
            Some("Container") => {
                least = least.max(resource.among(&rule["min"]).unwrap_or(0));
                most = most.min(max);
            }
            Some("Pod") => {
                let room = |side| max.saturating_sub(peak(template, resource, side));
                most = most.min(room(|it| it.limit));
                most_request = most_request.min(room(|it| it.request));
            }
            _ => continue,
        }
        // If the pod keeps to a ratio and the sidecar does too, so does their sum.
        let own = number(&rule["maxLimitRequestRatio"][resource.name()]);
        ratio = ratio.min(own.unwrap_or(f64::INFINITY));
    }
    let limit = wanted.limit.map(|limit| limit.max(least).min(most));
    let by_ratio = (limit.unwrap_or(0) as f64 / ratio).ceil() as u64;
    let request = wanted.request.unwrap_or(0).max(least).max(by_ratio);
    let request = request.min(limit.unwrap_or(u64::MAX));
    let least = least.max(match resource {
        Resource::Cpu => USUAL_MILLICORES.min(wanted.limit.unwrap_or(0)),
        Resource::Memory => LEAST_BYTES,
    });
    if limit.is_some_and(|limit| limit < least) || request > most_request {
        return Err(format!(
            "a LimitRange of its namespace leaves the sidecar less than {} of {}; raise that \
             maximum, or give the pod less",
            resource.write(least.max(request)),
            resource.name()
        ));
    }
    let request = Some(request);
    Ok(Range { request, limit })
}

/// A missing request is the limit, as the API server fills it in.
fn range_of(container: &Value, resource: Resource) -> Range {
    let [requests, limits] = ["requests", "limits"].map(|side| &container["resources"][side]);
    let limit = resource.among(limits);
    let request = match requests[resource.name()] {
        Value::Null => limit,
        _ => resource.among(requests),
    };
    Range { request, limit }
}

type Side = fn(Range) -> Option<u64>;

/// The sum over the containers that run for the pod's whole life.
fn running_total(template: &Value, resource: Resource, side: Side) -> u64 {
    let sidecars = list(template, "/spec/initContainers").iter();
    let sidecars = sidecars.filter(|it| it["restartPolicy"] == "Always");
    (sidecars.chain(list(template, "/spec/containers")))
        .filter_map(|container| side(range_of(container, resource)))
        .fold(0, u64::saturating_add)
}

/// What the pod counts for. That is more than its running total if an init container needs more.
fn peak(template: &Value, resource: Resource, side: Side) -> u64 {
    let (mut peak, mut sidecars) = (running_total(template, resource, side), 0_u64);
    for container in list(template, "/spec/initContainers") {
        let so_far = sidecars.saturating_add(side(range_of(container, resource)).unwrap_or(0));
        peak = peak.max(so_far);
        if container["restartPolicy"] == "Always" {
            sidecars = so_far;
        }
    }
    peak
}
