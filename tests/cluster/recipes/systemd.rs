//! The plain binary on a host.

use std::{env, fs};

use crate::harness::*;

#[test]
fn the_command_of_the_systemd_unit_serves_cluster_names() {
    let ns = Namespace::new("unit");
    ns.publish("web", &["10.9.0.1"]);
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    fs::copy(
        env::var("KUBECONFIG").unwrap(),
        format!("{path}/kubeconfig"),
    )
    .unwrap();
    fs::create_dir(format!("{path}/podnamed")).unwrap();
    // As systemd-resolved writes it on a machine without search domains.
    let resolv_conf = format!("nameserver {CLUSTER_DNS}\nsearch .\n");
    fs::write(format!("{path}/resolv.conf"), resolv_conf).unwrap();

    let unit = project_file("manifests/recipes/podnamed.service").replace("\\\n", "");
    let command = unit
        .lines()
        .find_map(|line| line.strip_prefix("ExecStart=/usr/local/bin/podnamed"));
    let command = ["%d", "%S", "/run/systemd/resolve"]
        .iter()
        .fold(command.unwrap().to_owned(), |command, place| {
            command.replace(place, path)
        });
    let _server = podnamed(&command).spawn();
    let ask = |name: &str| dig(&format!("@127.0.0.1 -p 1053 {name}"));
    eventually_eq(
        "a pod resolves",
        ["10.9.0.1"],
        || ask(&ns.fqdn("pod-0.web")),
    );
    assert_eq!(ask("www.example.test").unwrap(), ["192.0.2.1"]);
}
