//! The value of `--agent`: `HOST:PORT` or `tls://HOST:PORT`. The host may resolve to many replicas.

use std::net::{IpAddr, SocketAddr};

use crate::Cause;

/// The limit on the addresses of one host name. Any others are ignored.
const MAX_REPLICAS: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Address {
    /// The address as the user wrote it.
    pub text: String,
    /// The name that a certificate must be valid for.
    pub host: String,
    pub port: u16,
    pub is_tls: bool,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, Cause> {
        let after_scheme = text.strip_prefix("tls://");
        let (host, port) = after_scheme.unwrap_or(text).rsplit_once(':').ok_or(Cause::Address)?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        if host.is_empty() || host.contains(['/', ' ']) {
            return Err(Cause::Address);
        }
        let port = port.parse().map_err(|_| Cause::Address)?;
        Ok(Self { text: text.into(), host: host.into(), port, is_tls: after_scheme.is_some() })
    }

    /// Returns true if the host is a name, whose IP addresses can change.
    pub fn is_name(&self) -> bool {
        self.host.parse::<IpAddr>().is_err()
    }

    /// Returns at least one address. All are of one family, because a name with both IPv4 and IPv6 addresses
    /// usually means one process.
    pub async fn resolve(&self) -> Result<Vec<SocketAddr>, Cause> {
        let found = tokio::net::lookup_host((self.host.as_str(), self.port)).await;
        let mut replicas: Vec<_> = found.map_err(|error| Cause::Resolve(error.to_string()))?.collect();
        if replicas.iter().any(SocketAddr::is_ipv4) {
            replicas.retain(SocketAddr::is_ipv4);
        }
        replicas.sort_unstable();
        replicas.dedup();
        replicas.truncate(MAX_REPLICAS);
        if replicas.is_empty() { Err(Cause::Resolve("it has no address".into())) } else { Ok(replicas) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_a_name_or_an_address_with_or_without_tls() {
        for (text, host, is_tls, is_name) in [
            ("127.0.0.1:7701", "127.0.0.1", false, false),
            ("tls://[::1]:7701", "::1", true, false),
            ("tls://agents.shop.svc:7701", "agents.shop.svc", true, true),
        ] {
            let address = Address::parse(text).unwrap();
            assert_eq!(address, Address { text: text.into(), host: host.into(), port: 7701, is_tls });
            assert_eq!(address.is_name(), is_name);
        }
    }

    #[test]
    fn anything_else_is_rejected() {
        for text in
            ["", "7701", ":7701", "shop", "shop:70000", "tls://shop", "http://shop:7701", "shop:7701/"]
        {
            assert!(matches!(Address::parse(text), Err(Cause::Address)), "{text}");
        }
    }
}
