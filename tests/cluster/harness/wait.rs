//! Waits for conditions, never for fixed times.

use std::fmt::Debug;
use std::thread;
use std::time::{Duration, Instant};

const TIMEOUT: Duration = Duration::from_secs(180);
const PAUSE: Duration = Duration::from_millis(700);

/// Tries until `check` succeeds. If it never does, the test fails with its last error.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    loop {
        match check() {
            Ok(value) => return value,
            Err(last) if start.elapsed() > TIMEOUT => {
                panic!("waited {TIMEOUT:?} in vain until {what}: {last}")
            }
            Err(_) => thread::sleep(PAUSE),
        }
    }
}

#[track_caller]
pub fn eventually_eq<T, E>(what: &str, expected: E, mut get: impl FnMut() -> Result<T, String>)
where
    T: PartialEq<E> + Debug,
    E: Debug,
{
    eventually(what, || {
        let got = get()?;
        ensure(got == expected, format!("got {got:?}, not {expected:?}"))
    });
}

/// An assertion for use in [`eventually`].
pub fn ensure(condition: bool, otherwise: impl Into<String>) -> Result<(), String> {
    if condition {
        Ok(())
    } else {
        Err(otherwise.into())
    }
}
