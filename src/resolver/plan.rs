//! What to do with one query: whose answer counts, and how long to wait for a better one.

use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use super::cache_entry::CachedReply;
use super::client_timeouts::{SILENCE_TIMEOUT, TCP_FOLLOWS_WITHIN, TOTAL_TIMEOUT, TRY_TIMEOUT};
use super::delivery::Served;
use super::own_names::OwnAnswer;
use super::question::Question;
use super::upstreams::FetchStatus;
use crate::metrics::Source;
use crate::wire::{Age, CLASSIC_PAYLOAD, Limit, Reply};
use crate::zone::Dependencies;

/// How long a refresh may take before the expired answer goes out (RFC 8767 §5).
const STALE_AFTER: Duration = Duration::from_millis(500);
/// The same for podnamed's own records, when the upstream comes first.
const FALLBACK_AFTER: Duration = Duration::from_secs(1);
/// How long past its TTL a name in steady use may be served.
const REFRESH_GRACE: Duration = Duration::from_secs(1);
/// A waiting query is planned again this often, since its upstreams may have fallen silent.
const REPLAN_EVERY: Duration = Duration::from_millis(500);
/// How long a relay may take to send a Service before the upstream is asked.
const RELAY_WAIT: Duration = Duration::from_millis(50);
/// A query that has waited this long for the Services to be loaded gets SERVFAIL. Its client has
/// given up by then.
const MAX_WAIT_FOR_SERVICES: Duration = Duration::from_secs(60);

/// All that is known about a query at one moment.
pub(super) struct Facts<'a> {
    pub now: Instant,
    pub arrived: Instant,
    pub question: &'a Question,
    pub dependencies: Dependencies,
    /// `None` until podnamed's own answer has been built.
    pub own: Option<&'a OwnAnswer>,
    /// What the upstreams have just replied, or a failure of theirs that is still cached.
    pub upstream_result: Option<&'a UpstreamResult>,
    pub cached: Option<&'a CachedReply>,
    pub upstreams: &'a FetchStatus,
    pub limit: Limit,
    pub over_tcp: bool,
}

#[derive(Clone)]
pub(super) enum UpstreamResult {
    Reply(Served),
    Failure(Served),
}

pub(super) enum Plan {
    Serve(Served),
    /// Serve this, and ask the upstreams for the sake of the next client.
    ServeAndRefresh(Served),
    /// Ask the upstreams. Without a reply by then, plan again.
    Ask(Instant),
    /// Build podnamed's own answer, and plan again.
    BuildOwn,
    /// Wait, at most until then, for the Services to be loaded.
    AwaitZone(Instant),
}

pub(super) fn plan(facts: &Facts) -> Plan {
    let fallback = match facts.own {
        Some(OwnAnswer::Final(own)) => return Plan::Serve(own.clone()),
        Some(OwnAnswer::Loading) => return facts.await_zone(),
        Some(OwnAnswer::Subscribing) if let Some(wait) = facts.await_relay() => return wait,
        Some(OwnAnswer::Fallback(own) | OwnAnswer::StaleSrv(own, _)) => Some(own),
        Some(OwnAnswer::Nothing | OwnAnswer::Subscribing) => None,
        None => return facts.without_own().unwrap_or(Plan::BuildOwn),
    };
    let chosen = |upstream: Served| {
        let own = fallback.filter(|own| !facts.overrules(&upstream.reply, &own.reply));
        own.cloned().unwrap_or(upstream)
    };
    if let Some(fresh) = facts.fresh() {
        return Plan::Serve(chosen(fresh));
    }
    if let Some(just_expired) = facts.just_expired() {
        return Plan::ServeAndRefresh(chosen(just_expired));
    }
    let stale_or_fallback = facts.stale_or_fallback(fallback);
    if let Some(UpstreamResult::Failure(failure)) = facts.upstream_result {
        return Plan::Serve(
            stale_or_fallback.map_or_else(|| failure.clone(), |(served, _)| served),
        );
    }
    let choices = [facts.partial(), stale_or_fallback].into_iter().flatten();
    let (served, due) = choices.min_by_key(|(_, due)| facts.now.max(*due)).unzip();
    let due = due.unwrap_or_else(|| facts.give_up_at());
    match due <= facts.now {
        true => Plan::ServeAndRefresh(served.unwrap_or_else(|| facts.no_reply())),
        false => facts.ask_until(due),
    }
}

