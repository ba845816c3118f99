//! A client's query, cut down to what decides its reply.

use std::borrow::Cow;
use std::net::SocketAddr;

use hickory_proto::op::{self, Edns, Message, MessageType, OpCode, ResponseCode};
use hickory_proto::rr::{DNSClass, Name, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinEncodable, BinEncoder};
use hickory_server::net::xfer::Protocol;
use hickory_server::server::Request;
use hickory_server::zone_handler::MessageResponseBuilder;
use smallvec::SmallVec;

use super::header::{self, Header};
use super::names::{self, MAX_LABEL, MAX_NAME};
use super::numbers::u16_at;
use super::{CLASSIC_PAYLOAD, SAFE_PAYLOAD, opt};

/// The header bits that can change a reply.
const RELEVANT_FLAGS: u16 =
    header::RECURSION_DESIRED | header::AUTHENTIC_DATA | header::CHECKING_DISABLED;
/// A question's type and class follow its name.
const TYPE_AND_CLASS: usize = 4;
/// Options travel with a query and into its cache key, so their size is bounded.
const MAX_OPTIONS: usize = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct Query<'a> {
    pub(super) id: u16,
    pub(super) flags: u16,
    /// Name, type and class, as the client wrote them.
    pub(super) question: Cow<'a, [u8]>,
    /// The UDP size that the client offers, if it speaks EDNS.
    pub payload: Option<u16>,
    pub(super) dnssec_ok: bool,
    /// EDNS options to pass on, such as a client subnet.
    options: Vec<u8>,
}

/// A message that is not a query to answer.
#[derive(Debug)]
pub enum Rejection {
    Ignore,
    Reply(ResponseCode, Vec<u8>),
}

impl<'a> Query<'a> {
    /// Reads the plain queries that stub resolvers send, without allocating. Whatever this
    /// accepts, [`Query::parse`] reads the same way.
    pub fn skim(message: &'a [u8]) -> Option<Self> {
        let header = Header::read(message)?;
        let counts = (header.questions, header.answers, header.authorities);
        if header.flags & (header::RESPONSE | header::OPCODE) != 0 || counts != (1, 0, 0) {
            return None;
        }
        let (question, rest) = split_question(message)?;
        let (payload, dnssec_ok) = match (header.additionals, rest) {
            (0, []) => (None, false),
            (1, [0, ..]) if u16_at(rest, 1)? == opt::TYPE && u16_at(rest, 5)? == 0 => {
                let options = rest.get(opt::LEN..)?;
                let whole = usize::from(u16_at(rest, 9)?) == options.len();
                if !whole || !opt::end_to_end(options)?.is_empty() {
                    return None;
                }
                let payload = u16_at(rest, 3)?.max(CLASSIC_PAYLOAD);
                (Some(payload), u16_at(rest, 7)? & opt::DNSSEC_OK != 0)
            }
            _ => return None,
        };
        Some(Self {
            id: header.id,
            flags: header.flags & RELEVANT_FLAGS,
            question: Cow::Borrowed(question),
            payload,
            dnssec_ok,
            options: Vec::new(),
        })
    }

    pub fn record_type(&self) -> RecordType {
        RecordType::from(self.type_and_class(0))
    }

    pub fn is_internet(&self) -> bool {
        self.type_and_class(2) == u16::from(DNSClass::IN)
    }

    fn type_and_class(&self, at: usize) -> u16 {
        u16_at(&self.question, self.name_len() + at).unwrap_or_default()
    }

    pub fn name_len(&self) -> usize {
        self.question.len() - TYPE_AND_CLASS
    }

    /// Writes bytes that are equal for two queries exactly when one reply serves both.
    pub fn write_key(&self, key: &mut Vec<u8>) {
        key.clear();
        key.extend_from_slice(&self.question);
        names::make_lowercase(&mut key[..self.name_len()]);
        key.extend_from_slice(&(self.flags | u16::from(self.dnssec_ok)).to_be_bytes());
        key.extend_from_slice(&self.options);
    }

    /// Whether `question` is this query's, in any letter case.
    pub(super) fn asks(&self, question: &[u8]) -> bool {
        let (name, rest) = self.question.split_at(self.name_len());
        let is_alike =
            |other: (&[u8], &[u8])| other.0.eq_ignore_ascii_case(name) && other.1 == rest;
        *self.question == *question || question.split_at_checked(name.len()).is_some_and(is_alike)
    }

    pub fn heap_size(&self) -> usize {
        self.question.len() + self.options.len()
    }

    /// The message that puts this question to an upstream, with EDNS if there is a `payload`.
    pub fn to_upstream(&self, id: u16, payload: Option<u16>) -> Vec<u8> {
        let header = Header {
            id,
            flags: self.flags,
            questions: 1,
            additionals: payload.is_some().into(),
            ..Header::default()
        };
        let len = header::LEN + self.question.len() + opt::LEN + self.options.len();
        let mut message = Vec::with_capacity(len);
        message.extend_from_slice(&header.to_bytes());
        message.extend_from_slice(&self.question);
        if let Some(payload) = payload {
            opt::write(payload, self.dnssec_ok, &self.options, &mut message);
        }
        message
    }

