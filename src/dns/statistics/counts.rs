//! What is counted for one name or one client, and how `podnamed top` gets it.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use hickory_proto::op::ResponseCode;
use serde::{Deserialize, Serialize};

use super::Answered;
use super::trace::milliseconds;
use crate::dns::metrics::Source;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub names: Vec<Row>,
    pub clients: Vec<Row>,
    /// How many names were forgotten to make room. One that came back and went again counts twice.
    #[serde(default)]
    pub names_forgotten: u64,
    #[serde(default)]
    pub clients_forgotten: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    /// Set for a client, whose `name` may be that of its pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    pub questions: u64,
    pub failures: u64,
    pub search_misses: u64,
    pub slowest_ms: f64,
    pub total_ms: f64,
    /// How many queries each source answered. A name's search misses are left out.
    pub sources: BTreeMap<String, u64>,
    /// Set for a name in the sum of several pods.
    #[serde(skip_deserializing, skip_serializing_if = "Option::is_none")]
    pub asked_by: Option<Askers>,
}

#[derive(Debug, Default, Serialize)]
pub struct Askers {
    pub pods: usize,
    /// The few that failed or asked most.
    pub most: Vec<Asker>,
}

#[derive(Debug, Serialize)]
pub struct Asker {
    pub pod: String,
    pub questions: u64,
    pub failures: u64,
}

impl Row {
    /// Turns some failures into search misses, and returns how many.
    pub(super) fn excuse(&mut self, most: u64) -> u64 {
        let count = most.min(self.failures);
        self.failures -= count;
        self.search_misses += count;
        count
    }

    /// Whether this client is the server's own pod.
    pub fn is_loopback(&self) -> bool {
        matches!(&*self.name, "127.0.0.1" | "::1")
    }
}

#[derive(Default)]
pub struct Counts {
    by_source: [Cell<u64>; Source::ALL.len()],
    errors: Cell<u64>,
    /// NXDOMAIN, with no sign so far that the client went on to another search domain.
    pub nxdomains: Cell<u64>,
    pub has_records: Cell<bool>,
    pub search_misses: Cell<u64>,
    slowest: Cell<Duration>,
    total: Cell<Duration>,
}

impl Counts {
    pub fn add(&self, query: &Answered) {
        let Answered {
            source, code, took, ..
        } = *query;
        self.has_records.update(|it| it | query.has_records);
        let increment = |count: &Cell<u64>| count.update(|count| count + 1);
        increment(&self.by_source[source as usize]);
        match code {
            Some(ResponseCode::NoError) => {}
            Some(ResponseCode::NXDomain) => increment(&self.nxdomains),
            _ => increment(&self.errors),
        }
        if !took.is_zero() {
            self.slowest.update(|slowest| slowest.max(took));
            self.total.update(|total| total + took);
        }
    }

    /// Turns up to `most` NXDOMAIN replies into search misses, and returns how many that was.
    pub fn reclassify_as_search_misses(&self, most: u64) -> u64 {
        let count = self.nxdomains.get().min(most);
        self.nxdomains.update(|nxdomains| nxdomains - count);
        self.search_misses.update(|misses| misses + count);
        count
    }

    pub fn add_to(&self, row: &mut Row, with_sources: bool) {
        for (source, count) in Source::ALL.iter().zip(&self.by_source) {
            row.questions += count.get();
            if with_sources && count.get() > 0 {
                *row.sources.entry(source.as_str().into()).or_default() += count.get();
            }
        }
        row.failures += self.errors.get() + self.nxdomains.get();
        row.search_misses += self.search_misses.get();
        row.slowest_ms = row.slowest_ms.max(milliseconds(self.slowest.get()));
        row.total_ms += milliseconds(self.total.get());
    }
}
