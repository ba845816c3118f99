//! Reaches the cluster through kubectl, so that every login, proxy and Role that serves
//! `kubectl exec` serves here too.

use std::io::{self, Read};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use clap::ArgMatches;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::untrusted;

/// A pod takes about 20 KiB of a list.
const MAX_LIST_BYTES: usize = 1 << 30;
const MAX_COMPLAINT_BYTES: u64 = 16 << 10;

#[derive(Clone)]
pub struct Kubectl {
    flags: Vec<String>,
}

/// A kubectl that ends when this is dropped.
pub(super) struct Process {
    child: Child,
    complaint: Option<thread::JoinHandle<Vec<u8>>>,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

impl Kubectl {
    pub fn new(matches: &ArgMatches) -> Self {
        let flags = ["kubeconfig", "context", "namespace"].map(|key| {
            let value = matches.get_many::<String>(key)?.next_back()?;
            Some(format!("--{key}={value}"))
        });
        Self {
            flags: flags.into_iter().flatten().collect(),
        }
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        command.args(&self.flags).args(words);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Hands over each object that `kubectl get` finds. The user sees what kubectl says
    /// meanwhile, since it may ask for a login.
    pub fn get(&self, words: &[&str], each: impl FnMut(Value)) -> Result<(), String> {
        let mut command = self.command(&[&["get", "--output=json"], words].concat());
        let listed = objects(Process::start(command.stderr(Stdio::inherit()))?, each);
        listed.map_err(|why| format!("`kubectl get {}` failed: {why}", words.join(" ")))
    }

    /// The same for objects that the user may well have no right to read.
    pub fn try_get(&self, words: &[&str]) -> Result<Vec<Value>, String> {
        let mut command = self.command(&[&["get", "--output=json"], words].concat());
        let mut all = Vec::new();
        objects(Process::start(&mut command)?, |object| all.push(object))?;
        Ok(all)
    }

    /// Starts podnamed in a pod's sidecar. With `--stdin`, its input ends when this process does.
    pub(super) fn exec(
        &self,
        pod: &str,
        flags: &[&str],
        words: &[&str],
    ) -> Result<Process, String> {
        let mut command = self.command(&["exec", &format!("pod/{pod}"), "--container=podnamed"]);
        command.args(flags).args(["--", "/podnamed"]).args(words);
        // Go's garbage collector otherwise takes a third of kubectl's start.
        Process::start(command.env("GOGC", "400").stdin(Stdio::piped()))
    }
}

fn objects(process: Process, mut each: impl FnMut(Value)) -> Result<(), String> {
    let (json, ending) = process.finish(MAX_LIST_BYTES, Duration::MAX)?;
    ending?;
    // Parsed all at once, the pods of a large cluster would take gigabytes.
    let List { items } = serde_json::from_slice(&json).map_err(|error| error.to_string())?;
    let texts = match items {
        Some(items) => items.iter().map(|item| item.get().as_bytes()).collect(),
        None => vec![&json[..]],
    };
    for text in texts {
        each(serde_json::from_slice(text).map_err(|error| error.to_string())?);
    }
    Ok(())
}

impl Process {
    fn start(command: &mut Command) -> Result<Self, String> {
        let mut child = command.spawn().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => {
                "cannot run kubectl; install it in a folder of your PATH".into()
            }
            _ => format!("cannot run kubectl: {error}"),
        })?;
        let complaint = child.stderr.take().map(|stderr| {
            thread::spawn(move || {
                let mut text = Vec::new();
                _ = stderr.take(MAX_COMPLAINT_BYTES).read_to_end(&mut text);
                text
            })
        });
        Ok(Self { child, complaint })
    }

    pub fn output(&mut self) -> impl Read + Send + use<> {
        self.child.stdout.take().expect("it is read once")
    }

    /// All that it prints, and how it ended.
    pub fn finish(
        mut self,
        max_bytes: usize,
        within: Duration,
    ) -> Result<(Vec<u8>, Result<(), String>), String> {
        let (mut output, (sender, receiver)) =
            (self.output().take(max_bytes as u64 + 1), mpsc::channel());
        thread::spawn(move || {
            let mut text = Vec::new();
            sender.send(output.read_to_end(&mut text).map(|_| text))
        });
        let text: io::Result<_> = (receiver.recv_timeout(within))
            .map_err(|_| format!("no reply within {} s", within.as_secs()))?;
        match text.map_err(|error| error.to_string())? {
            text if text.len() > max_bytes => {
                Err(format!("the reply is over {} MiB", max_bytes >> 20))
            }
            text => Ok((text, self.wait())),
        }
    }

    /// If it has failed, the first thing that it said beyond its own log lines and warnings.
    pub fn wait(mut self) -> Result<(), String> {
        let status = self.child.wait().map_err(|error| error.to_string())?;
        if status.success() {
            return Ok(());
        }
        let said = self.complaint.take().and_then(|it| it.join().ok());
        let said = String::from_utf8_lossy(said.as_deref().unwrap_or_default()).into_owned();
        let is_aside = |line: &&str| line.starts_with("Warning:") || line.contains(".go:");
        let line = said
            .lines()
            .find(|line| !line.is_empty() && !is_aside(line));
        Err(line.map_or_else(|| status.to_string(), untrusted::text))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
