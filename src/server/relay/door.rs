//! Finds out from a client's token who it is, at a bounded cost to the API server.

use std::cell::RefCell;
use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use data_encoding::BASE64URL_NOPAD;
use hyper::StatusCode;
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use tokio::sync::{Semaphore, oneshot};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout, timeout_at};
use tracing::warn;

use super::tenants::Identity;
use super::tokens::{Fingerprint, Owner, Step, Tokens};
use crate::cluster::Access;
use crate::cluster::api::token_review::{namespace_of, review};
use crate::dns::throttle::Throttle;
use crate::dns::zone::Id;
use crate::server::metrics::Metrics;

/// A sidecar waits 3 s for the reply.
pub const PATIENCE: Duration = Duration::from_secs(2);
/// Each check takes one of these turns for at least this long, which makes 250 checks a second.
const TURNS: usize = 8;
const TURN: Duration = Duration::from_millis(32);
/// For a token that does not say when it expires, or says a far day.
const MAX_LIFETIME: Duration = Duration::from_secs(24 * 3600);

pub enum Refusal {
    Unauthorized,
    Unchecked,
}

pub struct Door {
    /// `None` under `--relay-share all`.
    api: Option<Access>,
    pub tokens: RefCell<Tokens>,
    turns: Arc<Semaphore>,
    log_throttle: RefCell<Throttle>,
    metrics: Arc<Metrics>,
}

/// What a token says of itself.
#[derive(Default, Deserialize)]
struct Claims {
    sub: Option<String>,
    exp: Option<u32>,
}

impl Door {
    pub fn new(api: Option<Access>, metrics: Arc<Metrics>) -> Self {
        Self {
            api,
            tokens: RefCell::default(),
            turns: Semaphore::new(TURNS).into(),
            log_throttle: Throttle::for_logs().into(),
            metrics,
        }
    }

    pub fn is_open_to_all(&self) -> bool {
        self.api.is_none()
    }

    pub async fn identify(
        self: &Rc<Self>,
        token: Option<&str>,
        client: IpAddr,
    ) -> Result<Identity, Refusal> {
        let claims = token.and_then(Claims::of).unwrap_or_default();
        let Some(api) = &self.api else {
            return Ok(Identity {
                namespace: (claims.sub.as_deref().and_then(namespace_of)).map(|it| Id::new(it, it)),
                sees_all: true,
                ..Identity::default()
            });
        };
        let (token, lifetime) = token.zip(claims.lifetime()).ok_or(Refusal::Unauthorized)?;
        let owner = self
            .check(api, token, client)
            .await
            .ok_or(Refusal::Unchecked)?;
        let namespace = owner.ok_or(Refusal::Unauthorized)?;
        Ok(Identity {
            sees_all: *namespace == *api.namespace.trim(),
            namespace: Some(Id::new(&namespace, &namespace)),
            expires: Some(Instant::now() + lifetime),
            ..Identity::default()
        })
    }

    async fn check(self: &Rc<Self>, api: &Access, token: &str, client: IpAddr) -> Option<Owner> {
        let fingerprint: Fingerprint =
            digest(&SHA256, token.as_bytes()).as_ref().try_into().ok()?;
        let began = Instant::now();
        match self.tokens.borrow_mut().begin(&fingerprint, client, began) {
            Step::Known(owner) => return Some(owner),
            Step::Later => return self.give_up(),
            Step::Check => {}
        }
        let turn = timeout(PATIENCE, self.turns.clone().acquire_owned()).await;
        let Ok(Ok(turn)) = turn else {
            (self.tokens.borrow_mut()).finish(fingerprint, client, None, Instant::now());
            return self.give_up();
        };
        let (door, api, token) = (self.clone(), api.client.clone(), token.to_owned());
        let (reply, verdict) = oneshot::channel();
        // It outlasts the client, so that a slow API server's verdict serves the next try.
        spawn_local(async move {
            let rest = sleep(TURN);
            let verdict = review(&api, &token).await.inspect_err(|error| {
                if door.log_throttle.borrow_mut().allows(Instant::now()) {
                    warn!(%error, "cannot check a sidecar's token; the relay must be allowed to create TokenReviews");
                }
            });
            let outcome = match &verdict {
                Ok(Some(_)) => "valid",
                Ok(None) => "invalid",
                Err(_) => "error",
            };
            door.metrics
                .token_reviews
                .with_label_values(&[outcome])
                .inc();
            let verdict = verdict.ok();
            (door.tokens.borrow_mut()).finish(fingerprint, client, verdict.clone(), Instant::now());
            _ = reply.send(verdict);
            rest.await;
            drop(turn);
        });
        timeout_at((began + PATIENCE).into(), verdict)
            .await
            .ok()?
            .ok()?
    }

    fn give_up(&self) -> Option<Owner> {
        self.metrics.dropped("token_reviews");
        None
    }
}

impl Claims {
    fn of(token: &str) -> Option<Self> {
        let json = BASE64URL_NOPAD
            .decode(token.split('.').nth(1)?.as_bytes())
            .ok()?;
        serde_json::from_slice(&json).ok()
    }

    /// `None` if it has expired.
    fn lifetime(&self) -> Option<Duration> {
        let Some(seconds) = self.exp else {
            return Some(MAX_LIFETIME);
        };
        let left =
            (UNIX_EPOCH + Duration::from_secs(seconds.into())).duration_since(SystemTime::now());
        Some(left.ok()?.min(MAX_LIFETIME))
    }
}

impl Refusal {
    pub fn reply(self) -> (StatusCode, String) {
        let (status, why) = match self {
            Self::Unauthorized => (
                StatusCode::UNAUTHORIZED,
                "show a service account's token with the audience podnamed, as `Authorization: Bearer TOKEN`",
            ),
            Self::Unchecked => (
                StatusCode::SERVICE_UNAVAILABLE,
                "the token cannot be checked just now; try again",
            ),
        };
        (status, why.into())
    }
}
