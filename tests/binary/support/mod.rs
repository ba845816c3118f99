mod api;
mod dns;
mod objects;
mod relay;
mod server;
mod upstream;

use std::time::{Duration, Instant};

pub use hickory_proto::op::{Message, ResponseCode};
pub use serde_json::{Value, json};

pub use self::{api::*, dns::*, objects::*, relay::*, server::*, upstream::*};

pub const OBJECTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/objects.yaml");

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

/// A folder that goes away with the test.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    /// Replaces the file at once, and returns its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        std::fs::write(self.path("next"), content).unwrap();
        std::fs::rename(self.path("next"), self.path(name)).unwrap();
        self.path(name)
    }
}
