//! `inject --fallback-nameserver`: whom real resolvers ask, with the sidecar up and down.

use std::collections::BTreeSet;
use std::time::Instant;

use super::{Program, Resolver};
use crate::harness::*;
use crate::inject::{inject, web};

struct Client {
    pod: Pod,
    resolv_conf: String,
    ns: Namespace,
}

impl Client {
    fn start(flags: &str) -> Self {
        let ns = Namespace::new("fallback");
        let manifest = web(1, "dnsConfig: {options: [{name: rotate}]}");
        ns.apply(&inject(&format!("--namespace {ns} {flags}"), &manifest));
        let pod = ns.ready_pods("app=web", 1).remove(0);
        Self {
            resolv_conf: pod.exec("app", "cat /etc/resolv.conf").run(),
            pod,
            ns,
        }
    }

    fn resolve(&self, program: &Program, name: &str) -> Result<BTreeSet<String>, String> {
        let question = format!("addresses {name}");
        program.ask(self.pod.on_network(""), &self.resolv_conf, &question)
    }

    /// After a second kill the kubelet waits 10 s, and after each further one twice as long.
    fn while_sidecar_is_down<T>(&self, mut work: impl FnMut() -> T) -> T {
        eventually("the sidecar stays down for a whole look-up", || {
            if self.pod.sidecar().is_ok() {
                self.pod.kill_sidecar();
            }
            let result = work();
            ensure(self.pod.sidecar().is_err(), "it came back")?;
            Ok(result)
        })
    }
}

#[test]
fn cluster_dns_answers_for_a_dead_sidecar_and_only_musl_asks_it_otherwise() {
    let programs = [
        Resolver::Glibc,
        Resolver::Go,
        Resolver::Java,
        Resolver::Musl,
    ];
    let programs = programs.map(Program::build);
    for wiring in ["dns-config", "mount"] {
        let client = Client::start(&format!("--wiring {wiring} --fallback-nameserver"));
        let Client { pod, ns, .. } = &client;
        let report = pod.exec("podnamed", "/podnamed doctor --output json").run();
        assert!(report.contains(r#""fallback-nameserver""#), "{report}");

        for program in &programs {
            // A name for each, so that the log of cluster DNS tells who asked.
            let service = format!("{:?}", program.resolver).to_lowercase();
            ns.publish(&service, &["192.0.2.7"]);
            eventually_eq("the sidecar has the name", ["192.0.2.7"], || {
                pod.dig(&ns.fqdn(&format!("pod-0.{service}")))
            });
            let name = ns.fqdn(&format!("192-0-2-7.{service}")) + ".";
            let found = eventually("the name resolves", || client.resolve(program, &name));
            assert_eq!(found, ["192.0.2.7".to_owned()].into());
            let is_musl = program.resolver == Resolver::Musl;
            eventually_eq(
                &format!("cluster DNS hears from {service}"),
                is_musl,
                || Ok(lab_log("dns").contains(&name)),
            );
        }

        pod.kill_sidecar();
        pod.kill_sidecar();
        for program in &programs {
            let (found, took) = client.while_sidecar_is_down(|| {
                let start = Instant::now();
                (client.resolve(program, "api.example.test"), start.elapsed())
            });
            eprintln!(
                "{wiring}, sidecar down: {:?} took {took:.1?}",
                program.resolver
            );
            assert_eq!(found, Ok(["192.0.2.1".to_owned()].into()));
        }
    }
}

#[test]
fn without_it_a_dead_sidecar_leaves_the_pod_without_dns() {
    let (client, glibc) = (Client::start(""), Program::build(Resolver::Glibc));
    let resolve = || client.resolve(&glibc, "api.example.test");
    resolve().unwrap();
    client.pod.kill_sidecar();
    client.pod.kill_sidecar();
    client.while_sidecar_is_down(resolve).unwrap_err();
}
