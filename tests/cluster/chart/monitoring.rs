//! The PodMonitor, the alerts and the dashboard.

use std::fs;
use std::net::{TcpStream, UdpSocket};

use serde_json::{Value, json};

use super::{CHART, Release, items, render};
use crate::harness::*;

#[test]
fn each_alert_fires_on_its_fault_and_not_short_of_it() {
    let tests = format!("{CHART}/monitoring/alerts.test.yaml");
    Cmd::new("promtool").args("test rules").arg(&tests).run();
    let tests = fs::read_to_string(tests).unwrap();
    for rule in alert_rules() {
        let name = rule["alert"].as_str().unwrap();
        assert!(tests.contains(name), "{name} has no test");
    }
}

#[test]
fn every_query_gets_series_from_a_real_prometheus() {
    let ns = Namespace::new("metrics");
    let silent = UdpSocket::bind((NODE_IP, 0)).unwrap();
    let silent = silent.local_addr().unwrap();
    let values = format!(
        "shared: {{enabled: true, replicas: 1, drainSeconds: 0, clusterIP: 10.96.0.54, settings: {{relay-share: all, route: 'silent.test={silent}'}}}}"
    );
    let _release = Release::install(&ns, &values);
    let pod = &ns.ready_pods("app.kubernetes.io/component=shared", 1)[0];
    let follower = Server::start(&format!("--watch-from {}:9154", pod.ip));
    let webhook = webhook_that_has_skipped_a_pod();
    let sidecar = Server::start(&format!(
        "--watch-from {}:9154 --route silent.test={silent}",
        pod.ip
    ));
    let prometheus = Prometheus::scraping(pod, [&follower, &webhook], &sidecar);

    // A series appears on first use, so make each thing happen once: a reply, a miss, a retry, a failure, a limit.
    dig(&format!("@{} www.example.test", pod.ip)).unwrap();
    dig(&format!("@{} nowhere.test", pod.ip)).unwrap();
    _ = dig(&format!("@{} name.silent.test", pod.ip));
    let crowd = Vec::from_iter((0..40).map(|_| TcpStream::connect((&*pod.ip, 9153)).unwrap()));
    eventually("the admin port is full", || {
        pod.metric("podnamed_dropped_total")
    });
    drop(crowd);

    let (mut overview, details) = dashboard_queries();
    let of_tier = |it: &String| {
        it.replace("$namespace", &pod.namespace)
            .replace("$pod", &pod.name)
    };
    let mut queries = Vec::from_iter(overview.iter().chain(&details).map(of_tier));
    // This sidecar is no relay, and reaches no limit.
    overview.retain(|it| !it.contains("_relay_") && !it.contains("_dropped_"));
    let of_sidecar = |it: &String| it.replace("$namespace", "shop").replace("$pod", "web");
    queries.extend(overview.iter().map(of_sidecar));
    let at_sidecar = format!("@{} -p {}", sidecar.ip(), sidecar.address.port());
    for query in queries.into_iter().chain(alert_selectors()) {
        eventually(&format!("{query} has series"), || {
            // A ratio or a quantile of no traffic is not a number.
            dig(&format!("@{} kubernetes.default.svc.cluster.local", pod.ip))?;
            for at in [&format!("@{}", pod.ip), &at_sidecar] {
                dig(&format!("{at} nowhere.test"))?;
                if query.contains("SERVFAIL") {
                    _ = dig(&format!("{at} name.silent.test"));
                }
            }
            let series = prometheus.query(&query)?;
            let has_value = |series: &Value| series["value"][1] != "NaN";
            ensure(items(&series).iter().any(has_value), series.to_string())
        });
    }
    let kept = prometheus
        .query("{pod='web', __name__=~'podnamed_.*|process_.*'}")
        .unwrap();
    // It has a second upstream, and failures.
    assert!((10..=16).contains(&items(&kept).len()), "{kept}");
    let all = rendered_with("podMonitor", "allSeries: true");
    assert!(!all.to_string().contains("brief"), "{all}");
    for rule in alert_rules() {
        prometheus.query(rule["expr"].as_str().unwrap()).unwrap();
    }
}

fn webhook_that_has_skipped_a_pod() -> Server {
    let (ip, files) = (unused_loopback_address(), "tests/data/webhook/first");
    let options = format!("--bind {ip} --admin {ip} --tls-cert {files}.crt --tls-key {files}.key");
    let webhook = podnamed("webhook --log-format json").args(&options);
    let webhook = Server::as_it_is(&mut webhook.into());
    let pod = json!({"kind": "Pod", "metadata": {}, "spec": {"hostNetwork": true, "containers": [{"name": "app"}]}});
    let request = json!({"uid": "7", "operation": "CREATE", "namespace": "shop", "object": pod});
    let review = json!({"apiVersion": "admission.k8s.io/v1", "request": request});
    kubectl("create --raw /labelled -f - --insecure-skip-tls-verify --token none --server")
        .arg(format!("https://{}", webhook.address))
        .env("KUBECONFIG", "/dev/null")
        .stdin(&review.to_string())
        .run();
    webhook
}

