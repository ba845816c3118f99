//! A command's end of the control socket. An error is a message for the user.

use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use serde::de::DeserializeOwned;

use super::protocol::{Request, TapMessage, address};
use crate::listen::Filter;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) fn ask<T: DeserializeOwned>(admin: SocketAddr, request: &Request) -> Result<T, String> {
    Ok(open(admin, request)?.0)
}

/// Returns once the tap has begun. The messages end with the server.
pub(crate) fn follow(
    admin: SocketAddr,
    filter: Filter,
) -> Result<impl Iterator<Item = TapMessage>, String> {
    let ((), mut reader) = open(admin, &Request::Tap(filter))?;
    reader
        .get_ref()
        .set_read_timeout(None)
        .map_err(|error| error.to_string())?;
    Ok(std::iter::from_fn(move || read(&mut reader).ok()))
}

fn open<T: DeserializeOwned>(
    admin: SocketAddr,
    request: &Request,
) -> Result<(T, BufReader<UnixStream>), String> {
    let exchange = || {
        let mut stream = UnixStream::connect_addr(&address(admin)?)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        // A server that refuses has closed the socket, and its reason can still be read.
        _ = stream.write_all((serde_json::to_string(request)? + "\n").as_bytes());
        let mut reader = BufReader::new(stream);
        io::Result::Ok((read::<Result<T, String>>(&mut reader)?, reader))
    };
    match exchange() {
        Ok((Ok(reply), reader)) => Ok((reply, reader)),
        Ok((Err(why), _)) => Err(format!(
            "the server refused: {}",
            why.replace(char::is_control, " ")
        )),
        Err(error) => Err(format!(
            "no answer from the server whose admin address is {admin}: {error}; run this in its pod, with the same --admin as `serve`"
        )),
    }
}

fn read<T: DeserializeOwned>(reader: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
