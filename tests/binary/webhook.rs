//! `podnamed webhook`, called as the API server calls it. The cluster tests hold it to a real one.

use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use data_encoding::BASE64;
use hickory_resolver::net::tls::default_provider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::support::*;

/// Two self-signed certificates for webhook.test, with their keys.
fn fixture(file: &str) -> Vec<u8> {
    fs::read(format!(
        "{}/tests/data/webhook/{file}",
        env!("CARGO_MANIFEST_DIR")
    ))
    .unwrap()
}

fn command(folder: &Folder, options: &str) -> Command {
    let [chain, key] = ["tls.crt", "tls.key"].map(|file| folder.path(file));
    podnamed(&format!(
        "webhook --bind 127.0.0.1:0 --admin 127.0.0.1:0 --tls-cert {chain} --tls-key {key} {options}"
    ))
}

struct Webhook {
    server: Server,
    folder: Folder,
}

type Connection = StreamOwned<ClientConnection, TcpStream>;

/// The status and the body of the next response.
fn response(connection: &mut Connection) -> io::Result<(u16, String)> {
    let mut reader = BufReader::new(connection);
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head
        .lines()
        .find_map(|it| it.strip_prefix("content-length: "));
    let mut body = vec![0; length.unwrap().parse().unwrap()];
    reader.read_exact(&mut body)?;
    Ok((
        head[9..12].parse().unwrap(),
        String::from_utf8(body).unwrap(),
    ))
}

fn send(connection: &mut Connection, request: &str, body: &[u8]) -> io::Result<()> {
    let length = body.len();
    let head =
        format!("{request} HTTP/1.1\r\nHost: webhook.test\r\nContent-Length: {length}\r\n\r\n");
    connection.write_all(&[head.as_bytes(), body].concat())?;
    connection.flush()
}

fn review_of(namespace: &str, pod: &Value) -> Vec<u8> {
    let request = json!({"uid": "7", "operation": "CREATE", "namespace": namespace, "object": pod});
    let review =
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
    review.to_string().into()
}

impl Webhook {
    fn start(options: &str) -> Self {
        let folder = Folder::new();
        folder.write("tls.crt", fixture("first.crt"));
        folder.write("tls.key", fixture("first.key"));
        let server = Server::as_it_is(&mut command(
            &folder,
            &format!("--log-format json {options}"),
        ));
        Self { server, folder }
    }

    /// As a client that trusts only this certificate.
    fn connect(&self, trusted: &str) -> io::Result<Connection> {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_slice(&fixture(trusted)).unwrap())
            .unwrap();
        let config = ClientConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth();
        let tls = ClientConnection::new(config.into(), "webhook.test".try_into().unwrap());
        Ok(StreamOwned::new(
            tls.unwrap(),
            TcpStream::connect(self.server.address)?,
        ))
    }

    fn call(&self, trusted: &str, request: &str, body: &[u8]) -> io::Result<(u16, String)> {
        let mut connection = self.connect(trusted)?;
        send(&mut connection, request, body)?;
        response(&mut connection)
    }

    /// The response to a new pod, with its patch applied as `pod`.
    fn review(&self, path: &str, namespace: &str, mut pod: Value) -> Value {
        let reply = self.call(
            "first.crt",
            &format!("POST {path}?timeout=5s"),
            &review_of(namespace, &pod),
        );
        let (status, body) = reply.unwrap();
        assert_eq!(status, 200, "{body}");
        let mut response = serde_json::from_str::<Value>(&body).unwrap()["response"].take();
        assert_eq!(response["uid"], "7");
        let patch =
            (response["patch"].as_str()).map(|patch| BASE64.decode(patch.as_bytes()).unwrap());
        for step in serde_json::from_slice::<Vec<Value>>(patch.as_deref().unwrap_or(b"[]")).unwrap()
        {
            let (parent, key) = step["path"].as_str().unwrap().rsplit_once('/').unwrap();
            pod.pointer_mut(parent).unwrap()[key] = step["value"].clone();
        }
        response["pod"] = pod;
        response
    }
}

