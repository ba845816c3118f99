//! A CoreDNS in cluster DNS's place, and a node's cache before it.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::Result;

use crate::cluster::{Lab, Service};
use crate::host::{fresh_node_address, output};
use crate::kind::{Kind, Source};
use crate::options::Options;
use crate::servers::Server;

pub struct ClusterDns {
    pub server: Server,
}

impl ClusterDns {
    /// It has no cache, so that every outside name takes as long as `outside` does.
    pub fn start(
        lab: &Lab,
        outside: SocketAddr,
        loss_percent: u8,
        known: &Service,
        options: &Options,
    ) -> Result<Self> {
        let kubernetes = format!(
            "kubernetes cluster.local {{\n kubeconfig {} lab\n pods insecure\n ttl 30\n }}",
            lab.kubeconfig.display()
        );
        let blocks = [
            ("cluster.local", kubernetes),
            // A node's cache refreshes its answers over TCP, and `outside` has only UDP.
            (".", format!("forward . {outside} {{\n prefer_udp\n }}")),
        ];
        let (address, source) = (fresh_node_address()?, Source::Blocks(&blocks));
        let server = Server::spawn_at(address, Kind::CoreDns, source, &[], options)?;
        server.await_answer(&known.a())?;
        if loss_percent > 0 {
            // On the way in, so that the sender sees no error, and TCP loses packets too.
            output(Command::new("nft").arg(format!(
                "table inet loss {{ chain input {{ type filter hook input priority 0; \
                 ip daddr {} th dport 53 numgen random mod 100 < {loss_percent} drop; }}; }}",
                server.address.ip()
            )))?;
        }
        Ok(Self { server })
    }

    /// NodeLocal DNSCache, or without its binary a CoreDNS that has its Corefile.
    pub fn node_cache(&self, options: &Options) -> Result<Server> {
        let kind = match options.program(Kind::NodeLocal) {
            Some(_) => Kind::NodeLocal,
            None => Kind::CoreDns,
        };
        let (address, upstreams) = (fresh_node_address()?, [self.server.address]);
        Server::spawn_at(address, kind, Source::Nothing, &upstreams, options)
    }
}
