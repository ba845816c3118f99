//! The upstream of every server under test, with faults on demand.
//!
//! Each name under `bench.example` has an address of its own, so a reply that reaches the wrong
//! client shows. All other names do not exist.

use std::hash::BuildHasher;
use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, Weak, mpsc};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

use anyhow::Result;
use foldhash::quality::FixedState;
use nix::sys::socket::{setsockopt, sockopt};
use simple_dns::rdata::{RData, SOA};
use simple_dns::{CLASS, Name, Packet, PacketFlag, RCODE, ResourceRecord, TYPE};

use super::Question;
use crate::host;

const USUAL: &str = "usual";
const USUAL_TTL: u32 = 30;
const DOMAIN: &str = ".bench.example";
const BRIEF: &str = "brief";
const DEAD: &str = ".dead.bench.example";

/// A question that nobody has asked yet. Its answer lasts an hour.
pub fn new_name() -> Question {
    unique("n")
}

/// The same, with an answer that lasts a second.
pub fn brief_name() -> Question {
    unique(BRIEF)
}

/// A new name in a domain about which the upstream says nothing.
pub fn dead_name() -> Question {
    Question::a(&format!("n{}{DEAD}", fastrand::u64(..)), [])
}

fn unique(prefix: &str) -> Question {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let name = format!("{prefix}{:010}{DOMAIN}", COUNT.fetch_add(1, Relaxed));
    Question::a(&name, [address_of(&name)])
}

/// A name such as applications look up: its answer, and its lack of an IPv6 address, last 30 s.
pub fn usual_name() -> Question {
    unique(USUAL)
}

fn address_of(name: &str) -> Ipv4Addr {
    let [a, b, c, ..] = FixedState::default().hash_one(name).to_le_bytes();
    Ipv4Addr::new(10, a, b, c)
}

#[derive(Default)]
struct State {
    delay: Duration,
    loss: f64,
    queries: usize,
}

/// It stops listening when dropped.
pub struct Upstream {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Upstream {
    pub fn start() -> Result<Self> {
        let socket = UdpSocket::bind(host::fresh_address())?;
        setsockopt(&socket, sockopt::RcvBufForce, &(4 << 20))?;
        socket.set_read_timeout(Some(Duration::from_secs(1)))?;
        let upstream = Self {
            address: socket.local_addr()?,
            state: Arc::default(),
        };
        let state = Arc::downgrade(&upstream.state);
        spawn(move || serve(&socket, &state));
        Ok(upstream)
    }

    pub fn set_delay(&self, delay: Duration) {
        lock(&self.state).delay = delay;
    }

    /// The share of queries to ignore: 1 is silence.
    pub fn set_loss(&self, loss: f64) {
        lock(&self.state).loss = loss;
    }

    /// How many queries have arrived, not counting health checks.
    pub fn queries(&self) -> usize {
        lock(&self.state).queries
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state
        .lock()
        .expect("nothing panics while it holds the state")
}

fn serve(socket: &UdpSocket, state: &Weak<Mutex<State>>) {
    // A reply that cannot be sent is a lost packet, which the client notices.
    let send = |reply: &[u8], client| drop(socket.send_to(reply, client));
    std::thread::scope(|scope| {
        let (delayed, due) = mpsc::channel::<(Instant, Vec<u8>, SocketAddr)>();
        scope.spawn(move || {
            for (time, reply, client) in due {
                sleep(time.saturating_duration_since(Instant::now()));
                send(&reply, client);
            }
        });
        let (mut buffer, mut dice) = ([0; 1232], fastrand::Rng::with_seed(1));
        loop {
            let received = socket.recv_from(&mut buffer);
            let Some(state) = state.upgrade() else { return };
            let Ok((length, client)) = received else {
                continue;
            };
            let Some((reply, exists)) = answer(&buffer[..length]) else {
                continue;
            };
            let mut state = lock(&state);
            state.queries += usize::from(exists);
            if dice.f64() < state.loss {
                continue;
            }
            if state.delay.is_zero() {
                send(&reply, client);
            } else if delayed
                .send((Instant::now() + state.delay, reply, client))
                .is_err()
            {
                return;
            }
        }
    });
}

/// The reply, and whether the name exists.
fn answer(query: &[u8]) -> Option<(Vec<u8>, bool)> {
    let query = Packet::parse(query).ok()?;
    let question = query.questions.first()?;
    let name = question.qname.to_string().to_ascii_lowercase();
    if name.ends_with(DEAD) {
        return None;
    }
    let exists = name.ends_with(DOMAIN);

    let mut reply = Packet::new_reply(query.id());
    reply.set_flags(PacketFlag::RECURSION_DESIRED | PacketFlag::RECURSION_AVAILABLE);
    reply.questions.push(question.clone());
    *reply.opt_mut() = query.opt().cloned();
    if !exists {
        *reply.rcode_mut() = RCODE::NameError;
    } else if question.qtype == TYPE::A.into() {
        let ttl = match () {
            () if name.starts_with(BRIEF) => 1,
            () if name.starts_with(USUAL) => USUAL_TTL,
            () => 3600,
        };
        let data = RData::A(address_of(&name).into());
        reply.answers.push(ResourceRecord::new(
            question.qname.clone(),
            CLASS::IN,
            ttl,
            data,
        ));
    } else if name.starts_with(USUAL) {
        let zone = Name::new_unchecked(&DOMAIN[1..]);
        let soa = RData::SOA(SOA {
            mname: zone.clone(),
            rname: zone.clone(),
            serial: 1,
            refresh: 60,
            retry: 60,
            expire: 60,
            minimum: USUAL_TTL,
        });
        (reply.name_servers).push(ResourceRecord::new(zone, CLASS::IN, USUAL_TTL, soa));
    }
    Some((reply.build_bytes_vec_compressed().ok()?, exists))
}
