//! Measures podnamed beside other DNS servers. `benches/run` starts it and explains its options.

mod cluster;
mod dns;
mod host;
mod kind;
mod options;
mod process;
mod report;
mod rounds;
mod servers;
mod suites;
mod threads;

use anyhow::Result;

use crate::kind::Kind;
use crate::options::Options;

fn main() -> Result<()> {
    let mut arguments = pico_args::Arguments::from_env();
    // The floor is a process of its own, so that its CPU time is counted as a server's is.
    if let Some(address) = arguments.opt_value_from_str("--floor")? {
        return dns::floor::serve(address);
    }
    if let Some(plan) = arguments.opt_value_from_str::<_, String>("--look-up")? {
        return suites::application::look_up(&plan);
    }
    let options = Options::parse(arguments)?;
    host::isolate()?;

    let (present, absent): (Vec<_>, Vec<_>) =
        (Kind::DNS_SERVERS.into_iter()).partition(|&kind| options.program(kind).is_some());
    let versions = present.iter().map(|kind| kind.version(&options));
    println!("{}.", versions.collect::<Result<Vec<_>>>()?.join(", "));
    for kind in absent {
        let option = kind.program();
        println!("{kind} is left out: it has no package, and `--{option}` names no binary.");
    }
    println!("{}.", host::describe()?);
    if options.quick {
        println!("A quick run: the replies are checked, but the figures mean nothing.");
    }
    suites::run(&options)
}
