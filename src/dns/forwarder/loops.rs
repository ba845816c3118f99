//! Proves a forwarding loop by a query that nobody else could ask.
//!
//! In a loop each try comes back as a client's query, and is passed on again for ever. But many
//! equal queries that wait may also mean a popular name that is slow.

use std::rc::Rc;
use std::time::{Duration, Instant};

use hickory_proto::rr::Name;
use tracing::error;

use super::upstream::Upstream;
use crate::dns::question::Question;
use crate::dns::throttle::Throttle;

/// So many equal queries, all passed on and none answered, raise the suspicion.
pub(super) const ECHOES: usize = 16;
const CHECK_EVERY: Duration = Duration::from_secs(5);
const PROOF_HOLDS_FOR: Duration = Duration::from_secs(10);

pub(super) struct LoopCheck {
    label: String,
    checks: Throttle,
}

impl LoopCheck {
    pub fn new(token: u64) -> Self {
        Self {
            label: format!("podnamed-loop-{token:016x}"),
            checks: Throttle::every(CHECK_EVERY),
        }
    }

    /// It asks below the suspect name, or as near as fits, since a forwarder may send back only one
    /// domain. `None` if there has just been a check.
    pub fn question(&mut self, now: Instant, suspect: &Question) -> Option<Rc<Question>> {
        self.checks.allows(now).then_some(())?;
        let mut parents = (0..=suspect.name.iter().len()).rev();
        let label = self.label.as_bytes();
        let name = parents.find_map(|it| suspect.name.trim_to(it).prepend_label(label).ok())?;
        Some(suspect.about(name, suspect.kind))
    }

    pub fn is_own(&self, name: &Name) -> bool {
        name.iter().next() == Some(self.label.as_bytes())
    }
}

/// A check for this name has come back from the upstream.
pub(super) fn came_back(now: Instant, upstream: &Upstream, name: &Name) {
    if upstream.loops_until.get() <= Some(now) {
        upstream.loops_until.set(Some(now + PROOF_HOLDS_FOR));
        error!(
            upstream = %upstream.address,
            name = name.base_name().to_ascii(),
            "forwarding loop: this upstream sends the query back to podnamed; point one of the two elsewhere"
        );
    }
}
