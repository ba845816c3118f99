//! DNS over UDP, a batch at a time.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::net::UdpSocket;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use tokio::io::unix::AsyncFd;
use tracing::debug;

use super::driver::Driver;
use super::sockets::ERROR_PAUSE;
use crate::metrics::{Bound, Metrics};
use crate::resolver::{Answer, Client, Handled};
use crate::sys::{self, BATCH, Datagram, Peer};

/// What the buffer of replies keeps after a batch of very large ones.
const KEPT_CAPACITY: usize = 128 << 10;

pub(super) struct Socket {
    /// Never polled for writing: a reply that finds no room is dropped, as the network might.
    udp: AsyncFd<UdpSocket>,
    /// The kernel's count of queries that found no room, when last read.
    overflows: Cell<u32>,
    metrics: Arc<Metrics>,
}

pub(super) async fn serve(socket: &Rc<Socket>, driver: &Driver) {
    let mut datagrams: Vec<_> = (0..BATCH).map(|_| Datagram::EMPTY).collect();
    let mut bytes = Vec::new();
    let mut replies: Vec<(usize, Range<usize>)> = Vec::with_capacity(BATCH);
    // Waiting for a socket fails only while the runtime shuts down.
    while let Ok(received) = socket.receive(&mut datagrams).await {
        let now = Instant::now();
        for (index, datagram) in datagrams[..received].iter().enumerate() {
            let client = Client {
                address: datagram.peer.address(),
                tcp: false,
            };
            let recipient = || {
                let (socket, peer) = (socket.clone(), datagram.peer);
                move |answer| socket.send_later(&peer, &answer)
            };
            let start = bytes.len();
            if let Handled::Replied =
                driver.query(now, datagram.bytes(), client, &mut bytes, recipient)
            {
                replies.push((index, start..bytes.len()));
            }
        }
        driver.finish(replies.len(), now);
        socket.send(
            replies
                .iter()
                .map(|(index, range)| (&datagrams[*index].peer, &bytes[range.clone()])),
        );
        replies.clear();
        bytes.clear();
        bytes.shrink_to(KEPT_CAPACITY);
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
            metrics,
        }))
    }

    /// A buffer that has overflowed gives full batches, so there is no need to look sooner.
    fn count_overflows(&self) {
        if let Ok(total) = sys::dropped_datagrams(self.udp.get_ref())
            && let new @ 1.. = total.wrapping_sub(self.overflows.replace(total))
        {
            self.metrics.dropped_many(Bound::ReceiveBuffer, new.into());
        }
    }

    fn send_later(&self, peer: &Peer, answer: &Answer) {
        let mut bytes = Vec::with_capacity(256);
        answer.render(&mut bytes);
        self.send([(peer, &*bytes)].into_iter());
    }

    async fn receive(&self, datagrams: &mut [Datagram]) -> io::Result<usize> {
        let mut ready = self.udp.readable().await?;
        match sys::receive(self.udp.get_ref(), datagrams) {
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

    fn send<'a>(&self, replies: impl ExactSizeIterator<Item = (&'a Peer, &'a [u8])> + Clone) {
        let mut done = 0;
        while done < replies.len() {
            // One client that cannot be reached does not cost the others their replies.
            done +=
                sys::send(self.udp.get_ref(), replies.clone().skip(done)).unwrap_or_else(|error| {
                    match error.kind() {
                        ErrorKind::WouldBlock => self.metrics.dropped(Bound::SendBuffer),
                        _ => debug!(%error, "cannot send a reply"),
                    }
                    1
                });
        }
    }
}
