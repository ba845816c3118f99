//! Reads what `/metrics` serves.

/// The sum of the series that begin with `prefix`, if there is any.
pub fn sum_of_series(text: &str, prefix: &str) -> Option<f64> {
    text.lines()
        .filter(|line| line.starts_with(prefix))
        .map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap())
        .reduce(|sum, value| sum + value)
}
