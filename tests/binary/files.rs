//! Files as people save them.

use crate::support::*;

fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(unit).collect()
}

fn as_saved(text: &str) -> Vec<Vec<u8>> {
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        text.replace('\n', "\r\n").into(),
        text.replace('\n', "\r").into(),
        text.replace('\n', "  \n").into(),
        text.trim_end().into(),
        utf16(&windows, u16::to_le_bytes),
        utf16(&windows, u16::to_be_bytes),
        windows.into(),
    ]
}

/// Every form gives what the first does.
#[track_caller]
fn assert_alike(command: &str, forms: impl IntoIterator<Item = Vec<u8>>, expected_line: &str) {
    let folder = Folder::new();
    let mut results = forms.into_iter().map(|form| {
        output(&mut podnamed(&format!(
            "{command} {}",
            folder.write("file", form)
        )))
    });
    let first = results.next().unwrap();
    assert!(first.contains(expected_line), "{first}");
    for (index, result) in results.enumerate() {
        assert_eq!(result, first, "form {}", index + 1);
    }
}

#[test]
fn settings_in_every_ordinary_form() {
    let text = "demo: true\nnamespace: [no, 007]\nupstream: 127.0.0.1:1\nroute: [corp=10.0.0.1, corp=10.0.0.2]\n";
    let others = [
        "---\n---\ndemo: true\nnamespace:\n- 'no'\n- '007'\n---\nupstream: [127.0.0.1:1]\nroute:\n  corp: [10.0.0.1, 10.0.0.2]\n...\n",
        r#"{"demo": true, "namespace": "no,007", "upstream": "127.0.0.1:1", "route": [{"corp": "10.0.0.1"}, "corp=10.0.0.2"]}"#,
    ];
    assert_alike(
        "check --config",
        as_saved(text).into_iter().chain(others.map(Vec::from)),
        "namespace: no, 007 ",
    );
}

#[test]
fn hosts_in_every_ordinary_form() {
    let other = b"\n\t10.0.0.1\tDB.corp.\tdb#ours\n10.0.0.1 db\nfe80::1%lo0 localhost".to_vec();
    let forms = as_saved("10.0.0.1 db.corp db\nfe80::1 localhost\n")
        .into_iter()
        .chain([other]);
    assert_alike(
        "records --no-watch --hosts-file",
        forms,
        "db. 5 IN A 10.0.0.1",
    );
}

#[test]
fn objects_in_every_ordinary_form() {
    let text = std::fs::read_to_string(OBJECTS).unwrap();
    let list: Value = serde_saphyr::from_str(&text).unwrap();
    let items = list["items"].as_array().unwrap();
    let strangers = [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}, "items": 7}),
        json!({"apiVersion": "serving.knative.dev/v1", "kind": "Service", "metadata": {"name": "web"}, "spec": []}),
    ];
    let all = || strangers.iter().chain(items.iter().rev());
    let typed = |kind: &str| {
        let mut items: Vec<_> = items
            .iter()
            .filter(|item| item["kind"] == kind)
            .cloned()
            .collect();
        items
            .iter_mut()
            .for_each(|item| _ = item.as_object_mut().unwrap().remove("kind"));
        json!({"kind": format!("{kind}List"), "items": items})
    };
    let others = [
        serde_json::to_string_pretty(&list).unwrap(),
        list["items"].to_string(),
        all().map(|item| format!("{item}\n")).collect(),
        all().map(|item| format!("{item}\n---\n")).collect(),
        all()
            .map(|item| {
                format!(
                    "---\n# empty\n---\n{}",
                    serde_saphyr::to_string(item).unwrap()
                )
            })
            .collect(),
        format!("{}{}", typed("Service"), typed("EndpointSlice")),
    ];
    let forms = as_saved(&text).into_iter().chain(others.map(Vec::from));
    assert_alike(
        "records --objects",
        forms,
        "db-0.db.shop.svc.cluster.local. 5 IN A 10.1.1.10",
    );
}

