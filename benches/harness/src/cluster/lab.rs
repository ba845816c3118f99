//! The test lab: a real Kubernetes of one node.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, setns};

use super::{Api, NAMESPACE};
use crate::host::{Core, output};
use crate::kind::Source;
use crate::options::Options;
use crate::process::Process;

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/lab/cluster");
/// In a `/run` that `benches/run` has made for the harness alone.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// `benches/run` starts the harness in a PID namespace, whose end takes the lab along.
pub struct Lab {
    pub api: Api,
    state: PathBuf,
    /// For CoreDNS. It is a service account's, so that the API server checks and queues requests as it does a pod's.
    pub kubeconfig: PathBuf,
}

impl Lab {
    /// Starts the lab and moves this thread into its network.
    pub fn enter(options: &Options) -> Result<Self> {
        let state = options.scratch.join("lab");
        cluster(&state, "up")?;
        let keeper = fs::read_to_string(state.join("keeper.pid"))?;
        let network = File::open(format!("/proc/{}/ns/net", keeper.trim()))?;
        setns(network, CloneFlags::CLONE_NEWNET).context("cannot enter the lab's network")?;

        let admin = state.join("admin.kubeconfig");
        let lab = Self {
            api: Api::connect(&admin)?,
            kubeconfig: state.join("reader.kubeconfig"),
            state,
        };
        lab.kubectl(&format!("create namespace {NAMESPACE}"))?;
        lab.kubectl(&format!("create serviceaccount reader -n {NAMESPACE}"))?;
        lab.kubectl("create clusterrole reader --verb=list,watch --resource=services,endpointslices,endpoints,namespaces")?;
        lab.kubectl(&format!("create clusterrolebinding reader --clusterrole=reader --serviceaccount={NAMESPACE}:reader"))?;
        lab.kubectl(&format!("create clusterrolebinding reviewer --clusterrole=system:auth-delegator --serviceaccount={NAMESPACE}:reader"))?;
        let token = lab.kubectl(&format!(
            "create token reader -n {NAMESPACE} --duration=48h"
        ))?;
        lab.mount_service_account(&token)?;
        fs::copy(&admin, &lab.kubeconfig)?;
        for change in [
            format!("set-credentials reader --token={token}"),
            format!("set-context lab --user=reader --namespace={NAMESPACE}"),
        ] {
            output(
                Command::new("kubectl")
                    .env("KUBECONFIG", &lab.kubeconfig)
                    .arg("config")
                    .args(change.split_whitespace()),
            )?;
        }
        Ok(lab)
    }

    /// podnamed is measured with a pod's credentials, since a kubeconfig makes it run more code.
    fn mount_service_account(&self, token: &str) -> Result<()> {
        let folder = Path::new(SERVICE_ACCOUNT);
        fs::create_dir_all(folder)?;
        fs::write(folder.join("token"), token.trim())?;
        fs::write(folder.join("namespace"), NAMESPACE)?;
        fs::copy(self.state.join("ca.crt"), folder.join("ca.crt"))?;
        Ok(())
    }

    /// Leaves only etcd and the API server, so that nothing else watches or writes.
    pub fn cut_down(&self) -> Result<()> {
        for part in [
            "kubelet",
            "containerd",
            "proxy",
            "dns",
            "scheduler",
            "controller-manager",
        ] {
            self.run(&format!("stop {part}"))?;
        }
        // With kube-proxy's rules, every packet would pay for connection tracking.
        self.run("run nft flush ruleset")?;
        Ok(())
    }

    /// Runs the lab's script, as in `bundle NAME PATH`.
    pub fn run(&self, arguments: &str) -> Result<String> {
        cluster(&self.state, arguments)
    }

    /// With no flags, podnamed watches the suites' namespace.
    pub fn source<'a>(&'a self, flags: &'a [&'a str]) -> Source<'a> {
        Source::Cluster {
            kubeconfig: &self.kubeconfig,
            flags,
        }
    }

    pub fn api_server(&self) -> Result<Process> {
        Process::named("kube-apiserver")
    }

    /// Kills the API server and starts it again. No watch can resume after that: the new one
    /// knows no history, and something was written that no watcher has seen.
    pub fn restart_api_server(&self, outage: Duration) -> Result<()> {
        self.kubectl(&format!(
            "annotate --overwrite namespace {NAMESPACE} restart={}",
            fastrand::u64(..)
        ))?;
        self.run("stop apiserver")?;
        sleep(outage);
        self.run("start apiserver")?;
        self.api.await_ready()
    }

    /// Keeps the cluster off the core of the server under test, until the next restart.
    pub fn step_aside(&self) -> Result<()> {
        ["kube-apiserver", "etcd", "kubectl"]
            .into_iter()
            .try_for_each(|name| Core::Load.confine(Process::named(name)?))
    }

    pub fn kubectl(&self, arguments: &str) -> Result<String> {
        self.run(&format!("run kubectl {arguments}"))
    }
}

fn cluster(state: &Path, arguments: &str) -> Result<String> {
    output(
        Command::new(SCRIPT)
            .env("LAB_STATE", state)
            .args(arguments.split(' ')),
    )
}
