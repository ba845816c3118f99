//! Says why a name does or does not resolve: `find` gathers facts, `explain` judges them without
//! I/O, and `report` prints the result.

mod explain;
mod facts;
mod find;
mod objects;
mod report;
mod search;
mod typos;

pub(crate) use find::{Origin, settings};
pub(crate) use report::Report;
pub(crate) use search::Subject;

use crate::config::Settings;

pub(crate) async fn examine(
    settings: &Settings,
    origin: &Origin,
    subject: Option<&Subject>,
) -> Report {
    let objects = find::Objects::open(settings).await;
    let setup = find::setup(settings, origin, &objects).await;
    let mut report = Report {
        checks: explain::setup(&setup, settings, origin),
        lookups: Vec::new(),
    };
    if let Some(subject) = subject {
        let name = find::name(subject, settings, origin, &setup, &objects).await;
        report
            .checks
            .extend(explain::name(subject, &name, &settings.rules));
        report.lookups = name.lookups;
    }
    report
}
