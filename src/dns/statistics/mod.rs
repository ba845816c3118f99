//! Counts queries by name and by client, in bounded memory, and tells search misses from failures.
//!
//! An NXDOMAIN is a search miss if the same name is also asked with a later search domain, or
//! with none. The first time, that shows only when the next query comes.

pub mod counts;
pub mod trace;

use std::collections::{BTreeMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use hickory_proto::op::ResponseCode;
use prometheus::IntCounter;
use quick_cache::{UnitWeighter, Weighter, unsync};

use self::counts::{Counts, Row, Summary};
use self::trace::QueryTrace;
use crate::dns::metrics::Source;
use crate::dns::question::PING;
use crate::dns::rules::search_path::SearchPath;
use crate::dns::wire::read_name;

/// Enough for about 1,200 names. Those that were asked only once are evicted first.
const NAME_BYTES: u64 = 288 << 10;
const CLIENTS: u64 = 1024;
const MAX_UNCLASSIFIED: usize = 32;
/// A stub resolver tries the next search domain as soon as it has the replies for both address
/// families. A trace is delayed for at most this long.
const NEXT_STEP_WITHIN: Duration = Duration::from_millis(250);
/// A slow client's search misses are still counted as such within this time, though their traces
/// have been shown.
const COUNTED_WITHIN: Duration = Duration::from_secs(10);

/// The source port of the queries that doctor makes through the control socket. No socket has it.
pub const DOCTOR_PORT: u16 = 0;

/// One answered query.
pub struct Answered<'a> {
    /// In lower case, as on the wire.
    pub name: &'a [u8],
    pub client: SocketAddr,
    pub source: Source,
    /// `None` if it got no reply.
    pub code: Option<ResponseCode>,
    pub has_records: bool,
    pub took: Duration,
}

/// An NXDOMAIN that may yet turn out to be a search miss.
struct UnclassifiedNxdomain {
    name: Box<[u8]>,
    client: IpAddr,
    until: Instant,
    trace: Option<QueryTrace>,
}

pub struct Statistics {
    names: unsync::Cache<Box<[u8]>, Counts, Bytes, RandomState>,
    clients: unsync::Cache<IpAddr, Counts, UnitWeighter, RandomState>,
    /// With the forgotten ones.
    names_seen: u64,
    clients_seen: u64,
    unclassified: VecDeque<UnclassifiedNxdomain>,
    /// The traces that are ready to be shown.
    pub traces: VecDeque<QueryTrace>,
    search: SearchPath,
    search_misses: IntCounter,
}

struct Bytes;

impl Weighter<Box<[u8]>, Counts> for Bytes {
    fn weight(&self, name: &Box<[u8]>, _: &Counts) -> u64 {
        (name.len() + size_of::<Counts>() + 80) as u64
    }
}

impl Statistics {
    pub fn new(search: SearchPath, search_misses: IntCounter) -> Self {
        Self {
            names: unsync::Cache::with(NAME_BYTES, Bytes, Default::default(), Default::default()),
            clients: unsync::Cache::with(
                CLIENTS,
                UnitWeighter,
                Default::default(),
                Default::default(),
            ),
            names_seen: 0,
            clients_seen: 0,
            unclassified: VecDeque::new(),
            traces: VecDeque::new(),
            search,
            search_misses,
        }
    }

    /// Leaves out doctor's queries, which say nothing about the application.
    pub fn count(&mut self, now: Instant, query: &Answered, trace: Option<QueryTrace>) {
        if query.client.port() == DOCTOR_PORT || query.name == PING {
            return self.traces.extend(trace);
        }
        let add = |counts: &Counts| counts.add(query);
        let first = || {
            let counts = Counts::default();
            add(&counts);
            counts
        };
        if self.clients.get(&query.client.ip()).map(add).is_none() {
            self.clients.insert(query.client.ip(), first());
            self.clients_seen += 1;
        }
        if self.names.get(query.name).map(add).is_none() {
            self.reclassify_earlier(query.name);
            self.names.insert(query.name.into(), first());
            self.names_seen += 1;
        }
        match query.code {
            Some(ResponseCode::NXDomain) => self.classify_nxdomain(now, query, trace),
            _ => self.traces.extend(trace),
        }
    }

    /// When the oldest delayed trace must be shown.
    pub fn next_timer(&self) -> Option<Instant> {
        Some(
            self.unclassified
                .iter()
                .find(|it| it.trace.is_some())?
                .until,
        )
    }

    pub fn handle_timer(&mut self, now: Instant) {
        let overdue = self
            .unclassified
            .iter_mut()
            .take_while(|it| it.until <= now);
        (self.traces).extend(overdue.filter_map(|it| it.trace.take()));
        (self.unclassified).retain(|it| now < it.until + COUNTED_WITHIN);
    }

