//! Forwards queries to upstreams, with retries and failover.
//!
//! A *fetch* is one query at a route, shared by all clients that ask it. It has an *exchange* with
//! each of the route's upstreams, which sends *tries*: single messages, over UDP or over one of the
//! upstream's connections. This file keeps the table of fetches.

mod connections;
mod demand;
mod exchange;
mod failure;
mod fetch;
mod health;
mod loops;
mod outbox;
mod outcome;
mod probes;
mod request_queue;
mod retries;
mod routes;
mod rtt;
mod tries;
mod upstream;

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use hickory_proto::rr::Name;
use rand::RngExt;
use rand::rngs::StdRng;

pub(super) use outcome::{FetchStatus, Outcome, Quality};
pub(super) use tries::FetchId;

use self::connections::Connections;
use self::demand::Demand;
use self::failure::Failure;
use self::fetch::{Context, Fetch};
use self::outbox::{Outbox, TryId};
use self::routes::Routes;
use self::tries::{OpenTry, Tries};
use self::upstream::Upstream;
use super::budget::Budget;
use super::fairness::Consumer;
use super::question::{Client, Question};
use super::sockets::{Fault, Order, Report, SocketId};
use super::timers::Timers;
use crate::metrics::{Bound, Metrics};
use crate::panics::contain;
use crate::routes::RouteTable;
use crate::wire::{Reply, Unusable};

/// The bytes that a fetch takes in this module's tables.
const BOOKKEEPING: usize = 192;

pub(super) struct Upstreams {
    routes: Routes,
    tries: Tries,
    fetches: HashMap<FetchId, Box<Fetch>>,
    /// The fetches that have no answer yet, which a client can join.
    pending: HashMap<Box<[u8]>, FetchId>,
    timers: Timers<FetchId>,
    outcomes: VecDeque<Outcome>,
    fetch_bytes: usize,
    bytes_per_try: usize,
    metrics: Arc<Metrics>,
}

impl Upstreams {
    pub fn new(
        table: RouteTable,
        cluster_domain: Name,
        budget: Budget,
        random: StdRng,
        metrics: Arc<Metrics>,
    ) -> Self {
        let mut tries = Tries {
            upstreams: Vec::new(),
            open: HashMap::default(),
            out: Outbox::new(budget.upstream_connections),
            random,
            cluster_domain,
        };
        Self {
            routes: Self::routes(table, Vec::new(), &mut tries, &metrics),
            tries,
            fetches: HashMap::default(),
            pending: HashMap::default(),
            timers: Timers::new(),
            outcomes: VecDeque::new(),
            fetch_bytes: 0,
            bytes_per_try: budget.per_try,
            metrics,
        }
    }

    /// If the routes differ from the current ones, cancels every fetch and returns true.
    pub fn set_routes(&mut self, now: Instant, table: RouteTable) -> bool {
        if self.routes.table == table {
            return false;
        }
        for fetch in Vec::from_iter(self.fetches.keys().copied()) {
            self.cancel(now, fetch);
        }
        for index in 0..self.tries.upstreams.len() {
            self.tries.close_probes(now, index, 0);
            let upstream = &mut self.tries.upstreams[index];
            upstream.connections.close_all(&mut self.tries.out);
            upstream.connections = Connections::new(upstream.address.clone());
        }
        let known = std::mem::take(&mut self.tries.upstreams);
        self.routes = Self::routes(table, known, &mut self.tries, &self.metrics);
        true
    }

    /// The upstreams among `known` keep what has been learnt about them.
    fn routes(
        table: RouteTable,
        mut known: Vec<Upstream>,
        tries: &mut Tries,
        metrics: &Arc<Metrics>,
    ) -> Routes {
        Routes::new(table, metrics, |address| {
            let find =
                |upstreams: &[Upstream]| upstreams.iter().position(|it| it.address == *address);
            find(&tries.upstreams).unwrap_or_else(|| {
                tries.upstreams.push(match find(&known) {
                    Some(index) => known.swap_remove(index),
                    None => Upstream::new(address.clone(), tries.random.random(), metrics.clone()),
                });
                tries.upstreams.len() - 1
            })
        })
    }

