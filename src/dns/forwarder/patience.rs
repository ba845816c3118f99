//! How long podnamed waits for an upstream. It all follows from how long the client waits.

use std::time::Duration;

pub(super) struct Patience {
    /// Before the next upstream is asked. The rest of the time is for that one to answer in.
    pub for_one_upstream: Duration,
    /// RFC 8767 §5.
    pub before_an_expired_answer: Duration,
    /// An expired answer from a later upstream waits until that has been asked again.
    pub before_a_later_upstreams_expired_answer: Duration,
    /// If a shared try is lost, this time is missing at the end of the client's timeout.
    pub for_a_shared_try: Duration,
    /// After the last upstream was asked. glibc asks twice, and takes a late reply to either query.
    /// A client with its own resolver may wait longer than resolv.conf says.
    pub for_any_reply: Duration,
}

impl Patience {
    pub fn new(client_timeout: Duration) -> Self {
        let for_one_upstream = client_timeout / 5 * 4;
        Self {
            for_one_upstream,
            before_an_expired_answer: for_one_upstream.min(Duration::from_millis(1800)),
            before_a_later_upstreams_expired_answer: client_timeout / 10 * 9,
            for_a_shared_try: client_timeout / 50,
            for_any_reply: (2 * client_timeout).max(Duration::from_secs(10)),
        }
    }
}
