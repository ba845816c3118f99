//! `--relay`: the hub over HTTP.

use std::cell::RefCell;
use std::convert::Infallible;
use std::future::{pending, poll_fn};
use std::io;
use std::rc::Rc;
use std::task::Poll;
use std::time::{Duration, Instant};

use futures_util::stream;
use http_body_util::{BodyExt, Either, Full, StreamBody};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnet::IpNet;
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{sleep, sleep_until};
use tracing::{debug, warn};

use super::hub::{Hub, SubscriberId};
use super::protocol::{MAX_REQUEST_BYTES, PATH, Request, Subscribe};
use crate::cluster::Publisher;
use crate::cluster::framing::{Garbled, Lines};
use crate::config::Settings;
use crate::listen::ERROR_PAUSE;
use crate::panics::supervise;
use crate::throttle::Throttle;

const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
/// A subscriber that takes nothing for this long is dropped.
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
/// What waits in the kernel cannot be replaced by a later state, so it is kept small.
const SEND_BUFFER_BYTES: usize = 64 << 10;
/// The least that hyper takes.
const HTTP_BUFFER_BYTES: usize = 8192;
/// A connection may send a request each millisecond, and save up for a burst.
const TIME_FOR_A_REQUEST: Duration = Duration::from_millis(1);
const BURST: Duration = Duration::from_secs(4);

struct Relay {
    hub: RefCell<Hub>,
    publisher: Rc<Publisher>,
    allow: Vec<IpNet>,
}

/// Leaves the hub however its task ends.
struct Connection {
    relay: Rc<Relay>,
    id: SubscriberId,
}

pub(crate) fn serve(listener: TcpListener, settings: &Settings, publisher: Rc<Publisher>) {
    let relay = Rc::new(Relay {
        hub: Hub::new(settings.relay_memory, publisher.metrics.clone()).into(),
        publisher,
        allow: settings.allow.clone(),
    });
    spawn_local(async move {
        tokio::join!(
            supervise(async || relay.accept(&listener).await),
            supervise(async || relay.pass_on_news().await),
            supervise(async || relay.keep_time().await),
        )
    });
}

