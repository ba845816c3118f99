//! The TCP and TLS connections to upstreams, and the tries that wait for one.
//!
//! A connection carries one query at a time, because CoreDNS answers them in order and a slow name
//! would hold up all behind it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::fetch::TryId;
use super::sockets::{Order, SocketId};
use super::upstream::Upstream;
use crate::dns::fairness::{Path, over_its_share};

/// CoreDNS closes an idle connection after 8 s.
const IDLE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Message {
    pub id: TryId,
    pub to: Rc<Upstream>,
    pub bytes: Vec<u8>,
    pub path: Path,
}

pub(super) struct Connection {
    socket: SocketId,
    to: Rc<Upstream>,
    is_made: bool,
    /// Whether it was made for another message than the one that it has now.
    is_reused: bool,
    message: Option<Message>,
    /// When it got or lost its message.
    since: Instant,
}

#[derive(Default)]
pub(super) struct Connections {
    all: Vec<Connection>,
    /// The messages for which there is no room.
    queue: BTreeMap<TryId, Message>,
    /// The bytes that are left for more connections.
    pub room: usize,
    pub orders: VecDeque<Order>,
    last_number: u64,
}

impl Connections {
    /// A retry gets a new connection. Returns false if this or another message has to wait for one.
    pub fn send(&mut self, now: Instant, message: Message) -> bool {
        let is_idle = |it: &&mut Connection| it.is_made && it.message.is_none();
        let idle = self.all.iter_mut().filter(is_idle);
        // Using the same few lets the others time out.
        match (idle.filter(|it| Rc::ptr_eq(&it.to, &message.to))).max_by_key(|it| it.since) {
            Some(idle) if !message.id.is_retry() => self.orders.push_back(idle.reuse(now, message)),
            _ => return self.connect(now, message),
        }
        true
    }

    /// Whether the try is on an old connection, whose other end may be gone without a trace, and
    /// there is room to try a new one.
    pub fn may_replace(&self, id: TryId) -> bool {
        (self.all.iter()).any(|it| it.carries(id) && it.is_reused && self.room >= size(&it.to))
    }

    /// `None` while the try waits for a connection.
    pub fn carried_since(&self, id: TryId) -> Option<Instant> {
        Some(self.all.iter().find(|it| it.carries(id))?.since)
    }

    pub fn cancel(&mut self, now: Instant, id: TryId) {
        self.queue.remove(&id);
        if let Some(Connection { to, since, .. }) = self.close(|it| it.carries(id)) {
            // The connections that were idle all the while may be dead too.
            self.close_unused(|it| Rc::ptr_eq(&it.to, &to) && it.since <= since);
            self.serve_queue(now);
        }
    }

    pub fn connected(&mut self, now: Instant, socket: SocketId) {
        if let Some(index) = self.all.iter().position(|it| it.socket == socket) {
            self.all[index].is_made = true;
            match &self.all[index].message {
                Some(it) => (self.orders).push_back(Order::Write(socket, it.bytes.clone())),
                None => self.hand_on(now, index, None),
            }
        }
    }

    /// Returns the try that these bytes are the reply to.
    pub fn received(&mut self, now: Instant, socket: SocketId, bytes: &[u8]) -> Option<TryId> {
        let index = self.all.iter().position(|it| it.socket == socket)?;
        let answered = (self.all[index].message).take_if(|it| bytes.starts_with(&it.bytes[..2]))?;
        self.all[index].since = now;
        self.hand_on(now, index, Some(answered.path));
        Some(answered.id)
    }

    /// Returns the try that has failed with the connection.
    pub fn failed(&mut self, now: Instant, socket: SocketId) -> Option<TryId> {
        let mut closed = self.close(|it| it.socket == socket)?;
        // A server may close a connection between two queries, which is no failure.
        if let Some(message) = closed.message.take_if(|_| closed.is_reused) {
            self.connect(now, message);
        }
        self.serve_queue(now);
        Some(closed.message?.id)
    }

    pub fn next_timer(&self) -> Option<Instant> {
        let unused = self.all.iter().filter(|it| it.message.is_none());
        unused.map(|it| it.since + IDLE_TIMEOUT).min()
    }

