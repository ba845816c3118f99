//! The shared Deployment.

use std::net::UdpSocket;
use std::thread;
use std::time::Duration;

use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};

use super::Release;
use crate::harness::*;

const REPLICAS: usize = 2;
const PODS: &str = "app.kubernetes.io/component=shared";
/// How long after the last pod is replaced kube-proxy learns of the restart.
const LAG: Duration = Duration::from_secs(2);
/// How long glibc waits for a reply.
const TIMEOUT: Duration = Duration::from_secs(5);

#[test]
fn a_rolling_restart_loses_no_look_up_even_in_a_short_outage_of_kube_proxy() {
    let (ns, shop) = (Namespace::new("shared"), Namespace::new("shop"));
    shop.publish("web", &["10.9.0.1"]);
    let release = Release::install(&ns, "shared: {enabled: true, clusterIP: 10.96.0.53}");
    let name = release.name("shared");
    let old_pods = ns.ready_pods(PODS, REPLICAS);
    let field = |kind, path| {
        ns.kubectl(&format!("get {kind} {name} -o jsonpath={{{path}}}"))
            .try_run()
    };
    eventually_eq("one pod may be evicted", "1", || {
        field("poddisruptionbudget", ".status.disruptionsAllowed")
    });

    // Cluster DNS has no such name, so each answer is podnamed's own.
    let pod_name = shop.fqdn("pod-0.web");
    let service = field("service", ".spec.clusterIP").unwrap();
    for transport in ["+tcp", "+notcp"] {
        eventually_eq("another namespace resolves", ["10.9.0.1"], || {
            dig(&format!("@{service} {transport} {pod_name}"))
        });
    }
    let outside = dig(&format!("@{service} www.example.test"));
    assert_eq!(outside.unwrap(), ["192.0.2.1"]);

    let lagging = Outage::of(Part::KubeProxy);
    let restart = || {
        ns.kubectl("rollout restart deployment").arg(&name).run();
        ns.rollout(&format!("deployment/{name}"));
        thread::sleep(LAG);
        drop(lagging);
        old_pods.iter().for_each(Pod::await_deletion);
    };
    // glibc takes a new port for each look-up. HAProxy keeps one, which conntrack ties to one pod.
    let kept = connect(&service);
    let (mut fresh_ports, mut one_flow) = (Vec::new(), Vec::new());
    thread::scope(|scope| {
        let restart = scope.spawn(restart);
        while !restart.is_finished() {
            fresh_ports.push(look_up(&connect(&service), &pod_name));
            one_flow.push(look_up(&kept, &pod_name));
            thread::sleep(Duration::from_millis(2));
        }
    });
    let asked = fresh_ports.len();
    let [fresh_ports, one_flow] =
        [fresh_ports, one_flow].map(|all| Vec::from_iter(all.into_iter().filter_map(Result::err)));
    eprintln!("lost of {asked} each: {fresh_ports:?} from fresh ports, {one_flow:?} in one flow");
    assert_eq!(fresh_ports, [""; 0]);
    // When kube-proxy moves a flow, a reply that is on its way at that instant has no way back.
    assert!(one_flow.len() <= 1);
    assert!(asked > 500, "that was no load");
}

fn connect(server: &str) -> UdpSocket {
    let socket = UdpSocket::bind("0.0.0.0:0").unwrap();
    socket.connect((server, 53)).unwrap();
    socket.set_read_timeout(Some(TIMEOUT)).unwrap();
    socket
}

/// One try, with no second.
fn look_up(socket: &UdpSocket, name: &str) -> Result<(), String> {
    let mut query = Message::query();
    query.add_query(Query::query(Name::from_ascii(name).unwrap(), RecordType::A));
    let mut buffer = [0; 512];
    let length = (socket.send(&query.to_vec().unwrap()))
        .and_then(|_| socket.recv(&mut buffer))
        .map_err(|error| error.to_string())?;
    let reply = Message::from_vec(&buffer[..length]).unwrap();
    ensure(reply.answers.len() == 1, format!("{reply:?}"))
}
