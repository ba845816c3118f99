//! A client, and its parsed query.

use std::net::SocketAddr;
use std::rc::Rc;

use hickory_proto::rr::Name;

use crate::wire::Query;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Client {
    pub address: SocketAddr,
    pub tcp: bool,
}

/// Names outside the cluster are slower because they need recursion, so each kind has its own
/// round-trip estimate.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum NameKind {
    Cluster,
    Outside,
}

#[derive(Debug)]
pub(super) struct Question {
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
        size_of::<Self>() + 2 * self.key.len() + self.name.len() + 4 * 16
    }
}