impl Facts<'_> {
    /// If the upstream has priority and is answering well, podnamed need not build its own records.
    /// `None` if it must.
    fn without_own(&self) -> Option<Plan> {
        if !self.dependencies.upstream_first {
            return None;
        }
        match (self.fresh(), self.upstream_result, &self.upstreams.partial) {
            (Some(fresh), ..) => (!self.is_negative(&fresh.reply)).then_some(Plan::Serve(fresh)),
            (None, None, None) if self.just_expired().is_none() => {
                let earliest = self.or_when_silent(self.upstreams.asked_since + STALE_AFTER);
                (self.now < earliest).then(|| self.ask_until(earliest))
            }
            _ => None,
        }
    }

    fn await_zone(&self) -> Plan {
        match self.arrived + MAX_WAIT_FOR_SERVICES {
            until if self.now < until => Plan::AwaitZone(until),
            _ => Plan::Serve(Served::failure(
                self.question,
                "the Services are not loaded yet",
            )),
        }
    }

    /// An SRV query waits for the relay as it would at start-up, because cluster DNS names pods
    /// differently. Other queries wait only briefly.
    fn await_relay(&self) -> Option<Plan> {
        if self.question.query.record_type() == RecordType::SRV {
            return Some(self.await_zone());
        }
        let until = self.arrived + RELAY_WAIT;
        (self.now < until && self.upstream_result.is_none()).then_some(Plan::AwaitZone(until))
    }

    fn ask_until(&self, due: Instant) -> Plan {
        Plan::Ask(due.min(self.now + REPLAN_EVERY))
    }

    fn fresh(&self) -> Option<Served> {
        if let Some(UpstreamResult::Reply(served)) = self.upstream_result {
            return Some(served.clone());
        }
        let cached = self.cached_if_valid()?;
        // Even a TTL of 0 covers the look-up that it was fetched for.
        let is_same_look_up = self.over_tcp
            && cached.reply.may_be_truncated()
            && cached.lifetime.overdue(self.now) < TCP_FOLLOWS_WITHIN;
        let last_moment = is_same_look_up.then_some(Age::Seconds(cached.lifetime.seconds));
        Some(Served {
            reply: cached.reply.clone(),
            source: Source::Cache,
            age: cached.lifetime.age(self.now).or(last_moment)?,
        })
    }

    /// A name in steady use does not wait while it is refreshed.
    fn just_expired(&self) -> Option<Served> {
        let cached = self
            .cached_if_valid()
            .filter(|it| it.lifetime.overdue(self.now) < REFRESH_GRACE)?;
        let is_steady =
            cached.usage.as_ref()?.is_steady(self.now) && self.upstream_result.is_none();
        is_steady.then(|| Served {
            reply: cached.reply.clone(),
            source: Source::Cache,
            age: Age::Seconds(u32::MAX),
        })
    }

    /// The cached reply, unless its Service has changed since or it is cut short. A negative answer
    /// outlasts a change, since podnamed's own records then take priority over it.
    fn cached_if_valid(&self) -> Option<&CachedReply> {
        (self.cached)
            .filter(|it| it.revision == self.dependencies.revision || self.is_negative(&it.reply))
            .filter(|it| !self.is_cut_short(&it.reply))
    }

    /// The newer of the expired reply and podnamed's own records, and the time at which it is
    /// served if the upstream has not replied.
    fn stale_or_fallback(&self, fallback: Option<&Served>) -> Option<(Served, Instant)> {
        let stale = self.cached.filter(|cached| {
            fallback.is_none_or(|own| {
                let is_newer = !self.dependencies.is_watched()
                    && cached.revision == self.dependencies.revision;
                is_newer && self.overrules(&cached.reply, &own.reply)
            })
        });
        let (served, least) = match stale {
            Some(cached) => {
                let (reply, source, age) = (cached.reply.clone(), Source::Stale, Age::Stale);
                (Served { reply, source, age }, STALE_AFTER)
            }
            None => (fallback?.clone(), FALLBACK_AFTER),
        };
        if self.is_cut_short(&served.reply) {
            return Some((served, self.give_up_at()));
        }
        // An old negative answer could hide a new name, and a truncated one lacks records, so these
        // are served later.
        let least = if self.is_negative(&served.reply) || served.reply.is_truncated() {
            TRY_TIMEOUT
        } else {
            least
        };
        let usual = (self.upstreams.usual).max(self.cached.map_or(Duration::ZERO, |it| it.took));
        let since = (self.upstreams.asked_anew).map_or(self.upstreams.asked_since, |anew| {
            anew.max(self.upstreams.asked_since)
        });
        let due = since + least.max(2 * usual);
        Some((served, self.or_when_silent(due.min(self.give_up_at()))))
    }

    /// A truncated reply is what a UDP client would have got directly. It waits a little for the
    /// whole one only if the client can take more.
    fn partial(&self) -> Option<(Served, Instant)> {
        let partial = self.upstreams.partial.as_ref().filter(|_| !self.over_tcp)?;
        let was_awaited = self.arrived <= partial.arrived;
        let age = Age::Seconds(partial.age(self.now).or(was_awaited.then_some(0))?);
        let (reply, source) = (partial.reply.clone(), Source::Upstream);
        let due = if self.limit.is_filled_by(&partial.reply) {
            self.now
        } else if self.question.query.payload.unwrap_or(CLASSIC_PAYLOAD) > partial.offered {
            // This client offered a larger UDP size, and the reply to that try is still to come.
            self.give_up_at()
        } else {
            partial.rest_is_overdue + self.arrived.saturating_duration_since(partial.arrived)
        };
        Some((Served { reply, source, age }, due))
    }

    fn or_when_silent(&self, moment: Instant) -> Instant {
        self.upstreams
            .silent_at
            .map_or(moment, |silent| silent.min(moment))
    }

    fn give_up_at(&self) -> Instant {
        (self.or_when_silent(self.arrived + TOTAL_TIMEOUT)).max(self.arrived + SILENCE_TIMEOUT)
    }

    fn no_reply(&self) -> Served {
        Served::new(Reply::no_reply(&self.question.query), Source::Error)
    }

    /// Whether the reply is truncated, although this client could take more of it.
    fn is_cut_short(&self, reply: &Reply) -> bool {
        reply.is_truncated() && !self.limit.is_filled_by(reply)
    }

    fn is_negative(&self, reply: &Reply) -> bool {
        reply.is_negative(&self.question.query)
    }

    /// Whether the upstream's reply is better than podnamed's fallback. NODATA is better than
    /// NXDOMAIN, on which musl would discard the other address family's answer.
    fn overrules(&self, upstream: &Reply, own: &Reply) -> bool {
        !self.is_negative(upstream)
            || !own.has_answers()
                && (upstream.code() == ResponseCode::NoError
                    || own.code() == ResponseCode::NXDomain)
    }
}
