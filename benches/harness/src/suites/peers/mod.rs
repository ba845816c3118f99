//! podnamed beside dnsdist, Unbound, dnsmasq and CoreDNS.

mod faults;
pub mod footprint;
mod speed;
mod start;

use anyhow::Result;

use crate::options::Options;

pub fn run(options: &Options) -> Result<()> {
    speed::run(options)?;
    if options.has_row("start") {
        start::run(options)?;
    }
    if options.has_row("faults") {
        faults::run(options)?;
    }
    Ok(())
}