/// As a ReplicaSet creates it, with these labels, annotations and more fields in its spec.
fn pod(labels: &str, annotations: &str, spec: &str) -> Value {
    serde_saphyr::from_str(&format!(
        "{{apiVersion: v1, kind: Pod, spec: {{containers: [{{name: app, image: app}}], {spec}}},
          metadata: {{generateName: web-, labels: {{{labels}}}, annotations: {{{annotations}}},
            ownerReferences: [{{kind: ReplicaSet, name: web, controller: true}}]}}}}"
    ))
    .unwrap()
}

#[test]
fn each_pod_is_injected_left_skipped_or_refused() {
    const ASKS: &str = "podnamed/inject: 'true'";
    let webhook = Webhook::start("--watch-from tier.test:9154");
    #[rustfmt::skip]
    let cases = [
        ("/labelled", "shop", pod("", "", ""), "follows"),
        ("/labelled", "shop", pod("", "podnamed/skipped: copied", ""), "follows"),
        ("/labelled", "shop", pod("podnamed/inject: 'false'", "", ""), "left"),
        ("/labelled", "shop", pod(ASKS, "podnamed/inject: disabled", ""), "left"),
        ("/labelled", "shop", pod("app.kubernetes.io/name: podnamed", "", ""), "left"),
        ("/labelled", "shop", pod("", "podnamed/wiring: mount", ""), "left"),
        ("/labelled", "shop", pod("", "kubernetes.io/config.mirror: a", ""), "left"),
        ("/labelled", "kube-system", pod(ASKS, "", ""), "left"),
        ("/labelled", "shop", pod("", "", "hostNetwork: true"), "skipped: it has hostNetwork"),
        ("/labelled", "shop", pod("", "", "volumes: 7"), "skipped: .spec.volumes must be"),
        ("/labelled", "shop", pod("", "", "resources: {limits: {memory: 32Mi}}"), "skipped: it has resources"),
        ("/labelled", "shop", pod(ASKS, "", "resources: {limits: {memory: 1Gi}}"), "follows"),
        ("/labelled", "shop", pod("", ASKS, "hostNetwork: true"), "refused: this pod has podnamed/inject"),
        ("/labelled", "shop", pod("", "podnamed/ttl: soon", ""), "refused: ttl = \"soon\""),
        ("/labelled", "shop", pod("podnamed/inject: enabled", "", ""), "left"),
    ];
    for (path, namespace, pod, expected) in cases {
        let response = webhook.review(path, namespace, pod.clone());
        let (after, warning) = (&response["pod"], response["warnings"][0].as_str());
        let outcome = match (
            after["metadata"]["annotations"]["podnamed/skipped"].as_str(),
            warning,
        ) {
            _ if response["allowed"] == false => format!(
                "refused: {}",
                response["status"]["message"].as_str().unwrap()
            ),
            (Some(why), Some(_)) if after["spec"] == pod["spec"] => format!("skipped: {why}"),
            (None, None) if *after == pod => "left".into(),
            (None, _) if after.to_string().contains("tier.test:9154") => "follows".into(),
            _ => response.to_string(),
        };
        assert!(outcome.starts_with(expected), "{path} {pod}: {outcome}");
    }
}

