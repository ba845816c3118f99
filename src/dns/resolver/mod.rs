//! From a client's message to its reply, with no socket and no clock.
//!
//! [`Resolver`] takes the time and an event, and returns actions. `listen` runs it on real
//! sockets, and `simulation` in virtual time.

mod aliases;
mod answers;
mod build_quota;
mod delivery;
mod full_ttl;
mod notices;
mod own_names;
mod plan;
mod refresh;
mod settings;
mod waiting;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;
use ipnet::IpNet;
use rand::rngs::StdRng;
use tracing::warn;

pub use delivery::Answer;
pub use settings::{QueryLog, ResolverSettings};

use self::answers::{Answers, News, Step};
use self::build_quota::{Account, BuildQuota};
use self::delivery::Delivery;
use self::notices::Notices;
use self::own_names::OwnNames;
use self::plan::UpstreamResult;
use self::waiting::{Awaited, Lookup, Waiting};
use crate::dns::budget::Budget;
use crate::dns::cache::Cache;
use crate::dns::cache::served::Served;
use crate::dns::fairness::heaviest_first;
use crate::dns::forwarder::sockets::{Order, Report, SocketId};
use crate::dns::forwarder::{FetchId, Forwarder};
use crate::dns::metrics::{DnsMetrics, Source};
use crate::dns::panics::contain;
use crate::dns::question::{Client, PING, Question, Ticket};
use crate::dns::rules::Rule;
use crate::dns::statistics::counts::Summary;
use crate::dns::statistics::trace::QueryTrace;
use crate::dns::throttle::Throttle;
use crate::dns::timers::Timers;
use crate::dns::wire::{ExtendedError, Query, Rejection, Reply, Sections};
use crate::dns::zone::SharedZone;

/// After this many timers, the sockets get a turn.
const TIMERS_AT_ONCE: usize = 256;

pub enum Handled {
    /// The reply has been appended to the caller's buffer.
    Replied,
    Ignored,
    /// An [`Action::Reply`] with this ticket will follow.
    Later(Ticket),
}

