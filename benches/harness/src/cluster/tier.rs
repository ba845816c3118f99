//! Replicas of the shared tier that relay, and sidecars that follow them.

use std::net::SocketAddr;

use anyhow::Result;

use super::{Lab, Service};
use crate::host;
use crate::kind::{Kind, Source};
use crate::options::Options;
use crate::servers::Server;

const PORT: u16 = 954;

pub struct Tier<'a> {
    lab: &'a Lab,
    upstream: SocketAddr,
    options: &'a Options,
    /// Where each replica relays. One that is replaced keeps its address.
    pub addresses: Vec<SocketAddr>,
    pub replicas: Vec<Server>,
}

impl<'a> Tier<'a> {
    /// Returns once each replica knows `service`.
    pub fn start(
        replicas: usize,
        service: &Service,
        lab: &'a Lab,
        upstream: SocketAddr,
        options: &'a Options,
    ) -> Result<Self> {
        let address = |_| SocketAddr::new(host::fresh_address().ip(), PORT);
        let mut tier = Self {
            lab,
            upstream,
            options,
            addresses: (0..replicas).map(address).collect(),
            replicas: Vec::new(),
        };
        tier.fill(service).map(|()| tier)
    }

    /// Starts the replicas that are missing at the end.
    pub fn fill(&mut self, service: &Service) -> Result<()> {
        for address in &self.addresses[self.replicas.len()..] {
            let flags = ["--all-namespaces", &format!("--relay={address}")];
            let replica = Server::spawn(
                Kind::Podnamed,
                self.lab.source(&flags),
                &[self.upstream],
                self.options,
            )?;
            replica.await_answer(&service.pod(0))?;
            self.replicas.push(replica);
        }
        Ok(())
    }

    /// It finds the replicas by a name, as it would those of a headless Service.
    pub fn sidecar(&self, flags: &[&str]) -> Result<Server> {
        let hosts = self
            .addresses
            .iter()
            .map(|it| format!("--host=tier.test={}", it.ip()));
        let mut all = Vec::from_iter(hosts);
        all.push(format!("--watch-from=tier.test:{PORT}"));
        let token = (self.options.scratch).join(format!("token-{}", fastrand::u64(..)));
        std::fs::write(&token, self.lab.api.token()?)?;
        all.push(format!("--watch-token={}", token.display()));
        all.extend(flags.iter().map(|&flag| flag.into()));
        Server::spawn(
            Kind::Podnamed,
            Source::Flags(&all),
            &[self.upstream],
            self.options,
        )
    }
}
