//! `podnamed ready`: asks the running server whether it is ready, or waits for it to start.

use std::net::SocketAddr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::{ArgMatches, Command};

use super::Error;
use super::flags::{showing_only, switch, with_settings};
use crate::config::{RawSettings, Settings};
use crate::server::admin;

/// Kubernetes cannot delete a pod while its hook runs.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// SRV queries wait for the Services anyway, and cluster DNS can answer the rest meanwhile.
const WAIT_FOR_SERVICES: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) fn command() -> Command {
    let started = switch(
        "started",
        "For a postStart hook: wait until the server answers, and then up to 1 s for the \
         Services, or for --sync-timeout if that is given; 30 s at most",
    );
    let command = Command::new("ready").about("Exit with 0 if the running server is ready");
    let shown = ["admin", "config", "started", "sync-timeout"];
    showing_only(with_settings(command.arg(started)), &shown)
}

pub(super) fn run(matches: &ArgMatches) -> Result<(), Error> {
    let raw = RawSettings::from_process(matches)?;
    if matches.get_flag("started") {
        // If the server refuses its settings, the same message reaches the pod's events.
        let settings = Settings::new(raw)?;
        settings.require_expected_namespace()?;
        return wait_for_start(&settings);
    }
    match ask(Settings::admin_address(raw)?, PROBE_TIMEOUT)? {
        (true, _) => Ok(()),
        (false, why) => Err(Error::Failure(format!(
            "not ready: {}",
            why.trim().escape_debug()
        ))),
    }
}

/// The admin port answers only once the server listens and has written resolv.conf.
fn wait_for_start(settings: &Settings) -> Result<(), Error> {
    let for_services = match settings.is_given("sync-timeout") {
        true => settings.resolver.sync_timeout.unwrap_or(LONGEST_WAIT),
        false => WAIT_FOR_SERVICES,
    };
    let began = Instant::now();
    let (mut deadline, mut has_answered) = (began + LONGEST_WAIT, false);
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        match ask(settings.admin, left.max(Duration::from_millis(1))) {
            Ok((true, _)) => return Ok(()),
            Ok((false, _)) => {
                has_answered = true;
                deadline = deadline.min(Instant::now() + for_services);
            }
            Err(error) if !has_answered && Instant::now() >= deadline => return Err(error),
            Err(_) => {}
        }
        if has_answered && Instant::now() >= deadline {
            return Ok(());
        }
        // A quick start is noticed at once, and a slow one is not slowed by the asking.
        sleep((began.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(50)));
    }
}

fn ask(address: SocketAddr, timeout: Duration) -> Result<(bool, String), Error> {
    admin::get(address, "/readyz", timeout).map_err(|error| {
        Error::Failure(format!(
            "no answer from {address}: {error}; if `serve` has another --admin, give this command the same"
        ))
    })
}
