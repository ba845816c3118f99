//! The README's first steps in a cluster, as they are written there.

use crate::harness::*;
use crate::inject;

#[test]
fn a_deployment_is_injected_and_the_doctor_finds_it_well() {
    let ns = Namespace::new("readme");
    ns.apply(&inject::web(1, ""));
    ns.rollout("deployment/web");

    let readme = project_file("README.md");
    let line = |start: &str| {
        let line = readme.lines().find(|line| line.starts_with(start));
        let line = line.unwrap_or_else(|| panic!("no line of the README starts with {start:?}"));
        ns.shell(line)
    };
    line("kubectl get deploy web").unwrap();
    eventually("the doctor finds the pod's address", || {
        let report = line("kubectl rollout status deploy/web")?;
        ensure(report.contains(&ns.ready_pods("app=web", 1)[0].ip), report)
    });
    let pod = &ns.ready_pods("app=web", 1)[0];
    eventually_eq(
        "SRV lists the pod's name",
        [format!("0 100 0 {}.{}.", pod.name, ns.fqdn("web"))],
        || pod.dig(&format!("SRV {}", ns.fqdn("web"))),
    );
}
