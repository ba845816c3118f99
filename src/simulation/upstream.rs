//! What the modelled upstreams do with a message. It is the same whoever sent it.

use std::fmt;
use std::hash::BuildHasher;
use std::time::Duration;

use hickory_proto::op::ResponseCode;

use super::messages::{Asked, Stamp};
use super::scenario::{Outage, Quirk, Scenario, Treatment};

/// One message to an upstream, and what became of it.
#[derive(Debug)]
pub struct Packet {
    pub sent: Duration,
    pub upstream: usize,
    pub name: String,
    pub is_probe: bool,
    pub over_tcp: bool,
    pub fate: Fate,
    /// When its reply or error arrives, if one does.
    pub ends: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Answered,
    Truncated,
    Lost,
    /// The upstream is having an outage.
    InOutage,
    /// The upstream works, but never for this name or this way of asking.
    Unserved,
}

/// What comes back, with `None` for a closed port.
pub type Response = Option<Vec<u8>>;

impl Scenario {
    /// Whether a TCP connection is made, refused or ignored.
    pub fn connect(&self, now: Duration, index: usize) -> (Fate, Option<bool>) {
        let upstream = &self.upstreams[index];
        match (upstream.outage_at(now), upstream.quirk) {
            (Some(Outage::Silent), _) => (Fate::InOutage, None),
            (_, Some(Quirk::DropsTcp)) => (Fate::Unserved, None),
            (Some(Outage::ClosedPort), _) => (Fate::InOutage, Some(false)),
            (_, Some(Quirk::ClosedTcp)) => (Fate::Unserved, Some(false)),
            _ => (Fate::Answered, Some(true)),
        }
    }

    /// `number` counts the tries of this query at this upstream, and decides whether it is lost.
    pub fn exchange(
        &self,
        now: Duration,
        index: usize,
        asked: &Asked,
        over_tcp: bool,
        number: u32,
    ) -> (Packet, Option<Response>) {
        let (fate, response) = self.respond(now, index, asked, over_tcp, number);
        let (took, response) = response.unzip();
        let packet = Packet {
            sent: now,
            upstream: index,
            name: asked.name.clone(),
            is_probe: asked.is_probe,
            over_tcp,
            fate,
            ends: took.map(|took| now + took),
        };
        (packet, response)
    }

    fn respond(
        &self,
        now: Duration,
        index: usize,
        asked: &Asked,
        over_tcp: bool,
        number: u32,
    ) -> (Fate, Option<(Duration, Response)>) {
        let upstream = &self.upstreams[index];
        let at_once = |reply| Some((upstream.round_trip, Some(reply)));
        let code = |code| at_once(asked.bare_reply(code));
        let dice = foldhash::quality::FixedState::with_seed(self.seed).hash_one((
            index,
            &asked.name,
            number,
        ));
        if !over_tcp && (dice as f64) < upstream.loss * u64::MAX as f64 {
            return (Fate::Lost, None);
        }
        match upstream.outage_at(now) {
            Some(Outage::Silent) => return (Fate::InOutage, None),
            Some(Outage::ClosedPort) => return (Fate::InOutage, Some((upstream.round_trip, None))),
            Some(Outage::Refuses) => return (Fate::InOutage, code(ResponseCode::Refused)),
            Some(Outage::Fails) => return (Fate::InOutage, code(ResponseCode::ServFail)),
            None => {}
        }
        let domain = self.domain_of(&asked.name);
        let treatment = domain.map_or(Treatment::Unknown, |domain| domain.at[index]);
        let has_edns = asked.payload.is_some();
        let unserved = match (upstream.quirk, treatment) {
            (Some(Quirk::DropsUdp), _) if !over_tcp => None,
            (Some(Quirk::DropsEdns), _) if has_edns && !over_tcp => None,
            (Some(Quirk::IgnoresTheRoot), _) if asked.name.is_empty() => None,
            (Some(Quirk::GarblesEdns), _) if has_edns => at_once(asked.garbage()),
            (Some(Quirk::RejectsEdns), _) if has_edns => code(ResponseCode::FormErr),
            (Some(Quirk::NotImplemented), _) => code(ResponseCode::NotImp),
            (Some(Quirk::Refers), _) => at_once(asked.referral()),
            (_, Treatment::Dead) => None,
            (_, Treatment::Fails) => code(ResponseCode::ServFail),
            _ => return self.answer(now, index, asked, over_tcp),
        };
        (Fate::Unserved, unserved)
    }

    fn answer(
        &self,
        now: Duration,
        index: usize,
        asked: &Asked,
        over_tcp: bool,
    ) -> (Fate, Option<(Duration, Response)>) {
        let took = self.usual_time(index, &asked.name).unwrap();
        let stamp = Stamp {
            origin: index,
            made: now + took,
        };
        let domain = self.domain_of(&asked.name);
        let ttl = domain.map_or(30, |domain| match domain.is_aged {
            true => domain.ttl - 1 - now.as_secs() as u32 % domain.ttl,
            false => domain.ttl,
        });
        let known =
            domain.filter(|it| it.at[index] != Treatment::Unknown && it.exists.contains(&now));
        let (fate, reply) = match known.map(|domain| domain.records) {
            None => (Fate::Answered, asked.miss(stamp, ttl)),
            Some(count) if over_tcp || usize::from(count) <= asked.space() => {
                (Fate::Answered, asked.addresses(stamp, ttl, count, false))
            }
            Some(_) => {
                let keeps_some = self.upstreams[index].quirk != Some(Quirk::TruncatesToNothing);
                let count = if keeps_some { asked.space() as u8 } else { 0 };
                (Fate::Truncated, asked.addresses(stamp, ttl, count, true))
            }
        };
        (fate, Some((took, Some(reply))))
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_probe { "a probe" } else { "a query" };
        let transport = if self.over_tcp { "TCP" } else { "UDP" };
        let Self {
            name,
            upstream,
            fate,
            ..
        } = self;
        write!(
            f,
            "{name}: {kind} to upstream {upstream} over {transport} is {fate:?}"
        )?;
        (self.ends).map_or(Ok(()), |ends| write!(f, " at {ends:?}"))
    }
}
