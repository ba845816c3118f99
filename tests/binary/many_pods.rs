//! `top`, `tap` and `doctor` with `--pods`.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use crate::doctor::helpers::own_ip;
use crate::support::*;

fn with_sidecars(names: &[&str]) -> Kubectl {
    let pods = names.iter().map(|it| live_pod(it, Some("podnamed:1")));
    Kubectl::with_pods(&Vec::from_iter(pods))
}

fn row(name: &str, questions: u64, failures: u64) -> Value {
    json!({"name": name, "questions": questions, "failures": failures, "search_misses": 0,
        "slowest_ms": 1.0, "total_ms": 1.0, "sources": {"cache": questions}})
}

fn summary(names: impl IntoIterator<Item = Value>) -> Value {
    json!({"names": Value::from_iter(names), "clients": []})
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn top_sums_by_name_and_says_who_asked() {
    let (upstream, kubectl) = (Upstream::giving("192.0.2.1"), with_sidecars(&["a", "b"]));
    let [a, b] = ["", "--block x.test"].map(|it| Server::forwarding_to(&upstream, it));
    kubectl.pod_has("a", &a);
    kubectl.pod_has("b", &b);
    for (server, name) in [(&a, "x"), (&a, "x"), (&a, "y"), (&b, "x")] {
        server.ask(&format!("{name}.test. A"));
    }
    let sum = parsed(&output(&mut kubectl.podnamed("top --pods all -o json")));
    let x = &sum["names"][0];
    assert_eq!(
        json!([x["name"], x["questions"], x["failures"]]),
        json!(["x.test", 3, 1])
    );
    let most = json!([{"pod": "b", "questions": 1, "failures": 1}, {"pod": "a", "questions": 2, "failures": 0}]);
    assert_eq!(x["asked_by"], json!({"pods": 2, "most": most}));
    let a = &sum["clients"][0];
    assert_eq!(json!([a["name"], a["questions"]]), json!(["a", 3]));
    let text = output(&mut kubectl.podnamed("top --pods all"));
    assert!(text.contains("ASKED BY      ANSWERED BY\n"), "{text}");
    assert!(text.contains(" ms  b and 1 more  "), "{text}");
}

#[test]
fn a_target_becomes_a_selector_and_kubectl_gets_the_context() {
    let kubectl = with_sidecars(&["a"]);
    kubectl.pod_prints("any", summary([]));
    let rules = json!([
        {"key": "tier", "operator": "NotIn", "values": ["x", "y"]},
        {"key": "old", "operator": "DoesNotExist"},
    ]);
    let selector = json!({"matchLabels": {"app": "web"}, "matchExpressions": rules});
    kubectl.put("deploy/web", &json!({"spec": {"selector": selector}}));
    kubectl.put("svc/web", &json!({"spec": {"selector": {"app": "web"}}}));
    kubectl.put("cronjob/web", &json!({"spec": {}}));
    kubectl.put("pod/a", &live_pod("a", Some("podnamed:1")));
    let flags = "--kubeconfig=file --context=prod --namespace=shop";
    for (target, get) in [
        (
            "deploy/web",
            "pods --selector=app=web,tier notin (x,y),!old",
        ),
        ("svc/web", "pods --selector=app=web"),
        ("example.com/app=web", "pods --selector=example.com/app=web"),
        ("all", "pods --selector="),
        ("pod/a", "-- pod/a"),
        ("a", "-- pod/a"),
    ] {
        let words = "top -n shop --context prod --kubeconfig file --pods";
        output(kubectl.podnamed(words).arg(target));
        let exec = "exec pod/a --container=podnamed -- /podnamed top --output=json";
        let expected = [
            format!("{flags} get --output=json {get}"),
            format!("{flags} {exec}"),
        ];
        assert!(
            kubectl.calls().ends_with(&expected),
            "{:#?}",
            kubectl.calls()
        );
    }
    for (words, mention) in [
        ("top --pods cronjob/web", "has no selector"),
        ("top --pods=", "`all`"),
        ("top -n shop", "--pods"),
        ("tap --max-pods 3", "--pods"),
        ("doctor --pods all --admin 127.0.0.1", "cannot be used with"),
    ] {
        assert_refused(&mut kubectl.podnamed(words), &[mention]);
    }
    let missing = outcome(podnamed("top --pods all").env("PATH", "/nonexistent"));
    assert!(missing.stderr.contains("cannot run kubectl"), "{missing:?}");
}

#[test]
fn pods_that_are_left_out_or_cannot_be_asked_are_named() {
    let mut pods = Vec::from_iter(
        ["a", "b", "c", "flood", "noise", "stuck"].map(|it| live_pod(it, Some("podnamed:1"))),
    );
    pods[5]["status"]["initContainerStatuses"][0]["state"] =
        json!({"waiting": {"reason": "ErrImagePull"}});
    pods.push(live_pod("plain", None));
    let kubectl = Kubectl::with_pods(&pods);
    kubectl.pod_prints("a", summary([row("x.test", 1, 0)]));
    for pod in ["b", "c"] {
        kubectl.pod_runs(
            pod,
            &format!("echo 'pods \"{pod}\" is forbidden' >&2; exit 1"),
        );
    }
    kubectl.pod_runs("flood", "exec yes");
    kubectl.pod_prints("noise", "[1, 2");
    let asked = outcome(&mut kubectl.podnamed("top --pods all -o json"));
    assert_eq!(
        asked.stderr,
        "Left out plain: no sidecar
Could not ask noise: its reply is not one that this version of podnamed knows
Could not ask b, c: pods is forbidden
Could not ask flood: the reply is over 2 MiB
Could not ask stuck: the sidecar is not running (ErrImagePull)
podnamed: could not ask 5 of the pods
"
    );
    let sum = parsed(&asked.stdout);
    assert_eq!(
        (asked.status, &sum["names"][0]["name"]),
        (1, &json!("x.test"))
    );
    assert_eq!(sum["left_out"][2]["pods"], json!(["b", "c"]));
}

#[test]
fn what_a_pod_prints_stays_short_text() {
    let hostile = format!("\x1b[2J\u{9b}\u{7f}\u{202e}\r\nforged{}", "é".repeat(3000));
    let line = json!({"time": hostile, "client": "::1", "name": hostile, "type": "A", "rcode": "NOERROR",
        "source": "cache", "duration_ms": 1, "search_miss": false, "answers": []});
    let check = json!({"check": "name", "status": "fail", "message": hostile, "fix": "\x1b[2J", &hostile: 1});
    let kubectl = with_sidecars(&["a", "b", "c"]);
    kubectl.pod_runs("c", r"printf '\033[2Jno\n' >&2; exit 1");
    for (command, reply) in [
        ("top", summary([row(&hostile, u64::MAX, 0)])),
        ("tap", line),
        (
            "doctor",
            json!({"ok": false, "checks": [check, 7], "lookups": [[]]}),
        ),
    ] {
        kubectl.pod_prints("any", reply);
        for format in ["text", "json"] {
            let asked =
                outcome(&mut kubectl.podnamed(&format!("{command} --pods all -o {format}")));
            assert!(
                asked.status == 1 && asked.stdout.contains("forged"),
                "{asked:?}"
            );
            let all = asked.stdout + &asked.stderr;
            let is_text = |c: char| c == '\n' || !c.is_control() && c != '\u{202e}';
            assert!(
                all.chars().all(is_text) && !all.contains("\nforged"),
                "{all:?}"
            );
            assert!(
                !all.contains(&"é".repeat(1024)) && all.contains("[2Jno"),
                "{all}"
            );
        }
    }
}

#[test]
fn a_thousand_pods_are_asked_side_by_side_and_make_a_short_report() {
    let names = Vec::from_iter((0..1000).map(|number| format!("web-{number:03}")));
    let kubectl = with_sidecars(&Vec::from_iter(names.iter().map(String::as_str)));
    let report = |status, message| {
        let check = json!({"check": "relay", "status": status, "message": message});
        json!({"ok": status == "ok", "checks": [check], "lookups": []})
    };
    kubectl.pod_prints("any", report("ok", "it answers"));
    // The first replies only once the next has been asked.
    let wait = r#"until grep -q web-001 "${0%/*}/calls"; do sleep 0.1; done"#;
    kubectl.pod_runs(
        "web-000",
        &format!("{wait}; echo '{}'; exit 1", report("fail", "it is down")),
    );
    let asked = outcome(&mut kubectl.podnamed("doctor --pods all"));
    assert_eq!(
        asked.stdout,
        "FAIL  relay        it is down
      pods:        1 of 1000: web-000
ok    relay        it answers
      pods:        999 of 1000: web-001, web-002, web-003, web-004, web-005 and 994 more

Pods that replied: 1000
"
    );
    assert_eq!(asked.stderr, "podnamed: a check failed in 1 of the pods\n");
}

#[test]
fn an_allow_list_has_the_names_of_all_pods_and_says_which_it_lacks() {
    let kubectl = with_sidecars(&["a", "b", "c"]);
    kubectl.pod_prints("a", summary([row("x.test", 1, 0)]));
    kubectl.pod_prints(
        "b",
        summary([row("y.test", 1, 0), row("z.test\"\naudit: true", 1, 0)]),
    );
    kubectl.pod_runs("c", "echo gone >&2; exit 1");
    let file = outcome(&mut kubectl.podnamed("top --pods all -o only")).stdout;
    assert!(file.starts_with("# Could not ask c: gone\n"), "{file}");
    let settings: Value = serde_saphyr::from_str(&file).unwrap();
    assert_eq!(settings, json!({"only": ["x.test", "y.test"]}));
}

#[test]
fn one_pod_cannot_fill_the_sum() {
    let kubectl = with_sidecars(&["a"]);
    kubectl.pod_prints(
        "a",
        summary((0..5000).map(|it| row(&format!("{it}.test"), 1, 0))),
    );
    let asked = outcome(&mut kubectl.podnamed("top --pods all"));
    assert!(
        asked.stderr.contains("20 of 4096 names") && asked.stderr.contains("904 names"),
        "{asked:?}"
    );
}

#[test]
fn doctor_shows_which_pods_get_another_answer() {
    let kubectl = with_sidecars(&["a", "b", "c"]);
    let upstream = Upstream::giving("192.0.2.1");
    let [usual, odd] = ["", "--host x.test=192.0.2.9"].map(|flags| {
        Server::forwarding_to(&upstream, &format!("--listen {}:1053 {flags}", own_ip()))
    });
    kubectl.pod_has("any", &usual);
    kubectl.pod_has("c", &odd);
    let text = outcome(&mut kubectl.podnamed("doctor --pods all x.test.")).stdout;
    for (address, pods) in [("192.0.2.1", "2 of 3: a, b"), ("192.0.2.9", "1 of 3: c")] {
        let block = format!(
            "x.test. A\n      podnamed:    {address}\n      cluster DNS: 192.0.2.1\n      pods:        {pods}\n"
        );
        assert!(text.contains(&block), "{text}");
    }
}

#[test]
fn tap_follows_some_pods_and_leaves_nothing_running_in_them() {
    let (upstream, kubectl) = (
        Upstream::giving("192.0.2.1"),
        with_sidecars(&["a", "b", "c"]),
    );
    let servers = ["a", "b"].map(|pod| {
        let server = Server::forwarding_to(&upstream, "");
        kubectl.pod_has(pod, &server);
        server
    });
    let mut command = kubectl.podnamed("tap --pods all --max-pods 2 --name x.test");
    let mut tap = Running::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()));
    let mut notes = BufReader::new(tap.stderr.take().unwrap()).lines();
    assert!(
        notes
            .next()
            .unwrap()
            .unwrap()
            .starts_with("Left out c: only 2 are followed")
    );
    let lines = BufReader::new(tap.stdout.take().unwrap()).lines();
    let reader = std::thread::spawn(|| {
        let mut pods = std::collections::BTreeSet::new();
        for line in lines.map(Result::unwrap) {
            assert!(line.contains("x.test"), "{line}");
            pods.insert(line.split(' ').next().unwrap().to_owned());
            if pods.len() == 2 {
                break;
            }
        }
        pods
    });
    eventually(true, || {
        for (server, name) in servers.iter().flat_map(|it| [(it, "y"), (it, "x")]) {
            server.ask(&format!("{name}.test. A"));
        }
        reader.is_finished()
    });
    assert_eq!(Vec::from_iter(reader.join().unwrap()), ["a", "b"]);
    let call = kubectl.calls().pop().unwrap();
    assert!(
        call.contains("--stdin") && call.contains("--until-input-ends"),
        "{call}"
    );
    output(&mut podnamed(&format!(
        "tap --until-input-ends --admin {}",
        servers[0].admin
    )));
}

