//! What the soak's threads share.

use std::sync::Mutex;
use std::time::Instant;

use anyhow::Result;

use super::truth::Truth;
use crate::cluster::Lab;
use crate::dns::Question;
use crate::dns::upstream::Upstream;
use crate::options::Options;
use crate::servers::Server;

pub struct Soak<'a> {
    pub lab: &'a Lab,
    pub server: Server,
    pub upstreams: [Upstream; 2],
    pub truth: Mutex<Truth>,
    /// Outside names in steady use, whose answers expire every second.
    pub familiar: Vec<Question>,
    /// Brought forward by the first failure.
    pub end: Mutex<Instant>,
    pub options: &'a Options,
}

/// What one thread did, and how often.
pub type Counts = Vec<(&'static str, usize)>;

impl Soak<'_> {
    pub fn goes_on(&self) -> bool {
        Instant::now() < *self.end.lock().expect("no thread has panicked")
    }

    pub fn stop_after<T>(&self, result: Result<T>) -> Result<T> {
        *self.end.lock().expect("no thread has panicked") = Instant::now();
        self.server.blame(result)
    }

    pub fn truth(&self) -> std::sync::MutexGuard<'_, Truth> {
        self.truth.lock().expect("no thread has panicked")
    }
}
