//! Carries out the plans for one look-up, from its question to the end of its CNAME chain.

use std::rc::{Rc, Weak};
use std::time::Instant;

use super::cache::Cache;
use super::delivery::Served;
use super::entry::Finished;
use super::life::Life;
use super::own::{Own, OwnNames, Version};
use super::patience::ONE_TRY;
use super::plan::{Facts, News, Plan, plan};
use super::upstreams::Upstreams;
use super::usage::{Schedule, Usage};
use super::waiting::{Awaited, Lookup};
use super::work::Work;
use crate::metrics::Source;
use crate::names::MAX_CHAIN;
use crate::search_path::SearchPath;
use crate::wire::Limit;

/// Everything that an answer can come from.
pub(super) struct Answers {
    pub own: OwnNames,
    pub cache: Cache,
    pub upstreams: Upstreams,
    pub work: Work,
    pub schedule: Rc<Schedule>,
    pub search: SearchPath,
    /// Counts the replies that replaced a stand-in's.
    pub replacements: u64,
}

pub(super) enum Step {
    Done(Served),
    /// For this, at most until then.
    Wait(Awaited, Instant),
}

impl Answers {
    /// While it stays the same, a finished answer holds until it expires.
    pub fn generation(&self) -> u64 {
        self.own.generation() + self.replacements
    }

    /// `news` is about the look-up's current question.
    pub fn advance(
        &mut self,
        now: Instant,
        lookup: &mut Lookup,
        limit: Limit,
        mut news: Option<News>,
    ) -> Step {
        // Only an answer that is decided in one go is known to hold for this generation.
        let generation = (news.is_none() && lookup.aliases.is_empty()).then(|| self.generation());
        let mut is_settled = true;
        let (end, life) = loop {
            let (served, lasts) = match self.step(now, lookup, limit, news.take()) {
                (Step::Done(served), lasts) => (served, lasts),
                (wait, _) => return wait,
            };
            let is_own = served.source.is_own();
            let target = is_own.then(|| served.reply.alias_target(&lookup.current.query));
            let Some(target) = target.flatten() else {
                is_settled &= !matches!(lasts, Lasts::NoTime);
                break (served, lasts);
            };
            if lookup.aliases.len() == MAX_CHAIN {
                return Step::Done(Served::failure(&lookup.asked, "CNAME loop"));
            }
            is_settled &= matches!(lasts, Lasts::UntilAChange);
            let names = self.own.kind_of(&target);
            lookup.aliases.push(served.reply);
            lookup.current = lookup.current.about(target, names);
            lookup.fetch = None;
        };
        let served = self.join(lookup, end);
        if let Some(generation) = generation.filter(|_| is_settled) {
            let life = match life {
                Lasts::For(life, usage) => Some((life, usage)),
                _ => None,
            };
            let (reply, source) = (served.reply.clone(), served.source);
            let finished = Finished {
                generation,
                reply,
                source,
                life,
            };
            self.cache.set_finished(&lookup.asked.key, finished);
        }
        Step::Done(served)
    }

    /// Plans for the current question until the plan is to serve or to wait.
    fn step(
        &mut self,
        now: Instant,
        lookup: &mut Lookup,
        limit: Limit,
        news: Option<News>,
    ) -> (Step, Lasts) {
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
        if lookup.fetch.is_none() && !matches!(own, Some(Own::Final(_))) {
            self.note_use(now, &question, lookup.client);
        }
        let cached = self.cached(now, &question, lookup.client, version.zone);
        let cached = cached.as_ref();
        let news = news.or_else(|| {
            self.cache
                .failure(now, &question.key, lookup.client.tcp)
                .map(News::Failure)
        });
        let mut upstreams = self.upstreams.outlook(now, &question);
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
                news: news.as_ref(),
                cached,
                upstreams: &upstreams,
                limit,
                over_tcp: lookup.client.tcp,
            };
            let step = match plan(&facts) {
                Plan::Serve(served) => {
                    let lasts = match (&own, served.source, cached) {
                        (Some(Own::Final(_)), ..) => Lasts::UntilAChange,
                        (Some(Own::StaleSrv(..)), ..) => Lasts::NoTime,
                        (_, Source::Cache, Some(cached)) if !cached.reply.is_truncated() => {
                            Lasts::For(
                                cached.life,
                                cached.usage.as_ref().map_or(Weak::new(), Rc::downgrade),
                            )
                        }
                        _ => Lasts::NoTime,
                    };
                    let served = self.reconciled(now, lookup, version, own, served);
                    return (Step::Done(served), lasts);
                }
                Plan::ServeAndRefresh(served) => {
                    if lookup.fetch.is_none() {
                        (self.upstreams).ask(now, &question, lookup.client, version.zone.objects);
                    }
                    Step::Done(self.reconciled(now, lookup, version, own, served))
                }
                Plan::Ask(until) => {
                    let joined = lookup
                        .fetch
                        .filter(|&fetch| self.upstreams.is_pending(fetch));
                    let fetch = joined.unwrap_or_else(|| {
                        (self.upstreams).ask(now, &question, lookup.client, version.zone.objects)
                    });
                    lookup.fetch = Some(fetch);
                    Step::Wait(Awaited::Upstream(fetch), until)
                }
                Plan::AwaitZone(until) => Step::Wait(Awaited::Zone, until),
                Plan::BuildOwn => {
                    let account = (lookup.client.address.ip(), version.zone.objects);
                    let until = lookup.arrived + ONE_TRY;
                    match self.work.next_turn(now, account) {
                        Some(_) if now < until => Step::Wait(Awaited::Turn(account), until),
                        Some(_) => Step::Done(Served::failure(&question, "too many large answers")),
                        None => {
                            let built = own.insert(self.own.answer(&question));
                            if let Some(served) = built.served() {
                                self.work.charge(now, account, served.reply.size());
                                self.cache.set_own(&question.key, version, built.clone());
                            }
                            continue;
                        }
                    }
                }
            };
            return (step, Lasts::NoTime);
        }
    }

    /// While the watch is down, the upstream's SRV records only correct podnamed's own.
    fn reconciled(
        &mut self,
        now: Instant,
        lookup: &Lookup,
        version: Version,
        own: Option<Own>,
        planned: Served,
    ) -> Served {
        let (question, Some(mut own @ Own::StaleSrv(..))) = (&lookup.current, own) else {
            return planned;
        };
        if let Some(corrected) = self.own.reconcile(question, &own, &planned.reply) {
            let account = (lookup.client.address.ip(), version.zone.objects);
            self.work.charge(now, account, planned.reply.size());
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
}

/// For how long the same question would get the same answer.
enum Lasts {
    UntilAChange,
    For(Life, Weak<Usage>),
    NoTime,
}
