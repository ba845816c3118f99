//! An API server, two replicas of the shared tier and a sidecar, in virtual time.

mod api_server;
mod replica;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use hickory_proto::rr::{Name, RecordType};
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use self::api_server::{ApiServer, Etcd, SERVICES};
use self::replica::Replica;
use crate::fixtures::settings_with;
use podnamed::cluster::catalog::Catalog;
use podnamed::cluster::relay::follower::{CloseReason, Follower};
use podnamed::dns::answer::Verdict;
use podnamed::dns::zone::{Id, Scope, WantedService};
use podnamed::server::metrics::Metrics;
use podnamed::server::relay::hub::SubscriberId;
use podnamed::server::relay::tenants::Identity;

const TICK: Duration = Duration::from_millis(250);

struct World {
    now: Instant,
    random: StdRng,
    api: ApiServer,
    replicas: [Replica; 2],
    follower: Follower,
    sidecar: Catalog,
    /// The replica that the sidecar is connected to.
    connection: Option<(usize, SubscriberId)>,
    /// Until then nothing passes between the sidecar and the shared tier.
    cut_until: Instant,
    objects_received: usize,
}

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

impl World {
    fn new(seed: u64) -> Self {
        let (now, metrics) = (Instant::now(), Metrics::default().cluster);
        let settings = settings_with(&[("WATCH_FROM", "127.0.0.1")]);
        let sidecar = Catalog::new(&settings, &[Scope::All], metrics.clone(), now);
        let mut world = Self {
            now,
            random: StdRng::seed_from_u64(seed),
            api: ApiServer::new(now),
            replicas: [Replica::new(now), Replica::new(now)],
            follower: Follower::new(&sidecar, metrics, now),
            sidecar,
            connection: None,
            cut_until: now,
            objects_received: 0,
        };
        SERVICES
            .into_iter()
            .for_each(|service| world.follow(service));
        world.pass(seconds(2));
        world
    }

    fn follow(&mut self, service: &str) {
        let want = WantedService {
            is_new: true,
            service: Id::new("shop", service),
            endpoints: false,
            urgent: false,
        };
        self.follower.follow(want, &mut self.sidecar, self.now);
    }

    fn pass(&mut self, time: Duration) {
        (0..time.div_duration_f64(TICK) as usize).for_each(|_| self.tick());
    }

    fn tick(&mut self) {
        self.now += TICK;
        for replica in &mut self.replicas {
            replica.run(&mut self.api, self.now, &mut self.random);
        }
        if self.now >= self.cut_until {
            self.converse();
        }
        if let Err(trouble) = self.follower.handle_time(&mut self.sidecar, self.now) {
            self.disconnect(trouble == CloseReason::Silent);
        }
        self.sidecar.handle_time(self.now);
    }

    fn converse(&mut self) {
        let (now, follower) = (self.now, &mut self.follower);
        let &mut (replica, id) = self.connection.get_or_insert_with(|| {
            let replica = self.random.random_range(0..2);
            follower.connected(&self.sidecar, now);
            let hub = &mut self.replicas[replica].hub;
            let id = hub.connect([10, 0, 0, 1].into(), now);
            let identity = Identity {
                sees_all: true,
                ..Identity::default()
            };
            hub.admit(id, identity);
            (replica, id)
        });
        let Replica { hub, catalog, .. } = &mut self.replicas[replica];
        for line in follower
            .take_unsent()
            .split_inclusive(|&byte| byte == b'\n')
        {
            hub.request(id, serde_json::from_slice(line).unwrap(), catalog, now);
        }
        for line in String::from_utf8(hub.next_lines(id, catalog, now))
            .unwrap()
            .lines()
        {
            self.objects_received += usize::from(!line.contains("BOOKMARK"));
            follower.heard(now);
            follower
                .receive(line.as_bytes(), &mut self.sidecar, now)
                .unwrap();
        }
    }

    fn disconnect(&mut self, went_silent: bool) {
        if let Some((replica, id)) = self.connection.take() {
            self.replicas[replica].hub.disconnect(id);
        }
        self.follower
            .disconnected(went_silent, &mut self.sidecar, self.now);
    }

    fn write(&mut self) {
        let service = SERVICES.choose(&mut self.random).unwrap();
        match self.random.random_range(0..10) {
            _ if self.now < self.api.down_until => {}
            0 => self.api.delete(service),
            _ => self.api.replace_pod(service),
        }
    }

    /// Any fault but a restore.
    fn inflict_a_fault(&mut self) {
        let until = self.now + seconds(self.random.random_range(1..60));
        let replica = self.random.random_range(0..2);
        match self.random.random_range(0..8) {
            0 => self.api.down_until = self.api.down_until.max(until),
            1 => self.api.empty_watches_until = until,
            2 => self.api.compacted = self.api.version(),
            3 => self.cut_until = until,
            4 => {
                self.disconnect(false);
                self.replicas[replica] = Replica::new(self.now);
            }
            5 | 6 => self.replicas[replica].lags_until = until,
            _ => self.disconnect(false),
        }
    }

    /// A restored etcd that passes the old version within a brief outage cannot be told from the
    /// old one. So the outage is long, or else nothing is written until the watches are back.
    fn restore(&mut self, backup: Etcd) {
        let is_brief = self.random.random_bool(0.5);
        self.api.down_until = self.now + seconds(if is_brief { 3 } else { 45 });
        (self.api.etcd, self.api.compacted) = (backup, 0);
        self.api.empty_watches_until = self.now;
        self.pass(seconds(45));
    }

