//! What a trial asks of Linux: a network of its own, cores, ports, and the processes below it.

use std::net::{TcpListener, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;
use std::{fs, io, mem};

use crate::folder::children;

/// Below the ports that the kernel hands out, so that no connection takes one before its service does.
const PORTS: std::ops::Range<u16> = 10_000..32_000;
const MAX_TRIES: usize = 1000;

pub struct Process {
    pub pid: i32,
    pub group: i32,
    pub is_zombie: bool,
    /// With those of the children that it has waited for.
    pub cpu_seconds: f64,
    parent: i32,
}

fn checked(result: i32) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Moves this process to a network that has only loopback. Without the right to that, it takes a user namespace too.
pub fn isolate() -> io::Result<()> {
    // SAFETY: these calls touch no memory.
    let (user, group, alone) =
        unsafe { (libc::geteuid(), libc::getegid(), libc::unshare(libc::CLONE_NEWNET)) };
    if alone < 0 {
        // SAFETY: as above.
        checked(unsafe { libc::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNET) })?;
        fs::write("/proc/self/setgroups", "deny")?;
        fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
        fs::write("/proc/self/gid_map", format!("{group} {group} 1"))?;
    }
    let socket = UdpSocket::bind("0.0.0.0:0")?;
    // SAFETY: zeroes are a valid `ifreq`, and the call reads only that.
    checked(unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags = libc::IFF_UP as libc::c_short;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    })
}

/// No cores stand for all.
pub fn pin(command: &mut Command, cores: &[usize]) {
    if cores.is_empty() {
        return;
    }
    // SAFETY: zeroes are the empty set, and a plan's cores fit in it. Between fork and exec there is one system call.
    unsafe {
        let mut set: libc::cpu_set_t = mem::zeroed();
        cores.iter().for_each(|&core| libc::CPU_SET(core, &mut set));
        command.pre_exec(move || checked(libc::sched_setaffinity(0, size_of_val(&set), &set)));
    }
}

/// A port that nothing listens on, and that no other trial takes for as long as this process lives.
pub fn free_port() -> io::Result<u16> {
    let claim = |port: u16| -> io::Result<u16> {
        let name = SocketAddr::from_abstract_name(format!("spanfuzz-port-{port}"))?;
        mem::forget(UnixDatagram::bind_addr(&name)?);
        TcpListener::bind(("127.0.0.1", port)).map(|_| port)
    };
    let free = (0..MAX_TRIES).find_map(|_| claim(fastrand::u16(PORTS)).ok());
    free.ok_or_else(|| io::Error::other("no port is free"))
}

/// Keeps daemons among our descendants, where they are measured and ended.
pub fn adopt_orphans() -> io::Result<()> {
    // SAFETY: the call touches no memory.
    checked(unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1) })
}

pub fn signal(pid: i32, signal: i32) {
    // SAFETY: the call touches no memory.
    unsafe { libc::kill(pid, signal) };
}

/// The raw status and the CPU seconds of a child that has ended. -1 stands for any child.
pub fn reap(pid: i32) -> Option<(i32, f64)> {
    // SAFETY: zeroes are a valid `rusage`, and the call writes only that and the status.
    unsafe {
        let (mut status, mut usage) = (0, mem::zeroed());
        (libc::wait4(pid, &mut status, libc::WNOHANG, &mut usage) > 0).then(|| (status, seconds(&usage)))
    }
}

/// Of all that this process has started, running or ended.
pub fn cpu_seconds() -> f64 {
    // SAFETY: zeroes are a valid `rusage`, and the call writes only that.
    let reaped = unsafe {
        let mut usage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        seconds(&usage)
    };
    reaped + descendants().iter().map(|process| process.cpu_seconds).sum::<f64>()
}

fn seconds(usage: &libc::rusage) -> f64 {
    [usage.ru_utime, usage.ru_stime].iter().map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6).sum()
}

pub fn descendants() -> Vec<Process> {
    let stats = children("/proc".into()).filter_map(|folder| fs::read(folder.join("stat")).ok());
    let mut others: Vec<_> = stats.filter_map(|stat| process(&String::from_utf8_lossy(&stat))).collect();
    let (mut found, mut parents) = (Vec::new(), vec![std::process::id() as i32]);
    while let Some(parent) = parents.pop() {
        for child in others.extract_if(.., |process| process.parent == parent) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}

/// Reads a line of `/proc/PID/stat`, in which the name may hold anything.
fn process(stat: &str) -> Option<Process> {
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let ticks: f64 = fields.get(11..15)?.iter().filter_map(|ticks| ticks.parse::<f64>().ok()).sum();
    Some(Process {
        pid: stat.split_once(' ')?.0.parse().ok()?,
        parent: fields[1].parse().ok()?,
        group: fields[2].parse().ok()?,
        is_zombie: fields[0] == "Z",
        // SAFETY: the call touches no memory.
        cpu_seconds: ticks / unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as f64,
    })
}

/// Also those that have left their job's process group.
pub fn end_descendants() {
    for _ in 0..MAX_TRIES {
        while reap(-1).is_some() {}
        let left = descendants();
        if left.is_empty() {
            return;
        }
        left.iter().for_each(|process| signal(process.pid, libc::SIGKILL));
        std::thread::sleep(Duration::from_millis(5));
    }
}
