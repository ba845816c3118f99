//! What a node pays in memory for 100 sidecars.
//!
//! They run one file, as the containers of one image do, so they share its pages. Resident memory
//! counts those pages in every process; proportional memory (PSS) counts each of them once.

use std::rc::Rc;

use anyhow::Result;

use crate::cluster::{Lab, Service, Tier};
use crate::dns::load::Load;
use crate::dns::upstream::{self, Upstream};
use crate::kind::Kind;
use crate::options::Options;
use crate::process::Process;
use crate::report::{figure, row, table};
use crate::servers::Server;

/// How many of the namespace's Services each application uses.
const SERVICES_IN_USE: usize = 10;
const OUTSIDE_NAMES_IN_USE: usize = 100;
/// As `inject` runs them.
const SUPERVISED: &[&str] = &["--supervise", "--memory-limit=64Mi"];

pub fn run(lab: &Lab, options: &Options) -> Result<()> {
    let services = Service::numbered(0..options.size(100, 5), 10);
    lab.api.create(&services)?;
    let upstream = Upstream::start()?;
    let tier = Tier::start(1, &services[0], lab, upstream.address, options)?;
    let watching =
        |kind, flags| Server::spawn(kind, lab.source(flags), &[upstream.address], options);
    let count = options.size(100, 2);

    table(
        &format!("Memory of {count} sidecars on one node, MiB"),
        &[
            "sidecar",
            "proportional (PSS)",
            "of that, heap",
            "page tables",
            "sum of resident",
        ],
    );
    let measure = |label: &str, count: usize, spawn: &dyn Fn() -> Result<Server>| {
        let start = |_| spawn().and_then(|sidecar| put_to_use(sidecar, &services));
        let sidecars = (0..count).map(start).collect::<Result<Vec<_>>>()?;
        let mut processes = Vec::from_iter(sidecars.iter().map(Server::process));
        for sidecar in &sidecars {
            processes.extend(sidecar.process().children()?);
        }
        let total = |read: fn(Process) -> Result<f64>| {
            let each = processes.iter().copied().map(read);
            each.sum::<Result<f64>>().map(figure)
        };
        let cells = [
            total(Process::proportional_mib)?,
            total(Process::proportional_heap_mib)?,
            total(Process::page_tables_mib)?,
            total(Process::resident_mib)?,
        ];
        row(label, cells);
        anyhow::Ok(())
    };
    measure("podnamed behind a relay", count, &|| {
        tier.sidecar(SUPERVISED)
    })?;
    measure("podnamed, watching", count, &|| {
        watching(Kind::Podnamed, SUPERVISED)
    })?;
    measure("CoreDNS, watching", count, &|| watching(Kind::CoreDns, &[]))?;
    if options.program(Kind::NodeLocal).is_some() {
        let cluster_dns = watching(Kind::CoreDns, &[])?;
        cluster_dns.await_answer(&services[0].a())?;
        measure("none, but one NodeLocal DNSCache", 1, &|| {
            Server::start(Kind::NodeLocal, &[cluster_dns.address], options)
        })?;
    }
    lab.api.delete(&services)
}

/// Does what an application and Prometheus would, since an unused sidecar is smaller.
fn put_to_use(sidecar: Server, services: &[Service]) -> Result<Server> {
    for service in services.iter().take(SERVICES_IN_USE) {
        sidecar.await_answer(&service.a())?;
    }
    let names = (0..OUTSIDE_NAMES_IN_USE).map(|_| Rc::new(upstream::new_name()));
    sidecar.blame(Load::new(sidecar.address)?.run(names, None))?;
    sidecar.questions()?;
    Ok(sidecar)
}
