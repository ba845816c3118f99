//! Choosing what to watch on a real API server: `--kubeconfig`, `--namespace`, `--all-namespaces` and `--service`.

use tempfile::NamedTempFile;

use crate::harness::*;

/// Asks by pod name, which cluster DNS does not know.
fn lookup(server: &Server, ns: &Namespace, service: &str) -> Result<String, String> {
    Ok(server.dig(&ns.fqdn(&format!("pod-0.{service}")))?.join(" "))
}

/// The kubeconfig of a service account that has `manifests/role.yaml` and nothing more.
fn kubeconfig_with_role(ns: &Namespace) -> NamedTempFile {
    ns.apply(Manifest::with_role(&[]).text());
    ns.kubectl(&format!(
        "create rolebinding podnamed --role podnamed --serviceaccount {ns}:default"
    ))
    .run();
    ns.kubeconfig(Some("default"))
}

#[test]
fn a_kubeconfig_gives_the_credentials_and_the_namespace() {
    let (own, other) = (Namespace::new("own"), Namespace::new("other"));
    own.publish("web", &["192.0.2.10"]);
    other.publish("web", &["192.0.2.20"]);
    let kubeconfig = kubeconfig_with_role(&own);
    let server = Server::start(&format!("--kubeconfig {}", kubeconfig.path().display()));
    assert_eq!(lookup(&server, &own, "web").unwrap(), "192.0.2.10");
    assert_eq!(lookup(&server, &other, "web").unwrap(), "");

    own.publish("web", &["192.0.2.11"]);
    eventually_eq("the change shows", "192.0.2.11", || {
        lookup(&server, &own, "web")
    });
    own.kubectl("delete service web").run();
    eventually_eq("the name is gone", "", || lookup(&server, &own, "web"));
}

#[test]
fn all_namespaces_takes_in_one_that_is_made_later() {
    let first = Namespace::new("first");
    first.publish("web", &["192.0.2.30"]);
    let server = Server::start("--all-namespaces");
    assert_eq!(lookup(&server, &first, "web").unwrap(), "192.0.2.30");

    let later = Namespace::new("later");
    later.publish("web", &["192.0.2.40"]);
    eventually_eq("it shows", "192.0.2.40", || lookup(&server, &later, "web"));
}

#[test]
fn service_loads_only_the_named_ones_and_forwards_the_rest() {
    let ns = Namespace::new("service");
    ns.publish("web", &["192.0.2.50"]);
    ns.publish("unwatched", &["192.0.2.60"]);
    let kubeconfig = kubeconfig_with_role(&ns);
    let options = format!(
        "--kubeconfig {} --service web --service db",
        kubeconfig.path().display()
    );
    let server = Server::start(&options);
    assert_eq!(lookup(&server, &ns, "web").unwrap(), "192.0.2.50");
    assert_eq!(lookup(&server, &ns, "unwatched").unwrap(), "");
    eventually_eq("cluster DNS answers for the other", ["192.0.2.60"], || {
        server.dig(&ns.fqdn("unwatched"))
    });

    ns.publish("db", &["192.0.2.70"]);
    eventually_eq("a named one shows once it exists", "192.0.2.70", || {
        lookup(&server, &ns, "db")
    });
    let records = podnamed(&format!("records {options}")).run();
    assert!(
        records.contains("192.0.2.70") && !records.contains("unwatched"),
        "{records}"
    );
}
