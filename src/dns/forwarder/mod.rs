//! Passes on what a client sent, as it sent it, and only adds to that.
//!
//! Each query that the cache cannot answer becomes a *fetch*, which asks the upstreams of its route
//! in order. Each message that it sends is a *try*. What a fetch adds is up to two retries, and the
//! replies to equal queries. This file keeps the table of fetches.

mod connections;
mod failure;
mod fetch;
mod loops;
mod patience;
mod ports;
mod retries;
mod routes;
mod rtt;
mod sender;
pub mod sockets;
mod upstream;

use std::collections::{BTreeSet, VecDeque};
use std::hash::BuildHasher;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rand::RngExt;
use rand::rngs::StdRng;
use smallvec::SmallVec;

pub use fetch::{Ending, FetchId};

use self::connections::Connections;
use self::failure::Failure;
use self::fetch::{Fetch, TryId};
use self::loops::{ECHOES, LoopCheck};
use self::patience::Patience;
use self::ports::Ports;
use self::routes::Routes;
use self::sender::Sender;
use self::sockets::{Order, Report, SocketId};
use crate::dns::budget::Budget;
use crate::dns::fairness::Consumer;
use crate::dns::metrics::DnsMetrics;
use crate::dns::panics::contain;
use crate::dns::question::{Question, Request, Ticket};
use crate::dns::rules::routes::RouteTable;

/// What has come of a request, and the queries that wait for it.
pub struct Outcome {
    pub request: Request,
    pub ending: Ending,
    pub tickets: SmallVec<[Ticket; 1]>,
}

pub struct Forwarder {
    /// By [`FetchId::hash`], so that equal ones lie together. The oldest come first.
    fetches: HashMap<u64, SmallVec<[Box<Fetch>; 1]>>,
    timers: BTreeSet<(Instant, FetchId)>,
    routes: Routes,
    sender: Sender,
    loop_check: LoopCheck,
    pub outcomes: VecDeque<Outcome>,
    last_number: u64,
    fetch_bytes: usize,
    bytes_per_port: usize,
}

impl Forwarder {
    pub fn new(
        table: RouteTable,
        timeout: Duration,
        budget: Budget,
        mut random: StdRng,
        metrics: Arc<DnsMetrics>,
    ) -> Self {
        let (mut routes, mut connections) = (Routes::default(), Connections::default());
        routes.set(table, &metrics);
        connections.room = budget.upstream_connections;
        Self {
            fetches: HashMap::default(),
            timers: BTreeSet::new(),
            routes,
            loop_check: LoopCheck::new(random.random()),
            sender: Sender {
                patience: Patience::new(timeout),
                sends_bare_queries: false,
                ports: Ports::default(),
                connections,
                random,
                metrics,
            },
            outcomes: VecDeque::new(),
            last_number: 0,
            fetch_bytes: 0,
            bytes_per_port: budget.per_port,
        }
    }

    /// If the routes differ from the current ones, cancels every fetch and returns true.
    pub fn set_routes(&mut self, now: Instant, table: &RouteTable) -> bool {
        if self.routes.table == *table {
            return false;
        }
        for id in Vec::from_iter(self.all().map(|it| it.id)) {
            self.cancel(now, id);
        }
        self.sender.connections.close_unused(|_| true);
        self.routes.set(table.clone(), &self.sender.metrics);
        true
    }

    pub fn send_bare_queries(&mut self, are_bare: bool) {
        self.sender.sends_bare_queries = are_bare;
    }

    /// An [`Outcome`] with the ticket will follow, unless the fetch is cancelled.
    pub fn ask(&mut self, now: Instant, request: Request, ticket: Option<Ticket>) -> FetchId {
        let route = self.routes.find(&request.question.name).clone();
        route.retries.borrow_mut().earn();
        self.last_number += 1;
        let (number, hash) = (self.last_number, self.hash(&request.question));
        let id = FetchId { number, hash };
        let suspect = self.fetches.contains_key(&hash).then(|| request.clone());
        let mut fetch = Box::new(Fetch::new(now, id, request, route));
        fetch.ticket = ticket;
        if let Some((shared, until)) = self.try_to_share(&fetch).filter(|it| now < it.1) {
            (fetch.shares, fetch.begins) = (Some(shared), until);
        }
        self.fetch_bytes += fetch.size();
        self.fetches.entry(hash).or_default().push(fetch);
        self.update(now, id, |_, _| {});
        if let Some(suspect) = suspect {
            self.break_loop(now, suspect);
        }
        id
    }