    /// Starts a fetch, or joins the one that is out. `revision` comes back with its outcomes.
    pub fn ask(
        &mut self,
        now: Instant,
        question: &Rc<Question>,
        client: Client,
        revision: u64,
    ) -> FetchId {
        if let Some(&id) = self.pending.get(&*question.key) {
            self.update(now, id, |fetch, _| fetch.join(now, question, client));
            return id;
        }
        let (id, index) = (
            FetchId(self.tries.out.new_id().0),
            self.routes.find(&question.name),
        );
        let route = &mut self.routes.all[index];
        route.earn_retries();
        let fetch = Fetch::new(
            now,
            Demand::new(now, id, question, client),
            revision,
            index,
            route,
        );
        self.fetch_bytes += fetch.size();
        self.fetches.insert(id, Box::new(fetch));
        self.pending.insert(question.key[..].into(), id);
        self.update(now, id, |_, _| {});
        id
    }

    pub fn is_pending(&self, id: FetchId) -> bool {
        self.fetches
            .get(&id)
            .is_some_and(|fetch| !fetch.is_answered)
    }

    pub fn is_unasked(&self, question: &Question) -> bool {
        !self.pending.contains_key(&*question.key)
    }

    pub fn fetch_status(&self, now: Instant, question: &Question) -> FetchStatus {
        let fetch = self
            .pending
            .get(&*question.key)
            .and_then(|id| self.fetches.get(id));
        let fetch = fetch.filter(|fetch| !fetch.is_outdated(now));
        let route = &self.routes.all[self.routes.find(&question.name)];
        let healths = || {
            route
                .upstreams
                .iter()
                .map(|&index| &self.tries.upstreams[index].health)
        };
        let working = healths().find(|health| !health.is_silent(now));
        FetchStatus {
            asked_since: (fetch.filter(|fetch| !fetch.has_another_chance(now)))
                .map_or(now, |fetch| fetch.began),
            usual: working.map_or(Duration::ZERO, |health| health.usual(question.kind)),
            silent_at: healths()
                .try_fold(now, |latest, health| Some(latest.max(health.silent_at()?))),
            asked_anew: fetch.and_then(|fetch| match fetch.demand.lacks_offer_of(question) {
                true => Some(now),
                false => fetch.asked_anew,
            }),
            partial: fetch.and_then(|fetch| fetch.partial.clone()),
        }
    }

