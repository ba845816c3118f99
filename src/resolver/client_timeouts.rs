//! How long clients wait for a reply, which limits how long podnamed may wait for an upstream.

use std::time::Duration;

/// glibc and Go wait 5 s for each try, and musl for the whole look-up. This is just under that.
pub(super) const TRY_TIMEOUT: Duration = Duration::from_millis(4900);
/// With three nameservers, glibc gives the second only 3 s.
pub(super) const LATER_TRY_TIMEOUT: Duration = Duration::from_millis(2900);
/// glibc tries twice, and takes a late reply to either try.
pub(super) const TOTAL_TIMEOUT: Duration = Duration::from_secs(10);
/// A client that was sent a truncated reply is back over TCP within this time.
pub(super) const TCP_FOLLOWS_WITHIN: Duration = Duration::from_millis(20);
/// When the upstreams answer nothing at all, the client gets SERVFAIL after this long.
pub(super) const SILENCE_TIMEOUT: Duration = Duration::from_millis(3750);
