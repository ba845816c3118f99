//! Figures, as Markdown on standard output and as charts.

pub mod chart;

use std::fmt::Display;
use std::time::Duration;

/// Prints each row as it comes, so that a failure loses no earlier figure.
pub fn table(title: &str, columns: &[&str]) {
    println!("\n### {title}\n\n| {} |", columns.join(" | "));
    println!("| --- |{}", " ---: |".repeat(columns.len() - 1));
}

pub fn row(label: impl Display, cells: impl IntoIterator<Item = String>) {
    println!(
        "| {label} | {} |",
        cells.into_iter().collect::<Vec<_>>().join(" | ")
    );
}

/// In place of a figure for something that a server does not do.
pub const NOT_APPLICABLE: f64 = f64::NAN;

/// About three significant digits.
pub fn figure(value: f64) -> String {
    if value.is_nan() {
        return "n/a".into();
    }
    let decimals = match value.abs() {
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

pub fn micros(time: Duration) -> f64 {
    time.as_secs_f64() * 1e6
}

/// The smallest sample that `share` of all samples do not exceed.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = (share * sorted.len() as f64).ceil() as usize;
    sorted
        .get(rank.saturating_sub(1))
        .copied()
        .unwrap_or(f64::NAN)
}

pub fn median(samples: &[f64]) -> f64 {
    quantile(samples, 0.5)
}
