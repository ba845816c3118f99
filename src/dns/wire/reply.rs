//! A whole reply, encoded, with an index of the bytes that differ from client to client.

use std::ops::Range;

use foldhash::HashMap;
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Record, RecordType};

use super::numbers::{u16_at, u32_at};
use super::pack::Packer;
use super::slot::Slot;
use super::{CLASSIC_PAYLOAD, Query, header, names, opt};

/// What a reply says, before it is encoded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sections {
    pub code: ResponseCode,
    pub answers: Vec<Record>,
    pub authorities: Vec<Record>,
    pub additionals: Vec<Record>,
}

#[derive(Debug)]
pub struct Reply {
    /// Space for the header, then the question and every record but the OPT. It may exceed what a
    /// message can carry, since it is cut to size for each client.
    pub(super) bytes: Box<[u8]>,
    pub(super) records: Box<[Slot]>,
    /// EDNS options for a client that speaks EDNS.
    pub(super) options: Box<[u8]>,
    pub(super) flags: u16,
    pub(super) answers: u32,
    pub(super) authorities: u32,
    pub(super) rotation: Rotation,
    /// Runs of records after the answers that a client gets whole or not at all (RFC 2181 §9).
    pub(super) sets: Box<[Range<u32>]>,
    /// This many of the first answers are CNAMEs from other replies, and do not age with the rest.
    pub(super) ageless: u8,
    /// `bytes` is an upstream's whole message, and has no index.
    pub(super) is_verbatim: bool,
}

#[derive(Debug)]
pub(super) enum Rotation {
    Fixed,
    /// The data of these records is addresses of one length, which can swap places.
    Addresses(Range<u32>),
    /// The answers point at nothing but the question, so any of them can be left out.
    Answers,
}

/// The codes of RFC 8914 §4 that podnamed gives.
#[derive(Clone, Copy, Debug)]
pub enum ExtendedError {
    Other = 0,
    StaleAnswer = 3,
    Blocked = 15,
    Prohibited = 18,
    StaleNxDomain = 19,
    NetworkError = 23,
}

impl ExtendedError {
    pub(super) fn to_option(self, text: &str) -> Vec<u8> {
        let fields = [opt::EXTENDED_ERROR, 2 + text.len() as u16, self as u16];
        let fields = fields.into_iter().flat_map(u16::to_be_bytes);
        fields.chain(text.bytes()).collect()
    }
}

impl Reply {
    /// podnamed's own reply.
    pub fn authoritative(query: &Query, sections: &Sections) -> Self {
        let Sections {
            code,
            answers,
            authorities,
            additionals,
        } = sections;
        let mut packer = Packer::new(&query.question);
        let mut records = answers.iter().chain(authorities).chain(additionals);
        if records.try_for_each(|record| packer.add(record)).is_none() {
            return Self::failure(query, "a record cannot be encoded");
        }
        let flags = own_flags(query, *code) | header::AUTHORITATIVE;
        Self::packed(
            query,
            flags,
            packer,
            answers.len() as u32,
            authorities.len() as u32,
        )
    }

    pub fn error(query: &Query, code: ResponseCode, error: ExtendedError, why: &str) -> Self {
        let packer = Packer::new(&query.question);
        Self::packed(query, own_flags(query, code), packer, 0, 0).with_error(error, why)
    }

    pub fn with_error(mut self, error: ExtendedError, why: &str) -> Self {
        self.options = error.to_option(why).into();
        self
    }

    /// A SERVFAIL of podnamed's own making.
    pub fn failure(query: &Query, why: &str) -> Self {
        Self::error(query, ResponseCode::ServFail, ExtendedError::Other, why)
    }

    pub(super) fn packed(
        query: &Query,
        flags: u16,
        packer: Packer,
        answers: u32,
        authorities: u32,
    ) -> Self {
        let (bytes, records) = (packer.message.into(), packer.records.into());
        let mut reply = Self::indexed(query, flags, bytes, records, answers, authorities);
        let points_at_question =
            |start| u16_at(&reply.bytes, start) == Some(names::POINTER | header::LEN as u16);
        let is_movable = |(start, slot): (usize, Slot)| {
            reply.is_of_type(slot, RecordType::SRV) && points_at_question(start)
        };
        let records = || reply.records_after(query.question.len());
        if answers > 0 && records().take(answers as usize).all(is_movable) {
            reply.rotation = Rotation::Answers;
        }
        reply
    }

    pub(super) fn indexed(
        query: &Query,
        flags: u16,
        bytes: Box<[u8]>,
        records: Box<[Slot]>,
        answers: u32,
        authorities: u32,
    ) -> Self {
        let mut reply = Self {
            bytes,
            records,
            options: Box::default(),
            flags,
            answers,
            authorities,
            rotation: Rotation::Fixed,
            sets: Box::default(),
            ageless: 0,
            is_verbatim: false,
        };
        reply.rotation = reply.address_run(query);
        if reply.records.len() > answers as usize + 1 {
            reply.sets = reply.find_sets(query);
        }
        reply
    }

    /// Each record, with where it starts.
    pub(super) fn records_after(&self, question_len: usize) -> impl Iterator<Item = (usize, Slot)> {
        let starts = self.records.iter().map(|slot| slot.end());
        let starts = std::iter::once(header::LEN + question_len).chain(starts);
        starts.zip(self.records.iter().copied())
    }

