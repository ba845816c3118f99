//! How long clients wait, which bounds how long podnamed may.

use std::time::Duration;

/// glibc and Go give a try 5 s, and musl a whole look-up. What must reach them goes by then.
pub(super) const ONE_TRY: Duration = Duration::from_millis(4900);
/// With three nameservers, glibc gives the second only 3 s.
pub(super) const LATER_TRY: Duration = Duration::from_millis(2900);
/// glibc tries twice, and takes a late reply to either try.
pub(super) const ALL_TRIES: Duration = Duration::from_secs(10);
/// A client that was sent a truncated reply is back over TCP within this time.
pub(super) const TCP_FOLLOWS_WITHIN: Duration = Duration::from_millis(20);
/// When upstreams answer nothing at all, the client hears so after this long.
pub(super) const WITH_SILENT_UPSTREAMS: Duration = Duration::from_millis(3750);