    pub fn handle(&mut self, now: Instant, socket: SocketId, report: Report) {
        if let Some((id, message)) = self.tries.handle(now, socket, report) {
            self.received(now, id, message);
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let upstreams = self.tries.upstreams.iter().filter_map(Upstream::next_timer);
        upstreams.chain(self.timers.next()).min()
    }

    /// Handles one timer. Returns false if none is due.
    pub fn handle_timer(&mut self, now: Instant) -> bool {
        if self.tries.handle_timer(now) {
            return true;
        }
        let due = self.timers.take_due(now);
        due.map(|id| self.update(now, id, |_, _| {})).is_some()
    }

    /// Call it until it gives `None`, after anything else.
    pub fn next_outcome(&mut self, now: Instant) -> Option<Outcome> {
        while let Some((id, fault)) = self.tries.out.failed.pop_front() {
            if matches!(fault, Fault::Evicted) {
                self.metrics.dropped(Bound::UpstreamConnections);
            }
            if let Some(sent) = self.tries.open.get(&id).cloned() {
                self.try_ended(now, id, &sent, Err(fault.into()));
            }
        }
        self.outcomes.pop_front()
    }

    pub fn next_order(&mut self) -> Option<Order> {
        self.tries.out.orders.pop_front()
    }

    /// Whether the name is a probe of podnamed's own that has come back. That is logged.
    pub fn notice_loop(&mut self, now: Instant, name: &Name) -> bool {
        let upstreams = &mut self.tries.upstreams;
        let Some(index) = upstreams.iter().position(|it| it.loop_check.is_probe(name)) else {
            return false;
        };
        let Upstream {
            address,
            loop_check,
            ..
        } = &mut upstreams[index];
        let looping = loop_check.proven(now, address, name);
        if let Some(&id) = looping.and_then(|question| self.pending.get(&*question.key)) {
            self.update(now, id, |fetch, cx| fetch.loop_proven(cx, index));
        }
        true
    }

    pub fn bytes(&self) -> usize {
        self.fetch_bytes
            + self.fetches.len() * BOOKKEEPING
            + self.tries.open.len() * self.bytes_per_try
    }

    pub fn consumers(&self, now: Instant) -> impl Iterator<Item = Consumer<FetchId>> {
        self.fetches.iter().map(move |(&id, fetch)| Consumer {
            path: fetch.demand.path(),
            age: now - fetch.began,
            id,
        })
    }

    pub fn cancel(&mut self, now: Instant, id: FetchId) {
        if let Some(mut fetch) = self.fetches.remove(&id) {
            self.fetch_bytes -= fetch.size();
            self.timers.set(id, None);
            self.stop_joining(id, &fetch.demand.question);
            fetch.cancel(now, &mut self.tries);
        }
    }

    fn received(&mut self, now: Instant, id: TryId, message: &[u8]) {
        let Some(sent) = self.tries.open.get(&id).cloned() else {
            return;
        };
        let (what, index) = (&sent.what, sent.what.upstream);
        let result = Reply::from_upstream(message, &what.question.query, sent.message_id);
        if what.form.over_udp && matches!(result, Err(Unusable::Unrelated)) {
            if let Some(fetch) = what
                .fetch
                .filter(|_| message.starts_with(&sent.message_id.to_be_bytes()))
            {
                self.update(now, fetch, |fetch, cx| fetch.receive_garbage(cx, &sent));
            }
            return;
        }
        let was_silent = self.tries.upstreams[index].health.is_silent(now);
        self.tries.learn_from_reply(now, &sent);
        self.try_ended(now, id, &sent, result.map_err(Failure::from));
        self.tries.close_probes(now, index, 0);
        if was_silent {
            self.ask_again_at(now, index);
        }
    }

    fn try_ended(
        &mut self,
        now: Instant,
        id: TryId,
        sent: &OpenTry,
        result: Result<Reply, Failure>,
    ) {
        self.tries.close(now, id);
        if let Some(fetch) = sent.what.fetch {
            self.update(now, fetch, |fetch, cx| fetch.receive(cx, id, sent, result));
        }
    }

    fn ask_again_at(&mut self, now: Instant, upstream: usize) {
        for (&id, fetch) in &mut self.fetches {
            if fetch.upstream_is_back(now, upstream) {
                self.timers.set(id, Some(now));
            }
        }
    }

    /// Every change to a fetch goes through here, which keeps its timer and its bytes right.
    fn update(&mut self, now: Instant, id: FetchId, change: impl FnOnce(&mut Fetch, &mut Context)) {
        let Some(fetch) = self.fetches.get_mut(&id) else {
            return;
        };
        let mut cx = Context {
            now,
            tries: &mut self.tries,
            route: &mut self.routes.all[fetch.route],
            outcomes: &mut self.outcomes,
        };
        self.fetch_bytes -= fetch.size();
        // After a panic the fetch is dropped, and those who wait for it start another.
        let wake = contain(|| {
            change(fetch, &mut cx);
            fetch.poll(&mut cx)
        });
        self.fetch_bytes += fetch.size();
        let answered = fetch.is_answered.then(|| fetch.demand.question.clone());
        match (wake.flatten(), answered) {
            (None, _) => self.cancel(now, id),
            (wake, answered) => {
                self.timers.set(id, wake);
                answered
                    .iter()
                    .for_each(|question| self.stop_joining(id, question));
            }
        }
    }

    fn stop_joining(&mut self, id: FetchId, question: &Question) {
        if self.pending.get(&*question.key) == Some(&id) {
            self.pending.remove(&*question.key);
        }
    }
}
