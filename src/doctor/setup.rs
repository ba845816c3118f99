//! The checks that need no name: the server, its listeners, its upstreams and its watch.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use futures_util::future::{join, join_all, join3};
use hickory_proto::op::ResponseCode;
use hickory_proto::rr::{Name, RecordType};

use super::lookup::{self, Outcome, Servers, Way, code};
use super::report::{Finding, Report, Status, finding};
use super::server::{self, Absence, Server};
use super::source;
use super::wiring::Wiring;
use crate::cluster::relay::RelayState;
use crate::config::{Error, RawSettings, ResolvConf, Settings, Source, reachable};
use crate::dns::question::PING;
use crate::dns::rules::routes::{Address, Protocol};
use crate::dns::wire::{is_conclusive, read_name};
use crate::dns::zone::Scope;
use crate::server::admin;
use crate::server::control::{self, Watch};
use crate::server::transport::stream::Connector;

/// What the check of a name builds on.
pub(super) struct Pod {
    pub settings: Settings,
    pub resolver: ResolvConf,
    pub servers: Servers,
    /// Whether a server runs, or anything shows that one should.
    pub has_sidecar: bool,
    pub is_cache_only: bool,
    /// Whether doctor runs its own server, and that cannot read the Services.
    pub is_blind: bool,
}

pub(super) async fn check(own: RawSettings, report: &mut Report) -> Result<Pod, Error> {
    let (mut settings, found) = server::find(own)?;
    let wiring = Wiring::read(&settings);
    let has_sidecar = !matches!(found, Err(Absence::NoneFound))
        || wiring.names_podnamed(&settings)
        || (["listen", "write-resolv-conf"].iter()).any(|key| settings.is_given(key));

    let connector = Connector::new(&settings.resolver.routes);
    let listeners = settings.listen.iter().filter(|_| has_sidecar);
    let (listeners, upstreams, permissions) = join3(
        join_all(listeners.map(|&address| listener(&connector, address))),
        join_all(Upstream::all(&settings, &connector)),
        source::permissions(&settings),
    )
    .await;
    let is_blind = found.is_err() && permissions.iter().any(|it| it.status != Status::Ok);
    let (server, absence) = match found {
        Ok(server) => (server, None),
        Err(absence) => {
            if is_blind {
                settings.source = Source::Nothing;
            }
            (Server::start(settings.clone()).await?, Some(absence))
        }
    };
    let status = server.status().await.map_err(Error)?;
    let is_cache_only = status.watch.relay == Some(RelayState::NotExpected);

    match &absence {
        None => report.add("settings", settings_in_effect(&status)),
        Some(absence) => report.add("settings", [own_settings(absence, has_sidecar)]),
    }
    let ignored = settings.ignored_annotations.iter();
    report.add("settings", ignored.map(|why| ignored_annotation(why)));
    let dead = settings.rules_without_effect.iter();
    report.add(
        "settings",
        dead.map(|why| super::rules::without_effect(why)),
    );
    if has_sidecar {
        report.add("wiring", wiring.check(&settings, is_cache_only));
    }
    let serving = listeners.iter().find_map(|(serving, _)| *serving);
    report.add("listener", listeners.into_iter().map(|(_, it)| it));
    report.add(
        "upstream",
        Upstream::judge(&upstreams, &settings, is_cache_only),
    );
    let unneeded = finding!(
        Ok,
        "none to read the Services, so doctor asks only cluster DNS"
    );
    match is_blind && !has_sidecar {
        true => report.add("permissions", [unneeded]),
        false => report.add("permissions", permissions),
    }
    report.add("relay", relay(&settings, &status.watch));
    match absence {
        None if !is_cache_only => report.add("watch", watch(&settings, &status.watch)),
        Some(_) if has_sidecar => report.add("watch", watch_by_metrics(settings.admin)),
        _ => {}
    }

    let replying = (upstreams.into_iter()).find(|it| it.suffix.is_none() && it.outcome.is_ok());
    let servers = Servers {
        way: match (&server, serving) {
            (Server::Running(_), Some(socket)) => Way::Control(client_of(socket)),
            (Server::Running(_), None) => Way::None,
            (Server::Own(..), Some(socket)) => Way::Listener(over(Protocol::Udp, socket)),
            (Server::Own(..), None) => Way::Control(Ipv4Addr::LOCALHOST.into()),
        },
        cluster_dns: replying.map(|upstream| upstream.address),
        podnamed: server,
        connector,
    };
    Ok(Pod {
        resolver: wiring.resolver.unwrap_or_default(),
        settings,
        servers,
        has_sidecar,
        is_cache_only,
        is_blind,
    })
}