    /// The records of one set need not be adjacent, and then those between go with them.
    fn find_sets(&self, query: &Query) -> Box<[Range<u32>]> {
        let (mut firsts, mut sets) = (HashMap::default(), Vec::<Range<u32>>::new());
        let records = (0..).zip(self.records_after(query.question.len()));
        for (index, (start, slot)) in records.skip(self.answers as usize) {
            let kind = match slot.record_type(&self.bytes).into() {
                RecordType::RRSIG => u16_at(&self.bytes, slot.data().start),
                other => Some(other.into()),
            };
            let identity = (names::read_lower(&self.bytes, start), kind);
            let mut first = *firsts.entry(identity).or_insert(index);
            while let Some(overlapping) = sets.pop_if(|set| set.end > first) {
                first = first.min(overlapping.start);
            }
            sets.extend((first < index).then_some(first..index + 1));
        }
        sets.into()
    }

    fn address_run(&self, query: &Query) -> Rotation {
        let (wanted, len) = match query.record_type() {
            wanted @ RecordType::A => (u16::from(wanted), 4),
            wanted @ RecordType::AAAA => (u16::from(wanted), 16),
            _ => return Rotation::Fixed,
        };
        let is_address =
            |slot: &&Slot| slot.record_type(&self.bytes) == wanted && slot.data().len() == len;
        let answers = &self.records[..self.answers as usize];
        let start = answers.iter().take_while(|slot| !is_address(slot)).count();
        match answers[start..].iter().take_while(is_address).count() {
            0 | 1 => Rotation::Fixed,
            count => Rotation::Addresses(start as u32..(start + count) as u32),
        }
    }

    pub fn code(&self) -> ResponseCode {
        ResponseCode::from_low((self.flags & header::RCODE) as u8)
    }

    pub fn is_verbatim(&self) -> bool {
        self.is_verbatim
    }

    /// Whether both have the same code and the same data in their answers, in any order.
    pub fn agrees_with(&self, other: &Self) -> bool {
        fn data(reply: &Reply) -> Vec<&[u8]> {
            let answers = reply.records[..reply.answers as usize].iter();
            let mut data = Vec::from_iter(answers.map(|slot| &reply.bytes[slot.data()]));
            data.sort_unstable();
            data
        }
        (self.code(), self.answers) == (other.code(), other.answers) && data(self) == data(other)
    }

    pub fn cap_ttls(&mut self, most: u32) {
        for &slot in &self.records {
            let ttl = self.ttl(slot).min(most);
            self.bytes[slot.ttl_at()..][..4].copy_from_slice(&ttl.to_be_bytes());
        }
    }

    pub fn has_answers(&self) -> bool {
        self.answers > 0
    }

    /// Whether a datagram holds all of it, for a client that offers this size by EDNS.
    pub fn fits(&self, payload: Option<u16>) -> bool {
        let room = payload.map_or(CLASSIC_PAYLOAD.into(), |it| usize::from(it) - opt::LEN);
        self.bytes.len() <= room
    }

    /// NXDOMAIN for the name itself, and not for the end of a CNAME chain.
    pub fn is_plain_nxdomain(&self) -> bool {
        self.code() == ResponseCode::NXDomain && !self.has_answers()
    }

    pub fn is_truncated(&self) -> bool {
        self.flags & header::TRUNCATED != 0
    }

    /// Whether rendering it can depend on whose turn it is. SRV records only take turns when
    /// they do not all fit.
    pub fn rotates(&self, addresses_too: bool) -> bool {
        match self.rotation {
            Rotation::Fixed => false,
            Rotation::Addresses(_) => addresses_too,
            Rotation::Answers => true,
        }
    }

    /// NXDOMAIN or NODATA, at the end of a CNAME chain too (RFC 2308 §2).
    pub fn is_negative(&self, query: &Query) -> bool {
        let wanted = query.record_type();
        let answers = |slot: &Slot| wanted == RecordType::ANY || self.is_of_type(*slot, wanted);
        match self.code() {
            ResponseCode::NXDomain => true,
            ResponseCode::NoError => {
                !self.is_truncated() && !self.records[..self.answers as usize].iter().any(answers)
            }
            _ => false,
        }
    }

    /// For how many seconds the reply holds. A negative one without an SOA does not say.
    pub fn lifetime(&self, query: &Query) -> Option<u32> {
        if !is_conclusive(self.code()) || self.is_truncated() {
            return Some(0);
        }
        let shortest = self.records.iter().map(|&slot| self.ttl(slot)).min();
        if !self.is_negative(query) {
            return shortest;
        }
        let soa = self.records[self.answers as usize..][..self.authorities as usize]
            .iter()
            .find(|slot| self.is_of_type(**slot, RecordType::SOA))?;
        // The SOA's last field bounds a negative reply too (RFC 2308 §5).
        shortest.min(u32_at(&self.bytes, soa.end() - 4))
    }

    pub(super) fn is_of_type(&self, slot: Slot, record_type: RecordType) -> bool {
        slot.record_type(&self.bytes) == u16::from(record_type)
    }

    /// A TTL with its top bit set counts as zero (RFC 2181 §8).
    pub(super) fn ttl(&self, slot: Slot) -> u32 {
        let ttl = u32_at(&self.bytes, slot.ttl_at()).unwrap_or_default();
        if ttl > i32::MAX as u32 { 0 } else { ttl }
    }

    /// The bytes that a shared reply takes, with the allocator's header on each of its blocks.
    pub fn size(&self) -> usize {
        let blocks = self.bytes.len() + size_of_val(&*self.records) + size_of_val(&*self.sets);
        size_of::<Self>() + blocks + self.options.len() + 4 * 24
    }
}

/// Whether a server has said something about the name, be it that there is none.
pub fn is_conclusive(code: ResponseCode) -> bool {
    matches!(code, ResponseCode::NoError | ResponseCode::NXDomain)
}

pub(super) fn own_flags(query: &Query, code: ResponseCode) -> u16 {
    let echoed = query.flags & (header::RECURSION_DESIRED | header::CHECKING_DISABLED);
    header::RESPONSE | header::RECURSION_AVAILABLE | echoed | u16::from(code.low())
}
