//! Routes and fixed hosts, and their reloading.

use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn the_longest_suffix_wins() {
    let [default, corp, lab] = ["192.0.2.1", "192.0.2.2", "192.0.2.3"].map(Upstream::giving);
    let routes = format!(
        "--route Internal={} --route cfcr.internal.=tcp://{}",
        corp.address, lab.address
    );
    let server = Server::forwarding_to(&default, &routes);
    assert_eq!(server.ask("master.CFCR.internal. A"), "192.0.2.3");
    assert_eq!(server.ask("cfcr.internal. A"), "192.0.2.3");
    assert_eq!(server.ask("xcfcr.internal. A"), "192.0.2.2");
    assert_eq!(server.ask("internal.test. A"), "192.0.2.1");
}

#[test]
fn hosts_come_before_everything_and_have_ptrs() {
    let folder = Folder::new();
    let file = folder.write(
        "hosts",
        "10.9.0.2 db.corp db # the second\nfd00::2 db.corp\n",
    );
    let upstream = Upstream::failing(ResponseCode::NXDomain);
    let server = Server::with_objects(
        &upstream,
        &format!("--host api.shop.svc.cluster.local=10.9.0.1 --hosts-file {file}"),
    );
    assert_eq!(server.ask("api.shop~ A"), "10.9.0.1");
    assert_eq!(server.ask("api.shop~ AAAA"), "NODATA");
    assert_eq!(server.ask("alias.shop~ A"), "10.9.0.1 | api.shop~");
    assert_eq!(server.ask("DB.corp. AAAA"), "fd00::2");
    assert_eq!(server.ask("2.0.9.10.in-addr.arpa. PTR"), "db.corp.");
    assert!(upstream.asked().is_empty());
    assert_eq!(server.ask("db.corp. MX"), "NODATA");
    upstream.asked_about("db.corp.");
    assert_eq!(server.ask("api.shop~ SRV"), "0 100 80 api.shop~");
}

#[test]
fn a_hosts_file_reloads_and_a_broken_or_empty_one_keeps_what_was_there() {
    let folder = Folder::new();
    let file = folder.write("hosts", "10.9.0.1 a.corp\n");
    let server = Server::forwarding_to(
        &Upstream::giving("192.0.2.1"),
        &format!("--hosts-file {file}"),
    );
    assert_eq!(server.ask("b.corp. A"), "192.0.2.1");
    folder.write("hosts", "10.9.0.2 b.corp\n");
    eventually("10.9.0.2", || server.ask("b.corp. A"));
    assert_eq!(server.ask("a.corp. A"), "192.0.2.1");
    for (complaints, text) in (1..).zip(["10.9.0.3 b.corp\nb.corp\n", "\n"]) {
        folder.write("hosts", text);
        eventually(complaints, || server.lines("cannot reload").len());
        assert_eq!(server.ask("b.corp. A"), "10.9.0.2");
    }
    folder.write("hosts", "# none\n");
    eventually("192.0.2.1", || server.ask("b.corp. A"));
}

#[test]
fn routes_reload_through_a_config_maps_swap_of_links() {
    let [default, old, new] = ["192.0.2.1", "192.0.2.2", "192.0.2.3"].map(Upstream::giving);
    let folder = Folder::new();
    let publish = |version: &str, text: String| {
        std::fs::create_dir(folder.path(version)).unwrap();
        folder.write(&format!("{version}/config.yaml"), text);
        symlink(version, folder.path("..data_tmp")).unwrap();
        std::fs::rename(folder.path("..data_tmp"), folder.path("..data")).unwrap();
    };
    publish("..1", format!("route: corp={}\n", old.address));
    symlink("..data/config.yaml", folder.path("config.yaml")).unwrap();
    let server = Server::forwarding_to(
        &default,
        &format!("--config {}", folder.path("config.yaml")),
    );
    assert_eq!(server.ask("a.corp. A"), "192.0.2.2");

    publish("..2", format!("route: corp={}\nttl: 7\n", new.address));
    server.logged("reloaded");
    eventually("192.0.2.3", || server.ask("a.corp. A"));
    assert_eq!(server.logged("at the next start")["setting"], "ttl");
    eventually(false, || {
        server
            .get("/metrics")
            .1
            .contains(&format!("{}\"", old.address))
    });

    publish("..3", "route: corp=dns.corp\n".into());
    server.logged("cannot reload");
    assert_eq!(server.ask("b.corp. A"), "192.0.2.3");
}
