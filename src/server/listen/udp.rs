//! DNS over UDP, a batch at a time.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind};
use std::net::UdpSocket;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tokio::io::unix::AsyncFd;
use tokio::sync::Notify;
use tracing::debug;

use super::driver::Driver;
use super::sockets::ERROR_PAUSE;
use crate::dns::question::Client;
use crate::dns::resolver::{Answer, Handled};
use crate::server::metrics::Metrics;
use crate::server::sys::{self, BATCH, Inbox, Peer};

const MAX_QUERY_LEN: usize = 1500;
/// The buffer of replies shrinks back to this size after a batch of very large ones.
const KEPT_CAPACITY: usize = 128 << 10;

pub(super) struct Socket {
    /// Never polled for writing: if the send buffer is full the reply is dropped, as the network
    /// might drop it.
    udp: AsyncFd<UdpSocket>,
    /// The kernel's count of queries dropped from a full receive buffer, when it was last read.
    overflows: Cell<u32>,
    /// Replies that have had to wait, collected so that they go out together too.
    later: RefCell<Batch>,
    has_later: Notify,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    replies: Vec<(Peer, Range<usize>)>,
}

pub(super) async fn serve(socket: &Rc<Socket>, driver: &Driver) {
    let mut inbox = Inbox::new(BATCH, MAX_QUERY_LEN);
    let mut batch = Batch::default();
    // Waiting for a socket fails only while the runtime shuts down.
    while let Ok(received) = socket.receive(&mut inbox).await {
        let now = Instant::now();
        for (peer, query) in inbox.first(received) {
            let client = Client {
                address: peer.address(),
                tcp: false,
            };
            let recipient = || {
                let (socket, peer) = (socket.clone(), *peer);
                move |answer: Option<_>| answer.iter().for_each(|it| socket.send_later(&peer, it))
            };
            let start = batch.bytes.len();
            if let Handled::Replied = driver.query(now, query, client, &mut batch.bytes, recipient)
            {
                batch.replies.push((*peer, start..batch.bytes.len()));
            }
        }
        driver.finish(batch.replies.len(), now);
        socket.send(&mut batch);
        if received == BATCH {
            socket.count_overflows();
            // More is waiting, and so may be the upstreams' replies and the TCP clients.
            tokio::task::yield_now().await;
        }
    }
}

impl Socket {
    pub fn new(udp: UdpSocket, metrics: Arc<Metrics>) -> io::Result<Rc<Self>> {
        let (udp, overflows) = (sys::register(udp)?, Cell::new(0));
        Ok(Rc::new(Self {
            udp,
            overflows,
            later: RefCell::default(),
            has_later: Notify::new(),
            metrics,
        }))
    }

    /// A buffer that has overflowed gives full batches, so there is no need to look sooner.
    fn count_overflows(&self) {
        if let Ok(total) = sys::dropped_datagrams(self.udp.get_ref())
            && let new @ 1.. = total.wrapping_sub(self.overflows.replace(total))
        {
            self.metrics.dropped_many("receive_buffer", new.into());
        }
    }

    fn send_later(&self, peer: &Peer, answer: &Answer) {
        let batch = &mut *self.later.borrow_mut();
        let start = batch.bytes.len();
        answer.render(&mut batch.bytes);
        batch.replies.push((*peer, start..batch.bytes.len()));
        if batch.replies.len() == BATCH || batch.bytes.len() > KEPT_CAPACITY / 2 {
            self.send(batch);
        } else if batch.replies.len() == 1 {
            self.has_later.notify_one();
        }
    }

    /// Must run for as long as queries wait.
    pub async fn send_later_replies(&self) {
        loop {
            self.has_later.notified().await;
            self.send(&mut self.later.borrow_mut());
        }
    }

    async fn receive(&self, inbox: &mut Inbox) -> io::Result<usize> {
        let mut ready = self.udp.readable().await?;
        match inbox.fill(self.udp.get_ref()) {
            Ok(BATCH) => Ok(BATCH),
            // A short batch has emptied the queue, which saves the call that would say so.
            Ok(received) => {
                ready.clear_ready();
                Ok(received)
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {
                ready.clear_ready();
                Ok(0)
            }
            Err(error) => {
                debug!(%error, "cannot receive");
                tokio::time::sleep(ERROR_PAUSE).await;
                Ok(0)
            }
        }
    }

    /// Leaves the batch empty.
    fn send(&self, batch: &mut Batch) {
        let replies =
            (batch.replies.iter()).map(|(peer, range)| (Some(peer), &batch.bytes[range.clone()]));
        let mut done = 0;
        while done < replies.len() {
            // One client that cannot be reached does not cost the others their replies.
            done +=
                sys::send(self.udp.get_ref(), replies.clone().skip(done)).unwrap_or_else(|error| {
                    match error.kind() {
                        ErrorKind::WouldBlock => self.metrics.dropped("send_buffer"),
                        _ => debug!(%error, "cannot send a reply"),
                    }
                    1
                });
        }
        batch.replies.clear();
        batch.bytes.clear();
        batch.bytes.shrink_to(KEPT_CAPACITY);
    }
}
