//! The server's end of the control socket. It admits only its own user and root.

use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use hickory_proto::rr::Name;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::diagnostics::Diagnostics;
use super::protocol::{Reply, Request, TapMessage, address};
use crate::dns::question::Client;
use crate::dns::statistics::DOCTOR_PORT;
use crate::server::listen::{DnsThread, ERROR_PAUSE, Filter, Tap};

const MAX_CONNECTIONS: usize = 8;
const MAX_REQUEST: u64 = 4096;
/// For all but a tap, which lasts as long as its reader likes.
const TIMEOUT: Duration = Duration::from_secs(5);

pub fn bind(admin: SocketAddr) -> io::Result<UnixListener> {
    let listener = std::os::unix::net::UnixListener::bind_addr(&address(admin)?)?;
    listener.set_nonblocking(true)?;
    UnixListener::from_std(listener)
}

pub async fn serve(listener: &UnixListener, dns: &DnsThread, diagnostics: &Rc<Diagnostics>) {
    let (own, mut connections) = (rustix::process::geteuid().as_raw(), JoinSet::new());
    loop {
        let Ok((mut stream, _)) = listener.accept().await else {
            tokio::time::sleep(ERROR_PAUSE).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        let refusal = match stream.peer_cred().map(|peer| peer.uid()) {
            Ok(user) if user != own && user != 0 => {
                format!("it only answers user {own} and root; run this in podnamed's own container")
            }
            Ok(_) if connections.len() >= MAX_CONNECTIONS => {
                format!("it is serving {MAX_CONNECTIONS} commands already; end one")
            }
            Ok(_) => {
                connections.spawn_local(respond(stream, dns.clone(), diagnostics.clone()));
                continue;
            }
            Err(error) => error.to_string(),
        };
        // A new socket has room for this, so it does not wait.
        _ = timeout(TIMEOUT, send(&mut stream, &Reply::Err(refusal))).await;
    }
}

async fn respond(
    stream: UnixStream,
    dns: DnsThread,
    diagnostics: Rc<Diagnostics>,
) -> io::Result<()> {
    let (reader, mut writer) = stream.into_split();
    let (mut reader, mut line) = (BufReader::new(reader.take(MAX_REQUEST)), String::new());
    timeout(TIMEOUT, reader.read_line(&mut line)).await??;
    let reply = match serde_json::from_str(&line) {
        Ok(Request::Tap(filter)) => {
            let outcome = tap(filter, &dns, reader, writer).await;
            dns.update_taps(None).await;
            return outcome;
        }
        Ok(request) => answer(request, &dns, &diagnostics).await,
        Err(_) => Err("it is of another release; run the command from its own image".into()),
    };
    timeout(TIMEOUT, send(&mut writer, &reply)).await?
}

/// The one reply to a request. Doctor calls this itself where no server runs.
pub async fn answer(request: Request, dns: &DnsThread, diagnostics: &Diagnostics) -> Reply {
    let reply = match request {
        Request::Top => {
            let summary = timeout(TIMEOUT, dns.summary()).await.ok().flatten();
            to_raw_value(&summary.ok_or("it is stuck or shutting down")?)
        }
        Request::Tap(_) => return Err("a tap needs a connection".into()),
        Request::Status => to_raw_value(&diagnostics.status()),
        Request::Explain(name, kind) => {
            let name = Name::from_ascii(name).or(Err("that is not a name"))?;
            to_raw_value(&diagnostics.explain(&name.to_lowercase(), kind.into()))
        }
        Request::Query { message, from, tcp } => {
            let address = (from, DOCTOR_PORT).into();
            let reply = timeout(TIMEOUT, dns.query(message, Client { address, tcp })).await;
            to_raw_value(&reply.ok().flatten())
        }
    };
    reply.map_err(|error| error.to_string())
}

async fn tap(
    filter: Filter,
    dns: &DnsThread,
    mut reader: impl AsyncRead + Unpin,
    mut writer: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let (tap, mut lines, lost) = Tap::new(filter);
    dns.update_taps(Some(tap)).await;
    send(&mut writer, &Reply::Ok(RawValue::NULL.to_owned())).await?;
    loop {
        let line = tokio::select! {
            Some(line) = lines.recv() => line,
            _ = reader.read_u8() => return Ok(()),
        };
        send(&mut writer, &TapMessage::Query(line)).await?;
        if let lost @ 1.. = lost.swap(0, Ordering::Relaxed) {
            send(&mut writer, &TapMessage::Lost { lost }).await?;
        }
    }
}

async fn send(writer: &mut (dyn AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    writer.write_all(&line).await
}
