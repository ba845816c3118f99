//! Behind a relay, the zone subscribes to a Service when the first query about it arrives.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use hickory_proto::rr::{Name, RecordType};

use super::coverage::{Coverage, Presence, Subscription, WantedService};
use super::records::needs_endpoints;
use super::{Id, Kind, SyncState, Zone, is_label};

/// What the zone can say about one Service's names.
#[derive(Debug)]
pub(super) enum Visibility {
    /// It has the Service, or would have it if it existed.
    Watched(SyncState),
    /// It must ask the relay first.
    NeedsSubscription,
    NotWatched,
}

impl Zone {
    /// `below` are the labels that precede the Service's own. The number is the revision of the
    /// subscription, or 0 without one.
    pub(super) fn visibility(&self, service: &Id, below: &[&str]) -> (Visibility, u64) {
        let sync_state =
            (self.sync_state(service.namespace())).filter(|_| self.settings.selects(service));
        match (sync_state, self.settings.on_demand) {
            (None, _) => (Visibility::NotWatched, 0),
            (Some(_), false) if self.is_dropped(service) => (Visibility::NotWatched, 0),
            (Some(sync_state), false) => (Visibility::Watched(sync_state), 0),
            (Some(relay_state), true) => {
                let subscription = self.subscription_for(service);
                let visibility =
                    self.visibility_through_relay(subscription, relay_state, service, below);
                (visibility, subscription.map_or(0, |it| it.revision))
            }
        }
    }

    /// `None` if the query does not need the relay, or no longer does.
    pub(super) fn want(&self, name: &Name, wanted: RecordType) -> Option<WantedService> {
        let [below @ .., service, namespace, "svc"] = &self.labels_below_domain(name)?[..] else {
            return None;
        };
        let service = Id::new(namespace, service);
        matches!(
            self.visibility(&service, below).0,
            Visibility::NeedsSubscription
        )
        .then(|| WantedService {
            endpoints: needs_endpoints(below),
            urgent: wanted == RecordType::SRV,
            is_new: !self.subscriptions.contains_key(&service),
            service,
        })
    }

    /// The sync state of a Service that is loaded.
    pub(super) fn sync_state_of(&self, service: &Id) -> Option<SyncState> {
        let own = self.subscriptions.get(service).map(|it| it.sync_state);
        own.or_else(|| self.sync_state(service.namespace()))
    }

    pub(super) fn subscription_for(&self, service: &Id) -> Option<&Subscription> {
        let for_namespace = || {
            let from_first = self.subscriptions.range(Id::new(service.namespace(), "")..);
            (from_first.take_while(|(id, _)| id.namespace() == service.namespace()))
                .map(|(_, subscription)| subscription)
                .find(|it| it.sync_state != SyncState::Loading)
                .filter(|it| it.coverage.presence.covers_namespace())
        };
        let subscription = self.subscriptions.get(service).or_else(for_namespace)?;
        subscription.asked.store(true, Ordering::Relaxed);
        Some(subscription)
    }

    fn visibility_through_relay(
        &self,
        subscription: Option<&Subscription>,
        relay_state: SyncState,
        id: &Id,
        below: &[&str],
    ) -> Visibility {
        let endpoints = needs_endpoints(below);
        let wanted_unless = |sync_state| match sync_state {
            SyncState::Loading | SyncState::Current => Visibility::NeedsSubscription,
            SyncState::Stale | SyncState::Expired => Visibility::NotWatched,
        };
        let Some(&Subscription {
            sync_state,
            coverage,
            ..
        }) = subscription
        else {
            return match is_label(id.name()) && is_label(id.namespace()) {
                true => wanted_unless(relay_state),
                false => Visibility::NotWatched,
            };
        };
        match (self.services.get(id), coverage.presence) {
            _ if sync_state == SyncState::Loading => Visibility::NeedsSubscription,
            (Some(service), _) => match service.spec.kind {
                Kind::ClusterIp(_) if endpoints && !coverage.endpoints => wanted_unless(sync_state),
                _ => Visibility::Watched(sync_state),
            },
            (None, _) if self.is_dropped(id) => Visibility::NotWatched,
            (None, Presence::NoService | Presence::EmptyNamespace) => {
                Visibility::Watched(sync_state)
            }
            (None, _) => Visibility::NotWatched,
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