    /// The same name and type, and nothing else that the client has chosen: no letter case, flag,
    /// size or option, in which data could travel.
    pub fn bare(&self) -> Query<'static> {
        let mut question = self.question.to_vec();
        question[..self.name_len()].make_ascii_lowercase();
        Query {
            id: 0,
            flags: header::RECURSION_DESIRED,
            question: Cow::Owned(question),
            payload: None,
            dnssec_ok: false,
            options: Vec::new(),
        }
    }

    /// The same query about another name.
    pub fn about(&self, name: &Name) -> Query<'static> {
        let mut question = Vec::with_capacity(name.len() + 1 + TYPE_AND_CLASS);
        names::write_name(name, &mut question);
        question.extend_from_slice(&self.question[self.name_len()..]);
        Query {
            question: Cow::Owned(question),
            options: self.options.clone(),
            ..*self
        }
    }
}

impl Query<'static> {
    /// As [`Query::parse`], but quicker for the plain queries that [`Query::skim`] reads.
    pub fn read(message: &[u8], client: SocketAddr) -> Result<(Self, Name), Rejection> {
        let plain = Query::skim(message).filter(|it| !is_transfer(it.record_type()));
        let plain = plain.and_then(|query| {
            let mut name = SmallVec::<[u8; 128]>::from_slice(&query.question[..query.name_len()]);
            names::make_lowercase(&mut name);
            let name = names::read_name(&name)?;
            let question = Cow::Owned(query.question.into_owned());
            Some((Query { question, ..query }, name))
        });
        plain.map_or_else(|| Self::parse(message, client), Ok)
    }

    /// Takes any message apart. The name is the question's, in lower case.
    pub fn parse(message: &[u8], client: SocketAddr) -> Result<(Self, Name), Rejection> {
        let header = Header::read(message).ok_or(Rejection::Ignore)?;
        if header.flags & header::RESPONSE != 0 {
            return Err(Rejection::Ignore);
        }
        let Ok(request) = Request::from_bytes(message.to_vec(), client, Protocol::Udp) else {
            return Err(match header.flags & header::OPCODE {
                0 => reject_unread(message, ResponseCode::FormErr),
                _ => reject_unread(message, ResponseCode::NotImp),
            });
        };
        if request.metadata.op_code != OpCode::Query {
            return Err(reject(&request, ResponseCode::NotImp));
        }
        // A compression pointer in the question would point into the header.
        let ([question], Some((wire_question, _))) =
            (request.queries.queries(), split_question(message))
        else {
            return Err(reject_unread(message, ResponseCode::FormErr));
        };
        if request.version() != 0 {
            return Err(reject(&request, ResponseCode::BADVERS));
        }
        if is_transfer(question.query_type()) {
            return Err(reject(&request, ResponseCode::Refused));
        }
        let edns = request.edns.as_ref();
        let options = edns.map_or(Some(Vec::new()), options_to_pass_on);
        let query = Self {
            id: header.id,
            flags: header.flags & RELEVANT_FLAGS,
            question: Cow::Owned(wire_question.to_vec()),
            payload: edns.map(|_| request.max_payload()),
            dnssec_ok: edns.is_some_and(|edns| edns.flags().dnssec_ok),
            options: options.ok_or_else(|| reject(&request, ResponseCode::FormErr))?,
        };
        Ok((query, Name::clone(question.name())))
    }
}

/// The first question, if its name is written out in full, and what follows it.
pub(super) fn split_question(message: &[u8]) -> Option<(&[u8], &[u8])> {
    let body = message.get(header::LEN..)?;
    let mut at = 0;
    while at < MAX_NAME {
        match *body.get(at)? {
            0 => return body.split_at_checked(at + 1 + TYPE_AND_CLASS),
            len @ 1..=MAX_LABEL => at += 1 + usize::from(len),
            _ => return None,
        }
    }
    None
}

fn is_transfer(record_type: RecordType) -> bool {
    matches!(record_type, RecordType::AXFR | RecordType::IXFR)
}

fn options_to_pass_on(edns: &Edns) -> Option<Vec<u8>> {
    opt::end_to_end(&edns.options().to_bytes().ok()?).filter(|kept| kept.len() <= MAX_OPTIONS)
}

fn reject(request: &Request, code: ResponseCode) -> Rejection {
    if request.queries.len() > 1 || split_question(request.as_slice()).is_none() {
        return reject_unread(request.as_slice(), code);
    }
    let mut edns = Edns::new();
    edns.set_max_payload(SAFE_PAYLOAD)
        .set_rcode_high(code.high());
    let edns = request.edns.is_some().then_some(&edns);
    let mut reply = Vec::new();
    MessageResponseBuilder::new(&request.queries, edns)
        .error_msg(&request.metadata, code)
        .destructive_emit(&mut BinEncoder::new(&mut reply))
        .map_or(Rejection::Ignore, |_| Rejection::Reply(code, reply))
}

/// A bare header, for a message whose question cannot be repeated.
fn reject_unread(message: &[u8], code: ResponseCode) -> Rejection {
    let Ok(op::Header { metadata, .. }) = op::Header::from_bytes(message) else {
        return Rejection::Ignore;
    };
    let mut reply = Message::new(metadata.id, MessageType::Response, metadata.op_code);
    reply.metadata.response_code = code;
    reply
        .to_vec()
        .map_or(Rejection::Ignore, |reply| Rejection::Reply(code, reply))
}