#[test]
fn under_an_allow_list_no_pod_starts_that_could_go_around_the_sidecar() {
    let [restricted, open] = ["--only ok.example", ""]
        .map(|only| Webhook::start(&format!("--image podnamed:x --no-watch {only}")));
    let privileged = "initContainers: [{name: dind, securityContext: {privileged: true}}]";
    for (labels, annotations, spec, why) in [
        (r#"podnamed/inject: "false""#, "", "", "it opts out"),
        (
            "app.kubernetes.io/name: podnamed",
            "",
            "",
            "podnamed's own pods",
        ),
        ("", "", "hostNetwork: true", "node DaemonSet"),
        ("", "", privileged, "is privileged"),
        ("", "podnamed/wiring: mount", "", "another list"),
    ] {
        let review = |webhook: &Webhook, annotations| {
            webhook.review("/labelled", "shop", pod(labels, annotations, spec))
        };
        let refusal = |result: Value| {
            result["status"]["message"]
                .as_str()
                .is_some_and(|it| it.contains(why) && !it.contains("leave it out"))
        };
        assert!(refusal(review(&restricted, annotations)), "{why}");
        assert!(!refusal(review(&open, annotations)), "{why}");
        assert_eq!(
            refusal(review(&open, "podnamed/only: ok.example")),
            annotations.is_empty(),
            "{why}"
        );
    }
}

#[test]
fn what_is_no_review_is_refused_and_the_next_is_answered() {
    let webhook = Webhook::start("");
    let call = |request, body: &[u8]| webhook.call("first.crt", request, body).map(|it| it.0);
    for body in [
        &b""[..],
        b"\xff",
        b"[]",
        b"{\"request\": {\"uid\": \"7\"}}",
        &[b'['; 10_000],
    ] {
        assert_eq!(call("POST /labelled", body).unwrap(), 400);
    }
    let request = json!({"uid": "7", "object": vec![0; 60_000]});
    let crowded = json!({"apiVersion": "admission.k8s.io/v1", "request": request}).to_string();
    assert_eq!(call("POST /labelled", crowded.as_bytes()).unwrap(), 400);
    assert_eq!(call("POST /other", b"").unwrap(), 404);
    // It hangs up on the rest, which may cost the client the reply.
    assert_eq!(
        call("POST /labelled", &vec![b' '; 3 << 20]).unwrap_or(413),
        413
    );
    for object in [
        json!(null),
        json!(7),
        json!({"kind": "Pod", "metadata": {"annotations": []}, "spec": []}),
    ] {
        assert_eq!(webhook.review("/labelled", "shop", object)["allowed"], true);
    }
    assert_eq!(call("GET /healthz", b"").unwrap(), 200);
}

#[test]
fn a_renewed_certificate_is_served_once_its_key_is_there() {
    let webhook = Webhook::start("");
    let serves = |trusted| webhook.call(trusted, "GET /healthz", b"").is_ok();
    webhook.folder.write("tls.crt", fixture("renewed.crt"));
    pause(2000);
    assert_eq!([serves("first.crt"), serves("renewed.crt")], [true, false]);
    webhook.folder.write("tls.key", fixture("renewed.key"));
    eventually(true, || serves("renewed.crt"));
}

#[test]
fn a_wrong_setting_or_certificate_stops_the_start() {
    let folder = Folder::new();
    output(&mut command(&folder, "--check --upstream udp://10.0.0.2"));
    for (options, mention) in [
        ("--check --upstream 10.96.0.300", "10.96.0.300"),
        ("--check --host db.corp=10.0.0", "db.corp=10.0.0"),
        ("--check --cpu-request 2 --cpu-limit 1", "--cpu-request"),
        ("--check --watch-from http://tier", "--watch-from"),
        ("", "--tls-cert"),
    ] {
        assert_refused(&mut command(&folder, options), &[mention]);
    }
    for (chain, key, mention) in [
        ("first.key", "first.key", "BEGIN CERTIFICATE"),
        ("first.crt", "first.crt", "private key"),
        ("first.crt", "renewed.key", "its own key"),
    ] {
        folder.write("tls.crt", fixture(chain));
        folder.write("tls.key", fixture(key));
        assert_refused(&mut command(&folder, ""), &[mention]);
    }
}

#[test]
fn silent_connections_do_not_cost_the_api_server_its_own() {
    let webhook = Webhook::start("");
    let review = review_of("shop", &pod("", "", ""));
    let mut api_server = webhook.connect("first.crt").unwrap();
    let mut admit = || {
        send(&mut api_server, "POST /labelled", &review).unwrap();
        assert_eq!(response(&mut api_server).unwrap().0, 200);
    };
    admit();
    let _idle =
        Vec::from_iter((0..600).map(|_| TcpStream::connect(webhook.server.address).unwrap()));
    assert_eq!(
        webhook.review("/labelled", "shop", pod("", "", ""))["allowed"],
        true
    );
    assert!(
        webhook
            .server
            .metric("dropped_total{limit=\"webhook_connections\"}")
            > 0.0
    );
    admit();
}

#[test]
fn replies_that_nobody_reads_stay_within_the_memory_limit() {
    let webhook = Webhook::start("");
    let mut large = pod("", "", "");
    large["spec"]["containers"][0]["args"] = json!(["x".repeat(1_400_000)]);
    let review = review_of("shop", &large);
    // Unbounded, their replies would take 110 MiB.
    let _clients = Vec::from_iter((0..60).map(|_| {
        let mut client = webhook.connect("first.crt").unwrap();
        send(&mut client, "POST /labelled", &review).unwrap();
        client.sock.peek(&mut [0]).unwrap();
        client
    }));
    eventually(60.0, || webhook.server.metric("admissions_total"));
    assert!(
        webhook
            .server
            .metric("dropped_total{limit=\"webhook_memory\"}")
            > 0.0
    );
    assert_eq!(webhook.review("/labelled", "shop", large)["allowed"], true);
    let peak = webhook.server.peak_mib();
    assert!(peak < 96, "{peak} MiB");
}

#[test]
fn each_outcome_is_counted_by_namespace_and_the_admin_flag_is_not_the_sidecars() {
    let webhook = Webhook::start("");
    let injected = webhook.review("/labelled", "shop", pod("", "", ""));
    assert!(!injected.to_string().contains("PODNAMED_ADMIN"));
    for (namespace, pod) in [
        ("shop", pod("podnamed/inject: 'false'", "", "")),
        ("data", pod("", "", "hostNetwork: true")),
        ("No\"Namespace", pod("", "podnamed/ttl: soon", "")),
    ] {
        webhook.review("/labelled", namespace, pod);
    }
    let text = webhook.server.get("/metrics").1;
    let counts = text
        .lines()
        .filter_map(|it| it.strip_prefix("podnamed_admissions_total"));
    assert_eq!(
        Vec::from_iter(counts),
        [
            r#"{namespace="",outcome="refused"} 1"#,
            r#"{namespace="data",outcome="skipped"} 1"#,
            r#"{namespace="shop",outcome="injected"} 1"#,
        ]
    );
    assert_eq!(webhook.server.metric("webhook_ready"), 1.0);
}

fn limit_range(least_cpu: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "LimitRange",
        "metadata": {"name": "floor", "namespace": "shop"},
        "spec": {"limits": [{"type": "Container", "min": {"cpu": least_cpu}}]},
    })
}

