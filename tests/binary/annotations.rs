//! A pod's annotations as settings.

use crate::support::*;

#[test]
fn an_annotation_comes_after_a_flag_and_before_a_variable() {
    let folder = Folder::new();
    let file = folder.write(
        "annotations",
        r#"kubernetes.io/config.source="api"
note="a \"podnamed/ttl\"\tin \u00e9 \x01 another's\\"
podnamed/cpu-limit="1"
podnamed/host="a.test=192.0.2.1\nb.test=192.0.2.2, c.test=192.0.2.3\n"
podnamed/inject="true"
podnamed/max-stale="2h"
podnamed/ttl="30""#,
    );
    let mut check = podnamed(&format!(
        "check --demo --upstream 127.0.0.1:1 --max-stale 3h --annotations {file}"
    ));
    let Outcome {
        status,
        stdout: shown,
        stderr: log,
    } = outcome(check.env("PODNAMED_TTL", "9"));
    assert_eq!((status, &*log), (0, ""));
    let shown = Vec::from_iter(shown.split_whitespace()).join(" ");
    for line in [
        "ttl: 30 # the annotation podnamed/ttl",
        "max-stale: 3h # the flag",
        "host: a.test=192.0.2.1, b.test=192.0.2.2, c.test=192.0.2.3 #",
    ] {
        assert!(shown.contains(line), "{line} is not in: {shown}");
    }
}

#[test]
fn a_wrong_annotation_costs_only_itself() {
    let (folder, upstream) = (Folder::new(), Upstream::giving("192.0.2.9"));
    let wrong = [
        (r#"podnamed/ttl="soon""#, "podnamed/ttl"),
        (r#"podnamed/upstream="""#, "it is empty"),
        (r#"podnamed/hots="a.test=192.0.2.2""#, "podnamed/host?"),
        (r#"podnamed/listen="127.0.0.2:0""#, "not allowed"),
        (r#"podnamed/state-dir="/""#, "names a file"),
        (r#"podnamed/namespace="shop""#, "cannot be combined"),
        (r#"podnamed/drain=1s"#, "line 7"),
    ];
    let lines = wrong.map(|(line, _)| line).join("\n");
    let file = folder.write(
        "annotations",
        lines + "\npodnamed/host=\"a.test=192.0.2.1\"",
    );
    let mut command = podnamed(&format!("serve --no-watch --annotations {file}"));
    let server =
        Server::from_command(command.env("PODNAMED_UPSTREAM", upstream.address.to_string()));
    assert!(server.ask("a.test. A").contains("192.0.2.1"));
    assert!(server.ask("b.test. A").contains("192.0.2.9"));
    assert_eq!(server.metric("ignored_annotations"), 7.0);
    let log = json!(server.lines("ignoring an annotation")).to_string();
    for (_, words) in wrong {
        assert!(log.contains(words), "{words} is not in: {log}");
    }
}

#[test]
fn two_annotations_that_are_right_together_survive_a_wrong_third() {
    let folder = Folder::new();
    let text = "podnamed/authoritative=\"false\"\npodnamed/service=\"web\"\npodnamed/ttl=\"x\"\n\
                podnamed/all-namespaces=\"true\"";
    let file = folder.write("annotations", text);
    let mut check = podnamed(&format!(
        "check --demo --upstream 127.0.0.1:1 --annotations {file}"
    ));
    let shown = output(check.env("PODNAMED_AUTHORITATIVE", "true"));
    assert_eq!(shown.matches("# the annotation").count(), 3, "{shown}");
}

#[test]
fn annotations_reload_and_may_all_go() {
    let (folder, upstream) = (Folder::new(), Upstream::giving("192.0.2.9"));
    let file = folder.write("annotations", r#"podnamed/host="a.test=192.0.2.1""#);
    let server = Server::forwarding_to(&upstream, &format!("--annotations {file}"));
    let becomes = |address| eventually(true, || server.ask("a.test. A").contains(address));
    becomes("192.0.2.1");
    folder.write(
        "annotations",
        "podnamed/host=\"a.test=192.0.2.2\"\npodnamed/route=\"x\"\npodnamed/drain=\"1s\"",
    );
    becomes("192.0.2.2");
    eventually(1.0, || server.metric("ignored_annotations"));
    assert_eq!(server.logged("next start")["setting"], "drain");
    server.logged("ignoring an annotation");
    folder.write("annotations", "");
    becomes("192.0.2.9");
    eventually(0.0, || server.metric("ignored_annotations"));
}

#[test]
fn a_setting_for_records_gets_a_warning_where_nothing_is_watched() {
    let check = "check --no-watch --upstream 127.0.0.1:1 --endpoint-names";
    assert!(
        outcome(&mut podnamed(&format!("{check} pod")))
            .stderr
            .contains("no effect")
    );
    assert_eq!(outcome(&mut podnamed(&format!("{check} ip"))).stderr, "");
}
