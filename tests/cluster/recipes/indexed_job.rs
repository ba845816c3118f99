//! An indexed Job whose workers wait for each other's names.

use super::recipe;
use crate::common::transcript::transcripts;
use crate::harness::*;
use crate::manual;

/// Prints how long each worker waited. Nothing asserts on that.
fn await_workers(ns: &Namespace, wiring: &str) -> Vec<Pod> {
    let workers = ns.ready_pods("job-name=train", 4);
    for worker in &workers {
        let said = eventually("the worker has found the others", || {
            let log = worker.logs("worker");
            ensure(log.contains("found every worker"), "it has not").map(|()| log)
        });
        eprint!("{wiring}: {said}");
    }
    workers
}

#[test]
fn the_workers_find_each_other_with_the_sidecar() {
    let ns = Namespace::new("train");
    let [example] = transcripts("docs/recipes.md");
    manual::follow(&ns, &example);
    for worker in await_workers(&ns, "with podnamed") {
        let own = worker.metric(r#"podnamed_queries_total{rcode="NOERROR",source="zone""#);
        assert!(own.unwrap() > 0.0);
    }
}

#[test]
fn the_workers_find_each_other_without_it_too() {
    let ns = Namespace::new("train-plain");
    ns.apply(&recipe("indexed-job"));
    await_workers(&ns, "without podnamed");
}
