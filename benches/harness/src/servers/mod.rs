//! The servers under test, as running processes.

mod config;

use std::fs::{self, File};
use std::net::{SocketAddr, UdpSocket};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::cluster::Service;
use crate::dns::Question;
use crate::dns::client::Client;
use crate::host;
use crate::kind::{Kind, Source};
use crate::options::Options;
use crate::process::{Owned, Process};

/// As the kubelet tells a pod.
const LAB_API_SERVER: [(&str, &str); 2] = [
    ("KUBERNETES_SERVICE_HOST", "10.244.0.1"),
    ("KUBERNETES_SERVICE_PORT", "6443"),
];

const PATIENCE: Duration = Duration::from_secs(180);

impl Kind {
    fn command(self, options: &Options) -> Result<Command> {
        if self == Self::Floor {
            return Ok(Command::new(std::env::current_exe()?));
        }
        let program = options.program(self).map(Command::new);
        program.with_context(|| format!("no binary of {self} was given"))
    }

    pub fn version(self, options: &Options) -> Result<String> {
        let (flag, before) = match self {
            Self::Floor | Self::Podnamed => ("--version", "podnamed "),
            Self::Dnsdist => ("--version", "dnsdist "),
            Self::Unbound => ("-V", "Version "),
            Self::Dnsmasq => ("--version", "Dnsmasq version "),
            Self::CoreDns => ("--version", "CoreDNS-"),
            // Its `-version` sets up the network first, and then names the CoreDNS inside it.
            Self::NodeLocal => ("-h", "node-cache image: "),
        };
        let output = self.command(options)?.arg(flag).output();
        let output = output.with_context(|| format!("cannot run {self}"))?;
        let text = String::from_utf8([output.stdout, output.stderr].concat())?;
        let version = (text.split_once(before))
            .and_then(|(_, rest)| rest.split_whitespace().next())
            .filter(|word| word.starts_with(|c: char| c.is_ascii_digit()))
            .with_context(|| format!("no version of {self} in {:?}", text.lines().next()))?;
        Ok(format!("{self} {version}"))
    }
}

pub struct Server {
    pub kind: Kind,
    pub address: SocketAddr,
    pub started: Instant,
    child: Owned,
    log: PathBuf,
}

impl Server {
    /// Returns as soon as the process exists.
    pub fn spawn(
        kind: Kind,
        source: Source,
        upstreams: &[SocketAddr],
        options: &Options,
    ) -> Result<Self> {
        Self::spawn_at(host::fresh_address(), kind, source, upstreams, options)
    }

    pub fn spawn_at(
        address: SocketAddr,
        kind: Kind,
        source: Source,
        upstreams: &[SocketAddr],
        options: &Options,
    ) -> Result<Self> {
        let folder = options.scratch.join(address.ip().to_string());
        fs::create_dir(&folder)?;
        let setup = config::Setup {
            address,
            source,
            upstreams,
            folder: &folder,
        };
        let log = folder.join("log");
        let sink = File::create(&log)?;

        let mut command = kind.command(options)?;
        command.args(setup.write(kind)?).current_dir(&folder);
        if matches!(setup.source, Source::Cluster { .. }) {
            command.env_remove("KUBECONFIG").envs(LAB_API_SERVER);
        }
        command
            .stdin(Stdio::null())
            .stdout(sink.try_clone()?)
            .stderr(sink);
        let started = Instant::now();
        Ok(Self {
            kind,
            address,
            started,
            child: Owned::spawn(&mut command)?,
            log,
        })
    }

    /// Starts a server on its files, and waits until it answers. No upstream is asked for that.
    pub fn start(kind: Kind, upstreams: &[SocketAddr], options: &Options) -> Result<Self> {
        let server = Self::spawn(kind, Source::Files, upstreams, options)?;
        if kind.has_records() {
            server.await_answer(&server.fit(&Service::fixed()[0].a()))?;
        } else {
            server.blame(server.await_format_error())?;
        }
        Ok(server)
    }

    /// A header without a question is the one thing that a mere cache answers by itself.
    fn await_format_error(&self) -> Result<()> {
        let socket = UdpSocket::bind("127.0.0.1:0")?;
        socket.set_read_timeout(Some(Duration::from_millis(20)))?;
        while self.started.elapsed() < PATIENCE && !self.process().has_ended() {
            socket.send_to(&[0; 12], self.address)?;
            if socket.recv(&mut [0; 12]).is_ok() {
                return Ok(());
            }
        }
        Err(anyhow!("it did not start"))
    }

    /// The question, with the answer that is right for this server.
    pub fn fit(&self, question: &Question) -> Question {
        if self.kind == Kind::Floor {
            question.echoed()
        } else {
            question.clone()
        }
    }

    pub fn await_answer(&self, question: &Question) -> Result<()> {
        self.poll(question, Duration::from_millis(5))
    }

    /// Asks again and again, `pause` apart, until the answer is the right one.
    pub fn poll(&self, question: &Question, pause: Duration) -> Result<()> {
        let client = Client::new(self.address, Duration::from_millis(250))?;
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.blame(client.ask(question))? {
                Some(reply) if question.is_answered_by(&reply) => return Ok(()),
                None if self.process().has_ended() => {
                    return self.blame(Err(anyhow!("it has ended")));
                }
                last if Instant::now() > deadline => {
                    return self.blame(Err(anyhow!(
                        "{}: the answer stayed {last:?}",
                        question.name
                    )));
                }
                _ => sleep(pause),
            }
        }
    }

    /// Adds this server's name and last words to an error.
    pub fn blame<T>(&self, result: Result<T>) -> Result<T> {
        result.with_context(|| {
            let log = fs::read_to_string(&self.log).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let tail = lines[lines.len().saturating_sub(10)..].join("\n");
            format!("{} failed. Its log ends:\n{tail}", self.kind)
        })
    }

    /// How many questions it has answered, by its own metrics.
    pub fn questions(&self) -> Result<f64> {
        questions_at((self.address.ip(), config::METRICS_PORT).into())
    }

    /// A sidecar that its relay refuses still answers, so only the relay can tell.
    pub fn check_has_admitted(&self) -> Result<()> {
        let metrics = (self.address.ip(), config::METRICS_PORT).into();
        let valid = sum_of_series(metrics, |line| {
            line.starts_with("podnamed_token_reviews_total{outcome=\"valid\"}")
        })?;
        ensure!(valid > 0.0, "the relay has admitted no sidecar");
        Ok(())
    }

    pub fn process(&self) -> Process {
        self.child.process()
    }
}

/// How many questions the podnamed or CoreDNS with this metrics port has answered.
pub fn questions_at(metrics: SocketAddr) -> Result<f64> {
    let counters = ["podnamed_queries_total", "coredns_dns_requests_total"];
    sum_of_series(metrics, |line| {
        counters.iter().any(|it| line.starts_with(it))
    })
}

/// How many of podnamed's answers were not ready when they were asked for.
pub fn waits_at(metrics: SocketAddr) -> Result<f64> {
    let sources = ["upstream", "stale", "error"].map(|it| format!("source=\"{it}\""));
    sum_of_series(metrics, |line| {
        line.starts_with("podnamed_queries_total") && sources.iter().any(|it| line.contains(it))
    })
}

fn sum_of_series(metrics: SocketAddr, counts: impl Fn(&&str) -> bool) -> Result<f64> {
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let url = format!("http://{metrics}/metrics");
    let text = agent.get(url).call()?.body_mut().read_to_string()?;
    let value = |line: &str| Ok(line.rsplit(' ').next().unwrap_or_default().parse::<f64>()?);
    text.lines().filter(counts).map(value).sum()
}
