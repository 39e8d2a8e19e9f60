//! A target: the parsed URL of the service that requests are sent to.

use std::sync::Arc;

use rustls::ClientConfig;
use spanfuzz_ir::ProtocolId;
use url::{Host, Position, Url};

use crate::{Error, Protocol, Scheme, Tls};

#[derive(Clone, Debug)]
pub struct Target {
    url: Url,
    protocol: ProtocolId,
    scheme: Scheme,
    tls: Arc<ClientConfig>,
}

impl Target {
    /// Parses a URL whose scheme belongs to one of `protocols`. Errors leave out its password and its query.
    pub fn parse(url: &str, tls: &Tls, protocols: &[Arc<dyn Protocol>]) -> Result<Self, Error> {
        let invalid = |url: &str, why: &str| Error::Url { url: url.into(), why: why.into() };
        let mut url = Url::parse(url).map_err(|error| invalid(url, &error.to_string()))?;
        if !url.username().is_empty() || url.password().is_some() {
            let _ = url.set_username("");
            let _ = url.set_password(None);
            return Err(invalid(
                &url[..Position::AfterPath],
                "credentials belong in [auth] of spanfuzz.toml",
            ));
        }
        let shown = &url[..Position::AfterPath];
        let schemes = protocols
            .iter()
            .flat_map(|protocol| protocol.schemes().iter().map(|&scheme| (protocol.id(), scheme)));
        let Some((protocol, scheme)) = schemes.clone().find(|(_, scheme)| scheme.name == url.scheme()) else {
            let known: Vec<_> = schemes.map(|(_, scheme)| format!("{}://", scheme.name)).collect();
            return Err(invalid(shown, &format!("it must start with {}", known.join(" or "))));
        };
        if url.host_str().is_none_or(str::is_empty) {
            return Err(invalid(shown, "it has no host"));
        }
        if url.fragment().is_some() || (url.query().is_some() && !scheme.allows_query) {
            return Err(invalid(shown, "it may have a path, but no query"));
        }
        Ok(Self { url, protocol, scheme, tls: tls.client_config()? })
    }

    pub fn protocol(&self) -> ProtocolId {
        self.protocol
    }

    /// Returns true if connections use TLS.
    pub fn is_secure(&self) -> bool {
        self.scheme.is_secure
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn tls(&self) -> &Arc<ClientConfig> {
        &self.tls
    }

    /// Prepends the URL's base path to a request's path, unless that already starts with it.
    pub fn rebase(&self, target: &mut Vec<u8>) {
        let base = self.url.path().trim_end_matches('/').as_bytes();
        if !target.strip_prefix(base).is_some_and(|rest| matches!(rest, [] | [b'/' | b'?', ..])) {
            target.splice(..0, base.iter().copied());
        }
    }

    /// Returns the value for the `Host` header.
    pub fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    /// Returns the host name or IP address, without the brackets of IPv6.
    pub(crate) fn host(&self) -> String {
        match self.url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => self.url.host_str().unwrap_or_default().to_owned(),
        }
    }

    pub fn port(&self) -> u16 {
        self.url.port().unwrap_or(self.scheme.default_port)
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.url.as_str().trim_end_matches('/'))
    }
}
