//! What to do with one question: whose answer counts, and how long to wait for a better one.

use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use super::delivery::Served;
use super::entry::Fetched;
use super::own::Own;
use super::patience::{ALL_TRIES, ONE_TRY, TCP_FOLLOWS_WITHIN, WITH_SILENT_UPSTREAMS};
use super::question::Question;
use super::upstreams::Outlook;
use crate::metrics::Source;
use crate::wire::{Age, CLASSIC_PAYLOAD, Limit, Reply};
use crate::zone::Dependencies;

/// How long a refresh may take before the expired answer goes out (RFC 8767 §5).
const STALE_AFTER: Duration = Duration::from_millis(500);
/// The same for podnamed's own records, when the upstream comes first.
const BACKUP_AFTER: Duration = Duration::from_secs(1);
/// How long past its TTL a name in steady use may be served.
const REFRESH_GRACE: Duration = Duration::from_secs(1);
/// A waiting query is planned again this often, since its upstreams may have fallen silent.
const LOOK_AGAIN: Duration = Duration::from_millis(500);
/// How long a relay may take to send a Service before the upstream is asked.
const RELAY_WAIT: Duration = Duration::from_millis(50);
/// No client waits this long for the Services to be loaded.
const LOAD_PATIENCE: Duration = Duration::from_secs(60);

/// All that is known about a question at one moment.
pub(super) struct Facts<'a> {
    pub now: Instant,
    pub arrived: Instant,
    pub question: &'a Question,
    pub dependencies: Dependencies,
    /// `None` until podnamed's own answer has been built.
    pub own: Option<&'a Own>,
    /// What the upstreams have just said, or a failure of theirs that is still kept.
    pub news: Option<&'a News>,
    pub cached: Option<&'a Fetched>,
    pub upstreams: &'a Outlook,
    pub limit: Limit,
    pub over_tcp: bool,
}

#[derive(Clone)]
pub(super) enum News {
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
    let backup = match facts.own {
        Some(Own::Final(own)) => return Plan::Serve(own.clone()),
        Some(Own::NotYet) => return facts.await_zone(),
        Some(Own::Subscribing) if let Some(wait) = facts.await_relay() => return wait,
        Some(Own::Backup(own) | Own::StaleSrv(own, _)) => Some(own),
        Some(Own::Nothing | Own::Subscribing) => None,
        None => return facts.without_own().unwrap_or(Plan::BuildOwn),
    };
    let chosen = |upstream: Served| {
        let own = backup.filter(|own| !facts.overrules(&upstream.reply, &own.reply));
        own.cloned().unwrap_or(upstream)
    };
    if let Some(fresh) = facts.fresh() {
        return Plan::Serve(chosen(fresh));
    }
    if let Some(just_expired) = facts.just_expired() {
        return Plan::ServeAndRefresh(chosen(just_expired));
    }
    let second_best = facts.second_best(backup);
    if let Some(News::Failure(failure)) = facts.news {
        return Plan::Serve(second_best.map_or_else(|| failure.clone(), |(served, _)| served));
    }
    let choices = [facts.partial(), second_best].into_iter().flatten();
    let (served, due) = choices.min_by_key(|(_, due)| facts.now.max(*due)).unzip();
    let due = due.unwrap_or_else(|| facts.hopeless_at());
    match due <= facts.now {
        true => Plan::ServeAndRefresh(served.unwrap_or_else(|| facts.no_reply())),
        false => facts.ask_until(due),
    }
}

