//! `--pods`: runs a command in the sidecars of many pods, and joins what they say.

pub mod doctor;
mod kubectl;
mod left_out;
mod pod;
pub mod tap;
pub mod top;
pub mod untrusted;

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use clap::{Arg, ArgMatches, Command};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::{kubectl::Kubectl, left_out::LeftOut, pod::Pod};
use super::Error;
use super::flags::option;
use crate::config::Setting;
use crate::inject::tree::list;

/// Each takes a kubectl, which mostly waits.
const AT_ONCE: usize = 32;
const TIMEOUT: Duration = Duration::from_secs(60);
/// A server that has filled its tables says about a quarter of this.
const MAX_REPLY_BYTES: usize = 2 << 20;
const CLEAR_LINE: &str = "\r\x1b[K";

/// Given a pod's name and what it has printed.
type TakeReply<'a> = dyn FnMut(&str, &[u8]) -> Result<(), String> + 'a;

/// The pods that can be asked, and the others.
pub struct Pods {
    kubectl: Kubectl,
    names: Vec<String>,
    left_out: LeftOut,
}

/// The flags that say where kubectl looks.
#[rustfmt::skip]
pub fn kubectl_flags() -> [Arg; 3] {
    [
        option("namespace", "NAME", "The pods' namespace [default: that of the context]").short('n'),
        option("context", "NAME", "The kubeconfig's context [default: the current one]"),
        option("kubeconfig", "FILE", "The kubeconfig [default: KUBECONFIG, then ~/.kube/config]"),
    ]
}

/// Adds `--pods`, and the flags that go with it.
pub fn with_pods(command: Command) -> Command {
    const HEADING: &str = "Many pods, through kubectl";
    let flags = kubectl_flags().map(|flag| flag.help_heading(HEADING));
    let ids = Vec::from_iter(command.get_arguments().map(|it| it.get_id().clone()));
    let is_for_one_server = |id: &&clap::Id| {
        Setting::named(id.as_str()).is_some() && flags.iter().all(|it| it.get_id() != *id)
    };
    let help =
        "Ask the sidecars of deploy/web, pod/web-0, a label selector such as app=web, or all";
    let pods = option("pods", "TARGET", help)
        .conflicts_with_all(ids.iter().filter(is_for_one_server))
        .help_heading(HEADING);
    flags.into_iter().fold(command.arg(pods), |command, flag| {
        match ids.iter().find(|id| *id == flag.get_id()) {
            // Without --pods it stays the setting of that name.
            Some(id) => command.mut_arg(id, |setting| flag.action(setting.get_action().clone())),
            None => command.arg(flag.requires("pods")),
        }
    })
}

impl Pods {
    /// Those of `--pods`, if it is given.
    pub fn find(matches: &ArgMatches) -> Result<Option<Self>, Error> {
        let Some(target) = matches.get_one::<String>("pods") else {
            return Ok(None);
        };
        let kubectl = Kubectl::new(matches);
        let (mut names, mut left_out) = (Vec::new(), LeftOut::default());
        each_pod(&kubectl, target, |pod| {
            let name = untrusted::text(pod.name());
            match (pod.sidecar_image(), pod.why_stopped()) {
                _ if pod.has_ended() => left_out.skip(&name, "ended"),
                (None, _) => left_out.skip(&name, "no sidecar"),
                (_, Some(why)) => left_out.fail(&name, &untrusted::text(&why)),
                (_, None) => names.push(name),
            }
        })?;
        if names.is_empty() {
            left_out.tell();
            return Err(Error::Failure(format!(
                "no pod of {target:?} has a running sidecar; `podnamed status` shows the namespace's pods"
            )));
        }
        Ok(Some(Self {
            kubectl,
            names,
            left_out,
        }))
    }

    /// Runs a command that prints JSON in each pod, and hands over the replies as they come.
    fn ask<T: DeserializeOwned>(self, words: &[&str], mut each: impl FnMut(&str, T)) -> LeftOut {
        self.run(words, &mut |pod, json| {
            untrusted::parse(json).map(|reply| each(pod, reply))
        })
    }

    fn run(mut self, words: &[&str], each: &mut TakeReply) -> LeftOut {
        let waiting = Mutex::new(self.names.iter());
        let next = || waiting.lock().next();
        let (sender, replies) = mpsc::sync_channel(0);
        let progress = |text: &str| {
            if io::stderr().is_terminal() {
                _ = write!(io::stderr(), "{CLEAR_LINE}{text}");
            }
        };
        thread::scope(|scope| {
            for sender in std::iter::repeat_n(sender, AT_ONCE.min(self.names.len())) {
                let (kubectl, next) = (&self.kubectl, &next);
                scope.spawn(move || {
                    while let Some(pod) = next() {
                        let process = kubectl.exec(pod, &[], words);
                        let reply = process.and_then(|it| it.finish(MAX_REPLY_BYTES, TIMEOUT));
                        _ = sender.send((pod, reply));
                    }
                });
            }
            progress(&format!("Asked 0 of {} pods", self.names.len()));
            for ((pod, reply), count) in replies.into_iter().zip(1..) {
                // doctor fails when a check does, and has a report all the same.
                let taken = reply.and_then(|(json, ending)| {
                    each(pod, &json).map_err(|why| ending.err().unwrap_or(why))
                });
                if let Err(why) = taken {
                    self.left_out.fail(pod, &why);
                }
                progress(&format!("Asked {count} of {} pods", self.names.len()));
            }
        });
        progress("");
        self.left_out
    }
}

fn each_pod(kubectl: &Kubectl, target: &str, mut each: impl FnMut(Pod)) -> Result<(), Error> {
    let get = |words: &[&str], each: &mut dyn FnMut(Value)| {
        kubectl.get(words, each).map_err(Error::Failure)
    };
    let selector = match target {
        "all" => String::new(),
        "" => {
            return Err(Error::Usage(
                "--pods is empty; for every pod, give it `all`".into(),
            ));
        }
        _ if target.contains(['=', '!', '(', ',']) => target.into(),
        _ => {
            // As in `kubectl exec`, a bare name is a pod's.
            let kind = if target.contains('/') { "" } else { "pod/" };
            let mut object = Value::Null;
            get(&["--", &format!("{kind}{target}")], &mut |it| object = it)?;
            if object["kind"] == "Pod" {
                each(Pod(object));
                return Ok(());
            }
            selector_of(&object["spec"]["selector"]).ok_or_else(|| {
                Error::Usage(format!(
                    "{target} has no selector of pods; give --pods a label selector, such as app=web"
                ))
            })?
        }
    };
    let selector = format!("--selector={selector}");
    get(&["pods", &selector], &mut |object| each(Pod(object)))
}

/// A Service's selector is a plain map of labels.
fn selector_of(selector: &Value) -> Option<String> {
    let labels = selector
        .get("matchLabels")
        .unwrap_or(selector)
        .as_object()?;
    let labels =
        (labels.iter()).filter_map(|(key, value)| Some(format!("{key}={}", value.as_str()?)));
    let rules = list(selector, "/matchExpressions")
        .iter()
        .filter_map(|rule| {
            let key = rule["key"].as_str()?;
            let values = Vec::from_iter(list(rule, "/values").iter().filter_map(Value::as_str));
            Some(match rule["operator"].as_str()? {
                "Exists" => key.into(),
                "DoesNotExist" => format!("!{key}"),
                set => format!("{key} {} ({})", set.to_lowercase(), values.join(",")),
            })
        });
    Some(Vec::from_iter(labels.chain(rules)).join(",")).filter(|it| !it.is_empty())
}
