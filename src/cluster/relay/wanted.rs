//! The Services that queries are waiting for, on their way from the DNS thread.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::dns::zone::WantedService;

/// The second half is reserved for SRV queries.
const MAX_WANTED: usize = 256;
/// Replacing a subscription takes a search through all of them, so a flood of names gets only a
/// few. The other queries are forwarded at once.
const TIME_FOR_A_REPLACEMENT: Duration = Duration::from_millis(100);
const BURST: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct WantedQueue {
    state: Mutex<State>,
    /// Whether each new subscription takes the place of another.
    pub is_at_the_cap: AtomicBool,
    added: Notify,
}

#[derive(Default)]
struct State {
    queue: VecDeque<WantedService>,
    /// Replacements are paid for up to this moment: for SRV queries apart from the others.
    paid_until: [Option<Instant>; 2],
}

impl WantedQueue {
    /// False if the query is not to wait for it.
    pub fn add(&self, service: WantedService, now: Instant) -> bool {
        let State { queue, paid_until } = &mut *self.state.lock();
        if queue.contains(&service) {
            return true;
        }
        if service.is_new && self.is_at_the_cap.load(Ordering::Relaxed) {
            let paid_until = paid_until[usize::from(service.urgent)].get_or_insert(now);
            if *paid_until > now + BURST {
                return false;
            }
            *paid_until = now.max(*paid_until) + TIME_FOR_A_REPLACEMENT;
        }
        match service.urgent {
            true if queue.len() < MAX_WANTED => queue.push_front(service),
            false if queue.len() < MAX_WANTED / 2 => queue.push_back(service),
            _ => return false,
        }
        self.added.notify_one();
        true
    }

    pub async fn next(&self) -> WantedService {
        // A flood of them must leave the other tasks their turn.
        tokio::task::coop::consume_budget().await;
        loop {
            if let Some(service) = self.state.lock().queue.pop_front() {
                return service;
            }
            self.added.notified().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dns::zone::Id;

    #[test]
    fn at_the_cap_a_flood_of_names_gets_few_subscriptions_and_srv_queries_get_their_own() {
        let (wanted, began) = (WantedQueue::default(), Instant::now());
        wanted.is_at_the_cap.store(true, Ordering::Relaxed);
        let add = |number: u32, urgent, is_new| {
            let service = WantedService {
                service: Id::new("shop", &format!("s{number}")),
                endpoints: false,
                urgent,
                is_new,
            };
            wanted.add(service, began + number * Duration::from_millis(1))
        };
        assert_eq!((0..1000).filter(|&it| add(it, false, true)).count(), 30);
        assert!(add(999, true, true) && add(998, false, false));
    }
}
