//! Whether memory and descriptors stay flat.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::state::Soak;
use crate::report::{figure, median, quantile, row, table};

/// In a shorter soak, the heap has not yet met every fault once before it is compared.
const LONG_ENOUGH: Duration = Duration::from_secs(600);

/// Longer than podnamed listens for a reply, or keeps a stalled connection.
const SETTLING: Duration = Duration::from_secs(15);
const HEAP_GROWTH_MIB: f64 = 1.0;
/// That of a sidecar.
const MEMORY_LIMIT_MIB: f64 = 64.0;
/// The sockets that podnamed keeps for its next queries.
const SPARE_SOCKETS: f64 = 64.0;

#[derive(Default)]
pub struct Usage {
    heap: Vec<f64>,
    descriptors: Vec<f64>,
}

impl Usage {
    pub fn sample(soak: &Soak) -> Result<Self> {
        let (process, mut usage) = (soak.server.process(), Self::default());
        while soak.goes_on() {
            usage.heap.push(process.heap_mib()?);
            usage.descriptors.push(process.descriptors()? as f64);
            sleep(Duration::from_millis(500));
        }
        Ok(usage)
    }

    /// The dead names keep thousands of sockets open, so descriptors are compared at rest.
    pub fn judge(&self, soak: &Soak, descriptors_before: f64) -> Result<()> {
        table(
            "What podnamed used: the median of each third",
            &["what", "first", "second", "last", "peak"],
        );
        let thirds = |samples: &[f64]| {
            [0, 1, 2].map(|part| {
                median(&samples[samples.len() * part / 3..samples.len() * (part + 1) / 3])
            })
        };
        for (what, samples) in [
            ("heap, MiB", &self.heap),
            ("descriptors", &self.descriptors),
        ] {
            row(
                what,
                thirds(samples)
                    .into_iter()
                    .chain([quantile(samples, 1.0)])
                    .map(figure),
            );
        }
        if soak.options.soak < LONG_ENOUGH {
            println!(
                "\nFlatness is not judged in a soak of under {} s.",
                LONG_ENOUGH.as_secs()
            );
            return Ok(());
        }
        sleep(SETTLING);
        let descriptors = soak.server.process().descriptors()? as f64;
        println!("\nDescriptors at rest: {descriptors_before} before, {descriptors} after.");
        ensure!(
            descriptors <= descriptors_before + SPARE_SOCKETS,
            "descriptors are left open"
        );
        let [first, _, last] = thirds(&self.heap);
        ensure!(
            last - first <= HEAP_GROWTH_MIB,
            "the heap grew by {:.2} MiB",
            last - first
        );
        ensure!(
            quantile(&self.heap, 1.0) < MEMORY_LIMIT_MIB / 2.0,
            "the heap took half of a sidecar's limit"
        );
        Ok(())
    }
}
