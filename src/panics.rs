//! A panic costs the query or the event that caused it, and never the process: after a restart
//! or two, the kubelet's back-off leaves the whole pod without DNS.

use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind};
use std::time::Duration;

use futures_util::FutureExt;
use prometheus::IntCounter;
use tracing::error;

/// Keeps a task that panics at once from spinning.
const RESTART_PAUSE: Duration = Duration::from_millis(100);

/// Logs and counts every panic from now on, on any thread.
pub(crate) fn report(panics: IntCounter) {
    std::panic::set_hook(Box::new(move |panic| record(panic, &panics)));
}

pub(crate) fn record(panic: &PanicHookInfo, panics: &IntCounter) {
    panics.inc();
    error!(
        thread = std::thread::current().name(),
        place = panic.location().map(ToString::to_string),
        why = panic.payload_as_str(),
        "podnamed panicked and lost one query or event; this is a bug, please report it"
    );
}

/// `None` if `work` panicked. What it shares with later work must stay usable at every step.
pub(crate) fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).ok()
}

/// Runs a long-lived task to its end, and starts it again whenever it panics.
pub(crate) async fn supervise<T>(mut task: impl AsyncFnMut() -> T) -> T {
    loop {
        match AssertUnwindSafe(task()).catch_unwind().await {
            Ok(outcome) => return outcome,
            Err(_) => tokio::time::sleep(RESTART_PAUSE).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_panics_is_started_again() {
        let mut starts = 0;
        let task = async || {
            starts += 1;
            assert!(starts == 3, "on purpose");
            starts
        };
        assert_eq!(supervise(task).await, 3);
    }
}
