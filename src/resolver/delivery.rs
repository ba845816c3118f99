//! The one way out: every reply is counted, shown and fitted to its client here.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;
use tracing::info;

use super::question::{Client, Question};
use crate::config::Settings;
use crate::metrics::{Metrics, QueryCounts, Source, code_name};
use crate::wire::{Age, Edits, Limit, Query, Reply};

/// A reply, and how it came about.
#[derive(Clone, Debug)]
pub(super) struct Served {
    pub reply: Rc<Reply>,
    pub source: Source,
    pub age: Age,
}

impl Served {
    pub fn new(reply: impl Into<Rc<Reply>>, source: Source) -> Self {
        Self {
            reply: reply.into(),
            source,
            age: Age::Seconds(0),
        }
    }

    pub fn failure(question: &Question, why: &str) -> Self {
        Self::new(Reply::failure(&question.query, why), Source::Error)
    }
}

/// A reply for one client. It shares its records, so it is small until it is rendered.
#[derive(Debug)]
pub(crate) struct Answer {
    question: Rc<Question>,
    pub reply: Rc<Reply>,
    limit: Limit,
    edits: Edits,
}

impl Answer {
    pub fn render(&self, out: &mut Vec<u8>) {
        (self.reply).render(&self.question.query, self.limit, self.edits, out);
    }

    /// Without the shared reply.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.question.size()
    }
}

pub(super) struct Delivery {
    counts: QueryCounts,
    /// Rotation counters, each shared by the keys that hash to it. They outlive cache entries.
    turns: [u32; 1024],
    rotate: bool,
    oversize_srv: bool,
    pub log_queries: bool,
}

impl Delivery {
    pub fn new(settings: &Settings, metrics: Arc<Metrics>) -> Self {
        Self {
            counts: QueryCounts::new(metrics),
            turns: [0; _],
            rotate: settings.rotate,
            oversize_srv: settings.oversize_srv,
            log_queries: settings.log_queries,
        }
    }

    pub fn limit(&self, query: &Query, client: Client) -> Limit {
        match client.tcp {
            true => Limit::TCP,
            false => Limit::udp(query, client.address.ip(), self.oversize_srv),
        }
    }

    pub fn answer(&mut self, question: &Rc<Question>, client: Client, served: Served) -> Answer {
        let query = &question.query;
        self.show(client, Some(question), served.source, served.reply.code());
        Answer {
            question: question.clone(),
            limit: self.limit(query, client),
            edits: self.count(query, &question.key, &served),
            reply: served.reply,
        }
    }

    /// The same for a query that was only skimmed, with no allocation.
    pub fn write(
        &mut self,
        query: &Query,
        key: &[u8],
        client: Client,
        served: &Served,
        out: &mut Vec<u8>,
    ) {
        let edits = self.count(query, key, served);
        (served.reply).render(query, self.limit(query, client), edits, out);
    }

    /// For a message that was refused for its form.
    pub fn count_rejection(&mut self, client: Client, code: ResponseCode) {
        self.show(client, None, Source::Error, code);
        self.counts.count(Source::Error, RecordType::ZERO, code);
    }

    /// Records that each of this many replies took so long.
    pub fn time(&self, replies: usize, took: Duration) {
        self.counts.time(replies, took);
    }

    fn count(&mut self, query: &Query, key: &[u8], served: &Served) -> Edits {
        let Served { reply, source, age } = served;
        self.counts
            .count(*source, query.record_type(), reply.code());
        // A reply fresh from an upstream keeps its order.
        let rotates = reply.rotates(self.rotate) && *source != Source::Upstream;
        let turn = if rotates { self.next_turn(key) } else { 0 };
        Edits { age: *age, turn }
    }

    fn show(
        &self,
        client: Client,
        question: Option<&Question>,
        source: Source,
        code: ResponseCode,
    ) {
        if self.log_queries {
            info!(
                client = %client.address,
                name = question.map(|question| question.name.to_ascii()),
                r#type = question.map(|question| tracing::field::display(question.query.record_type())),
                rcode = code_name(code),
                source = source.as_str(),
                "query"
            );
        }
    }

    fn next_turn(&mut self, key: &[u8]) -> u32 {
        let hash = foldhash::fast::FixedState::default().hash_one(key);
        let turn = &mut self.turns[hash as usize % self.turns.len()];
        *turn = turn.wrapping_add(1);
        *turn
    }
}