#[test]
fn under_the_names_of_a_plugin_it_serves_kubectl() {
    use std::os::unix::process::CommandExt;
    let help = output(podnamed("status --help").arg0("/bin/kubectl-podnamed"));
    assert!(help.contains("Usage: kubectl podnamed status"), "{help}");
    for (words, begun, choices) in [
        ("", "t", "top\ntap\n:4\n"),
        ("top", "--po", "--pods\n:4\n"),
        ("status -o", "", "text\njson\n:4\n"),
        ("status --kubeconfig", "", ":0\n"),
    ] {
        let mut command = podnamed(words);
        assert_eq!(
            output(command.arg0("kubectl_complete-podnamed").arg(begun)),
            choices
        );
    }
}

#[test]
fn the_krew_manifest_names_each_archive_and_its_checksum() {
    let folder = Folder::new();
    folder.write("podnamed-1.2.3-linux-amd64.tar.gz", "");
    folder.write("podnamed-1.2.3-linux-arm64.tar.gz", "abc");
    let mut render = Command::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/manifests/krew/render"
    ));
    let text = output(
        render
            .args(["https://example.test/p", "1.2.3"])
            .current_dir(folder.path("")),
    );
    assert!(!text.contains('@'), "{text}");
    let manifest: Value = serde_saphyr::from_str(&text).unwrap();
    for (index, arch, start) in [(0, "amd64", "e3b0c442"), (1, "arm64", "ba7816bf")] {
        let platform = &manifest["spec"]["platforms"][index];
        let uri = format!(
            "https://example.test/p/releases/download/v1.2.3/podnamed-1.2.3-linux-{arch}.tar.gz"
        );
        assert_eq!(platform["uri"], uri);
        assert!(platform["sha256"].as_str().unwrap().starts_with(start));
    }
}
