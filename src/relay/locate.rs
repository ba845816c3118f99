//! Finds a replica of the relay. Its name goes to the upstreams, since podnamed's own answer
//! about it would come from the relay.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::select_ok;
use futures_util::stream::{FuturesUnordered, StreamExt};
use hickory_proto::rr::{Name, RecordType};
use rand::seq::SliceRandom;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::answer::Verdict;
use crate::config::{Host, RelayAddress, Settings};
use crate::names::Overrides;
use crate::routes::RouteTable;
use crate::transport::stream::Connector;
use crate::transport::stub;
use crate::wire::is_conclusive;

const LOOK_UP_TIMEOUT: Duration = Duration::from_secs(3);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
/// The next upstream, or the next address, is tried beside the last after this long.
const STAGGER: Duration = Duration::from_millis(200);

pub(crate) struct Locator {
    pub address: RelayAddress,
    domain: Name,
    names: Arc<Overrides>,
    routes: RouteTable,
    /// The last ones found, which stand in while the upstreams give none.
    known: Vec<IpAddr>,
}

impl Locator {
    pub fn new(address: RelayAddress, settings: &Settings) -> Self {
        Self {
            address,
            domain: settings.rules.domain.clone(),
            names: settings.names.clone(),
            routes: settings.routes.clone(),
            known: Vec::new(),
        }
    }

    /// To any one of its addresses, so that sidecars spread over a headless Service.
    pub async fn connect(&mut self) -> Result<TcpStream, String> {
        match &self.address.host {
            Host::Address(address) => self.known = vec![*address],
            Host::Name(name) => match self.look_up(name).await {
                Some(addresses) => self.known = addresses,
                None if self.known.is_empty() => {
                    return Err(format!("the upstream gives no address for {name}"));
                }
                None => {}
            },
        }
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

    /// As in a pod, `service.namespace` and `service.namespace.svc` will do.
    async fn look_up(&self, name: &Name) -> Option<Vec<IpAddr>> {
        let suffix = match name.iter().collect::<Vec<_>>()[..] {
            [_, _] => self.domain.prepend_label("svc").ok(),
            [_, _, b"svc"] => Some(self.domain.clone()),
            _ => None,
        };
        let completed = suffix.and_then(|suffix| name.clone().append_domain(&suffix).ok());
        for name in completed.iter().chain([name]) {
            for kind in [RecordType::A, RecordType::AAAA] {
                let found = timeout(LOOK_UP_TIMEOUT, self.ask(name, kind)).await.ok()?;
                if !found.is_empty() {
                    return Some(found);
                }
            }
        }
        None
    }

    async fn ask(&self, name: &Name, kind: RecordType) -> Vec<IpAddr> {
        let addresses = |answers: Vec<hickory_proto::rr::Record>| {
            Vec::from_iter(answers.iter().filter_map(|record| record.data.ip_addr()))
        };
        let name = &self.names.end_of_aliases(name);
        if let Some((Verdict::Own(fixed), _)) = self.names.lookup(name, kind, 0) {
            return addresses(fixed.answers);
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
        while let Some(reply) = replies.next().await {
            match reply {
                Ok(reply) if is_conclusive(reply.message.metadata.response_code) => {
                    return addresses(reply.message.answers);
                }
                _ => {}
            }
        }
        Vec::new()
    }
}
