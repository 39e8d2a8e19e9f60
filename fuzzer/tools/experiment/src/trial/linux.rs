//! What a trial needs from Linux: a network namespace, CPU affinity, free ports, and control of its descendants.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::time::Duration;
use std::{fs, io, mem};

use procfs::process::{Stat, all_processes};
use rustix::process::{
    Pid, Signal, WaitOptions, getegid, geteuid, getpid, kill_process, set_child_subreaper, wait,
};
use rustix::thread::{CpuSet, UnshareFlags, sched_setaffinity, unshare_unsafe};

/// These are below the ephemeral ports, so no outgoing connection takes one before its service binds it.
const PORTS: std::ops::Range<u16> = 10_000..32_000;
const MAX_TRIES: usize = 1000;

#[derive(Clone, Copy)]
pub struct Exit {
    pub status: ExitStatus,
    /// This includes the children that the process waited for.
    pub cpu_seconds: f64,
}

/// Moves this process to a network that has only loopback. Without that privilege, it enters a user namespace too.
pub fn isolate_network() -> io::Result<()> {
    let user = geteuid().as_raw();
    let group = getegid().as_raw();
    // SAFETY: only unsharing the file descriptor table is unsafe, and these flags do not.
    let unshare = |flags| unsafe { unshare_unsafe(UnshareFlags::NEWNET | flags) };
    if unshare(UnshareFlags::empty()).is_err() {
        unshare(UnshareFlags::NEWUSER)?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    // The loopback interface of a new namespace is down.
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: zeroes are a valid `ifreq`, and the call reads only that.
    let result = unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Restricts a command to these cores. An empty list means all cores.
pub fn pin(command: &mut Command, cores: &[usize]) {
    if cores.is_empty() {
        return;
    }
    let mut set = CpuSet::new();
    for &core in cores {
        set.set(core);
    }
    // SAFETY: between fork and exec this makes one system call, and allocates nothing.
    unsafe { command.pre_exec(move || Ok(sched_setaffinity(None, &set)?)) };
}

/// Returns a port that nothing listens on. An abstract socket reserves it from other trials while this process lives.
pub fn free_port() -> io::Result<u16> {
    let claim = |port: u16| -> io::Result<u16> {
        let name = SocketAddr::from_abstract_name(format!("spanfuzz-port-{port}"))?;
        mem::forget(UnixDatagram::bind_addr(&name)?);
        TcpListener::bind(("127.0.0.1", port)).map(|_| port)
    };
    let free = (0..MAX_TRIES).find_map(|_| claim(fastrand::u16(PORTS)).ok());
    free.ok_or_else(|| io::Error::other("no port is free"))
}

/// Keeps daemons among this process's descendants, so that they can be measured and killed.
pub fn adopt_orphans() -> io::Result<()> {
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// Reaps a child if it has exited. Unlike `Child::try_wait`, this also gives its CPU time.
pub fn try_wait(child: Pid) -> Option<Exit> {
    let mut status = 0;
    // SAFETY: zeroes are a valid `rusage`, and the call writes only that and the status.
    let (reaped, usage) = unsafe {
        let mut usage = mem::zeroed();
        (libc::wait4(child.as_raw_pid(), &mut status, libc::WNOHANG, &mut usage), usage)
    };
    (reaped > 0).then(|| Exit { status: ExitStatus::from_raw(status), cpu_seconds: usage_seconds(&usage) })
}

/// Returns the CPU time of everything that this process has started, whether it still runs or not.
pub fn descendant_cpu_seconds() -> f64 {
    // SAFETY: zeroes are a valid `rusage`, and the call writes only that.
    let reaped = unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    usage_seconds(&reaped) + descendants().iter().map(cpu_seconds).sum::<f64>()
}

fn usage_seconds(usage: &libc::rusage) -> f64 {
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

/// Returns the CPU time of a process and of the children that it has waited for.
pub fn cpu_seconds(process: &Stat) -> f64 {
    let ticks = (process.utime + process.stime) as f64 + (process.cutime + process.cstime) as f64;
    ticks / procfs::ticks_per_second() as f64
}

pub fn descendants() -> Vec<Stat> {
    let processes = all_processes().into_iter().flatten();
    let mut others: Vec<_> = processes.filter_map(|process| process.ok()?.stat().ok()).collect();
    let mut found = Vec::new();
    let mut parents = vec![getpid().as_raw_pid()];
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.ppid == parent) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}

/// Kills and reaps all descendants, including those that have left their job's process group.
pub fn kill_descendants() {
    for _ in 0..MAX_TRIES {
        while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
        let left = descendants();
        if left.is_empty() {
            return;
        }
        for pid in left.iter().filter_map(|process| Pid::from_raw(process.pid)) {
            let _ = kill_process(pid, Signal::KILL);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}
