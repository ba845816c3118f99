//! How far a scope's records are trusted, as its source goes down and comes up.

use std::time::{Duration, Instant};

use crate::zone::SyncState;

/// After this long without a watch, cluster DNS may know better.
pub(super) const DOUBT_AFTER: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeouts {
    /// How long the source's first word is waited for.
    pub sync: Option<Duration>,
    pub max_stale: Duration,
}

/// When a scope's records were last known to be right.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Currency {
    Never,
    /// They come from the state folder, and the source has not been heard yet.
    Restored(Instant),
    Now,
    Until(Instant),
}

impl Currency {
    /// When the records ceased to be current, if they have.
    pub fn ended(self) -> Option<Instant> {
        match self {
            Self::Restored(then) | Self::Until(then) => Some(then),
            Self::Never | Self::Now => None,
        }
    }
}

#[derive(Debug)]
pub(crate) struct Trust {
    timeouts: Timeouts,
    opened: Instant,
    pub currency: Currency,
}

impl Trust {
    pub fn new(timeouts: Timeouts, now: Instant) -> Self {
        Self {
            timeouts,
            opened: now,
            currency: Currency::Never,
        }
    }

    pub fn has_heard(&self) -> bool {
        matches!(self.currency, Currency::Now | Currency::Until(_))
    }

    /// Whether the source's first word is still waited for.
    pub fn is_awaited(&self, now: Instant) -> bool {
        !self.has_heard()
            && self
                .timeouts
                .sync
                .is_none_or(|wait| now < self.opened + wait)
    }

    pub fn sync_state(&self, now: Instant) -> SyncState {
        match self.currency {
            Currency::Now => SyncState::Current,
            Currency::Until(then) if now < then + DOUBT_AFTER => SyncState::Current,
            Currency::Until(then) | Currency::Restored(then)
                if now < then + self.timeouts.max_stale =>
            {
                SyncState::Stale
            }
            _ if self.is_awaited(now) => SyncState::Loading,
            _ => SyncState::Expired,
        }
    }

    /// The next moment at which time alone may change something.
    pub fn deadline(&self, now: Instant) -> Option<Instant> {
        let given_up = self.timeouts.sync.map(|wait| self.opened + wait);
        let moments = match self.currency {
            Currency::Never => [given_up, None],
            Currency::Restored(then) => [given_up, Some(then + self.timeouts.max_stale)],
            Currency::Now => [None, None],
            Currency::Until(then) => {
                [DOUBT_AFTER, self.timeouts.max_stale].map(|it| Some(then + it))
            }
        };
        moments.into_iter().flatten().filter(|&it| it > now).min()
    }
}