fn cpu_request(webhook: &Webhook, namespace: &str) -> Value {
    let response = webhook.review("/labelled", namespace, pod("", "", ""));
    response["pod"]["spec"]["initContainers"][0]["resources"]["requests"]["cpu"].clone()
}

#[test]
fn the_sidecar_follows_its_namespaces_limit_ranges_and_outlasts_the_api_server() {
    let api = Api::new(&[limit_range("50m"), namespace("shop", json!({}))]);
    api.go_down();
    let webhook = Webhook::start(&api.option());
    let unfitted = cpu_request(&webhook, "shop");
    webhook.server.logged("cannot watch the LimitRanges");
    assert_eq!(webhook.server.metric("watch_up"), 0.0);
    assert_eq!(
        webhook
            .server
            .metric("admissions_total{namespace=\"shop\",outcome=\"injected\""),
        1.0
    );

    api.recover();
    eventually("50m", || cpu_request(&webhook, "shop"));
    assert_eq!(cpu_request(&webhook, "shop-2"), unfitted);
    api.delete(limit_range("50m"));
    eventually(unfitted, || cpu_request(&webhook, "shop"));
    api.put(limit_range("70m"));
    eventually("70m", || cpu_request(&webhook, "shop"));
    api.go_down();
    eventually(0.0, || webhook.server.metric("watch_up"));
    assert_eq!(cpu_request(&webhook, "shop"), "70m");
}

