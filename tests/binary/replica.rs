//! When a replica of the shared tier is ready.

use crate::support::*;

#[test]
fn a_replica_whose_upstream_is_its_own_service_is_never_ready() {
    let upstream = Upstream::giving("192.0.2.1");
    let service = |address: &str| {
        let mut service = headless("dns");
        service["spec"] = json!({"clusterIP": address, "clusterIPs": [address]});
        service
    };
    let api = Api::new(&[service(&upstream.address.ip().to_string())]);
    let server = api.serve(&upstream, "--behind shop/dns --sync-timeout never");
    eventually(true, || {
        server.get("/readyz").1.contains("own Service, shop/dns")
    });
    assert_eq!(
        (server.get("/readyz").0, server.get("/healthz").0),
        (503, 200)
    );
    assert_eq!(server.metric("replica_ready"), 0.0);
    server.logged("not ready");

    api.put(service("10.96.0.53"));
    assert_eq!(server.ready().metric("replica_ready"), 1.0);
}
