//! Answers one client's query: gathers the facts about each name on its way, and carries out the plan.

use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::aliases::Link;
use super::build_quota::BuildQuota;
use super::own_names::OwnNames;
use super::plan::{Facts, Plan, UpstreamResult, plan};
use super::waiting::{Awaited, Lookup};
use crate::dns::cache::Cache;
use crate::dns::cache::entry::FinishedAnswer;
use crate::dns::cache::lifetime::Lifetime;
use crate::dns::cache::served::{OwnAnswer, Served, Version};
use crate::dns::cache::usage::{RefreshSchedule, Usage};
use crate::dns::forwarder::Forwarder;
use crate::dns::metrics::Source;
use crate::dns::question::{Question, Request};

/// How long a client with more large answers to build than its share may wait for its turn.
const MAX_WAIT_FOR_QUOTA: Duration = Duration::from_secs(5);

/// Everything that an answer can come from.
pub(super) struct Answers {
    pub own: OwnNames,
    pub cache: Cache,
    pub forwarder: Forwarder,
    pub build_quota: BuildQuota,
    pub schedule: Rc<RefreshSchedule>,
    pub sync_timeout: Option<Duration>,
    /// How often an earlier upstream's late reply has replaced that of a later one.
    pub replacements: u64,
}

/// What has come of asking the upstreams this question.
pub(super) struct News {
    pub question: Rc<Question>,
    pub result: UpstreamResult,
}

pub(super) enum Step {
    Done(Served),
    /// What the query waits for, and when it is planned again without that.
    Wait(Awaited, Option<Instant>),
    NoReply,
}

impl Answers {
    /// A counter that grows whenever a finished answer may have become wrong before it expires.
    pub fn generation(&self) -> u64 {
        self.own.generation() + self.replacements
    }