    pub fn is_open(&self, id: FetchId) -> bool {
        (self.fetches.get(&id.hash)).is_some_and(|equals| position(equals, id).is_some())
    }

    pub fn is_asking(&self, question: &Question) -> bool {
        (self.unanswered(self.hash(question), question).next_back()).is_some()
    }

    /// How long the upstreams get before an expired answer goes out, which the upstream of this
    /// rank gave.
    pub fn stale_after(&self, now: Instant, request: &Request, rank: usize) -> Duration {
        let patience = &self.sender.patience;
        let upstreams = self.routes.find(&request.question.name).upstreams.iter();
        if upstreams.clone().all(|it| it.is_silent(now)) {
            let overdue: Duration = upstreams.map(|it| it.overdue_after(request)).sum();
            return overdue.min(patience.before_an_expired_answer);
        }
        match upstreams.take(rank).all(|it| it.is_silent(now)) {
            true => patience.before_an_expired_answer,
            false => patience.before_a_later_upstreams_expired_answer,
        }
    }

    pub fn handle(&mut self, now: Instant, socket: SocketId, report: Report) {
        let (ports, connections) = (&self.sender.ports, &mut self.sender.connections);
        match report {
            Report::Connected => connections.connected(now, socket),
            Report::Received(message) => {
                let id = ports.received(now, socket, message);
                if let Some(id) = id.or_else(|| connections.received(now, socket, message)) {
                    self.receive(now, id, message);
                }
            }
            Report::Failed(fault) => {
                let on_port = ports.open.get(&socket).into_iter().flat_map(|it| &it.tries);
                let lost = (on_port.map(|it| it.1)).chain(connections.failed(now, socket));
                for id in Vec::from_iter(lost) {
                    self.fail(now, id, fault.clone().into());
                }
            }
        }
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let due = self.timers.first().map(|&(due, _)| due);
        (due.into_iter().chain(self.sender.connections.next_timer())).min()
    }

    /// Handles one timer. Returns false if none is due.
    pub fn handle_timer(&mut self, now: Instant) -> bool {
        let Some(&(_, id)) = self.timers.first().filter(|(due, _)| *due <= now) else {
            self.sender.connections.handle_timer(now);
            return false;
        };
        self.update(now, id, |_, _| {});
        true
    }

    pub fn next_order(&mut self) -> Option<Order> {
        (self.sender.ports.orders.pop_front())
            .or_else(|| self.sender.connections.orders.pop_front())
    }

    /// Whether this is podnamed's own check for a loop, which has come back.
    pub fn notice_loop(&self, now: Instant, question: &Question) -> bool {
        let is_own = self.loop_check.is_own(&question.name);
        if is_own
            && let Some(check) = (self.all()).find(|it| it.request.question.name == question.name)
            && let Some(sent) = check.current()
        {
            loops::came_back(now, check.upstream(sent.id), &question.name);
        }
        is_own
    }

    pub fn bytes(&self) -> usize {
        self.fetch_bytes + self.sender.ports.open.len() * self.bytes_per_port
    }

    /// The fetches whose query, if they have one, does not wait any more.
    pub fn unawaited(
        &self,
        now: Instant,
        waits: impl Fn(Ticket) -> bool,
    ) -> impl Iterator<Item = Consumer<FetchId>> {
        let unawaited = self.all().filter(move |it| !it.ticket.is_some_and(&waits));
        unawaited.map(move |fetch| Consumer {
            path: fetch.request.path(),
            age: now.saturating_duration_since(fetch.begins),
            id: fetch.id,
        })
    }

    pub fn cancel(&mut self, now: Instant, id: FetchId) -> Option<Request> {
        let equals = self.fetches.get_mut(&id.hash)?;
        let mut fetch = equals.remove(position(equals, id)?);
        match equals.len() {
            0 => _ = self.fetches.remove(&id.hash),
            len if 4 * len < equals.capacity() => equals.shrink_to_fit(),
            _ => {}
        }
        self.fetch_bytes -= fetch.size();
        self.timers.remove(&(fetch.due, id));
        fetch.cancel(now, &mut self.sender, |_| true);
        Some(fetch.request)
    }

    /// The equal fetch whose first try a new one may share, and when that try is overdue.
    fn try_to_share(&self, new: &Fetch) -> Option<(FetchId, Instant)> {
        let latest = self.unanswered(new.id.hash, &new.request.question).rev();
        let equal = (latest.take(4)).find(|it| it.request.is_sent_like(&new.request))?;
        if equal.asked == 0 {
            return Some((equal.shares?, equal.begins));
        }
        let overdue = new.route.upstreams.first()?.overdue_after(&new.request);
        let wait = overdue.min(self.sender.patience.for_a_shared_try);
        Some((equal.id, equal.begins + wait))
    }

