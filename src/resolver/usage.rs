//! Which cached names are in steady use, and when each is due to be refreshed.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use super::life::Life;
use super::question::Question;

/// TTLs are whole seconds, and clients are never quite on time.
const SLACK: Duration = Duration::from_secs(1);
/// Questions this close together are one burst, and say nothing about the next.
const BURST: Duration = Duration::from_millis(250);
/// A cache upstream gives a TTL of 0 in its own entry's last second.
const AFTER_TTL_ZERO: Duration = Duration::from_millis(500);
/// More of them in a row mean that the name really has that TTL.
const MAX_TTL_ZEROS: u8 = 3;

type Slot = (Instant, u64);

/// Every name's next refresh. A name leaves it when it leaves the cache.
#[derive(Default)]
pub(super) struct Schedule {
    due: RefCell<BTreeMap<Slot, Weak<Usage>>>,
    slots: Cell<u64>,
}

pub(super) struct Usage {
    /// As the client with the most room asked it.
    question: RefCell<Rc<Question>>,
    pub client: SocketAddr,
    last_burst: Cell<Instant>,
    /// The longest recent pause between two bursts.
    pause: Cell<Option<Duration>>,
    /// The longest TTL seen, since a cache upstream gives only what is left of it.
    period: Cell<Duration>,
    ttl_zeros: Cell<u8>,
    /// An early refresh has brought nothing but the same expiry.
    is_aged_upstream: Cell<bool>,
    slot: Cell<Option<Slot>>,
    schedule: Rc<Schedule>,
}

impl Schedule {
    pub fn next(&self) -> Option<Instant> {
        Some(self.due.borrow().first_key_value()?.0.0)
    }

    pub fn take_due(&self, now: Instant) -> Option<Rc<Usage>> {
        self.next().filter(|&due| due <= now)?;
        let (_, usage) = self.due.borrow_mut().pop_first()?;
        usage.upgrade()
    }
}

impl Usage {
    /// `life` is that of the reply that the first client got.
    pub fn new(
        schedule: &Rc<Schedule>,
        question: Rc<Question>,
        client: SocketAddr,
        life: Life,
    ) -> Rc<Self> {
        Rc::new(Self {
            question: question.into(),
            client,
            last_burst: Cell::new(life.began),
            pause: Cell::new(None),
            period: Cell::new(life.length()),
            ttl_zeros: Cell::new(0),
            is_aged_upstream: Cell::new(false),
            slot: Cell::new(None),
            schedule: schedule.clone(),
        })
    }

    /// With its place in the schedule.
    pub fn size(&self) -> usize {
        size_of::<Self>() + self.question().size() + 96
    }

    pub fn question(&self) -> Rc<Question> {
        self.question.borrow().clone()
    }

    pub fn note_question(&self, question: &Rc<Question>) {
        if question.query.payload > self.question().query.payload {
            self.question.replace(question.clone());
        }
    }

    pub fn note_use(&self, now: Instant) {
        let pause = now.saturating_duration_since(self.last_burst.get());
        if pause >= BURST {
            self.last_burst.set(now);
            // A long pause is forgotten in time, and one beyond the TTL starts the count anew.
            let longest = self
                .pause
                .get()
                .map_or(pause, |old| pause.max(old - old / 8));
            self.pause
                .set((pause <= self.period.get()).then_some(longest));
        }
    }

    /// Whether the next question can be expected within the TTL.
    pub fn is_steady(&self, now: Instant) -> bool {
        let expected_by = |pause| self.last_burst.get() + 2 * pause + SLACK;
        !self.period.get().is_zero()
            && self
                .pause
                .get()
                .is_some_and(|pause| now <= expected_by(pause))
    }

    pub fn note_refresh(&self, old: Life, new: Life) {
        if new.began < old.end() {
            self.is_aged_upstream
                .set(new.end() < old.end() + SLACK && new.seconds < old.seconds);
        }
        self.ttl_zeros.update(|zeros| {
            if new.seconds == 0 {
                zeros.saturating_add(1)
            } else {
                0
            }
        });
        let has_ttl = self.ttl_zeros.get() <= MAX_TTL_ZEROS;
        self.period.update(|period| {
            if has_ttl {
                period.max(new.length())
            } else {
                Duration::ZERO
            }
        });
    }

    /// When to ask again for a reply of this life, which took so long.
    pub fn refresh_at(&self, life: Life, took: Duration) -> Instant {
        let lead = (2 * took + (life.length() / 10).min(SLACK)).min(life.length() / 2);
        match life.seconds {
            0 => life.end() + AFTER_TTL_ZERO,
            _ if self.is_aged_upstream.get() => life.end(),
            _ => life.end() - lead,
        }
    }

    pub fn set_due(self: &Rc<Self>, due: Instant) {
        self.schedule.slots.update(|count| count + 1);
        let slot = (due, self.schedule.slots.get());
        let mut schedule = self.schedule.due.borrow_mut();
        self.slot
            .replace(Some(slot))
            .map(|old| schedule.remove(&old));
        schedule.insert(slot, Rc::downgrade(self));
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        self.slot
            .get()
            .map(|slot| self.schedule.due.borrow_mut().remove(&slot));
    }
}
