//! The machine: its cores, and the private network in which everything runs.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use nix::sched::{CloneFlags, CpuSet, sched_getaffinity, sched_setaffinity, unshare};
use nix::unistd::{Pid, gettid};

use crate::process::Process;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// Moves this thread, and all that it starts, to a network that has only loopback.
pub fn isolate() -> Result<()> {
    unshare(CloneFlags::CLONE_NEWNET).context("making a network namespace needs root")?;
    output(Command::new("ip").args(["link", "set", "lo", "up"])).map(drop)
}

/// Port 53 of a loopback address that nothing has used yet.
pub fn fresh_address() -> SocketAddr {
    static NEXT: AtomicU32 = AtomicU32::new(Ipv4Addr::new(127, 1, 0, 1).to_bits());
    (Ipv4Addr::from_bits(NEXT.fetch_add(1, Relaxed)), 53).into()
}

/// The same on the lab's node, where its pods can reach it.
pub fn fresh_node_address() -> Result<SocketAddr> {
    static NEXT: AtomicU32 = AtomicU32::new(Ipv4Addr::new(10, 250, 0, 1).to_bits());
    let ip = Ipv4Addr::from_bits(NEXT.fetch_add(1, Relaxed));
    output(Command::new("ip").args(["address", "add", &ip.to_string(), "dev", "lo"]))?;
    Ok((ip, 53).into())
}

#[derive(Clone, Copy)]
pub enum Core {
    Load,
    Server,
}

impl Core {
    /// Runs `work` on this core. The threads and processes that it starts stay there.
    pub fn run<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let before = sched_getaffinity(THIS_THREAD)?;
        let mut only = CpuSet::new();
        only.set(self.number()?)?;
        sched_setaffinity(THIS_THREAD, &only)?;
        let result = work();
        sched_setaffinity(THIS_THREAD, &before)?;
        result
    }

    /// Moves all threads of a running process to this core.
    pub fn confine(self, process: Process) -> Result<()> {
        let arguments = [self.number()?.to_string(), process.0.to_string()];
        output(
            Command::new("taskset")
                .args(["--all-tasks", "--cpu-list", "--pid"])
                .args(arguments),
        )
        .map(drop)
    }

    fn number(self) -> Result<usize> {
        // The first process of the PID namespace is never pinned.
        let allowed = sched_getaffinity(Pid::from_raw(1))?;
        let mut cores = (0..CpuSet::count()).filter(|&core| allowed.is_set(core) == Ok(true));
        cores
            .nth(self as usize)
            .context("the benchmark needs two cores")
    }
}

/// Lets this thread run ahead of all ordinary ones, so that it does not time its own waiting.
pub fn take_precedence() -> Result<()> {
    output(Command::new("chrt").args(["--fifo", "--pid", "1", &gettid().to_string()])).map(drop)
}

pub fn describe() -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let load = fs::read_to_string("/proc/loadavg")?;
    Ok(format!(
        "{} cores of {}, Linux {}, load average {}",
        std::thread::available_parallelism()?,
        model.map_or(std::env::consts::ARCH, |(_, model)| model),
        fs::read_to_string("/proc/sys/kernel/osrelease")?.trim(),
        load.split(' ').next().unwrap_or_default(),
    ))
}

/// What the command prints, if it succeeds.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}
