//! One replica with thousands of subscribers. Bare connections stand in for their sidecars.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::sys::socket::{AddressFamily, SockFlag, SockType, SockaddrStorage, bind, connect, socket};

use crate::cluster::{Lab, NAMESPACE, Service, Tier};
use crate::host;
use crate::options::Options;
use crate::report::{figure, median, millis, quantile, row, table};

const SERVICES_EACH: usize = 10;

struct Subscriber(BufReader<TcpStream>);

/// All follow the first Service, and each nine of the others.
pub fn run(tier: &Tier, services: &mut [Service], lab: &Lab, options: &Options) -> Result<()> {
    let (shared, others) = services.split_first_mut().context("no Services")?;
    let (count, relay) = (options.size(5_000, 20), &tier.replicas[0]);
    let tokens = (0..count)
        .map(|_| lab.api.token())
        .collect::<Result<Vec<_>>>()?;
    let (mut subscribers, api_server) = (Vec::new(), lab.api_server()?);
    let (began, api_cpu) = (Instant::now(), api_server.cpu()?);
    for (number, token) in tokens.iter().enumerate() {
        let own = (1..SERVICES_EACH).map(|index| &others[(number + index) % others.len()]);
        let subscriber = Subscriber::new(tier.addresses[0], token, own.chain([&*shared]));
        subscribers.push(relay.blame(subscriber)?);
    }
    table(
        &format!("{count} subscribers connect in turn, each with a token of its own"),
        &["", "seconds", "the API server's CPU, s"],
    );
    let costs = [began.elapsed(), api_server.cpu()? - api_cpu];
    row("podnamed", costs.map(|it| figure(it.as_secs_f64())));

    let (mut delays, cpu) = (Vec::new(), relay.process().cpu()?);
    for pod in 0..shared.pods.len() {
        let start = Instant::now();
        lab.api.replace(shared, pod..pod + 1)?;
        let address = format!("\"{}\"", shared.pods[pod].address());
        for subscriber in &mut subscribers {
            relay.blame(subscriber.read_past(&address))?;
        }
        delays.push(millis(start.elapsed()));
    }
    table(
        &format!("One replica with {count} subscribers, each to {SERVICES_EACH} Services"),
        &[
            "",
            "peak resident, MiB",
            "a change reaches all: median, ms",
            "worst",
            "its CPU time, ms",
        ],
    );
    let figures = [
        relay.process().peak_resident_mib()?,
        median(&delays),
        quantile(&delays, 1.0),
        millis(relay.process().cpu()? - cpu) / delays.len() as f64,
    ];
    row("podnamed", figures.map(figure));
    Ok(())
}

impl Subscriber {
    /// Subscribes as a sidecar does, and returns once it has every Service.
    fn new<'a>(
        relay: SocketAddr,
        token: &str,
        services: impl Iterator<Item = &'a Service>,
    ) -> Result<Self> {
        // As a pod, it has an address of its own.
        let socket = socket(
            AddressFamily::Inet,
            SockType::Stream,
            SockFlag::SOCK_CLOEXEC,
            None,
        )?;
        let own = SocketAddr::new(host::fresh_address().ip(), 0);
        bind(socket.as_raw_fd(), &SockaddrStorage::from(own))?;
        connect(socket.as_raw_fd(), &SockaddrStorage::from(relay))?;
        let mut stream = TcpStream::from(socket);
        stream.set_read_timeout(Some(Duration::from_secs(30)))?;
        let line = |it: &Service| {
            format!(
                "{{\"type\":\"SUBSCRIBE\",\"service\":\"{NAMESPACE}/{}\"}}\n",
                it.name
            )
        };
        let lines: String = services.map(line).collect();
        let head = "POST /v1/watch HTTP/1.1\r\nHost: relay\r\nTransfer-Encoding: chunked";
        let head = format!("{head}\r\nAuthorization: Bearer {token}");
        stream.write_all(format!("{head}\r\n\r\n{:x}\r\n{lines}\r\n", lines.len()).as_bytes())?;
        let mut subscriber = Self(BufReader::new(stream));
        for _ in 0..SERVICES_EACH {
            subscriber.read_past("\"Held\"")?;
        }
        Ok(subscriber)
    }

    fn read_past(&mut self, text: &str) -> Result<()> {
        let mut line = String::new();
        while !line.contains(text) {
            line.clear();
            ensure!(self.0.read_line(&mut line)? > 0, "a subscriber was dropped");
        }
        Ok(())
    }
}