    /// `None` if the catalog does not vouch for an address.
    fn vouched_for(catalog: &Catalog, service: &str) -> Option<Ipv4Addr> {
        match verdict(catalog, service) {
            Verdict::Own(sections) => match sections.answers.first()?.data.ip_addr()? {
                IpAddr::V4(address) => Some(address),
                IpAddr::V6(_) => None,
            },
            _ => None,
        }
    }

    fn assert_settles(&mut self, seed: u64) {
        self.pass(seconds(120));
        let catalogs = self
            .replicas
            .iter()
            .map(|it| &it.catalog)
            .chain([&self.sidecar]);
        for (number, catalog) in catalogs.enumerate() {
            let loaded = SERVICES
                .into_iter()
                .filter_map(|it| Some((it, Self::vouched_for(catalog, it)?)));
            assert_eq!(
                BTreeMap::from_iter(loaded),
                self.api.etcd.pods,
                "seed {seed}, catalog {number}"
            );
        }
    }
}

fn verdict(catalog: &Catalog, service: &str) -> Verdict {
    let name = Name::from_ascii(format!("{service}.shop.svc.cluster.local.")).unwrap();
    catalog.zone.read().lookup(&name, RecordType::A)
}

#[test]
fn through_any_faults_no_service_goes_back_and_all_end_up_right() {
    for seed in 0..12 {
        let (mut world, mut newest) = (World::new(seed), BTreeMap::new());
        for _ in 0..1200 {
            if world.random.random_bool(0.2) {
                world.write();
            }
            if world.random.random_bool(0.03) {
                world.inflict_a_fault();
            }
            world.tick();
            for service in SERVICES {
                if let Some(pod) = World::vouched_for(&world.sidecar, service) {
                    assert!(
                        newest.insert(service, pod) <= Some(pod),
                        "seed {seed}: {service} went back"
                    );
                }
            }
        }
        world.assert_settles(seed);
    }
}

#[test]
fn a_restore_of_etcd_reaches_the_sidecar_whatever_else_goes_wrong() {
    for seed in 0..40 {
        let mut world = World::new(seed);
        let backup = world.api.etcd.clone();
        for _ in 0..20 {
            world.write();
            world.tick();
        }
        world.inflict_a_fault();
        world.restore(backup);
        for _ in 0..world.random.random_range(0..40) {
            world.write();
        }
        world.inflict_a_fault();
        world.assert_settles(seed);
    }
}

#[test]
fn watches_that_end_empty_do_not_keep_the_news_from_coming() {
    let mut world = World::new(0);
    world.api.empty_watches_until = world.now + seconds(3600);
    world.api.replace_pod("a");
    world.pass(seconds(10));
    // Between two lists the watch counts as down.
    let (Verdict::Own(known) | Verdict::Fallback(known)) = verdict(&world.sidecar, "a") else {
        panic!("it knows nothing of the Service");
    };
    assert_eq!(
        known.answers[0].data.ip_addr(),
        Some(world.api.etcd.pods["a"].into())
    );
    let before = world.api.lists;
    world.pass(seconds(600));
    assert!(
        world.api.lists - before < 2 * 2 * 30,
        "{}",
        world.api.lists - before
    );
}

#[test]
fn an_idle_hour_costs_few_requests_and_reconnections_send_nothing_again() {
    let mut world = World::new(0);
    let (requests, lists, objects) = (world.api.requests, world.api.lists, world.objects_received);
    for _ in 0..60 {
        world.pass(seconds(60));
        assert!(world.follower.is_up());
        world.disconnect(false);
    }
    // Two replicas renew two watches and check the version, at most every five minutes.
    assert!(world.api.requests - requests <= 2 * 3 * 12);
    assert_eq!((world.api.lists, world.objects_received), (lists, objects));
}

#[test]
fn the_sidecars_records_go_stale_when_the_relays_watch_has_been_down_for_2_s() {
    let mut world = World::new(0);
    world.api.down_until = world.now + seconds(7200);
    world.pass(seconds(1));
    assert!(matches!(verdict(&world.sidecar, "a"), Verdict::Own(_)));
    world.pass(seconds(2));
    assert!(matches!(verdict(&world.sidecar, "a"), Verdict::Fallback(_)));
}

#[test]
fn a_flood_of_names_and_the_passing_hours_end_only_the_subscriptions_that_nobody_needs() {
    let mut world = World::new(0);
    for number in 0..2200 {
        world.follow(&format!("absent-{number}"));
        if !world.follower.accepts_wanted() {
            world.tick();
        }
    }
    assert_eq!(world.follower.subscriptions(), 2048);
    assert!(
        SERVICES
            .iter()
            .all(|it| World::vouched_for(&world.sidecar, it).is_some())
    );
    for _ in 0..2 {
        world.now += seconds(3600);
        assert!(matches!(verdict(&world.sidecar, "a"), Verdict::Own(_)));
        world.tick();
    }
    assert_eq!(world.follower.subscriptions(), 1);
    assert_eq!(verdict(&world.sidecar, "b"), Verdict::Subscribe);
}
