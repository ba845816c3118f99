//! The cluster's records, made on demand from cut-down Services and EndpointSlices. No I/O happens
//! here.

mod contents;
mod coverage;
mod dependencies;
mod grammar;
mod labels;
mod listing;
mod lookup;
mod objects;
mod reason;
mod reconcile;
mod records;
mod sample;
mod scope;
mod service;
mod settings;
mod shared;
mod slice;
mod subscriptions;
mod topology;

pub use contents::{Change, Zone};
pub use coverage::{Coverage, Presence, WantedService};
pub use dependencies::Dependencies;
pub use grammar::{Below, FORMS_BESIDE_POD, labels_below};
pub use labels::is_label;
pub use objects::{EndpointNames, Id, Kind, ServicePattern, Share, Spec};
pub use reason::{Flaw, Reading, Reason, Standing};
pub use sample::{Sample, is_stem};
pub use scope::{Scope, SyncState};
pub use service::{Objects, Service};
pub use settings::{Location, Prefer, ZoneSettings};
pub use shared::SharedZone;
pub use slice::{Port, Ports, Row, Slice, SliceBuilder};
