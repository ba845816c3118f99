//! One client's query on its way through the upstreams of its route: when each try goes out, and
//! what its reply means.

use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;
use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::Outcome;
use super::failure::{Failure, is_failure};
use super::routes::Route;
use super::sender::Sender;
use super::sockets::SocketId;
use super::upstream::Upstream;
use crate::dns::question::{Request, Ticket};
use crate::dns::wire::Reply;

/// The pause before each retry, in multiples of the time after which a try is overdue. RFC 9520
/// §3.1 allows two retries.
const RETRY_PAUSES: [u32; 2] = [1, 4];
/// A later upstream may have another view of the name, so the first is soon asked again.
const LATER_UPSTREAMS_TTL: u32 = 5;

/// How a fetch has ended for its client.
pub enum Ending {
    /// From the upstream of this rank, after this long.
    Reply(Rc<Reply>, usize, Duration),
    /// Every upstream has failed.
    Failure(Rc<Reply>),
    Silence,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FetchId {
    /// A later fetch has a higher one.
    pub(super) number: u64,
    /// Of its question's key.
    pub(super) hash: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TryId {
    pub fetch: FetchId,
    /// Its upstream's place in the route.
    pub rank: usize,
    /// Counts from 1. The try that passes on the client's query has 0.
    retry: usize,
}

impl TryId {
    pub fn is_retry(self) -> bool {
        self.retry > 0
    }
}

/// One message to an upstream.
#[derive(Clone, Copy)]
pub(super) struct Try {
    pub id: TryId,
    pub sent: Instant,
    /// `None` if it goes over a connection.
    pub port: Option<SocketId>,
}

pub(super) struct Fetch {
    pub id: FetchId,
    pub request: Request,
    pub route: Rc<Route>,
    /// The query that waits for it. A refresh has none.
    pub ticket: Option<Ticket>,
    /// The equal fetch whose try it shares before it `begins`.
    pub shares: Option<FetchId>,
    pub begins: Instant,
    /// When it is polled next.
    pub due: Instant,
    /// How many upstreams have been asked.
    pub asked: usize,
    /// Once its client has a later upstream's reply, it only listens for an earlier one's.
    pub is_answered: bool,
    /// The tries that await a reply. They stay open when the next goes out.
    tries: SmallVec<[Try; 1]>,
    retries: usize,
    retry_at: Option<Instant>,
    /// What the client gets if every upstream fails.
    failure: Option<Rc<Reply>>,
}

impl Fetch {
    pub fn new(now: Instant, id: FetchId, request: Request, route: Rc<Route>) -> Self {
        Self {
            id,
            request,
            route,
            ticket: None,
            shares: None,
            begins: now,
            due: now,
            asked: 0,
            is_answered: false,
            tries: SmallVec::new(),
            retries: 0,
            retry_at: None,
            failure: None,
        }
    }

    /// Does what is due. Returns when to call again, or how it has ended.
    pub fn poll(&mut self, now: Instant, sender: &mut Sender) -> ControlFlow<Ending, Instant> {
        let patience = sender.patience.for_one_upstream;
        if now < self.begins {
            return Continue(self.begins);
        }
        if self.turn_of_next(now, patience).is_some_and(|at| at <= now) {
            self.asked += 1;
            self.send(now, self.asked - 1, 0, sender);
        }
        if self.retry_at.take_if(|due| *due <= now).is_some() {
            self.retry(now, sender);
        }
        let Some(last_sent) = self.passed_on().last().map(|it| it.sent) else {
            return Break(self.failure.take().map_or(Ending::Silence, Ending::Failure));
        };
        for overdue in self.passed_on().filter(|it| now >= it.sent + patience) {
            // The wait for a connection is not the upstream's fault.
            let since = match overdue.port {
                Some(_) => Some(overdue.sent),
                None => sender.connections.carried_since(overdue.id),
            };
            if let Some(since) = since.filter(|&since| now >= since + patience) {
                self.upstream(overdue.id).left_unanswered(since, patience);
            }
        }
        let silent_at = (self.passed_on().map(|it| it.sent + patience)).find(|&at| at > now);
        let end = last_sent + sender.patience.for_any_reply;
        if now >= end || self.is_answered && silent_at.is_none() {
            for upstream in self.passed_on().map(|it| self.upstream(it.id)) {
                upstream.count_failure(now, &self.request.question, &Failure::Silence);
            }
            return Break(Ending::Silence);
        }
        let moments = [self.turn_of_next(now, patience), self.retry_at, silent_at];
        Continue(moments.into_iter().flatten().fold(end, Instant::min))
    }

    /// Returns the message as a reply for the client, if it is one.
    pub fn receive(
        &mut self,
        now: Instant,
        id: TryId,
        message: &[u8],
        sender: &mut Sender,
    ) -> Option<Outcome> {
        let Try { sent, port, .. } = *self.tries.iter().find(|it| it.id == id)?;
        let Some(mut reply) = Reply::from_upstream(message, &self.request.question.query) else {
            // Anyone can send a datagram, but nothing else will come over this connection.
            if port.is_none() {
                self.fail(now, id, Failure::Damaged, sender);
            }
            return None;
        };
        self.upstream(id).replied(now, sent, &self.request);
        if is_failure(&reply) {
            self.fail(now, id, Failure::Reply(Rc::new(reply)), sender);
            return None;
        }
        (self.route.retries.borrow_mut()).replied(now, || self.request.path());
        if id.rank > 0 {
            reply.cap_ttls(LATER_UPSTREAMS_TTL);
        }
        Some(Outcome {
            request: self.request.clone(),
            ending: Ending::Reply(Rc::new(reply), id.rank, now - sent),
            tickets: self.answered(now, id.rank, sender).into_iter().collect(),
        })
    }

    /// Only the try that passes on the client's query can fail it. A retry adds a chance, and
    /// takes none away.
    pub fn fail(&mut self, now: Instant, id: TryId, why: Failure, sender: &mut Sender) {
        if id.is_retry() || self.tries.iter().all(|it| it.id != id) {
            return self.cancel(now, sender, |it| it == id);
        }
        self.cancel(now, sender, |it| it.rank == id.rank);
        let (question, upstream) = (&self.request.question, &self.route.upstreams[id.rank]);
        upstream.count_failure(now, question, &why);
        self.failure = Some(match (why, self.failure.take()) {
            (Failure::Reply(last), _) | (_, Some(last)) => last,
            (why, None) => Rc::new(why.to_reply(&question.query, &upstream.address)),
        });
    }

    /// There is a reply from the upstream of this rank. Returns the query that waits for it.
    pub fn answered(&mut self, now: Instant, rank: usize, sender: &mut Sender) -> Option<Ticket> {
        self.cancel(now, sender, |it| it.rank >= rank);
        (self.is_answered, self.retry_at, self.begins) = (true, None, self.begins.min(now));
        self.ticket.take()
    }

    pub fn cancel(&mut self, now: Instant, sender: &mut Sender, is_chosen: impl Fn(TryId) -> bool) {
        for chosen in self.tries.iter().filter(|it| is_chosen(it.id)) {
            sender.cancel(now, chosen);
        }
        self.tries.retain(|it| !is_chosen(it.id));
    }

    /// The try that passes the query on to the upstream whose turn it is, unless it has failed.
    pub fn current(&self) -> Option<&Try> {
        self.passed_on().find(|it| it.id.rank + 1 == self.asked)
    }

    pub fn upstream(&self, id: TryId) -> &Rc<Upstream> {
        &self.route.upstreams[id.rank]
    }

    /// The bytes that it uses, with those of its place in the forwarder's tables.
    pub fn size(&self) -> usize {
        let question = self.request.question.size();
        let failure = self.failure.as_ref().map_or(0, |reply| reply.size());
        size_of::<Self>() + 192 + question + self.tries.len() * (128 + question) + failure
    }

    fn passed_on(&self) -> impl Iterator<Item = &Try> {
        self.tries.iter().filter(|it| !it.id.is_retry())
    }

    /// When the next upstream is asked, if there is one and it is still needed.
    fn turn_of_next(&self, now: Instant, patience: Duration) -> Option<Instant> {
        if self.is_answered || self.asked == self.route.upstreams.len() {
            return None;
        }
        Some(self.current().map_or(now, |current| {
            let upstream = self.upstream(current.id);
            match upstream.is_silent(now) {
                true => current.sent + upstream.overdue_after(&self.request).min(patience),
                false => current.sent + patience,
            }
        }))
    }

    fn retry(&mut self, now: Instant, sender: &mut Sender) {
        let may_help = |it: &&Try| it.port.is_some() || sender.connections.may_replace(it.id);
        let Some(rank) = self.current().filter(may_help).map(|it| it.id.rank) else {
            return;
        };
        self.retries += 1;
        if (self.route.retries.borrow_mut()).spend(now, self.request.path()) {
            self.send(now, rank, self.retries, sender);
        } else {
            sender.metrics.dropped("retry_budget");
            self.plan_retry(now, rank);
        }
    }

    fn send(&mut self, now: Instant, rank: usize, retry: usize, sender: &mut Sender) {
        let fetch = self.id;
        let id = TryId { fetch, rank, retry };
        (self.tries).push(sender.send(now, id, self.upstream(id), &self.request));
        self.plan_retry(now, rank);
    }

    fn plan_retry(&mut self, now: Instant, rank: usize) {
        let overdue = self.route.upstreams[rank].overdue_after(&self.request);
        self.retry_at = (RETRY_PAUSES.get(self.retries)).map(|&pause| now + pause * overdue);
    }
}
