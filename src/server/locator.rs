//! Finds a replica of the relay. Its name goes to the upstreams, since podnamed's own answer
//! about it would come from the relay.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use futures_util::stream::{FuturesUnordered, StreamExt};
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, Record, RecordType};
use rand::seq::SliceRandom;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::cluster::relay::Unreachable;
use crate::config::{Host, RelayAddress, Settings};
use crate::dns::answer::Verdict;
use crate::dns::rules::Rules;
use crate::dns::rules::routes::RouteTable;
use crate::dns::wire::is_conclusive;
use crate::server::transport::stream::Connector;
use crate::server::transport::stub;

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The next upstream, or the next address, is tried beside the last after this long.
const STAGGER: Duration = Duration::from_millis(200);

pub struct Locator {
    pub address: RelayAddress,
    domain: Name,
    rules: Arc<Rules>,
    routes: RouteTable,
    /// The last ones found, which stand in while the upstreams fail.
    known: Vec<IpAddr>,
    was_found: bool,
}

/// What the upstreams say of a name's addresses.
enum Found {
    Addresses(Vec<IpAddr>),
    Nothing,
    Refused,
    Failed,
}

impl Found {
    fn among(answers: &[Record]) -> Self {
        match Vec::from_iter(answers.iter().filter_map(|record| record.data.ip_addr())) {
            none if none.is_empty() => Self::Nothing,
            addresses => Self::Addresses(addresses),
        }
    }
}

impl Locator {
    pub fn new(address: RelayAddress, settings: &Settings) -> Self {
        Self {
            address,
            domain: settings.zone.domain.clone(),
            rules: settings.resolver.rules.clone(),
            routes: settings.resolver.routes.clone(),
            known: Vec::new(),
            was_found: false,
        }
    }

    /// Any one of its addresses, so that sidecars spread over a headless Service.
    pub async fn reach(&mut self) -> Result<TcpStream, Unreachable> {
        match &self.address.host {
            Host::Address(address) => self.known = vec![*address],
            Host::Name(name) => {
                match self.look_up(name).await {
                    Found::Addresses(addresses) => (self.known, self.was_found) = (addresses, true),
                    // The old address may be another Service's by now.
                    Found::Nothing => self.known.clear(),
                    Found::Refused | Found::Failed => {}
                }
                if self.known.is_empty() {
                    return Err(self.why_not_found(name).await);
                }
            }
        }
        self.connect_to_known().await.map_err(Unreachable::Other)
    }

    /// Cluster DNS always knows the API server's Service, even when the relay's is gone.
    async fn why_not_found(&self, relay: &Name) -> Unreachable {
        let is_a_service = self.domain.zone_of(relay) || relay.iter().next_back() == Some(b"svc");
        let api_server = Name::from_ascii("kubernetes.default.svc")
            .and_then(|name| name.append_domain(&self.domain));
        if let (Ok(name), true) = (api_server, is_a_service && !self.was_found)
            && matches!(self.addresses(&name).await, Found::Nothing | Found::Refused)
        {
            return Unreachable::NoClusterDns(name.into());
        }
        Unreachable::Other(format!("the upstream gives no address for {relay}"))
    }

    async fn connect_to_known(&mut self) -> Result<TcpStream, String> {
        self.known.shuffle(&mut rand::rng());
        let tries = (0..).zip(&self.known).map(|(turn, &address)| {
            let address = SocketAddr::new(address, self.address.port);
            Box::pin(async move {
                sleep(STAGGER * turn).await;
                TcpStream::connect(address).await
            })
        });
        let connected = timeout(CONNECT_TIMEOUT, select_ok(tries)).await;
        let (stream, _) = (connected.unwrap_or_else(|late| Err(late.into())))
            .map_err(|error| format!("cannot connect to the relay: {error}"))?;
        stream
            .set_nodelay(true)
            .map_err(|error| error.to_string())?;
        Ok(stream)
    }

    /// As in a pod, a Service's short name will do.
    async fn look_up(&self, name: &Name) -> Found {
        let completed = (self.rules.search.in_cluster(name)).filter(|_| !self.rules.resolves(name));
        let Some(completed) = completed else {
            return self.addresses(name).await;
        };
        match self.addresses(&completed).await {
            found @ Found::Addresses(_) => found,
            Found::Nothing => self.addresses(name).await,
            failed => match self.addresses(name).await {
                Found::Nothing => failed,
                found => found,
            },
        }
    }

    async fn addresses(&self, name: &Name) -> Found {
        let ask = async |kind| {
            let found = timeout(LOOK_UP_TIMEOUT, self.ask(name, kind)).await;
            found.unwrap_or(Found::Failed)
        };
        match ask(RecordType::A).await {
            Found::Nothing => ask(RecordType::AAAA).await,
            found => found,
        }
    }

    async fn ask(&self, name: &Name, kind: RecordType) -> Found {
        let name = &self.rules.end_of_aliases(name);
        if let Some((Verdict::Own(fixed), _)) = self.rules.lookup(name, kind, 0) {
            return Found::among(&fixed.answers);
        }
        let connector = Connector::new(&self.routes);
        let ask = async |(turn, upstream)| {
            sleep(STAGGER * turn).await;
            stub::ask(&connector, upstream, name, kind).await
        };
        let mut replies: FuturesUnordered<_> = (0..)
            .zip(self.routes.upstreams_for(name))
            .map(ask)
            .collect();
        let mut found = Found::Refused;
        while let Some(reply) = replies.next().await {
            match reply.map(|reply| (reply.message.metadata.response_code, reply.message.answers)) {
                Ok((code, answers)) if is_conclusive(code) => return Found::among(&answers),
                Ok((ResponseCode::Refused, _)) => {}
                _ => found = Found::Failed,
            }
        }
        found
    }
}
