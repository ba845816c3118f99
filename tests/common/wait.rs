//! Waits for a condition on this machine, where a check costs next to nothing.

use std::time::{Duration, Instant};

/// Waits for `get` to return `wanted`, far longer than any healthy run needs.
#[track_caller]
pub fn eventually<T: PartialEq<U> + std::fmt::Debug, U: std::fmt::Debug>(
    wanted: U,
    mut get: impl FnMut() -> T,
) {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        let got = get();
        if got == wanted {
            return;
        }
        assert!(
            Instant::now() < deadline,
            "wanted {wanted:?}, still have {got:?}"
        );
        pause(20);
    }
}

pub fn pause(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}