    pub fn handle_timer(&mut self, now: Instant) {
        self.close_unused(|it| now >= it.since + IDLE_TIMEOUT);
    }

    pub fn close_unused(&mut self, is_chosen: impl Fn(&Connection) -> bool) {
        while (self.close(|it| it.message.is_none() && is_chosen(it))).is_some() {}
    }

    /// At the limit, the new connection takes the place of one whose client or domain has more than
    /// its share. Returns whether there was room.
    fn connect(&mut self, now: Instant, message: Message) -> bool {
        let had_room = self.make_room(&message.to);
        while !self.make_room(&message.to) {
            let holder = |it: &Connection| Some((it.message.as_ref()?.path, it.socket));
            let holders = self.all.iter().filter_map(holder).collect();
            let Some(socket) = over_its_share(&message.path, holders) else {
                self.queue.insert(message.id, message);
                return false;
            };
            let evicted = (self.close(|it| it.socket == socket)).and_then(|it| it.message);
            self.queue.extend(evicted.map(|it| (it.id, it)));
        }
        self.open(now, message);
        had_room
    }

    /// Gives a free connection to a message whose own is still being made, since some servers take
    /// only a few at a time. Or else to the queued one most like the `answered` one, so that a
    /// domain that answers does not lose its connections to one that does not.
    fn hand_on(&mut self, now: Instant, free: usize, answered: Option<Path>) {
        let to = self.all[free].to.clone();
        let mut being_made =
            (self.all.iter_mut()).filter(|it| !it.is_made && Rc::ptr_eq(&it.to, &to));
        let next = being_made.find_map(|it| it.message.take()).or_else(|| {
            let likeness = |it: &&Message| answered.map(|path| path.closeness(&it.path));
            let queued = self.queue.values().filter(|it| Rc::ptr_eq(&it.to, &to));
            let id = queued.min_by_key(|it| Reverse(likeness(it)))?.id;
            self.queue.remove(&id)
        });
        match next {
            Some(message) => self.orders.push_back(self.all[free].reuse(now, message)),
            None => self.serve_queue(now),
        }
    }

    fn serve_queue(&mut self, now: Instant) {
        while let Some(to) = self.queue.values().next().map(|it| it.to.clone())
            && self.make_room(&to)
            && let Some((_, message)) = self.queue.pop_first()
        {
            self.open(now, message);
        }
    }

    fn open(&mut self, now: Instant, message: Message) {
        self.last_number += 1;
        let (socket, to) = (SocketId::Connection(self.last_number), message.to.clone());
        self.room -= size(&to);
        (self.orders).push_back(Order::Connect(socket, to.address.clone()));
        self.all.push(Connection {
            socket,
            to,
            is_made: false,
            is_reused: false,
            message: Some(message),
            since: now,
        });
    }

    /// Closes unused connections until there is room for another. Returns whether there is.
    fn make_room(&mut self, to: &Upstream) -> bool {
        while self.room < size(to) && self.close(|it| it.message.is_none()).is_some() {}
        self.room >= size(to)
    }

    /// Closes the oldest that is chosen.
    fn close(&mut self, is_chosen: impl Fn(&Connection) -> bool) -> Option<Connection> {
        let connection = self.all.remove(self.all.iter().position(is_chosen)?);
        self.room += size(&connection.to);
        self.orders.push_back(Order::Close(connection.socket));
        Some(connection)
    }
}

impl Connection {
    fn carries(&self, id: TryId) -> bool {
        self.message.as_ref().is_some_and(|it| it.id == id)
    }

    fn reuse(&mut self, now: Instant, message: Message) -> Order {
        let write = Order::Write(self.socket, message.bytes.clone());
        (self.message, self.is_reused, self.since) = (Some(message), true, now);
        write
    }
}

/// The bytes of a connection's socket, task and buffers.
fn size(to: &Upstream) -> usize {
    let kibibytes = if to.address.is_tls() { 32 } else { 16 };
    kibibytes << 10
}
