//! A podnamed with `--relay`, and a subscriber that shows each line.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::api::Api;
use super::folder::Folder;
use crate::common::dns::TcpPeer;
use crate::common::server::Server;
use crate::common::upstream::Upstream;

pub struct Relay {
    pub server: Server,
    pub address: SocketAddr,
    tokens: Folder,
}

/// The relay runs in `shop`, whose pods may have everything.
pub fn token_of(namespace: &str) -> String {
    format!("{namespace}..podnamed")
}

impl Relay {
    pub fn start(options: &str) -> Self {
        Self::at(([127, 0, 0, 1], 0).into(), options)
    }

    pub fn at(address: SocketAddr, options: &str) -> Self {
        let options = format!("--relay {address} --sync-timeout never {options}");
        Self::of(Server::start(&Upstream::silent(), &options).ready())
    }

    /// Of all namespaces, unless the options name one.
    pub fn watching(api: &Api, options: &str) -> Self {
        let all = !options.contains("--namespace");
        let options = format!("--relay 127.0.0.1:0 --all-namespaces={all} {options}");
        Self::of(api.watched_by(&Upstream::silent(), &options))
    }

    fn of(server: Server) -> Self {
        let line = server.logged("relay listening");
        let address = line["address"].as_str().unwrap().parse().unwrap();
        Self {
            server,
            address,
            tokens: Folder::new(),
        }
    }

    /// It names pods unlike both the relay and cluster DNS.
    pub fn sidecar(&self, upstream: &Upstream, options: &str) -> Server {
        self.sidecar_in("shop", upstream, options)
    }

    pub fn sidecar_in(&self, namespace: &str, upstream: &Upstream, options: &str) -> Server {
        let from = format!("{} --sync-timeout never", self.options(namespace));
        Server::start(upstream, &format!("{from} --endpoint-names pod {options}")).ready()
    }

    /// They lead a sidecar of that namespace here.
    pub fn options(&self, namespace: &str) -> String {
        format!(
            "--watch-from {} {}",
            self.address,
            self.token_option(namespace)
        )
    }

    pub fn token_option(&self, namespace: &str) -> String {
        format!(
            "--watch-token {}",
            self.tokens.write(namespace, token_of(namespace))
        )
    }

    pub fn subscriber(&self) -> Subscriber {
        self.subscriber_with(&token_of("shop"))
    }

    pub fn subscriber_with(&self, token: &str) -> Subscriber {
        let head = "POST /v1/watch HTTP/1.1\r\nHost: relay\r\nTransfer-Encoding: chunked";
        Subscriber::with_token(self.address, head, token)
    }
}

pub struct Subscriber {
    stream: BufReader<TcpStream>,
    pub status: u16,
}

impl Subscriber {
    pub fn get(relay: SocketAddr, target: &str) -> Self {
        Self::new(relay, &format!("GET {target} HTTP/1.1\r\nHost: relay"))
    }

    pub fn new(relay: SocketAddr, head: &str) -> Self {
        Self::with_token(relay, head, &token_of("shop"))
    }

    pub fn with_token(relay: SocketAddr, head: &str, token: &str) -> Self {
        Self::bare(relay, &format!("{head}\r\nAuthorization: Bearer {token}"))
    }

    pub fn bare(relay: SocketAddr, head: &str) -> Self {
        let mut stream = BufReader::new(TcpPeer::new(relay).0);
        _ = stream
            .get_mut()
            .write_all(format!("{head}\r\n\r\n").as_bytes());
        let mut line = String::new();
        stream.read_line(&mut line).unwrap();
        let status = line[9..12].parse().unwrap();
        Self { stream, status }
    }

    pub fn send(&mut self, text: &str) {
        self.write(&format!("{:x}\r\n{text}\r\n", text.len()));
    }

    pub fn write(&mut self, text: &str) {
        _ = self.stream.get_mut().write_all(text.as_bytes());
    }

    pub fn subscribe(&mut self, service: &str, mut request: Value) {
        (request["type"], request["service"]) = ("SUBSCRIBE".into(), service.into());
        self.send(&format!("{request}\n"));
    }

    /// The lines about one Service, up to its bookmark. The relay puts no line into two chunks.
    pub fn objects(&mut self) -> Vec<Value> {
        let mut batch = Vec::<Value>::new();
        while batch.last().is_none_or(|last| last["type"] != "BOOKMARK") {
            let line = (&mut self.stream).lines().next().unwrap().unwrap();
            let event = serde_json::from_str::<Value>(&line).ok();
            batch.extend(event.filter(|event| event["service"].is_string()));
        }
        batch
    }

    /// The same in a few words each.
    pub fn batch(&mut self) -> Vec<String> {
        let words = |event: Value| {
            let object = &event["object"];
            let words = match object.get("presence") {
                Some(presence) => presence.to_string(),
                None => format!(
                    "{} {} {}",
                    event["type"], object["kind"], object["metadata"]["name"]
                ),
            };
            words.replace('"', "")
        };
        self.objects().into_iter().map(words).collect()
    }

    /// Reads this many lines about Services, or up to the end.
    pub fn skip_lines(&mut self, count: usize) {
        let lines = (&mut self.stream).lines().map_while(Result::ok);
        lines
            .filter(|it| it.contains("subscription"))
            .nth(count - 1);
    }

    /// Returns once the relay has closed the connection.
    pub fn read_to_end(&mut self) {
        let deadline = Instant::now() + Duration::from_secs(60);
        while self
            .stream
            .read_line(&mut String::new())
            .is_ok_and(|len| len > 0)
        {
            assert!(Instant::now() < deadline, "it is still open");
        }
    }
}
