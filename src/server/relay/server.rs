//! `--relay`: the hub over HTTP.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::future::poll_fn;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::{Stream, stream};
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE};
use hyper::http::request::Parts;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use rustix::process::{Resource, getrlimit};
use socket2::SockRef;
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::{JoinSet, spawn_local, yield_now};
use tokio::time::{sleep, sleep_until, timeout};
use tower::BoxError;
use tracing::{debug, warn};

use super::door::{Door, PATIENCE, Refusal};
use super::hub::{Hub, SubscriberId};
use super::tenants::Identity;
use crate::cluster::api::framing::{Garbled, Lines};
use crate::cluster::api::mirror::{Mirror, Subject};
use crate::cluster::relay::protocol::{MAX_REQUEST_BYTES, PATH, Request, Subscribe};
use crate::cluster::tasks::keep_running;
use crate::cluster::{Cluster, Publisher};
use crate::config::Settings;
use crate::dns::throttle::Throttle;
use crate::dns::zone::Id;
use crate::server::listen::ERROR_PAUSE;
use crate::server::metrics::Metrics;

const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// A subscriber that takes nothing for this long is dropped.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// What waits in the kernel cannot be replaced by a later state, so it is kept small.
const SEND_BUFFER_BYTES: usize = 64 << 10;
/// The smallest that hyper accepts.
const HTTP_BUFFER_BYTES: usize = 8 << 10;
/// A connection may send a request each millisecond, and save up for a burst.
const TIME_FOR_A_REQUEST: Duration = Duration::from_millis(1);
const BURST: Duration = Duration::from_secs(4);
/// Clients outside `--allow` get no place in the hub, so only a few are waited for.
const MAX_REFUSED: usize = 8;
/// Descriptors that subscribers must leave for DNS and the admin port, or else half of all.
const SPARE_DESCRIPTORS: u64 = 4096;
/// Each change copies the list of Namespaces.
const NAMESPACE_PAUSE: Duration = Duration::from_millis(20);
const FORBIDDEN: &[u8] =
    b"HTTP/1.1 403 Forbidden\r\nconnection: close\r\n\r\nthis client is not in --allow\n";

struct Relay {
    hub: RefCell<Hub>,
    publisher: Rc<Publisher>,
    /// `None` if a token is all that a client needs, since pods may have public addresses.
    allow: Option<Vec<IpNet>>,
    door: Rc<Door>,
    namespaces: Mirror,
    hub_knows_namespaces: Cell<bool>,
    /// The ConfigMap of `--live-settings`.
    chart: Option<(Id, Mirror)>,
}

/// Leaves the hub however its task ends.
struct Connection {
    relay: Rc<Relay>,
    id: SubscriberId,
    client: IpAddr,
}

/// Lines on their way to the socket. The next ones wait for the permit.
struct Unwritten {
    lines: Vec<u8>,
    _permit: OwnedSemaphorePermit,
}

pub fn serve(listener: TcpListener, settings: &Settings, cluster: &Cluster, metrics: Arc<Metrics>) {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let max_subscribers = descriptors - SPARE_DESCRIPTORS.min(descriptors / 2);
    let max_subscribers = max_subscribers.try_into().unwrap_or(usize::MAX);
    let reviewer = cluster
        .access
        .clone()
        .filter(|_| !settings.relay_shares_all);
    let watched = |id: Id| (id.clone(), Mirror::of(Subject::ConfigMap(id)));
    let relay = Rc::new(Relay {
        hub: Hub::new(settings.relay_memory, max_subscribers, metrics.clone()).into(),
        publisher: cluster.publisher.clone(),
        allow: (settings.relay_shares_all || settings.is_given("allow"))
            .then(|| settings.resolver.allow.clone()),
        door: Door::new(reviewer, metrics.clone()).into(),
        namespaces: Mirror::of(Subject::Namespaces),
        hub_knows_namespaces: false.into(),
        chart: settings.live_settings.clone().map(watched),
    });
    let client = cluster.access.as_ref().map(|access| access.client.clone());
    spawn_local(async move {
        let follow = async |mirror: Option<&Mirror>| {
            if let Some((mirror, client)) = mirror.zip(client.as_ref()) {
                keep_running(async || mirror.follow(client, &metrics.cluster).await).await;
            }
        };
        tokio::join!(
            follow(Some(&relay.namespaces)),
            follow(relay.chart.as_ref().map(|(_, mirror)| mirror)),
            keep_running(async || relay.accept(&listener).await),
            keep_running(async || relay.pass_on_changes().await),
            keep_running(async || relay.pass_on_namespaces().await),
            keep_running(async || relay.pass_on_chart().await),
            keep_running(async || relay.keep_time().await),
        )
    });
}

