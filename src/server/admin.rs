//! The admin port: `/metrics`, `/healthz` and `/readyz`. It reveals no record or setting.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_local};

use crate::cluster::Publisher;
use crate::config::reachable;
use crate::server::brief_metrics;
use crate::server::listen::{DnsThread, ERROR_PAUSE};
use crate::server::metrics::Metrics;
use crate::server::own_service::OwnService;

/// Above this many connections the oldest is closed, so that the kubelet's probes always get in.
const MAX_CONNECTIONS: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(5);
/// The smallest buffer that hyper accepts.
const MAX_HEAD: usize = 8192;

pub struct Admin {
    pub metrics: Arc<Metrics>,
    pub publisher: Rc<Publisher>,
    pub dns: DnsThread,
    pub draining: Cell<bool>,
    pub own_service: RefCell<Option<OwnService>>,
}

/// A status and a text.
pub type Page = (StatusCode, String);

/// A trait object, so that the server and the webhook share one copy of hyper's code.
type Pages = Rc<dyn Fn(String) -> LocalBoxFuture<'static, Page>>;

/// Answers each GET with the `page` for its path.
pub async fn serve(
    listener: &TcpListener,
    metrics: &Metrics,
    page: impl AsyncFn(&str) -> Page + 'static,
) {
    let page = Rc::new(page);
    let pages: Pages = Rc::new(move |path| {
        let page = page.clone();
        Box::pin(async move { page(&path).await })
    });
    let mut connections: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ERROR_PAUSE).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
            metrics.dropped("admin_connections");
        }
        connections.push_back(spawn_local(serve_connection(stream, pages.clone())));
    }
}

async fn serve_connection(stream: TcpStream, pages: Pages) {
    let service = service_fn(|request| respond(request, &pages));
    let mut http = http1::Builder::new();
    http.keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_HEAD);
    let connection = http.serve_connection(TokioIo::new(stream), service);
    _ = tokio::time::timeout(TIMEOUT, connection).await;
}

async fn respond(
    request: Request<Incoming>,
    pages: &Pages,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, mut text) = match *request.method() {
        Method::GET | Method::HEAD => pages(request.uri().path().into()).await,
        _ => (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into()),
    };
    let asks_for_brief = form_urlencoded::parse(request.uri().query().unwrap_or("").as_bytes())
        .any(|(key, value)| key == "brief" && value == "true");
    if asks_for_brief && status.is_success() && request.uri().path() == "/metrics" {
        text = brief_metrics::of(&text);
    }
    let mut response = Response::new(Full::from(text));
    *response.status_mut() = status;
    let plain_text = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, plain_text);
    Ok(response)
}

pub fn metrics_page(metrics: &Metrics) -> Page {
    match metrics.render() {
        Ok(text) => (StatusCode::OK, text),
        Err(error) => unavailable(&error.to_string()),
    }
}

fn unavailable(why: &str) -> Page {
    (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n"))
}

impl Admin {
    pub async fn serve(self: &Rc<Self>, listener: &TcpListener) {
        let admin = self.clone();
        let page = async move |path: &str| admin.page(path).await;
        serve(listener, &self.metrics, page).await;
    }

    fn why_unready(&self) -> Option<String> {
        if self.draining.get() {
            Some("shutting down".into())
        } else if !self.publisher.is_ready() {
            Some("the Services are not loaded yet".into())
        } else {
            (self.own_service.borrow().as_ref()?).fault(self.publisher.catalog().store())
        }
    }

    fn metrics(&self) -> Page {
        let metrics = &self.metrics;
        if self.own_service.borrow().is_some() {
            metrics
                .replica_ready
                .set(self.why_unready().is_none().into());
        }
        metrics_page(metrics)
    }

    async fn page(&self, path: &str) -> Page {
        match path {
            "/metrics" => self.metrics(),
            "/healthz" | "/readyz" if !self.dns.makes_progress().await => {
                unavailable("the DNS thread is not responding")
            }
            "/readyz" if let Some(why) = self.why_unready() => unavailable(&why),
            "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
            _ => (
                StatusCode::NOT_FOUND,
                "the paths here are /metrics, /healthz and /readyz\n".into(),
            ),
        }
    }
}

/// Asks a running podnamed for `path`. Returns whether it said 200, and the text.
pub fn get(admin: SocketAddr, path: &str, timeout: Duration) -> io::Result<(bool, String)> {
    let mut stream = std::net::TcpStream::connect_timeout(&reachable(admin), timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())?;
    let mut response = String::new();
    stream.take(1 << 20).read_to_string(&mut response)?;
    let (head, body) = response
        .split_once("\r\n\r\n")
        .ok_or_else(|| io::Error::other("the reply is not HTTP"))?;
    Ok((head.split(' ').nth(1) == Some("200"), body.into()))
}
