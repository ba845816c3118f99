//! The Prometheus metrics.

mod process;
mod queries;
mod registry;

pub(crate) use queries::{QueryCounts, Source, code_name};
pub(crate) use registry::{Bound, Metrics};
