//! Random Services are created, changed and deleted, and podnamed and CoreDNS are asked for every name that they
//! could have. A difference is a rule of docs/reference/conformance.md, or a bug. `LAB_SEED=N` tries other Services.

mod question;
mod rules;
mod world;

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};
use std::{env, fs};

use hickory_proto::rr::RecordType;
use rand::SeedableRng;
use rand::rngs::StdRng;
use serde_json::{Value, json};

use self::question::ask;
use self::rules::{Difference, RULES};
use self::world::World;
use crate::harness::*;

const ROUNDS: u8 = 8;
const MARKER: &str = "192.0.2.99";

#[test]
fn podnamed_differs_from_coredns_only_on_purpose() {
    let seed = env::var("LAB_SEED").map_or(1, |seed| seed.parse().expect("LAB_SEED is a number"));
    let mut rng = StdRng::seed_from_u64(seed);
    let ns = Namespace::new("differential");
    let coredns = CoreDns::start(&ns);
    let options = format!(
        "serve --namespace {ns} --prefer local --upstream {}",
        coredns.outside
    );
    let podnamed = Server::from(podnamed(&options));
    let servers = [(podnamed.ip(), 53).into(), coredns.cluster];

    let mut world = World::default();
    let mut tally = BTreeMap::<&str, usize>::new();
    for round in 1..=ROUNDS {
        let before = world.objects();
        world.stir(&mut rng);
        replace(&ns, &before, &world.objects());
        catch_up(&ns, round, servers);

        let mut bugs = Vec::new();
        for question in question::all(&ns, &cluster_ips(&ns)) {
            let [ours, theirs] =
                servers.map(|server| ask(server, &question.name, question.kind).unwrap());
            let verdict = match (ours == theirs, ours.records.is_empty()) {
                (true, true) => Some("the same miss"),
                (true, false) => Some("the same records"),
                (false, _) => {
                    let difference = Difference {
                        world: &world,
                        question: &question,
                        ours: &ours,
                        theirs: &theirs,
                    };
                    RULES
                        .iter()
                        .find(|(_, rule)| rule(&difference))
                        .map(|(name, _)| *name)
                }
            };
            match verdict {
                Some(verdict) => *tally.entry(verdict).or_default() += 1,
                None => bugs.push(format!(
                    "{} {}: podnamed {ours:?}, CoreDNS {theirs:?}",
                    question.name, question.kind
                )),
            }
        }
        assert!(
            bugs.is_empty(),
            "seed {seed}, round {round}:\n{}\n{world:?}",
            bugs.join("\n")
        );
    }

    println!("{tally:#?}");
    assert!(tally["the same records"] > 500);
    let docs = project_file("docs/reference/conformance.md");
    for (rule, _) in RULES {
        assert!(docs.contains(rule), "{rule:?} is not documented");
        assert!(
            seed != 1 || tally.contains_key(rule),
            "{rule:?} is never needed"
        );
    }
}

fn replace(ns: &Namespace, old: &BTreeMap<String, Value>, new: &BTreeMap<String, Value>) {
    let items: Vec<_> = new.values().collect();
    if !items.is_empty() {
        ns.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
    }
    let gone: Vec<_> = old.keys().filter(|name| !new.contains_key(*name)).collect();
    if !gone.is_empty() {
        gone.iter().fold(ns.kubectl("delete"), Cmd::arg).run();
    }
}

/// Watches deliver in order, so a server that knows a new Service and its slice knows all that came before.
fn catch_up(ns: &Namespace, round: u8, servers: [SocketAddr; 2]) {
    let marker = format!("marker-{round}");
    ns.publish(&marker, &[MARKER]);
    for server in servers {
        eventually_eq(&format!("{server} has caught up"), [MARKER], || {
            Ok(Vec::from_iter(
                ask(server, &(ns.fqdn(&marker) + "."), RecordType::A)?.records,
            ))
        });
    }
}

fn cluster_ips(ns: &Namespace) -> BTreeSet<IpAddr> {
    let text = ns
        .kubectl("get services -o jsonpath={.items[*].spec.clusterIPs[*]}")
        .run();
    text.split_whitespace()
        .filter_map(|address| address.parse().ok())
        .collect()
}

/// The lab's CoreDNS once more, without the cache that would make each round take half a minute.
struct CoreDns {
    cluster: SocketAddr,
    /// podnamed's upstream. It says "forwarded" to every cluster name, so it cannot cover for one that podnamed lacks.
    outside: SocketAddr,
    _process: Running,
    _corefile: tempfile::NamedTempFile,
}

impl CoreDns {
    fn start(ns: &Namespace) -> Self {
        let ip = unused_loopback_address();
        let kubeconfig = env::var("KUBECONFIG").unwrap();
        let corefile = tempfile::NamedTempFile::new().unwrap();
        let text = format!(
            "example.test:53 example.test:54 {{
               bind {ip}
               forward . {CLUSTER_DNS}
             }}
             .:53 {{
               bind {ip}
               kubernetes cluster.local in-addr.arpa ip6.arpa {{
                 kubeconfig {kubeconfig} lab
                 namespaces {ns}
                 pods insecure
               }}
             }}
             .:54 {{
               bind {ip}
               template ANY ANY {{
                 answer \"{{{{ .Name }}}} 0 IN TXT forwarded\"
               }}
             }}"
        );
        fs::write(&corefile, text).unwrap();
        Self {
            cluster: (ip, 53).into(),
            outside: (ip, 54).into(),
            _process: Cmd::new("coredns")
                .args("-quiet -conf")
                .arg(corefile.path())
                .spawn(),
            _corefile: corefile,
        }
    }
}
