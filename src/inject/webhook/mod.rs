//! A mutating admission webhook that gives new pods the sidecar, by `inject`'s own code.

mod admissions;
mod certificate;
mod connections;
mod namespace;
mod review;
mod server;

pub use certificate::Certificate;
pub use namespace::{Namespace, Namespaces};
pub use review::{SKIPPED, Verdict, foresee};
pub use server::Server;
