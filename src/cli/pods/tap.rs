//! `tap --pods`: the queries of many pods, as they happen.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::mpsc::{self, SyncSender};
use std::thread;

use super::kubectl::Process;
use super::{Pods, untrusted};
use crate::server::control::TapMessage;
use crate::server::listen::Filter;

/// A line takes at most a few KiB.
const MAX_LINE_BYTES: u64 = 16 << 10;

type Event = (String, Result<TapMessage, String>);

/// Each message with its pod, until no pod is left.
pub fn follow(
    mut pods: Pods,
    max_pods: usize,
    filter: Filter,
) -> impl Iterator<Item = (String, TapMessage)> {
    for pod in pods.names.drain(max_pods.min(pods.names.len())..) {
        let why = format!("only {max_pods} are followed; --max-pods takes more");
        pods.left_out.skip(&pod, &why);
    }
    pods.left_out.tell();
    let conditions = [
        filter.name.map(|name| format!("--name={name}.")),
        filter.failures.then(|| "--failures".into()),
        filter
            .slower_than
            .map(|it| format!("--slower-than={}ms", it.as_millis())),
    ];
    let mut words = vec!["tap", "--output=json", "--until-input-ends"];
    words.extend(conditions.iter().filter_map(Option::as_deref));
    // With no queue, a pod that floods waits its turn among the others.
    let (sender, events) = mpsc::sync_channel::<Event>(0);
    for pod in pods.names {
        let process = pods.kubectl.exec(&pod, &["--stdin"], &words);
        let sender = sender.clone();
        thread::spawn(move || {
            let ending = process.and_then(|process| pass_on(process, &pod, &sender));
            _ = sender.send((pod, Err(ending.err().unwrap_or("it has ended".into()))));
        });
    }
    events.into_iter().filter_map(|(pod, event)| {
        let tell = |why: &String| _ = writeln!(io::stderr(), "Not following {pod}: {why}");
        let message = event.inspect_err(tell).ok()?;
        Some((pod, message))
    })
}

fn pass_on(mut process: Process, pod: &str, sender: &SyncSender<Event>) -> Result<(), String> {
    let mut output = BufReader::new(process.output());
    loop {
        let mut line = Vec::new();
        let read = (&mut output)
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line);
        if read.map_err(|error| error.to_string())? == 0 {
            return process.wait();
        }
        let sent = sender.send((pod.into(), Ok(untrusted::parse(&line)?)));
        sent.map_err(|error| error.to_string())?;
    }
}
