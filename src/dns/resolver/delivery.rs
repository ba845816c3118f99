//! Every reply leaves through here, where it is counted, traced and fitted to its client.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use super::waiting::Lookup;
use super::{QueryLog, ResolverSettings};
use crate::dns::cache::served::Served;
use crate::dns::metrics::{DnsMetrics, QueryCounts, Source};
use crate::dns::question::{Client, Question};
use crate::dns::statistics::trace::QueryTrace;
use crate::dns::statistics::{Answered, Statistics};
use crate::dns::wire::{Edits, Limit, Query, Reply};

/// A reply for one client. It shares its records, so it is small until it is rendered.
#[derive(Debug)]
pub struct Answer {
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

pub struct Delivery {
    pub counts: QueryCounts,
    pub statistics: Statistics,
    /// Rotation counters, each shared by the keys that hash to it. They outlive cache entries.
    rotations: [u32; 1024],
    rotate: bool,
    oversize_srv: bool,
    log: QueryLog,
    pub is_tapped: bool,
}

impl Delivery {
    pub fn new(settings: &ResolverSettings, metrics: Arc<DnsMetrics>) -> Self {
        Self {
            statistics: Statistics::new(
                settings.rules.search.clone(),
                metrics.search_misses.clone(),
            ),
            counts: QueryCounts::new(metrics),
            rotations: [0; _],
            rotate: settings.rotate,
            oversize_srv: settings.oversize_srv,
            log: settings.log_queries,
            is_tapped: false,
        }
    }

    /// Whether the query log or a tap may show a reply with this code. The fast path cannot make a
    /// trace, so it declines such queries.
    pub fn needs_trace(&self, code: Option<ResponseCode>) -> bool {
        self.is_tapped
            || self.log == QueryLog::All
            || self.log == QueryLog::Failures && code != Some(ResponseCode::NoError)
    }

    fn limit(&self, query: &Query, client: Client) -> Limit {
        match client.tcp {
            true => Limit::TCP,
            false => Limit::udp(query, client.address.ip(), self.oversize_srv),
        }
    }

    pub(super) fn answer(&mut self, now: Instant, lookup: &Lookup, served: Served) -> Answer {
        let (question, client) = (&lookup.asked, lookup.client);
        let query = &question.query;
        self.record(now, lookup, served.source, Some(&served.reply));
        Answer {
            question: question.clone(),
            limit: self.limit(query, client),
            edits: self.count(query, &question.key, &served),
            reply: served.reply,
        }
    }

    /// Counts a query that gets no reply, because no upstream has given one.
    pub(super) fn count_silence(&mut self, now: Instant, lookup: &Lookup) {
        self.record(now, lookup, Source::Error, None);
        (self.counts).count(Source::Error, lookup.asked.query.record_type(), None);
    }

    /// For `top`, `tap` and the query log.
    fn record(&mut self, now: Instant, lookup: &Lookup, source: Source, reply: Option<&Rc<Reply>>) {
        let (code, took) = (reply.map(|reply| reply.code()), now - lookup.arrived);
        let trace = self.needs_trace(code).then(|| QueryTrace {
            client: lookup.client.address,
            question: Some(lookup.asked.clone()),
            reply: reply.cloned(),
            code,
            source,
            took,
            is_search_miss: false,
        });
        let answered = Answered {
            name: lookup.asked.wire_name(),
            client: lookup.client.address,
            source,
            code,
            has_records: reply.is_some_and(|reply| reply.has_answers()),
            took,
        };
        self.statistics.count(now, &answered, trace);
    }

    /// As [`Delivery::answer`], but for the fast path: it allocates nothing, and renders the reply
    /// at once.
    pub fn write(
        &mut self,
        now: Instant,
        query: &Query,
        key: &[u8],
        client: Client,
        served: &Served,
        out: &mut Vec<u8>,
    ) {
        let answered = Answered {
            name: &key[..query.name_len()],
            client: client.address,
            source: served.source,
            code: Some(served.reply.code()),
            has_records: served.reply.has_answers(),
            took: Duration::ZERO,
        };
        self.statistics.count(now, &answered, None);
        let edits = self.count(query, key, served);
        (served.reply).render(query, self.limit(query, client), edits, out);
    }

    /// Counts a message that was malformed or not a query.
    pub fn count_rejection(&mut self, client: Client, code: ResponseCode) {
        let code = Some(code);
        self.counts.count(Source::Error, RecordType::ZERO, code);
        let trace = self.needs_trace(code).then_some(QueryTrace {
            client: client.address,
            question: None,
            reply: None,
            code,
            source: Source::Error,
            took: Duration::ZERO,
            is_search_miss: false,
        });
        self.statistics.traces.extend(trace);
    }

    /// Writes the traces that are ready to the query log, and returns the next one that a tap
    /// should see.
    pub fn next_trace(&mut self) -> Option<QueryTrace> {
        loop {
            let trace = self.statistics.traces.pop_front()?;
            if self.log == QueryLog::All || self.log == QueryLog::Failures && trace.is_failure() {
                trace.log();
            }
            if self.is_tapped {
                return Some(trace);
            }
        }
    }

    fn count(&mut self, query: &Query, key: &[u8], served: &Served) -> Edits {
        let Served { reply, source, age } = served;
        self.counts
            .count(*source, query.record_type(), Some(reply.code()));
        // A reply fresh from an upstream keeps its order.
        let rotates = reply.rotates(self.rotate) && *source != Source::Upstream;
        let turn = if rotates { self.next_turn(key) } else { 0 };
        Edits { age: *age, turn }
    }

    fn next_turn(&mut self, key: &[u8]) -> u32 {
        let hash = foldhash::fast::FixedState::default().hash_one(key);
        let turn = &mut self.rotations[hash as usize % self.rotations.len()];
        *turn = turn.wrapping_add(1);
        *turn
    }
}
