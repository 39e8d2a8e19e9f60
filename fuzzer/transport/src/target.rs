//! Where requests go.

use std::sync::Arc;

use rustls::ClientConfig;
use url::{Host, Position, Url};

use crate::{Error, Tls};

#[derive(Clone, Debug)]
pub struct Target {
    url: Url,
    tls: Arc<ClientConfig>,
}

impl Target {
    pub fn new(url: &str, tls: &Tls) -> Result<Self, Error> {
        let refuse = |url: &str, why: &str| Error::Url { url: url.into(), why: why.into() };
        let mut parsed = Url::parse(url).map_err(|error| refuse(url, &error.to_string()))?;
        if !matches!(parsed.scheme(), "http" | "https") {
            return Err(refuse(url, "it must start with http:// or https://"));
        }
        if !parsed.username().is_empty() || parsed.password().is_some() {
            let _ = (parsed.set_username(""), parsed.set_password(None));
            return Err(refuse(parsed.as_str(), "credentials belong in [auth] of spanfuzz.toml"));
        }
        if parsed.query().is_some() || parsed.fragment().is_some() {
            return Err(refuse(&parsed[..Position::AfterPath], "it may have a path, but no query"));
        }
        let tls = tls.client_config()?;
        Ok(Self { url: parsed, tls })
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
        (host, self.url.port_or_known_default().unwrap_or_default())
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
    fn a_refused_url_does_not_repeat_its_password() {
        for url in ["localhost:8080", "ftp://a", "http://", "http://ada:hunter2@a", "http://a/?key=hunter2"] {
            let error = Target::new(url, &Tls::default()).unwrap_err().to_string();
            assert!(error.contains("not a target's URL") && !error.contains("hunter2"), "{error}");
        }
    }
}
