//! How fast a change passes through a relay, how many it can serve, and what its loss costs.

mod crowd;
mod outage;

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

use self::outage::REPLICAS;
use crate::cluster::{Lab, Service, Tier};
use crate::dns::upstream::Upstream;
use crate::options::Options;
use crate::report::{figure, median, millis, quantile, row, table};

pub fn run(lab: &Lab, options: &Options) -> Result<()> {
    let mut applications = Service::numbered(0..5, options.size(100, 2));
    let mut small = Service::numbered(5..options.size(105, 15), 10);
    lab.api.create(&applications)?;
    lab.api.create(&small)?;
    let upstream = Upstream::start()?;
    let tier = |replicas| Tier::start(replicas, &applications[0], lab, upstream.address, options);

    crowd::run(&tier(1)?, &mut small, lab, options)?;
    delay(&tier(REPLICAS)?, &mut applications, lab)?;
    outage::run(&small[0], lab, upstream.address, options)?;
    lab.api.delete(&applications)?;
    lab.api.delete(&small)
}

/// Every pod has a sidecar that follows its own application, and the first application rolls.
fn delay(tier: &Tier, applications: &mut [Service], lab: &Lab) -> Result<()> {
    let mut sidecars = Vec::new();
    for application in &*applications {
        for _ in &application.pods {
            let sidecar = tier.sidecar(&[])?;
            sidecar.await_answer(&application.pod(0))?;
            sidecars.push(sidecar);
        }
    }
    let rolling = &mut applications[0];
    let followers = &sidecars[..rolling.pods.len()];
    // The API server sends the event somewhere between these two moments.
    let (mut since_request, mut since_reply) = (Vec::new(), Vec::new());
    for pod in 0..followers.len() {
        let requested = Instant::now();
        lab.api.replace(rolling, pod..pod + 1)?;
        let (replied, question) = (Instant::now(), rolling.pod(pod));
        for sidecar in followers {
            sidecar.poll(&question, Duration::from_micros(200))?;
            since_request.push(millis(requested.elapsed()));
            since_reply.push(millis(replied.elapsed()));
        }
        sleep(Duration::from_millis(100).saturating_sub(requested.elapsed()));
    }
    let (all, some) = (sidecars.len(), followers.len());
    table(
        &format!("A change through the relay, to {some} of {all} sidecars"),
        &["to a sidecar's answer, ms", "median", "p99", "worst"],
    );
    for (label, times) in [
        ("from sending the write", since_request),
        ("from the API server's reply", since_reply),
    ] {
        let figures = [
            median(&times),
            quantile(&times, 0.99),
            quantile(&times, 1.0),
        ];
        row(label, figures.map(figure));
    }
    Ok(())
}