fn settings_in_effect(status: &control::Status) -> impl Iterator<Item = Finding> {
    let (process, changed) = (status.process, status.awaiting_restart.join(", "));
    let trouble = match &status.settings_error {
        Some(why) => Some(finding!(
            Fail,
            "broken-settings",
            "the server runs with its old settings, and would not start again: {why}",
            "fix that file; no restart is needed"
        )),
        None if changed.is_empty() => None,
        None => Some(finding!(
            Warn,
            "restart-needed",
            "these settings have changed, and take effect only after a restart: {changed}",
            "restart the pod"
        )),
    };
    let origin = finding!(Ok, "taken from `podnamed serve`, process {process}");
    let values = status.origins.iter().map(|it| finding!(Ok, "{it}"));
    [origin].into_iter().chain(values).chain(trouble)
}

fn own_settings(absence: &Absence, has_sidecar: bool) -> Finding {
    const EXEC: &str =
        "run doctor in the sidecar: kubectl exec POD -c podnamed -- /podnamed doctor";
    let (why, fix) = match absence {
        Absence::NoneFound if has_sidecar => ("no running `podnamed serve` was found", EXEC),
        Absence::NoneFound => (
            "this pod has no sidecar",
            "nothing, unless it should have one; then read its annotation podnamed/skipped",
        ),
        Absence::Refused(why) => (&**why, EXEC),
        Absence::Several => (
            "several servers are running",
            "choose one with --admin or --listen",
        ),
    };
    finding!(
        Warn,
        "own-settings",
        "{why}, so doctor uses its own flags and variables",
        "{fix}"
    )
}

fn ignored_annotation(why: &str) -> Finding {
    let fix = "correct it where it is set; until then podnamed runs without the change";
    finding!(Warn, "ignored-annotation", "{why}", "{fix}")
}

fn over(protocol: Protocol, listener: SocketAddr) -> Address {
    let socket = reachable(listener);
    Address { socket, protocol }
}

/// The address from which the kernel sends to a listener of its own.
fn client_of(listener: SocketAddr) -> IpAddr {
    match reachable(listener).ip() {
        IpAddr::V4(ip) if ip.is_loopback() => Ipv4Addr::LOCALHOST.into(),
        ip => ip,
    }
}

/// Also returns the address if it serves this pod over UDP.
async fn listener(connector: &Connector, address: SocketAddr) -> (Option<SocketAddr>, Finding) {
    let ping = read_name(PING).unwrap_or_default();
    let ask = async |how| lookup::ask(connector, &over(how, address), &ping, RecordType::A).await;
    let (udp, tcp) = join(ask(Protocol::Udp), ask(Protocol::Tcp)).await;
    let serves = code(&udp).is_some_and(|code| code != ResponseCode::Refused);
    let protocol = if udp.is_err() { "UDP" } else { "TCP" };
    let finding = match udp.and(tcp) {
        Err(error) => finding!(
            Fail,
            "not-listening",
            "{address} gives no reply over {protocol}: {error}",
            "read the server's log: kubectl logs POD -c podnamed"
        ),
        Ok(_) if serves => finding!(Ok, "{address} answers over UDP and TCP"),
        Ok(_) => finding!(
            Fail,
            "not-allowed",
            "{address} refuses this pod's own queries",
            "add the pod's address and 127.0.0.0/8 to --allow"
        ),
    };
    (serves.then_some(address), finding)
}

