//! `--watch-from`: the follower over HTTP, on one connection that is opened again whenever it ends.

use std::convert::Infallible;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::stream;
use hickory_proto::rr::Name;
use http_body_util::{BodyExt, StreamBody};
use hyper::StatusCode;
use hyper::body::{Bytes, Frame, Incoming};
use hyper::client::conn::http1;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST};
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{sleep, sleep_until, timeout};
use tracing::{debug, info, warn};

use super::follower::{CloseReason, Follower};
use super::protocol::PATH;
use super::wanted::WantedQueue;
use crate::cluster::Publisher;
use crate::cluster::api::framing::{Garbled, Lines, MAX_OBJECT_BYTES};
use crate::cluster::backoff::Backoff;
use crate::cluster::causes;
use crate::cluster::tasks::keep_running;
use crate::config::{RelayAddress, Settings, input};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(3);
/// After a connection that lasted this long, pauses start short again.
const HEALTHY_AFTER: Duration = Duration::from_secs(2);
const RECHECK_CLUSTER_DNS: Duration = Duration::from_secs(60);
const HTTP_BUFFER_BYTES: usize = 32 << 10;
const MAX_TOKEN_BYTES: u64 = 6 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Unreachable {
    #[error("the upstream is not cluster DNS, since it does not know {0}")]
    NoClusterDns(Box<Name>),
    #[error("{0}")]
    Other(String),
}

#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error("{0}")]
    Network(String),
    #[error(
        "the relay answered {0}; check that --watch-from names its --relay port, and that its --allow includes this pod"
    )]
    Refused(StatusCode),
    #[error(
        "the relay wants a valid token with the audience podnamed; run `podnamed inject` on this workload again, or pass --watch-token"
    )]
    Unauthorized,
    #[error("cannot read the file of --watch-token: {0}")]
    NoToken(String),
    #[error("the relay cannot check this pod's token just now")]
    Unchecked,
    #[error("the reply is not HTTP; check that --watch-from names the relay's --relay port")]
    NotHttp,
    #[error("the relay closed the connection")]
    Closed,
    #[error("cannot read the relay's reply: {0}")]
    Garbled(#[from] Garbled),
    #[error(transparent)]
    CloseReason(#[from] CloseReason),
}

/// How the last try at the relay went, for doctor.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum RelayState {
    Watching,
    NotWatching,
    Unreachable,
    Refuses,
    WantsToken,
    NoRelay,
    /// The pod does not use cluster DNS, so podnamed works as a cache only.
    NotExpected,
}

impl Failure {
    fn state(&self) -> RelayState {
        match self {
            Self::Unreachable(Unreachable::NoClusterDns(_)) => RelayState::NotExpected,
            Self::Refused(StatusCode::FORBIDDEN) => RelayState::Refuses,
            Self::Unauthorized | Self::NoToken(_) => RelayState::WantsToken,
            Self::Refused(_) | Self::NotHttp | Self::Garbled(_) => RelayState::NoRelay,
            Self::CloseReason(CloseReason::OutOfDate) | Self::Unchecked => RelayState::NotWatching,
            _ => RelayState::Unreachable,
        }
    }
}

/// The follower, and all that it needs while no connection is open.
struct Client {
    address: RelayAddress,
    token_file: Option<PathBuf>,
    follower: Follower,
    wanted: Arc<WantedQueue>,
    publisher: Rc<Publisher>,
    /// This watch's number in the metrics.
    number: usize,
    last_logged_error: String,
}

/// `connect` finds a replica. That takes look-ups, which are the server's business.
pub fn follow(
    address: &RelayAddress,
    mut connect: impl AsyncFnMut() -> Result<TcpStream, Unreachable> + 'static,
    settings: &Settings,
    publisher: Rc<Publisher>,
) {
    let wanted = Arc::new(WantedQueue::default());
    let queue = wanted.clone();
    publisher
        .zone
        .send_wants_to(move |service| queue.add(service, Instant::now()));
    let metrics = publisher.metrics.clone();
    let mut client = Client {
        address: address.clone(),
        token_file: settings.watch_token.clone(),
        number: metrics.add_watch(),
        follower: Follower::new(&publisher.catalog(), metrics, Instant::now()),
        wanted,
        publisher: publisher.clone(),
        last_logged_error: String::new(),
    };
    let node = settings.zone.location.node.iter();
    let query = form_urlencoded::Serializer::new(String::new())
        .extend_pairs(node.map(|it| ("node", it)))
        .extend_pairs((settings.live_settings.iter()).map(|it| ("settings", it.to_string())))
        .finish();
    let target = format!("{PATH}?{query}");
    spawn_local(
        async move { keep_running(async || client.run(&mut connect, &target).await).await },
    );
}

