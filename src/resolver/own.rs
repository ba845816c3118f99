//! podnamed's own names: the fixed hosts, then the zone.

use std::net::IpAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::Name;

use super::delivery::Served;
use super::question::{Names, Question};
use crate::answer::Verdict;
use crate::hosts::Hosts;
use crate::metrics::Source;
use crate::wire::Reply;
use crate::zone::{Basis, SharedZone};

/// A [`Verdict`], encoded.
#[derive(Clone, Debug)]
pub(super) enum Own {
    Final(Served),
    /// For when the upstream has no records, fails or stays silent.
    Backup(Served),
    /// SRV records that the upstream's reply may correct, and the last reply that did.
    Doubted(Served, Weak<Reply>),
    Nothing,
    /// The Services have not been loaded yet.
    NotYet,
    /// A relay has been asked for the Service.
    Subscribing,
}

impl Own {
    pub fn served(&self) -> Option<&Served> {
        match self {
            Self::Final(served) | Self::Backup(served) | Self::Doubted(served, _) => Some(served),
            Self::Nothing | Self::NotYet | Self::Subscribing => None,
        }
    }
}

/// All that podnamed's own answer to one question depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Version {
    pub zone: Basis,
    hosts: u64,
}

pub(super) struct OwnNames {
    zone: Arc<SharedZone>,
    hosts: Hosts,
    reloads: u64,
}

impl OwnNames {
    pub fn new(zone: Arc<SharedZone>, hosts: Hosts) -> Self {
        let reloads = 0;
        Self {
            zone,
            hosts,
            reloads,
        }
    }

    pub fn set_hosts(&mut self, hosts: Hosts) {
        self.hosts = hosts;
        self.reloads += 1;
    }

    /// Grows with any change at all.
    pub fn generation(&self) -> u64 {
        self.zone.generation() + self.reloads
    }

    /// As `NAMESPACE/NAME`.
    pub fn pod_at(&self, address: IpAddr) -> Option<String> {
        self.zone.read().pod_at(address)
    }

    pub fn kind_of(&self, name: &Name) -> Names {
        match self.zone.read().is_cluster_name(name) {
            true => Names::Cluster,
            false => Names::Outside,
        }
    }

    /// Take it before the answer, which can then only be newer than it says.
    pub fn version(&self, question: &Question) -> Version {
        let mut zone = (self.zone.read()).basis(&question.name, question.query.record_type());
        zone.upstream_first = zone.upstream_first && !self.hosts.contains(&question.name);
        let hosts = self.reloads;
        Version { zone, hosts }
    }

    /// Builds the records, which for a large Service takes milliseconds.
    pub fn answer(&self, question: &Question) -> Own {
        let (verdict, source) = self.verdict(question);
        let served =
            |sections| Served::new(Reply::authoritative(&question.query, &sections), source);
        match verdict {
            Verdict::Own(sections) => Own::Final(served(sections)),
            Verdict::Fallback(sections) => Own::Backup(served(sections)),
            Verdict::Forward => Own::Nothing,
            Verdict::Wait => Own::NotYet,
            Verdict::Doubted(sections) => Own::Doubted(served(sections), Weak::new()),
            Verdict::Subscribe => match self
                .zone
                .subscribe(&question.name, question.query.record_type())
            {
                true => Own::Subscribing,
                false => Own::Nothing,
            },
        }
    }

    /// Doubted SRV records as `upstream` corrects them. `None` if there is nothing new in that.
    pub fn reconcile(&self, question: &Question, own: &Own, upstream: &Rc<Reply>) -> Option<Own> {
        let Own::Doubted(served, last) = own else {
            return None;
        };
        if Rc::ptr_eq(&served.reply, upstream) || last.as_ptr() == Rc::as_ptr(upstream) {
            return None;
        }
        let query = &question.query;
        let corrected = upstream.sections(query).and_then(|upstream| {
            let before = served.reply.sections(query).unwrap_or_default();
            self.zone
                .read()
                .reconcile(&question.name, &before, &upstream)
        });
        let encode = |sections| Served::new(Reply::authoritative(query, &sections), Source::Zone);
        let served = corrected.map_or_else(|| served.clone(), encode);
        Some(Own::Doubted(served, Rc::downgrade(upstream)))
    }

    fn verdict(&self, question: &Question) -> (Verdict, Source) {
        if !question.query.is_internet() {
            return (Verdict::Forward, Source::Zone);
        }
        let (name, wanted) = (&question.name, question.query.record_type());
        let zone = self.zone.read();
        match self.hosts.lookup(name, wanted, zone.rules.ttl) {
            own @ Verdict::Own(_) => (own, Source::Hosts),
            from_hosts => match zone.lookup(name, wanted) {
                Verdict::Forward => (from_hosts, Source::Hosts),
                // A fixed name exists, whatever the zone thinks.
                Verdict::Own(miss) | Verdict::Fallback(miss)
                    if miss.code == ResponseCode::NXDomain && from_hosts != Verdict::Forward =>
                {
                    (from_hosts, Source::Hosts)
                }
                from_zone => (from_zone, Source::Zone),
            },
        }
    }
}