struct Upstream {
    address: Address,
    /// The domain, if this is a route.
    suffix: Option<Name>,
    outcome: Outcome,
}

impl Upstream {
    /// Asks a route about its domain, and the others about the Service that every cluster has.
    fn all(
        settings: &Settings,
        via: &Connector,
    ) -> impl Iterator<Item = impl Future<Output = Self>> {
        let (routes, domain) = (&settings.resolver.routes, &settings.zone.domain);
        let routed = (routes.by_suffix.iter())
            .flat_map(|(suffix, addresses)| addresses.iter().map(move |to| (to, Some(suffix))));
        let all = routes.default.iter().map(|to| (to, None)).chain(routed);
        all.map(move |(address, suffix)| async move {
            let known = Name::from_ascii("kubernetes.default.svc");
            let known = known.and_then(|it| it.append_domain(domain)).ok();
            let name = suffix.or(known.as_ref()).unwrap_or(domain);
            Self {
                outcome: lookup::ask(via, address, name, RecordType::A).await,
                address: address.clone(),
                suffix: suffix.cloned(),
            }
        })
    }

    fn judge(all: &[Self], settings: &Settings, is_cache_only: bool) -> Vec<Finding> {
        let knows_cluster =
            |it: &Self| it.suffix.is_none() && code(&it.outcome) == Some(ResponseCode::NoError);
        let needs_none = is_cache_only
            || matches!(settings.source, Source::File(_) | Source::Demo)
            || settings.selection.scopes.contains(&Scope::All);
        let lacks_cluster_dns = !needs_none && !all.iter().any(knows_cluster);
        let none = settings.resolver.routes.default.is_empty().then(|| {
            let fix = "pass --upstream with cluster DNS's address";
            finding!(
                Fail,
                "no-upstream",
                "podnamed has no upstream to forward to",
                "{fix}"
            )
        });
        let each = (all.iter()).map(|it| it.finding(lacks_cluster_dns, is_cache_only));
        none.into_iter().chain(each).collect()
    }

    fn finding(&self, lacks_cluster_dns: bool, is_cache_only: bool) -> Finding {
        let (address, is_default) = (&self.address, self.suffix.is_none());
        let (who, flag) = match &self.suffix {
            Some(suffix) => (format!("{address}, for {},", suffix.to_ascii()), "--route"),
            None => (address.to_string(), "--upstream"),
        };
        // A server outside the cluster may refuse the cluster's names.
        let is_expected = |code| is_cache_only && is_default && code == ResponseCode::Refused;
        match (self.outcome.as_ref()).map(|it| (it.code, it.status(), it.milliseconds)) {
            Err(error) => finding!(
                Fail,
                "upstream-silent",
                "{who} gives no reply: {error}",
                "check the address in {flag}, that its server runs, and that no NetworkPolicy blocks it"
            ),
            Ok((code, status, _)) if !is_conclusive(code) && !is_expected(code) => finding!(
                Fail,
                "upstream-failing",
                "{who} answers {status}",
                "read that server's log, or name another in {flag}"
            ),
            Ok(_) if is_default && lacks_cluster_dns => finding!(
                Warn,
                "not-cluster-dns",
                "{who} does not know the Service default/kubernetes, so names in namespaces that \
                 podnamed does not watch will not resolve",
                "give cluster DNS's address in --upstream, and check --cluster-domain"
            ),
            Ok((.., milliseconds)) => finding!(Ok, "{who} answers in {milliseconds} ms"),
        }
    }
}

