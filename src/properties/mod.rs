//! What must hold for any input. The property tests and the fuzz targets both call these.

mod api;
mod files;
mod queries;
mod relay;
mod replies;
#[cfg(test)]
mod tests;

pub use api::api_reply;
pub use files::{objects, settings};
pub use queries::queries;
pub use relay::{relay_replies, relay_requests};
pub use replies::upstream_reply;

use crate::config::{RawSettings, Settings};

/// Injecting again changes nothing, and what was injected can be removed.
#[cfg(feature = "__fuzz")]
pub fn manifest(text: &str) {
    use crate::inject::{Options, Wiring, inject, remove};
    for options in [Wiring::DnsConfig, Wiring::Mount].map(Options::plain) {
        if let Ok(once) = inject(text, &options) {
            assert_eq!(
                inject(&once.manifest, &options).unwrap().manifest,
                once.manifest
            );
            remove(&once.manifest).unwrap();
        }
    }
}

/// The defaults, with these variables and without this machine's resolv.conf.
pub(crate) fn settings_with(variables: &[(&str, &str)]) -> Settings {
    let variables = [("RESOLV_CONF", "/dev/null")].iter().chain(variables);
    let variables = variables.map(|(name, value)| (format!("PODNAMED_{name}"), value.to_string()));
    Settings::new(RawSettings::default().with_variables(variables).unwrap()).unwrap()
}
