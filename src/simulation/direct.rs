//! The baseline: the same clients ask the upstreams themselves, without podnamed.

use super::clients::{ClientEvent, Clients, Run};
use super::messages::{self, Asked, Heard};
use super::scenario::Scenario;
use super::timeline::Timeline;
use super::upstream::Packet;

pub fn run(scenario: &Scenario, traced: bool) -> Run {
    let mut timeline = Timeline::<ClientEvent>::new(traced);
    let mut clients = Clients::new(scenario, scenario.upstreams.len(), &mut timeline);
    let mut tries = vec![[0; 3]; scenario.lookups.len()];
    let (mut packets, mut connections) = (Vec::new(), 0);
    while let Some(event) = timeline.advance() {
        for sent in clients.handle(event, &mut timeline) {
            let (now, upstream) = (timeline.now, sent.server);
            let query = messages::query(scenario.lookups[sent.lookup].target(), sent.payload);
            let asked = Asked::read(&query);
            let over_tcp = sent.over_tcp || scenario.over_tcp;
            let number = &mut tries[sent.lookup][upstream];
            *number += u32::from(!over_tcp);
            connections += usize::from(over_tcp);
            let connected = now + scenario.upstreams[upstream].round_trip;
            let (packet, response) = match over_tcp.then(|| scenario.connect(now, upstream)) {
                None => scenario.exchange(now, upstream, &asked, false, *number),
                Some((_, Some(true))) => scenario.exchange(connected, upstream, &asked, true, 0),
                Some((fate, refused)) => {
                    let (name, ends) = (asked.name, refused.map(|_| connected));
                    (
                        Packet {
                            sent: now,
                            upstream,
                            name,
                            is_probe: false,
                            over_tcp,
                            fate,
                            ends,
                        },
                        refused.map(|_| None),
                    )
                }
            };
            timeline.note(|| packet.to_string());
            if let (Some(ends), Some(response)) = (packet.ends, response) {
                let heard = response.map_or(Heard::Unreachable, |reply| Heard::read(&reply));
                timeline.at(
                    ends,
                    ClientEvent::Reply(sent.lookup, upstream, sent.over_tcp, heard),
                );
            }
            packets.push(packet);
        }
    }
    Run {
        endings: clients.endings(),
        packets,
        connections,
        trace: timeline.trace.unwrap_or_default(),
    }
}
