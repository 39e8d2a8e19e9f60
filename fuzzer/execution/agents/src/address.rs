//! What `--agent` names: `HOST:PORT` or `tls://HOST:PORT`, where the host may stand for many replicas.

use std::net::{IpAddr, SocketAddr};

use crate::Cause;

/// Further addresses of one name are not dialled.
const MAX_REPLICAS: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub struct Address {
    /// As the user wrote it.
    pub text: String,
    /// What a certificate must be valid for.
    pub host: String,
    pub port: u16,
    pub is_tls: bool,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, Cause> {
        let secured = text.strip_prefix("tls://");
        let (host, port) = secured.unwrap_or(text).rsplit_once(':').ok_or(Cause::Address)?;
        let host = host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host);
        if host.is_empty() || host.contains(['/', ' ']) {
            return Err(Cause::Address);
        }
        let port = port.parse().map_err(|_| Cause::Address)?;
        Ok(Self { text: text.into(), host: host.into(), port, is_tls: secured.is_some() })
    }

    /// Whether what it stands for can change.
    pub fn is_name(&self) -> bool {
        self.host.parse::<IpAddr>().is_err()
    }

    /// At least one address, and of one family only: a name that has both usually means one process, not two.
    pub async fn resolve(&self) -> Result<Vec<SocketAddr>, Cause> {
        let found = tokio::net::lookup_host((self.host.as_str(), self.port)).await;
        let mut replicas: Vec<_> = found.map_err(|error| Cause::Name(error.to_string()))?.collect();
        if replicas.iter().any(SocketAddr::is_ipv4) {
            replicas.retain(SocketAddr::is_ipv4);
        }
        replicas.sort_unstable();
        replicas.dedup();
        replicas.truncate(MAX_REPLICAS);
        if replicas.is_empty() { Err(Cause::Name("it has no address".into())) } else { Ok(replicas) }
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
    fn anything_else_is_refused() {
        for text in
            ["", "7701", ":7701", "shop", "shop:70000", "tls://shop", "http://shop:7701", "shop:7701/"]
        {
            assert!(matches!(Address::parse(text), Err(Cause::Address)), "{text}");
        }
    }
}
