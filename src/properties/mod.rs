//! Properties that must hold for any input. The property tests and the fuzz targets both check
//! these.

mod api;
mod files;
#[cfg(feature = "__fuzz")]
mod manifests;
mod queries;
mod relay;
mod replies;
#[cfg(test)]
mod tests;

pub use api::api_reply;
pub use files::{objects, settings};
#[cfg(feature = "__fuzz")]
pub use manifests::manifest;
pub use queries::queries;
pub use relay::{relay_replies, relay_requests};
pub use replies::upstream_reply;
