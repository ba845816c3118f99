//! A client, and its parsed query.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use hickory_proto::rr::Name;

use crate::dns::fairness::Path;
use crate::dns::wire::{Query, Reply, SAFE_PAYLOAD};

/// A name that podnamed always answers itself, so that doctor can tell a listener that is down from
/// an upstream that is.
pub const PING: &[u8] = b"\x08podnamed\x07invalid\0";

#[derive(Clone, Copy, Debug)]
pub struct Client {
    pub address: SocketAddr,
    pub tcp: bool,
}

/// Stands for a query whose reply comes later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(super) u64);

/// Names outside the cluster are slower because they need recursion, so each kind has its own
/// round-trip estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NameKind {
    Cluster,
    Outside,
}

#[derive(Debug)]
pub struct Question {
    pub query: Query<'static>,
    /// In lower case.
    pub name: Name,
    pub kind: NameKind,
    /// The cache key. It is equal for queries that the same reply answers.
    pub key: Vec<u8>,
}

impl Question {
    pub fn new(query: Query<'static>, name: Name, kind: NameKind) -> Rc<Self> {
        let mut key = Vec::with_capacity(query.heap_size() + 2);
        query.write_key(&mut key);
        Rc::new(Self {
            query,
            name,
            kind,
            key,
        })
    }

    /// The same query about another name.
    pub fn about(&self, name: Name, kind: NameKind) -> Rc<Self> {
        Self::new(self.query.about(&name), name, kind)
    }

    /// In lower case.
    pub fn wire_name(&self) -> &[u8] {
        &self.key[..self.query.name_len()]
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + 2 * self.key.len() + self.query.name_len() + 4 * 16
    }
}

/// How a client has sent its query, and so how it goes upstream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Form {
    pub tcp: bool,
    /// The size that it offers by EDNS. `None` is a query without EDNS.
    pub payload: Option<u16>,
}

/// A query to pass on to the upstreams.
#[derive(Clone)]
pub struct Request {
    pub question: Rc<Question>,
    pub client: IpAddr,
    pub form: Form,
    /// Of the Service behind the name, if there is one.
    pub revision: u64,
}

impl Request {
    pub fn new(question: Rc<Question>, client: Client, revision: u64) -> Self {
        let (tcp, payload) = (client.tcp, question.query.payload);
        Self {
            question,
            client: client.address.ip(),
            form: Form { tcp, payload },
            revision,
        }
    }

    /// A bare message has only the name and the type.
    pub fn message(&self, id: u16, is_bare: bool) -> Vec<u8> {
        let (query, payload) = (&self.question.query, self.form.payload);
        match is_bare {
            true => (query.bare()).to_upstream(id, payload.map(|_| SAFE_PAYLOAD)),
            false => query.to_upstream(id, payload),
        }
    }

    /// For an equal query: whether any reply to this one is a reply to that.
    pub fn is_sent_like(&self, other: &Self) -> bool {
        (self.form, self.revision) == (other.form, other.revision)
    }

    pub fn has_room_for(&self, reply: &Reply) -> bool {
        self.form.tcp || reply.fits(self.form.payload)
    }

    pub fn path(&self) -> Path {
        Path::new(self.client, &self.question.name)
    }
}
