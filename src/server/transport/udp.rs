//! The UDP sockets to upstreams, each with a fresh source port.
//!
//! The kernel picks an unpredictable port, and behind a Service a new port gets a new choice of
//! pod, where the old one would stay with a dead pod. Making and closing a socket is a quarter of
//! what a forwarded query costs, so a socket gives up its port after use, and is kept. All of them
//! are in one epoll set, so that one task reads a whole batch of replies.

use std::cell::{OnceCell, RefCell};
use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::net::{SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use foldhash::HashMap;
use rustix::event::{Timespec, epoll};
use socket2::{Domain, Socket, Type};
use tokio::io::unix::AsyncFd;

use crate::dns::forwarder::sockets::SocketId;
use crate::server::sys::{self, BATCH, Inbox};

/// After this many batches of replies, the listeners get a turn.
const BATCHES_AT_ONCE: usize = 4;
/// How many replies one call reads from a port. Each needs room for the largest datagram.
const REPLIES_AT_ONCE: usize = 8;

pub struct Sockets {
    epoll: AsyncFd<OwnedFd>,
    pool: RefCell<Pool>,
    inbox: RefCell<Inbox>,
    /// Linux frees the port of a socket that is disconnected. A sandbox's kernel might not.
    kernel_frees_ports: OnceCell<bool>,
}

#[derive(Default)]
struct Pool {
    in_use: HashMap<RawFd, (SocketId, Kept)>,
    descriptors: HashMap<SocketId, RawFd>,
    /// These have given up their ports. What was sent to the old port must not pass for a reply
    /// at a new one, so they wait until epoll has shown that they are empty.
    unchecked: Vec<Kept>,
    spare: Vec<Kept>,
}

struct Kept {
    socket: UdpSocket,
    is_ipv6: bool,
}

impl Sockets {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            epoll: sys::register(epoll::create(epoll::CreateFlags::CLOEXEC)?)?,
            pool: RefCell::default(),
            inbox: RefCell::new(Inbox::new(REPLIES_AT_ONCE, u16::MAX.into())),
            kernel_frees_ports: OnceCell::new(),
        })
    }

    pub(super) fn send(
        &self,
        id: SocketId,
        peer: SocketAddr,
        messages: &[Vec<u8>],
    ) -> io::Result<()> {
        let mut pool = self.pool.borrow_mut();
        if let Some((_, kept)) = pool.descriptors.get(&id).and_then(|it| pool.in_use.get(it)) {
            return send_all(&kept.socket, messages);
        }
        let spare = (pool.spare.iter()).rposition(|kept| kept.is_ipv6 == peer.is_ipv6());
        let kept = match spare {
            Some(index) => pool.spare.swap_remove(index),
            None => self.open(peer)?,
        };
        kept.socket.connect(peer)?;
        send_all(&kept.socket, messages)?;
        let descriptor = kept.socket.as_raw_fd();
        pool.descriptors.insert(id, descriptor);
        pool.in_use.insert(descriptor, (id, kept));
        Ok(())
    }

    pub(super) fn close(&self, id: SocketId) {
        let mut pool = self.pool.borrow_mut();
        let descriptor = pool.descriptors.remove(&id);
        let Some((_, kept)) = descriptor.and_then(|it| pool.in_use.remove(&it)) else {
            return;
        };
        if pool.unchecked.len() + pool.spare.len() < BATCH && self.gives_up_its_port(&kept.socket) {
            pool.unchecked.push(kept);
        }
    }

    /// Reports every datagram and error. `report` may send and close, and still hears of what was
    /// read before it closed.
    pub(super) async fn receive(&self, mut report: impl FnMut(SocketId, io::Result<&[u8]>)) {
        // Waiting fails only while the runtime shuts down.
        while let Ok(mut ready) = self.epoll.readable().await {
            if (0..BATCHES_AT_ONCE).all(|_| self.receive_batch(&mut report)) {
                tokio::task::yield_now().await;
            } else {
                ready.clear_ready();
            }
        }
    }

    /// As [`Sockets::receive`], but reads each port that has something now, and returns.
    pub(super) fn read_all(&self, mut report: impl FnMut(SocketId, io::Result<&[u8]>)) {
        let batches = self.pool.borrow().in_use.len().div_ceil(BATCH);
        (0..batches).all(|_| self.receive_batch(&mut report));
    }

    /// Returns false if there was nothing to read.
    fn receive_batch(&self, report: &mut impl FnMut(SocketId, io::Result<&[u8]>)) -> bool {
        let mut events = [MaybeUninit::uninit(); BATCH];
        let at_once = Timespec::default();
        let Ok((events, _)) = epoll::wait(&self.epoll, &mut events, Some(&at_once)) else {
            return true;
        };
        if events.is_empty() {
            let pool = &mut *self.pool.borrow_mut();
            pool.spare.append(&mut pool.unchecked);
        }
        let inbox = &mut *self.inbox.borrow_mut();
        for event in &*events {
            let descriptor = event.data.u64() as RawFd;
            // A shared port has many replies. It goes out of use with its last one.
            for _ in 0..BATCH / REPLIES_AT_ONCE {
                let Some((id, read)) = self.pool.borrow_mut().read(descriptor, inbox) else {
                    break;
                };
                match read {
                    Ok(count) => {
                        (inbox.first(count)).for_each(|(_, reply)| report(id, Ok(reply)));
                        if count < REPLIES_AT_ONCE {
                            break;
                        }
                    }
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) => report(id, Err(error)),
                }
                if !self.pool.borrow().in_use.contains_key(&descriptor) {
                    break;
                }
            }
        }
        !events.is_empty()
    }

    fn open(&self, peer: SocketAddr) -> io::Result<Kept> {
        let socket = Socket::new(Domain::for_address(peer), Type::DGRAM.nonblocking(), None)?;
        let descriptor = epoll::EventData::new_u64(socket.as_raw_fd() as u64);
        epoll::add(&self.epoll, &socket, descriptor, epoll::EventFlags::IN)?;
        Ok(Kept {
            socket: socket.into(),
            is_ipv6: peer.is_ipv6(),
        })
    }

    fn gives_up_its_port(&self, socket: &UdpSocket) -> bool {
        let has_no_port = || socket.local_addr().is_ok_and(|own| own.port() == 0);
        rustix::net::connect_unspec(socket).is_ok()
            && *self.kernel_frees_ports.get_or_init(has_no_port)
    }
}