#[derive(Debug)]
pub enum Event<'a> {
    Upstream(SocketId, Report<'a>),
    /// The time that [`Resolver::next_timer`] gave has come. Report what the upstreams have sent
    /// first: after a pause, as by a CPU limit, a reply that seems overdue may only lie unread.
    Timer,
    /// The [`SyncState`](crate::dns::zone::SyncState) of a part of the zone has changed.
    ZoneChanged,
    /// One of the settings that reload has changed. The others must keep their values from the start.
    Reload(&'a ResolverSettings),
}

#[derive(Debug)]
pub enum Action {
    Upstream(Order),
    /// Without an answer, the client gets no reply, as it would have got none from the upstream.
    Reply(Ticket, Option<Answer>),
    /// A query for `podnamed tap`. It is given only after [`Resolver::set_tapped`].
    Show(QueryTrace),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Evictable {
    Query(Ticket),
    /// One that no client waits for.
    Fetch(FetchId),
}

pub struct Resolver {
    answers: Answers,
    waiting: Waiting,
    /// When each account that has used up its [`BuildQuota`] may build again.
    quota_timers: Timers<Account>,
    delivery: Delivery,
    notices: Notices,
    replies: VecDeque<(Ticket, Option<Answer>)>,
    /// A buffer for the cache key, so that the fast path allocates nothing.
    key: Vec<u8>,
    allow: Vec<IpNet>,
    refusals: Throttle,
    budget: Budget,
    metrics: Arc<DnsMetrics>,
}

impl Resolver {
    /// The ids of messages to upstreams come from `random`.
    pub fn new(
        settings: &ResolverSettings,
        zone: Arc<SharedZone>,
        budget: Budget,
        random: StdRng,
        metrics: Arc<DnsMetrics>,
    ) -> Self {
        let (routes, timeout) = (settings.routes.clone(), settings.client_timeout);
        let mut forwarder = Forwarder::new(routes, timeout, budget, random, metrics.clone());
        forwarder.send_bare_queries(settings.rules.has_allow_list());
        Self {
            answers: Answers {
                own: OwnNames::new(zone, settings.rules.clone()),
                cache: Cache::new(settings.cache_size, settings.max_stale, &metrics),
                forwarder,
                build_quota: BuildQuota::default(),
                schedule: Rc::default(),
                sync_timeout: settings.sync_timeout,
                replacements: 0,
            },
            waiting: Waiting::new(),
            quota_timers: Timers::new(),
            delivery: Delivery::new(settings, metrics.clone()),
            notices: Notices::default(),
            replies: VecDeque::new(),
            key: Vec::new(),
            allow: settings.allow.clone(),
            refusals: Throttle::for_logs(),
            budget,
            metrics,
        }
    }

    /// Every message from a client enters here.
    pub fn query(
        &mut self,
        now: Instant,
        message: &[u8],
        client: Client,
        out: &mut Vec<u8>,
    ) -> Handled {
        let ip = client.address.ip();
        let is_allowed = self.allow.iter().any(|range| range.contains(&ip));
        if is_allowed && self.fast_path(now, message, client, out).is_some() {
            return Handled::Replied;
        }
        let question = match Query::read(message, client.address) {
            Ok((query, name)) => {
                let kind = self.answers.own.kind_of(&name);
                Question::new(query, name, kind)
            }
            Err(Rejection::Ignore) => return Handled::Ignored,
            Err(Rejection::Reply(code, reply)) => {
                self.delivery.count_rejection(client, code);
                out.extend(reply);
                return Handled::Replied;
            }
        };
        let ticket = self.waiting.new_ticket();
        let fixed_reply = self.fixed_reply(now, &question, client, is_allowed);
        let lookup = Lookup::new(now, ticket, client, question);
        let answer = match fixed_reply {
            Some(served) => Some(self.delivery.answer(now, &lookup, served)),
            None => self.advance(now, lookup, None),
        };
        answer.iter().for_each(|answer| answer.render(out));
        self.finish_event(now);
        answer.map_or(Handled::Later(ticket), |_| Handled::Replied)
    }

    pub fn handle(&mut self, now: Instant, event: Event) {
        match event {
            Event::Upstream(socket, report) => self.answers.forwarder.handle(now, socket, report),
            Event::Timer => self.handle_timers(now),
            Event::ZoneChanged => {
                for ticket in Vec::from_iter(self.waiting.queue(Awaited::Zone)) {
                    self.wake(now, ticket, None);
                }
            }
            Event::Reload(settings) => self.reload(now, settings),
        }
        self.finish_event(now);
    }

    fn reload(&mut self, now: Instant, settings: &ResolverSettings) {
        self.answers.own.set_rules(settings.rules.clone());
        // Nothing may be asked for any longer that the new rules keep in the pod.
        self.answers.schedule.clear();
        (self.answers.forwarder).send_bare_queries(settings.rules.has_allow_list());
        if self.answers.forwarder.set_routes(now, &settings.routes) {
            self.answers.cache.clear();
        }
        for ticket in self.waiting.all() {
            self.wake(now, ticket, None);
        }
    }

    /// Call it until it gives `None`, after each query and event.
    pub fn next_action(&mut self) -> Option<Action> {
        let reply = self
            .replies
            .pop_front()
            .map(|(ticket, answer)| Action::Reply(ticket, answer));
        reply
            .or_else(|| self.answers.forwarder.next_order().map(Action::Upstream))
            .or_else(|| self.delivery.next_trace().map(Action::Show))
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let timers = [
            self.answers.forwarder.next_timer(),
            self.answers.schedule.next(),
            self.waiting.timers.next(),
            self.quota_timers.next(),
            self.delivery.statistics.next_timer(),
        ];
        timers.into_iter().flatten().min()
    }

    /// The counts of queries since the start, for `podnamed top`.
    pub fn summary(&self) -> Summary {
        (self.delivery.statistics).summary(|client| self.answers.own.pod_at(client))
    }

    pub fn set_tapped(&mut self, is_tapped: bool) {
        self.delivery.is_tapped = is_tapped;
    }

    /// Records that this many replies were made at once from messages read `took` ago.
    pub fn time(&self, replies: usize, took: Duration) {
        self.delivery.counts.time(replies, took);
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The bytes that count against [`Budget::waiting`].
    pub fn bytes(&self) -> usize {
        self.waiting.bytes + self.answers.forwarder.bytes()
    }

    /// Repeats a finished answer from the cache, if nothing has changed since it was made. It
    /// decides nothing itself.
    fn fast_path(
        &mut self,
        now: Instant,
        message: &[u8],
        client: Client,
        out: &mut Vec<u8>,
    ) -> Option<()> {
        let query = Query::skim(message)?;
        query.write_key(&mut self.key);
        let served = (self.answers.cache).finished(now, &self.key, self.answers.generation())?;
        let needs_no_trace = !self.delivery.needs_trace(Some(served.reply.code()));
        needs_no_trace.then(|| {
            self.delivery
                .write(now, &query, &self.key, client, &served, out)
        })
    }

    /// The reply to a query that is not looked up at all.
    fn fixed_reply(
        &mut self,
        now: Instant,
        question: &Question,
        client: Client,
        is_allowed: bool,
    ) -> Option<Served> {
        let (error, why) = if self.answers.forwarder.notice_loop(now, question) {
            (ExtendedError::Other, "forwarding loop")
        } else if !is_allowed {
            if self.refusals.allows(now) {
                let client = client.address.ip();
                warn!(%client, "refused a client; to serve it, list its range in --allow, beside the others that may ask");
            }
            (ExtendedError::Prohibited, "")
        } else if question.wire_name() == PING {
            let reply = Reply::authoritative(&question.query, &Sections::default());
            return Some(Served::new(reply, Source::Hosts));
        } else {
            return None;
        };
        let reply = Reply::error(&question.query, ResponseCode::Refused, error, why);
        Some(Served::new(reply, Source::Error))
    }

    /// Takes a look-up as far as it can go: to its answer, into a queue, or to its end without a
    /// reply.
    fn advance(&mut self, now: Instant, mut lookup: Lookup, news: Option<&News>) -> Option<Answer> {
        let step = contain(|| match self.answers.own.stop(&lookup.asked) {
            Some((served, stop)) => {
                let is_refusal = stop.rule == Rule::Only && !stop.is_search_step;
                self.metrics.unlisted.inc_by(is_refusal.into());
                Step::Done(served)
            }
            None => self.answers.advance(now, &mut lookup, news),
        });
        let rules = &self.answers.own.rules;
        match step.unwrap_or_else(|| Step::Done(Served::failure(&lookup.asked, "a bug"))) {
            Step::Done(served) => {
                self.notices.note(rules, &lookup.asked, Some(&served));
                return Some(self.delivery.answer(now, &lookup, served));
            }
            Step::NoReply => {
                self.notices.note(rules, &lookup.asked, None);
                self.delivery.count_silence(now, &lookup);
                self.replies.push_back((lookup.ticket, None));
            }
            Step::Wait(awaited, until) => {
                if let Awaited::BuildQuota(account) = awaited {
                    (self.quota_timers)
                        .set(account, self.answers.build_quota.next_turn(now, account));
                }
                self.waiting.insert(lookup, awaited, until);
            }
        }
        None
    }

    fn wake(&mut self, now: Instant, ticket: Ticket, news: Option<&News>) {
        let Some(lookup) = self.waiting.remove(ticket) else {
            return;
        };
        let took = now - lookup.arrived;
        if let Some(answer) = self.advance(now, lookup, news) {
            self.delivery.counts.time(1, took);
            self.replies.push_back((ticket, Some(answer)));
        }
    }

    fn handle_timers(&mut self, now: Instant) {
        for _ in 0..TIMERS_AT_ONCE {
            if self.answers.forwarder.handle_timer(now) {
                self.pass_on_outcomes(now);
            } else if let Some(ticket) = self.waiting.timers.take_due(now) {
                self.wake(now, ticket, None);
            } else if let Some(account) = self.quota_timers.take_due(now) {
                self.wake_account(now, account);
            } else if !self.answers.refresh_one(now) {
                break;
            }
        }
        self.delivery.statistics.handle_timer(now);
    }

    /// Wakes an account's queue from the front, until one query has to wait again.
    fn wake_account(&mut self, now: Instant, account: Account) {
        let first = |waiting: &Waiting| waiting.queue(Awaited::BuildQuota(account)).next();
        let mut woken = None;
        while let Some(ticket) = first(&self.waiting).filter(|&ticket| woken != Some(ticket)) {
            self.wake(now, ticket, None);
            woken = Some(ticket);
        }
    }

    fn pass_on_outcomes(&mut self, now: Instant) {
        while let Some(outcome) = self.answers.forwarder.outcomes.pop_front() {
            let result = self.answers.remember(now, &outcome.request, outcome.ending);
            let question = outcome.request.question;
            let news = News { question, result };
            for ticket in outcome.tickets {
                self.wake(now, ticket, Some(&news));
            }
        }
    }

    /// Wakes the queries whose fetches have an outcome, and enforces the budget.
    fn finish_event(&mut self, now: Instant) {
        self.pass_on_outcomes(now);
        if self.bytes() > self.budget.waiting {
            self.evict(now);
            self.pass_on_outcomes(now);
        }
    }

    /// Frees an eighth of the budget, so that the cost of choosing is spread over many queries.
    fn evict(&mut self, now: Instant) {
        let queries = (self.waiting.consumers(now)).map(|it| it.map(Evictable::Query));
        let fetches = (self.answers.forwarder).unawaited(now, |it| self.waiting.contains(it));
        let fetches = fetches.map(|it| it.map(Evictable::Fetch));
        let mut order = heaviest_first(queries.chain(fetches).collect());
        while self.bytes() > self.budget.waiting / 8 * 7
            && let Some(next) = order.next()
        {
            self.metrics.dropped("queries_in_flight");
            match next {
                Evictable::Query(ticket) => self.answer_without_waiting(now, ticket),
                Evictable::Fetch(fetch) => _ = self.answers.forwarder.cancel(now, fetch),
            }
        }
    }

    /// Answers a waiting query from what is at hand, or with SERVFAIL.
    fn answer_without_waiting(&mut self, now: Instant, ticket: Ticket) {
        let Some(mut lookup) = self.waiting.remove(ticket) else {
            return;
        };
        let (fetch, why) = (lookup.fetch, "too many queries in flight");
        let news = News {
            result: UpstreamResult::Failure(Served::failure(&lookup.current, why)),
            question: lookup.current.clone(),
        };
        let served = match contain(|| self.answers.advance(now, &mut lookup, Some(&news))) {
            Some(Step::Done(served)) => served,
            _ => Served::failure(&lookup.asked, why),
        };
        for (fetch, _) in fetch.into_iter().chain(lookup.fetch) {
            self.answers.forwarder.cancel(now, fetch);
        }
        self.delivery.counts.time(1, now - lookup.arrived);
        let answer = self.delivery.answer(now, &lookup, served);
        self.replies.push_back((ticket, Some(answer)));
    }
}
