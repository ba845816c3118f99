//! A real API server, and the objects that the suites put into it.

mod api;
mod lab;
mod service;
mod tier;
mod traffic;

pub use api::Api;
pub use lab::Lab;
pub use service::{NAMESPACE, PORT, Pod, Service};
pub use tier::Tier;
pub use traffic::Traffic;
