//! The TCP or TLS connections to one upstream, and the queries that wait for one.
//!
//! A connection carries one query at a time, because CoreDNS answers them in order and a slow name
//! would hold up all behind it. A query takes whichever connection is ready first.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::outbox::{Outbox, TryId};
use super::request_queue::{Request, RequestQueue};
use crate::resolver::fairness::{Consumer, Path, heaviest_first};
use crate::resolver::sockets::{Fault, Order, SocketId};
use crate::routes::{Address, Protocol};

/// CoreDNS closes an idle connection after 8 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);
/// Long enough for the kernel to retransmit the SYN twice.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(3500);
/// A reply that nobody needs any more is awaited for this long, to keep its connection.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(1);
/// An upstream gets this many even when others have used up the budget.
const MIN_CONNECTIONS: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Purpose {
    FirstTry,
    /// A retry of a query that was sent at this time, and is overdue.
    Replaces(Instant),
    Probe,
}

enum State {
    Connecting,
    Idle,
    Busy(Request),
    /// It awaits the reply with this message id, which nobody needs any more.
    Draining([u8; 2]),
}

struct Connection {
    state: State,
    since: Instant,
    has_replied: bool,
}

pub(super) struct Connections {
    address: Address,
    all: BTreeMap<SocketId, Connection>,
    /// Near the limit, queries from the least crowded domain and client come first.
    queue: RequestQueue,
    /// Retries that open no connection, but wait for one that has just carried a reply.
    second_tries: BTreeMap<TryId, Request>,
    last_reply: Option<Instant>,
    /// Set when a connection attempt times out although UDP works. Further attempts then get only
    /// `overdue_after`.
    is_firewalled: bool,
    /// The time of the last reply over UDP, which tells a firewall from an outage.
    pub heard_over_udp: Option<Instant>,
    /// The [`Request::overdue_after`] of the latest request.
    overdue_after: Duration,
    pub next_timer: Option<Instant>,
}

impl Connections {
    pub fn new(address: Address) -> Self {
        Self {
            address,
            all: BTreeMap::new(),
            queue: RequestQueue::default(),
            second_tries: BTreeMap::new(),
            last_reply: None,
            is_firewalled: false,
            heard_over_udp: None,
            overdue_after: CONNECT_TIMEOUT,
            next_timer: None,
        }
    }

    pub fn contains(&self, socket: SocketId) -> bool {
        self.all.contains_key(&socket)
    }

    pub fn send(&mut self, now: Instant, request: Request, purpose: Purpose, out: &mut Outbox) {
        self.overdue_after = request.overdue_after;
        let needs_no_new_one = match purpose {
            Purpose::FirstTry => false,
            Purpose::Probe => self.connecting() > 0 && self.connecting() == self.all.len(),
            Purpose::Replaces(first) => self.connecting() > 0 || self.last_reply >= Some(first),
        };
        if needs_no_new_one {
            self.second_tries.insert(request.id, request);
        } else {
            // The pod behind the idle connections may be gone, with nothing left to reset them.
            if matches!(purpose, Purpose::Replaces(_)) {
                self.close_where(out, |connection| matches!(connection.state, State::Idle));
            }
            self.enqueue(now, request, out);
            // The attempts that are under way may have met an outage that is over.
            let is_first = matches!(purpose, Purpose::FirstTry) && self.freshest_idle().is_none();
            if is_first && self.queue.len() <= self.connecting() && self.may_connect(out) {
                self.connect(now, out);
            }
        }
        self.dispatch(now, out);
    }

    pub fn cancel(&mut self, now: Instant, id: TryId, out: &mut Outbox) {
        self.queue.remove(id);
        self.second_tries.remove(&id);
        for connection in self.all.values_mut() {
            if let State::Busy(request) = &connection.state
                && request.id == id
            {
                connection.enter(
                    now,
                    State::Draining([request.message[0], request.message[1]]),
                );
            }
        }
        self.dispatch(now, out);
    }

    pub fn connected(&mut self, now: Instant, socket: SocketId, out: &mut Outbox) {
        self.is_firewalled = false;
        if let Some(connection) = self.all.get_mut(&socket) {
            connection.enter(now, State::Idle);
        }
        self.dispatch(now, out);
    }