impl Relay {
    async fn accept(self: &Rc<Self>, listener: &TcpListener) {
        let mut refusals = Throttle::for_logs();
        loop {
            let Ok((stream, peer)) = listener.accept().await else {
                sleep(ERROR_PAUSE).await;
                continue;
            };
            let (client, now) = (peer.ip().to_canonical(), Instant::now());
            let is_allowed = self.allow.iter().any(|range| range.contains(&client));
            if !is_allowed {
                if refusals.allows(now) {
                    warn!(%client, "the relay refused a client; to serve it, list its range in --allow");
                }
                // It gets no place in the hub, so it is not waited for either.
                _ = SockRef::from(&stream)
                    .send(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n");
                continue;
            }
            let connection = Connection {
                id: self.hub.borrow_mut().connect(client, now),
                relay: self.clone(),
            };
            spawn_local(async move {
                if let Err(error) = connection.serve(stream).await {
                    debug!(%client, %error, "a subscriber has gone");
                }
            });
        }
    }

    async fn pass_on_news(&self) {
        loop {
            let news = self.publisher.news().await;
            (self.hub.borrow_mut()).catch_up(news, &self.publisher.catalog());
        }
    }

    async fn keep_time(&self) {
        loop {
            sleep(Duration::from_secs(1)).await;
            (self.hub.borrow_mut()).tick(&self.publisher.catalog(), Instant::now());
        }
    }
}

impl Connection {
    async fn serve(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_send_buffer_size(SEND_BUFFER_BYTES)?;
        SockRef::from(&stream).set_tcp_user_timeout(Some(STALL_TIMEOUT))?;
        let (bodies, mut body) = mpsc::channel(1);
        let service = service_fn(|request| {
            let response = self.respond(request, &bodies);
            async { Ok::<_, Infallible>(response) }
        });
        let http = http1::Builder::new()
            .keep_alive(false)
            .timer(TokioTimer::new())
            .header_read_timeout(HEAD_TIMEOUT)
            .max_buf_size(HTTP_BUFFER_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        let requests = async {
            if let Some(body) = body.recv().await {
                self.read_requests(body).await?;
            }
            pending().await
        };
        let dropped = poll_fn(|task| {
            match self
                .relay
                .hub
                .borrow_mut()
                .keep_waking(self.id, task.waker())
            {
                true => Poll::Pending,
                false => Poll::Ready(()),
            }
        });
        tokio::select! {
            biased;
            () = dropped => Ok(()),
            outcome = http => outcome.map_err(io::Error::other),
            outcome = requests => outcome,
        }
    }

    fn respond(
        &self,
        request: hyper::Request<Incoming>,
        bodies: &mpsc::Sender<Incoming>,
    ) -> Response<impl Body<Data = Bytes, Error = tower::BoxError> + use<>> {
        let (mut response, content_type) = match self.begin(&request) {
            Ok(()) => (
                Response::new(Either::Left(self.lines())),
                "application/json",
            ),
            Err((status, why)) => {
                let mut response = Response::new(Either::Right(Full::from(why + "\n")));
                *response.status_mut() = status;
                (response, "text/plain; charset=utf-8")
            }
        };
        if response.status() == StatusCode::OK {
            _ = bodies.try_send(request.into_body());
        }
        (response.headers_mut()).insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        response
    }

    fn begin(&self, request: &hyper::Request<Incoming>) -> Result<(), (StatusCode, String)> {
        if request.uri().path() != PATH {
            let fix = format!("this relay serves {PATH}?service=NAMESPACE/NAME");
            return Err((StatusCode::NOT_FOUND, fix));
        } else if !matches!(*request.method(), Method::GET | Method::POST) {
            return Err((StatusCode::METHOD_NOT_ALLOWED, "use GET or POST".into()));
        }
        let query = request.uri().query().unwrap_or_default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*key {
                "node" if value.len() <= 253 => {
                    self.relay.hub.borrow_mut().set_node(self.id, &value)
                }
                "service" => self.request(Request::Subscribe(Subscribe {
                    service: value
                        .parse()
                        .map_err(|why| (StatusCode::BAD_REQUEST, why))?,
                    subscription: 0,
                    endpoints: true,
                    has: None,
                })),
                _ => {}
            }
        }
        Ok(())
    }

    /// hyper asks for more only when it has room, and so gets the latest state.
    fn lines(&self) -> impl Body<Data = Bytes, Error = Infallible> + use<> {
        let (relay, id) = (self.relay.clone(), self.id);
        StreamBody::new(stream::poll_fn(move |task| {
            let hub = &mut relay.hub.borrow_mut();
            let lines = hub.next_lines(id, &relay.publisher.catalog(), Instant::now());
            if lines.is_empty() {
                hub.keep_waking(id, task.waker());
                return Poll::Pending;
            }
            Poll::Ready(Some(Ok(Frame::data(lines.into()))))
        }))
    }

    async fn read_requests(&self, mut body: Incoming) -> io::Result<()> {
        let mut lines = Lines::new(MAX_REQUEST_BYTES);
        // Its requests are paid for up to this moment, less the burst.
        let mut paid_until = Instant::now();
        loop {
            let frame = body.frame().await.transpose().map_err(io::Error::other)?;
            let is_last = frame.is_none();
            let chunk = frame.map_or(Bytes::from_static(b"\n"), |it| {
                it.into_data().unwrap_or_default()
            });
            let mut count = 0;
            let each = |line: &[u8]| {
                count += 1;
                self.request(serde_json::from_slice(line)?);
                Ok::<_, Garbled>(())
            };
            lines.read(&chunk, each).map_err(io::Error::other)?;
            if is_last {
                return Ok(());
            }
            let now = Instant::now();
            paid_until = paid_until.max(now) + count.max(1) * TIME_FOR_A_REQUEST;
            if paid_until > now + BURST {
                sleep_until((paid_until - BURST).into()).await;
            }
        }
    }

    fn request(&self, request: Request) {
        let catalog = self.relay.publisher.catalog();
        (self.relay.hub.borrow_mut()).request(self.id, request, &catalog, Instant::now());
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.relay.hub.borrow_mut().disconnect(self.id);
    }
}
