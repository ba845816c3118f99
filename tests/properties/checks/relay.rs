//! Properties of what a relay and a sidecar send each other.

use std::sync::Arc;
use std::time::Instant;

use super::fixtures::settings_with;
use podnamed::cluster::catalog::sync::UpToDate;
use podnamed::cluster::catalog::{Catalog, Event};
use podnamed::cluster::relay::follower::Follower;
use podnamed::cluster::{DEMO, file};
use podnamed::dns::zone::{Scope, WantedService};
use podnamed::server::metrics::Metrics;
use podnamed::server::relay::hub::Hub;
use podnamed::server::relay::tenants::Identity;

fn catalog(variable: (&str, &str), metrics: &Arc<Metrics>, now: Instant) -> Catalog {
    Catalog::new(
        &settings_with(&[variable]),
        &[Scope::All],
        metrics.cluster.clone(),
        now,
    )
}

/// A sidecar that follows two Services of the demo, as subscriptions 1 and 2.
fn sidecar(metrics: &Arc<Metrics>, now: Instant) -> (Follower, Catalog) {
    let mut catalog = catalog(("WATCH_FROM", "127.0.0.1"), metrics, now);
    let mut follower = Follower::new(&catalog, metrics.cluster.clone(), now);
    follower.connected(&catalog, now);
    for service in ["shop/web", "shop/api"] {
        let want = WantedService {
            is_new: true,
            service: service.parse().unwrap(),
            endpoints: false,
            urgent: false,
        };
        follower.follow(want, &mut catalog, now);
    }
    (follower, catalog)
}

/// Whatever a relay is asked, it replies in lines that a sidecar can read, and then falls silent.
/// Once the subscriber has gone, nothing is left of it.
pub fn relay_requests(bytes: &[u8]) {
    let (metrics, now) = (Arc::new(Metrics::default()), Instant::now());
    let mut catalog = catalog(("RELAY", "127.0.0.1"), &metrics, now);
    let demo = file::parse(DEMO, &settings_with(&[]).selection.or(Scope::All), 100).unwrap();
    catalog.handle(Event::Snapshot(Scope::All, demo), now);
    catalog.handle(Event::UpToDate(Scope::All, UpToDate::Now), now);
    let (mut follower, mut own) = sidecar(&metrics, now);
    let mut hub = Hub::new(56 << 10, 1, metrics.clone());
    let id = hub.connect([127, 0, 0, 1].into(), now);
    let identity = Identity {
        namespace: "shop/shop".parse().ok(),
        ..Identity::default()
    };
    hub.admit(id, identity);
    for line in bytes.split(|&byte| byte == b'\n') {
        let Ok(request) = serde_json::from_slice(line) else {
            continue;
        };
        hub.request(id, request, &catalog, now);
        for line in hub
            .next_lines(id, &catalog, now)
            .split_inclusive(|&byte| byte == b'\n')
        {
            follower.receive(line, &mut own, now).unwrap();
        }
        assert!(hub.next_lines(id, &catalog, now).is_empty());
    }
    hub.disconnect(id);
    assert_eq!(
        (
            metrics.relay_subscribers.get(),
            metrics.relay_subscriptions.get()
        ),
        (0.0, 0.0)
    );
}

/// Whatever a relay sends, a sidecar loads only the Services that it asked for, and can make their
/// records.
pub fn relay_replies(bytes: &[u8]) {
    let (metrics, now) = (Arc::new(Metrics::default()), Instant::now());
    let (mut follower, mut catalog) = sidecar(&metrics, now);
    let mut lines = bytes.split(|&byte| byte == b'\n');
    _ = lines.try_for_each(|line| follower.receive(line, &mut catalog, now));
    follower.disconnected(false, &mut catalog, now);
    follower.connected(&catalog, now);
    relay_requests(&follower.take_unsent());
    let zone = catalog.zone.read();
    assert!(
        zone.services()
            .all(|it| ["shop/web", "shop/api"].contains(&&*it.id.to_string()))
    );
    zone.records().for_each(drop);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The examples of the protocol's page, which the fuzz targets start from too.
    fn examples() -> String {
        let lines = include_str!("../../../docs/reference/relay.md").lines();
        let lines = lines.filter(|line| line.starts_with('{'));
        Vec::from_iter(lines)
            .join("\n")
            .replace("\"subscription\":7", "\"subscription\":1")
    }

    #[test]
    fn the_examples_of_the_protocol_are_understood() {
        let (metrics, now) = (Arc::new(Metrics::default()), Instant::now());
        let (mut follower, mut catalog) = sidecar(&metrics, now);
        let examples = examples();
        let (requests, replies): (Vec<_>, _) =
            examples.lines().partition(|it| it.contains("SUBSCRIBE"));
        for line in requests {
            let request = serde_json::from_str(line).unwrap();
            assert!(!matches!(
                request,
                podnamed::cluster::relay::protocol::Request::Unknown
            ));
        }
        for line in replies {
            follower
                .receive(line.as_bytes(), &mut catalog, now)
                .unwrap();
        }
        let zone = catalog.zone.read();
        assert_eq!((zone.services().len(), zone.own_zone()), (1, Some("eu-1a")));
    }

    #[test]
    fn damaged_lines_are_taken_or_refused() {
        let whole = examples().into_bytes();
        let replies = whole
            .windows(17)
            .position(|it| it == br#"{"type":"BOOKMARK"#)
            .unwrap();
        for at in (0..whole.len()).step_by(3) {
            let mut damaged = whole.clone();
            damaged[at] = b"9x\"}/"[at % 5];
            relay_requests(&damaged);
            relay_replies(&damaged[replies..]);
        }
    }
}