#[test]
fn a_pod_starts_with_a_copy_of_its_namespaces_annotations() {
    let annotated = |name, value: &str| namespace(name, json!({format!("podnamed/{name}"): value}));
    let api = Api::new(&[
        namespace(
            "shop",
            json!({"podnamed/block": "$(A).test", "podnamed/ttl": "9", "podnamed/share": "a", "team": "x"}),
        ),
        annotated("only", "a.test"),
        annotated("onyl", "a.test"),
        annotated("block", &"a.test,".repeat(20_000)),
        namespace("wrong", json!({"podnamed/only": "a..test"})),
    ]);
    let webhook = Webhook::start(&format!("--watch-from tier.test {}", api.option()));
    let response = webhook.review("/required", "shop", pod("", "", ""));
    let variables = response["pod"]["spec"]["initContainers"][0]["env"]
        .as_array()
        .unwrap();
    let copy = variables
        .iter()
        .find(|it| it["name"] == "PODNAMED_NAMESPACE_ANNOTATIONS");
    assert_eq!(
        copy.unwrap()["value"],
        r#"{"podnamed/block":"$$(A).test","podnamed/ttl":"9"}"#
    );
    let warnings = response["warnings"].to_string();
    assert!(
        warnings.contains("the Namespace's annotation podnamed/block"),
        "{warnings}"
    );

    let refusal = |path, namespace, pod| {
        let response = webhook.review(path, namespace, pod);
        response["status"]["message"]
            .as_str()
            .unwrap_or("none")
            .to_owned()
    };
    let (plain, opts_out) = (pod("", "", ""), pod("podnamed/inject: 'false'", "", ""));
    let injected = webhook.review("/labelled", "only", plain.clone())["pod"].take();
    for (path, namespace, pod, words) in [
        ("/labelled", "only", &injected, "none"),
        ("/labelled", "only", &response["pod"], "another list"),
        ("/labelled", "only", &opts_out, "it opts out"),
        (
            "/labelled",
            "only",
            &pod("", "", "hostNetwork: true"),
            "hostNetwork",
        ),
        ("/labelled", "shop", &opts_out, "none"),
        ("/labelled", "onyl", &plain, "did you mean podnamed/only"),
        (
            "/labelled",
            "wrong",
            &plain,
            "Namespace's annotation podnamed/only",
        ),
        ("/labelled", "block", &plain, "too large"),
        ("/labelled", "unknown", &plain, "none"),
        ("/required", "unknown", &plain, "cannot read"),
    ] {
        let said = refusal(path, namespace, pod.clone());
        assert!(said.contains(words), "{namespace}: {said}");
    }
    api.go_down();
    eventually(true, || {
        refusal("/required", "shop", plain.clone()).contains("cannot read")
    });
    assert!(refusal("/labelled", "only", opts_out).contains("it opts out"));
}

#[test]
fn with_a_secret_in_its_path_it_tells_other_clients_nothing() {
    let webhook = Webhook::start("--path-secret abc");
    let body = review_of("shop", &pod("", "", ""));
    for (path, status) in [
        ("/labelled", 404),
        ("/required", 404),
        ("/labelled/ab", 404),
        ("/abc", 404),
        ("/labelled/abc", 200),
        ("/required/abc", 200),
    ] {
        let reply = webhook.call("first.crt", &format!("POST {path}"), &body);
        assert_eq!(reply.unwrap().0, status, "{path}");
    }
    assert_eq!(
        webhook.call("first.crt", "GET /healthz", b"").unwrap().0,
        200
    );
}

pub fn metrics_after_a_review() -> String {
    let webhook = Webhook::start("");
    webhook.review("/labelled", "shop", pod("", "", ""));
    webhook.server.get("/metrics").1
}