    /// Search misses count under the name that has records, or else the last that was tried.
    pub fn summary(&self, name_of: impl Fn(IpAddr) -> Option<String>) -> Summary {
        let (mut names, passed) = (BTreeMap::<Vec<u8>, Row>::new(), self.passed_names());
        let mut excused = 0;
        for (name, counts) in self.names.iter() {
            let next = |name: &Vec<u8>| {
                let counts = self
                    .names
                    .peek(&**name)
                    .filter(|it| !it.has_records.get())?;
                let later = || {
                    self.next_step(name)
                        .filter(|_| counts.search_misses.get() > 0)
                };
                passed.get(name).map(|(it, _)| it.to_vec()).or_else(later)
            };
            let steps = std::iter::successors(Some(name.to_vec()), next).take(16);
            let end = steps.last().unwrap_or_default();
            let is_the_end = *end == **name;
            let row = names.entry(end).or_default();
            counts.add_to(row, is_the_end);
            // Only a search that also missed the name with the records has failed.
            if let Some((_, found)) = passed.get(&**name) {
                let misses = found.search_misses.get() + found.nxdomains.get();
                excused += row.excuse(counts.nxdomains.get().saturating_sub(misses));
            }
        }
        let named = |(name, row): (Vec<u8>, Row)| {
            let name = read_name(&name).unwrap_or_default().to_ascii();
            let short = name.strip_suffix('.').filter(|it| !it.is_empty());
            Row {
                name: short.unwrap_or(&name).into(),
                ..row
            }
        };
        let client = |(&address, counts): (&IpAddr, &Counts)| {
            let name = name_of(address).unwrap_or_else(|| address.to_string());
            let mut row = Row {
                name,
                address: Some(address.to_string()),
                ..Row::default()
            };
            counts.add_to(&mut row, true);
            row.excuse(if self.clients_seen == 1 { excused } else { 0 });
            row
        };
        Summary {
            names: names.into_iter().map(named).collect(),
            clients: self.clients.iter().map(client).collect(),
            names_forgotten: self.names_seen - self.names.len() as u64,
            clients_forgotten: self.clients_seen - self.clients.len() as u64,
        }
    }

    /// The later steps of each name that has records, with that name. A search for another type goes
    /// on past it, as `getent hosts` does for an IPv6 address.
    fn passed_names(&self) -> HashMap<Vec<u8>, (&[u8], &Counts)> {
        let mut passed = HashMap::default();
        for (name, counts) in self.names.iter().filter(|(_, it)| it.has_records.get()) {
            let is_missing = |it: &Vec<u8>| {
                self.names
                    .peek(&**it)
                    .is_some_and(|it| !it.has_records.get())
            };
            let later = self.search.own_later_steps(name).filter(is_missing);
            passed.extend(later.map(|it| (it, (&**name, counts))));
        }
        passed
    }

    fn classify_nxdomain(&mut self, now: Instant, query: &Answered, trace: Option<QueryTrace>) {
        let is_known = self
            .names
            .peek(query.name)
            .is_some_and(|it| it.search_misses.get() > 0);
        if is_known || self.next_step(query.name).is_some() {
            return self.count_search_miss(query.name, query.client.ip(), trace);
        }
        if self.search.readings(query.name).next().is_none() {
            return self.traces.extend(trace);
        }
        if self.unclassified.len() == MAX_UNCLASSIFIED {
            self.traces
                .extend(self.unclassified.pop_front().and_then(|it| it.trace));
        }
        let (name, client, until) = (query.name.into(), query.client.ip(), now + NEXT_STEP_WITHIN);
        self.unclassified.push_back(UnclassifiedNxdomain {
            name,
            client,
            until,
            trace,
        });
    }

    /// A name has been asked for the first time. Earlier NXDOMAIN replies that led to it were
    /// search misses.
    fn reclassify_earlier(&mut self, later: &[u8]) {
        while let Some(index) = self
            .unclassified
            .iter()
            .position(|it| self.search.leads_to(&it.name, later))
            && let Some(miss) = self.unclassified.remove(index)
        {
            self.count_search_miss(&miss.name, miss.client, miss.trace);
        }
    }

    fn count_search_miss(&mut self, name: &[u8], client: IpAddr, trace: Option<QueryTrace>) {
        let reclassified = self
            .names
            .peek(name)
            .map_or(1, |counts| counts.reclassify_as_search_misses(u64::MAX));
        self.search_misses.inc_by(reclassified);
        self.clients
            .peek(&client)
            .map(|counts| counts.reclassify_as_search_misses(1));
        self.traces.extend(trace.map(|it| QueryTrace {
            is_search_miss: true,
            ..it
        }));
    }

    fn next_step(&self, name: &[u8]) -> Option<Vec<u8>> {
        self.search
            .later_steps(name)
            .find(|later| self.names.contains_key(&**later))
    }
}

#[cfg(test)]
mod tests {
    use hickory_proto::rr::Name;

    use super::*;

    /// Whether an NXDOMAIN under a search domain is shown as a search miss, if the bare name is
    /// asked after this pause.
    fn is_shown_as_search_miss(pause: Duration) -> bool {
        let search = SearchPath::new(&Name::from_ascii("local.").unwrap(), &[]);
        let mut statistics = Statistics::new(search, IntCounter::new("misses", "misses").unwrap());
        let (start, client) = (Instant::now(), SocketAddr::from(([127, 0, 0, 1], 1)));
        let (source, took) = (Source::Upstream, Duration::ZERO);
        let answered = |name, code| Answered {
            name,
            client,
            source,
            code,
            has_records: false,
            took,
        };
        let code = Some(ResponseCode::NXDomain);
        let trace = QueryTrace {
            client,
            question: None,
            reply: None,
            code,
            source,
            took,
            is_search_miss: false,
        };

        statistics.count(start, &answered(b"\x03api\x05local\0", code), Some(trace));
        assert!(statistics.traces.is_empty());
        statistics.handle_timer(start + pause);
        statistics.count(
            start + pause,
            &answered(b"\x03api\0", Some(ResponseCode::NoError)),
            None,
        );
        assert_eq!(
            (statistics.traces.len(), statistics.search_misses.get()),
            (1, 1)
        );
        statistics.traces[0].is_search_miss
    }

    #[test]
    fn a_first_nxdomain_is_traced_once_the_next_search_step_comes_or_is_overdue() {
        assert!(is_shown_as_search_miss(NEXT_STEP_WITHIN / 2));
        assert!(!is_shown_as_search_miss(NEXT_STEP_WITHIN));
    }
}