#[test]
fn broken_files_are_refused_with_the_place() {
    let folder = Folder::new();
    let refused = |option: &str, content: &[u8], mentions: &[&str]| {
        assert_refused(
            &mut podnamed(&format!(
                "records {option} {}",
                folder.write("file", content)
            )),
            mentions,
        );
    };
    let objects = std::fs::read(OBJECTS).unwrap();
    let cut = objects
        .windows(11)
        .rposition(|window| window == b"\nkind: List")
        .unwrap();
    refused("--objects", &objects[..cut], &["no `kind`", "cut short"]);
    refused("--objects", b"", &["empty"]);
    let no_marker = b"kind: Service\nkind: EndpointSlice\n";
    refused("--objects", no_marker, &["duplicate field `kind`"]);
    refused("--objects", b"kind: A\n---\nkind: a: b", &["line 3"]);
    refused("--objects", b"kind: service", &["did you mean Service"]);
    refused(
        "--objects",
        b"kind: EndpointSlices",
        &["did you mean EndpointSlice"],
    );
    refused(
        "--objects",
        b"kind: EndpointSlice\nmetadata: {name: a, namespace: Shop}",
        &["its namespace"],
    );
    refused(
        "--objects",
        b"NAME TYPE CLUSTER-IP\nweb ClusterIP None\n",
        &["not a Kubernetes object"],
    );
    refused(
        "--objects",
        b"kind: Service\nmetadata: {name: web}\nspec: {}\n",
        &["Service default/web", "clusterIP"],
    );
    refused(
        "--objects",
        b"{\"kind\": \"List\",\n\"items\": [",
        &["JSON", "line 2"],
    );
    refused(
        "--objects",
        b"kind: List\nitems: caf\xe9\n",
        &["line 2", "UTF-8"],
    );
    refused("--config", b"state-dir: /caf\xe9", &["state-dir", "UTF-8"]);
    refused(
        "--no-watch --hosts-file",
        b"\n10.0.0.1 caf\xe9",
        &["line 2", "UTF-8"],
    );
    refused(
        "--no-watch --zone-file",
        b"a.test. 5 SOA a a 1 1 1 1 1\n TXT caf\xe9",
        &["line 2", "UTF-8"],
    );
    let without_mark = utf16("demo: true", u16::to_le_bytes);
    refused("--config", &without_mark, &["save the file as UTF-8"]);
    refused("--objects", b"\x1f\x8b\x08\x00\x00", &["UTF-8"]);
    refused(
        "--no-watch --hosts-file",
        b"10.0.0.1 a\ndb.corp 10.0.0.2\n",
        &["line 2", "an IP address, then its names"],
    );
}

