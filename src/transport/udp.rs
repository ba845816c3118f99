//! A UDP socket with a fresh source port for each try.
//!
//! The kernel picks an unpredictable port, and behind a Service a new port gets a new choice of
//! pod, where the old one would stay with a dead pod. Making and closing a socket is a quarter of
//! what a forwarded query costs, so a socket gives up its port after use, and is kept.

use std::cell::RefCell;
use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};

use socket2::{Domain, Socket, Type};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::sys::{self, BATCH};

#[derive(Default)]
pub(super) struct Sockets {
    /// For IPv4 and IPv6. None has a port, so nothing can reach them.
    spare: [RefCell<Vec<AsyncFd<UdpSocket>>>; 2],
    buffer: RefCell<Vec<u8>>,
}

impl Sockets {
    /// Sends a message, and shows each reply to `is_last` until that returns true.
    pub async fn ask(
        &self,
        peer: SocketAddr,
        message: &[u8],
        is_last: impl Fn(&[u8]) -> bool,
    ) -> io::Result<()> {
        let spare = &self.spare[usize::from(peer.is_ipv6())];
        let socket = spare.borrow_mut().pop().map_or_else(|| open(peer), Ok)?;
        socket.get_ref().connect(peer)?;
        socket.get_ref().send(message)?;
        let receive = |socket: &UdpSocket| {
            let mut buffer = self.buffer.borrow_mut();
            if buffer.is_empty() {
                *buffer = vec![0; u16::MAX.into()];
            }
            let len = socket.recv(&mut buffer)?;
            Ok(is_last(&buffer[..len]))
        };
        while !socket
            .async_io(Interest::READABLE | Interest::ERROR, receive)
            .await?
        {}
        // It is closed unless it is as good as new.
        if spare.borrow().len() < BATCH && gives_up_its_port(socket.get_ref()) && is_empty(&socket)
        {
            spare.borrow_mut().push(socket);
        }
        Ok(())
    }
}

fn open(peer: SocketAddr) -> io::Result<AsyncFd<UdpSocket>> {
    sys::register(Socket::new(Domain::for_address(peer), Type::DGRAM.nonblocking(), None)?.into())
}

/// Linux frees the port of a socket that is disconnected. A sandbox's kernel might not.
fn gives_up_its_port(socket: &UdpSocket) -> bool {
    rustix::net::connect_unspec(socket).is_ok()
        && socket.local_addr().is_ok_and(|own| own.port() == 0)
}

/// What was sent to the old port must not pass for a reply at the new one.
fn is_empty(socket: &AsyncFd<UdpSocket>) -> bool {
    let read = socket.try_io(Interest::READABLE, |socket| socket.recv(&mut []));
    read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Has the peer send this many replies, reads one, and returns how many sockets are kept.
    async fn use_one(sockets: &Sockets, peer: &UdpSocket, replies: usize) -> usize {
        let asking = sockets.ask(peer.local_addr().unwrap(), b"query", |reply| {
            reply == b"reply"
        });
        let replying = async {
            let (_, client) = peer.recv_from(&mut [0; 5]).unwrap();
            (0..replies).for_each(|_| _ = peer.send_to(b"reply", client).unwrap());
        };
        tokio::join!(biased; asking, replying).0.unwrap();
        sockets.spare[0].borrow().len()
    }

    #[tokio::test]
    async fn a_socket_is_used_again_unless_something_waits_in_it() {
        let (sockets, peer) = (Sockets::default(), UdpSocket::bind("127.0.0.1:0").unwrap());
        assert_eq!(use_one(&sockets, &peer, 1).await, 1);
        assert_eq!(use_one(&sockets, &peer, 1).await, 1);
        assert_eq!(use_one(&sockets, &peer, 2).await, 0);
    }
}
