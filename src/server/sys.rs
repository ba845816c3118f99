//! The calls into libc that no safe crate offers in the form needed.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use libc::{c_int, iovec, mmsghdr};
use rustix::process::Pid;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub const BATCH: usize = 64;
/// About one batch's work.
const SHORT_TURN_NANOSECONDS: u64 = 300_000;

/// Where a datagram came from and, on a wildcard socket, which address it was sent to.
#[derive(Clone, Copy)]
pub struct Peer {
    /// A `sockaddr_in` or a `sockaddr_in6`.
    name: [u8; size_of::<libc::sockaddr_in6>()],
    /// One control message with packet information, in the form that sending takes too.
    control: [u8; CONTROL_HEADER + 24],
    control_len: u8,
}

const CONTROL_HEADER: usize = size_of::<libc::cmsghdr>();

impl Peer {
    const EMPTY: Self = Self {
        name: [0; _],
        control: [0; _],
        control_len: 0,
    };

    fn is_ipv4(&self) -> bool {
        self.name[..2] == (libc::AF_INET as u16).to_ne_bytes()
    }

    /// With an IPv4 client of a dual-stack socket given as IPv4.
    pub fn address(&self) -> SocketAddr {
        let [_, _, high, low, a, b, c, d, ipv6 @ .., _, _, _, _] = self.name;
        let ip = match self.is_ipv4() {
            true => IpAddr::from([a, b, c, d]),
            false => IpAddr::from(ipv6).to_canonical(),
        };
        SocketAddr::new(ip, u16::from_be_bytes([high, low]))
    }

    /// Keeps the reply's source address, and leaves its interface to the routing table.
    fn forget_interface(&mut self) {
        let at = CONTROL_HEADER + if self.is_ipv4() { 0 } else { 16 };
        self.control[at..at + 4].fill(0);
    }
}

/// Registers a socket for reading alone. tokio's own socket type also waits for room to write,
/// which wakes the thread after every datagram sent.
pub fn register<T: Into<OwnedFd> + AsRawFd>(socket: T) -> io::Result<AsyncFd<T>> {
    // SAFETY: the type owns its descriptor, and no caller replaces it through `get_mut`.
    Ok(unsafe { AsyncFd::register_with_interest(socket, Interest::READABLE) }?)
}

/// Makes a wildcard socket report the address that each datagram was sent to.
pub fn report_destinations(socket: &UdpSocket) -> io::Result<()> {
    let (level, option) = match socket.local_addr()? {
        SocketAddr::V4(_) => (libc::IPPROTO_IP, libc::IP_PKTINFO),
        SocketAddr::V6(_) => (libc::IPPROTO_IPV6, libc::IPV6_RECVPKTINFO),
    };
    let on: c_int = 1;
    let len = size_of_val(&on) as libc::socklen_t;
    // SAFETY: the pointer and the length describe `on`, which outlives the call.
    let status = unsafe {
        libc::setsockopt(
            socket.as_raw_fd(),
            level,
            option,
            (&raw const on).cast(),
            len,
        )
    };
    count(status).map(drop)
}

/// How many datagrams the socket has had no room for. The count wraps round.
pub fn dropped_datagrams(socket: &UdpSocket) -> io::Result<u32> {
    let mut figures = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut len = size_of_val(&figures) as libc::socklen_t;
    // SAFETY: the kernel writes at most `len` bytes to `figures`, and both outlive the call.
    let status = unsafe {
        libc::getsockopt(
            socket.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_MEMINFO,
            figures.as_mut_ptr().cast(),
            &raw mut len,
        )
    };
    count(status).map(|_| figures[libc::SK_MEMINFO_DROPS as usize])
}

/// Room for the datagrams that one call reads. It takes memory only as far as they fill it.
pub struct Inbox {
    bytes: Vec<u8>,
    max_len: usize,
    senders: Vec<(Peer, usize)>,
}

impl Inbox {
    /// `count` is at most [`BATCH`].
    pub fn new(count: usize, max_len: usize) -> Self {
        Self {
            bytes: vec![0; count * max_len],
            max_len,
            senders: vec![(Peer::EMPTY, 0); count],
        }
    }

    /// Reads as many datagrams as have arrived and fit, and returns how many.
    pub fn fill(&mut self, socket: &UdpSocket) -> io::Result<usize> {
        let mut batch = Batch::new();
        let rooms = self.bytes.chunks_mut(self.max_len);
        for ((peer, _), room) in self.senders.iter_mut().zip(rooms) {
            batch.push(&raw mut peer.name, &raw mut peer.control, room);
        }
        let (headers, len) = batch.link();
        // SAFETY: every header points into `self` or `batch`, with true lengths, and nothing
        // else touches either until the call returns.
        let received = count(unsafe {
            libc::recvmmsg(socket.as_raw_fd(), headers, len, 0, std::ptr::null_mut())
        })?;
        for ((peer, len), header) in self.senders.iter_mut().zip(&batch.headers[..received]) {
            *len = header.msg_len as usize;
            peer.control_len = header.msg_hdr.msg_controllen as u8;
            peer.forget_interface();
        }
        Ok(received)
    }

    pub fn first(&self, count: usize) -> impl Iterator<Item = (&Peer, &[u8])> {
        let datagrams = self.senders.iter().zip(self.bytes.chunks(self.max_len));
        (datagrams.take(count)).map(|((peer, len), room)| (peer, &room[..*len]))
    }
}

