//! What `serve --demo` does once it is up: it says what to try, and gives `top` something to show.

use std::net::{SocketAddr, UdpSocket};

use hickory_proto::op::{Message, Query};
use hickory_proto::rr::{Name, RecordType};

use super::Error;
use super::output::print;
use crate::config::{Settings, reachable};
use crate::dns::zone::{Prefer, Scope};

/// How often an imagined application has asked for each. None needs an upstream.
const LOOK_UPS: [(&str, usize); 3] = [("db-0.db", 12), ("db-1.db", 4), ("db-9.db", 2)];

pub(super) fn begin(
    listener: SocketAddr,
    admin: SocketAddr,
    settings: &Settings,
) -> Result<(), Error> {
    let (domain, selection) = (&settings.zone.domain, settings.selection.or(Scope::All));
    let answers_itself = selection.contains("shop", "db") && settings.zone.prefer == Prefer::Local;
    let (server, admin) = (reachable(listener), reachable(admin));
    let client = UdpSocket::bind((server.ip(), 0))?;
    for (name, count) in LOOK_UPS.into_iter().filter(|_| answers_itself) {
        let name = Name::from_ascii(format!("{name}.shop.svc.{domain}")).unwrap_or_default();
        let query = Message::query()
            .add_query(Query::query(name, RecordType::A))
            .to_vec();
        for _ in 0..count {
            client.send_to(query.as_deref().unwrap_or_default(), server)?;
        }
    }
    print(|out| {
        writeln!(
            out,
            "A small example cluster is up. In another terminal, try:"
        )?;
        for (name, record_type) in [
            ("web", "SRV"),
            ("web-74df5dddbc-kjfql.web", "A"),
            ("_pg._tcp.db", "SRV"),
        ] {
            let (ip, port) = (server.ip(), server.port());
            writeln!(
                out,
                "  dig @{ip} -p {port} +short {name}.shop.svc.{domain} {record_type}"
            )?;
        }
        writeln!(out, "  podnamed top --admin {admin}")?;
        writeln!(out, "  curl http://{admin}/metrics")
    })
}
