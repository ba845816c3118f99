//! podnamed's own names: those of the settings, then the cluster's.

use std::net::IpAddr;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::Name;

use super::delivery::Served;
use super::question::{Names, Question};
use crate::answer::Verdict;
use crate::metrics::Source;
use crate::names::{Overrides, Rule};
use crate::wire::{ExtendedError, Reply};
use crate::zone::{Dependencies, SharedZone};

/// A [`Verdict`], encoded.
#[derive(Clone, Debug)]
pub(super) enum Own {
    Final(Served),
    /// For when the upstream has no records, fails or stays silent.
    Backup(Served),
    /// SRV records that the upstream's reply may correct, and the last reply that did.
    StaleSrv(Served, Weak<Reply>),
    Nothing,
    /// The Services have not been loaded yet.
    NotYet,
    /// A relay has been asked for the Service.
    Subscribing,
}

impl Own {
    pub fn served(&self) -> Option<&Served> {
        match self {
            Self::Final(served) | Self::Backup(served) | Self::StaleSrv(served, _) => Some(served),
            Self::Nothing | Self::NotYet | Self::Subscribing => None,
        }
    }
}

/// All that podnamed's own answer to one question depends on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Version {
    pub zone: Dependencies,
    reloads: u64,
}

pub(super) struct OwnNames {
    zone: Arc<SharedZone>,
    pub overrides: Arc<Overrides>,
    reloads: u64,
}

impl OwnNames {
    pub fn new(zone: Arc<SharedZone>, overrides: Arc<Overrides>) -> Self {
        let reloads = 0;
        Self {
            zone,
            overrides,
            reloads,
        }
    }

    pub fn set_overrides(&mut self, overrides: Arc<Overrides>) {
        self.overrides = overrides;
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
        let mut zone =
            (self.zone.read()).dependencies(&question.name, question.query.record_type());
        zone.upstream_first = zone.upstream_first && self.overridden(question, 0).is_none();
        let reloads = self.reloads;
        Version { zone, reloads }
    }

    /// Whether the settings answer it, so that no upstream may be asked.
    pub fn is_settled(&self, question: &Question) -> bool {
        matches!(self.overridden(question, 0), Some((Verdict::Own(_), _)))
    }

    /// Who gives the CNAME at this question's name.
    pub fn source_of(&self, alias: &Question) -> Source {
        match self.overridden(alias, 0) {
            Some((Verdict::Own(_), rule)) => source(Some(rule)),
            _ => Source::Zone,
        }
    }

    /// Builds the records, which for a large Service takes milliseconds.
    pub fn answer(&self, question: &Question) -> Own {
        let (verdict, rule) = self.verdict(question);
        let served = |sections| {
            let reply = Reply::authoritative(&question.query, &sections);
            let reply = match rule {
                Some(Rule::Block) => reply.with_error(ExtendedError::Blocked, "by --block"),
                _ => reply,
            };
            Served::new(reply, source(rule))
        };
        match verdict {
            Verdict::Own(sections) => Own::Final(served(sections)),
            Verdict::Fallback(sections) => Own::Backup(served(sections)),
            Verdict::Forward => Own::Nothing,
            Verdict::Wait => Own::NotYet,
            Verdict::StaleSrv(sections) => Own::StaleSrv(served(sections), Weak::new()),
            Verdict::Subscribe => match self
                .zone
                .subscribe(&question.name, question.query.record_type())
            {
                true => Own::Subscribing,
                false => Own::Nothing,
            },
        }
    }

    /// StaleSrv SRV records as `upstream` corrects them. `None` if there is nothing new in that.
    pub fn reconcile(&self, question: &Question, own: &Own, upstream: &Rc<Reply>) -> Option<Own> {
        let Own::StaleSrv(served, last) = own else {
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
        Some(Own::StaleSrv(served, Rc::downgrade(upstream)))
    }

    fn overridden(&self, question: &Question, ttl: u32) -> Option<(Verdict, Rule)> {
        let query = Some(&question.query).filter(|query| query.is_internet())?;
        (self.overrides).lookup(&question.name, query.record_type(), ttl)
    }

    /// With the rule of the settings that gives it, unless the zone does.
    fn verdict(&self, question: &Question) -> (Verdict, Option<Rule>) {
        if !question.query.is_internet() {
            return (Verdict::Forward, None);
        }
        let zone = self.zone.read();
        let from_zone = || zone.lookup(&question.name, question.query.record_type());
        match self.overridden(question, zone.rules.ttl) {
            None => (from_zone(), None),
            Some((own @ Verdict::Own(_), rule)) => (own, Some(rule)),
            Some((backup, rule)) => match from_zone() {
                Verdict::Forward => (backup, Some(rule)),
                // A fixed name exists, whatever the zone thinks.
                Verdict::Own(miss) | Verdict::Fallback(miss)
                    if miss.code == ResponseCode::NXDomain =>
                {
                    (backup, Some(rule))
                }
                from_zone => (from_zone, None),
            },
        }
    }
}

fn source(rule: Option<Rule>) -> Source {
    match rule {
        None => Source::Zone,
        Some(Rule::Block | Rule::IpFamily) => Source::Blocked,
        Some(Rule::Host) => Source::Hosts,
        Some(Rule::Alias) => Source::Alias,
        Some(Rule::ZoneFile) => Source::File,
    }
}
