//! Objects in the namespace `shop`.

use serde_json::{Value, json};

pub fn headless(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": name, "namespace": "shop"},
        "spec": {"clusterIP": "None", "ports": [{"name": "http", "port": 80}]},
    })
}

pub fn with_cluster_ip(name: &str) -> Value {
    let mut service = headless(name);
    service["spec"]["clusterIP"] = "10.96.0.5".into();
    service
}

pub fn external_name(name: &str, target: &str) -> Value {
    let mut service = headless(name);
    service["spec"] = json!({"type": "ExternalName", "externalName": target});
    service
}

/// A slice named after its Service. Each address is a pod: `10.1.0.7` is `pod-10-1-0-7`.
pub fn slice(service: &str, addresses: &[impl AsRef<str>]) -> Value {
    let endpoint = |address: &str| {
        let pod = format!("pod-{}", address.replace('.', "-"));
        json!({"addresses": [address], "targetRef": {"kind": "Pod", "name": pod}})
    };
    json!({
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"name": service, "namespace": "shop", "labels": {"kubernetes.io/service-name": service}},
        "addressType": "IPv4",
        "ports": [{"name": "http", "port": 80}],
        "endpoints": Value::from_iter(addresses.iter().map(|address| endpoint(address.as_ref()))),
    })
}

pub fn in_namespace(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

pub fn namespace(name: &str, annotations: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "annotations": annotations}})
}

pub fn many_addresses(count: usize) -> Vec<String> {
    (0..count)
        .map(|index| format!("10.2.{}.{}", index / 250, index % 250 + 1))
        .collect()
}

pub fn list_of(objects: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}
