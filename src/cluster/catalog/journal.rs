//! What the catalog records only for a relay: the recent changes, and the zone of each node.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use crate::dns::zone::{Id, Slice};

/// Four times what Kubernetes supports. Nodes that are gone are forgotten when it is reached.
const MAX_NODES: usize = 20_000;

/// What has happened since the relay last looked.
#[derive(Default)]
pub struct RecentChanges {
    /// Each with whether the Service has come or gone.
    pub services: BTreeMap<Id, bool>,
    /// The namespaces in which the annotation `podnamed/share` has changed.
    pub reshared: BTreeSet<String>,
    /// A watch has gone up or down.
    pub sync_changed: bool,
}

#[derive(Default)]
pub struct Journal {
    pub recent: RecentChanges,
    zones: HashMap<Box<str>, Box<str>>,
}

impl Journal {
    pub fn note_zones(&mut self, slice: &Slice) {
        for (node, zone) in slice.rows().filter_map(|row| row.node.zip(row.zone)) {
            if self.zone_of(node) != Some(zone) {
                if self.zones.len() == MAX_NODES {
                    self.zones.clear();
                }
                self.zones.insert(node.into(), zone.into());
            }
        }
    }

    pub fn zone_of(&self, node: &str) -> Option<&str> {
        self.zones.get(node).map(|zone| &**zone)
    }
}
