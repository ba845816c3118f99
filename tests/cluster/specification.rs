//! Each clause of the Kubernetes DNS specification 1.1.0, on objects that a real API server has filled in.

use crate::harness::*;

const OBJECTS: &str = "
apiVersion: v1
kind: Service
metadata: {name: virtual}
spec:
  ipFamilyPolicy: RequireDualStack
  clusterIP: 10.96.0.53
  clusterIPs: [10.96.0.53, 'fd00:10:96::53']
  ports: [{name: http, port: 80}, {name: stats, port: 8125, protocol: UDP}]
---
{apiVersion: v1, kind: Service, metadata: {name: unnamed}, spec: {ports: [{port: 80}]}}
---
{apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None}}
---
{apiVersion: v1, kind: Service, metadata: {name: empty}, spec: {clusterIP: None}}
---
{apiVersion: v1, kind: Service, metadata: {name: outside}, spec: {type: ExternalName, externalName: www.example.test}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: headless-4, labels: {kubernetes.io/service-name: headless}}
addressType: IPv4
ports: [{name: http, port: 8080}]
endpoints:
  - {addresses: [203.0.113.1], hostname: pet}
  - {addresses: [203.0.113.2], hostname: pet}
  - {addresses: [203.0.113.3]}
  - {addresses: [203.0.113.4], hostname: unready, conditions: {ready: false}}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: headless-6, labels: {kubernetes.io/service-name: headless}}
addressType: IPv6
ports: [{name: http, port: 8080}]
endpoints: [{addresses: ['2001:db8::1'], hostname: pet}]
";

/// Clause, dig's question, answers. `~` stands for `.<namespace>.svc.cluster.local.`.
#[rustfmt::skip]
const CLAUSES: &[(&str, &str, &[&str])] = &[
    ("2.1 hostname", "A 203-0-113-3.headless~", &["203.0.113.3"]),
    ("2.1 ready", "A unready.headless~", &[]),
    ("2.1 case", "A PeT.HEADLESS~", &["203.0.113.1", "203.0.113.2"]),
    ("2.2", "TXT dns-version.cluster.local", &["\"1.1.0\""]),
    ("2.3.1", "A virtual~", &["10.96.0.53"]),
    ("2.3.1", "AAAA virtual~", &["fd00:10:96::53"]),
    ("2.3.2", "SRV _http._tcp.virtual~", &["0 100 80 virtual~"]),
    ("2.3.2", "SRV _stats._udp.virtual~", &["0 100 8125 virtual~"]),
    ("2.3.2", "SRV _._tcp.unnamed~", &[]),
    ("2.3.3", "-x 10.96.0.53", &["virtual~"]),
    ("2.3.3", "-x fd00:10:96::53", &["virtual~"]),
    ("2.4.1", "A headless~", &["203.0.113.1", "203.0.113.2", "203.0.113.3"]),
    ("2.4.1", "AAAA headless~", &["2001:db8::1"]),
    ("2.4.1", "A pet.headless~", &["203.0.113.1", "203.0.113.2"]),
    ("2.4.1", "AAAA pet.headless~", &["2001:db8::1"]),
    ("2.4.2", "SRV _http._tcp.headless~", &["0 50 8080 203-0-113-3.headless~", "0 50 8080 pet.headless~"]),
    ("2.4.3", "-x 203.0.113.1", &["pet.headless~"]),
    ("2.4.3", "-x 2001:db8::1", &["pet.headless~"]),
    ("2.5", "CNAME outside~", &["www.example.test."]),
    ("2.5", "A outside~", &["192.0.2.1", "www.example.test."]),
];

#[test]
fn every_clause_holds() {
    let ns = Namespace::new("specification");
    ns.apply(OBJECTS);
    // Cluster DNS has these records too, so it is asked for nothing but the outside name.
    let options =
        format!("--namespace {ns} --upstream 127.0.0.1:9 --route example.test={CLUSTER_DNS}");
    let server = Server::from(podnamed("serve").args(&options));

    let expand = |text: &str| text.replace('~', &format!(".{ns}.svc.cluster.local."));
    for (clause, question, answers) in CLAUSES {
        let answers: Vec<_> = answers.iter().map(|answer| expand(answer)).collect();
        assert_eq!(
            server.dig(&expand(question)),
            Ok(answers),
            "{clause}: {question}"
        );
    }
    let empty = Cmd::new("dig")
        .args(&expand(&format!("@{} empty~", server.ip())))
        .run();
    assert!(empty.contains("status: NXDOMAIN"), "2.4.1: {empty}");
}
