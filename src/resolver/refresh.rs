//! Keeps the upstream's replies ready, so that a name in steady use never waits for it.

use std::rc::Rc;
use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;

use super::answers::Answers;
use super::delivery::Served;
use super::entry::Fetched;
use super::life::Life;
use super::misses::{Extension, Known, extension};
use super::plan::News;
use super::question::{Client, Question};
use super::upstreams::{Outcome, Quality};
use super::usage::Usage;
use crate::metrics::Source;
use crate::wire::{Age, is_conclusive};
use crate::zone::Dependencies;

impl Answers {
    /// Remembers what came of a fetch, and returns what that means for those who wait.
    pub fn remember(&mut self, now: Instant, outcome: &Outcome) -> Option<News> {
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
        if !is_answer || found.quality == Quality::Doubtful && has_records {
            self.cache.set_failure(now, &question.key, served.clone());
            return Some(News::Failure(served));
        }
        let new = Fetched {
            reply: found.reply.clone(),
            life: Life::of(&found.reply, question, arrived),
            took,
            objects: outcome.objects,
            is_sure: found.quality == Quality::Good,
            once_existed: found.reply.code() == ResponseCode::NoError
                || old.is_some_and(|old| old.once_existed),
            usage: old.and_then(|old| old.usage.clone()),
        };
        // A chain may have been finished with a stand-in's reply, which this one replaces.
        self.replacements += u64::from(outcome.is_replacement);
        if let Some((usage, old)) = new.usage.as_ref().zip(old) {
            usage.note_refresh(old.life, new.life);
            usage.set_due(usage.refresh_at(new.life, took));
        }
        self.cache.set_fetched(&question.key, new);
        Some(News::Reply(served))
    }

    /// A client has asked a question whose reply may be cached.
    pub(super) fn note_use(&mut self, now: Instant, question: &Rc<Question>, client: Client) {
        let Some(cached) = self.cache.fetched(now, &question.key) else {
            return;
        };
        let usage = cached.usage.clone().unwrap_or_else(|| {
            Usage::new(
                &self.schedule,
                question.clone(),
                client.address,
                cached.life,
            )
        });
        usage.note_use(now);
        usage.note_question(question);
        if cached.usage.is_none() {
            usage.set_due(usage.refresh_at(cached.life, cached.took));
            self.cache.set_usage(&question.key, usage);
        }
    }

    /// The upstream's last reply, with the life that the rules of the search path give it.
    pub(super) fn cached(
        &mut self,
        now: Instant,
        question: &Question,
        client: Client,
        dependencies: Dependencies,
    ) -> Option<Fetched> {
        let mut cached = self.cache.fetched(now, &question.key)?.clone();
        let known = Known {
            search: &self.search,
            cache: &self.cache,
            overrides: &self.own.overrides,
        };
        match extension(now, question, &cached, dependencies, known) {
            Extension::To(life) => cached.life = life,
            Extension::Needs(other)
                if self.upstreams.is_unasked(&other)
                    && !self.own.is_settled(&other)
                    && self.cache.failure(now, &other.key, false).is_none() =>
            {
                self.upstreams.ask(now, &other, client, 0);
            }
            Extension::Needs(_) | Extension::None => {}
        }
        Some(cached)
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
        let is_wanted = usage.is_steady(now) && !self.own.is_settled(question);
        if is_wanted && self.upstreams.is_unasked(question) {
            let dependencies = self.own.version(question).zone;
            let cached = self.cached(now, question, client, dependencies);
            match cached.map(|it| usage.refresh_at(it.life, it.took)) {
                Some(due) if due > now => usage.set_due(due),
                _ => {
                    _ = self
                        .upstreams
                        .ask(now, question, client, dependencies.objects)
                }
            }
        }
        true
    }
}
