//! Each server's configuration: its defaults, with a cache, expired answers, the same records and
//! upstreams, and metrics where they are an option. None may reach for anything but those upstreams.
//!
//! Every line suits both the packaged release and the current one.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use crate::cluster::{PORT, Service};
use crate::kind::{Kind, Source};

/// Below the ports that the servers pick for their own queries.
pub const METRICS_PORT: u16 = 953;
const HEALTH_PORT: u16 = 955;
const SETUP_METRICS_PORT: u16 = 956;

pub struct Setup<'a> {
    pub address: SocketAddr,
    pub source: Source<'a>,
    pub upstreams: &'a [SocketAddr],
    pub folder: &'a Path,
}

impl Setup<'_> {
    /// Writes the server's files into the folder, and returns its arguments.
    pub fn write(&self, kind: Kind) -> Result<Vec<String>> {
        let (config, arguments) = match kind {
            Kind::Floor => return Ok(vec!["--floor".into(), self.address.to_string()]),
            Kind::Podnamed => return self.podnamed(),
            Kind::Dnsdist => (
                self.dnsdist(),
                "--supervised --disable-syslog --config config",
            ),
            Kind::Unbound => (self.unbound(), "-d -c config"),
            Kind::Dnsmasq => (self.dnsmasq(), "--keep-in-foreground --conf-file=config"),
            Kind::NodeLocal => return self.node_local(),
            Kind::CoreDns => (self.coredns()?, "-conf config"),
        };
        fs::write(self.folder.join("config"), config)?;
        Ok(arguments.split(' ').map(String::from).collect())
    }

    fn podnamed(&self) -> Result<Vec<String>> {
        let mut arguments = vec![
            "serve".into(),
            format!("--listen={}", self.address),
            format!("--admin={}:{METRICS_PORT}", self.address.ip()),
            "--cluster-domain=cluster.local".into(),
        ];
        arguments.extend(
            self.upstreams
                .iter()
                .map(|upstream| format!("--upstream={upstream}")),
        );
        match self.source {
            Source::Files => {
                let items: Vec<_> = Service::fixed().iter().flat_map(Service::objects).collect();
                let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
                fs::write(self.folder.join("objects.json"), list.to_string())?;
                arguments.push("--objects=objects.json".into());
            }
            Source::Cluster { flags, .. } => {
                arguments.extend(flags.iter().map(|&flag| flag.into()));
            }
            Source::Flags(flags) => arguments.extend_from_slice(flags),
            Source::Nothing | Source::Blocks(_) => arguments.push("--no-watch".into()),
        }
        Ok(arguments)
    }

    /// It gives expired answers only once its health check has found every upstream down.
    fn dnsdist(&self) -> String {
        let [single, many] = Service::fixed();
        let raw_srv = |target: String| {
            let labels = lines(target.split('.'), |label| {
                format!("\\{:03}{label}", label.len())
            });
            let [high, low] = PORT.to_be_bytes();
            format!(
                "'\\000\\000\\000\\010\\{high:03}\\{low:03}{}\\000',",
                labels.replace('\n', "")
            )
        };
        format!(
            "setSecurityPollSuffix('')
            setLocal('{address}')
            setUDPMultipleMessagesVectorSize(64)
            getPool(''):setCache(newPacketCache(10000, {{keepStaleData=true}}))
            setStaleCacheEntriesTTL(86400)
            addAction(QNameRule('{a}'), SpoofAction('{ip}'))
            addAction(QNameRule('{srv}'), SpoofRawAction({{ {targets} }}))
            {upstreams}",
            address = self.address,
            a = single.domain(),
            ip = single.pods[0].address(),
            srv = many.srv().name,
            targets = lines(many.targets(), raw_srv),
            upstreams = lines(self.upstreams, |upstream| format!(
                "newServer({{address='{upstream}', checkName='check.example'}})"
            )),
        )
    }

    /// The times for expired answers are those of RFC 8767, and the defaults of newer releases.
    fn unbound(&self) -> String {
        format!(
            "server:
              interface: {ip}
              username: \"\"
              chroot: \"\"
              directory: \"\"
              pidfile: \"\"
              use-syslog: no
              module-config: iterator
              do-not-query-localhost: no
              prefetch: yes
              serve-expired: yes
              serve-expired-ttl: 86400
              serve-expired-client-timeout: 1800
              {records}
            remote-control:
              control-enable: no
            forward-zone:
              name: .
              {upstreams}",
            ip = self.address.ip(),
            records = lines(zone_text(), |record| format!("local-data: \"{record}\"")),
            upstreams = lines(self.upstreams, |upstream| format!(
                "forward-addr: {}",
                upstream.ip()
            )),
        )
    }

    fn dnsmasq(&self) -> String {
        let [single, many] = Service::fixed();
        let srv = many.srv().name;
        format!(
            "listen-address={ip}
            bind-interfaces
            no-resolv
            no-hosts
            pid-file=
            log-facility=-
            use-stale-cache
            fast-dns-retry
            host-record={a},{address}
            {targets}{upstreams}",
            ip = self.address.ip(),
            a = single.domain(),
            address = single.pods[0].address(),
            targets = lines(many.targets(), |target| format!(
                "srv-host={srv},{target},{PORT},0,10"
            )),
            upstreams = lines(self.upstreams, |upstream| format!(
                "server={}",
                upstream.ip()
            )),
        )
    }

    /// kubeadm's Corefile, as far as it touches a query. kubeadm turns the cache off for the
    /// cluster domain with an option that the packaged CoreDNS lacks; two blocks do the same.
    fn coredns(&self) -> Result<String> {
        let ip = self.address.ip();
        let common = format!("bind {ip}\n errors\n prometheus {ip}:{METRICS_PORT}\n loadbalance");
        if let Source::Blocks(blocks) = self.source {
            return Ok(corefile(&common, blocks));
        }
        if let Source::Nothing = self.source {
            return Ok(self.node_local_corefile());
        }
        let records = if let Source::Cluster { kubeconfig, .. } = self.source {
            format!(
                "kubernetes cluster.local {{\n kubeconfig {} lab\n pods insecure\n ttl 30\n }}",
                kubeconfig.display()
            )
        } else {
            let soa = "cluster.local. 5 IN SOA ns.cluster.local. admin.cluster.local. 1 5 5 5 5";
            fs::write(
                self.folder.join("zone"),
                format!("{soa}\n{}\n", zone_text().join("\n")),
            )?;
            "file zone".into()
        };
        Ok(format!(
            "cluster.local {{
              {common}
              {records}
            }}
            . {{
              {common}
              forward . {upstreams}
              cache 30 {{
                serve_stale
              }}
            }}",
            upstreams = self.upstream_list(),
        ))
    }

    /// It makes its Corefile from a template, and again whenever the template's folder changes.
    fn node_local(&self) -> Result<Vec<String>> {
        let template = self.folder.join("template");
        fs::create_dir(&template)?;
        fs::write(template.join("Corefile"), self.node_local_corefile())?;
        let ip = self.address.ip();
        let arguments = format!(
            "-localip={ip} -setupinterface=false -setupiptables=false -conf=config
            -basecorefile=template/Corefile -kubednscm=template
            -metrics-listen-address={ip}:{SETUP_METRICS_PORT}"
        );
        Ok(arguments.split_whitespace().map(String::from).collect())
    }

    /// That of `nodelocaldns.yaml` in Kubernetes, with `serve_stale`. It has no `loop`, whose probes
    /// would go over TCP: the benchmark's upstream has only UDP, and would be checked for ever.
    fn node_local_corefile(&self) -> String {
        let (ip, upstreams) = (self.address.ip(), self.upstream_list());
        let common = format!("errors\n reload\n bind {ip}\n prometheus {ip}:{METRICS_PORT}");
        let cache = "cache 30 {\n serve_stale\n }";
        let over_tcp = format!("forward . {upstreams} {{\n force_tcp\n }}");
        let cluster = format!(
            "cache {{\n success 9984 30\n denial 9984 5\n serve_stale\n }}
            {over_tcp}
            health {ip}:{HEALTH_PORT}"
        );
        let blocks = [
            ("cluster.local", cluster),
            ("in-addr.arpa", format!("{cache}\n {over_tcp}")),
            ("ip6.arpa", format!("{cache}\n {over_tcp}")),
            (".", format!("{cache}\n forward . {upstreams}")),
        ];
        corefile(&common, &blocks)
    }

    fn upstream_list(&self) -> String {
        Vec::from_iter(self.upstreams.iter().map(ToString::to_string)).join(" ")
    }
}

fn corefile(common: &str, blocks: &[(&str, String)]) -> String {
    lines(blocks, |(zone, plugins)| {
        format!("{zone} {{\n {common}\n {plugins}\n }}")
    })
}

fn zone_text() -> Vec<String> {
    let [single, many] = Service::fixed();
    let mut records = vec![format!(
        "{}. 5 IN A {}",
        single.domain(),
        single.pods[0].address()
    )];
    for (target, pod) in many.targets().zip(&many.pods) {
        records.push(format!(
            "{}. 5 IN SRV 0 10 {PORT} {target}.",
            many.srv().name
        ));
        records.push(format!("{target}. 5 IN A {}", pod.address()));
    }
    records
}

fn lines<T>(items: impl IntoIterator<Item = T>, line: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| line(item) + "\n").collect()
}
