//! Picks the names to suggest in a message.

/// The one of `names` that a typing error or a suffix most likely made into `wanted`.
pub(super) fn nearest<'a>(wanted: &str, names: &'a [String]) -> Option<&'a str> {
    let scored = names
        .iter()
        .map(|name| (strsim::jaro_winkler(wanted, name), name.as_str()));
    let typos = |name: &str| strsim::damerau_levenshtein(wanted, name);
    let close = scored.filter(|&(likeness, name)| {
        likeness > 0.8 || typos(name) <= wanted.len() / 3 || is_stem(name, wanted)
    });
    close
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// A pod's name begins with its workload's, which is often its Service's too.
pub(super) fn is_stem(stem: &str, name: &str) -> bool {
    name.strip_prefix(stem)
        .is_some_and(|rest| rest.starts_with('-'))
}

/// The first few of `items`, for a message.
pub(super) fn some_of<T: AsRef<str>>(items: &[T]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = items.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        hidden => format!("{} and {hidden} more", shown.join(", ")),
    }
}
