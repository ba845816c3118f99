//! `podnamed status`: which pods have the sidecar, and why the others do not.

mod reasons;

use std::collections::BTreeMap;
use std::io::{self, Write};

use clap::{Arg, ArgAction, ArgMatches, Command};
use serde_json::{Value, json};

use self::reasons::Webhook;
use super::Error;
use super::output::{Output, print};
use super::pods::{Kubectl, Pod, kubectl_flags, untrusted};

/// The names of pods, by something that they share.
type Groups = BTreeMap<String, Vec<String>>;

#[derive(Default)]
struct Workload {
    /// By the sidecar's image.
    with_sidecar: Groups,
    /// Those among them in which it does not run, by the reason.
    stopped: Groups,
    without_sidecar: Groups,
}

pub(super) fn command() -> Command {
    let all = Arg::new("all-namespaces")
        .long("all-namespaces")
        .short('A')
        .action(ArgAction::SetTrue)
        .conflicts_with("namespace")
        .help("Show every namespace");
    let output = Output::flag().help("How to print the workloads");
    Command::new("status")
        .about(
            "Show which pods have the sidecar, why others do not, and what the label would change",
        )
        .args(kubectl_flags())
        .args([all, output])
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let (kubectl, all) = (Kubectl::new(matches), matches.get_flag("all-namespaces"));
    let mut workloads = BTreeMap::<(String, String), Workload>::new();
    let mut webhook = None;
    let add = |object| {
        let pod = Pod(object);
        if pod.has_ended() {
            return;
        }
        let (kind, name) = pod.workload();
        let key = (
            pod.namespace().into(),
            untrusted::text(&format!("{kind}/{name}")),
        );
        let workload = workloads.entry(key).or_default();
        let join = |groups: &mut Groups, shared: &str| {
            (groups.entry(untrusted::text(shared)).or_default()).push(pod.name().into())
        };
        if let Some(image) = pod.sidecar_image() {
            join(&mut workload.with_sidecar, image);
            (pod.why_stopped().iter()).for_each(|why| join(&mut workload.stopped, why));
        } else {
            let only = (!all).then(|| pod.namespace());
            let webhook = webhook.get_or_insert_with(|| Webhook::read(&kubectl, only));
            join(&mut workload.without_sidecar, &webhook.why_without(&pod));
        }
    };
    let words = ["pods", &format!("--all-namespaces={all}")];
    kubectl.get(&words, add).map_err(Error::Failure)?;
    let mut notes = webhook.map(|it| it.notes).unwrap_or_default();
    notes.extend(workloads.is_empty().then(|| "There are no pods.".into()));
    print(|out| match matches.get_one("output") {
        Some(Output::Json) => {
            let workloads = Value::from_iter(workloads.iter().map(to_json));
            writeln!(out, "{:#}", json!({"workloads": workloads, "notes": notes}))
        }
        _ => table(&workloads, all, out),
    })?;
    for note in notes {
        _ = writeln!(io::stderr(), "{note}");
    }
    Ok(())
}

/// An image's tag, or else the start of its digest.
fn version(image: &str) -> &str {
    let (name, digest) = image.split_once('@').unwrap_or((image, "latest"));
    let tag = name.rsplit_once(':').filter(|(_, tag)| !tag.contains('/'));
    tag.map_or(digest.get(..19).unwrap_or(digest), |(_, tag)| tag)
}

fn to_json(((namespace, name), workload): (&(String, String), &Workload)) -> Value {
    let with = (workload.with_sidecar.iter())
        .map(|(image, pods)| json!({"version": version(image), "image": image, "pods": pods}));
    let reasons = |groups: &Groups| {
        Value::from_iter(
            (groups.iter()).map(|(reason, pods)| json!({"reason": reason, "pods": pods})),
        )
    };
    json!({
        "namespace": namespace,
        "workload": name,
        "with_sidecar": Value::from_iter(with),
        "stopped": reasons(&workload.stopped),
        "without_sidecar": reasons(&workload.without_sidecar),
    })
}

fn table(
    workloads: &BTreeMap<(String, String), Workload>,
    with_namespace: bool,
    out: &mut dyn Write,
) -> io::Result<()> {
    let count = |groups: &Groups| groups.values().map(Vec::len).sum::<usize>();
    let mut rows =
        vec![["NAMESPACE", "WORKLOAD", "SIDECARS", "VERSION", "NOTES"].map(String::from)];
    for ((namespace, name), workload) in workloads {
        let with = count(&workload.with_sidecar);
        let all = with + count(&workload.without_sidecar);
        let counted = |text: &str, pods: &[String]| match pods.len() {
            some if some < all => format!("{text} ({some} of {all})"),
            _ => text.into(),
        };
        let mut versions = (workload.with_sidecar.iter()).map(|(image, pods)| match pods.len() {
            some if some < with => counted(version(image), pods),
            _ => version(image).into(),
        });
        let notes = workload.stopped.iter().chain(&workload.without_sidecar);
        let mut notes = notes.map(|(note, pods)| counted(note, pods));
        let mut lead = [namespace.clone(), name.clone(), format!("{with}/{all}")];
        while let next @ ([Some(_), _] | [_, Some(_)]) = [versions.next(), notes.next()] {
            let [version, note] = next.map(Option::unwrap_or_default);
            let [namespace, name, sidecars] = std::mem::take(&mut lead);
            rows.push([namespace, name, sidecars, version, note]);
        }
    }
    let widths = [0, 1, 2, 3].map(|at| rows.iter().map(|row| row[at].len()).fold(0, usize::max));
    for [cells @ .., note] in rows.iter().filter(|_| !workloads.is_empty()) {
        let cells = cells.iter().zip(widths).skip((!with_namespace).into());
        let line = String::from_iter(cells.map(|(cell, width)| format!("{cell:width$}  "))) + note;
        writeln!(out, "{}", line.trim_end())?;
    }
    Ok(())
}
