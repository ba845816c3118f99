//! Answers one client's query: gathers the facts, carries out the plan, and follows podnamed's own
//! CNAMEs.

use std::rc::{Rc, Weak};
use std::time::Instant;

use super::build_quota::BuildQuota;
use super::cache::Cache;
use super::cache_entry::{CachedReply, FinishedAnswer};
use super::client_timeouts::TRY_TIMEOUT;
use super::delivery::Served;
use super::lifetime::Lifetime;
use super::own_names::{OwnAnswer, OwnNames, Version};
use super::plan::{Facts, Plan, UpstreamResult, plan};
use super::question::{Client, Question};
use super::search_misses::{Evidence, Extension, extension};
use super::upstreams::Upstreams;
use super::usage::{RefreshSchedule, Usage};
use super::waiting::{Awaited, Lookup};
use crate::metrics::Source;
use crate::names::MAX_CHAIN;
use crate::search_path::SearchPath;
use crate::wire::Limit;
use crate::zone::Dependencies;

/// Everything that an answer can come from.
pub(super) struct Answers {
    pub own: OwnNames,
    pub cache: Cache,
    pub upstreams: Upstreams,
    pub build_quota: BuildQuota,
    pub schedule: Rc<RefreshSchedule>,
    pub search: SearchPath,
    /// How often a preferred upstream's late reply has replaced that of a later upstream.
    pub replacements: u64,
}

pub(super) enum Step {
    Done(Served),
    /// What the query waits for, and until when at most.
    Wait(Awaited, Instant),
}

impl Answers {
    /// A counter that grows whenever a finished answer may have become wrong before it expires.
    pub fn generation(&self) -> u64 {
        self.own.generation() + self.replacements
    }

    /// `upstream_result` is about the look-up's current query.
    pub fn advance(
        &mut self,
        now: Instant,
        lookup: &mut Lookup,
        limit: Limit,
        mut upstream_result: Option<UpstreamResult>,
    ) -> Step {
        // The fast path may repeat only an answer that was decided without waiting, since the zone
        // may change during a wait.
        let generation =
            (upstream_result.is_none() && lookup.aliases.is_empty()).then(|| self.generation());
        let mut is_repeatable = true;
        let (end, validity) = loop {
            let (served, validity) = match self.step(now, lookup, limit, upstream_result.take()) {
                (Step::Done(served), validity) => (served, validity),
                (wait, _) => return wait,
            };
            let is_own = served.source.is_own();
            let target = is_own.then(|| served.reply.alias_target(&lookup.current.query));
            let Some(target) = target.flatten() else {
                is_repeatable &= !matches!(validity, Validity::Once);
                break (served, validity);
            };
            if lookup.aliases.len() == MAX_CHAIN {
                return Step::Done(Served::failure(&lookup.asked, "CNAME loop"));
            }
            is_repeatable &= matches!(validity, Validity::UntilAChange);
            let kind = self.own.kind_of(&target);
            lookup.aliases.push(served.reply);
            lookup.current = lookup.current.about(target, kind);
            lookup.fetch = None;
        };
        let served = self.join(lookup, end);
        if let Some(generation) = generation.filter(|_| is_repeatable) {
            let lifetime = match validity {
                Validity::For(lifetime, usage) => Some((lifetime, usage)),
                _ => None,
            };
            let (reply, source) = (served.reply.clone(), served.source);
            let finished = FinishedAnswer {
                generation,
                reply,
                source,
                lifetime,
            };
            self.cache.set_finished(&lookup.asked.key, finished);
        }
        Step::Done(served)
    }

