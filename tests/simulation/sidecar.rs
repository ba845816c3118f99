//! Stands in for `listen`: runs the real resolver between the clients and the network.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use rand::SeedableRng;
use rand::rngs::StdRng;

use super::clients::{ClientEvent, Clients, Run, Sent};
use super::cluster::Cluster;
use super::messages::{self, Heard};
use super::network::{self, Network, News, SocketEvent};
use super::scenario::{ClusterEvent, Scenario, ms};
use super::timeline::Timeline;
use crate::fixtures::settings_with;
use podnamed::config::Settings;
use podnamed::dns::forwarder::sockets::{Fault, Report};
use podnamed::dns::question::{Client, Ticket};
use podnamed::dns::resolver::{Action, Event, Handled, Resolver};
use podnamed::dns::rules::routes::{Address, Protocol};
use podnamed::server::metrics::Metrics;

/// After the last look-up, podnamed must send nothing later than this.
const QUIET_AFTER: Duration = ms(150_000);
/// More timers than this at one instant are a busy loop.
const SPINS: u32 = 1000;

static DEFAULTS: LazyLock<Settings> = LazyLock::new(|| settings_with(&[]));

enum Happening {
    Client(ClientEvent),
    Query(Sent),
    Socket(SocketEvent),
    Cluster(ClusterEvent),
    /// The catalog's records may have become stale or expired by now.
    CatalogTime,
}

struct Sidecar<'a> {
    scenario: &'a Scenario,
    epoch: Instant,
    timeline: Timeline<Happening>,
    clients: Clients<'a>,
    network: Network<'a>,
    cluster: Cluster<'a>,
    resolver: Resolver,
    /// The look-up of each query that waits, and whether it came over TCP.
    tickets: BTreeMap<Ticket, (usize, bool)>,
    metrics: Arc<Metrics>,
}

/// Panics if the resolver goes over its budget, leaves a query unanswered, or does not come to rest.
pub fn run(scenario: &Scenario, traced: bool) -> Run {
    let mut settings = DEFAULTS.clone();
    let protocol = if scenario.over_tcp {
        Protocol::Tcp
    } else {
        Protocol::Udp
    };
    let address = |upstream| Address {
        socket: network::address(upstream),
        protocol: protocol.clone(),
    };
    settings.resolver.routes.default = (0..scenario.upstreams.len()).map(address).collect();
    settings.resolver.client_timeout = scenario.timeout;
    settings.resolver.cache_size = scenario.cache_size;

    let (epoch, metrics) = (Instant::now(), Arc::new(Metrics::default()));
    let cluster = Cluster::new(epoch, &settings, metrics.clone());
    let random = StdRng::seed_from_u64(scenario.seed);
    let mut timeline = Timeline::new(traced);
    for &(time, event) in &scenario.cluster {
        timeline.at(time, Happening::Cluster(event));
    }
    let mut sidecar = Sidecar {
        scenario,
        epoch,
        clients: Clients::new(scenario, 1, &mut timeline),
        timeline,
        network: Network::new(scenario),
        resolver: Resolver::new(
            &settings.resolver,
            cluster.catalog.zone.clone(),
            scenario.budget,
            random,
            metrics.dns.clone(),
        ),
        cluster,
        tickets: BTreeMap::new(),
        metrics,
    };
    sidecar.run();
    Run {
        endings: sidecar.clients.endings(),
        sent: sidecar.clients.sent,
        packets: sidecar.network.packets,
        connections: sidecar.network.connections,
        trace: sidecar.timeline.trace.unwrap_or_default(),
    }
}

