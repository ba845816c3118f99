//! Properties of `inject`, for any manifest.

use podnamed::inject::{Options, Wiring, inject, remove};

/// Injecting again changes nothing, and what was injected can be removed.
pub fn manifest(text: &str) {
    for wiring in [Wiring::DnsConfig, Wiring::Mount] {
        let mut options = Options::new(&Default::default(), wiring).unwrap();
        options.cluster_dns = Some([10, 96, 0, 10].into());
        if let Ok(once) = inject(text, &options) {
            assert_eq!(
                inject(&once.manifest, &options).unwrap().manifest,
                once.manifest
            );
            remove(&once.manifest).unwrap();
        }
    }
}
