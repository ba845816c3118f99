//! The `console` blocks of the docs: commands after `$ `, each with all that it prints.
//!
//! A line `...` stands for any number of lines. Durations and the width of columns may differ.

use std::fs;
use std::path::Path;

pub struct Step {
    pub command: String,
    shown: Vec<String>,
}

/// All the blocks of a page, so that a block which is added to the page must be added to its test.
pub fn transcripts<const N: usize>(page: &str) -> [Vec<Step>; N] {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
    let blocks = text.split("```console\n").skip(1);
    let blocks = Vec::from_iter(blocks.map(|rest| steps(rest.split("```").next().unwrap())));
    let count = blocks.len();
    (blocks.try_into()).unwrap_or_else(|_| panic!("{page} has {count} console blocks, not {N}"))
}

pub fn steps(block: &str) -> Vec<Step> {
    let mut steps = Vec::new();
    for line in block.lines() {
        match line.strip_prefix("$ ") {
            Some(command) => steps.push(Step {
                command: command.into(),
                shown: Vec::new(),
            }),
            None => steps.last_mut().unwrap().shown.push(line.into()),
        }
    }
    for Step { command, shown } in &steps {
        let shows_something = shown.iter().any(|line| line != "...");
        assert!(shows_something, "the page shows no output of `{command}`");
    }
    steps
}

impl Step {
    /// Whether the page shows what was printed. `mask` blanks the parts of a word that vary between runs.
    pub fn compare(&self, printed: &str, mask: fn(&str) -> String) -> Result<(), String> {
        let steady = |line: &str| {
            let words = Vec::from_iter(line.split_whitespace());
            let is_duration = |at: usize| {
                words[at].parse::<f64>().is_ok() && matches!(words.get(at + 1), Some(&("ms" | "s")))
            };
            let steady = |at| match is_duration(at) {
                true => "TIME".into(),
                false => mask(words[at]),
            };
            Vec::from_iter((0..words.len()).map(steady)).join(" ")
        };
        let shown = Vec::from_iter(self.shown.iter().map(|line| steady(line)));
        if fits(&shown, &Vec::from_iter(printed.lines().map(steady))) {
            return Ok(());
        }
        let (command, shown) = (&self.command, self.shown.join("\n"));
        Err(format!(
            "`{command}` printed\n{printed}\nbut the page shows\n{shown}"
        ))
    }
}

fn fits(shown: &[String], printed: &[String]) -> bool {
    match shown {
        [] => printed.is_empty(),
        [gap, rest @ ..] if gap == "..." => {
            (0..=printed.len()).any(|skipped| fits(rest, &printed[skipped..]))
        }
        [line, rest @ ..] => printed.first() == Some(line) && fits(rest, &printed[1..]),
    }
}
