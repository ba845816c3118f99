//! The webhook's HTTPS port. Any pod can reach it, so connections, bodies and time are bounded.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONNECTION, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::{sleep, timeout};
use tracing::warn;

use super::admissions::Admissions;
use super::connections::{Charge, Connections};
use super::review::{PATH, REQUIRED_PATH, Review};
use super::{Certificate, Namespaces};
use crate::dns::panics::contain;
use crate::inject::Options;
use crate::server::listen::ERROR_PAUSE;
use crate::server::metrics::Metrics;

/// For each of a connection's buffers: hyper's, that of TLS, and the kernel's.
const MAX_BUFFER: usize = 16 << 10;
/// etcd stores no object of more than 1.5 MiB.
const MAX_BODY: usize = 2 << 20;
/// For a handshake, and for a body.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than the API server's 90 s, so that it never sends on a connection that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

type Failure = (StatusCode, String);

pub struct Server {
    sidecars: Options,
    /// What must follow the path. A reply tells of a Namespace, so only the API server may have one.
    path_suffix: String,
    pub certificate: Certificate,
    pub namespaces: Namespaces,
    draining: Cell<bool>,
    connections: RefCell<Connections<AbortHandle>>,
    admissions: Admissions,
    metrics: Arc<Metrics>,
}

/// A request's body or a reply's, which counts against its connection for as long as it lives.
struct Body {
    bytes: Vec<u8>,
    charge: Charge,
}

impl AsRef<[u8]> for Body {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Server {
    pub fn new(
        sidecars: Options,
        path_secret: Option<&str>,
        certificate: Certificate,
        metrics: Arc<Metrics>,
    ) -> Rc<Self> {
        Rc::new(Self {
            sidecars,
            path_suffix: path_secret.map_or_else(String::new, |it| format!("/{it}")),
            certificate,
            namespaces: Namespaces::default(),
            draining: Cell::new(false),
            connections: Connections::new().into(),
            admissions: Admissions::new(metrics.admissions.clone()),
            metrics,
        })
    }

    pub async fn serve(self: &Rc<Self>, listener: &TcpListener) {
        self.metrics.webhook_ready.set(1.0);
        loop {
            let Ok((stream, client)) = listener.accept().await else {
                sleep(ERROR_PAUSE).await;
                continue;
            };
            let (server, connections) = (self.clone(), &mut self.connections.borrow_mut());
            connections.add(client.ip(), |number| {
                let task = spawn_local(async move {
                    server.converse(stream, number).await;
                    server.connections.borrow_mut().remove(number);
                });
                task.abort_handle()
            });
            if let Some(task) = connections.one_too_many() {
                task.abort();
                self.metrics.dropped("webhook_connections");
            }
        }
    }

    /// From now on, each reply closes its connection.
    pub fn drain(&self) {
        self.draining.set(true);
        self.metrics.webhook_ready.set(0.0);
    }

    async fn converse(&self, stream: TcpStream, number: u64) {
        // The kernel's buffers count against the container's memory too.
        let socket = SockRef::from(&stream);
        _ = socket.set_tcp_nodelay(true);
        _ = socket.set_tcp_notsent_lowat(MAX_BUFFER as u32);
        _ = socket.set_recv_buffer_size(4 * MAX_BUFFER);
        let acceptor = self.certificate.acceptor();
        let handshake = acceptor.accept_with(stream, |tls| tls.set_buffer_limit(Some(MAX_BUFFER)));
        let stream = match timeout(TIMEOUT, handshake).await {
            Ok(Ok(stream)) => stream,
            Ok(Err(error)) => {
                return warn!(%error, "a TLS handshake failed; the caBundle must sign the certificate");
            }
            Err(_) => return,
        };
        _ = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE_TIMEOUT)
            .max_buf_size(MAX_BUFFER)
            // Otherwise hyper may copy a reply, and the copy would not be counted.
            .writev(true)
            .serve_connection(
                TokioIo::new(stream),
                hyper::service::service_fn(|request| self.respond(request, number)),
            )
            .await;
    }

