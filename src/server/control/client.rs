//! A command's end of the control socket. An error is a message for the user.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::sockopt::socket_peercred;
use rustix::process::geteuid;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::protocol::{NAME_PREFIX, Reply, Request, TapMessage, address};
use crate::config::input::printable;
use crate::server::listen::Filter;

/// Begins the message of a server that is there, and will not answer.
pub const REFUSED: &str = "the server refused";
const OTHER_RELEASE: &str = "the server is of another release; run the command from its own image";
const TIMEOUT: Duration = Duration::from_secs(10);

/// The admin addresses of the servers on this network, from the kernel's list of Unix sockets.
pub fn servers() -> io::Result<HashSet<SocketAddr>> {
    let sockets = std::fs::read("/proc/net/unix")?;
    let admin = |line: &str| {
        let (_, name) = line.split_once(" @")?;
        name.strip_prefix(NAME_PREFIX)?.parse().ok()
    };
    let sockets = String::from_utf8_lossy(&sockets);
    Ok(sockets.lines().filter_map(admin).collect())
}

pub fn ask<T: DeserializeOwned>(admin: SocketAddr, request: &Request) -> Result<T, String> {
    parse(&open(admin, request)?.0)
}

pub fn parse<T: DeserializeOwned>(reply: &RawValue) -> Result<T, String> {
    serde_json::from_str(reply.get()).map_err(|_| OTHER_RELEASE.into())
}

/// Returns once the tap has begun. The messages end with the server.
pub fn follow(
    admin: SocketAddr,
    filter: Filter,
) -> Result<impl Iterator<Item = TapMessage>, String> {
    let (_, mut reader) = open(admin, &Request::Tap(filter))?;
    reader
        .get_ref()
        .set_read_timeout(None)
        .map_err(|error| error.to_string())?;
    Ok(std::iter::from_fn(move || read(&mut reader).ok()))
}

fn open(
    admin: SocketAddr,
    request: &Request,
) -> Result<(Box<RawValue>, BufReader<UnixStream>), String> {
    let exchange = || {
        let mut stream = UnixStream::connect_addr(&address(admin)?)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        // A server that refuses has closed the socket, and its reason can still be read.
        _ = stream.write_all((serde_json::to_string(request)? + "\n").as_bytes());
        let mut reader = BufReader::new(stream);
        let reply = read::<Reply>(&mut reader)?;
        if reply.is_ok() {
            check_server_user(reader.get_ref())?;
        }
        io::Result::Ok((reply, reader))
    };
    match exchange() {
        Ok((Ok(reply), reader)) => Ok((reply, reader)),
        Ok((Err(why), _)) => Err(format!("{REFUSED}: {}", printable(&why))),
        Err(error) => Err(format!(
            "no answer from the server whose admin address is {admin}: {error}; run this in its pod, with the same --admin as `serve`, or pass --pods"
        )),
    }
}

/// Anyone may take a name in the abstract namespace. A real server answers only its own user and root.
fn check_server_user(stream: &UnixStream) -> io::Result<()> {
    let (own, server) = (geteuid(), socket_peercred(stream)?.uid);
    match own == server || own.is_root() {
        true => Ok(()),
        false => Err(io::Error::other(format!(
            "its socket belongs to user {}",
            server.as_raw()
        ))),
    }
}

fn read<T: DeserializeOwned>(reader: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
