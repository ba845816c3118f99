//! Detects that a replica's upstream is the Service that the replica itself is behind (`--behind`).
//! During a rollout the old replicas still answer there, so no query reveals the loop until the
//! last of them has been replaced.

use std::cell::Cell;
use std::net::SocketAddr;

use tracing::error;

use crate::cluster::catalog::store::Store;
use crate::config::Settings;
use crate::dns::zone::{Id, Kind};

pub struct OwnService {
    service: Id,
    upstreams: Vec<SocketAddr>,
    logged: Cell<bool>,
}

impl OwnService {
    pub fn of(settings: &Settings) -> Option<Self> {
        let routes = &settings.resolver.routes;
        let upstreams = routes.lists().flatten();
        Some(Self {
            service: settings.behind.clone()?,
            upstreams: upstreams.map(|upstream| upstream.socket).collect(),
            logged: Cell::new(false),
        })
    }

    /// Why queries would loop, if they would. It is logged once.
    pub fn fault(&self, store: &Store) -> Option<String> {
        let why = self.find_fault(store)?;
        if !self.logged.replace(true) {
            error!(why, "not ready");
        }
        Some(why)
    }

    fn find_fault(&self, store: &Store) -> Option<String> {
        let Kind::ClusterIp(addresses) = &store.loaded_spec(&self.service)?.kind else {
            return None;
        };
        let is_own = |upstream: &&SocketAddr| addresses.contains(&upstream.ip().to_canonical());
        Some(format!(
            "the upstream {} is podnamed's own Service, {}, so queries would loop; set upstream to \
             cluster DNS's address",
            self.upstreams.iter().find(is_own)?,
            self.service
        ))
    }
}
