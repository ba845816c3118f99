//! What doctor has found, as text or JSON.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

use super::lookup::{Lookup, NOT_ASKED, Outcome};
use crate::config::input::printable;

/// How many records of an answer the text shows. JSON has them all.
const RECORDS_SHOWN: usize = 4;

#[derive(Default)]
pub struct Report {
    checks: Vec<Check>,
    pub(super) lookups: Vec<Lookup>,
}

#[derive(Serialize)]
struct Check {
    check: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
pub(super) struct Finding {
    pub status: Status,
    /// A stable word for scripts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cause: Option<&'static str>,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Status {
    Ok,
    /// Often as intended, and sometimes the reason for a surprise.
    Note,
    Warn,
    Fail,
}

/// `finding!(Ok, message)` or `finding!(Status, cause, message, fix)`. Both texts are format strings.
macro_rules! finding {
    (Ok, $message:literal) => {
        $crate::doctor::report::Finding {
            status: $crate::doctor::report::Status::Ok,
            cause: None,
            message: format!($message),
            fix: None,
        }
    };
    ($status:ident, $cause:literal, $message:literal, $fix:literal) => {
        $crate::doctor::report::Finding {
            status: $crate::doctor::report::Status::$status,
            cause: Some($cause),
            message: format!($message),
            fix: Some(format!($fix)),
        }
    };
}
pub(super) use finding;

impl Finding {
    pub fn with(self, status: Status) -> Self {
        Self { status, ..self }
    }

    pub fn warn_if(self, is_grave: bool) -> Self {
        if is_grave {
            self.with(Status::Warn)
        } else {
            self
        }
    }
}

impl Report {
    pub(super) fn add(&mut self, check: &'static str, findings: impl IntoIterator<Item = Finding>) {
        let checks = findings.into_iter().map(|finding| Check { check, finding });
        self.checks.extend(checks);
    }

    pub fn failures(&self) -> usize {
        let fails = |check: &&Check| check.finding.status == Status::Fail;
        self.checks.iter().filter(fails).count()
    }

    pub fn to_json(&self) -> Value {
        let outcome = |outcome: &Outcome| match outcome {
            Ok(reply) => {
                json!({"status": reply.status(), "records": reply.records, "milliseconds": reply.milliseconds})
            }
            Err(error) => json!({"status": "NO REPLY", "records": [], "error": error}),
        };
        let lookups = self.lookups.iter().map(|lookup| {
            json!({
                "name": lookup.name.to_ascii(),
                "type": lookup.kind.to_string(),
                "podnamed": outcome(&lookup.podnamed),
                "cluster_dns": outcome(&lookup.cluster_dns),
            })
        });
        json!({"ok": self.failures() == 0, "checks": self.checks, "lookups": lookups.collect::<Value>()})
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (about_name, others): (Vec<_>, Vec<_>) =
            self.checks.iter().partition(|check| check.check == "name");
        others.into_iter().try_for_each(|check| check.fmt(f))?;
        if !self.lookups.is_empty() {
            write_lookups(f, &self.lookups)?;
        }
        about_name.into_iter().try_for_each(|check| check.fmt(f))
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { check, finding } = self;
        let status = ["ok", "note", "warn", "fail"][finding.status as usize];
        let fix = Vec::from_iter(finding.fix.iter().flat_map(|fix| fix.lines()));
        f.write_str(&check_lines(status, check, &finding.message, &fix))
    }
}

/// One check as text. `status` is as the JSON has it.
pub fn check_lines(status: &str, check: &str, message: &str, fix: &[&str]) -> String {
    let status = if status == "fail" { "FAIL" } else { status };
    let (mut text, mut title) = (
        format!("{status:5} {check:12} {}\n", printable(message)),
        "fix:",
    );
    for line in fix {
        text += &detail_line(std::mem::take(&mut title), line);
    }
    text
}

/// A line below a check, with its text under the check's message.
pub fn detail_line(title: &str, text: &str) -> String {
    format!("{:5} {title:12} {}\n", "", printable(text))
}

fn write_lookups(f: &mut fmt::Formatter<'_>, lookups: &[Lookup]) -> fmt::Result {
    let cells = lookups.iter().flat_map(|lookup| column(&lookup.podnamed));
    let width = cells
        .map(|cell| cell.len())
        .fold("podnamed".len(), usize::max);
    writeln!(f, "\n{:8}{:width$}   cluster DNS", "", "podnamed")?;
    let mut previous = None;
    for lookup in lookups {
        if previous.replace(&lookup.name) != Some(&lookup.name) {
            writeln!(f, "{}", lookup.name.to_ascii())?;
        }
        let columns = [&lookup.podnamed, &lookup.cluster_dns].map(column);
        for row in 0..columns[0].len().max(columns[1].len()) {
            let kind = if row == 0 { lookup.kind.into() } else { "" };
            let [ours, theirs] = columns
                .each_ref()
                .map(|cells| cells.get(row).map_or("", String::as_str));
            let line = format!("  {kind:6}{ours:width$}   {theirs}");
            writeln!(f, "{}", printable(line.trim_end()))?;
        }
    }
    writeln!(f)
}

fn column(outcome: &Outcome) -> Vec<String> {
    match outcome {
        Err(why) if why == NOT_ASKED => vec![NOT_ASKED.into()],
        Err(_) => vec!["no reply".into()],
        Ok(reply) if reply.records.is_empty() => vec![reply.status()],
        Ok(reply) => {
            let hidden = reply.records.len().saturating_sub(RECORDS_SHOWN);
            let shown = reply.records.iter().take(RECORDS_SHOWN).cloned();
            shown
                .chain((hidden > 0).then(|| format!("and {hidden} more")))
                .collect()
        }
    }
}
