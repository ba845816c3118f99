//! What holds for every pod: removal undoes injection, and twice is once.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{SAFE_TO_EVICT, objects, wired};
use podnamed::inject::tree::entry;
use podnamed::inject::{Options, Watch, Wiring, inject, remove};

/// Text that YAML is apt to take for something else.
fn awkward_text() -> impl Strategy<Value = String> {
    let known = [
        "no",
        "0755",
        "12:30",
        "1e3",
        "",
        "~",
        "2001-01-01",
        "0x1F",
        "<<",
        "---",
        "a\n---\nb\n",
    ];
    prop_oneof![
        select(known.to_vec()).prop_map(String::from),
        "[ \t\n\r#:a1'\"\\\\|>{-]{0,8}",
        "[ \nab]{0,12}",
        "\\PC{0,6}",
    ]
}

/// A field that is absent, null, or one of `values`.
fn field(pointer: &'static str, values: Value) -> BoxedStrategy<Option<(&'static str, Value)>> {
    let values = values
        .as_array()
        .into_iter()
        .flatten()
        .cloned()
        .chain([Value::Null]);
    option::weighted(0.6, (Just(pointer), select(values.collect::<Vec<_>>()))).boxed()
}

fn template() -> impl Strategy<Value = Value> {
    let own_port = json!({"name": "net/ipv4/ip_unprivileged_port_start", "value": "53"});
    let other = json!({"name": "net.ipv4.tcp_syncookies", "value": "1"});
    let mount = json!({"name": "data", "mountPath": "/data"});
    let evictable = |volumes| json!({"annotations": {SAFE_TO_EVICT: volumes}});
    let fields = vec![
        field(
            "/metadata",
            json!([{}, {"annotations": {}}, {"annotations": null}, {"annotations": {"a": "b"}}, {"labels": {"a": "b"}},
                evictable("data"), evictable(""), evictable("podnamed,data")]),
        ),
        field(
            "/spec/securityContext",
            json!([{}, {"runAsUser": 0}, {"sysctls": []}, {"sysctls": [other]}, {"sysctls": [own_port, other]}]),
        ),
        field(
            "/spec/initContainers",
            json!([[], [{"name": "first"}], [{"name": "first", "volumeMounts": []}]]),
        ),
        field("/spec/containers/0/volumeMounts", json!([[], [mount]])),
        field(
            "/spec/volumes",
            json!([[], [{"name": "data", "emptyDir": {}}]]),
        ),
        field("/spec/automountServiceAccountToken", json!([true, false])),
        field(
            "/spec/dnsPolicy",
            json!(["ClusterFirst", "ClusterFirstWithHostNet"]),
        ),
        field(
            "/spec/dnsConfig",
            json!([{}, {"searches": ["own.test"]}, {"options": [{"name": "ndots", "value": "2"}]}]),
        ),
    ];
    (
        fields,
        any::<bool>(),
        vec((awkward_text(), awkward_text()), 0..4),
    )
        .prop_map(|(fields, alone, texts)| {
            let mut template = json!({"spec": {"containers": [{"name": "app"}]}});
            for (pointer, value) in fields.into_iter().flatten() {
                *entry(&mut template, pointer) = value;
            }
            if alone {
                template["spec"]["dnsPolicy"] = "None".into();
                template["spec"]["dnsConfig"]["nameservers"] = json!(["192.0.2.1"]);
            }
            for (key, value) in texts {
                template["spec"]["containers"][0]["args"] = json!([key, value]);
                template["spec"]["nodeSelector"][key] = value.into();
            }
            template
        })
}

fn workloads() -> impl Strategy<Value = Vec<Value>> {
    let kinds = select(vec![
        ("v1", "Pod", ""),
        ("apps/v1", "StatefulSet", "/spec/template"),
        ("batch/v1", "CronJob", "/spec/jobTemplate/spec/template"),
    ]);
    vec((kinds, template()), 1..3).prop_map(|workloads| {
        let build = |(index, ((version, kind, pointer), template))| {
            let mut object = Value::Null;
            *entry(&mut object, pointer) = template;
            (object["apiVersion"], object["kind"]) = (Value::from(version), Value::from(kind));
            object["metadata"]["name"] = format!("app-{index}").into();
            object["metadata"]["namespace"] = "shop".into();
            object
        };
        workloads.into_iter().enumerate().map(build).collect()
    })
}

fn manifest() -> impl Strategy<Value = String> {
    (workloads(), 0..4).prop_map(|(objects, form)| {
        let list = json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": objects});
        match form {
            0 => objects.iter().map(Value::to_string).collect(),
            1 => list.to_string(),
            2 => format!("# YAML in flow style\n{list}"),
            _ => objects
                .iter()
                .flat_map(|object| ["\n---\n".into(), object.to_string()])
                .collect(),
        }
    })
}

fn options() -> impl Strategy<Value = Options> {
    let abroad = Watch::Namespaces(vec!["shop".into(), "billing".into()]);
    let watches = select(vec![
        Watch::OwnNamespace,
        abroad,
        Watch::AllNamespaces,
        Watch::Nothing,
    ]);
    let search = vec(
        select(vec![String::from("own.test"), String::from("corp.test")]),
        0..2,
    );
    (
        select(vec![Wiring::DnsConfig, Wiring::Mount]),
        watches,
        search,
        any::<bool>(),
    )
        .prop_map(|(wiring, watch, search, fallback_nameserver)| Options {
            fallback_nameserver,
            watch,
            search,
            ..wired(wiring)
        })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(53),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn remove_undoes_inject(manifest in manifest(), options in options()) {
        let injected = inject(&manifest, &options).unwrap().manifest;
        prop_assert_ne!(objects(&injected), objects(&manifest));
        prop_assert_eq!(objects(&remove(&injected).unwrap().manifest), objects(&manifest));
    }

    #[test]
    fn twice_is_once(manifest in manifest(), options in options()) {
        let once = inject(&manifest, &options).unwrap().manifest;
        prop_assert_eq!(inject(&once, &options).unwrap().manifest, once);
    }

    #[test]
    fn a_second_pass_leaves_only_the_options_of_the_first(manifest in manifest(), first in options(), mut second in options()) {
        second.search.push("second.test".into());
        let twice = inject(&inject(&manifest, &first).unwrap().manifest, &second).unwrap().manifest;
        prop_assert_eq!(objects(&twice), objects(&inject(&manifest, &second).unwrap().manifest));
    }
}
