//! `top --pods`: the sum of the pods' tables.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{LeftOut, Pods};
use crate::dns::metrics::Source;
use crate::dns::statistics::counts::{Asker, Row, Summary};

/// For each table. A server has room for about 1,300 names.
const MAX_ROWS: usize = 100_000;
const MAX_ROWS_OF_A_POD: usize = 4096;
const ASKERS_KEPT: usize = 3;

#[derive(Default)]
struct Table {
    rows: HashMap<String, Row>,
    forgotten: u64,
}

pub fn sum(pods: Pods) -> (Summary, LeftOut) {
    let (mut names, mut clients) = (Table::default(), Table::default());
    let words = ["top", "--output=json"];
    let left_out = pods.ask(&words, |pod, mut summary: Summary| {
        for own in (summary.clients.iter_mut()).filter(|row| row.is_loopback()) {
            (own.name, own.address) = (pod.into(), None);
        }
        names.add(Some(pod), summary.names, summary.names_forgotten);
        clients.add(None, summary.clients, summary.clients_forgotten);
    });
    let summary = Summary {
        names: names.rows.into_values().collect(),
        clients: clients.rows.into_values().collect(),
        names_forgotten: names.forgotten,
        clients_forgotten: clients.forgotten,
    };
    (summary, left_out)
}

/// The pod that failed or asked most, and how many others asked.
pub fn askers(row: &Row) -> String {
    match row.asked_by.as_ref().map(|it| (&it.most[..], it.pods - 1)) {
        Some(([first, ..], 0)) => first.pod.clone(),
        Some(([first, ..], more)) => format!("{} and {more} more", first.pod),
        _ => String::new(),
    }
}

impl Table {
    fn add(&mut self, asker: Option<&str>, rows: Vec<Row>, forgotten: u64) {
        increase(&mut self.forgotten, forgotten);
        for (index, row) in rows.into_iter().enumerate() {
            let has_room = self.rows.len() < MAX_ROWS || self.rows.contains_key(&row.name);
            if !has_room || index >= MAX_ROWS_OF_A_POD {
                increase(&mut self.forgotten, 1);
                continue;
            }
            let sum = self.rows.entry(row.name.clone()).or_default();
            if let Some(pod) = asker {
                note_asker(sum, pod, &row);
            }
            add_row(sum, row);
        }
    }
}

fn add_row(sum: &mut Row, row: Row) {
    increase(&mut sum.questions, row.questions);
    increase(&mut sum.failures, row.failures);
    increase(&mut sum.search_misses, row.search_misses);
    // The table gives this column five digits, and a float may have three hundred.
    sum.slowest_ms = sum.slowest_ms.max(row.slowest_ms.min(u32::MAX.into()));
    sum.total_ms += row.total_ms;
    for source in Source::ALL.map(Source::as_str) {
        if let Some(&count) = row.sources.get(source) {
            increase(sum.sources.entry(source.into()).or_default(), count);
        }
    }
    (sum.name, sum.address) = (row.name, row.address);
}

/// Keeps the pods that failed most, and then those that asked most.
fn note_asker(sum: &mut Row, pod: &str, row: &Row) {
    let askers = sum.asked_by.get_or_insert_default();
    askers.pods += 1;
    askers.most.push(Asker {
        pod: pod.into(),
        questions: row.questions,
        failures: row.failures,
    });
    let rank = |it: &Asker| Reverse((it.failures, it.questions));
    (askers.most).sort_unstable_by(|a, b| (rank(a), &a.pod).cmp(&(rank(b), &b.pod)));
    askers.most.truncate(ASKERS_KEPT);
}

fn increase(count: &mut u64, by: u64) {
    *count = count.saturating_add(by);
}
