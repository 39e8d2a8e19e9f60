//! Who is at the other end of a loopback connection. Without a token, only the service's own user and root may be.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::{IpAddr, SocketAddr};

use crate::frames::Refusal;

/// A user namespace shows every user from outside it as this one.
const OVERFLOW_USER: u32 = 65534;
/// The kernel may skip a row while other sockets open and close.
const TABLE_READS: usize = 3;

pub fn check(peer: SocketAddr, own: SocketAddr) -> Result<(), Refusal> {
    // A dialer's IPv6 socket may be connected to an IPv4 address.
    let mut tables = ["/proc/self/net/tcp", "/proc/self/net/tcp6"].repeat(TABLE_READS).into_iter();
    let owner = tables.find_map(|path| socket_owner(BufReader::new(File::open(path).ok()?), peer, own));
    let user_map = fs::read_to_string("/proc/self/uid_map").unwrap_or_default();
    check_owner(owner.ok_or(Refusal::UnknownPeer)?, own_user(), &user_map)
}

fn check_owner(owner: u32, own_user: Option<u32>, user_map: &str) -> Result<(), Refusal> {
    if owner != 0 && Some(owner) != own_user {
        return Err(Refusal::ForeignPeer);
    }
    if owner == OVERFLOW_USER && !user_map.is_empty() && !user_map.contains("4294967295") {
        return Err(Refusal::UnknownPeer);
    }
    Ok(())
}

/// The effective user of this process.
fn own_user() -> Option<u32> {
    let status = fs::read("/proc/self/status").ok()?;
    String::from_utf8_lossy(&status).split_once("\nUid:")?.1.split_whitespace().nth(1)?.parse().ok()
}

/// Finds the user of the connected socket that has these two ends.
fn socket_owner(table: impl BufRead, from: SocketAddr, to: SocketAddr) -> Option<u32> {
    let is_at = |text: &str, wanted: SocketAddr| {
        endpoint(text).is_some_and(|it| it.port() == wanted.port() && it.ip() == wanted.ip().to_canonical())
    };
    table.lines().map_while(Result::ok).find_map(|line| {
        let row: Vec<&str> = line.split_whitespace().collect();
        // A socket that its process has closed has no inode, and is shown as root's.
        let [_, local, remote, "01", _, _, _, owner, _, inode, ..] = row[..] else { return None };
        if inode != "0" && is_at(local, from) && is_at(remote, to) { owner.parse().ok() } else { None }
    })
}

/// Reads an address as the kernel prints it: 32-bit words in the machine's byte order, and a port.
fn endpoint(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..words.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(words.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let ip = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(octets) => IpAddr::from(octets),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_dialer_is_known_only_while_its_socket_is_open() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let own = listener.local_addr().unwrap();
        for host in ["127.0.0.1", "::ffff:127.0.0.1"] {
            // A machine may have no IPv6.
            let Ok(dialer) = TcpStream::connect((host, own.port())) else { continue };
            let (_accepted, peer) = listener.accept().unwrap();
            assert_eq!(check(peer, own), Ok(()));
            dialer.shutdown(std::net::Shutdown::Both).unwrap();
            assert_eq!(check(peer, own), Err(Refusal::UnknownPeer));
        }
    }

    #[test]
    fn only_its_own_user_and_root_are_accepted() {
        let (everybody, few) = ("0 0 4294967295\n", "0 100000 65536\n");
        assert_eq!([0, 1000].map(|owner| check_owner(owner, Some(1000), few)), [Ok(()); 2]);
        assert_eq!(check_owner(1000, Some(0), everybody), Err(Refusal::ForeignPeer));
        assert_eq!(check_owner(OVERFLOW_USER, Some(OVERFLOW_USER), everybody), Ok(()));
        assert_eq!(check_owner(OVERFLOW_USER, Some(OVERFLOW_USER), few), Err(Refusal::UnknownPeer));
        assert!(own_user().is_some());
    }
}