    async fn respond(
        &self,
        request: Request<Incoming>,
        number: u64,
    ) -> Result<Response<Full<Bytes>>, Infallible> {
        let (status, kind, text) = match self.route(request, number).await {
            Ok(json) => (StatusCode::OK, "application/json", json),
            Err((status, why)) => (status, "text/plain; charset=utf-8", why + "\n"),
        };
        let mut body = self.body(text.into(), number);
        body.bytes.shrink_to_fit();
        self.count(&mut body).await;
        let mut response = Response::new(Full::from(Bytes::from_owner(body)));
        *response.status_mut() = status;
        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(kind));
        if self.draining.get() {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        }
        Ok(response)
    }

    async fn route(&self, request: Request<Incoming>, number: u64) -> Result<String, Failure> {
        let path = request.uri().path();
        let is_required = match (request.method(), path.strip_suffix(&self.path_suffix)) {
            (&Method::GET, _) if path == "/healthz" => return Ok("{}".into()),
            (&Method::POST, Some(PATH)) => false,
            (&Method::POST, Some(REQUIRED_PATH)) => true,
            _ => {
                let paths =
                    format!("POST to {PATH}, followed by any --path-secret, or GET /healthz");
                return Err((StatusCode::NOT_FOUND, paths));
            }
        };
        let body = (timeout(TIMEOUT, self.read(request.into_body(), number)).await)
            .map_err(|_| (StatusCode::REQUEST_TIMEOUT, "the body is late".into()))??;
        let parse = || Review::parse(&body.bytes).map_err(|why| (StatusCode::BAD_REQUEST, why));
        let mut review = parse()?;
        if self.namespaces.is_awaited(review.namespace()) {
            // A parsed review is many times its body's size, so none is kept during a wait.
            let name = review.namespace().to_owned();
            drop(review);
            self.namespaces.wait_for(&name).await;
            review = parse()?;
        }
        let bug = || {
            (
                StatusCode::INTERNAL_SERVER_ERROR,
                "a bug in podnamed".into(),
            )
        };
        let reply = contain(|| self.answer(&review, is_required)).ok_or_else(bug)?;
        self.connections.borrow_mut().note_review(number);
        Ok(reply)
    }

    fn answer(&self, review: &Review, is_required: bool) -> String {
        let namespace = self.namespaces.get(review.namespace(), is_required);
        let (reply, outcome) = review.answer(&self.sidecars, &namespace);
        self.admissions.count(outcome, review.namespace());
        reply.to_string()
    }

    async fn read(&self, mut incoming: Incoming, number: u64) -> Result<Body, Failure> {
        let mut body = self.body(Vec::new(), number);
        while let Some(frame) = incoming.frame().await {
            let frame = frame.map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
            let data = frame.into_data().unwrap_or_default();
            if body.bytes.len() + data.len() > MAX_BODY {
                let why = "a review may have 2 MiB";
                return Err((StatusCode::PAYLOAD_TOO_LARGE, why.into()));
            }
            let room = body.bytes.capacity();
            body.bytes.extend_from_slice(&data);
            if body.bytes.capacity() > room {
                self.count(&mut body).await;
            }
        }
        Ok(body)
    }

    fn body(&self, bytes: Vec<u8>, number: u64) -> Body {
        let charge = self.connections.borrow().charge(number);
        Body { bytes, charge }
    }

    /// Closes connections until there is room for the body, which may mean its own.
    async fn count(&self, body: &mut Body) {
        body.charge.set(body.bytes.capacity());
        let one_too_large = || self.connections.borrow_mut().one_too_large();
        while let Some(task) = one_too_large() {
            task.abort();
            self.metrics.dropped("webhook_memory");
            // Its memory is freed only when its task next has a turn.
            tokio::task::yield_now().await;
        }
    }
}
