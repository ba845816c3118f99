//! Reads an upstream's reply just far enough to check, cache and cut it.

use hickory_proto::op::ResponseCode;
use smallvec::SmallVec;

use super::header::{self, Header};
use super::pack::Packer;
use super::query::split_question;
use super::reply::{Reply, is_conclusive, own_flags};
use super::slot::Slot;
use super::{CLASSIC_PAYLOAD, Query, opt};

impl Reply {
    /// Indexes an upstream's reply to `query`. No record is changed. `None` if it is no reply to
    /// that question, and may be forged. The caller checks the id.
    pub fn from_upstream(message: &[u8], query: &Query) -> Option<Self> {
        let header = Header::read(message).filter(|header| {
            header.flags & (header::RESPONSE | header::OPCODE) == header::RESPONSE
        })?;
        let code = ResponseCode::from_low((header.flags & header::RCODE) as u8);
        // Some servers send an error or a truncated reply as a bare header.
        let is_bare = header.questions == 0
            && (!is_conclusive(code) || header.flags & header::TRUNCATED != 0);
        let has_question =
            || split_question(message).is_some_and(|(question, _)| query.asks(question));
        if !is_bare && (header.questions != 1 || !has_question()) {
            return None;
        }
        let verbatim = |code| Some(Self::verbatim(message, query, code));
        let answers_no_question = is_bare && header.answers > 0 && !is_conclusive(code);
        if code == ResponseCode::FormErr || answers_no_question {
            return verbatim(code);
        }
        if is_bare {
            return Some(Self::packed(
                query,
                header.flags,
                Packer::new(&query.question),
                0,
                0,
            ));
        }

        let (answers, authorities) = (u32::from(header.answers), u32::from(header.authorities));
        let total = answers + authorities + u32::from(header.additionals);
        let mut records = SmallVec::<[_; 8]>::new();
        let body = header::LEN + query.question.len();
        let (mut at, mut options) = (body, Vec::new());
        for index in 0..total {
            let Some(slot) = Slot::read(message, at) else {
                // Stub resolvers read no further than the answers, so damage there is harmless.
                match index >= answers || header.flags & header::TRUNCATED != 0 {
                    true => break,
                    false => return verbatim(ResponseCode::ServFail),
                }
            };
            match (slot.record_type(message), message[slot.ttl_at()]) {
                (opt::TYPE, _) if index < answers + authorities => {
                    return verbatim(ResponseCode::ServFail);
                }
                (opt::TYPE, 0) => {
                    options = opt::end_to_end(&message[slot.data()]).unwrap_or_default()
                }
                // An extended code, such as BADVERS, is about EDNS itself.
                (opt::TYPE, _) => return verbatim(ResponseCode::FormErr),
                _ => records.push((at, slot)),
            }
            at = slot.end();
        }

        let answers = answers.min(records.len() as u32);
        let authorities = authorities.min(records.len() as u32 - answers);
        let repack = || {
            let mut packer = Packer::new(&query.question);
            (records.iter()).try_for_each(|&(start, slot)| packer.copy(message, start, slot))?;
            Some(Self::packed(
                query,
                header.flags,
                packer,
                answers,
                authorities,
            ))
        };
        // The records that lie end to end. Any after an OPT can only be kept by packing again.
        let mut end = body;
        let follows =
            |&&(start, slot): &&(usize, Slot)| (start == end).then(|| end = slot.end()).is_some();
        let in_place = &records[..records.iter().take_while(follows).count()];
        // CoreDNS compresses only when it must, so a client with less room than the one that
        // asked would lose records that it used to get.
        let is_large = end > usize::from(CLASSIC_PAYLOAD) - opt::LEN;
        let packed = match in_place.len() < records.len() {
            true => repack(),
            false => (is_large.then(repack).flatten()).filter(|packed| packed.bytes.len() <= end),
        };
        let mut reply = packed.unwrap_or_else(|| {
            let (bytes, slots) = (
                message[..end].into(),
                in_place.iter().map(|it| it.1).collect(),
            );
            Self::indexed(query, header.flags, bytes, slots, answers, authorities)
        });
        reply.options = options.into();
        Some(reply)
    }

    /// A message that goes to the client byte for byte, because its form is what it has to say: a
    /// FORMERR without an OPT record shows a server without EDNS (RFC 6891 §7). podnamed itself
    /// treats it as a reply with this code.
    fn verbatim(message: &[u8], query: &Query, code: ResponseCode) -> Self {
        let (flags, records) = (own_flags(query, code), Box::default());
        let mut reply = Self::indexed(query, flags, message.into(), records, 0, 0);
        reply.is_verbatim = true;
        reply
    }

    /// Whether it comes from a server that does not resolve the name, and at best says which
    /// does. glibc asks the next nameserver then.
    pub fn is_referral(&self) -> bool {
        let knows = header::AUTHORITATIVE | header::RECURSION_AVAILABLE | header::TRUNCATED;
        self.code() == ResponseCode::NoError && self.answers == 0 && self.flags & knows == 0
    }
}
