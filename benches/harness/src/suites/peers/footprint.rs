//! How much memory a server uses, and how often it wakes. Those that can, watch 100 Services of 10 pods.

use std::rc::Rc;
use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::start;
use crate::cluster::{Lab, Service};
use crate::dns::load::Load;
use crate::dns::upstream::{self, Upstream};
use crate::kind::{Kind, Source};
use crate::options::Options;
use crate::report::chart::{self, Panel};
use crate::report::{NOT_APPLICABLE, figure, row, table};
use crate::servers::Server;

pub fn run(lab: &Lab, options: &Options) -> Result<()> {
    let services = Service::numbered(0..options.size(100, 5), 10);
    lab.api.create(&services)?;
    let upstream = Upstream::start()?;
    let source = |kind: Kind| {
        if kind.can_watch() {
            lab.source(&[])
        } else {
            Source::Files
        }
    };
    let start = |&kind: &Kind| {
        let server = Server::spawn(kind, source(kind), &[upstream.address], options)?;
        let loaded = if kind.can_watch() {
            &services[..]
        } else if kind.has_records() {
            &Service::fixed()[..1]
        } else {
            &[]
        };
        loaded
            .iter()
            .try_for_each(|service| server.await_answer(&service.a()))?;
        server.await_answer(&upstream::new_name())?;
        Ok(server)
    };
    let servers = options
        .servers
        .iter()
        .map(start)
        .collect::<Result<Vec<_>>>()?;

    let mut panels = Vec::new();
    let mut measure = |title: &str, read: &mut dyn FnMut(&Server) -> Result<f64>| {
        let values = servers
            .iter()
            .map(|server| server.blame(read(server)))
            .collect::<Result<_>>();
        values.map(|values| {
            panels.push(Panel {
                title: title.into(),
                values,
            })
        })
    };
    let mut wake_ups = wake_ups(&servers, options)?.into_iter();
    measure("heap, MiB", &mut |server| server.process().heap_mib())?;
    measure("resident, MiB", &mut |server| {
        server.process().resident_mib()
    })?;
    measure("heap after a flood, MiB", &mut |server| {
        let names = (0..options.size(100_000, 1000)).map(|_| Rc::new(upstream::new_name()));
        Load::new(server.address)?.run(names, None)?;
        server.process().heap_mib()
    })?;
    measure("binary, MB", &mut |server| {
        Ok(server.process().binary_bytes()? as f64 / 1e6)
    })?;

    let mut columns = vec!["server"];
    columns.extend(panels.iter().map(|panel| panel.title.as_str()));
    columns.extend(["idle wake-ups a second", start::TITLE]);
    table(
        "Footprint: podnamed and CoreDNS watch the API server, the others nothing",
        &columns,
    );
    for (index, server) in servers.into_iter().enumerate() {
        let mut cells: Vec<_> = panels
            .iter()
            .map(|panel| figure(panel.values[index]))
            .collect();
        cells.extend(wake_ups.next().map(figure));
        cells.push(figure(match server.kind {
            kind if kind.can_watch() => start::first_answer_millis(kind, source(kind), options)?,
            _ => NOT_APPLICABLE,
        }));
        row(server.kind, cells);
    }
    let title = "Footprint: podnamed and CoreDNS watch 1,000 pods, the others nothing";
    chart::draw("footprint", title, &options.servers, &panels, options)?;
    lab.api.delete(&services)
}

/// Context switches a second, for each server.
fn wake_ups(servers: &[Server], options: &Options) -> Result<Vec<f64>> {
    let period = Duration::from_millis(options.size(30_000, 200));
    let count = || {
        servers
            .iter()
            .map(|server| server.process().context_switches())
            .collect::<Result<Vec<_>>>()
    };
    // Long enough for the threads that only helped with the start to end.
    sleep(period / 2);
    let before = count()?;
    sleep(period);
    Ok(count()?
        .iter()
        .zip(before)
        .map(|(after, before)| (after - before) / period.as_secs_f64())
        .collect())
}