    /// Plans for the current query until the plan is to serve or to wait.
    fn step(
        &mut self,
        now: Instant,
        lookup: &mut Lookup,
        limit: Limit,
        upstream_result: Option<UpstreamResult>,
    ) -> (Step, Validity) {
        let question = lookup.current.clone();
        #[cfg(test)]
        assert_ne!(
            question.key.get(..14),
            Some(&b"\x05panic\x07invalid"[..]),
            "on purpose"
        );
        if lookup.fetch.is_none() {
            self.cache.touch(&question.key);
        }
        let version = self.own.version(&question);
        let mut own = self.cache.own(&question.key, version);
        if lookup.fetch.is_none() && !matches!(own, Some(OwnAnswer::Final(_))) {
            self.note_use(now, &question, lookup.client);
        }
        let cached = self.cached(now, &question, lookup.client, version.zone);
        let cached = cached.as_ref();
        let upstream_result = upstream_result.or_else(|| {
            self.cache
                .failure(now, &question.key, lookup.client.tcp)
                .map(UpstreamResult::Failure)
        });
        let mut upstreams = self.upstreams.fetch_status(now, &question);
        if lookup.fetch.is_some() {
            upstreams.asked_since = upstreams.asked_since.min(lookup.arrived);
        }
        loop {
            let facts = Facts {
                now,
                arrived: lookup.arrived,
                question: &question,
                dependencies: version.zone,
                own: own.as_ref(),
                upstream_result: upstream_result.as_ref(),
                cached,
                upstreams: &upstreams,
                limit,
                over_tcp: lookup.client.tcp,
            };
            let step = match plan(&facts) {
                Plan::Serve(served) => {
                    let validity = match (&own, served.source, cached) {
                        (Some(OwnAnswer::Final(_)), ..) => Validity::UntilAChange,
                        (Some(OwnAnswer::StaleSrv(..)), ..) => Validity::Once,
                        (_, Source::Cache, Some(cached)) if !cached.reply.is_truncated() => {
                            Validity::For(
                                cached.lifetime,
                                cached.usage.as_ref().map_or(Weak::new(), Rc::downgrade),
                            )
                        }
                        _ => Validity::Once,
                    };
                    let served = self.reconciled(now, lookup, version, own, served);
                    return (Step::Done(served), validity);
                }
                Plan::ServeAndRefresh(served) => {
                    if lookup.fetch.is_none() {
                        (self.upstreams).ask(now, &question, lookup.client, version.zone.revision);
                    }
                    Step::Done(self.reconciled(now, lookup, version, own, served))
                }
                Plan::Ask(until) => {
                    let joined = lookup
                        .fetch
                        .filter(|&fetch| self.upstreams.is_pending(fetch));
                    let fetch = joined.unwrap_or_else(|| {
                        (self.upstreams).ask(now, &question, lookup.client, version.zone.revision)
                    });
                    lookup.fetch = Some(fetch);
                    Step::Wait(Awaited::Upstream(fetch), until)
                }
                Plan::AwaitZone(until) => Step::Wait(Awaited::Zone, until),
                Plan::BuildOwn => {
                    let account = (lookup.client.address.ip(), version.zone.revision);
                    let until = lookup.arrived + TRY_TIMEOUT;
                    match self.build_quota.next_turn(now, account) {
                        Some(_) if now < until => Step::Wait(Awaited::BuildQuota(account), until),
                        Some(_) => Step::Done(Served::failure(&question, "too many large answers")),
                        None => {
                            let built = own.insert(self.own.answer(&question));
                            if let Some(served) = built.served() {
                                self.build_quota.charge(now, account, served.reply.size());
                                self.cache.set_own(&question.key, version, built.clone());
                            }
                            continue;
                        }
                    }
                }
            };
            return (step, Validity::Once);
        }
    }

    /// While the watch is down, podnamed keeps its own SRV targets, and takes from the upstream
    /// only which pods exist.
    fn reconciled(
        &mut self,
        now: Instant,
        lookup: &Lookup,
        version: Version,
        own: Option<OwnAnswer>,
        planned: Served,
    ) -> Served {
        let (question, Some(mut own @ OwnAnswer::StaleSrv(..))) = (&lookup.current, own) else {
            return planned;
        };
        if let Some(corrected) = self.own.reconcile(question, &own, &planned.reply) {
            let account = (lookup.client.address.ip(), version.zone.revision);
            self.build_quota.charge(now, account, planned.reply.size());
            self.cache
                .set_own(&question.key, version, corrected.clone());
            own = corrected;
        }
        own.served().cloned().unwrap_or(planned)
    }

    /// Puts the look-up's CNAMEs in front of the reply about their target.
    fn join(&mut self, lookup: &Lookup, end: Served) -> Served {
        if lookup.aliases.is_empty() {
            return end;
        }
        if end.source == Source::Error {
            return Served::failure(&lookup.asked, "the alias's target cannot be resolved");
        }
        match self.cache.chain(&lookup.asked, &lookup.aliases, &end.reply) {
            Some(reply) => Served {
                reply,
                source: self.own.source_of(&lookup.asked),
                age: end.age,
            },
            None => Served::failure(&lookup.asked, "CNAME loop"),
        }
    }

    /// Records that a client has asked this again, so that a name in steady use is refreshed before
    /// it expires.
    fn note_use(&mut self, now: Instant, question: &Rc<Question>, client: Client) {
        let Some(cached) = self.cache.fetched(now, &question.key) else {
            return;
        };
        let usage = cached.usage.clone().unwrap_or_else(|| {
            Usage::new(
                &self.schedule,
                question.clone(),
                client.address,
                cached.lifetime,
            )
        });
        usage.note_use(now);
        usage.note_question(question);
        if cached.usage.is_none() {
            usage.set_due(usage.refresh_at(cached.lifetime, cached.took));
            self.cache.set_usage(&question.key, usage);
        }
    }

    /// The upstream's cached reply, with a longer lifetime if it is a search miss.
    pub fn cached(
        &mut self,
        now: Instant,
        question: &Question,
        client: Client,
        dependencies: Dependencies,
    ) -> Option<CachedReply> {
        let mut cached = self.cache.fetched(now, &question.key)?.clone();
        let evidence = Evidence {
            search: &self.search,
            cache: &self.cache,
            overrides: &self.own.overrides,
        };
        match extension(now, question, &cached, dependencies, evidence) {
            Extension::To(lifetime) => cached.lifetime = lifetime,
            Extension::Needs(other)
                if self.upstreams.is_unasked(&other)
                    && !self.own.is_answered_by_settings(&other)
                    && self.cache.failure(now, &other.key, false).is_none() =>
            {
                self.upstreams.ask(now, &other, client, 0);
            }
            Extension::Needs(_) | Extension::None => {}
        }
        Some(cached)
    }
}

/// For how long the same query would get the same answer.
enum Validity {
    UntilAChange,
    For(Lifetime, Weak<Usage>),
    Once,
}
