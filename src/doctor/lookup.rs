//! Puts the same query to podnamed and to cluster DNS.

use std::io;
use std::net::IpAddr;
use std::time::Instant;

use futures_util::future::join;
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RData, RecordType};
use tokio::time::timeout;

use super::server::{Server, TIMEOUT};
use crate::dns::rules::routes::Address;
use crate::dns::rules::{Rule, as_written};
use crate::server::control::{Explanation, Request};
use crate::server::transport::stream::Connector;
use crate::server::transport::stub::{self, Exchange};

pub(super) const NOT_ASKED: &str = "not asked, by --only";

/// An `Err` says why there is no reply.
pub(super) type Outcome = Result<Reply, String>;

pub(super) struct Reply {
    pub code: ResponseCode,
    /// The data of the answers of the type that was asked for, sorted.
    pub records: Vec<String>,
    /// How many records came by UDP, if not all fitted.
    pub truncated_to: Option<usize>,
    pub udp_bytes: usize,
    pub milliseconds: u128,
}

impl Reply {
    pub fn status(&self) -> String {
        match self.code {
            ResponseCode::NoError if self.records.is_empty() => "NODATA".into(),
            code => format!("{code:?}").to_uppercase(),
        }
    }
}

pub(super) fn records(outcome: &Outcome) -> &[String] {
    outcome.as_ref().map_or(&[], |reply| &reply.records)
}

pub(super) fn code(outcome: &Outcome) -> Option<ResponseCode> {
    outcome.as_ref().ok().map(|reply| reply.code)
}

pub(super) struct Lookup {
    pub name: Name,
    pub kind: RecordType,
    pub podnamed: Outcome,
    pub cluster_dns: Outcome,
}

/// How doctor's queries reach podnamed.
pub(super) enum Way {
    /// As if from this address. The server can tell them from the application's.
    Control(IpAddr),
    /// For a server that does not take doctor's commands.
    Listener(Address),
    None,
}

/// The two servers that doctor compares. One that failed an earlier check is not asked again.
pub(super) struct Servers {
    pub podnamed: Server,
    pub way: Way,
    pub cluster_dns: Option<Address>,
    pub connector: Connector,
}

impl Servers {
    pub async fn look_up(&self, name: &Name, kind: RecordType) -> Lookup {
        let theirs = self.ask_cluster_dns(name, kind);
        let (podnamed, cluster_dns) = join(self.ask_podnamed(name, kind), theirs).await;
        Lookup {
            name: name.clone(),
            kind,
            podnamed,
            cluster_dns,
        }
    }

    pub async fn ask_cluster_dns(&self, name: &Name, kind: RecordType) -> Outcome {
        let address = self.cluster_dns.as_ref().ok_or("no upstream replies")?;
        match self.podnamed.explain(name, kind).await {
            Some(Explanation::Rule {
                rule: Rule::Only, ..
            }) => Err(NOT_ASKED.into()),
            _ => ask(&self.connector, address, name, kind).await,
        }
    }

    async fn ask_podnamed(&self, name: &Name, kind: RecordType) -> Outcome {
        let from = match &self.way {
            Way::Control(from) => *from,
            Way::Listener(address) => return ask(&self.connector, address, name, kind).await,
            Way::None => return Err("no listener serves this pod".into()),
        };
        let send = async |message: &[u8], tcp| {
            let message = message.to_vec();
            let reply = self.podnamed.ask(Request::Query { message, from, tcp });
            let reply: Option<_> = reply.await.map_err(io::Error::other)?;
            reply.ok_or_else(|| io::Error::other("silent, like its upstream"))
        };
        timed(kind, stub::exchange(name, kind, false, send)).await
    }
}

pub(super) async fn ask(via: &Connector, to: &Address, name: &Name, kind: RecordType) -> Outcome {
    timed(kind, stub::ask(via, to, name, kind)).await
}

async fn timed(kind: RecordType, exchange: impl Future<Output = io::Result<Exchange>>) -> Outcome {
    let start = Instant::now();
    let exchange = (timeout(TIMEOUT, exchange).await)
        .map_err(|_| format!("silent for {} s", TIMEOUT.as_secs()))?
        .map_err(|error| error.to_string())?;
    let answers = exchange.message.answers.iter();
    let answers = answers.filter(|record| record.record_type() == kind);
    let mut records = Vec::from_iter(answers.map(|record| match &record.data {
        RData::SRV(it) => format!("{}:{}", as_written(&it.target), it.port),
        RData::PTR(target) => target.to_ascii(),
        other => other.to_string(),
    }));
    records.sort_unstable();
    Ok(Reply {
        code: exchange.message.metadata.response_code,
        records,
        truncated_to: exchange.truncated_to,
        udp_bytes: exchange.udp_bytes,
        milliseconds: start.elapsed().as_millis(),
    })
}
