//! The Services that questions are waiting for, on their way from the DNS thread.

use std::collections::VecDeque;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::zone::WantedService;

/// The second half is kept for SRV questions.
const MAX_WANTS: usize = 256;

#[derive(Default)]
pub(super) struct Wants {
    queue: Mutex<VecDeque<WantedService>>,
    added: Notify,
}

impl Wants {
    /// False if there is no room.
    pub fn add(&self, want: WantedService) -> bool {
        let mut queue = self.queue.lock();
        match want.urgent {
            _ if queue.contains(&want) => return true,
            true if queue.len() < MAX_WANTS => queue.push_front(want),
            false if queue.len() < MAX_WANTS / 2 => queue.push_back(want),
            _ => return false,
        }
        self.added.notify_one();
        true
    }

    pub async fn next(&self) -> WantedService {
        // A flood of them must leave the other tasks their turn.
        tokio::task::coop::consume_budget().await;
        loop {
            if let Some(want) = self.queue.lock().pop_front() {
                return want;
            }
            self.added.notified().await;
        }
    }
}
