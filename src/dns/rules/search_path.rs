//! The search domains that a pod's resolver adds to a name before it tries the name itself.
//!
//! Names here are in lower case, as on the wire.

use hickory_proto::rr::Name;

use super::pattern::{parent, wire};
use crate::dns::wire::read_name;
use crate::dns::zone::{Below, labels_below};

const ROOT: &[u8] = b"\0";

#[derive(Clone, Debug, PartialEq)]
pub struct SearchPath {
    cluster_domain: Name,
    /// As resolv.conf has them.
    listed: Vec<Vec<u8>>,
    /// `svc.<cluster domain>`, the cluster domain, and the node's domains. Before them comes the
    /// client's namespace, which may be any on a shared server.
    domains: Vec<Vec<u8>>,
}

/// One way to split a name into what the application asked for and a search domain.
#[derive(Clone, Copy)]
pub struct Reading<'a> {
    /// The labels that the application gave.
    pub given: &'a [u8],
    /// How many of `domains` have been tried with this one. 0 is the client's namespace.
    tried: usize,
}

impl Reading<'_> {
    /// The name that the application gave, were it a full one.
    pub fn name(&self) -> Vec<u8> {
        [self.given, ROOT].concat()
    }

    /// Such a name may well be a real one below the search domain.
    pub fn is_one_label(&self) -> bool {
        parent(self.given) == Some(&[])
    }
}

impl Default for SearchPath {
    fn default() -> Self {
        Self::new(
            &read_name(b"\x07cluster\x05local\0").unwrap_or_default(),
            &[],
        )
    }
}

impl SearchPath {
    pub fn new(cluster_domain: &Name, listed: &[Name]) -> Self {
        let cluster = wire(cluster_domain);
        let others = listed
            .iter()
            .map(wire)
            .filter(|it| it != ROOT && !it.ends_with(&cluster));
        let own = [[b"\x03svc", &*cluster].concat(), cluster.clone()];
        Self {
            cluster_domain: cluster_domain.clone(),
            listed: listed.iter().map(wire).collect(),
            domains: own.into_iter().chain(others).collect(),
        }
    }

    pub(super) fn lists(&self, domain: &[u8]) -> bool {
        self.listed.iter().any(|listed| listed == domain)
    }

    /// Whether the name has the form of a Service's or a pod's, or of one below a Service.
    pub(super) fn is_cluster_record(&self, name: &Name) -> bool {
        match labels_below(&self.cluster_domain, name).as_deref() {
            Some([below @ .., _service, _namespace, "svc"]) => Below::parse(below).is_some(),
            Some([_address, _namespace, "pod"]) => true,
            _ => false,
        }
    }

    /// What a pod means by `service`, `service.namespace` or `service.namespace.svc`.
    pub fn in_cluster(&self, short: &Name) -> Option<Name> {
        let (services, cluster) = (&self.domains[0], &self.domains[1]);
        let domain = match short.iter().collect::<Vec<_>>()[..] {
            [_] => (self.listed.iter()).find(|it| parent(it) == Some(services))?,
            [.., b"svc"] => cluster,
            _ => services,
        };
        let full = short.clone().append_domain(&read_name(domain)?).ok()?;
        self.is_cluster_record(&full).then_some(full)
    }

    pub fn readings<'a>(&self, name: &'a [u8]) -> impl Iterator<Item = Reading<'a>> {
        let after_label =
            |at: usize| Some(at + 1 + usize::from(*name.get(at).filter(|&&len| len > 0)?));
        std::iter::successors(after_label(0), move |&at| after_label(at)).filter_map(move |at| {
            let (given, rest) = name.split_at_checked(at)?;
            let is_namespace = || Some(name.get(after_label(at)?..)? == self.domains[0]);
            let listed = self.domains.iter().position(|domain| domain == rest);
            let tried = listed
                .map(|index| index + 1)
                .or_else(|| is_namespace()?.then_some(0))?;
            Some(Reading { given, tried })
        })
    }

    /// The names that a stub resolver may try next after NXDOMAIN for this one.
    pub fn later_steps(&self, name: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        self.readings(name).flat_map(|it| self.steps_after(it))
    }

    /// The same for a resolver with this very search list, and not that of another namespace.
    pub fn own_later_steps(&self, name: &[u8]) -> impl Iterator<Item = Vec<u8>> {
        (self
            .readings(name)
            .filter(|it| self.lists(&name[it.given.len()..])))
        .flat_map(|it| self.steps_after(it))
    }

    fn steps_after(&self, reading: Reading) -> impl Iterator<Item = Vec<u8>> {
        (self.endings(reading)).map(move |end| [reading.given, end].concat())
    }

    /// Whether `later` is one of the later steps of `name`.
    pub fn leads_to(&self, name: &[u8], later: &[u8]) -> bool {
        name.get(..2) == later.get(..2)
            && self.readings(name).any(|reading| {
                let end = later.strip_prefix(reading.given);
                self.endings(reading).any(|ending| Some(ending) == end)
            })
    }

    fn endings(&self, reading: Reading) -> impl Iterator<Item = &[u8]> + use<'_> {
        self.domains[reading.tried..]
            .iter()
            .map(Vec::as_slice)
            .chain([ROOT])
    }
}
