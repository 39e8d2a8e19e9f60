//! Where requests go.

use std::sync::Arc;

use rustls::ClientConfig;
use spanfuzz_ir::ProtocolId;
use url::{Host, Position, Url};

use crate::{Error, Tls};

#[derive(Clone, Copy, Debug)]
struct Scheme {
    name: &'static str,
    protocol: ProtocolId,
    secure: bool,
    port: u16,
}

const SCHEMES: [Scheme; 7] = [
    Scheme { name: "http", protocol: ProtocolId::Http, secure: false, port: 80 },
    Scheme { name: "https", protocol: ProtocolId::Http, secure: true, port: 443 },
    Scheme { name: "grpc", protocol: ProtocolId::Grpc, secure: false, port: 80 },
    Scheme { name: "grpcs", protocol: ProtocolId::Grpc, secure: true, port: 443 },
    Scheme { name: "mqtt", protocol: ProtocolId::Mqtt, secure: false, port: 1883 },
    Scheme { name: "mqtts", protocol: ProtocolId::Mqtt, secure: true, port: 8883 },
    Scheme { name: "bolt", protocol: ProtocolId::Bolt, secure: false, port: 12200 },
];

#[derive(Clone, Debug)]
pub struct Target {
    url: Url,
    scheme: Scheme,
    tls: Arc<ClientConfig>,
}

impl Target {
    pub fn new(url: &str, tls: &Tls) -> Result<Self, Error> {
        let refuse = |url: &str, why: &str| Error::Url { url: url.into(), why: why.into() };
        let mut parsed = Url::parse(url).map_err(|error| refuse(url, &error.to_string()))?;
        if !parsed.username().is_empty() || parsed.password().is_some() {
            let _ = (parsed.set_username(""), parsed.set_password(None));
            return Err(refuse(parsed.as_str(), "credentials belong in [auth] of spanfuzz.toml"));
        }
        let shown = &parsed[..Position::AfterPath];
        let Some(scheme) = SCHEMES.into_iter().find(|scheme| scheme.name == parsed.scheme()) else {
            let schemes = SCHEMES.map(|scheme| format!("{}://", scheme.name));
            return Err(refuse(shown, &format!("it must start with {}", schemes.join(" or "))));
        };
        if parsed.host_str().is_none_or(str::is_empty) {
            return Err(refuse(shown, "it names no host"));
        }
        // MQTT's client takes its options from the query.
        if parsed.fragment().is_some() || (parsed.query().is_some() && scheme.protocol != ProtocolId::Mqtt) {
            return Err(refuse(shown, "it may have a path, but no query"));
        }
        let tls = tls.client_config()?;
        Ok(Self { url: parsed, scheme, tls })
    }

    pub fn protocol(&self) -> ProtocolId {
        self.scheme.protocol
    }

    /// Whether connections go through TLS.
    pub fn is_secure(&self) -> bool {
        self.scheme.secure
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn tls(&self) -> &Arc<ClientConfig> {
        &self.tls
    }

    /// Puts the URL's own path in front of a request's, unless the request was recorded with it.
    pub fn rebase(&self, target: &mut Vec<u8>) {
        let base = self.url.path().trim_end_matches('/').as_bytes();
        if !target.strip_prefix(base).is_some_and(|rest| matches!(rest, [] | [b'/' | b'?', ..])) {
            target.splice(..0, base.iter().copied());
        }
    }

    /// The value of the `Host` header.
    pub fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    pub(crate) fn host_and_port(&self) -> (String, u16) {
        let host = match self.url.host() {
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => self.url.host_str().unwrap_or_default().to_owned(),
        };
        (host, self.url.port().unwrap_or(self.scheme.port))
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.url.as_str().trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_base_path_is_added_once() {
        let target = Target::new("http://127.0.0.1:1/api/", &Tls::default()).unwrap();
        for (given, sent) in
            [("/a", "/api/a"), ("/api/a", "/api/a"), ("/api?q", "/api?q"), ("/apiary", "/api/apiary")]
        {
            let mut path = given.as_bytes().to_vec();
            target.rebase(&mut path);
            assert_eq!(path, sent.as_bytes());
        }
    }

    #[test]
    fn a_scheme_gives_the_protocol_and_the_port() {
        for (url, protocol, secure, port) in [
            ("https://a", ProtocolId::Http, true, 443),
            ("grpc://a:2379", ProtocolId::Grpc, false, 2379),
            ("mqtts://a?version=3.1.1", ProtocolId::Mqtt, true, 8883),
            ("bolt://[::1]", ProtocolId::Bolt, false, 12200),
        ] {
            let target = Target::new(url, &Tls::default()).unwrap();
            let read = (target.protocol(), target.is_secure(), target.host_and_port().1);
            assert_eq!(read, (protocol, secure, port));
        }
    }

    #[test]
    fn a_refused_url_does_not_repeat_its_password() {
        for url in [
            "localhost:8080",
            "ftp://a",
            "http://",
            "grpc://",
            "http://ada:hunter2@a",
            "http://a/?key=hunter2",
        ] {
            let error = Target::new(url, &Tls::default()).unwrap_err().to_string();
            assert!(error.contains("not a target's URL") && !error.contains("hunter2"), "{error}");
        }
    }
}