    pub fn advance(&mut self, now: Instant, lookup: &mut Lookup, news: Option<&News>) -> Step {
        // The fast path may repeat only an answer that was decided without waiting, since the zone
        // may change during a wait.
        let generation = (news.is_none() && lookup.aliases.is_empty()).then(|| self.generation());
        let mut result = news.and_then(|news| result_for(lookup, news));
        let mut is_repeatable = true;
        let (end, validity) = loop {
            let (served, validity) = match self.step(now, lookup, result.take()) {
                (Step::Done(served), validity) => (served, validity),
                (other, _) => return other,
            };
            match self.next_link(lookup, served) {
                Link::End(end) => break (end, validity),
                Link::Stop(served) => return Step::Done(served),
                Link::Next => is_repeatable &= matches!(validity, Validity::UntilAChange),
            }
        };
        is_repeatable &= !matches!(validity, Validity::Once) && lookup.miss_as_written.is_none();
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

    /// Plans for the look-up's current query, and carries out the plan.
    fn step(
        &mut self,
        now: Instant,
        lookup: &mut Lookup,
        upstream_result: Option<&UpstreamResult>,
    ) -> (Step, Validity) {
        let question = lookup.current.clone();
        #[cfg(test)]
        assert_ne!(
            question.key.get(..14),
            Some(&b"\x05panic\x07invalid"[..]),
            "on purpose"
        );
        let is_new = lookup.fetch.is_none();
        if is_new {
            self.cache.touch(&question.key);
        }
        let version = self.own.version(&question);
        let own = match self.own_answer(now, lookup, version) {
            Ok(OwnAnswer::Own(own)) => return (Step::Done(own), Validity::UntilAChange),
            Ok(own) => own,
            Err(step) => return (step, Validity::Once),
        };
        let request = Request::new(question.clone(), lookup.client, version.zone.revision);
        let has_reply = matches!(upstream_result, Some(UpstreamResult::Reply(_)));
        let mut cached = (is_new || !has_reply)
            .then(|| self.cached(now, &question, version))
            .flatten();
        if let Some(cached) = cached.as_mut().filter(|_| is_new) {
            self.note_use(now, &request, cached);
        }
        let reused_failure = (is_new.then(|| self.cache.failure(now, &question.key, request.form)))
            .flatten()
            .map(|reply| UpstreamResult::Failure(Served::new(reply, Source::Error)));
        lookup
            .fetch
            .take_if(|(fetch, _)| !self.forwarder.is_open(*fetch));
        let facts = Facts {
            now,
            arrived: lookup.arrived,
            asked: lookup.fetch.map_or(now, |(_, asked)| asked),
            question: &question,
            dependencies: version.zone,
            own: &own,
            upstream_result: upstream_result.or(reused_failure.as_ref()),
            cached: cached.as_ref(),
            stale_after: &|rank| self.forwarder.stale_after(now, &request, rank),
            sync_timeout: self.sync_timeout,
        };
        let (served, validity) = match plan(&facts) {
            Plan::Serve(served) => match cached.filter(|_| served.source == Source::Cache) {
                Some(cached) if !matches!(own, OwnAnswer::Outdated(..)) => {
                    let usage = cached.usage.as_ref().map_or(Weak::new(), Rc::downgrade);
                    (served, Validity::For(cached.lifetime, usage))
                }
                _ => (served, Validity::Once),
            },
            Plan::ServeAndRefresh(served) => {
                self.refresh(now, request);
                (served, Validity::Once)
            }
            Plan::Ask(until) => {
                let ticket = Some(lookup.ticket);
                (lookup.fetch)
                    .get_or_insert_with(|| (self.forwarder.ask(now, request, ticket), now));
                return (Step::Wait(Awaited::Upstream, until), Validity::Once);
            }
            Plan::AwaitZone(until) => {
                return (Step::Wait(Awaited::Zone, Some(until)), Validity::Once);
            }
            Plan::NoReply => return (Step::NoReply, Validity::Once),
        };
        (
            Step::Done(self.reconciled(now, lookup, version, own, served)),
            validity,
        )
    }

    /// podnamed's own answer, from the cache or built now. The error is what happens in its place
    /// if the client has used up its quota.
    fn own_answer(
        &mut self,
        now: Instant,
        lookup: &Lookup,
        version: Version,
    ) -> Result<OwnAnswer, Step> {
        let question = &lookup.current;
        if let Some(own) = self.cache.own(&question.key, version) {
            return Ok(own);
        }
        let account = (lookup.client.address.ip(), version.zone.revision);
        if self.build_quota.next_turn(now, account).is_some() {
            return Err(match lookup.arrived + MAX_WAIT_FOR_QUOTA {
                until if now < until => Step::Wait(Awaited::BuildQuota(account), Some(until)),
                _ => Step::Done(Served::failure(question, "too many large answers")),
            });
        }
        let own = self.own.answer(question);
        if let Some(served) = own.served() {
            self.build_quota.charge(now, account, served.reply.size());
            self.cache.set_own(&question.key, version, own.clone());
        }
        Ok(own)
    }

    /// While the watch is down, podnamed keeps its own names for the pods, and takes from the upstream
    /// only which pods exist.
    fn reconciled(
        &mut self,
        now: Instant,
        lookup: &Lookup,
        version: Version,
        own: OwnAnswer,
        planned: Served,
    ) -> Served {
        let (question, mut own @ OwnAnswer::Outdated(..)) = (&lookup.current, own) else {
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
}

/// The result, if it concerns the look-up's current query. An upstream's late reply to the query
/// itself still beats an alias that podnamed has filled in meanwhile.
fn result_for<'a>(lookup: &mut Lookup, news: &'a News) -> Option<&'a UpstreamResult> {
    if matches!(news.result, UpstreamResult::Reply(_)) && news.question.key == lookup.asked.key {
        lookup.aliases.clear();
        (lookup.current, lookup.alias_source) = (lookup.asked.clone(), None);
        lookup.miss_as_written = None;
    }
    (news.question.key == lookup.current.key).then_some(&news.result)
}

/// For how long the same query would get the same answer.
enum Validity {
    UntilAChange,
    For(Lifetime, Weak<Usage>),
    Once,
}