#[test]
fn files_past_a_limit_are_refused() {
    let folder = Folder::new();
    let mut aliases = String::from("a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
    for level in 1..12 {
        aliases += &format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{}, ", level - 1).repeat(9)
        );
    }
    let deep = format!("a: {}{}", "[".repeat(100), "]".repeat(100));
    for option in ["--objects", "--config"] {
        for text in [&aliases, &deep] {
            assert_refused(
                &mut podnamed(&format!("records {option} {}", folder.write("file", text))),
                &["may nest 64 levels"],
            );
        }
    }
    let many = folder.write("file", format!(r#"{{"block": {:?}}}"#, vec![0; 100_000]));
    assert_refused(
        &mut podnamed(&format!("check --config {many}")),
        &["100000 values"],
    );
    let deep_json = folder.write("file", "[".repeat(100_000) + &"]".repeat(100_000));
    assert_refused(
        &mut podnamed(&format!("records --objects {deep_json}")),
        &["nest"],
    );
    for (option, limit) in [
        ("--objects", "64 MiB"),
        ("--config", "1 MiB"),
        ("--no-watch --hosts-file", "1 MiB"),
    ] {
        assert_refused(
            &mut podnamed(&format!("records {option} /dev/zero")),
            &[limit],
        );
    }
}

#[test]
fn an_objects_file_reloads_and_a_broken_or_empty_one_keeps_what_was_there() {
    let (server, folder) = Server::serving(
        &[headless("web"), slice("web", &["10.1.0.1"])],
        &Upstream::giving("192.0.2.1"),
        "",
    );
    assert_eq!(server.ask("web.shop~ A"), "10.1.0.1");
    folder.write(
        "objects",
        list_of(&[headless("web"), slice("web", &["10.1.0.2"])]),
    );
    eventually("10.1.0.2", || server.ask("web.shop~ A"));
    for (complaints, text) in (1..).zip(["{\"kind\": \"List\", \"items\": [", ""]) {
        folder.write("objects", text);
        eventually(complaints, || server.lines("cannot reload").len());
        assert_eq!(server.ask("web.shop~ A"), "10.1.0.2");
    }
    folder.write("objects", list_of(&[]));
    eventually("192.0.2.1", || server.ask("web.shop~ A"));
}

#[test]
fn objects_have_the_values_that_kubectl_gives_them() {
    let text = "base: &base {clusterIP: 10.0.0.2}
kind: Service
metadata: {name: no, namespace: 007, labels: {commit: 8361e942}}
spec:
  <<: *base
  clusterIP: 10.0.0.1
  ports: [{name: a, port: 0x1F}, {name: b, port: 010}, {name: c, port: 10.0}]";
    let folder = Folder::new();
    let records = output(&mut podnamed(&format!(
        "records --objects {}",
        folder.write("file", text)
    )));
    for words in [
        "no.007.svc.cluster.local. 5 IN A 10.0.0.1",
        " 31 no.",
        " 8 no.",
        " 10 no.",
    ] {
        assert!(records.contains(words), "{words} is not in: {records}");
    }
}

#[test]
fn a_number_may_have_any_form_that_yaml_has() {
    let folder = Folder::new();
    #[rustfmt::skip]
    let cases = [
        ("ttl: 0x1F", "31"), ("ttl: 0o17", "15"), ("ttl: 0b11", "3"), ("ttl: 1_000", "1000"),
        ("ttl: +0x1_0", "16"), ("ttl: -0", "0"), ("cache-size: 0x100000", "1048576"),
        ("max-stale: +0", "0"), ("authoritative: +1", "1"), ("namespace: True", "true"),
        // A leading zero does not make it octal.
        ("ttl: 010", "010"), ("max-endpoints: 0_10", "0_10"),
    ];
    for (line, value) in cases {
        let file = folder.write("file", format!("demo: true\nupstream: 127.0.0.1:1\n{line}"));
        let shown = output(&mut podnamed(&format!("check --config {file}")));
        let (key, _) = line.split_once(':').unwrap();
        assert!(
            shown.contains(&format!("{key}: {value} ")),
            "{line}: {shown}"
        );
    }
}

#[test]
fn a_setting_keeps_its_spelling() {
    let folder = Folder::new();
    let text = "demo: True\nupstream: 127.0.0.1:1\nmax-endpoints: 50_000\nnamespace: [0x10, 1e3, 8361e942, on]";
    let file = folder.write("file", text);
    let shown = output(&mut podnamed(&format!("check --config {file}")));
    for line in [
        "namespace: 0x10, 1e3, 8361e942, on ",
        "max-endpoints: 50000 ",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
}

#[test]
fn a_message_does_not_quote_all_of_a_long_value() {
    let (folder, long) = (Folder::new(), "a".repeat(50_000));
    for (command, text) in [
        ("check --config", format!("ttl: {long}")),
        ("check --config", format!(r#"{{"{long}": 1}}"#)),
        ("records --objects", format!("kind: {long}!")),
        (
            "inject",
            format!("apiVersion: v1\nkind: Pod\nmetadata: {{name: {long}}}"),
        ),
    ] {
        let file = folder.write("file", text);
        let Outcome { status, stderr, .. } = outcome(&mut podnamed(&format!("{command} {file}")));
        assert!(status == 2 && stderr.len() < 2000, "{stderr}");
    }
}

#[test]
fn a_comment_may_be_in_another_encoding() {
    let folder = Folder::new();
    for (flag, text) in [
        (
            "--config",
            &b"# caf\xe9\nhost: a.test=10.0.0.1 # \x96\n"[..],
        ),
        ("--hosts-file", b"10.0.0.1 a.test # caf\xe9\n"),
        (
            "--zone-file",
            b"a.test. 5 SOA a a 1 1 1 1 1 ; caf\xe9\n A 10.0.0.1\n",
        ),
    ] {
        let file = folder.write("file", text);
        let records = output(&mut podnamed(&format!("records --no-watch {flag} {file}")));
        assert!(records.contains("a.test. 5 IN A 10.0.0.1"), "{records}");
    }
}
