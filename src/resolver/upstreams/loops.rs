//! Proves a forwarding loop by sending a name that nobody else could ask.

use std::rc::Rc;
use std::time::{Duration, Instant};

use hickory_proto::rr::Name;
use tracing::error;

use crate::resolver::question::Question;
use crate::routes::Address;
use crate::throttle::Throttle;

const PREFIX: &str = "podnamed-loop-";

pub(super) struct LoopCheck {
    label: String,
    /// The query that the last probe was sent for.
    suspect: Option<Rc<Question>>,
    probes: Throttle,
    log_throttle: Throttle,
}

impl LoopCheck {
    pub fn new(token: u64) -> Self {
        Self {
            label: format!("{PREFIX}{token:016x}"),
            suspect: None,
            probes: Throttle::every(Duration::from_secs(1)),
            log_throttle: Throttle::for_logs(),
        }
    }

    /// The probe goes below the troubled name, since a forwarder may send back only one domain.
    pub fn probe(&mut self, now: Instant, question: &Rc<Question>) -> Option<Rc<Question>> {
        let name = question.name.prepend_label(self.label.as_bytes()).ok()?;
        self.probes.allows(now).then(|| {
            self.suspect = Some(question.clone());
            question.about(name, question.kind)
        })
    }

    pub fn is_probe(&self, name: &Name) -> bool {
        name.iter().next() == Some(self.label.as_bytes())
    }

    /// A probe has come back. Returns the query that it was sent for.
    pub fn proven(
        &mut self,
        now: Instant,
        upstream: &Address,
        probe: &Name,
    ) -> Option<Rc<Question>> {
        if self.log_throttle.allows(now) {
            error!(
                %upstream,
                name = probe.base_name().to_ascii(),
                "forwarding loop: this upstream sends the query back to podnamed; point one of the two elsewhere"
            );
        }
        self.suspect
            .take_if(|suspect| suspect.name == probe.base_name())
    }
}
