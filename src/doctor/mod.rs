//! Says why a name does or does not resolve: `find` gathers facts, `explain` judges them without
//! I/O, and `report` prints the result.

mod examine;
mod explain;
mod facts;
mod find;
mod objects;
mod report;
mod search;
mod typos;

pub(crate) use examine::examine;
pub(crate) use find::settings;
pub(crate) use search::Subject;
