//! Joins podnamed's own CNAMEs and the reply about their target into one reply.

use std::rc::Rc;

use hickory_proto::rr::{Name, RecordType};

use super::pack::Packer;
use super::reply::{Reply, own_flags};
use super::{Query, header, names};

impl Reply {
    /// Where a reply that is only a CNAME leads, unless the CNAME is what was asked for.
    pub fn alias_target(&self, query: &Query) -> Option<Name> {
        if self.answers != 1 || matches!(query.record_type(), RecordType::CNAME | RecordType::ANY) {
            return None;
        }
        names::read_name(&self.aliases(query.question.len()).next()?.1)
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
        let answers = aliases.len() as u32 + end.answers;
        let mut reply = Self::packed(query, flags, packer, answers, end.authorities);
        reply.ageless = aliases.len() as u8;

        let links: Vec<_> = reply.aliases(query.question.len()).collect();
        let (_, last) = links.last()?;
        links.iter().all(|(name, _)| name != last).then_some(reply)
    }

    /// The owner and target of each CNAME among the answers, in lower case.
    fn aliases(&self, question_len: usize) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        let name = |at| names::read_lower(&self.bytes, at);
        (self.records_after(question_len).take(self.answers as usize))
            .filter(|(_, slot)| slot.record_type(&self.bytes) == u16::from(RecordType::CNAME))
            .filter_map(move |(start, slot)| Some((name(start)?, name(slot.data().start)?)))
    }
}
