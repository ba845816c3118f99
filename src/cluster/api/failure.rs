//! The ways in which a list or a watch fails.

use std::time::Duration;

use super::framing::Garbled;
use crate::cluster::catalog::store::TooManyObjects;
use crate::cluster::schema::Status;

const GONE: u16 = 410;
const TOO_MANY_REQUESTS: u16 = 429;
const GATEWAY_TIMEOUT: u16 = 504;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("the API server answered {}: {}", .0.code, .0.message)]
    Status(Status),
    #[error("the API server ended the watch with {}: {}", .0.code, .0.message)]
    ErrorEvent(Status),
    #[error("{0}")]
    Network(String),
    #[error("the API server went silent")]
    Silent,
    #[error("the API server ended the watch at once")]
    EndedAtOnce,
    #[error("the API server has gone back to an earlier version, as after a restore of etcd")]
    WentBack,
    #[error("cannot read the API server's reply: {0}")]
    Garbled(#[from] Garbled),
    #[error(transparent)]
    TooManyObjects(#[from] TooManyObjects),
}

impl Failure {
    fn status(&self) -> Option<&Status> {
        match self {
            Self::Status(status) | Self::ErrorEvent(status) => Some(status),
            _ => None,
        }
    }

    fn has_code(&self, code: u16) -> bool {
        self.status().is_some_and(|status| status.code == code)
    }

    /// Whether the API server has forgotten the version that was asked for.
    pub fn is_expiry(&self) -> bool {
        self.has_code(GONE)
    }

    /// Whether the API server has not reached the version that was asked for.
    pub fn is_from_the_future(&self) -> bool {
        matches!(self, Self::WentBack) || self.has_code(GATEWAY_TIMEOUT)
    }

    pub fn is_forbidden(&self) -> bool {
        self.status().is_some_and(Status::is_forbidden)
    }

    pub fn is_throttling(&self) -> bool {
        self.has_code(TOO_MANY_REQUESTS)
    }

    /// Whether the very same request may succeed in a moment.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Network(_) | Self::Silent)
            || self.is_throttling()
            || self.status().is_some_and(|status| status.code >= 500)
    }

    pub fn retry_after(&self) -> Duration {
        self.status().map_or(Duration::ZERO, |it| it.retry_after)
    }
}

impl From<serde_json::Error> for Failure {
    fn from(error: serde_json::Error) -> Self {
        Garbled::from(error).into()
    }
}
