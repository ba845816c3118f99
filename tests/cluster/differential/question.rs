//! Every name that the random objects could have, and the asking of it.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::time::Duration;

use hickory_proto::op::{Edns, Message, Query, ResponseCode};
use hickory_proto::rr::{Name, RData, RecordType};

use super::world::{Family, HOSTNAMES, PODS, PORTS, SERVICES};
use crate::harness::Namespace;

#[derive(Debug)]
pub struct Question {
    pub name: String,
    pub kind: RecordType,
    pub about: About,
}

#[derive(Clone, Copy, Debug)]
pub enum About {
    Service(&'static str, Label),
    Reverse,
    PodRecord(IpAddr),
}

/// What stands before a Service's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Label {
    None,
    Port,
    Hostname,
    Address(u8, Family),
    PodName(u8),
    /// A shape that only CoreDNS has a rule for.
    Unknown,
}

/// Order, TTLs, priorities and weights are left out: the specification leaves them open.
#[derive(Debug, PartialEq)]
pub struct Answer {
    pub code: ResponseCode,
    pub records: BTreeSet<String>,
}

pub fn dashed(address: IpAddr) -> String {
    address.to_string().replace(['.', ':'], "-")
}

pub fn all(ns: &Namespace, cluster_ips: &BTreeSet<IpAddr>) -> Vec<Question> {
    use RecordType::{A, AAAA, CNAME, PTR, SRV};
    let addresses =
        || (0..PODS).flat_map(|pod| [Family::IPv4, Family::IPv6].map(|family| (pod, family)));

    let mut labels = vec![(String::new(), Label::None)];
    labels.extend(PORTS.map(|(name, protocol)| (format!("_{name}._{protocol}."), Label::Port)));
    labels.push(("_http._udp.".to_owned(), Label::Port));
    labels.extend(["http.tcp.", "any.", "_any._tcp."].map(|text| (text.into(), Label::Unknown)));
    labels.extend(HOSTNAMES.map(|name| (format!("{name}."), Label::Hostname)));
    labels.extend(addresses().map(|(pod, family)| {
        (
            dashed(family.address(pod)) + ".",
            Label::Address(pod, family),
        )
    }));
    labels.extend((0..PODS).map(|pod| (format!("pod-{pod}."), Label::PodName(pod))));

    let mut questions = Vec::new();
    let mut add = |name: String, kinds: &[RecordType], about| {
        questions.extend(kinds.iter().map(|&kind| Question {
            name: name.clone(),
            kind,
            about,
        }));
    };
    for service in SERVICES {
        for (prefix, label) in &labels {
            let name = format!("{prefix}{}.", ns.fqdn(service));
            add(
                name,
                &[A, AAAA, SRV, CNAME],
                About::Service(service, *label),
            );
        }
    }
    for (pod, family) in addresses() {
        let address = family.address(pod);
        let name = format!("{}.{ns}.pod.cluster.local.", dashed(address));
        add(name, &[A, AAAA], About::PodRecord(address));
        add(Name::from(address).to_string(), &[PTR], About::Reverse);
    }
    for &address in cluster_ips {
        add(Name::from(address).to_string(), &[PTR], About::Reverse);
    }
    questions
}

pub fn ask(server: SocketAddr, name: &str, kind: RecordType) -> Result<Answer, String> {
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(Name::from_ascii(name).unwrap(), kind));
    query.edns.insert(Edns::new()).set_max_payload(4096);

    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(30)))
        .unwrap();
    socket.connect(server).unwrap();
    socket.send(&query.to_vec().unwrap()).unwrap();
    let mut buffer = [0; 4096];
    let length = socket
        .recv(&mut buffer)
        .map_err(|error| format!("{server}: {error}"))?;

    let reply = Message::from_vec(&buffer[..length]).unwrap();
    assert!(!reply.metadata.truncation, "{reply}");
    let text = |data: &RData| match data {
        RData::SRV(srv) => format!("{} {}", srv.port, srv.target),
        other => other.to_string(),
    };
    Ok(Answer {
        code: reply.metadata.response_code,
        records: reply
            .answers
            .iter()
            .map(|record| text(&record.data))
            .collect(),
    })
}
