//! A headless Service: the objects that describe it, and the answers that follow from them.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::dns::Question;

pub const NAMESPACE: &str = "bench";
pub const PORT: u16 = 8080;
/// As the EndpointSlice controller cuts them.
const PODS_IN_SLICE: usize = 100;

#[derive(Clone, Copy)]
pub struct Pod(u32);

impl Pod {
    /// A pod whose name and address no other has had.
    pub fn fresh() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(100);
        Self(NEXT.fetch_add(1, Relaxed))
    }

    /// Three digits in each octet, so that the names of all pods are equally long.
    pub fn address(self) -> Ipv4Addr {
        let octet = |place: u32| 100 + (self.0 / 150_u32.pow(place) % 150) as u8;
        Ipv4Addr::new(10, octet(2), octet(1), octet(0))
    }
}

#[derive(Clone)]
pub struct Service {
    pub name: String,
    pub pods: Vec<Pod>,
}

impl Service {
    pub fn new(name: &str, pods: usize) -> Self {
        Self {
            name: name.to_owned(),
            pods: (0..pods).map(|_| Pod::fresh()).collect(),
        }
    }

    pub fn numbered(numbers: std::ops::Range<usize>, pods: usize) -> Vec<Self> {
        numbers
            .map(|number| Self::new(&format!("app-{number:04}"), pods))
            .collect()
    }

    /// What servers hold when they do not watch: a Service of one pod, and one of ten.
    pub fn fixed() -> [Self; 2] {
        [("db", 0..1), ("web", 1..11)].map(|(name, pods)| Self {
            name: name.into(),
            pods: pods.map(Pod).collect(),
        })
    }

    pub fn domain(&self) -> String {
        format!("{}.{NAMESPACE}.svc.cluster.local", self.name)
    }

    pub fn targets(&self) -> impl Iterator<Item = String> {
        self.pods.iter().map(|&pod| self.name_of(pod))
    }

    fn name_of(&self, pod: Pod) -> String {
        format!(
            "{}.{}",
            pod.address().to_string().replace('.', "-"),
            self.domain()
        )
    }

    pub fn a(&self) -> Question {
        Question::a(&self.domain(), self.pods.iter().map(|pod| pod.address()))
    }

    pub fn srv(&self) -> Question {
        Question::srv(
            &format!("_http._tcp.{}", self.domain()),
            PORT,
            self.targets(),
        )
    }

    /// The question for one pod's own name.
    pub fn pod(&self, index: usize) -> Question {
        let pod = self.pods[index];
        Question::a(&self.name_of(pod), [pod.address()])
    }

    fn pod_name(&self, pod: Pod) -> String {
        format!("{}-74df5dddbc-{:05x}", self.name, pod.0)
    }

    /// As [`Self::pod`], by a name that only podnamed has.
    pub fn pod_by_name(&self, index: usize) -> Question {
        let pod = self.pods[index];
        Question::a(
            &format!("{}.{}", self.pod_name(pod), self.domain()),
            [pod.address()],
        )
    }

    /// The answer under `--endpoint-names pod`.
    pub fn srv_by_pod_name(&self) -> Question {
        let targets = (0..self.pods.len()).map(|index| self.pod_by_name(index).name);
        Question::srv(&self.domain(), PORT, targets)
    }

    /// The Service, then its slices.
    pub fn objects(&self) -> Vec<Value> {
        let service = json!({
            "apiVersion": "v1", "kind": "Service",
            "metadata": {"name": self.name, "namespace": NAMESPACE},
            "spec": {
                "clusterIP": "None", "selector": {"app": self.name},
                "ports": [{"name": "http", "port": PORT, "protocol": "TCP"}],
            },
        });
        let slices = (0..self.pods.len())
            .step_by(PODS_IN_SLICE)
            .map(|first| self.slice_of(first));
        [service].into_iter().chain(slices).collect()
    }

    /// The slice that holds the pod at `index`, with all the fields that the controller writes.
    pub fn slice_of(&self, index: usize) -> Value {
        let number = index / PODS_IN_SLICE;
        let pods = self
            .pods
            .iter()
            .skip(number * PODS_IN_SLICE)
            .take(PODS_IN_SLICE);
        let endpoint = |pod: &Pod| {
            json!({
                "addresses": [pod.address().to_string()],
                "conditions": {"ready": true, "serving": true, "terminating": false},
                "nodeName": format!("node-{:04}", pod.0 % 5000),
                "targetRef": {
                    "kind": "Pod", "namespace": NAMESPACE,
                    "name": self.pod_name(*pod),
                    "uid": format!("{:08x}-5f1c-4d0e-9a57-3c6e8b1d2f40", pod.0),
                },
            })
        };
        json!({
            "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice",
            "metadata": {
                "name": format!("{}-{number}", self.name), "namespace": NAMESPACE,
                "labels": {"kubernetes.io/service-name": self.name},
            },
            "addressType": "IPv4",
            "ports": [{"name": "http", "port": PORT, "protocol": "TCP"}],
            "endpoints": pods.map(endpoint).collect::<Vec<_>>(),
        })
    }
}
