//! `doctor --pods`: each finding once, with the pods that have it.

use std::collections::HashMap;
use std::ffi::OsStr;

use clap::ArgMatches;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Pods;
use super::left_out::some_of;
use crate::cli::Error;
use crate::cli::output::{Output, print};
use crate::doctor::{check_lines, detail_line};

/// A real report has a few dozen items, and takes a few KiB unless a Service is large.
const MAX_ITEMS_OF_A_POD: usize = 100;
const MAX_BYTES: usize = 4 << 20;
const FIX_LINES_SHOWN: usize = 40;

#[derive(Deserialize)]
struct Report {
    ok: bool,
    checks: Vec<Value>,
    lookups: Vec<Value>,
}

/// Items that are alike, as the first pod by name has them.
#[derive(Default)]
struct Groups {
    by_likeness: HashMap<String, Group>,
    bytes: usize,
}

struct Group {
    /// In that pod's report.
    place: usize,
    item: Value,
    pods: Vec<String>,
}

pub fn run(pods: Pods, matches: &ArgMatches) -> Result<(), Error> {
    let mut words = vec!["doctor", "--output=json", "--"];
    words.extend(
        matches
            .get_raw("name")
            .into_iter()
            .flatten()
            .filter_map(OsStr::to_str),
    );
    let (mut checks, mut lookups) = (Groups::default(), Groups::default());
    let (mut asked, mut failing, mut cut) = (0, 0, Vec::new());
    let mut left_out = pods.ask(&words, |pod, mut report: Report| {
        asked += 1;
        failing += usize::from(!report.ok);
        for lookup in report.lookups.iter_mut().filter_map(Value::as_object_mut) {
            for reply in lookup.values_mut().filter_map(Value::as_object_mut) {
                reply.shift_remove("milliseconds");
            }
        }
        // A message may name the pod or its address, so the cause tells what is alike.
        let cause = |it: &Value| json!([it["check"], it["status"], it["cause"]]).to_string();
        let has_checks = checks.add(pod, report.checks, cause);
        if !(lookups.add(pod, report.lookups, Value::to_string) && has_checks) {
            cut.push(pod.to_owned());
        }
    });
    for pod in cut {
        left_out.fail(&pod, "there is no room for all of its report");
    }
    let (checks, lookups) = (checks.in_order(), lookups.in_order());
    print(|out| match matches.get_one("output") {
        Some(Output::Json) => {
            let list = |groups: &[Group]| Value::from_iter(groups.iter().map(Group::to_json));
            let is_ok = failing == 0 && left_out.outcome().is_ok();
            let report = json!({"ok": is_ok, "checks": list(&checks), "lookups": list(&lookups), "left_out": left_out});
            writeln!(out, "{report:#}")
        }
        _ => write!(out, "{}", to_text(&checks, &lookups, asked)),
    })?;
    left_out.tell();
    match failing {
        0 => left_out.outcome(),
        _ => Err(Error::Failure(format!(
            "a check failed in {failing} of the pods"
        ))),
    }
}

impl Groups {
    /// Whether there was room for all.
    fn add(&mut self, pod: &str, items: Vec<Value>, likeness: impl Fn(&Value) -> String) -> bool {
        let mut has_all = items.len() <= MAX_ITEMS_OF_A_POD;
        let mut seen = HashMap::new();
        for (place, item) in items.into_iter().take(MAX_ITEMS_OF_A_POD).enumerate() {
            let likeness = likeness(&item);
            // One pod may have two findings of one cause.
            let repeat: &mut usize = seen.entry(likeness.clone()).or_default();
            *repeat += 1;
            let (key, mut pods) = (format!("{likeness}{repeat}"), vec![pod.to_owned()]);
            let size = |item: &Value| item.to_string().len();
            let known = self.by_likeness.get_mut(&key);
            let freed = known.as_ref().map_or(0, |group| size(&group.item));
            let bytes = self.bytes - freed + size(&item);
            match known {
                Some(group) if *group.pods[0] < *pod || bytes > MAX_BYTES => {
                    group.pods.append(&mut pods)
                }
                None if bytes > MAX_BYTES => has_all = false,
                known => {
                    pods.extend(known.into_iter().flat_map(|group| group.pods.drain(..)));
                    self.by_likeness.insert(key, Group { place, item, pods });
                    self.bytes = bytes;
                }
            }
        }
        has_all
    }

    fn in_order(self) -> Vec<Group> {
        let mut groups = Vec::from_iter(self.by_likeness);
        groups.sort_unstable_by(|(a, one), (b, other)| (one.place, a).cmp(&(other.place, b)));
        groups
            .iter_mut()
            .for_each(|(_, group)| group.pods[1..].sort_unstable());
        groups.into_iter().map(|(_, group)| group).collect()
    }
}

impl Group {
    fn to_json(&self) -> Value {
        let mut item = self.item.as_object().cloned().unwrap_or_default();
        if let Some(fix) = item.get_mut("fix") {
            *fix = strings(fix).join("\n").into();
        }
        item.insert("pods".into(), self.pods.clone().into());
        item.into()
    }

    /// Nothing is said of what holds in every pod.
    fn pods_line(&self, asked: usize) -> String {
        match self.pods.len() {
            count if count == asked => String::new(),
            count => detail_line(
                "pods:",
                &format!("{count} of {asked}: {}", some_of(&self.pods)),
            ),
        }
    }
}

fn to_text(checks: &[Group], lookups: &[Group], asked: usize) -> String {
    let mut text = String::new();
    for group @ Group { item, .. } in checks {
        let [status, check, message] = ["status", "check", "message"].map(|it| word(&item[it]));
        let mut fix = strings(&item["fix"]);
        fix.truncate(FIX_LINES_SHOWN);
        text += &check_lines(status, check, message, &fix);
        text += &group.pods_line(asked);
    }
    for group @ Group { item, .. } in lookups {
        text += &format!("\n{} {}\n", word(&item["name"]), word(&item["type"]));
        text += &detail_line("podnamed:", &answer(&item["podnamed"]));
        text += &detail_line("cluster DNS:", &answer(&item["cluster_dns"]));
        text += &group.pods_line(asked);
    }
    text + &format!("\nPods that replied: {asked}\n")
}

fn answer(reply: &Value) -> String {
    match &strings(&reply["records"])[..] {
        [] => word(&reply["status"]).into(),
        records => some_of(records).to_string(),
    }
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn strings(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().map(word).collect()
}
