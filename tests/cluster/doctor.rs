//! Each cause that `podnamed doctor` finds in a cluster, set up for real.

use serde_json::Value;

use crate::harness::*;
use crate::inject::{inject, pod_spec};

/// Each as `status:cause`.
fn findings(report: &Value) -> String {
    let checks = report["checks"].as_array().unwrap().iter();
    let findings = checks.filter_map(|check| {
        let (status, cause) = (check["status"].as_str()?, check["cause"].as_str()?);
        Some(format!("{status}:{cause}"))
    });
    findings.collect::<Vec<_>>().join(" ")
}

/// Waits until doctor's findings are `expected`, and gives the report.
#[track_caller]
fn diagnose(pod: &Pod, name: &str, expected: &str) -> Value {
    eventually(&format!("doctor says {expected:?} about {name:?}"), || {
        let output = pod
            .exec("podnamed", "/podnamed doctor --output json")
            .args(name)
            .output();
        let report: Value =
            serde_json::from_str(&output.stdout).map_err(|_| format!("{output:?}"))?;
        ensure(findings(&report) == expected, &output.stdout)?;
        assert_eq!(
            output.status,
            i32::from(expected.contains("fail:")),
            "{output:?}"
        );
        Ok(report)
    })
}

fn service(name: &str, spec: &str) -> String {
    format!("---\napiVersion: v1\nkind: Service\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

/// A headless Service with hand-made endpoints.
fn crowd(size: usize) -> String {
    let endpoints: String = (1..=size)
        .map(|host| format!("{{addresses: [192.0.2.{host}]}},"))
        .collect();
    let slice = format!(
        "---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {{name: crowd, labels: {{kubernetes.io/service-name: crowd}}}}
addressType: IPv4
endpoints: [{endpoints}]\n"
    );
    service("crowd", "clusterIP: None") + &slice
}

fn pod(name: &str, more: &str) -> String {
    let spec = pod_spec("sleep 3600", more);
    format!(
        "---\napiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, labels: {{app: {name}}}}}\nspec: {spec}\n"
    )
}

/// A pod whose sidecar was written by hand, with its settings as arguments.
fn by_hand(name: &str, arguments: &str, more: &str) -> String {
    let sidecar = format!(
        "initContainers: [{{name: podnamed, image: 'podnamed:{}', restartPolicy: Always, args: [serve, {arguments}], \
         securityContext: {{allowPrivilegeEscalation: false, capabilities: {{drop: [ALL]}}}}}}], {more}",
        env!("CARGO_PKG_VERSION")
    );
    let sysctl = "sysctls: [{name: net.ipv4.ip_unprivileged_port_start, value: '0'}], runAsNonRoot";
    pod(name, &sidecar).replace("runAsNonRoot", sysctl)
}

#[test]
fn the_reason_why_a_name_does_not_resolve_is_named() {
    let (ns, other) = (Namespace::new("doctor"), Namespace::new("elsewhere"));
    other.apply(&service("ledger", "ports: [{port: 80}]"));
    let headless = "clusterIP: None, selector: {app: web}";
    ns.apply(
        &[
            service("web", &format!("{headless}, ports: [{{name: http, port: 80}}, {{name: lost, port: 81, targetPort: none}}]")),
            service("unnamed", &format!("{headless}, ports: [{{port: 80}}]")),
            service("virtual", "selector: {app: web}, ports: [{name: http, port: 80}]"),
            service("lonely", "clusterIP: None, selector: {app: wbe}"),
            service("slow", "clusterIP: None, selector: {app: starting}"),
            service("alias", "type: ExternalName, externalName: nowhere.test"),
            crowd(20),
            pod("starting", "readinessGates: [{conditionType: example.test/never}]"),
            inject(&format!("--namespace {ns}"), &pod("web", "hostAliases: [{ip: 192.0.2.9, hostnames: [legacy]}]")),
        ]
        .concat(),
    );
    let web = &ns.ready_pods("app=web", 1)[0];

    let report = diagnose(web, "web.web", "");
    let lookup = &report["lookups"][0];
    assert_eq!(lookup["name"], ns.fqdn("web.web") + ".");
    assert_eq!(lookup["podnamed"]["records"][0], web.ip);
    assert_eq!(lookup["cluster_dns"]["status"], "NXDOMAIN");

    for (name, findings, words) in [
        ("api.example.test", "", "192.0.2.1"),
        ("wbe", "fail:no-such-service", "the nearest is web"),
        (
            "web-677c64fb66-jlvpc",
            "fail:no-such-service",
            "web-677c64fb66-jlvpc.web if",
        ),
        (
            "web.svc.cluster.local",
            "fail:no-such-name",
            "SERVICE.NAMESPACE.svc",
        ),
        (
            "web.shop.cluster.local",
            "fail:no-such-name",
            "SERVICE.NAMESPACE.svc",
        ),
        (
            "unnamed",
            "note:dashed-targets note:unready-dropped",
            "--endpoint-names pod",
        ),
        ("same.node.web", "", "same.node.web resolves"),
        (
            "zone-c.pin._zone.web",
            "fail:no-pod-in-zone",
            "ready pods in zone-",
        ),
        ("legacy", "", "/etc/hosts"),
        ("virtual", "note:not-headless", "clusterIP: None"),
        ("_http._tcp.virtual", "warn:not-headless", "clusterIP: None"),
        ("lonely", "fail:no-pod-selected", "-l app=wbe"),
        ("webb.web", "fail:no-such-pod", "the nearest is web"),
        ("slow", "fail:pod-not-ready", "publishNotReadyAddresses"),
        ("starting.slow", "fail:pod-not-ready", "--unready-names"),
        ("_http._tcp.unnamed", "fail:port-unnamed", "name: http"),
        ("_http._udp.web", "fail:no-such-port", "_http._tcp"),
        ("_lost._tcp.web", "fail:no-target-port", "targetPort"),
        ("alias", "fail:dangling-alias", "nowhere.test"),
        ("web.alias", "fail:not-headless", "ExternalName"),
        (
            &format!("ledger.{other}"),
            "note:namespace-not-watched",
            &format!("--namespace {other}"),
        ),
        (
            &format!("some-pod.ledger.{other}"),
            "fail:namespace-not-watched",
            &format!("--namespace {other}"),
        ),
        (
            &format!("ledgger.{other}"),
            "fail:no-such-service",
            "it has ledger",
        ),
        (
            &format!("ledgr.{other}"),
            "fail:no-such-service",
            "it has ledger",
        ),
        ("www.nowhere.test", "fail:no-such-name", "--route"),
        ("crowd", "warn:srv-outgrown-udp", "HAProxy"),
    ] {
        let report = diagnose(web, name, findings).to_string();
        assert!(report.contains(words), "{report}");
    }
}

#[test]
fn the_faults_of_a_hand_written_sidecar_are_named_and_its_fix_for_the_role_works() {
    let ns = Namespace::new("by-hand");
    let appended = "dnsConfig: {nameservers: [127.0.0.1]}";
    let elsewhere = "dnsPolicy: None, dnsConfig: {nameservers: [127.0.0.1], searches: [default.svc.cluster.local]}";
    ns.apply(
        &[
            crowd(3),
            service("other", "clusterIP: None"),
            by_hand("appended", "--service=crowd, --max-endpoints=2", appended),
            by_hand(
                "unwired",
                "--no-watch, '--route=corp.test=127.0.0.1:5353'",
                "automountServiceAccountToken: false",
            ),
            by_hand("for-others", "--no-watch, --listen=127.0.0.153", ""),
            by_hand(
                "misled",
                &format!("--upstream={CLUSTER_DNS}, --no-watch"),
                elsewhere,
            ),
        ]
        .concat(),
    );
    let ready = |name| ns.ready_pods(&format!("app={name}"), 1).remove(0);

    let appended = ready("appended");
    let report = diagnose(
        &appended,
        "crowd",
        "fail:second-nameserver fail:forbidden fail:watch-down",
    );
    assert!(report.to_string().contains("the last error: "), "{report}");
    let checks = report["checks"].as_array().unwrap();
    let fix = checks
        .iter()
        .find(|check| check["cause"] == "forbidden")
        .unwrap()["fix"]
        .as_str()
        .unwrap();
    diagnose(
        &appended,
        "other",
        "fail:second-nameserver fail:forbidden fail:watch-down fail:unknown",
    );
    ns.apply(fix.split_once('\n').unwrap().1);

    diagnose(
        &ready("unwired"),
        &ns.fqdn("other"),
        "fail:not-wired fail:upstream-silent fail:no-watch",
    );
    diagnose(&ready("for-others"), "", "note:not-wired");
    diagnose(&ready("misled"), "", "warn:search-list");
    diagnose(
        &appended,
        "other",
        "fail:second-nameserver warn:max-endpoints fail:service-not-held",
    );
}

/// The wiring that `inject` would give.
fn wired(ns: &Namespace) -> String {
    format!(
        "dnsPolicy: None, dnsConfig: {{nameservers: [127.0.0.1], searches: [{ns}.svc.cluster.local]}}"
    )
}

#[test]
fn wrong_listeners_upstreams_and_routes_are_named() {
    let ns = Namespace::new("astray");
    let start = |name, arguments: &str, more: &str| {
        ns.apply(&by_hand(name, &format!("--no-watch, {arguments}"), more));
        ns.ready_pods(&format!("app={name}"), 1).remove(0)
    };
    let aloof = start("aloof", "'--listen=0.0.0.0:1053', --allow=192.0.2.0/24", "");
    diagnose(&aloof, "", "warn:not-port-53 fail:not-allowed");

    let host = "--host=db.corp.test=192.0.2.7, --cluster-domain=other.local";
    let knowing = start("knowing", &format!("--listen=0.0.0.0, {host}"), "");
    diagnose(&knowing, "", "note:not-wired warn:not-cluster-dns");

    let routes = format!(
        "--upstream={}, --route=corp.test={CLUSTER_DNS}, '--route=shut.test={}:1053'",
        knowing.ip, aloof.ip
    );
    let astray = start("astray", &routes, &wired(&ns));
    for (name, cause) in [
        ("db.corp.test.", "disagreement"),
        ("db.shut.test.", "upstream-failing"),
    ] {
        diagnose(
            &astray,
            name,
            &format!("fail:upstream-failing fail:{cause}"),
        );
    }
}

#[test]
fn records_that_a_role_without_watch_leaves_behind_are_named() {
    let ns = Namespace::new("behind");
    ns.apply(&crowd(20));
    ns.publish("web", &["192.0.2.101"]);
    ns.kubectl("create role list --verb=list --resource=services,endpointslices")
        .run();
    ns.kubectl("create rolebinding list --role=list --serviceaccount")
        .arg(format!("{ns}:default"))
        .run();
    let arguments = format!("--upstream={CLUSTER_DNS}, --oversize-srv, --sync-timeout=never");
    ns.apply(&by_hand("behind", &arguments, &wired(&ns)));
    let behind = &ns.ready_pods("app=behind", 1)[0];

    let down = "fail:forbidden fail:watch-down";
    diagnose(behind, "crowd", &format!("{down} warn:srv-oversize"));
    ns.publish("web", &["192.0.2.101", "192.0.2.102"]);
    let name = ns.fqdn("pod-1.web") + ".";
    diagnose(behind, &name, &format!("{down} fail:out-of-date"));
}

#[test]
fn a_pod_with_the_wiring_but_no_server_is_named() {
    let ns = Namespace::new("serverless");
    let arguments = "doctor, web, --output=json, --write-resolv-conf=/podnamed-state/resolv.conf";
    let more = format!(
        "automountServiceAccountToken: false, restartPolicy: Never, {}",
        wired(&ns)
    );
    let manifest = by_hand("alone", "", &more).replace(
        "restartPolicy: Always, args: [serve, ]",
        &format!("args: [{arguments}]"),
    );
    ns.apply(&manifest);
    let report = eventually("doctor has ended", || {
        let log = ns.kubectl("logs alone -c podnamed").try_run()?;
        // Its last word, on standard error, may come anywhere in the log.
        let json = log.lines().filter(|line| line.starts_with([' ', '{', '}']));
        serde_json::from_str(&String::from_iter(json)).map_err(|_| log.clone())
    });
    assert_eq!(
        findings(&report),
        "warn:own-settings fail:no-resolv-conf fail:not-listening fail:no-upstream fail:no-api-server fail:no-admin fail:no-reply"
    );
}

#[test]
fn the_control_socket_answers_its_own_user_and_root_and_no_other() {
    // The build's folder may be closed to other users.
    let folder = tempfile::tempdir().unwrap();
    let binary = folder.path().join("podnamed");
    Cmd::new("chmod").arg("755").arg(folder.path()).run();
    let built = std::env::var("LAB_BINARY").unwrap();
    Cmd::new("install").arg(built).arg(&binary).run();
    let as_user = |user: u32, words: &str| {
        let setpriv = format!("-i setpriv --reuid {user} --regid {user} --clear-groups");
        Cmd::new("env").args(&setpriv).arg(&binary).args(words)
    };
    let ip = unused_loopback_address();
    let options =
        format!("--listen {ip}:1053 --admin {ip}:9153 --no-watch --upstream {CLUSTER_DNS}");
    let _server = as_user(4001, &format!("serve {options}")).spawn();
    eventually("it answers", || {
        dig(&format!("@{ip} -p 1053 secret.example.test"))
    });

    let top = format!("top --admin {ip}:9153");
    for user in [4001, 0] {
        let names = eventually("top is answered", || as_user(user, &top).try_run());
        assert!(names.contains("secret.example.test"), "{names}");
    }
    let report = as_user(0, &format!("doctor --output json --listen {ip}:1053")).json();
    assert_eq!(findings(&report), "warn:not-port-53");
    for command in [top, format!("tap --admin {ip}:9153")] {
        let output = as_user(4002, &command).output();
        assert_eq!((output.status, &*output.stdout), (1, ""));
        assert!(
            output.stderr.contains("only answers user 4001 and root"),
            "{output:?}"
        );
    }
    let report = as_user(4002, &format!("doctor --output json {options}")).json();
    assert_eq!(findings(&report), "warn:own-settings warn:not-port-53");
    assert!(
        report.to_string().contains("only answers user 4001"),
        "{report}"
    );
}
