//! Faults of the watch and the state folder that only real parts show.

use std::fs;

use crate::harness::*;

#[test]
fn after_an_outage_that_restores_etcd_the_records_are_those_of_the_backup() {
    let ns = Namespace::new("restore");
    let web = ns.fqdn("web");
    ns.publish("web", &["192.0.2.1"]);
    back_up_etcd();
    // Far enough ahead that the restored cluster does not pass it while it starts.
    let filler = |number| {
        format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: c{number}}}}}\n---\n")
    };
    ns.kubectl("create -f -")
        .stdin(&String::from_iter((0..200).map(filler)))
        .run();
    let port = format!("{}:9154", unused_loopback_address());
    let relay = Server::start(&format!(
        "--namespace {ns} --relay {port} --relay-share all"
    ));
    let sidecar = Server::start(&format!("--watch-from {port}"));
    // With a new Service both watches are ahead, so the API server refuses neither.
    ns.publish("later", &["192.0.2.3"]);
    ns.publish("web", &["192.0.2.2"]);
    eventually_eq("the change has come", ["192.0.2.2"], || sidecar.dig(&web));

    restore_etcd();
    for server in [&relay, &sidecar] {
        eventually_eq("the watch is up", true, || {
            let is_restored = server.dig(&web)? == ["192.0.2.1"];
            Ok(is_restored && server.metric("watch_up") == 1.0)
        });
    }
}

/// The connection stays open, and no packet passes in either direction.
#[test]
fn a_dead_connection_is_noticed() {
    let (ns, folder) = (Namespace::new("dead"), tempfile::tempdir().unwrap());
    // Under a name of its own, so that `ss` tells its sockets from those of other tests.
    let binary = folder.path().join("cut-off");
    std::os::unix::fs::symlink(std::env::var("LAB_BINARY").unwrap(), &binary).unwrap();
    let server = Server::from(
        Cmd::new(binary).args(&format!("serve --upstream {CLUSTER_DNS} --namespace {ns}")),
    );
    let own_ports = || {
        let text = Cmd::new("ss")
            .args("-Htnp state established dport = :6443")
            .run();
        let own = text.lines().filter(|line| line.contains("cut-off"));
        let ports = own.filter_map(|line| line.split_whitespace().nth(2)?.rsplit(':').next());
        Vec::from_iter(ports.map(str::to_owned))
    };
    let ports = eventually("both watches are open", || {
        let ports = own_ports();
        ensure(ports.len() >= 2, "not yet").map(|()| ports.join(","))
    });
    let rules = format!(
        "table inet dead {{ chain input {{ type filter hook input priority 0; \
         tcp sport {{ {ports} }} tcp dport 6443 drop; tcp dport {{ {ports} }} tcp sport 6443 drop; }}; }}"
    );
    Cmd::new("nft").arg(rules).run();
    // The watch itself would not end for another five minutes, which is longer than this waits.
    ns.publish("web", &["192.0.2.1"]);
    let only_podnamed_has = format!("pod-0.{}", ns.fqdn("web"));
    eventually_eq("a new connection brings the change", ["192.0.2.1"], || {
        server.dig(&only_podnamed_has)
    });
    Cmd::new("nft").arg("delete table inet dead").run();
}

#[test]
fn a_full_state_volume_does_not_keep_the_pod_from_starting() {
    let (ns, volume) = (Namespace::new("full"), tempfile::tempdir().unwrap());
    let path = volume.path().display();
    Cmd::new("mount")
        .args(&format!("-t tmpfs -o size=16k tmpfs {path}"))
        .run();
    for file in ["objects.new", "objects.json"] {
        _ = fs::remove_file(volume.path().join("resolv.conf"));
        assert!(fs::write(volume.path().join(file), [b' '; 20_000]).is_err());
        let server = Server::start(&format!(
            "--namespace {ns} --state-dir {path} --write-resolv-conf {path}/resolv.conf"
        ));
        let written = fs::read_to_string(volume.path().join("resolv.conf")).unwrap();
        assert!(written.contains(&format!("nameserver {}", server.ip())));
    }
    Cmd::new("umount").args("--lazy").arg(volume.path()).run();
}

#[test]
fn a_relay_that_asks_for_tokens_takes_clients_with_public_addresses() {
    let ns = Namespace::new("public");
    Cmd::new("ip")
        .args("address replace 203.0.113.9/32 dev lo")
        .run();
    for (port, flags, status) in [
        (19154, "", "401"),
        (19155, "--relay-share all", "403"),
        (19156, "--allow 10.0.0.0/8", "403"),
    ] {
        // The kubelet's firewall lets no other address reach 127.0.0.0/8.
        let port = format!("203.0.113.9:{port}");
        let _relay = Server::start(&format!("--namespace {ns} --relay {port} {flags}"));
        eventually_eq("it answers", status, || {
            let curl =
                Cmd::new("curl").args("-s -o /dev/null -w %{http_code} --interface 203.0.113.9");
            curl.arg(format!("http://{port}/v1/watch")).try_run()
        });
    }
}
