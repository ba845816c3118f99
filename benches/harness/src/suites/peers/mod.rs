//! podnamed beside dnsdist, Unbound, dnsmasq, CoreDNS and NodeLocal DNSCache.

mod faults;
pub mod footprint;
mod speed;
mod start;

use anyhow::Result;

use crate::options::Options;

pub fn run(options: &Options) -> Result<()> {
    for kind in options.servers.iter().filter(|kind| !kind.has_records()) {
        println!("{kind} has no records of its own, so it shows n/a for local answers.");
    }
    speed::run(options)?;
    if options.has_row("start") {
        start::run(options)?;
    }
    if options.has_row("faults") {
        faults::run(options)?;
    }
    Ok(())
}