/// An HTTP client takes a reply that comes before its request for a broken connection. So it does
/// the reset that closing sends while a part of the request is unread.
async fn refuse_request(mut stream: TcpStream) {
    let exchange = async {
        stream.peek(&mut [0]).await?;
        refuse(&stream);
        stream.shutdown().await?;
        copy(
            &mut (&mut stream).take(HTTP_BUFFER_BYTES as u64),
            &mut sink(),
        )
        .await
    };
    _ = timeout(HEAD_TIMEOUT, exchange).await;
}

fn refuse(stream: &TcpStream) {
    _ = SockRef::from(stream).send(FORBIDDEN);
}

impl Relay {
    fn allows(&self, client: IpAddr) -> bool {
        (self.allow.as_ref()).is_none_or(|all| all.iter().any(|range| range.contains(&client)))
    }

    async fn accept(self: &Rc<Self>, listener: &TcpListener) {
        let (mut refusals, mut refused) = (Throttle::for_logs(), JoinSet::new());
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                sleep(ERROR_PAUSE).await;
                continue;
            };
            let (client, now) = (peer.ip().to_canonical(), Instant::now());
            if !self.allows(client) {
                if refusals.allows(now) {
                    warn!(%client, "the relay refused a client; to serve it, list its range in --allow");
                }
                while refused.try_join_next().is_some() {}
                match refused.len() < MAX_REFUSED {
                    true => _ = refused.spawn_local(refuse_request(stream)),
                    false => refuse(&stream),
                }
                continue;
            }
            let connection = Connection {
                id: self.hub.borrow_mut().connect(client, now),
                relay: self.clone(),
                client,
            };
            spawn_local(async move {
                if let Err(error) = connection.serve(stream).await {
                    debug!(%client, %error, "a subscriber has gone");
                }
            });
        }
    }

    async fn pass_on_changes(&self) {
        loop {
            let recent = self.publisher.next_changes().await;
            (self.hub.borrow_mut()).catch_up(recent, &self.publisher.catalog(), Instant::now());
        }
    }

    async fn pass_on_namespaces(&self) {
        loop {
            let changed = self.namespaces.changed();
            self.take_namespaces();
            tokio::join!(changed, sleep(NAMESPACE_PAUSE));
        }
    }

    fn take_namespaces(&self) {
        self.hub_knows_namespaces.set(self.namespaces.is_known());
        let (namespaces, are_current) =
            (self.namespaces.objects().clone(), self.namespaces.is_up());
        self.hub
            .borrow_mut()
            .set_namespaces(namespaces, are_current);
    }

    async fn pass_on_chart(&self) {
        while let Some((id, mirror)) = &self.chart {
            let values = mirror.objects().get(id).cloned().flatten();
            self.hub.borrow_mut().tenants.chart = values.filter(|_| mirror.is_up());
            mirror.changed().await;
        }
    }

    async fn keep_time(&self) {
        loop {
            sleep(Duration::from_secs(1)).await;
            self.door.tokens.borrow_mut().forget_old(Instant::now());
            (self.hub.borrow_mut()).tick(&self.publisher.catalog(), Instant::now());
        }
    }
}

