//! Makes one client's message from an encoded reply: its id, letter case, TTLs, order and size.

use std::net::IpAddr;

use hickory_proto::op::{Message, ResponseCode};
use hickory_proto::rr::RecordType;

use super::header::{self, Header};
use super::reply::{ExtendedError, Reply, Rotation};
use super::slot::Slot;
use super::{CLASSIC_PAYLOAD, Query, SAFE_PAYLOAD, Sections, opt};

/// What an IPv4 datagram can carry.
const MAX_DATAGRAM: u16 = 65_507;
/// Erlang's resolver reads 8 KiB from a UDP socket.
const OVERSIZE_SRV: usize = 8_000;
/// RFC 8767 §4.
const STALE_TTL: u32 = 30;

/// How large a message its client takes.
#[derive(Clone, Copy, Debug)]
pub struct Limit {
    size: usize,
    /// An answer section that ends by this byte goes whole, whatever `size` says.
    whole_answer: usize,
}

impl Limit {
    pub const TCP: Self = Self {
        size: u16::MAX as usize,
        whole_answer: 0,
    };

    pub fn udp(query: &Query, client: IpAddr, oversize_srv: bool) -> Self {
        let local = client.is_loopback();
        let path = if local { MAX_DATAGRAM } else { SAFE_PAYLOAD };
        let oversize = oversize_srv
            && local
            && query.payload.is_none()
            && query.record_type() == RecordType::SRV;
        Self {
            size: query.payload.unwrap_or(CLASSIC_PAYLOAD).min(path).into(),
            whole_answer: if oversize { OVERSIZE_SRV } else { 0 },
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Age {
    Seconds(u32),
    Stale,
}

#[derive(Clone, Copy, Debug)]
pub struct Edits {
    pub age: Age,
    /// Which record of a rotating set comes first.
    pub turn: u32,
}

impl Reply {
    /// What a client with this limit would read.
    pub fn parsed(&self, query: &Query, limit: Limit) -> Option<Message> {
        let (age, mut bytes) = (Age::Seconds(0), Vec::new());
        self.render(query, limit, Edits { age, turn: 0 }, &mut bytes);
        Message::from_vec(&bytes).ok()
    }

    /// Its records, parsed again. `None` unless it is whole and fits a message.
    pub fn sections(&self, query: &Query) -> Option<Sections> {
        let message = self.parsed(query, Limit::TCP)?;
        (!message.metadata.truncation).then_some(Sections {
            code: message.metadata.response_code,
            answers: message.answers,
            authorities: message.authorities,
            additionals: message.additionals,
        })
    }

    /// Appends the message for `query`, which must ask the question of this reply.
    pub fn render(&self, query: &Query, limit: Limit, edits: Edits, out: &mut Vec<u8>) {
        let start = out.len();
        let body = header::LEN + query.question.len();
        if self.is_verbatim && self.bytes.len() <= limit.size {
            out.extend_from_slice(&query.id.to_be_bytes());
            out.extend_from_slice(&self.bytes[2..]);
            if let Some(question) = out.get_mut(start + header::LEN..start + body)
                && query.asks(question)
            {
                question.copy_from_slice(&query.question);
            }
            return;
        }
        let stale_error;
        let mut options: &[u8] = match (edits.age, self.code()) {
            (Age::Seconds(_), _) => &self.options,
            (Age::Stale, code) => {
                stale_error = stale_option(code);
                &stale_error
            }
        };
        if body + opt::LEN + options.len() > limit.size {
            options = &[];
        }
        let mut space = limit.size - query.payload.map_or(0, |_| opt::LEN + options.len());
        let answers = self.answers as usize;
        let answers_end = answers
            .checked_sub(1)
            .map_or(body, |last| self.records[last].end());
        if answers_end <= limit.whole_answer {
            space = space.max(answers_end);
        }

        out.extend_from_slice(&[0; header::LEN]);
        out.extend_from_slice(&query.question);
        let kept = match self.rotation {
            Rotation::Answers if answers_end > space => self.copy_some(body, space, edits, out),
            _ => self.copy_in_order(body, space, edits, out),
        };
        if query.payload.is_some() {
            opt::write(SAFE_PAYLOAD, query.dnssec_ok, options, out);
        }

        // Authority records are the point of a negative or signed reply, and extras otherwise.
        let authorities = self.authorities as usize;
        let needed = match answers == 0 || query.dnssec_ok {
            true => answers + authorities,
            false => answers,
        };
        let header = Header {
            id: query.id,
            flags: self.flags | if kept < needed { header::TRUNCATED } else { 0 },
            questions: 1,
            answers: kept.min(answers) as u16,
            authorities: kept.saturating_sub(answers).min(authorities) as u16,
            additionals: kept.saturating_sub(answers + authorities) as u16
                + u16::from(query.payload.is_some()),
        };
        out[start..start + header::LEN].copy_from_slice(&header.to_bytes());
    }

    /// Copies the records that end within `space`, and returns how many they are.
    fn copy_in_order(&self, body: usize, space: usize, edits: Edits, out: &mut Vec<u8>) -> usize {
        let kept = match self.bytes.len() <= space {
            true => &self.records,
            false => &self.records[..self.whole_sets_within(space)],
        };
        let start = out.len() - body;
        out.extend_from_slice(&self.bytes[body..kept.last().map_or(body, |slot| slot.end())]);
        let message = &mut out[start..];

        if !matches!(edits.age, Age::Seconds(0)) {
            for &slot in kept.iter().skip(self.ageless.into()) {
                self.write_ttl(slot, edits.age, &mut message[slot.ttl_at()..]);
            }
        }
        if let Rotation::Addresses(run) = &self.rotation {
            let addresses = &self.records[run.start as usize..run.end as usize];
            let (head, tail) = addresses.split_at(edits.turn as usize % addresses.len());
            let places = kept.iter().skip(run.start as usize);
            for (place, address) in places.zip(tail.iter().chain(head)) {
                message[place.data()].copy_from_slice(&self.bytes[address.data()]);
            }
        }
        kept.len()
    }

    /// How many records end within `space`, short of any set that would be cut without a TC flag.
    fn whole_sets_within(&self, space: usize) -> usize {
        let fit = self.records.partition_point(|slot| slot.end() <= space) as u32;
        let cut = self.sets.iter().find(|set| set.end > fit);
        cut.map_or(fit, |set| set.start.min(fit)) as usize
    }

    /// Copies the answers that fit, beginning with the one whose turn it is.
    fn copy_some(&self, body: usize, space: usize, edits: Edits, out: &mut Vec<u8>) -> usize {
        let full = out.len() - body + space;
        let answers = self.answers as usize;
        for kept in 0..answers {
            let index = (edits.turn as usize % answers + kept) % answers;
            let slot = self.records[index];
            let begin = index
                .checked_sub(1)
                .map_or(body, |before| self.records[before].end());
            if out.len() + slot.end() - begin > full {
                return kept;
            }
            let ttl_at = out.len() + slot.ttl_at() - begin;
            out.extend_from_slice(&self.bytes[begin..slot.end()]);
            self.write_ttl(slot, edits.age, &mut out[ttl_at..]);
        }
        answers
    }

    pub(super) fn write_ttl(&self, slot: Slot, age: Age, out: &mut [u8]) {
        let ttl = match age {
            Age::Seconds(age) => self.ttl(slot).saturating_sub(age),
            Age::Stale => self.ttl(slot).min(STALE_TTL),
        };
        out[..4].copy_from_slice(&ttl.to_be_bytes());
    }
}

fn stale_option(code: ResponseCode) -> Vec<u8> {
    match code {
        ResponseCode::NXDomain => ExtendedError::StaleNxDomain.to_option(""),
        _ => ExtendedError::StaleAnswer.to_option(""),
    }
}
