//! The names that one slip of the finger would have made into another.

use futures_util::future::{join_all, ready};
use futures_util::{StreamExt, stream};
use tokio::time::timeout;

use super::server::TIMEOUT;
use crate::dns::zone::is_label;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyz0123456789-";
/// Each letter of a name adds 74 questions to cluster DNS.
const LONGEST_FOR_ANY_LETTER: usize = 24;
const GUESSES_AT_ONCE: usize = 8;

/// The likely corrections that exist, or else the first of the others that does.
pub(super) async fn correct(typed: &str, exists: impl AsyncFn(&str) -> bool) -> Vec<String> {
    let if_known = async |guess: String| exists(&guess).await.then_some(guess);
    let likely = join_all(likely_corrections(typed).into_iter().map(if_known)).await;
    let mut found = Vec::from_iter(likely.into_iter().flatten());
    if found.is_empty() {
        let guesses = stream::iter(other_corrections(typed)).map(if_known);
        let mut known = guesses.buffered(GUESSES_AT_ONCE).filter_map(ready);
        found.extend(timeout(TIMEOUT, known.next()).await.ok().flatten());
    }
    found
}

/// By an extra, swapped or undoubled letter. These are few.
fn likely_corrections(typed: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (at, letter) in typed.char_indices() {
        let (before, after) = (&typed[..at], &typed[at + letter.len_utf8()..]);
        names.push(format!("{before}{after}"));
        names.push(format!("{before}{letter}{letter}{after}"));
        let mut rest = after.chars();
        if let Some(next) = rest.next() {
            names.push(format!("{before}{next}{letter}{}", rest.as_str()));
        }
    }
    names.retain(|name| is_candidate(name, typed));
    names.sort_unstable();
    names.dedup();
    names
}

/// By a wrong or missing letter, with the letters before the digits.
fn other_corrections(typed: &str) -> impl Iterator<Item = String> {
    let is_feasible = typed.is_ascii() && typed.len() <= LONGEST_FOR_ANY_LETTER;
    let with_letter = move |letter: char| {
        (0..=typed.len()).flat_map(move |at| {
            let (before, after) = typed.split_at(at);
            let rests = [Some(after), after.get(1..)].into_iter().flatten();
            rests.map(move |rest| format!("{before}{letter}{rest}"))
        })
    };
    let letters = LETTERS.chars().filter(move |_| is_feasible);
    (letters.flat_map(with_letter)).filter(move |name| is_candidate(name, typed))
}

/// Older cluster DNS takes `any` for a wildcard.
fn is_candidate(name: &str, typed: &str) -> bool {
    name != typed && name != "any" && is_label(name)
}
