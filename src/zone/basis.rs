//! What an answer depends on, so that a change retires only the answers that it concerns.

use std::hash::BuildHasher;
use std::net::IpAddr;

use hickory_proto::rr::{Name, RecordType};

use super::labels::{is_wildcard, undashed};
use super::subscriptions::Sight;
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
    /// Whether the name is at or below a Service that does not exist, by a watch that is running.
    pub is_absent: bool,
}

impl Basis {
    const AWAITED: Self = Self {
        objects: 0,
        standing: Some(Standing::Awaited),
        upstream_first: false,
        is_absent: false,
    };

    /// Whether a running watch vouches for the zone's records.
    pub fn is_watched(&self) -> bool {
        self.standing == Some(Standing::Current)
    }
}

impl Zone {
    /// Builds no record, so its cost does not follow the size of a Service.
    pub fn basis(&self, name: &Name, wanted: RecordType) -> Basis {
        let mut is_absent = false;
        let (objects, standing) = match self.labels_below_domain(name).as_deref() {
            Some([below @ .., service, namespace, "svc"]) => {
                let service = Id::new(namespace, service);
                // A Service that is absent may have come and gone since the last look.
                let revision = *self.revisions.get(&service).unwrap_or(&self.last_removal);
                let (sight, subscribed) = self.sight(&service, below);
                let objects = revision.max(subscribed).max(self.last_relocation);
                is_absent = matches!(sight, Sight::Watched(Standing::Current))
                    && !self.knows_of(&service)
                    && !is_wildcard(service.name())
                    && !is_wildcard(namespace);
                match sight {
                    Sight::Watched(standing) => (objects, Some(standing)),
                    Sight::Wanted => {
                        return Basis {
                            objects,
                            ..Basis::AWAITED
                        };
                    }
                    Sight::Elsewhere => (objects, None),
                }
            }
            Some([.., "svc"]) if self.rules.on_demand => (0, None),
            Some([namespace, "svc"]) => (self.last_change, self.standing(namespace)),
            Some([address, namespace, "pod"]) => (
                undashed(address).map_or(0, |address| self.revision_at(address)),
                (self.pod(address, namespace)).and_then(|(it, _)| self.standing_of(&it.id)),
            ),
            Some(["svc"]) => (0, self.scopes.first().map(|(_, standing)| *standing)),
            Some(_) => (0, None),
            None => reversed_address(name).map_or((0, None), |address| {
                // The one whose standing decides, since those of several may differ.
                let first = self.pointer(address).map(|(service, _)| service);
                let standing = first.and_then(|service| self.standing_of(&service.id));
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
            is_absent,
        }
    }

    /// Stands for all the Services that mention the address, and for the trust in each.
    fn revision_at(&self, address: IpAddr) -> u64 {
        self.services_at(address).fold(0, |others, service| {
            let standing = self.standing_of(&service.id);
            let own = (self.revisions.get(&service.id), standing.map(|it| it as u8));
            foldhash::quality::FixedState::default().hash_one((others, own))
        })
    }
}