    /// Returns the try that the message answers.
    pub fn received(
        &mut self,
        now: Instant,
        socket: SocketId,
        message: &[u8],
        out: &mut Outbox,
    ) -> Option<TryId> {
        let connection = self.all.get_mut(&socket)?;
        let answered = match &connection.state {
            State::Busy(request) if message.starts_with(&request.message[..2]) => Some(request.id),
            State::Draining(id) if message.starts_with(id) => None,
            _ => return None,
        };
        connection.enter(now, State::Idle);
        (connection.has_replied, self.last_reply) = (true, Some(now));
        self.dispatch(now, out);
        answered
    }

    pub fn failed(&mut self, now: Instant, socket: SocketId, fault: Fault, out: &mut Outbox) {
        let Some(connection) = self.close(socket, out) else {
            return;
        };
        let lost = match connection.state {
            // A server may close a reused connection at any time, which is no failure. The idle
            // ones may be closed too, and each would cost a round trip to find out.
            State::Busy(request) if connection.has_replied => {
                self.close_where(out, |connection| matches!(connection.state, State::Idle));
                self.enqueue(now, request, out);
                None
            }
            State::Busy(request) => Some(request),
            State::Connecting => self.take_request_for_attempt(connection.since),
            State::Idle | State::Draining(_) => None,
        };
        out.failed.extend(lost.map(|request| (request.id, fault)));
        self.dispatch(now, out);
    }

    pub fn handle_timer(&mut self, now: Instant, out: &mut Outbox) {
        let expired =
            (self.all.iter()).filter(|(_, it)| self.deadline(it).is_some_and(|at| at <= now));
        let is_firewalled = |connection: &Connection| {
            matches!(connection.state, State::Connecting)
                && self.heard_over_udp >= Some(connection.since)
        };
        let expired = expired.map(|(&socket, it)| (socket, is_firewalled(it)));
        for (socket, is_firewalled) in Vec::from_iter(expired) {
            self.is_firewalled |= is_firewalled;
            self.failed(
                now,
                socket,
                Fault::Network("connecting timed out".into()),
                out,
            );
        }
        self.dispatch(now, out);
    }

    pub fn close_all(&mut self, out: &mut Outbox) {
        self.close_where(out, |_| true);
    }

    /// A connection attempt has failed. It counts as made for the request that has waited longest,
    /// unless that came later and another attempt is under way for it.
    fn take_request_for_attempt(&mut self, began: Instant) -> Option<Request> {
        let (id, joined) = self.queue.longest_waiting()?;
        let lacks_an_attempt = self.queue.len() > self.connecting();
        (lacks_an_attempt || joined <= began).then(|| self.queue.remove(id))?
    }

    fn enqueue(&mut self, now: Instant, request: Request, out: &Outbox) {
        let rank = if self.may_connect(out) {
            0
        } else {
            self.crowding(&request.path)
        };
        self.queue.insert(now, rank, request);
    }

    /// How much a query has in common with the others that want a connection, on average.
    fn crowding(&self, path: &Path) -> usize {
        let others = self
            .busy()
            .map(|(_, _, request)| request)
            .chain(self.queue.iter().take(64));
        let (count, sum) = others.fold((1, 0), |(count, sum), other| {
            (count + 1, sum + other.path.closeness(path))
        });
        100 * sum / count
    }

    fn dispatch(&mut self, now: Instant, out: &mut Outbox) {
        while let Some((socket, has_replied)) = self.freshest_idle() {
            let request = self.queue.pop_first();
            let second_try = || Some(has_replied.then(|| self.second_tries.pop_first())??.1);
            let (Some(request), Some(connection)) =
                (request.or_else(second_try), self.all.get_mut(&socket))
            else {
                break;
            };
            out.orders
                .push_back(Order::Write(socket, request.message.clone()));
            connection.enter(now, State::Busy(request));
        }
        let mut lacking = self.queue.len().saturating_sub(self.connecting());
        while lacking > 0 && (self.may_connect(out) || self.evict_one(now, out)) {
            self.connect(now, out);
            lacking -= 1;
        }
        let overdue = self
            .busy()
            .map(|(_, since, request)| since + request.overdue_after);
        let deadlines = self
            .all
            .values()
            .filter_map(|connection| self.deadline(connection));
        self.next_timer = deadlines
            .chain(overdue.filter(|&at| lacking > 0 && at > now))
            .min();
    }