impl Client {
    async fn run(
        &mut self,
        connect: &mut impl AsyncFnMut() -> Result<TcpStream, Unreachable>,
        target: &str,
    ) {
        let mut backoff = Backoff::FRESH;
        self.disconnect(false);
        loop {
            let (began, token) = (Instant::now(), self.token().ok());
            let Err(failure) = self.run_connection(connect, target).await;
            if self.follower.watching().is_some() && began.elapsed() >= HEALTHY_AFTER {
                backoff = Backoff::FRESH;
            }
            self.disconnect(matches!(failure, Failure::CloseReason(CloseReason::Silent)));
            // The relay closes a connection when its token expires, which is no fault.
            if matches!(failure, Failure::Closed) && self.token().ok() != token {
                continue;
            }
            let (relay, error) = (self.address.clone(), failure.to_string());
            self.publisher.last_error.replace(Some(error.clone()));
            self.publisher.relay_state.set(Some(failure.state()));
            let is_new = std::mem::replace(&mut self.last_logged_error, error.clone()) != error;
            let is_cache = failure.state() == RelayState::NotExpected;
            match (is_new, is_cache) {
                (false, _) => debug!(%relay, error, "the watch is still down"),
                (true, false) => {
                    warn!(%relay, error, "the watch is down; answering from the last known records")
                }
                (true, true) => {
                    warn!(%relay, why = error, "working as a cache only, without the relay")
                }
            }
            let pause = match is_cache {
                true => RECHECK_CLUSTER_DNS,
                false => backoff.next(Duration::ZERO, &mut rand::rng()),
            };
            self.while_accepting_wanted(sleep(pause)).await;
        }
    }

    /// The kubelet renews the file.
    fn token(&self) -> Result<Option<String>, Failure> {
        let read = |path: &PathBuf| input::read(path, MAX_TOKEN_BYTES).map(|it| it.trim().into());
        (self.token_file.as_ref().map(read).transpose()).map_err(|why| Failure::NoToken(why.0))
    }

    async fn run_connection(
        &mut self,
        connect: &mut impl AsyncFnMut() -> Result<TcpStream, Unreachable>,
        target: &str,
    ) -> Result<Infallible, Failure> {
        let stream = self.while_accepting_wanted(connect()).await;
        self.expect_relay(!matches!(stream, Err(Unreachable::NoClusterDns(_))));
        let stream = stream?;
        let (requests, mut unsent) = mpsc::channel::<Bytes>(1);
        let body = StreamBody::new(stream::poll_fn(move |task| {
            (unsent.poll_recv(task)).map(|lines| Some(Ok::<_, Infallible>(Frame::data(lines?))))
        }));
        let mut request = hyper::Request::post(target);
        if let Some(token) = self.token()? {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request
            .header(HOST, self.address.to_string())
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
                .while_accepting_wanted(response)
                .await
                .map_err(|_| CloseReason::Silent)?;
            if response.as_ref().is_err_and(hyper::Error::is_parse) {
                return Err(Failure::NotHttp);
            }
            let response = response.map_err(network)?;
            match response.status() {
                StatusCode::OK => self.exchange(response.into_body(), requests).await,
                StatusCode::UNAUTHORIZED => Err(Failure::Unauthorized),
                StatusCode::SERVICE_UNAVAILABLE => Err(Failure::Unchecked),
                other => Err(Failure::Refused(other)),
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
                Ok(permit) = requests.reserve(), if follower.has_unsent() => {
                    permit.send(follower.take_unsent().into());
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
                service = self.wanted.next(), if follower.accepts_wanted() => {
                    publisher.edit(|catalog, now| follower.follow(service, catalog, now));
                }
                () = sleep_until(follower.deadline().into()) => {
                    publisher.edit(|catalog, now| follower.handle_time(catalog, now))?;
                }
            }
            self.report();
        }
    }

    /// Runs `work` and goes on opening subscriptions, so that a query's wait ends even while
    /// there is no connection.
    async fn while_accepting_wanted<T>(&mut self, work: impl Future<Output = T>) -> T {
        let wanted = async {
            loop {
                let service = self.wanted.next().await;
                (self.publisher).edit(|catalog, now| self.follower.follow(service, catalog, now));
                self.report();
            }
        };
        tokio::select! {
            outcome = work => outcome,
            never = wanted => never,
        }
    }

    /// A pod that does not use cluster DNS has no relay to wait for, and no fault to report.
    fn expect_relay(&self, is_expected: bool) {
        (self.publisher).edit(|catalog, now| catalog.expect_source(is_expected, now));
        self.publisher.metrics.export_watches(is_expected);
    }

    fn disconnect(&mut self, went_silent: bool) {
        (self.publisher).edit(|catalog, now| self.follower.disconnected(went_silent, catalog, now));
        self.report();
    }

    fn report(&mut self) {
        if let Some(layers) = self.follower.settings.take() {
            self.publisher.relayed_settings.borrow_mut().update(layers);
            self.publisher.settings_relayed.notify_one();
        }
        (self.wanted.is_at_the_cap).store(self.follower.is_at_the_cap(), Ordering::Relaxed);
        match self.follower.watching() {
            Some(true) => (self.publisher.relay_state).set(Some(RelayState::Watching)),
            Some(false) => (self.publisher.relay_state).set(Some(RelayState::NotWatching)),
            None => {}
        }
        let (metrics, is_up) = (&self.publisher.metrics, self.follower.is_up());
        metrics
            .subscriptions
            .set(self.follower.subscriptions() as f64);
        if is_up & !metrics.set_watch_up(self.number, is_up) {
            self.last_logged_error.clear();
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
