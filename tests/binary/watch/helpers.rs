//! What the tests of the watch share.

use crate::support::*;

pub fn upstream() -> Upstream {
    Upstream::giving("192.0.2.1")
}

pub fn lists(api: &Api) -> usize {
    api.requests()
        .iter()
        .filter(|request| !request.is_watch() && request.kind() == "Service")
        .count()
}

/// The old answer holds, whole, up to the moment of the new one.
#[track_caller]
pub fn assert_goes_from(server: &Server, old: &str, new: &str) {
    eventually(new, || {
        let answer = server.ask("web.shop~ A");
        assert!(answer == old || answer == new, "{answer}");
        answer
    });
}
