//! Adds the sidecar to the workloads of a manifest, or takes it out.

mod admission;
mod advice;
#[cfg(test)]
pub(crate) mod chart;
mod obstacles;
mod options;
mod pod;
mod rbac;
mod resolver;
mod resources;
mod sidecar;
mod stream;
#[cfg(test)]
mod tests;
mod tree;
mod undo;
mod workload;
mod yaml;

use std::collections::BTreeSet;

use serde_json::Value;

pub(crate) use admission::admit;
pub(crate) use options::{NOT_FOR_SIDECARS, Options, Watch, Wiring};
pub(crate) use resources::Resources;
use stream::Stream;
use workload::{Key, Workload};

#[derive(Debug)]
pub(crate) struct Outcome {
    pub manifest: String,
    pub notes: Notes,
}

/// What the user should know about the result, each thing once.
#[derive(Debug, Default)]
pub(crate) struct Notes(Vec<String>);

impl Notes {
    fn add(&mut self, note: impl Into<String>) {
        self.0.push(note.into());
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> {
        let mut seen = BTreeSet::new();
        self.0.iter().filter(move |note| seen.insert(*note))
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("{0}")]
    Unreadable(String),
    #[error("{workload}: {reason}")]
    Workload { workload: String, reason: String },
    /// One of the pod's `podnamed/` annotations is wrong.
    #[error("{workload}: {reason}")]
    Annotation { workload: String, reason: String },
    /// Try again with [`Options::cluster_dns`].
    #[error("the dns-config wiring needs the address of cluster DNS")]
    NoUpstream,
}

/// Gives every workload the sidecar, in place of any that an earlier pass gave it.
pub(crate) fn inject(manifest: &str, options: &Options) -> Result<Outcome, Refusal> {
    rewrite(manifest, |workload, template, notes| {
        let old = take_sidecar_out(workload, template, notes)?;
        let mut grants = Vec::new();
        if workload.opts_out {
            notes.add(format!(
                "{workload} goes without the sidecar, as its podnamed/inject asks"
            ));
        } else {
            let options =
                (options.annotated(&template["metadata"]["annotations"])).map_err(|reason| {
                    Refusal::Annotation {
                        workload: workload.to_string(),
                        reason,
                    }
                })?;
            let watch = options.watch.clone();
            pod::add_sidecar(workload, template, options, notes)?;
            grants = rbac::grants(workload, template, &watch, notes)
                .map_err(|reason| workload.refusal(reason))?;
            if old.is_none() {
                advice::on_adding(workload, notes);
            }
        }
        rbac::note_surplus(workload, &old.unwrap_or_default(), &grants, notes);
        Ok(grants)
    })
}

/// Restores every workload that [`inject`] has changed.
pub(crate) fn remove(manifest: &str) -> Result<Outcome, Refusal> {
    rewrite(manifest, |workload, template, notes| {
        match take_sidecar_out(workload, template, notes)? {
            Some(grants) => rbac::note_surplus(workload, &grants, &[], notes),
            None => notes.add(format!("{workload} has no injected sidecar")),
        }
        advice::on_leftovers(workload, template, notes);
        Ok(Vec::new())
    })
}

/// Returns the grants that went with the sidecar, if there was one.
fn take_sidecar_out(
    workload: &Workload,
    template: &mut Value,
    notes: &mut Notes,
) -> Result<Option<Vec<Value>>, Refusal> {
    let watch = sidecar::watch_of(template);
    if !undo::restore(template).map_err(|reason| workload.refusal(reason))? {
        return Ok(None);
    }
    advice::on_replacing(workload, notes);
    let grants = rbac::grants(workload, template, &watch, &mut Notes::default());
    Ok(Some(grants.unwrap_or_default()))
}

/// Lets `edit` change each pod template and name the objects that go with it.
fn rewrite(
    manifest: &str,
    mut edit: impl FnMut(&Workload, &mut Value, &mut Notes) -> Result<Vec<Value>, Refusal>,
) -> Result<Outcome, Refusal> {
    let mut stream = Stream::read(manifest).map_err(Refusal::Unreadable)?;
    let mut notes = Notes::default();
    let mut seen = BTreeSet::new();
    for object in stream.objects() {
        match Workload::of(object) {
            Some(workload) if workload.controller.is_none() => _ = seen.insert(workload.key),
            _ => {}
        }
    }
    if seen.is_empty() {
        notes.add("the manifest holds no workload to change");
    }
    let is_outdated = |object: &Value| {
        rbac::grantee(object).is_some_and(|key: Key| {
            // Helm and Kustomize may have given the workload's namespace to only one of the two.
            seen.contains(&key)
                || seen.contains(&Key {
                    namespace: None,
                    ..key
                })
        })
    };

    stream.replace_each(|mut object| {
        if is_outdated(&object) {
            return Ok(Vec::new());
        }
        let Some(workload) = Workload::of(&object) else {
            if let Some(kind) = workload::unknown_kind_with_pods(&object) {
                notes.add(format!(
                    "inject does not know the kind {kind:?}, and leaves its pods as they are"
                ));
            }
            return Ok(vec![object]);
        };
        if let Some(controller) = &workload.controller {
            notes.add(format!(
                "{workload} is left to its controller, {controller}"
            ));
            return Ok(vec![object]);
        }
        let template = workload.template(&mut object)?;
        let before = template.clone();
        let companions = edit(&workload, template, &mut notes)?;
        if *template != before {
            workload.prepare_for_apply(&mut object, &mut notes);
        }
        Ok([object].into_iter().chain(companions).collect())
    })?;
    let manifest = stream.write().map_err(Refusal::Unreadable)?;
    Ok(Outcome { manifest, notes })
}
