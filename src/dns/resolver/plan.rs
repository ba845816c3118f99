//! What to do with a query that podnamed's own records do not settle: whose answer counts, and how
//! long to wait for a better one.

use std::time::{Duration, Instant};

use hickory_proto::op::ResponseCode;
use hickory_proto::rr::RecordType;

use crate::dns::cache::entry::CachedReply;
use crate::dns::cache::served::{OwnAnswer, Served};
use crate::dns::metrics::Source;
use crate::dns::question::Question;
use crate::dns::wire::{Age, Reply};
use crate::dns::zone::Dependencies;

/// How long the upstream may be silent before podnamed's own records fill in.
const FALLBACK_AFTER: Duration = Duration::from_secs(1);
/// How long past its TTL a name in steady use may be served.
const REFRESH_GRACE: Duration = Duration::from_secs(1);
/// How long a relay may take to send a Service before the upstream is asked.
const RELAY_WAIT: Duration = Duration::from_millis(50);
/// While the Services are being loaded, a forwarded query looks for its own this often.
const WHILE_LOADING: Duration = Duration::from_millis(500);
/// A client that has waited this long for the Services to be loaded has given up.
const MAX_WAIT_FOR_SERVICES: Duration = Duration::from_secs(60);

/// All that is known about a query at one moment.
pub(super) struct Facts<'a> {
    pub now: Instant,
    pub arrived: Instant,
    /// When it went upstream, or now if it has not.
    pub asked: Instant,
    pub question: &'a Question,
    pub dependencies: Dependencies,
    pub own: &'a OwnAnswer,
    /// What has just come of asking, or a failure that is reused.
    pub upstream_result: Option<&'a UpstreamResult>,
    pub cached: Option<&'a CachedReply>,
    /// How long the upstreams get before an expired answer from the one of this rank goes out.
    pub stale_after: &'a dyn Fn(usize) -> Duration,
    pub sync_timeout: Option<Duration>,
}

pub(super) enum UpstreamResult {
    Reply(Served),
    Failure(Served),
    Silence,
}

pub(super) enum Plan {
    Serve(Served),
    /// Serve this, and ask the upstreams for the sake of the next client.
    ServeAndRefresh(Served),
    /// Ask the upstreams. Without a reply by then, plan again.
    Ask(Option<Instant>),
    /// Wait, at most until then, for the Services to be loaded.
    AwaitZone(Instant),
    /// glibc leaves its search list after a timeout, but walks on after SERVFAIL. So with nothing
    /// to serve, podnamed is as silent as its upstream.
    NoReply,
}

pub(super) fn plan(facts: &Facts) -> Plan {
    if let Some(wait) = facts.wait_for_services() {
        return wait;
    }
    let chosen = |upstream: Served| {
        let own = (facts.fallback()).filter(|own| !facts.overrules(&upstream.reply, &own.reply));
        own.cloned().unwrap_or(upstream)
    };
    if let Some(fresh) = facts.fresh() {
        return Plan::Serve(chosen(fresh));
    }
    if let Some(just_expired) = facts.just_expired() {
        return Plan::ServeAndRefresh(chosen(just_expired));
    }
    match (facts.stale_or_fallback(), facts.upstream_result) {
        (Some((_, due)), None) if facts.now < due => Plan::Ask(Some(due)),
        (Some((served, _)), _) => Plan::Serve(served),
        (None, None) => {
            Plan::Ask((facts.dependencies.is_loading()).then(|| facts.now + WHILE_LOADING))
        }
        (None, Some(UpstreamResult::Failure(failure))) => Plan::Serve(failure.clone()),
        (None, Some(_)) => Plan::NoReply,
    }
}

impl Facts<'_> {
    /// An SRV query waits for as long as `--sync-timeout` says, because cluster DNS names pods
    /// differently. Other queries wait only briefly, and only for a relay.
    fn wait_for_services(&self) -> Option<Plan> {
        let is_awaited = matches!(self.own, OwnAnswer::Wait | OwnAnswer::Subscribe);
        if !is_awaited || self.upstream_result.is_some() {
            return None;
        }
        let wait = match self.question.query.record_type() {
            RecordType::SRV => self.sync_timeout.unwrap_or(Duration::MAX).max(RELAY_WAIT),
            _ => RELAY_WAIT,
        };
        match self.arrived + wait.min(MAX_WAIT_FOR_SERVICES) {
            until if self.now < until => Some(Plan::AwaitZone(until)),
            _ => (wait > MAX_WAIT_FOR_SERVICES).then_some(Plan::NoReply),
        }
    }

    fn fallback(&self) -> Option<&Served> {
        self.own.served()
    }

    fn fresh(&self) -> Option<Served> {
        if let Some(UpstreamResult::Reply(served)) = self.upstream_result {
            return Some(served.clone());
        }
        let cached = self.cached_if_valid()?;
        Some(served(
            cached,
            Source::Cache,
            cached.lifetime.age(self.now)?,
        ))
    }

    /// A name in steady use does not wait while it is refreshed.
    fn just_expired(&self) -> Option<Served> {
        let cached =
            (self.cached_if_valid()).filter(|it| it.lifetime.overdue(self.now) < REFRESH_GRACE)?;
        let is_steady =
            cached.usage.as_ref()?.is_steady(self.now) && self.upstream_result.is_none();
        is_steady.then(|| served(cached, Source::Cache, Age::Seconds(u32::MAX)))
    }

    /// The cached reply, unless the watch has seen a change since. Every name without a Service
    /// counts as changed when any Service is removed, which a negative answer outlasts.
    fn cached_if_valid(&self) -> Option<&CachedReply> {
        self.cached.filter(|it| {
            it.revision == self.dependencies.revision
                || self.fallback().is_none()
                    && (self.is_negative(&it.reply) || !self.dependencies.is_watched())
        })
    }

    /// The expired reply or else podnamed's own records, and the time at which that is served if
    /// the upstream has not replied.
    fn stale_or_fallback(&self) -> Option<(Served, Instant)> {
        let stale = self.cached_if_valid().filter(|it| {
            it.may_outlive_its_ttl
                && (self.fallback()).is_none_or(|own| self.overrules(&it.reply, &own.reply))
        });
        if let Some(stale) = stale {
            let due = self.asked + (self.stale_after)(stale.rank);
            return Some((served(stale, Source::Stale, Age::Stale), due));
        }
        let own = self.fallback()?;
        Some((
            own.clone(),
            self.asked + FALLBACK_AFTER.min((self.stale_after)(0)),
        ))
    }

    fn is_negative(&self, reply: &Reply) -> bool {
        reply.is_negative(&self.question.query)
    }

    /// Whether the upstream's reply is better than podnamed's fallback. NODATA is better than
    /// NXDOMAIN, on which musl would discard the other address family's answer.
    fn overrules(&self, upstream: &Reply, own: &Reply) -> bool {
        upstream.has_answers()
            || !self.is_negative(upstream)
            || !own.has_answers()
                && (upstream.code() == ResponseCode::NoError
                    || own.code() == ResponseCode::NXDomain)
    }
}

fn served(cached: &CachedReply, source: Source, age: Age) -> Served {
    let reply = cached.reply.clone();
    Served { reply, source, age }
}