fn rendered(part: &str) -> Value {
    rendered_with(part, "")
}

fn rendered_with(part: &str, more: &str) -> Value {
    let values = format!(
        "{{shared: {{enabled: true}}, injection: {{enabled: true}}, monitoring: {{{part}: true, labels: {{for: test}}, {more}}}}}"
    );
    let mut objects = render(&values).unwrap().into_iter();
    objects
        .find(|it| it["metadata"]["labels"]["for"] == "test")
        .unwrap()
}

fn alert_rules() -> Vec<Value> {
    let groups = &rendered("alerts")["spec"]["groups"];
    let rules = items(groups).iter().map(|group| items(&group["rules"]));
    rules.flatten().cloned().collect()
}

/// A rule that is not firing has no series, so its selectors are tried one by one.
fn alert_selectors() -> Vec<String> {
    let mut selectors = Vec::new();
    for rule in alert_rules() {
        let words = rule["expr"].as_str().unwrap().split([' ', '(', ')', '[']);
        let own = Vec::from_iter(
            words.filter(|word| word.starts_with("podnamed_") || word.contains('{')),
        );
        assert!(!own.is_empty(), "{rule}");
        selectors.extend(own.into_iter().map(String::from));
    }
    selectors
}

/// Those of the variables and the panels that any sidecar serves, and those of the row of details.
fn dashboard_queries() -> (Vec<String>, Vec<String>) {
    let file = &rendered("dashboard")["data"]["podnamed.json"];
    let dashboard: Value = serde_json::from_str(file.as_str().unwrap()).unwrap();
    let panels = items(&dashboard["panels"]);
    let last_row = panels.iter().rposition(|it| it["type"] == "row").unwrap();
    let of_panels = |panels: &[Value]| {
        let targets = panels
            .iter()
            .filter(|it| it["type"] != "row")
            .flat_map(|it| items(&it["targets"]));
        Vec::from_iter(targets.map(|it| {
            it["expr"]
                .as_str()
                .unwrap()
                .replace("$__rate_interval", "1m")
        }))
    };
    let variables = items(&dashboard["templating"]["list"]).iter();
    let of_variables = variables
        .filter(|it| it["type"] == "query")
        .map(|variable| {
            let call = variable["query"].as_str().unwrap();
            let arguments = call.strip_prefix("label_values(").unwrap();
            let (selector, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
            format!("{selector} and on ({label}) {{{label}=~'.+', job='podnamed'}}")
        });
    let overview = of_variables.chain(of_panels(&panels[..last_row]));
    (overview.collect(), of_panels(&panels[last_row..]))
}

struct Prometheus {
    url: String,
    _process: Running,
    _folder: tempfile::TempDir,
}

impl Prometheus {
    /// Debian's Prometheus has no Kubernetes discovery and the lab no Prometheus Operator, so
    /// this follows the PodMonitor to the pod in their place.
    fn scraping(pod: &Pod, others: [&Server; 2], sidecar: &Server) -> Self {
        let endpoint = &rendered("podMonitor")["spec"]["podMetricsEndpoints"][0];
        let by_name = format!(
            "jsonpath={{..ports[?(@.name=={})].containerPort}}",
            endpoint["port"]
        );
        let port = kubectl(&format!("get pod {} -n {} -o", pod.name, pod.namespace));
        let target = format!("{}:{}", pod.ip, port.arg(by_name).run());
        let relabelings = items(&endpoint["relabelings"]).iter().map(|rule| {
            let fields = rule.as_object().unwrap().clone().into_iter();
            Value::from_iter(fields.map(|(key, value)| (key.replace('L', "_l"), value)))
        });
        let own = "__meta_kubernetes_pod_label_app_kubernetes_io_name";
        let config = json!({"scrape_configs": [{
            "job_name": "podMonitor",
            "scrape_interval": "1s",
            "static_configs": [
                {"targets": [target], "labels": {"namespace": pod.namespace, "pod": pod.name, own: "podnamed"}},
                {"targets": [sidecar.admin.to_string()], "labels": {"namespace": "shop", "pod": "web"}},
                {"targets": others.map(|it| it.admin.to_string()), "labels": {"namespace": "node", own: "podnamed"}},
            ],
            "relabel_configs": Vec::from_iter(relabelings),
        }]});

        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().display();
        fs::write(format!("{path}/config"), config.to_string()).unwrap();
        let address = format!("{}:9090", unused_loopback_address());
        let process = Cmd::new("prometheus")
            .arg(format!("--config.file={path}/config"))
            .arg(format!("--storage.tsdb.path={path}/data"))
            .args(&format!("--web.listen-address={address} --log.level=warn"));
        Self {
            url: format!("http://{address}"),
            _process: process.spawn(),
            _folder: folder,
        }
    }

    fn query(&self, query: &str) -> Result<Value, String> {
        let promtool = Cmd::new("promtool").args("query instant --format json");
        let series = promtool.arg(&self.url).arg(query).try_run()?;
        Ok(serde_json::from_str(&series).unwrap())
    }
}
