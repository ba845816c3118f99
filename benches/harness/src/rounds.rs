//! Comparing servers on a machine whose speed drifts: short rounds, in a new order each time.

use std::rc::Rc;
use std::time::Instant;

use anyhow::Result;

use crate::dns::load::Load;
use crate::dns::{Question, upstream};
use crate::host::Core;
use crate::options::Options;
use crate::report::{median, micros};
use crate::servers::Server;

/// Each server's results, round by round. One more round comes first, to warm it up.
pub fn shuffled<T>(
    servers: &[&Server],
    options: &Options,
    mut measure: impl FnMut(usize, Instant) -> Result<T>,
) -> Result<Vec<Vec<T>>> {
    let mut results: Vec<_> = servers.iter().map(|_| Vec::new()).collect();
    let mut order: Vec<_> = (0..servers.len()).collect();
    Core::Load.run(|| {
        for round in 0..=options.rounds {
            fastrand::shuffle(&mut order);
            for &index in &order {
                let result =
                    servers[index].blame(measure(index, Instant::now() + options.round()))?;
                results[index].extend((round > 0).then_some(result));
            }
        }
        Ok(results)
    })
}

pub enum Workload {
    /// These questions, over and over.
    Repeat(Vec<Question>),
    /// One name, over and over. Each round has its own, so that no answer expires.
    Cached,
    NewNames,
}

pub struct Cost {
    pub floor_micros: f64,
    /// For each server, the median of its CPU time for a query over the floor's in that round.
    pub ratios: Vec<f64>,
}

pub fn cost<'a>(
    floor: &'a Server,
    servers: impl IntoIterator<Item = &'a Server>,
    workload: &Workload,
    options: &Options,
) -> Result<Cost> {
    let all: Vec<_> = [floor].into_iter().chain(servers).collect();
    let loads = all.iter().map(|server| Load::new(server.address));
    let mut loads = loads.collect::<Result<Vec<_>>>()?;
    let times = shuffled(&all, options, |index, until| {
        let (server, load) = (all[index], &mut loads[index]);
        let repeated = match workload {
            Workload::Repeat(questions) => questions.clone(),
            Workload::NewNames if index > 0 => Vec::new(),
            // Making names up is too slow to keep the floor busy, and it cannot tell.
            Workload::Cached | Workload::NewNames => vec![upstream::new_name()],
        };
        let repeated = Vec::from_iter(repeated.iter().map(|it| Rc::new(server.fit(it))));
        if let Workload::Cached = workload {
            load.run(repeated.iter().cloned(), None)?;
        }
        let new_names = std::iter::repeat_with(|| Rc::new(upstream::new_name()));
        let before = server.process().cpu()?;
        let queries = load.run(
            repeated.iter().cloned().cycle().chain(new_names),
            Some(until),
        )?;
        Ok(micros(server.process().cpu()? - before) / queries as f64)
    })?;
    let over_floor = |own: &Vec<f64>| {
        median(
            &own.iter()
                .zip(&times[0])
                .map(|(own, floor)| own / floor)
                .collect::<Vec<_>>(),
        )
    };
    Ok(Cost {
        floor_micros: median(&times[0]),
        ratios: times[1..].iter().map(over_floor).collect(),
    })
}
