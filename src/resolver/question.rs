//! Who asks, and what.

use std::net::SocketAddr;
use std::rc::Rc;

use hickory_proto::rr::Name;

use crate::wire::Query;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Client {
    pub address: SocketAddr,
    pub tcp: bool,
}

/// Only outside names wait for recursion, so each kind has a round-trip estimate of its own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Names {
    Cluster,
    Outside,
}

#[derive(Debug)]
pub(super) struct Question {
    pub query: Query<'static>,
    /// In lower case.
    pub name: Name,
    pub names: Names,
    /// Equal for questions that one reply serves.
    pub key: Vec<u8>,
}

impl Question {
    pub fn new(query: Query<'static>, name: Name, names: Names) -> Rc<Self> {
        let mut key = Vec::with_capacity(query.heap_size() + 2);
        query.write_key(&mut key);
        Rc::new(Self {
            query,
            name,
            names,
            key,
        })
    }

    /// The same query about another name.
    pub fn about(&self, name: Name, names: Names) -> Rc<Self> {
        Self::new(self.query.about(&name), name, names)
    }

    /// In lower case.
    pub fn wire_name(&self) -> &[u8] {
        &self.key[..self.query.name_len()]
    }

    pub fn size(&self) -> usize {
        size_of::<Self>() + 2 * self.key.len() + self.name.len() + 4 * 16
    }
}