/// Sends up to [`BATCH`] messages, and returns how many went. An error is the first one's.
/// A connected socket needs no peer.
pub fn send<'a>(
    socket: &UdpSocket,
    messages: impl Iterator<Item = (Option<&'a Peer>, &'a [u8])>,
) -> io::Result<usize> {
    let mut batch = Batch::new();
    for (peer, bytes) in messages.take(BATCH) {
        let point = |bytes: &[u8]| (&raw const *bytes).cast_mut();
        // Null, since an emulator reads through any other pointer whatever the length.
        let none = std::ptr::slice_from_raw_parts_mut(std::ptr::null_mut(), 0);
        let name = peer.map_or(none, |it| point(&it.name));
        let control = peer.map_or(none, |it| point(&it.control[..it.control_len.into()]));
        batch.push(name, control, point(bytes));
    }
    let (headers, len) = batch.link();
    // SAFETY: every header points into `batch` or into what is borrowed for 'a, with true
    // lengths, and sending only reads the latter.
    count(unsafe { libc::sendmmsg(socket.as_raw_fd(), headers, len, 0) })
}

struct Batch {
    headers: [mmsghdr; BATCH],
    vectors: [iovec; BATCH],
    len: usize,
}

impl Batch {
    fn new() -> Self {
        // SAFETY: these are integers and raw pointers, for which zero is a valid value.
        unsafe { std::mem::zeroed() }
    }

    fn push(&mut self, name: *mut [u8], control: *mut [u8], bytes: *mut [u8]) {
        self.vectors[self.len] = iovec {
            iov_base: bytes.cast(),
            iov_len: bytes.len(),
        };
        let header = &mut self.headers[self.len].msg_hdr;
        header.msg_name = name.cast();
        header.msg_namelen = name.len() as _;
        header.msg_control = control.cast();
        header.msg_controllen = control.len() as _;
        self.len += 1;
    }

    fn link(&mut self) -> (*mut mmsghdr, u32) {
        for (header, vector) in self
            .headers
            .iter_mut()
            .zip(&mut self.vectors)
            .take(self.len)
        {
            header.msg_hdr.msg_iov = vector;
            header.msg_hdr.msg_iovlen = 1;
        }
        (self.headers.as_mut_ptr(), self.len as u32)
    }
}

fn count(status: c_int) -> io::Result<usize> {
    usize::try_from(status).map_err(|_| io::Error::last_os_error())
}

/// Asks for short turns on the CPU, which lets this thread wake ahead of one in a long turn, such
/// as a list's. Its share stays the same. Kernels before 6.12 take no notice.
pub fn prefer_short_turns() -> io::Result<()> {
    // SAFETY: these are integers, for which zero is a valid value.
    let mut attributes: libc::sched_attr = unsafe { std::mem::zeroed() };
    attributes.size = size_of_val(&attributes) as u32;
    attributes.sched_flags = libc::SCHED_FLAG_KEEP_POLICY as u64;
    attributes.sched_nice = rustix::process::getpriority_process(None)?;
    attributes.sched_runtime = SHORT_TURN_NANOSECONDS;
    // SAFETY: the kernel only reads `attributes`, which states its own size.
    let status = unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0) };
    count(status as c_int).map(drop)
}

/// Keeps a static binary from loading the host's name-service modules, which belong to another
/// glibc and can crash it. Call it before any other thread runs.
pub fn use_built_in_name_services() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> c_int;
        }
        // SAFETY: both are C strings that live for ever.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}

/// Gives the child's id in the parent, and `None` in the child. It refuses once threads may run.
pub fn fork() -> io::Result<Option<Pid>> {
    if tracing::dispatcher::has_been_set() || tokio::runtime::Handle::try_current().is_ok() {
        return Err(io::Error::other("cannot fork once threads have started"));
    }
    // SAFETY: podnamed starts no thread before its logger or a runtime, so no lock is held.
    count(unsafe { libc::fork() }).map(|pid| Pid::from_raw(pid as i32))
}

/// Blocks SIGTERM and SIGINT, for children too, and returns a file from which they can be read.
pub fn take_stop_signals() -> io::Result<File> {
    // SAFETY: `set` is initialised before it is read and outlives the calls, and nothing else owns
    // the new descriptor.
    unsafe {
        // If SIGCHLD came ignored, a child would leave no status to wait for.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        libc::sigaddset(&raw mut set, libc::SIGTERM);
        libc::sigaddset(&raw mut set, libc::SIGINT);
        count(libc::sigprocmask(
            libc::SIG_BLOCK,
            &raw const set,
            std::ptr::null_mut(),
        ))?;
        let file = count(libc::signalfd(-1, &raw const set, libc::SFD_CLOEXEC))?;
        Ok(File::from_raw_fd(file as c_int))
    }
}

/// Has the kernel send SIGIO whenever an entry is made in the folder, or renamed into it.
pub fn signal_new_entries(folder: &File) -> io::Result<()> {
    const DN_CREATE: libc::c_uint = 0x4;
    const DN_MULTISHOT: libc::c_uint = 0x8000_0000;
    // SAFETY: it takes no pointer.
    count(unsafe { libc::fcntl(folder.as_raw_fd(), libc::F_NOTIFY, DN_CREATE | DN_MULTISHOT) })
        .map(drop)
}
