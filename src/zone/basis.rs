//! What an answer depends on, so that a change retires only the answers that it concerns.

use std::hash::BuildHasher;
use std::net::IpAddr;

use hickory_proto::rr::{Name, RecordType};

use super::labels::undashed;
use super::{Id, Standing, Zone};
use crate::answer::reversed_address;

/// While a question's basis stays equal, so does the zone's verdict on it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Basis {
    /// Changes with the objects behind the name. 0 if the zone has nothing to do with it.
    pub objects: u64,
    standing: Option<Standing>,
    /// Whether the upstream is asked before any records of the zone are used.
    pub upstream_first: bool,
}

impl Basis {
    /// Whether a running watch vouches for the zone's records.
    pub fn is_watched(&self) -> bool {
        self.standing == Some(Standing::Current)
    }
}

impl Zone {
    /// Builds no record, so its cost does not follow the size of a Service.
    pub fn basis(&self, name: &Name, wanted: RecordType) -> Basis {
        let (objects, standing) = match self.labels_below_domain(name).as_deref() {
            Some([.., service, namespace, "svc"]) => {
                let revision = self.revisions.get(&Id::new(namespace, service));
                // A Service that is absent may have come and gone since the last look.
                let revision = revision.copied().unwrap_or(self.last_removal);
                (revision.max(self.last_relocation), self.standing(namespace))
            }
            Some([namespace, "svc"]) => (self.last_change, self.standing(namespace)),
            Some([address, namespace, "pod"]) => (
                undashed(address).map_or(0, |address| self.revision_at(address)),
                self.standing(namespace),
            ),
            Some(["svc"]) => (0, self.scopes.first().map(|(_, standing)| *standing)),
            Some(_) => (0, None),
            None => reversed_address(name).map_or((0, None), |address| {
                let first = self.services_at(address).next();
                let standing = first.and_then(|service| self.standing(service.id.namespace()));
                (self.revision_at(address), standing)
            }),
        };
        // An SRV question may wait for the first list, or keep the zone's targets in an outage.
        let upstream_first = standing.is_some_and(|standing| match wanted {
            RecordType::SRV => standing == Standing::Expired,
            _ => standing != Standing::Current || self.rules.prefer_upstream,
        });
        Basis {
            objects: standing.map_or(0, |_| objects),
            standing,
            upstream_first,
        }
    }

    /// Stands for all the Services that mention the address, and for the trust in each.
    fn revision_at(&self, address: IpAddr) -> u64 {
        self.services_at(address).fold(0, |others, service| {
            let standing = self.standing(service.id.namespace());
            let own = (self.revisions.get(&service.id), standing.map(|it| it as u8));
            foldhash::quality::FixedState::default().hash_one((others, own))
        })
    }
}
