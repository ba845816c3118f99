//! A scenario's look-ups under way, whoever answers them.

use std::time::Duration;

use super::messages::Heard;
use super::scenario::Scenario;
use super::stub::{Answer, Ending, Stub};
use super::timeline::Timeline;
use super::upstream::Packet;

/// What happens to the look-up with this number.
#[derive(Debug)]
pub enum ClientEvent {
    Start(usize),
    Deadline(usize),
    /// From a nameserver, and whether over TCP.
    Reply(usize, usize, bool, Heard),
}

/// A query that a look-up sends.
pub struct Sent {
    pub lookup: usize,
    pub server: usize,
    pub over_tcp: bool,
    pub payload: Option<u16>,
}

/// All that was seen in one run.
pub struct Run {
    pub endings: Vec<Ending>,
    pub packets: Vec<Packet>,
    pub connections: usize,
    pub trace: Vec<(Duration, String)>,
}

impl Run {
    /// Counted from the last look-up, which is 0.
    pub fn took(&self, from_last: usize) -> Duration {
        self.endings[self.endings.len() - 1 - from_last].took
    }

    pub fn answer(&self, from_last: usize) -> Answer {
        self.endings[self.endings.len() - 1 - from_last]
            .answer
            .expect("it failed")
    }

    pub fn queries(&self, suffix: &str) -> usize {
        self.packets
            .iter()
            .filter(|it| !it.is_probe && it.name.ends_with(suffix))
            .count()
    }
}

pub struct Clients<'a> {
    scenario: &'a Scenario,
    servers: usize,
    stubs: Vec<Option<Stub>>,
}

impl<'a> Clients<'a> {
    pub fn new<E: From<ClientEvent>>(
        scenario: &'a Scenario,
        servers: usize,
        timeline: &mut Timeline<E>,
    ) -> Self {
        for (index, lookup) in scenario.lookups.iter().enumerate() {
            timeline.at(lookup.at, ClientEvent::Start(index).into());
        }
        let stubs = scenario.lookups.iter().map(|_| None).collect();
        Self {
            scenario,
            servers,
            stubs,
        }
    }

    pub fn handle<E: From<ClientEvent>>(
        &mut self,
        event: ClientEvent,
        timeline: &mut Timeline<E>,
    ) -> Vec<Sent> {
        let now = timeline.now;
        let (ClientEvent::Start(index)
        | ClientEvent::Deadline(index)
        | ClientEvent::Reply(index, ..)) = event;
        let lookup = &self.scenario.lookups[index];
        let stub =
            self.stubs[index].get_or_insert_with(|| Stub::start(now, lookup.stub, self.servers));
        if stub.ending.is_some() {
            return Vec::new();
        }
        match event {
            ClientEvent::Start(_) => timeline.note(|| {
                format!(
                    "{}: look-up {index} starts, by {:?}",
                    lookup.name, lookup.stub
                )
            }),
            ClientEvent::Deadline(_) => stub.handle_time(now),
            ClientEvent::Reply(_, server, over_tcp, heard) => {
                timeline.note(|| format!("{}: look-up {index} hears {heard:?}", lookup.name));
                stub.hear(now, server, over_tcp, heard);
            }
        }
        if !stub.to_send.is_empty() {
            timeline.at(stub.deadline, ClientEvent::Deadline(index).into());
        }
        let payload = stub.payload();
        let sent = stub.to_send.drain(..).map(|(server, over_tcp)| Sent {
            lookup: index,
            server,
            over_tcp,
            payload,
        });
        sent.collect()
    }

    /// Whether another look-up of the same name is under way.
    pub fn has_company(&self, index: usize) -> bool {
        let lookups = &self.scenario.lookups;
        let mut others = self
            .stubs
            .iter()
            .zip(lookups)
            .enumerate()
            .filter(|(other, _)| *other != index);
        others.any(|(_, (stub, other))| {
            stub.as_ref().is_some_and(|stub| stub.ending.is_none())
                && other.target() == lookups[index].target()
        })
    }

    pub fn endings(self) -> Vec<Ending> {
        self.stubs
            .into_iter()
            .map(|stub| stub.unwrap().ending.unwrap())
            .collect()
    }
}