    fn connect(&mut self, now: Instant, out: &mut Outbox) {
        let socket = out.new_id();
        out.connection_bytes -= self.bytes_each();
        (out.orders).push_back(Order::Connect(socket, self.address.clone()));
        let connection = Connection {
            state: State::Connecting,
            since: now,
            has_replied: false,
        };
        self.all.insert(socket, connection);
    }

    /// Closes a connection that nobody waits on, or else the heaviest busy one, if its query is
    /// overdue or comes from a more crowded domain or client than the next in the queue. Returns
    /// whether it closed one.
    fn evict_one(&mut self, now: Instant, out: &mut Outbox) -> bool {
        let draining = self
            .all
            .iter()
            .find(|(_, it)| matches!(it.state, State::Draining(_)));
        let socket = draining.map(|(&socket, _)| socket).or_else(|| {
            let waiting = self.crowding(&self.queue.iter().nth(self.connecting())?.path);
            let consumers = self.busy().map(|(id, since, request)| Consumer {
                path: request.path,
                age: now - since,
                id,
            });
            let heaviest = heaviest_first(consumers.collect()).next()?;
            let (socket, since, request) = self.busy().find(|(socket, ..)| *socket == heaviest)?;
            let is_evicted = now >= since + request.overdue_after
                || 10 * waiting < 9 * self.crowding(&request.path);
            is_evicted.then_some(socket)
        });
        let Some(Connection { state, since, .. }) =
            socket.and_then(|socket| self.close(socket, out))
        else {
            return false;
        };
        match state {
            State::Busy(request) if now < since + request.overdue_after => {
                let rank = self.crowding(&request.path);
                self.queue.insert(now, rank, request);
            }
            State::Busy(request) => out.failed.push_back((request.id, Fault::Evicted)),
            _ => {}
        }
        true
    }

    fn may_connect(&self, out: &Outbox) -> bool {
        self.all.len() < MIN_CONNECTIONS || out.connection_bytes >= self.bytes_each()
    }

    /// The socket, its task and its buffers.
    fn bytes_each(&self) -> isize {
        match self.address.protocol {
            Protocol::Tls(_) => 32 << 10,
            _ => 16 << 10,
        }
    }

    fn deadline(&self, connection: &Connection) -> Option<Instant> {
        let timeout = match connection.state {
            State::Connecting if self.is_firewalled => self.overdue_after.min(CONNECT_TIMEOUT),
            State::Connecting => CONNECT_TIMEOUT,
            State::Idle => IDLE_TIMEOUT,
            State::Draining(_) => DRAIN_TIMEOUT,
            State::Busy(_) => return None,
        };
        Some(connection.since + timeout)
    }

    /// The idle connection that was used last, and whether it has ever carried a reply. Reusing the
    /// same few lets the others time out.
    fn freshest_idle(&self) -> Option<(SocketId, bool)> {
        let idle = self
            .all
            .iter()
            .filter(|(_, it)| matches!(it.state, State::Idle));
        let (&socket, connection) = idle.max_by_key(|(_, it)| (it.has_replied, it.since))?;
        Some((socket, connection.has_replied))
    }

    fn connecting(&self) -> usize {
        self.all
            .values()
            .filter(|it| matches!(it.state, State::Connecting))
            .count()
    }

    fn busy(&self) -> impl Iterator<Item = (SocketId, Instant, &Request)> {
        self.all
            .iter()
            .filter_map(|(&socket, connection)| match &connection.state {
                State::Busy(request) => Some((socket, connection.since, request)),
                _ => None,
            })
    }

    fn close_where(&mut self, out: &mut Outbox, should_close: impl Fn(&Connection) -> bool) {
        let chosen = self
            .all
            .iter()
            .filter(|(_, connection)| should_close(connection));
        for socket in Vec::from_iter(chosen.map(|(&socket, _)| socket)) {
            self.close(socket, out);
        }
    }

    fn close(&mut self, socket: SocketId, out: &mut Outbox) -> Option<Connection> {
        let connection = self.all.remove(&socket)?;
        out.connection_bytes += self.bytes_each();
        out.orders.push_back(Order::Close(socket));
        Some(connection)
    }
}

impl Connection {
    fn enter(&mut self, now: Instant, state: State) {
        (self.state, self.since) = (state, now);
    }
}
