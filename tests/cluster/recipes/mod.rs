//! The recipes of `manifests/recipes/`. That of a host process is tested with the chart's DaemonSet.

mod etcd;
mod haproxy;
mod indexed_job;
mod nearby;
mod nginx;
mod prometheus;
pub mod redis;
mod renderers;
mod systemd;

use crate::harness::*;

/// The images that the recipes name, and the programs of this machine that stand in for each.
#[rustfmt::skip]
const IMAGES: [(&str, &[&str]); 6] = [
    ("busybox:1.37", &[]),
    ("debian:12-slim", &["/usr/bin/bash", "/usr/bin/getent"]),
    ("nginx:1.22", &["/usr/sbin/nginx"]),
    ("prom/prometheus:v2.42.0", &["/usr/bin/prometheus"]),
    ("quay.io/coreos/etcd:v3.4.23", &["/usr/bin/etcd"]),
    ("redis:7.0", &["/usr/bin/bash", "/usr/bin/getent", "/usr/bin/redis-server", "/usr/bin/redis-cli"]),
];

/// The text of a recipe, whose images are then on every node.
fn recipe(name: &str) -> String {
    manifest_with_images(&format!("manifests/recipes/{name}.yaml"))
}

/// The same for any manifest, by its path from the top of the project.
pub fn manifest_with_images(path: &str) -> String {
    let text = project_file(path);
    for (image, paths) in IMAGES {
        if text.contains(&format!("image: {image}\n")) {
            make_image(image, paths);
        }
    }
    text
}

/// Runs the command at the top of a recipe, which the manual must give too.
fn follow(ns: &Namespace, name: &str) {
    let text = recipe(name);
    let mut commands = text.lines().filter_map(|line| line.strip_prefix("#   "));
    let command = commands.next().unwrap();
    assert!(
        project_file("docs/recipes.md").contains(command),
        "{command}"
    );
    ns.shell(command).unwrap();
}

/// The headless Service `web`, whose pods answer with their names, and have a metric.
fn web_servers(ns: &Namespace, replicas: usize) -> Vec<Pod> {
    let serve = "cd /tmp; hostname >index.html; echo answer 42 >metrics; httpd -f -p 8080";
    let manifest = crate::inject::web(replicas, "").replace("sleep 3600", serve);
    ns.apply(&manifest.replace("None,", "None, ports: [{name: http, port: 8080}],"));
    ns.ready_pods("app=web", replicas)
}
