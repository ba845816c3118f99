//! Runs the resolver in real time: gives it events, and carries out its actions.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::oneshot;
use tokio::time::{Sleep, sleep};

use super::taps::Tap;
use crate::config::Settings;
use crate::dns::panics::contain;
use crate::dns::question::{Client, Ticket};
use crate::dns::resolver::{Action, Answer, Event, Handled, Resolver};
use crate::dns::rules::routes::RouteTable;
use crate::dns::statistics::counts::Summary;
use crate::server::transport::{Sockets, Transport};

/// Sends a reply that was not ready at once to its client, or learns that there will be none.
type Recipient = Box<dyn FnOnce(Option<Answer>)>;

pub(super) struct Driver {
    resolver: RefCell<Resolver>,
    recipients: RefCell<HashMap<Ticket, Recipient>>,
    taps: RefCell<Vec<Tap>>,
    pub transport: Rc<Transport>,
    timer: RefCell<Pin<Box<Sleep>>>,
    /// When the timer fires. It is only ever moved earlier, since firing early now and then costs
    /// less than moving it for each query.
    fires_at: Cell<Option<Instant>>,
}

impl Driver {
    pub fn new(resolver: Resolver, udp: Sockets, routes: &RouteTable) -> Rc<Self> {
        Rc::new_cyclic(|driver: &Weak<Self>| {
            let driver = driver.clone();
            Self {
                resolver: RefCell::new(resolver),
                recipients: RefCell::default(),
                taps: RefCell::default(),
                transport: Transport::new(udp, routes, move |socket, report| {
                    if let Some(driver) = driver.upgrade() {
                        driver.handle(Event::Upstream(socket, report));
                    }
                }),
                timer: RefCell::new(Box::pin(sleep(Duration::MAX))),
                fires_at: Cell::new(None),
            }
        })
    }

    /// Call [`Driver::finish`] after each batch of these.
    pub fn query<R: FnOnce(Option<Answer>) + 'static>(
        &self,
        now: Instant,
        message: &[u8],
        client: Client,
        out: &mut Vec<u8>,
        recipient: impl FnOnce() -> R,
    ) -> Handled {
        let start = out.len();
        let handled = contain(|| self.resolver.borrow_mut().query(now, message, client, out));
        match handled {
            Some(Handled::Later(ticket)) => {
                self.recipients
                    .borrow_mut()
                    .insert(ticket, Box::new(recipient()));
            }
            Some(_) => {}
            None => out.truncate(start),
        }
        handled.unwrap_or(Handled::Ignored)
    }

    /// Sends the reply to one query into a channel, now or later.
    pub fn query_for(&self, message: &[u8], client: Client, reply: oneshot::Sender<Vec<u8>>) {
        let (mut out, mut reply) = (Vec::new(), Some(reply));
        let recipient = || {
            let reply = reply.take();
            move |answer: Option<Answer>| {
                if let Some((answer, reply)) = answer.zip(reply) {
                    let mut out = Vec::new();
                    answer.render(&mut out);
                    _ = reply.send(out);
                }
            }
        };
        let handled = self.query(Instant::now(), message, client, &mut out, recipient);
        if let (Handled::Replied, Some(reply)) = (handled, reply) {
            _ = reply.send(out);
        }
        self.act();
    }

    /// Ends a batch of messages that was read at `since`, of which so many were answered at once.
    pub fn finish(&self, replies: usize, since: Instant) {
        if replies > 0 {
            self.resolver.borrow().time(replies, since.elapsed());
        }
        self.act();
    }

    pub fn handle(&self, event: Event) {
        self.handle_at(Instant::now(), event);
    }

    fn handle_at(&self, now: Instant, event: Event) {
        contain(|| self.resolver.borrow_mut().handle(now, event));
        self.act();
    }

    pub fn reload(&self, settings: &Settings) {
        self.transport.set_routes(&settings.resolver.routes);
        self.handle(Event::Reload(&settings.resolver));
    }

    pub fn summary(&self) -> Option<Summary> {
        contain(|| self.resolver.borrow().summary())
    }

    /// Forgets the taps whose readers have gone.
    pub fn update_taps(&self, new: Option<Tap>) {
        let mut taps = self.taps.borrow_mut();
        taps.extend(new);
        taps.retain(Tap::is_open);
        self.resolver.borrow_mut().set_tapped(!taps.is_empty());
    }

    pub async fn keep_time(&self) {
        loop {
            poll_fn(|cx| self.timer.borrow_mut().as_mut().poll(cx)).await;
            self.timer.borrow_mut().set(sleep(Duration::MAX));
            self.fires_at.set(None);
            // What has come by now is read first. Each connection has a task for that.
            let now = Instant::now();
            tokio::task::yield_now().await;
            self.transport.read_datagrams();
            self.handle_at(now, Event::Timer);
        }
    }

    /// Returns once no query waits.
    pub async fn idle(&self) {
        while !self.resolver.borrow().is_idle() {
            sleep(Duration::from_millis(5)).await;
        }
        // The last replies are sent by their listeners' tasks.
        tokio::task::yield_now().await;
    }

    fn act(&self) {
        let next_action = || self.resolver.borrow_mut().next_action();
        while let Some(action) = next_action() {
            contain(|| match action {
                Action::Upstream(order) => self.transport.carry_out(order),
                Action::Show(query) => self.taps.borrow().iter().for_each(|tap| tap.show(&query)),
                Action::Reply(ticket, answer) => {
                    let recipient = self.recipients.borrow_mut().remove(&ticket);
                    if let Some(recipient) = recipient {
                        recipient(answer);
                    }
                }
            });
        }
        contain(|| self.transport.flush());
        if let Some(due) = self.resolver.borrow().next_timer()
            && self.fires_at.get().is_none_or(|set| due < set)
        {
            self.fires_at.set(Some(due));
            self.timer.borrow_mut().as_mut().reset(due.into());
        }
    }
}
