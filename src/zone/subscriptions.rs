//! Behind a relay, the zone holds each Service from the first question about it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use hickory_proto::rr::{Name, RecordType};
use serde::{Deserialize, Serialize};

use super::records::needs_endpoints;
use super::{Id, Kind, SyncState, Zone, is_label};

/// What a relay has said about a Service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum Presence {
    #[serde(rename = "Held")]
    Loaded,
    NoService,
    /// The namespace has no Service at all, which answers for every name in it.
    EmptyNamespace,
    /// The relay does not hold it, so it is cluster DNS's to answer.
    #[default]
    #[serde(rename = "NotHeld")]
    NotLoaded,
}

/// How much the zone knows of one Service.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Coverage {
    pub presence: Presence,
    /// Whether it has the endpoints, even if the Service has a cluster IP.
    pub endpoints: bool,
}

/// A question has shown that the zone needs this from the relay.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct WantedService {
    pub service: Id,
    pub endpoints: bool,
    /// For an SRV question, to which cluster DNS would give other targets.
    pub urgent: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Subscription {
    pub sync_state: SyncState,
    coverage: Coverage,
    revision: u64,
    /// Whether a question has needed it since [`Zone::clear_asked_flags`].
    asked: Arc<AtomicBool>,
}

/// What the zone can say about one Service's names.
#[derive(Debug)]
pub(super) enum Sight {
    /// It has the Service, or would have it if it existed.
    Watched(SyncState),
    /// It must ask the relay first.
    Wanted,
    Elsewhere,
}

impl Zone {
    /// `below` are the labels that precede the Service's own. The number changes with the sight.
    pub(super) fn sight(&self, service: &Id, below: &[&str]) -> (Sight, u64) {
        let sync_state =
            (self.sync_state(service.namespace())).filter(|_| self.rules.selects(service));
        match (sync_state, self.rules.on_demand) {
            (None, _) => (Sight::Elsewhere, 0),
            (Some(_), false) if self.is_dropped(service) => (Sight::Elsewhere, 0),
            (Some(sync_state), false) => (Sight::Watched(sync_state), 0),
            (Some(of_relay), true) => {
                let subscription = self.subscription_for(service);
                let sight = self.sight_through(subscription, of_relay, service, below);
                (sight, subscription.map_or(0, |it| it.revision))
            }
        }
    }

    /// `None` if the question does not need the relay, or no longer does.
    pub(super) fn want(&self, name: &Name, wanted: RecordType) -> Option<WantedService> {
        let [below @ .., service, namespace, "svc"] = &self.labels_below_domain(name)?[..] else {
            return None;
        };
        let service = Id::new(namespace, service);
        matches!(self.sight(&service, below).0, Sight::Wanted).then(|| WantedService {
            endpoints: needs_endpoints(below),
            urgent: wanted == RecordType::SRV,
            service,
        })
    }

    /// The trust in a Service that is held.
    pub(super) fn sync_state_of(&self, service: &Id) -> Option<SyncState> {
        let own = self.subscriptions.get(service).map(|it| it.sync_state);
        own.or_else(|| self.sync_state(service.namespace()))
    }

    fn subscription_for(&self, service: &Id) -> Option<&Subscription> {
        let for_namespace = || {
            let from_first = self.subscriptions.range(Id::new(service.namespace(), "")..);
            (from_first.take_while(|(id, _)| id.namespace() == service.namespace()))
                .map(|(_, subscription)| subscription)
                .filter(|it| it.sync_state != SyncState::Loading)
                .find(|it| it.coverage.presence == Presence::EmptyNamespace)
        };
        let subscription = self.subscriptions.get(service).or_else(for_namespace)?;
        subscription.asked.store(true, Ordering::Relaxed);
        Some(subscription)
    }

    fn sight_through(
        &self,
        subscription: Option<&Subscription>,
        of_relay: SyncState,
        id: &Id,
        below: &[&str],
    ) -> Sight {
        let endpoints = needs_endpoints(below);
        let wanted_unless = |sync_state| match sync_state {
            SyncState::Loading | SyncState::Current => Sight::Wanted,
            SyncState::Stale | SyncState::Expired => Sight::Elsewhere,
        };
        let Some(&Subscription {
            sync_state,
            coverage,
            ..
        }) = subscription
        else {
            return match is_label(id.name()) && is_label(id.namespace()) {
                true => wanted_unless(of_relay),
                false => Sight::Elsewhere,
            };
        };
        match (self.services.get(id), coverage.presence) {
            _ if sync_state == SyncState::Loading => Sight::Wanted,
            (Some(service), _) => match service.spec.kind {
                Kind::ClusterIp(_) if endpoints && !coverage.endpoints => wanted_unless(sync_state),
                _ => Sight::Watched(sync_state),
            },
            (None, _) if self.is_dropped(id) => Sight::Elsewhere,
            (None, Presence::NoService | Presence::EmptyNamespace) => Sight::Watched(sync_state),
            (None, Presence::Loaded | Presence::NotLoaded) => Sight::Elsewhere,
        }
    }

    /// Begins the subscription, if need be.
    pub fn set_coverage(&mut self, service: &Id, coverage: Coverage) {
        self.last_change += 1;
        let new = || Subscription {
            sync_state: SyncState::Loading,
            coverage,
            revision: 0,
            asked: Arc::new(true.into()),
        };
        let subscription = self
            .subscriptions
            .entry(service.clone())
            .or_insert_with(new);
        (subscription.coverage, subscription.revision) = (coverage, self.last_change);
    }

    pub fn unsubscribe(&mut self, service: &Id) {
        self.subscriptions.remove(service);
    }

    pub fn was_asked_about(&self, service: &Id) -> bool {
        (self.subscriptions.get(service)).is_some_and(|it| it.asked.load(Ordering::Relaxed))
    }

    pub fn clear_asked_flags(&mut self) {
        for subscription in self.subscriptions.values() {
            subscription.asked.store(false, Ordering::Relaxed);
        }
    }
}
