//! Stands in for `transport`: carries out the resolver's orders against the modelled upstreams.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use super::messages::Asked;
use super::scenario::{Scenario, ms};
use super::timeline::Timeline;
use super::upstream::{Fate, Packet, Response};
use crate::resolver::{Order, SocketId};

/// As CoreDNS does.
const CLOSES_IDLE_AFTER: Duration = ms(8000);

pub enum SocketEvent {
    Connected(SocketId),
    Response(SocketId, Response),
}

struct Connection {
    upstream: usize,
    /// It answers in order, so a slow name holds up all behind it.
    busy_until: Duration,
}

pub struct Network<'a> {
    scenario: &'a Scenario,
    /// With `None` for a UDP socket.
    open: BTreeMap<SocketId, Option<Connection>>,
    /// How many datagrams have gone to each upstream for a name, by the size that they offer.
    tries: BTreeMap<String, BTreeMap<(usize, Option<u16>), u32>>,
    probes: u32,
    pub packets: Vec<Packet>,
    pub connections: usize,
}

pub fn address(upstream: usize) -> SocketAddr {
    SocketAddr::from(([192, 0, 2, 1], 1 + upstream as u16))
}

impl<'a> Network<'a> {
    pub fn new(scenario: &'a Scenario) -> Self {
        Self {
            scenario,
            open: BTreeMap::new(),
            tries: BTreeMap::new(),
            probes: 0,
            packets: Vec::new(),
            connections: 0,
        }
    }

    /// The next packets for the name meet the fates that a direct client's first ones do.
    pub fn count_tries_anew(&mut self, name: &str) {
        self.tries.remove(name);
    }

    pub fn is_open(&self, socket: SocketId) -> bool {
        self.open.contains_key(&socket)
    }

    pub fn open_sockets(&self) -> usize {
        self.open.len()
    }

    pub fn carry_out<E: From<SocketEvent>>(&mut self, order: Order, timeline: &mut Timeline<E>) {
        let (now, scenario) = (timeline.now, self.scenario);
        let (socket, (packet, response)) = match order {
            Order::Close(socket) => {
                self.open.remove(&socket);
                return;
            }
            Order::Send(socket, to, query) => {
                let (upstream, asked) = (usize::from(to.port() - 1), Asked::read(&query));
                let tries = match asked.is_probe {
                    true => &mut self.probes,
                    false => (self.tries.entry(asked.name.clone()).or_default())
                        .entry((upstream, asked.payload))
                        .or_default(),
                };
                *tries += 1;
                self.open.insert(socket, None);
                (
                    socket,
                    scenario.exchange(now, upstream, &asked, false, *tries),
                )
            }
            Order::Connect(socket, to) => {
                return self.connect(socket, usize::from(to.socket.port() - 1), timeline);
            }
            Order::Write(socket, query) => {
                let connection = self.open.get_mut(&socket).unwrap().as_mut().unwrap();
                assert!(
                    now < connection.busy_until.saturating_add(CLOSES_IDLE_AFTER),
                    "a connection was kept too long"
                );
                let start = now.max(connection.busy_until.min(now + ms(3_600_000)));
                let exchange =
                    scenario.exchange(start, connection.upstream, &Asked::read(&query), true, 0);
                connection.busy_until = exchange.0.ends.unwrap_or(Duration::MAX);
                (socket, exchange)
            }
        };
        timeline.note(|| packet.to_string());
        if let (Some(ends), Some(response)) = (packet.ends, response) {
            timeline.at(ends, SocketEvent::Response(socket, response).into());
        }
        self.packets.push(packet);
    }

    fn connect<E: From<SocketEvent>>(
        &mut self,
        socket: SocketId,
        upstream: usize,
        timeline: &mut Timeline<E>,
    ) {
        let sent = timeline.now;
        let ready = sent + self.scenario.upstreams[upstream].round_trip;
        self.open.insert(
            socket,
            Some(Connection {
                upstream,
                busy_until: ready,
            }),
        );
        self.connections += 1;
        let (fate, is_accepted) = self.scenario.connect(sent, upstream);
        timeline.note(|| format!(": connecting to upstream {upstream} is {fate:?}"));
        match is_accepted {
            Some(true) => timeline.at(ready, SocketEvent::Connected(socket).into()),
            Some(false) => timeline.at(ready, SocketEvent::Response(socket, None).into()),
            None => {}
        }
        if fate != Fate::Answered {
            let (name, ends) = (String::new(), is_accepted.map(|_| ready));
            self.packets.push(Packet {
                sent,
                upstream,
                name,
                is_probe: true,
                over_tcp: true,
                fate,
                ends,
            });
        }
    }
}
