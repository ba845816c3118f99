//! A pod of the lab that looks names up, with or without a sidecar from `podnamed inject`.

use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::json;

use crate::cluster::{Lab, NAMESPACE};
use crate::host::output;
use crate::options::Options;

const IMAGE: &str = "localhost/backend:bench";
const SIDECAR_IMAGE: &str = "localhost/podnamed:bench";
const SIDECAR_METRICS_PORT: u16 = 9153;

pub struct Backend<'a> {
    lab: &'a Lab,
    pod: String,
}

impl<'a> Backend<'a> {
    pub fn load_images(lab: &Lab, options: &Options) -> Result<()> {
        let harness = std::env::current_exe()?;
        lab.run(&format!("bundle {IMAGE} {}", harness.display()))?;
        let podnamed = options.binary.display();
        lab.run(&format!("wrap {SIDECAR_IMAGE} {podnamed}"))
            .map(drop)
    }

    /// The pod has the kubelet's usual resolv.conf, but for its nameserver. With `inject`, it
    /// gets a sidecar in front of that, with these flags.
    pub fn create(
        lab: &'a Lab,
        nameserver: IpAddr,
        inject: Option<&[String]>,
        options: &Options,
    ) -> Result<Self> {
        let pod = format!("backend-{nameserver}").replace('.', "-");
        let own_domain = format!("{NAMESPACE}.svc.cluster.local");
        let manifest = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": pod, "namespace": NAMESPACE},
            "spec": {
                "terminationGracePeriodSeconds": 1,
                "dnsPolicy": "None",
                "dnsConfig": {
                    "nameservers": [nameserver],
                    "searches": [own_domain, "svc.cluster.local", "cluster.local"],
                    "options": [{"name": "ndots", "value": "5"}],
                },
                "containers": [{"name": "app", "image": IMAGE}],
            },
        });
        let file = options.scratch.join(&pod);
        fs::write(&file, manifest.to_string())?;
        if let Some(flags) = inject {
            let mut inject = Command::new(&options.binary);
            inject.args(["inject", "--image", SIDECAR_IMAGE]);
            fs::write(&file, output(inject.args(flags).arg(&file))?)?;
        }
        lab.kubectl(&format!("apply -f {}", file.display()))?;
        Ok(Self { lab, pod })
    }

    pub fn await_all(lab: &Lab) -> Result<()> {
        let wait = "wait pods --all --for=condition=Ready --timeout=180s";
        lab.kubectl(&format!("{wait} -n {NAMESPACE}")).map(drop)
    }

    pub fn delete_all(lab: &Lab) -> Result<()> {
        (lab.kubectl(&format!("delete pods --all -n {NAMESPACE}"))).map(drop)
    }

    pub fn sidecar_metrics(&self) -> Result<SocketAddr> {
        let ip = self.kubectl("get pod", "-o jsonpath={.status.podIP}")?;
        Ok(SocketAddr::new(ip.parse()?, SIDECAR_METRICS_PORT))
    }

    /// The time of each look-up in milliseconds, and whether it succeeded.
    pub fn look_up(
        &self,
        names: &[String],
        threads: usize,
        seconds: usize,
    ) -> Result<Vec<(f64, bool)>> {
        let (harness, names) = (std::env::current_exe()?, names.join(","));
        let command = format!(
            "-c app -- {} --look-up {threads},{seconds},{names}",
            harness.display()
        );
        let read = |line: &str| {
            let (time, succeeded) = line.split_once(' ').context("a short line")?;
            Ok((time.parse()?, succeeded.parse()?))
        };
        self.kubectl("exec", &command)?.lines().map(read).collect()
    }

    fn kubectl(&self, verb: &str, rest: &str) -> Result<String> {
        (self.lab).kubectl(&format!("{verb} {} -n {NAMESPACE} {rest}", self.pod))
    }
}
