//! Caches the upstreams' replies, and refreshes those in steady use before they expire.

use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;

use super::answers::Answers;
use super::cache_entry::CachedReply;
use super::delivery::Served;
use super::lifetime::Lifetime;
use super::plan::UpstreamResult;
use super::question::Client;
use super::upstreams::{Outcome, Quality};
use crate::metrics::Source;
use crate::wire::{Age, is_conclusive};

impl Answers {
    /// Caches the outcome of a fetch, and returns what it means for the queries that wait for it.
    pub fn remember(&mut self, now: Instant, outcome: &Outcome) -> Option<UpstreamResult> {
        let (question, found) = (&outcome.question, outcome.found.as_ref()?);
        let old = self.cache.fetched(now, &question.key);
        let has_records = old.is_some_and(|old| {
            !old.reply.is_negative(&question.query) && !old.reply.is_truncated()
        });
        let (arrived, took) = found.timing.unwrap_or((now, Duration::ZERO));
        let served = Served {
            reply: found.reply.clone(),
            source: if found.quality == Quality::Failure {
                Source::Error
            } else {
                Source::Upstream
            },
            age: Age::Seconds((now - arrived).as_secs() as u32),
        };
        let is_answer = is_conclusive(found.reply.code()) && !found.reply.is_referral();
        if !is_answer || found.quality == Quality::Inconclusive && has_records {
            self.cache.set_failure(now, &question.key, served.clone());
            return Some(UpstreamResult::Failure(served));
        }
        let new = CachedReply {
            reply: found.reply.clone(),
            lifetime: Lifetime::of(&found.reply, question, arrived),
            took,
            revision: outcome.revision,
            is_definite: found.quality == Quality::Good,
            has_existed: found.reply.code() == ResponseCode::NoError
                || old.is_some_and(|old| old.has_existed),
            usage: old.and_then(|old| old.usage.clone()),
        };
        // A finished CNAME chain may contain a later upstream's reply, which this one replaces.
        self.replacements += u64::from(outcome.is_replacement);
        if let Some((usage, old)) = new.usage.as_ref().zip(old) {
            usage.note_refresh(old.lifetime, new.lifetime);
            usage.set_due(usage.refresh_at(new.lifetime, took));
        }
        self.cache.set_fetched(&question.key, new);
        Some(UpstreamResult::Reply(served))
    }

    /// Refreshes one name if it is still in use. Returns false if none is due.
    pub fn refresh_one(&mut self, now: Instant) -> bool {
        let Some(usage) = self.schedule.take_due(now) else {
            return false;
        };
        let (question, client) = (
            &usage.question(),
            Client {
                address: usage.client,
                tcp: false,
            },
        );
        let is_wanted = usage.is_steady(now) && !self.own.is_answered_by_settings(question);
        if is_wanted && self.upstreams.is_unasked(question) {
            let dependencies = self.own.version(question).zone;
            let cached = self.cached(now, question, client, dependencies);
            match cached.map(|it| usage.refresh_at(it.lifetime, it.took)) {
                Some(due) if due > now => usage.set_due(due),
                _ => {
                    _ = self
                        .upstreams
                        .ask(now, question, client, dependencies.revision)
                }
            }
        }
        true
    }
}
