//! `--watch-from`: the follower over HTTP, on one connection that is opened again whenever it ends.

use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream;
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::{Bytes, Frame, Incoming};
use hyper::client::conn::http1;
use hyper::header::{CONTENT_TYPE, HOST};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{sleep, sleep_until, timeout};
use tracing::{debug, info, warn};

use super::follower::{Follower, Trouble};
use super::locate::Locator;
use super::protocol::PATH;
use super::wants::Wants;
use crate::cluster::backoff::Backoff;
use crate::cluster::framing::{Garbled, Lines, MAX_OBJECT_BYTES};
use crate::cluster::{Publisher, causes};
use crate::config::{RelayAddress, Settings};
use crate::panics::supervise;

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// After a connection that lasted this long, pauses start short again.
const HEALTHY: Duration = Duration::from_secs(2);
const HTTP_BUFFER_BYTES: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("{0}")]
    Network(String),
    #[error(
        "the relay answered {0}; check that --watch-from names its --relay port, and that its --allow includes this pod"
    )]
    Refused(StatusCode),
    #[error("the relay closed the connection")]
    Closed,
    #[error("cannot read the relay's reply: {0}")]
    Garbled(#[from] Garbled),
    #[error(transparent)]
    Trouble(#[from] Trouble),
}

/// The follower, and all that it needs while no connection is open.
struct Client {
    follower: Follower,
    wants: Arc<Wants>,
    publisher: Rc<Publisher>,
    /// This watch's number in the metrics.
    number: usize,
    last_complaint: String,
}

pub(crate) fn follow(address: &RelayAddress, settings: &Settings, publisher: Rc<Publisher>) {
    let wants = Arc::new(Wants::default());
    let queue = wants.clone();
    publisher.zone.send_wants_to(move |want| queue.add(want));
    let metrics = publisher.metrics.clone();
    let mut client = Client {
        number: metrics.add_watch(),
        follower: Follower::new(&publisher.catalog(), metrics, Instant::now()),
        wants,
        publisher: publisher.clone(),
        last_complaint: String::new(),
    };
    let mut locator = Locator::new(address.clone(), settings);
    let target = match &settings.rules.location.node {
        Some(node) => format!("{PATH}?node={node}"),
        None => PATH.into(),
    };
    spawn_local(async move { supervise(async || client.run(&mut locator, &target).await).await });
}

impl Client {
    async fn run(&mut self, locator: &mut Locator, target: &str) {
        let mut backoff = Backoff::FRESH;
        self.disconnect(false);
        loop {
            let began = Instant::now();
            let Err(failure) = self.converse(locator, target).await;
            if self.follower.watching().is_some() && began.elapsed() >= HEALTHY {
                backoff = Backoff::FRESH;
            }
            self.disconnect(matches!(failure, Failure::Trouble(Trouble::Silent)));
            let (relay, error) = (&locator.address, failure.to_string());
            match std::mem::replace(&mut self.last_complaint, error.clone()) == error {
                true => debug!(%relay, error, "the watch is still down"),
                false => {
                    warn!(%relay, error, "the watch is down; answering from the last known records")
                }
            }
            let pause = backoff.next(Duration::ZERO, &mut rand::rng());
            self.taking_wants(sleep(pause)).await;
        }
    }

    async fn converse(
        &mut self,
        locator: &mut Locator,
        target: &str,
    ) -> Result<Infallible, Failure> {
        let stream = self
            .taking_wants(locator.connect())
            .await
            .map_err(Failure::Network)?;
        let (requests, mut unsent) = mpsc::channel::<Bytes>(1);
        let body = StreamBody::new(stream::poll_fn(move |task| {
            (unsent.poll_recv(task)).map(|lines| Some(Ok::<_, Infallible>(Frame::data(lines?))))
        }));
        let request = hyper::Request::post(target)
            .header(HOST, locator.address.to_string())
            .header(CONTENT_TYPE, "application/json")
            .body(body)
            .map_err(network)?;
        let mut http = http1::Builder::new();
        let handshake = http
            .max_buf_size(HTTP_BUFFER_BYTES)
            .handshake(TokioIo::new(stream));
        let (mut sender, connection) = handshake.await.map_err(network)?;
        let exchange = async {
            let response = timeout(HANDSHAKE_TIMEOUT, sender.send_request(request));
            let response = self
                .taking_wants(response)
                .await
                .map_err(|_| Trouble::Silent)?;
            match response.map_err(network)? {
                response if response.status() == StatusCode::OK => {
                    self.exchange(response.into_body(), requests).await
                }
                response => Err(Failure::Refused(response.status())),
            }
        };
        // An error of the connection reaches the response too, after all that came before it.
        let driven = async {
            _ = connection.await;
            std::future::pending().await
        };
        tokio::select! {
            outcome = exchange => outcome,
            never = driven => never,
        }
    }

    async fn exchange(
        &mut self,
        mut body: Incoming,
        requests: mpsc::Sender<Bytes>,
    ) -> Result<Infallible, Failure> {
        let (publisher, mut lines) = (self.publisher.clone(), Lines::new(MAX_OBJECT_BYTES));
        self.follower
            .connected(&publisher.catalog(), Instant::now());
        loop {
            let follower = &mut self.follower;
            tokio::select! {
                Ok(room) = requests.reserve(), if follower.has_unsent() => {
                    room.send(follower.take_unsent().into());
                }
                frame = body.frame() => {
                    let frame = frame.ok_or(Failure::Closed)?.map_err(|_| Failure::Closed)?;
                    let chunk = frame.into_data().unwrap_or_default();
                    publisher.metrics.heard_from_source(self.number);
                    publisher.edit(|catalog, now| {
                        follower.heard(now);
                        lines.read(&chunk, |line| follower.receive(line, catalog, now))
                    })?;
                }
                want = self.wants.next(), if follower.takes_wants() => {
                    publisher.edit(|catalog, now| follower.want(want, catalog, now));
                }
                () = sleep_until(follower.deadline().into()) => {
                    publisher.edit(|catalog, now| follower.handle_time(catalog, now))?;
                }
            }
            self.report();
        }
    }

    /// A question must find its subscription opened, so that its wait ends, connection or none.
    async fn taking_wants<T>(&mut self, work: impl Future<Output = T>) -> T {
        let wants = async {
            loop {
                let want = self.wants.next().await;
                (self.publisher).edit(|catalog, now| self.follower.want(want, catalog, now));
                self.report();
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = wants => never,
        }
    }

    fn disconnect(&mut self, went_silent: bool) {
        (self.publisher).edit(|catalog, now| self.follower.disconnected(went_silent, catalog, now));
        self.report();
    }

    fn report(&mut self) {
        let (metrics, is_up) = (&self.publisher.metrics, self.follower.is_up());
        metrics
            .subscriptions()
            .set(self.follower.subscriptions() as i64);
        if is_up & !metrics.set_watch_up(self.number, is_up) {
            self.last_complaint.clear();
            info!(
                subscriptions = self.follower.subscriptions(),
                "watching through the relay"
            );
        }
    }
}

fn network(error: impl std::error::Error) -> Failure {
    Failure::Network(causes(&error))
}
