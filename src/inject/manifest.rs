//! Goes through the workloads of a manifest, and adds or removes their sidecars and Roles.

use std::collections::HashSet;

use serde_json::Value;

use super::advice::Services;
use super::earlier::Earlier;
use super::options::Options;
use super::outcome::{Notes, Outcome, Refusal};
use super::workload::{Key, Workload};
use super::yaml::Stream;
use super::{advice, pod, rbac, sidecar, templates, tree, undo};

const NAMESPACE: &str = "/metadata/namespace";

/// Gives every workload the sidecar, in place of any that an earlier pass gave it, whose options
/// stay unless they are given again.
pub fn inject(manifest: &str, options: &Options) -> Result<Outcome, Refusal> {
    rewrite(manifest, |workload, object, services, notes| {
        advice::on_other_containers(workload, notes);
        let mut templates = workload.templates.editable.iter();
        let earlier = templates.find_map(|at| Earlier::of(workload, tree::get(object, at)));
        let old = take_sidecars_out(workload, object, notes)?;
        // It may have lost the namespace that an earlier pass gave it.
        let mut workload = Workload::of(object).unwrap_or_else(|| workload.clone());
        let completed = earlier.map(|earlier| earlier.complete(options, &workload, notes));
        let completed = completed.transpose()?;
        let options = completed.as_ref().unwrap_or(options);
        workload.choose_namespace(options, notes);
        let (mut grants, mut has_sidecar) = (Vec::new(), false);
        for at in &workload.templates.editable {
            let template = workload.template(object, at)?;
            if let Some(more) = inject_template(&workload, template, options, notes)? {
                rbac::merge(&mut grants, more);
                has_sidecar = true;
                if old.is_none() {
                    advice::on_mesh(&workload, template, services, options, notes);
                }
            }
        }
        if has_sidecar && workload.needs_namespace {
            *tree::entry(object, NAMESPACE) = workload.pod_namespace.clone().into();
        }
        if has_sidecar && old.is_none() {
            advice::on_adding(&workload, notes);
        }
        rbac::note_unneeded(&workload, &old.unwrap_or_default(), &grants, notes);
        Ok(grants)
    })
}

/// Restores every workload that [`inject`] has changed.
pub fn remove(manifest: &str) -> Result<Outcome, Refusal> {
    rewrite(manifest, |workload, object, _, notes| {
        match take_sidecars_out(workload, object, notes)? {
            Some(grants) => rbac::note_unneeded(workload, &grants, &[], notes),
            None => notes.add(format!("{workload} has no injected sidecar")),
        }
        for at in &workload.templates.editable {
            advice::on_leftovers(workload, tree::get(object, at), notes);
        }
        Ok(Vec::new())
    })
}

/// Returns the grants that go with the sidecar, or `None` if the template opts out.
fn inject_template(
    workload: &Workload,
    template: &mut Value,
    options: &Options,
    notes: &mut Notes,
) -> Result<Option<Vec<Value>>, Refusal> {
    if workload.opts_out(template) {
        notes.add(format!(
            "{workload} gets no sidecar, because its podnamed/inject opts out"
        ));
        return Ok(None);
    }
    let watch = pod::add_sidecar(workload, template, options, &[], notes)?;
    if options.image.is_none() {
        notes.add(format!(
            "the image {} is in no registry: build and push it, and name it with --image",
            sidecar::DEFAULT_IMAGE
        ));
    }
    let namespace = workload.pod_namespace.as_deref();
    Ok(Some(rbac::grants(
        workload, template, &watch, namespace, notes,
    )?))
}

/// Returns the grants that went with the sidecars, if there was one.
fn take_sidecars_out(
    workload: &Workload,
    object: &mut Value,
    notes: &mut Notes,
) -> Result<Option<Vec<Value>>, Refusal> {
    let mut all = None;
    for at in &workload.templates.editable {
        let template = workload.template(object, at)?;
        let (watch, added_namespace) =
            (sidecar::watch_of(template), undo::added_namespace(template));
        if !undo::restore(template)? {
            continue;
        }
        advice::on_replacing(workload, notes);
        let pod_namespace = workload.key.namespace.as_deref().or(watch.only_namespace());
        let grants = rbac::grants(
            workload,
            template,
            &watch,
            pod_namespace,
            &mut Notes::default(),
        );
        rbac::merge(all.get_or_insert_default(), grants.unwrap_or_default());
        if added_namespace.is_some()
            && added_namespace == workload.key.namespace
            && !workload.is_from_cluster
        {
            tree::take(object, NAMESPACE);
        }
    }
    Ok(all)
}

/// Calls `edit` on each workload, with the manifest's headless Services. It returns the Roles and
/// bindings to put after the workload.
fn rewrite(
    manifest: &str,
    mut edit: impl FnMut(&Workload, &mut Value, &Services, &mut Notes) -> Result<Vec<Value>, Refusal>,
) -> Result<Outcome, Refusal> {
    let stream = Stream::read(manifest, |kind, json| {
        // Any kind may have a pod template.
        json.contains(r#""containers":["#)
            || templates::is_built_in(kind)
            || json.contains(r#""clusterIP":"None""#)
            || json.contains(rbac::WORKLOAD)
    })?;
    let (mut notes, mut seen, mut services) =
        (Notes::default(), HashSet::new(), Services::default());
    stream.for_each(|object| {
        let workload = Workload::of(object).filter(|it| it.controller.is_none());
        seen.extend(workload.map(|it| it.key));
        services.add(object);
    })?;
    if seen.is_empty() {
        notes.add("the manifest contains no workload to change");
    }
    let is_outdated = |object: &Value| {
        rbac::workload_of(object).is_some_and(|key: Key| {
            // Helm and Kustomize may have given the workload's namespace to only one of the two.
            seen.contains(&key)
                || seen.contains(&Key {
                    namespace: None,
                    ..key
                })
        })
    };

    let manifest = stream.rewrite(&mut |mut object| {
        if is_outdated(&object) {
            return Ok(Vec::new());
        }
        let Some(workload) = Workload::of(&object) else {
            return Ok(vec![object]);
        };
        if let Some(controller) = &workload.controller {
            notes.add(format!(
                "{workload} is left to its controller, {controller}"
            ));
            return Ok(vec![object]);
        }
        let (before, note_count) = (object.clone(), notes.0.len());
        let companions = match edit(&workload, &mut object, &services, &mut notes) {
            // A pod template that is only a guess must not fail the rest of the manifest.
            Err(Refusal::Workload { reason })
                if workload.templates.are_guessed && !workload.has_sidecar(&before) =>
            {
                notes.0.truncate(note_count);
                notes.add(format!("{workload} is left as it is, since {reason}"));
                return Ok(vec![before]);
            }
            outcome => outcome.map_err(|refusal| refusal.naming(&workload))?,
        };
        if object != before {
            workload.prepare_for_apply(&mut object, &mut notes);
        }
        Ok([object].into_iter().chain(companions).collect())
    })?;
    Ok(Outcome { manifest, notes })
}
