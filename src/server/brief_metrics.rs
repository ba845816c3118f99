//! `/metrics?brief=true`: the dozen series that the alerts need, for a fleet of thousands of sidecars.
//!
//! A scrape's own relabelling could drop series, but could not sum them.

use std::collections::BTreeMap;

/// How the series begin that stay as they are. A counter stays at zero too, or else its first
/// increase would not show.
const KEPT: [&str; 13] = [
    "podnamed_answer_duration_seconds_bucket{le=\"0.5\"}",
    "podnamed_answer_duration_seconds_count",
    "podnamed_build_info",
    "podnamed_dropped_total",
    "podnamed_ignored_annotations",
    "podnamed_restarts_total",
    "podnamed_search_misses_total",
    "podnamed_services_let_go",
    "podnamed_subscriptions",
    "podnamed_unlisted_total",
    "podnamed_upstream_failures_total",
    "podnamed_upstream_requests_total",
    "podnamed_watch_up",
];
const ALL_IS_WELL: [&str; 2] = [
    "podnamed_ignored_annotations 0",
    "podnamed_services_let_go 0",
];
const QUERIES: &str = "podnamed_queries_total";

/// Shortens the full page. Queries keep only their label `rcode`.
pub fn of(page: &str) -> String {
    let is_kept =
        |line: &&str| KEPT.iter().any(|it| line.starts_with(it)) && !ALL_IS_WELL.contains(line);
    let mut brief = String::from_iter(page.lines().filter(is_kept).flat_map(|line| [line, "\n"]));
    let mut queries = BTreeMap::<&str, u64>::new();
    for (rcode, count) in page.lines().filter_map(rcode_and_count) {
        *queries.entry(rcode).or_default() += count;
    }
    for (rcode, count) in queries {
        brief += &format!("{QUERIES}{{rcode=\"{rcode}\"}} {count}\n");
    }
    brief
}

fn rcode_and_count(line: &str) -> Option<(&str, u64)> {
    let (labels, count) = line.strip_prefix(QUERIES)?.rsplit_once(' ')?;
    let (rcode, _) = labels.split_once("rcode=\"")?.1.split_once('"')?;
    Some((rcode, count.parse().ok()?))
}