fn send_all(socket: &UdpSocket, mut messages: &[Vec<u8>]) -> io::Result<()> {
    while !messages.is_empty() {
        let sent = sys::send(socket, messages.iter().map(|it| (None, &it[..])))?;
        messages = &messages[sent..];
    }
    Ok(())
}

impl Pool {
    /// A socket that is not in use should be empty, and is closed.
    fn read(
        &mut self,
        descriptor: RawFd,
        inbox: &mut Inbox,
    ) -> Option<(SocketId, io::Result<usize>)> {
        let Some((id, kept)) = self.in_use.get(&descriptor) else {
            for unused in [&mut self.unchecked, &mut self.spare] {
                unused.retain(|kept| kept.socket.as_raw_fd() != descriptor);
            }
            return None;
        };
        Some((*id, inbox.fill(&kept.socket)))
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::Notify;

    use super::*;

    /// Has the peer send this many replies, and closes at the first. Returns how many sockets are kept.
    async fn use_one(sockets: &Sockets, peer: &UdpSocket, replies: usize) -> usize {
        let (id, is_done) = (SocketId::Port(1), Notify::new());
        sockets
            .send(id, peer.local_addr().unwrap(), &[b"query".into()])
            .unwrap();
        let (_, client) = peer.recv_from(&mut [0; 5]).unwrap();
        (0..replies).for_each(|_| _ = peer.send_to(b"reply", client).unwrap());
        let receiving = sockets.receive(|from, reply| {
            assert_eq!((from, reply.unwrap()), (id, &b"reply"[..]));
            sockets.close(id);
            is_done.notify_one();
        });
        tokio::select! {
            () = receiving => unreachable!(),
            () = is_done.notified() => sockets.pool.borrow().spare.len(),
        }
    }

    #[tokio::test]
    async fn a_socket_is_used_again_unless_something_waits_in_it() {
        let (sockets, peer) = (
            Sockets::new().unwrap(),
            UdpSocket::bind("127.0.0.1:0").unwrap(),
        );
        assert_eq!(use_one(&sockets, &peer, 1).await, 1);
        assert_eq!(use_one(&sockets, &peer, 1).await, 1);
        assert_eq!(use_one(&sockets, &peer, REPLIES_AT_ONCE + 1).await, 0);
    }

    #[tokio::test]
    async fn more_queries_and_replies_than_one_call_takes_arrive_whole_and_in_order() {
        let (id, peer) = (SocketId::Port(1), UdpSocket::bind("127.0.0.1:0").unwrap());
        let sockets = Sockets::new().unwrap();
        let mut messages = Vec::from_iter((1..=BATCH + 1).map(|len| vec![len as u8; len]));
        messages[1] = vec![0; 60_000];
        (sockets.send(id, peer.local_addr().unwrap(), &messages)).unwrap();
        let mut buffer = vec![0; 60_000];
        for _ in &messages {
            let (len, client) = peer.recv_from(&mut buffer).unwrap();
            peer.send_to(&buffer[..len], client).unwrap();
        }
        let mut replies = Vec::new();
        while replies.len() < messages.len() {
            sockets.read_all(|_, reply| replies.push(reply.unwrap().to_vec()));
        }
        assert_eq!(replies, messages);
    }
}
