//! Messages about what users and other programs bring.

/// What is wrong with a file, and the fix. The caller names the file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

impl Error {
    /// A line may be as long as its file, and `why` may quote it, so both are cut short.
    pub fn in_line(number: usize, line: &str, why: &str) -> Self {
        let words = line
            .split_ascii_whitespace()
            .flat_map(|word| word.chars().chain([' ']));
        let start = String::from_iter(words.take(80));
        let why = printable(&abridge(why));
        Self(format!(
            "line {number}, {:?}: {why}",
            start.trim_end_matches(' ')
        ))
    }
}

/// A message may quote a value of any length, and its fix comes last, so the middle is left out.
pub fn abridge(message: &str) -> String {
    const START: usize = 200;
    const END: usize = 400;
    if message.len() <= START + END {
        return message.into();
    }
    let start = &message[..message.floor_char_boundary(START)];
    let end = &message[message.ceil_char_boundary(message.len() - END)..];
    format!("{start}...{end}")
}

/// One line that cannot drive a terminal.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let line = text.replace(['\n', '\t'], " ");
    line.replace(|c: char| c.is_control() || reorders(c), "\u{fffd}")
}
