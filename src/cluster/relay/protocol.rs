//! The lines that a relay and a sidecar send each other.
//!
//! They are upgraded apart, so each side skips the fields and the types that it does not know.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::from_str;
use serde_json::value::RawValue;

use crate::cluster::api::framing::Garbled;
use crate::cluster::catalog::scope_state::Versions;
use crate::cluster::file::export::Object;
use crate::config::layers::{self, Layers};
use crate::dns::zone::{Id, Presence};

pub const PATH: &str = "/v1/watch";
/// A token for this audience is of no use at the API server, so a relay may be shown it.
pub const AUDIENCE: &str = "podnamed";
/// A quiet connection gets a heartbeat this often.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(10);
/// The longest line that a sidecar may send.
pub const MAX_REQUEST_BYTES: usize = 8 << 10;

/// Stands for an object's content: FNV-1a of its JSON. Should two releases write an object
/// differently, it is only sent again.
pub type Digest = u64;

/// A line from a sidecar.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "UPPERCASE")]
pub enum Request {
    Subscribe(Subscribe),
    Unsubscribe {
        service: Id,
    },
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Subscribe {
    pub service: Id,
    /// Comes back on each line of the reply. With the same number again, only `endpoints` counts.
    #[serde(default)]
    pub subscription: u64,
    /// A headless Service's slices are sent in any case.
    #[serde(default)]
    pub endpoints: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub has: Option<AlreadyKnown>,
}

/// What a sidecar has of a Service from an earlier connection.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AlreadyKnown {
    pub service: Option<Digest>,
    pub slices: BTreeMap<Box<str>, Digest>,
    pub versions: Versions,
    /// How long ago it was told these versions.
    pub age_milliseconds: u32,
}

/// A line from a relay: a watch event, and the subscription that it belongs to.
#[derive(Serialize, Deserialize)]
pub struct Line<T> {
    pub r#type: Change,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service: Option<Id>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription: Option<u64>,
    pub object: T,
}

pub type Received<'a> = Line<&'a RawValue>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Change {
    Added,
    Modified,
    Deleted,
    Bookmark,
    #[serde(other)]
    Unknown,
}

/// The object of a bookmark.
#[derive(Debug, Serialize)]
#[serde(tag = "kind")]
pub enum Bookmark {
    /// Ends a Service's changes, which take effect together.
    Subscription(Report),
    /// The relay has not loaded the Services yet, or is behind the sidecar. More follows when that
    /// changes.
    Pending,
    /// Comes at the start, and whenever the connection has been quiet.
    Relay(Heartbeat),
    /// The layers of the sidecar's settings that the relay knows just now.
    Settings(Layers),
}

#[derive(Deserialize)]
pub struct Kind<'a> {
    pub kind: &'a str,
}

impl Bookmark {
    /// `None` for a kind of a later release. serde would keep every field until it has found the kind.
    pub fn read(json: &str) -> Result<Option<Self>, Garbled> {
        Ok(Some(match from_str::<Kind>(json)?.kind {
            "Subscription" => Self::Subscription(from_str(json)?),
            "Pending" => Self::Pending,
            "Relay" => Self::Relay(from_str(json)?),
            "Settings" if json.len() <= 3 * layers::MAX_BYTES => Self::Settings(from_str(json)?),
            "Settings" => return Err(Garbled("the settings are too large".into())),
            _ => return Ok(None),
        }))
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub presence: Presence,
    /// Whether the EndpointSlices of a Service with a cluster IP are sent.
    pub endpoints: bool,
    #[serde(default)]
    pub versions: Versions,
    /// How long the relay's own watch has been down, if it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stale_milliseconds: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Whether any of the relay's watches is up.
    pub watching: bool,
    /// That of the sidecar's node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<Box<str>>,
}

pub fn write_line(out: &mut Vec<u8>, line: &impl Serialize) {
    // Nothing here can fail to be JSON, and a vector takes all that it is given.
    _ = serde_json::to_writer(&mut *out, line);
    out.push(b'\n');
}

/// Up to 49 days, which is as good as for ever.
pub fn milliseconds(duration: Duration) -> u32 {
    duration.as_millis().try_into().unwrap_or(u32::MAX)
}

pub fn digest(object: &Object) -> Digest {
    let mut hash = Fnv1a(0xcbf2_9ce4_8422_2325);
    _ = serde_json::to_writer(&mut hash, object);
    hash.0
}

struct Fnv1a(u64);

impl io::Write for Fnv1a {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for &byte in bytes {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
