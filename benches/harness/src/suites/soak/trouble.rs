//! Those who would use up podnamed's limits. The other clients must not notice.

use std::io::Write;
use std::net::{SocketAddr, SocketAddrV4, TcpStream};
use std::os::fd::AsRawFd;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, bail};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrIn};

use super::state::{Counts, Soak};
use crate::dns::client::{Client, TIMEOUT};
use crate::dns::upstream;

/// More than podnamed keeps.
const CONNECTIONS: usize = 300;
const PIPELINE: u16 = 128;

/// 400 a second, from the same address as the healthy clients.
pub fn dead_domain(soak: &Soak) -> Result<Counts> {
    let (client, mut count) = (Client::new(soak.server.address, TIMEOUT)?, 0);
    while soak.goes_on() {
        (0..10).try_for_each(|_| client.send(&upstream::dead_name()))?;
        count += 10;
        sleep(Duration::from_millis(25));
    }
    Ok(vec![("queries for new names in a dead domain", count)])
}

/// Again and again, it fills connections with queries and reads nothing.
pub fn greedy_client(soak: &Soak) -> Result<Counts> {
    let mut count = 0;
    while soak.goes_on() {
        let mut stalled = Vec::new();
        for index in (0..soak.options.size(CONNECTIONS, 10)).take_while(|_| soak.goes_on()) {
            let (mut queries, srv) = (Vec::new(), soak.truth().latest(0).srv());
            for id in 0..PIPELINE {
                let question = if index % 10 == 0 {
                    upstream::dead_name()
                } else {
                    srv.clone()
                };
                queries.extend(u16::try_from(question.size())?.to_be_bytes());
                question.write(id, &mut queries);
            }
            let mut stream = connect_from_elsewhere(soak.server.address)?;
            // podnamed may have closed it already.
            _ = stream.write_all(&queries);
            stalled.push(stream);
            sleep(Duration::from_millis(20));
        }
        count += stalled.len();
        (0..10)
            .take_while(|_| soak.goes_on())
            .for_each(|_| sleep(Duration::from_secs(1)));
    }
    Ok(vec![(
        "connections of a greedy client, with 128 unread queries each",
        count,
    )])
}

fn connect_from_elsewhere(server: SocketAddr) -> Result<TcpStream> {
    let SocketAddr::V4(server) = server else {
        bail!("the server is not on IPv4")
    };
    let own = socket::socket(
        AddressFamily::Inet,
        SockType::Stream,
        SockFlag::SOCK_CLOEXEC,
        None,
    )?;
    let source = SocketAddrV4::new([127, 255, 0, 2].into(), 0);
    socket::bind(own.as_raw_fd(), &SockaddrIn::from(source))?;
    socket::connect(own.as_raw_fd(), &SockaddrIn::from(server))?;
    let stream = TcpStream::from(own);
    stream.set_write_timeout(Some(TIMEOUT))?;
    Ok(stream)
}
