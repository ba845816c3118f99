//! The requests that podnamed makes. Lists and watches are read as they arrive.

use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use hyper::body::Bytes;
use hyper::header::{ACCEPT, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use kube::Client;
use kube::client::Body;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};
use tracing::debug;

use super::encoding::{Encoding, PROTOBUF};
use super::failure::Failure;
use super::framing::{EventReader, ListReader};
use crate::cluster::backoff::Backoff;
use crate::cluster::causes;
use crate::cluster::objects::Resource;
use crate::cluster::schema::{ListMetadata, SERVICE_LABEL, Status};
use crate::dns::zone::Scope;

/// As client-go does it.
const PAGE_ITEMS: &str = "500";
const PAGE_RETRIES: usize = 10;
const MAX_STATUS_BYTES: usize = 64 << 10;
/// A busy API server may queue a request for 15 s before it refuses it.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// A watch that outlasts its time by this much has gone silent.
const WATCH_GRACE: Duration = Duration::from_secs(5);

/// How new a list must be.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freshness<'a> {
    /// Whatever the API server has in its cache. The watch brings the rest.
    Any,
    /// The same, but no step back from this version.
    NotOlderThan(&'a str),
    /// What etcd has now.
    Latest,
}

/// One resource in one scope, as far as `--service` selects it.
#[derive(Clone, Debug)]
pub struct Feed<R = Resource> {
    pub resource: R,
    path: String,
    selector: Option<(&'static str, String)>,
}

/// An open watch.
pub struct Events {
    reply: Reply,
    reader: EventReader,
    /// The longest that it may be silent.
    timeout: Duration,
}

struct Reply {
    encoding: Encoding,
    body: Body,
}

impl Feed {
    /// A field selector cannot say "or", so each named Service has a feed of its own.
    pub fn all(scope: &Scope, services: &[String]) -> Vec<Self> {
        let feed = |resource, selector| Self::new(resource, scope.namespace(), selector);
        let mut feeds: Vec<_> = match services {
            [] => vec![feed(Resource::Services, None)],
            names => (names.iter())
                .map(|name| feed(Resource::Services, Some(named(name))))
                .collect(),
        };
        let of_services = format!("{SERVICE_LABEL} in ({})", services.join(","));
        let selector = (!services.is_empty()).then_some(("labelSelector", of_services));
        feeds.push(feed(Resource::EndpointSlices, selector));
        feeds
    }

    fn new(
        resource: Resource,
        namespace: Option<&str>,
        selector: Option<(&'static str, String)>,
    ) -> Self {
        let within = namespace.map_or_else(String::new, |name| format!("/namespaces/{name}"));
        let path = match resource {
            Resource::Services => format!("/api/v1{within}/services"),
            Resource::EndpointSlices => format!("/apis/discovery.k8s.io/v1{within}/endpointslices"),
        };
        Self {
            resource,
            path,
            selector,
        }
    }

    /// The version that etcd has reached. Asking for one name is one cheap read for it.
    pub async fn latest_version(client: &Client, scope: &Scope) -> Result<String, Failure> {
        let namespace = scope.namespace().or(Some("default"));
        let nothing = Some(named("podnamed-version-check"));
        let feed = Self::new(Resource::EndpointSlices, namespace, nothing);
        let reply = feed.get(client, &[("limit", "1")], Encoding::Json).await?;
        Ok(reply.page(&mut |_, _| Ok(())).await?.resource_version)
    }
}

impl Feed<()> {
    /// Objects from which no records are made.
    pub fn at(path: String, name: Option<&str>) -> Self {
        Self {
            resource: (),
            path,
            selector: name.map(named),
        }
    }
}

impl<R> Feed<R> {
    /// Hands over every item as it is now, in JSON.
    pub async fn list(
        &self,
        client: &Client,
        mut each: impl FnMut(&RawValue) -> Result<(), Failure>,
    ) -> Result<String, Failure> {
        let as_json = |_, item: &[u8]| each(serde_json::from_slice(item)?);
        (self.read_list(client, Freshness::Latest, Encoding::Json, false, as_json)).await
    }

    /// Hands over every item, and returns the version of the list. A page that fails is asked for
    /// again if earlier ones, or `earlier_feeds`, would be lost with it.
    pub async fn read_list(
        &self,
        client: &Client,
        freshness: Freshness<'_>,
        preferred: Encoding,
        earlier_feeds: bool,
        mut each: impl FnMut(Encoding, &[u8]) -> Result<(), Failure>,
    ) -> Result<String, Failure> {
        let mut token = None::<String>;
        let (mut backoff, mut retries) = (Backoff::FRESH, 0);
        loop {
            let mut query = vec![("limit", PAGE_ITEMS)];
            match (token.as_deref(), freshness) {
                (Some(token), _) => query.push(("continue", token)),
                (None, Freshness::Any) => query.push(("resourceVersion", "0")),
                (None, Freshness::NotOlderThan(version)) => query.extend([
                    ("resourceVersion", version),
                    ("resourceVersionMatch", "NotOlderThan"),
                ]),
                (None, Freshness::Latest) => {}
            }
            let page = async {
                self.get(client, &query, preferred)
                    .await?
                    .page(&mut each)
                    .await
            };
            let worth_retrying = |failure: &Failure| {
                token.is_some() && failure.may_pass() || earlier_feeds && failure.is_throttling()
            };
            match page.await {
                Ok(page) if page.r#continue.as_deref().is_none_or(str::is_empty) => {
                    return Ok(page.resource_version);
                }
                Ok(page) => (token, backoff, retries) = (page.r#continue, Backoff::FRESH, 0),
                Err(failure) if retries < PAGE_RETRIES && worth_retrying(&failure) => {
                    debug!(%failure, "asking for a page again");
                    retries += 1;
                    let pause = backoff.next(failure.retry_after(), &mut rand::rng());
                    sleep(pause).await;
                }
                Err(failure) => return Err(failure),
            }
        }
    }