impl Facts<'_> {
    /// While the upstream comes first and does well, podnamed's own records need not be built.
    fn without_own(&self) -> Option<Plan> {
        if !self.dependencies.upstream_first {
            return None;
        }
        match (self.fresh(), self.news, &self.upstreams.partial) {
            (Some(fresh), ..) => (!self.is_negative(&fresh.reply)).then_some(Plan::Serve(fresh)),
            (None, None, None) if self.just_expired().is_none() => {
                let earliest = self.or_when_silent(self.upstreams.asked_since + STALE_AFTER);
                (self.now < earliest).then(|| self.ask_until(earliest))
            }
            _ => None,
        }
    }

    fn await_zone(&self) -> Plan {
        match self.arrived + LOAD_PATIENCE {
            until if self.now < until => Plan::AwaitZone(until),
            _ => Plan::Serve(Served::failure(
                self.question,
                "the Services are not loaded yet",
            )),
        }
    }

    /// Cluster DNS has other SRV targets, so those questions wait as they do for the first list.
    fn await_relay(&self) -> Option<Plan> {
        if self.question.query.record_type() == RecordType::SRV {
            return Some(self.await_zone());
        }
        let until = self.arrived + RELAY_WAIT;
        (self.now < until && self.news.is_none()).then_some(Plan::AwaitZone(until))
    }

    fn ask_until(&self, due: Instant) -> Plan {
        Plan::Ask(due.min(self.now + LOOK_AGAIN))
    }

    fn fresh(&self) -> Option<Served> {
        if let Some(News::Reply(served)) = self.news {
            return Some(served.clone());
        }
        let cached = self.still_concerned()?;
        // Even a TTL of 0 covers the look-up that it was fetched for.
        let is_same_look_up = self.over_tcp
            && cached.reply.may_be_truncated()
            && cached.life.overdue(self.now) < TCP_FOLLOWS_WITHIN;
        let last_moment = is_same_look_up.then_some(Age::Seconds(cached.life.seconds));
        Some(Served {
            reply: cached.reply.clone(),
            source: Source::Cache,
            age: cached.life.age(self.now).or(last_moment)?,
        })
    }

    /// A name in steady use does not wait while it is refreshed.
    fn just_expired(&self) -> Option<Served> {
        let cached = self
            .still_concerned()
            .filter(|it| it.life.overdue(self.now) < REFRESH_GRACE)?;
        let is_steady = cached.usage.as_ref()?.is_steady(self.now) && self.news.is_none();
        is_steady.then(|| Served {
            reply: cached.reply.clone(),
            source: Source::Cache,
            age: Age::Seconds(u32::MAX),
        })
    }

    /// Records are outdated once their Service changes. A miss cannot hide one that is held.
    /// A part of a set does only for a client that has no room for more.
    fn still_concerned(&self) -> Option<&Fetched> {
        (self.cached)
            .filter(|it| it.objects == self.dependencies.objects || self.is_negative(&it.reply))
            .filter(|it| !it.reply.is_truncated() || self.limit.is_filled_by(&it.reply))
    }

    /// The newer of the expired reply and podnamed's own records, and when it goes out.
    fn second_best(&self, backup: Option<&Served>) -> Option<(Served, Instant)> {
        let stale = self.cached.filter(|cached| {
            backup.is_none_or(|own| {
                let is_newer =
                    !self.dependencies.is_watched() && cached.objects == self.dependencies.objects;
                is_newer && self.overrules(&cached.reply, &own.reply)
            })
        });
        let (served, least) = match stale {
            Some(cached) => {
                let (reply, source, age) = (cached.reply.clone(), Source::Stale, Age::Stale);
                (Served { reply, source, age }, STALE_AFTER)
            }
            None => (backup?.clone(), BACKUP_AFTER),
        };
        let is_cut_short = served.reply.is_truncated() && !self.limit.is_filled_by(&served.reply);
        if is_cut_short {
            return Some((served, self.hopeless_at()));
        }
        // An old miss could hide a new name, and a part of a set the rest, so those wait longer.
        let least = if self.is_negative(&served.reply) || served.reply.is_truncated() {
            ONE_TRY
        } else {
            least
        };
        let usual = (self.upstreams.usual).max(self.cached.map_or(Duration::ZERO, |it| it.took));
        let since = (self.upstreams.asked_anew).map_or(self.upstreams.asked_since, |anew| {
            anew.max(self.upstreams.asked_since)
        });
        let due = since + least.max(2 * usual);
        Some((served, self.or_when_silent(due.min(self.hopeless_at()))))
    }

    /// A truncated reply is what a UDP client would have got directly. It waits a little for the
    /// whole one only if the client has room for more.
    fn partial(&self) -> Option<(Served, Instant)> {
        let partial = self.upstreams.partial.as_ref().filter(|_| !self.over_tcp)?;
        let was_awaited = self.arrived <= partial.arrived;
        let age = Age::Seconds(partial.age(self.now).or(was_awaited.then_some(0))?);
        let (reply, source) = (partial.reply.clone(), Source::Upstream);
        let due = if self.limit.is_filled_by(&partial.reply) {
            self.now
        } else if self.question.query.payload.unwrap_or(CLASSIC_PAYLOAD) > partial.offered {
            // The reply to its own offer is still to come.
            self.hopeless_at()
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

    fn hopeless_at(&self) -> Instant {
        (self.or_when_silent(self.arrived + ALL_TRIES)).max(self.arrived + WITH_SILENT_UPSTREAMS)
    }

    fn no_reply(&self) -> Served {
        Served::new(Reply::no_reply(&self.question.query), Source::Error)
    }

    fn is_negative(&self, reply: &Reply) -> bool {
        reply.is_negative(&self.question.query)
    }

    /// Whether an upstream that comes first has said more than podnamed could. NODATA says more
    /// than NXDOMAIN, on which musl would throw the other family's answer away.
    fn overrules(&self, upstream: &Reply, own: &Reply) -> bool {
        !self.is_negative(upstream)
            || !own.has_answers()
                && (upstream.code() == ResponseCode::NoError
                    || own.code() == ResponseCode::NXDomain)
    }
}
