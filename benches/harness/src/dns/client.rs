//! Clients that ask as an application's resolver does.

use std::io::{BufReader, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::question::id_of;
use super::{Question, Reply};

/// How long glibc and musl wait for a reply.
pub const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Client {
    socket: UdpSocket,
}

impl Client {
    pub fn new(server: SocketAddr, timeout: Duration) -> Result<Self> {
        let socket = connect(server)?;
        socket.set_read_timeout(Some(timeout))?;
        Ok(Self { socket })
    }

    /// `None` if no reply comes in time or nothing listens.
    pub fn ask(&self, question: &Question) -> Result<Option<Reply>> {
        let (id, mut query, mut buffer) = (fastrand::u16(..), Vec::new(), [0; 1232]);
        question.write(id, &mut query);
        let mut exchange = || {
            self.socket.send(&query)?;
            loop {
                // Another id is a late reply to an earlier question.
                let length = self.socket.recv(&mut buffer)?;
                if buffer[..length].starts_with(&id.to_be_bytes()) {
                    return std::io::Result::Ok(length);
                }
            }
        };
        match exchange() {
            Ok(length) => question.read(&buffer[..length]).map(Some),
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::WouldBlock | ErrorKind::ConnectionRefused
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// How long the right answer took. Anything else is an error.
    pub fn time(&self, question: &Question) -> Result<Duration> {
        let start = Instant::now();
        let reply = self.ask(question)?;
        let elapsed = start.elapsed();
        question.check(&reply.with_context(|| format!("{}: no reply", question.name))?)?;
        Ok(elapsed)
    }

    /// Sends the question, and waits for nothing.
    pub fn send(&self, question: &Question) -> Result<()> {
        self.send_as(fastrand::u16(..), question)
    }

    fn send_as(&self, id: u16, question: &Question) -> Result<()> {
        let mut query = Vec::new();
        question.write(id, &mut query);
        Ok(self.socket.send(&query).map(drop)?)
    }

    /// Sends the question `count` times before it reads any reply.
    pub fn burst(&self, question: &Question, count: u16) -> Result<()> {
        // dnsmasq takes a repeated id for a retry, and replies to it once.
        (0..count).try_for_each(|id| self.send_as(id, question))?;
        let mut buffer = [0; 1232];
        (0..count).try_for_each(|_| {
            let length = self
                .socket
                .recv(&mut buffer)
                .context("a reply is missing")?;
            question.check(&question.read(&buffer[..length])?)
        })
    }
}

pub(super) fn connect(server: SocketAddr) -> Result<UdpSocket> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
    socket.connect(server)?;
    Ok(socket)
}

/// Sends the question `count` times down one new connection, and then reads every reply.
pub fn over_tcp(server: SocketAddr, question: &Question, count: u16) -> Result<Vec<Reply>> {
    let mut queries = Vec::new();
    for id in 0..count {
        queries.extend(u16::try_from(question.size())?.to_be_bytes());
        question.write(id, &mut queries);
    }
    let mut stream = TcpStream::connect_timeout(&server, TIMEOUT)?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    stream.write_all(&queries)?;

    let mut stream = BufReader::new(stream);
    let mut unanswered = vec![true; count.into()];
    let mut read_reply = || {
        let mut length = [0; 2];
        stream
            .read_exact(&mut length)
            .context("a TCP reply is missing")?;
        let mut reply = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut reply)?;
        let asked = unanswered.get_mut(usize::from(id_of(&reply)?));
        ensure!(asked.is_some_and(std::mem::take), "a TCP reply to no query");
        question.read(&reply)
    };
    (0..count).map(|_| read_reply()).collect()
}
