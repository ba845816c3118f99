//! Reads the CNAMEs of a reply, and joins them to the reply about their target.

use std::rc::Rc;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};

use super::pack::Packer;
use super::reply::{Reply, own_flags};
use super::{Age, Query, header, names};

impl Reply {
    /// Where each CNAME among the answers leads, unless the query is for them. Each comes with the
    /// number of answers up to it.
    pub fn alias_targets(&self, query: &Query) -> impl Iterator<Item = (usize, Name)> {
        let is_followed = !matches!(query.record_type(), RecordType::CNAME | RecordType::ANY);
        let answers = (1..).zip(&self.records[..self.answers as usize]);
        answers
            .filter(move |(_, slot)| is_followed && self.is_of_type(**slot, RecordType::CNAME))
            .map_while(|(count, slot)| {
                let target = names::read_lower(&self.bytes, slot.data().start)?;
                Some((count, names::read_name(&target)?))
            })
    }

    /// A reply with only the CNAMEs among so many of the answers. Their TTLs are what is left at
    /// this age.
    pub fn first_aliases(&self, query: &Query, count: usize, age: Age) -> Option<Self> {
        let mut packer = Packer::new(&query.question);
        let answers = self.records_after(query.question.len()).take(count);
        for (start, slot) in answers.filter(|(_, slot)| self.is_of_type(*slot, RecordType::CNAME)) {
            packer.copy(&self.bytes, start, slot)?;
            let ttl_at = packer.records.last()?.ttl_at();
            self.write_ttl(slot, age, &mut packer.message[ttl_at..]);
        }
        let (flags, count) = (
            own_flags(query, ResponseCode::NoError),
            packer.records.len(),
        );
        Some(Self::packed(query, flags, packer, count as u32, 0))
    }

    /// Whether it carries an address other than as the end of its answer to an address query.
    pub fn has_extra_addresses(&self, query: &Query) -> bool {
        (0..)
            .zip(&self.records)
            .any(|(index, slot)| match slot.record_type(&self.bytes).into() {
                kind @ (RecordType::A | RecordType::AAAA) => {
                    index >= self.answers || kind != query.record_type()
                }
                kind => matches!(kind, RecordType::SVCB | RecordType::HTTPS),
            })
    }

    /// `None` if the chain leads back into itself, or `end` has a damaged name.
    pub fn chain(query: &Query, aliases: &[Rc<Self>], end: &Self) -> Option<Self> {
        let mut packer = Packer::new(&query.question);
        for part in aliases.iter().map(Rc::as_ref).chain([end]) {
            let (question, _) = super::query::split_question(&part.bytes)?;
            for (start, slot) in part.records_after(question.len()) {
                packer.copy(&part.bytes, start, slot)?;
            }
        }
        let flags = own_flags(query, end.code()) | header::AUTHORITATIVE;
        let flags = flags | end.flags & header::TRUNCATED;
        let links: u32 = aliases.iter().map(|it| it.answers).sum();
        let mut reply = Self::packed(query, flags, packer, links + end.answers, end.authorities);
        reply.ageless = links.try_into().ok()?;

        let links: Vec<_> = reply.aliases(query.question.len()).collect();
        let (_, last) = links.last()?;
        links.iter().all(|(name, _)| name != last).then_some(reply)
    }

    /// The owner and target of each CNAME among the answers, in lower case.
    fn aliases(&self, question_len: usize) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        let name = |at| names::read_lower(&self.bytes, at);
        (self.records_after(question_len).take(self.answers as usize))
            .filter(|(_, slot)| self.is_of_type(*slot, RecordType::CNAME))
            .filter_map(move |(start, slot)| Some((name(start)?, name(slot.data().start)?)))
    }
}