    /// The API server ends the watch after `duration`.
    pub async fn watch(
        &self,
        client: &Client,
        version: &str,
        duration: Duration,
        preferred: Encoding,
    ) -> Result<Events, Failure> {
        let query = [
            ("watch", "true"),
            ("timeoutSeconds", &duration.as_secs().to_string()),
            ("allowWatchBookmarks", "true"),
            ("resourceVersion", version),
        ];
        let reply = self.get(client, &query, preferred).await?;
        Ok(Events {
            reader: EventReader::new(reply.encoding),
            reply,
            timeout: duration + WATCH_GRACE,
        })
    }

    async fn get(
        &self,
        client: &Client,
        query: &[(&str, &str)],
        preferred: Encoding,
    ) -> Result<Reply, Failure> {
        let query = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(&self.selector)
            .extend_pairs(query)
            .finish();
        let mut request = hyper::Request::get(format!("{}?{query}", self.path));
        if preferred == Encoding::Protobuf {
            request = request.header(ACCEPT, format!("{PROTOBUF}, application/json"));
        }
        let request = request.body(Body::empty()).map_err(network)?;
        let reply = timeout(REQUEST_TIMEOUT, send(client, request)).await;
        reply.map_err(|_| Failure::Silent)?
    }
}

impl Events {
    /// Hands over the events that come next, if any is whole. False once the watch has ended.
    pub async fn read(
        &mut self,
        mut each: impl FnMut(Encoding, &[u8]) -> Result<(), Failure>,
    ) -> Result<bool, Failure> {
        let encoding = self.reply.encoding;
        let each = |event: &[u8]| each(encoding, event);
        match self.reply.chunk(self.timeout).await? {
            Some(chunk) => self.reader.read(&chunk, each).map(|()| true),
            None => self.reader.finish(each).map(|()| false),
        }
    }
}

impl Reply {
    async fn page(
        mut self,
        each: &mut impl FnMut(Encoding, &[u8]) -> Result<(), Failure>,
    ) -> Result<ListMetadata, Failure> {
        let mut reader = ListReader::new(self.encoding);
        while let Some(chunk) = self.chunk(REQUEST_TIMEOUT).await? {
            reader.read(&chunk, |item| each(self.encoding, item))?;
        }
        Ok(reader.finish()?)
    }

    async fn chunk(&mut self, within: Duration) -> Result<Option<Bytes>, Failure> {
        let frame = timeout(within, self.body.frame()).await;
        let frame = frame.map_err(|_| Failure::Silent)?.transpose();
        Ok((frame.map_err(network)?).map(|frame| frame.into_data().unwrap_or_default()))
    }
}

/// Returns the object as the API server has completed it.
pub(super) async fn create(client: &Client, path: &str, object: &Value) -> Result<Value, Failure> {
    let request = hyper::Request::post(path).header(CONTENT_TYPE, "application/json");
    let request = request.body(object.to_string().into_bytes().into());
    let exchange = async {
        let reply = send(client, request.map_err(network)?).await?;
        let body = Limited::new(reply.body, MAX_STATUS_BYTES).collect().await;
        let body = body.map_err(|error| Failure::Network(causes(&*error)))?;
        Ok(serde_json::from_slice(&body.to_bytes())?)
    };
    (timeout(REQUEST_TIMEOUT, exchange).await).unwrap_or(Err(Failure::Silent))
}

fn named(name: &str) -> (&'static str, String) {
    ("fieldSelector", format!("metadata.name={name}"))
}

async fn send(client: &Client, request: hyper::Request<Body>) -> Result<Reply, Failure> {
    let (head, body) = client.send(request).await.map_err(network)?.into_parts();
    let content_type = head.headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    let encoding = Encoding::of(content_type.unwrap_or_default());
    if head.status.is_success() {
        return Ok(Reply { encoding, body });
    }
    let body = Limited::new(body, MAX_STATUS_BYTES).collect().await;
    let body = body.map(|body| body.to_bytes()).unwrap_or_default();
    let retry_after = head
        .headers
        .get(RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    Err(Failure::Status(Status {
        code: head.status.as_u16(),
        retry_after: Duration::from_secs(retry_after.unwrap_or(0)),
        ..encoding.refusal(&body).unwrap_or_default()
    }))
}

fn network(error: impl std::error::Error) -> Failure {
    Failure::Network(causes(&error))
}
