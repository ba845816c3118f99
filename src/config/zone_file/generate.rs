//! BIND's `$GENERATE START-STOP[/STEP] RECORD`, which repeats a record with a number for each `$`.

use super::lexer::Word;

const FORM: &str = "write it like `$GENERATE 1-9 web-${0,2,d} A 10.0.0.$`";

/// The text of each record.
pub(super) fn records(
    words: &[Word],
) -> Result<impl Iterator<Item = Result<String, String>>, String> {
    let [range, head @ .., data] = words else {
        return Err(FORM.into());
    };
    let (span, step) = range.raw.split_once('/').unwrap_or((range.raw, "1"));
    let (start, stop) = span.split_once('-').ok_or(FORM)?;
    let (Ok(start), Ok(stop), Ok(step @ 1..)) = (start.parse::<u32>(), stop.parse(), step.parse())
    else {
        return Err(FORM.into());
    };
    if start > stop || head.is_empty() {
        return Err(FORM.into());
    }
    // Data of several words is given in quotes.
    let words = head.iter().map(|word| word.raw).chain([data.unquoted()]);
    let template = Vec::from_iter(words).join(" ");
    let record = move |number| fill(&template, number).ok_or_else(|| FORM.into());
    Ok((start..=stop).step_by(step).map(record))
}

fn fill(mut template: &str, number: u32) -> Option<String> {
    let mut text = String::new();
    while let Some((before, after)) = template.split_once('$') {
        text += before;
        template = if before.ends_with('\\') || after.starts_with('$') {
            text.push('$');
            after.strip_prefix('$').unwrap_or(after)
        } else if let Some(rest) = after.strip_prefix('{') {
            let (modifiers, rest) = rest.split_once('}')?;
            text += &format(number, modifiers)?;
            rest
        } else {
            text += &number.to_string();
            after
        };
    }
    Some(text + template)
}

/// `modifiers` is `OFFSET[,WIDTH[,BASE]]`.
fn format(number: u32, modifiers: &str) -> Option<String> {
    let mut modifiers = modifiers.splitn(3, ',');
    let number = number.checked_add_signed(modifiers.next()?.parse().ok()?)?;
    let width = modifiers.next().map_or(Ok(0), str::parse::<u8>).ok()?;
    let width = usize::from(width).min(63);
    match modifiers.next().unwrap_or("d") {
        "d" => Some(format!("{number:0width$}")),
        "o" => Some(format!("{number:0width$o}")),
        "x" => Some(format!("{number:0width$x}")),
        "X" => Some(format!("{number:0width$X}")),
        _ => None,
    }
}