impl Connection {
    async fn serve(&self, stream: TcpStream) -> Result<(), BoxError> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_send_buffer_size(SEND_BUFFER_BYTES)?;
        SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIMEOUT))?;
        let dropped = poll_fn(|task| {
            let mut hub = self.relay.hub.borrow_mut();
            match hub.keep_waking(self.id, task.waker()) {
                true => Poll::Pending,
                false => Poll::Ready(()),
            }
        });
        let (hand_over, body) = oneshot::channel();
        let hand_over = Cell::new(Some(hand_over));
        let respond = async |request: hyper::Request<Incoming>| {
            let (head, body) = request.into_parts();
            let (status, kind, reply) = match self.begin(&head).await {
                Ok(()) => {
                    _ = hand_over.take().map(|it| it.send(body));
                    let lines = StreamBody::new(self.lines());
                    (StatusCode::OK, "application/json", Either::Left(lines))
                }
                Err((status, why)) => (status, "text/plain", Either::Right(Full::from(why + "\n"))),
            };
            let response = Response::builder().status(status);
            response.header(CONTENT_TYPE, kind).body(reply)
        };
        // Boxed, so that its memory is free again once the lines flow.
        let service = service_fn(|request| Box::pin(respond(request)));
        let http = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .keep_alive(false)
            .max_buf_size(HTTP_BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        tokio::select! {
            biased;
            () = dropped => Ok(()),
            outcome = http => Ok(outcome?),
            // The lines go on after the requests have ended.
            Err(error) = async { self.read_requests(body.await?).await } => Err(error),
        }
    }

    async fn begin(&self, head: &Parts) -> Result<(), (StatusCode, String)> {
        if head.uri.path() != PATH {
            let fix = format!("this relay serves {PATH}?service=NAMESPACE/NAME");
            return Err((StatusCode::NOT_FOUND, fix));
        } else if !matches!(head.method, Method::GET | Method::POST) {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "use GET or POST".into()));
        }
        let mut identity = self.identify(head).await.map_err(Refusal::reply)?;
        let mut services = Vec::new();
        for (key, value) in form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
        {
            match &*key {
                "node" if value.len() <= 253 => identity.node = Some(value.into()),
                "settings" => {
                    let own = self.relay.chart.as_ref().map(|(id, _)| id);
                    identity.takes_chart = own == value.parse().ok().as_ref();
                }
                "service" => services.push(
                    value
                        .parse()
                        .map_err(|why| (StatusCode::BAD_REQUEST, why))?,
                ),
                _ => {}
            }
        }
        self.relay.hub.borrow_mut().admit(self.id, identity);
        for service in services {
            self.request(Request::Subscribe(Subscribe {
                service,
                subscription: 0,
                endpoints: true,
                has: None,
            }));
        }
        Ok(())
    }

    async fn identify(&self, head: &Parts) -> Result<Identity, Refusal> {
        let Relay {
            door, namespaces, ..
        } = &*self.relay;
        let header = head
            .headers
            .get(AUTHORIZATION)
            .and_then(|it| it.to_str().ok());
        let token = (header.and_then(|it| it.split_once(' ')))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        let identity = door
            .identify(token.map(|(_, it)| it.trim()), self.client)
            .await?;
        // Until then the Services that a Namespace shares would seem to have been taken back.
        if !door.is_open_to_all() && !self.relay.hub_knows_namespaces.get() {
            let known = timeout(PATIENCE, namespaces.until(Mirror::is_known)).await;
            known.map_err(|_| Refusal::Unchecked)?;
            self.relay.take_namespaces();
        }
        Ok(identity)
    }

    /// The hub is asked for more only when the socket has taken the last, and so gives the latest.
    fn lines(&self) -> impl Stream<Item = Result<Frame<Bytes>, Infallible>> + use<> {
        let start = (self.relay.clone(), self.id, Arc::new(Semaphore::new(1)));
        stream::unfold(start, async |(relay, id, turn)| {
            let _permit = turn.clone().acquire_owned().await.ok()?;
            // `serve` has left this task's waker with the hub.
            let lines = poll_fn(|_| {
                let mut hub = relay.hub.borrow_mut();
                match hub.next_lines(id, &relay.publisher.catalog(), Instant::now()) {
                    lines if lines.is_empty() => Poll::Pending,
                    lines => Poll::Ready(lines),
                }
            });
            let lines = lines.await;
            let frame = Frame::data(Bytes::from_owner(Unwritten { lines, _permit }));
            Some((Ok(frame), (relay, id, turn)))
        })
    }

    async fn read_requests(&self, mut body: Incoming) -> Result<(), BoxError> {
        // Its requests are paid for up to this moment, less the burst.
        let mut paid_until = Instant::now();
        let mut lines = Lines::new(MAX_REQUEST_BYTES);
        while let Some(frame) = body.frame().await {
            let count = self.take_requests(&mut lines, &frame?.into_data().unwrap_or_default())?;
            let now = Instant::now();
            paid_until = paid_until.max(now) + count.max(1) * TIME_FOR_A_REQUEST;
            match paid_until > now + BURST {
                true => sleep_until((paid_until - BURST).into()).await,
                false => yield_now().await,
            }
        }
        self.take_requests(&mut lines, b"\n")?;
        Ok(())
    }

    /// Returns how many there were.
    fn take_requests(&self, lines: &mut Lines, bytes: &[u8]) -> Result<u32, Garbled> {
        let mut count = 0;
        lines.read(bytes, |line| {
            count += 1;
            self.request(serde_json::from_slice(line)?);
            Ok::<_, Garbled>(())
        })?;
        Ok(count)
    }

    fn request(&self, request: Request) {
        let catalog = self.relay.publisher.catalog();
        (self.relay.hub.borrow_mut()).request(self.id, request, &catalog, Instant::now());
    }
}

impl AsRef<[u8]> for Unwritten {
    fn as_ref(&self) -> &[u8] {
        &self.lines
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.relay.hub.borrow_mut().disconnect(self.id);
    }
}