    /// A reply also goes to the equal queries that have shared its try, and to all that the cache
    /// would give it to.
    fn receive(&mut self, now: Instant, id: TryId, message: &[u8]) {
        let mut outcome = None;
        self.update(now, id.fetch, |fetch, sender| {
            outcome = fetch.receive(now, id, message, sender);
        });
        if let Some(Outcome {
            request,
            ending: Ending::Reply(reply, ..),
            tickets,
        }) = &mut outcome
        {
            let may_have_it = |other: &&Fetch| match reply.lifetime(&request.question.query) {
                _ if other.shares == Some(id.fetch) && (other.asked == 0 || id.rank == 0) => true,
                // A client with less room would turn to TCP, and its own try may yet bring a shorter reply.
                Some(1..) if other.asked > 0 && !other.request.has_room_for(reply) => false,
                Some(1..) => other.request.revision == request.revision,
                _ => false,
            };
            let others = self.unanswered(id.fetch.hash, &request.question);
            for other in Vec::from_iter(others.filter(may_have_it).map(|it| it.id)) {
                self.update(now, other, |fetch, sender| {
                    tickets.extend(fetch.answered(now, id.rank, sender));
                });
            }
        }
        self.outcomes.extend(outcome);
    }

    fn fail(&mut self, now: Instant, id: TryId, why: Failure) {
        self.update(now, id.fetch, |it, sender| it.fail(now, id, why, sender));
    }

    /// Every change to a fetch goes through here, which keeps the tables right.
    fn update(&mut self, now: Instant, id: FetchId, change: impl FnOnce(&mut Fetch, &mut Sender)) {
        let equals = self.fetches.get_mut(&id.hash);
        let Some(fetch) = equals.and_then(|it| position(it, id).map(|at| &mut it[at])) else {
            return;
        };
        self.fetch_bytes -= fetch.size();
        let polled = contain(|| {
            change(fetch, &mut self.sender);
            fetch.poll(now, &mut self.sender)
        });
        self.fetch_bytes += fetch.size();
        match polled.unwrap_or(Break(Ending::Silence)) {
            Continue(due) => {
                self.timers.remove(&(fetch.due, id));
                self.timers.insert((due, id));
                fetch.due = due;
            }
            Break(_) if fetch.is_answered => _ = self.cancel(now, id),
            Break(ending) => {
                let tickets = fetch.ticket.into_iter().collect();
                let outcome = self.cancel(now, id).map(|request| Outcome {
                    request,
                    ending,
                    tickets,
                });
                self.outcomes.extend(outcome);
            }
        }
    }

    /// Checks for a loop if many equal queries are out, and fails them if it has found one.
    fn break_loop(&mut self, now: Instant, mut suspect: Request) {
        let equals = || self.unanswered(self.hash(&suspect.question), &suspect.question);
        if equals().nth(ECHOES).is_none_or(|it| it.asked == 0) {
            return;
        }
        let looping = |fetch: &Fetch| {
            let id = fetch.current()?.id;
            (fetch.upstream(id).loops_until.get() > Some(now)).then_some(id)
        };
        if equals().take(ECHOES).any(|it| looping(it).is_some()) {
            for id in Vec::from_iter(equals().filter_map(looping)) {
                self.fail(now, id, Failure::Loop);
            }
        } else if let Some(check) = self.loop_check.question(now, &suspect.question) {
            suspect.question = check;
            self.ask(now, suspect, None);
        }
    }

    fn all(&self) -> impl Iterator<Item = &Fetch> {
        self.fetches.values().flatten().map(Box::as_ref)
    }

    /// The fetches of this question that have no answer yet, oldest first.
    fn unanswered(
        &self,
        hash: u64,
        question: &Question,
    ) -> impl DoubleEndedIterator<Item = &Fetch> {
        let equals = self.fetches.get(&hash).into_iter().flatten();
        (equals.map(Box::as_ref))
            .filter(|it| !it.is_answered && it.request.question.key == question.key)
    }

    fn hash(&self, question: &Question) -> u64 {
        self.fetches.hasher().hash_one(&question.key)
    }
}

fn position(equals: &[Box<Fetch>], id: FetchId) -> Option<usize> {
    equals.binary_search_by_key(&id, |it| it.id).ok()
}
