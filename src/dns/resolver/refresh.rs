//! Caches the upstreams' replies, and refreshes those in steady use before they expire.

use std::rc::Rc;
use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;

use super::answers::Answers;
use super::plan::UpstreamResult;
use crate::dns::cache::entry::CachedReply;
use crate::dns::cache::lifetime::Lifetime;
use crate::dns::cache::served::Served;
use crate::dns::cache::usage::Usage;
use crate::dns::forwarder::Ending;
use crate::dns::metrics::Source;
use crate::dns::question::Request;
use crate::dns::wire::{Reply, is_conclusive};

impl Answers {
    /// Caches how a fetch has ended, and returns what that means for the queries that wait.
    pub fn remember(&mut self, now: Instant, request: &Request, ending: Ending) -> UpstreamResult {
        let key = &request.question.key;
        match ending {
            Ending::Silence => UpstreamResult::Silence,
            Ending::Failure(reply) => {
                self.cache
                    .set_failure(now, key, request.form, reply.clone());
                UpstreamResult::Failure(Served::new(reply, Source::Error))
            }
            Ending::Reply(reply, rank, took) => {
                match is_conclusive(reply.code()) && !reply.is_truncated() {
                    true => self.store(now, request, reply.clone(), rank, took),
                    false => self.cache.supersede(key),
                }
                UpstreamResult::Reply(Served::new(reply, Source::Upstream))
            }
        }
    }

    fn store(
        &mut self,
        now: Instant,
        request: &Request,
        reply: Rc<Reply>,
        rank: usize,
        took: Duration,
    ) {
        let question = &request.question;
        let old = self.cache.fetched(now, &question.key);
        let lifetime = Lifetime::of(&reply, question, now);
        let new = CachedReply {
            lifetime,
            took,
            revision: request.revision,
            form: request.form,
            rank,
            may_outlive_its_ttl: lifetime.seconds > 0,
            has_existed: reply.code() == ResponseCode::NoError
                || old.is_some_and(|old| old.has_existed),
            usage: old.and_then(|old| old.usage.clone()),
            reply,
        };
        // A finished CNAME chain may contain the later upstream's reply.
        self.replacements += u64::from(old.is_some_and(|old| old.rank > rank));
        if let Some((usage, old)) = new.usage.as_ref().zip(old) {
            usage.note_refresh(old.lifetime, lifetime);
            usage.set_due(usage.refresh_at(lifetime, took));
        }
        self.cache.set_fetched(&question.key, new);
    }

    /// Records that a client has asked this again, so that a name in steady use is refreshed before
    /// it expires.
    pub fn note_use(&mut self, now: Instant, request: &Request, cached: &mut CachedReply) {
        let (lifetime, took) = (cached.lifetime, cached.took);
        let usage = cached.usage.get_or_insert_with(|| {
            let usage = Usage::new(
                &self.schedule,
                request.question.clone(),
                request.client,
                lifetime,
            );
            usage.set_due(usage.refresh_at(lifetime, took).max(now));
            self.cache.set_usage(&request.question.key, usage.clone());
            usage
        });
        usage.note_lifetime(lifetime);
        usage.note_use(now);
    }

    /// Asks for the sake of the next client, unless an equal query is out.
    pub fn refresh(&mut self, now: Instant, request: Request) {
        let cached = self.cache.fetched(now, &request.question.key);
        if let Some(cached) = cached.filter(|_| !self.forwarder.is_asking(&request.question)) {
            let form = cached.form;
            self.forwarder.ask(now, Request { form, ..request }, None);
        }
    }

    /// Refreshes one name if it is still in use. Returns false if none is due.
    pub fn refresh_one(&mut self, now: Instant) -> bool {
        let Some(usage) = self.schedule.take_due(now) else {
            return false;
        };
        let (question, version) = (usage.question.clone(), self.own.version(&usage.question));
        let cached = self.cached(now, &question, version);
        if let Some(cached) = cached.filter(|_| usage.is_steady(now)) {
            let request = Request {
                question,
                client: usage.client,
                form: cached.form,
                revision: version.zone.revision,
            };
            match usage.refresh_at(cached.lifetime, cached.took) {
                due if due > now => usage.set_due(due),
                _ => self.refresh(now, request),
            }
        }
        true
    }
}