impl Sidecar<'_> {
    fn run(&mut self) {
        let last = self
            .scenario
            .lookups
            .iter()
            .map(|lookup| lookup.at)
            .max()
            .unwrap_or_default();
        let (mut last_timer, mut spins) = (Duration::ZERO, 0);
        loop {
            let timer = self.resolver.next_timer().map(|timer| timer - self.epoch);
            // As in `listen`, what has come during a pause is read before the timers fire.
            let timer = timer.map(|timer| self.scenario.resumed(timer));
            let next = self.timeline.next_time();
            match timer.filter(|&timer| next.is_none_or(|next| timer < next)) {
                Some(timer) => {
                    spins = if timer > last_timer { 0 } else { spins + 1 };
                    last_timer = timer;
                    assert!(
                        spins < SPINS,
                        "it never comes to rest: {spins} timers at {timer:?}"
                    );
                    self.timeline.now = self.timeline.now.max(timer);
                    self.resolver.handle(self.now(), Event::Timer);
                }
                None => match self.timeline.advance() {
                    Some(happening) => self.handle(happening),
                    None => break,
                },
            }
            self.act();
        }
        let last_sent = self.network.packets.last().map(|packet| packet.sent);
        assert!(
            last_sent < Some(last + QUIET_AFTER),
            "it was still asking at {last_sent:?}"
        );
        let left = (
            self.tickets.len(),
            self.network.open_sockets(),
            self.resolver.bytes(),
        );
        assert_eq!(left, (0, 0, 0), "queries, sockets and bytes are left over");
    }

    fn now(&self) -> Instant {
        self.epoch + self.timeline.now
    }

    fn handle(&mut self, happening: Happening) {
        let (now, resumed) = (self.now(), self.scenario.resumed(self.timeline.now));
        match happening {
            Happening::Client(event) => {
                for sent in self.clients.handle(event, &mut self.timeline) {
                    self.handle(Happening::Query(sent));
                }
            }
            Happening::Query(_) | Happening::Socket(_) if resumed > self.timeline.now => {
                self.timeline.at(resumed, happening);
            }
            Happening::Query(sent) => {
                // The catalog's own timer may be due at this very moment.
                self.cluster.catalog.handle_time(now);
                self.query(&sent);
            }
            Happening::Socket(event) if !self.network.hear(self.timeline.now, &event) => {}
            Happening::Socket(SocketEvent { socket, news, .. }) => {
                let report = match &news {
                    News::Connected => Report::Connected,
                    News::Reply(reply) => Report::Received(reply),
                    News::Closed => Report::Failed(Fault::Network("closed".into())),
                };
                self.resolver.handle(now, Event::Upstream(socket, report));
            }
            Happening::Cluster(event) => {
                self.timeline
                    .note(|| format!(": in the cluster, {event:?}"));
                self.cluster.handle(now, self.timeline.now, event);
                self.handle(Happening::CatalogTime);
            }
            Happening::CatalogTime => {
                if let Some(next) = self.cluster.catalog.handle_time(now) {
                    self.timeline.at(next - self.epoch, Happening::CatalogTime);
                }
                if resumed == self.timeline.now {
                    self.resolver.handle(now, Event::ZoneChanged);
                }
            }
        }
    }

    fn query(&mut self, sent: &Sent) {
        let lookup = &self.scenario.lookups[sent.lookup];
        let client = Client {
            address: ([127, 0, 0, lookup.client], 1).into(),
            tcp: sent.over_tcp,
        };
        let (query, mut reply) = (
            messages::query(&lookup.name, sent.spelling, sent.payload),
            Vec::new(),
        );
        match self.resolver.query(self.now(), &query, client, &mut reply) {
            Handled::Later(ticket) => _ = self.tickets.insert(ticket, (sent.lookup, sent.over_tcp)),
            _ => self.reply((sent.lookup, sent.over_tcp), &reply),
        }
    }

    fn reply(&mut self, (lookup, over_tcp): (usize, bool), reply: &[u8]) {
        let event = ClientEvent::Reply(lookup, 0, over_tcp, Heard::read(reply));
        self.timeline.at(self.timeline.now, event.into());
    }

    fn act(&mut self) {
        while let Some(action) = self.resolver.next_action() {
            match action {
                Action::Upstream(order) => self.network.carry_out(order, &mut self.timeline),
                Action::Show(_) => unreachable!("nobody taps"),
                Action::Reply(ticket, answer) => {
                    let (client, mut reply) = (self.tickets.remove(&ticket).unwrap(), Vec::new());
                    if let Some(answer) = answer {
                        answer.render(&mut reply);
                        self.reply(client, &reply);
                    }
                }
            }
        }
        // The second sum does not depend on the resolver's own accounting.
        let budget = self.scenario.budget;
        let seen = self.network.open_sockets() * budget.per_port
            + self.tickets.len() * size_of::<Ticket>();
        assert!(
            self.resolver.bytes() <= budget.waiting
                && seen <= budget.waiting + budget.upstream_connections / 16,
            "over the budget"
        );
        assert!(
            self.metrics.dns.cache_bytes.get() as u64 <= self.scenario.cache_size,
            "the cache is too large"
        );
    }
}

impl From<ClientEvent> for Happening {
    fn from(event: ClientEvent) -> Self {
        Self::Client(event)
    }
}

impl From<SocketEvent> for Happening {
    fn from(event: SocketEvent) -> Self {
        Self::Socket(event)
    }
}
