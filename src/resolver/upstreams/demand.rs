//! What the clients that share one fetch have asked for. podnamed asks as they would have.

use std::net::IpAddr;
use std::rc::Rc;
use std::time::Instant;

use super::tries::FetchId;
use crate::resolver::fairness::Path;
use crate::resolver::question::{Client, Question};
use crate::wire::SAFE_PAYLOAD;

/// The forms in which a query can be sent over UDP.
#[derive(Clone, Copy, Default)]
pub(super) struct UdpOffers {
    pub without_edns: bool,
    /// The largest size offered by EDNS.
    pub edns: Option<u16>,
}

impl UdpOffers {
    pub fn add(&mut self, payload: Option<u16>) {
        self.without_edns |= payload.is_none();
        self.edns = self.edns.max(payload);
    }
}

pub(super) struct Demand {
    pub fetch: FetchId,
    /// As the latest client wrote it.
    pub question: Rc<Question>,
    pub client: IpAddr,
    pub last_asked: Instant,
    pub offers: UdpOffers,
    /// Whether a client asked over TCP. It will not ask again, however long it takes.
    pub over_tcp: bool,
}

impl Demand {
    pub fn new(now: Instant, fetch: FetchId, question: &Rc<Question>, client: Client) -> Self {
        let mut demand = Self {
            fetch,
            question: question.clone(),
            client: client.address.ip(),
            last_asked: now,
            offers: UdpOffers::default(),
            over_tcp: false,
        };
        demand.add(now, question, client);
        demand
    }

    pub fn add(&mut self, now: Instant, question: &Rc<Question>, client: Client) {
        (self.question, self.last_asked) = (question.clone(), now);
        self.offers.add(self.payload());
        self.over_tcp |= client.tcp;
    }

    /// Whether no client has asked in this way yet.
    pub fn lacks_offer_of(&self, question: &Question) -> bool {
        match question.query.payload {
            None => !self.offers.without_edns,
            payload => payload > self.offers.edns,
        }
    }

    /// EDNS only if the client speaks it, since some upstreams drop it.
    pub fn payload(&self) -> Option<u16> {
        self.question
            .query
            .payload
            .map(|payload| payload.max(SAFE_PAYLOAD))
    }

    /// The EDNS size to fall back on where EDNS or a fragmented reply is dropped. It never changes
    /// the query's meaning.
    pub fn safe_payload(&self) -> Option<u16> {
        self.question.query.needs_edns().then_some(SAFE_PAYLOAD)
    }

    pub fn path(&self) -> Path {
        Path::new(self.client, &self.question.name)
    }
}