fn relay(settings: &Settings, watch: &Watch) -> Option<Finding> {
    let Source::Relay(address) = &settings.source else {
        return None;
    };
    let error = watch.last_error.as_deref().unwrap_or("it is silent");
    Some(match watch.relay {
        Some(RelayState::Watching) => finding!(Ok, "{address} answers, and its watch is up"),
        Some(RelayState::NotExpected) => finding!(
            Note,
            "cache-only",
            "podnamed works as a cache only, without the relay: {error}",
            "nothing, unless this pod needs the cluster's names; then give it dnsPolicy: ClusterFirst"
        ),
        Some(RelayState::Unreachable) | None => finding!(
            Fail,
            "relay-unreachable",
            "{address} gives no reply: {error}",
            "check --watch-from, that the relay has ready pods, and that no NetworkPolicy blocks it"
        ),
        Some(RelayState::Refuses) => finding!(
            Fail,
            "relay-refuses",
            "{address} refuses this pod",
            "add this pod's range to the relay's --allow"
        ),
        Some(RelayState::WantsToken) => finding!(
            Fail,
            "relay-wants-token",
            "{address} refuses this pod: {error}",
            "give the sidecar a projected token with the audience podnamed, as `podnamed inject` does"
        ),
        Some(RelayState::NoRelay) => finding!(
            Fail,
            "not-a-relay",
            "{address} does not speak the relay's protocol",
            "in --watch-from, use the port of the relay's --relay, which is 9154 with the Helm chart"
        ),
        Some(RelayState::NotWatching) => finding!(
            Fail,
            "relay-watch-down",
            "{address} answers, but it cannot reach the API server",
            "run doctor in one of the relay's pods"
        ),
    })
}

fn watch(settings: &Settings, watch: &Watch) -> impl Iterator<Item = Finding> {
    let (services, endpoints) = (watch.services, watch.endpoints);
    let so_far = match settings.source {
        Source::Relay(_) => "looked up so far",
        _ => "loaded",
    };
    let loaded = format!("Services {so_far}: {services}, endpoints: {endpoints}");
    let state = match (&settings.source, &watch.last_error) {
        (Source::Nothing, _) => finding!(Ok, "off (--no-watch): every name is forwarded"),
        (Source::Demo, _) => finding!(Ok, "the demo; {loaded}"),
        (Source::File(path), _) => finding!(Ok, "the file {path:?}; {loaded}"),
        _ if watch.is_up => finding!(Ok, "up; {loaded}"),
        (_, Some(error)) => watch_down(&format!("; {loaded}; the last error: {error}")),
        (_, None) => watch_down(&format!("; {loaded}")),
    };
    let (dropped, limit) = (watch.services_dropped, settings.max_endpoints);
    let over_limit = finding!(
        Warn,
        "max-endpoints",
        "Services dropped and left to cluster DNS because --max-endpoints is {limit}: {dropped}",
        "watch fewer Services with --service, or raise --max-endpoints along with the memory limit"
    );
    [state]
        .into_iter()
        .chain((dropped > 0).then_some(over_limit))
}

fn watch_down(details: &str) -> Finding {
    finding!(
        Fail,
        "watch-down",
        "down, so records are old or missing{details}",
        "fix any failure above; podnamed tries again within 15 s, and its log has the details"
    )
}

/// The admin port answers any user, where the control socket does not.
fn watch_by_metrics(admin: SocketAddr) -> Option<Finding> {
    let error = match admin::get(admin, "/metrics", server::TIMEOUT) {
        Ok((true, text)) if text.contains("podnamed_build_info") => {
            return (text.contains("\npodnamed_watch_up 0")).then(|| watch_down(""));
        }
        Ok(_) => "its reply is not podnamed's metrics".into(),
        Err(error) => error.to_string(),
    };
    Some(finding!(
        Fail,
        "no-admin",
        "cannot read the state of the watch from the admin port, {admin}: {error}",
        "check --admin, and read the server's log"
    ))
}
