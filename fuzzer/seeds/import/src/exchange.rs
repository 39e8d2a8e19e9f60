//! What every reader produces: a request, and whatever else its file knows about it.

use std::collections::BTreeSet;

use percent_encoding::percent_encode_byte;
use spanfuzz_api::{Effect, Verb};
use spanfuzz_grpc::Method;
use spanfuzz_ir::http::{self, Request, Response};
use spanfuzz_ir::{Hop, MASK, ProtocolId, Text, Value};

/// A request with more than this in its body or its head is skipped, and a longer response body is ignored.
pub const MAX_MESSAGE: usize = 4 << 20;

#[derive(Clone, Debug, Default)]
pub struct Exchange {
    /// `None` is HTTP.
    pub protocol: Option<ProtocolId>,
    /// The method of a gRPC call, whose bodies are JSON.
    pub grpc: Option<Method>,
    pub request: Request,
    /// Its status is 0 if the file holds no answer.
    pub response: Response,
    /// Unix milliseconds.
    pub time: Option<i64>,
    pub user: Option<Text>,
    /// The host that was asked, in captures that may hold third parties. Nothing is ever sent to it.
    pub host: Option<String>,
    /// Values that the file says are to be made anew.
    pub fresh: Vec<Text>,
    /// What stands for variables that have no value. They are no secrets, wherever they stand.
    pub stand_ins: BTreeSet<Text>,
    /// Stand-ins in later requests, and where the file says that this exchange's response holds their values.
    pub promises: Vec<(Text, Vec<Hop>)>,
}

impl Exchange {
    /// An exchange with a request line, or the reason why there can be none.
    pub fn new(method: &str, url: &str) -> Result<Self, String> {
        let method = method.trim();
        if method.is_empty()
            || !method.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte))
        {
            return Err("its method is missing, or is not a word in plain letters".into());
        }
        if method.eq_ignore_ascii_case("CONNECT") {
            return Err("CONNECT opens a tunnel, and is not a request to a service".into());
        }
        let url = Url::split(url)?;
        let method = match url.protocol {
            Some(ProtocolId::Mqtt) => "PUBLISH",
            Some(ProtocolId::Bolt) => "BOLT",
            _ => method,
        };
        let request = Request {
            method: method.to_ascii_uppercase().into(),
            target: url.target(),
            ..Request::default()
        };
        let mut exchange = Self { protocol: url.protocol, request, ..Self::default() };
        if url.has_user {
            exchange.authorize("Basic");
        }
        Ok(exchange)
    }

    pub fn add_header(&mut self, name: &str, value: impl AsRef<[u8]>) {
        let name = name.trim();
        if name.eq_ignore_ascii_case("authorization") {
            self.request.set_header(name.into(), value.as_ref().trim_ascii().into());
        } else if !name.is_empty() && !name.starts_with(':') {
            self.request.headers.push((name.into(), value.as_ref().trim_ascii().into()));
        }
    }

    /// Adds a header that a client would add by itself, unless the file gives it.
    pub fn default_header(&mut self, name: &str, value: impl AsRef<[u8]>) {
        if self.request.header(name).is_none() && !value.as_ref().is_empty() {
            self.add_header(name, value);
        }
    }

    /// Notes that the client proves itself by this scheme. The proof is never worked out.
    pub fn authorize(&mut self, scheme: &str) {
        self.default_header("Authorization", format!("{scheme} {MASK}"));
    }

    pub fn add_query(&mut self, query: &[u8]) {
        if !query.is_empty() {
            let target = &mut self.request.target;
            target.push(if target.contains(&b'?') { b'&' } else { b'?' });
            escape(query, target);
        }
    }

    pub fn set_body(&mut self, body: impl Into<Vec<u8>>) {
        self.request.body = Some(body.into()).filter(|body| !body.is_empty());
    }

    /// Takes a status that is given as a number or as text. Anything else means that there was no answer.
    pub fn set_status(&mut self, status: &Value) {
        let status = status.to_text().as_str().and_then(|text| text.get(..3)?.parse().ok());
        self.response.status = status.filter(|status| (100..600).contains(status)).unwrap_or(0);
    }

    /// Whether it is likely to change nothing. A wrong guess costs only a seed, so a call's name is believed.
    pub fn is_read(&self) -> bool {
        http::is_read(&self.request.method)
            || (self.grpc.is_some()
                && Verb::of_path(self.request.path()).is_some_and(|verb| verb.effect == Effect::Read))
    }

    /// About how much memory the request takes.
    pub fn request_size(&self) -> usize {
        let Request { target, headers, body, .. } = &self.request;
        target.len() + headers_size(headers) + body.as_ref().map_or(0, Vec::len)
    }

    pub fn size(&self) -> usize {
        size_of::<Self>()
            + self.request_size()
            + headers_size(&self.response.headers)
            + self.response.body.len()
    }
}

fn headers_size(headers: &[(Text, Text)]) -> usize {
    headers.iter().map(|(name, value)| name.len() + value.len() + 80).sum()
}

/// A URL as people write them: the scheme and the host may be missing, and nothing is normalised.
pub struct Url<'a> {
    pub host: &'a str,
    protocol: Option<ProtocolId>,
    has_user: bool,
    rest: &'a str,
}

impl<'a> Url<'a> {
    pub fn split(url: &'a str) -> Result<Self, String> {
        let url = url.trim().split('#').next().unwrap_or_default();
        if url.is_empty() {
            return Err("it has no URL".into());
        }
        let is_scheme =
            |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-".contains(&byte));
        let (protocol, located) = match url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) {
            Some((scheme, rest)) => match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
                ("http" | "https" | "", Some(located)) => (None, located),
                ("mqtt" | "mqtts", Some(located)) => (Some(ProtocolId::Mqtt), located),
                ("bolt", Some(located)) => (Some(ProtocolId::Bolt), located),
                (scheme, Some(_)) | (scheme @ ("data" | "blob" | "about" | "javascript" | "mailto"), _) => {
                    return Err(format!("its URL is {scheme:.20}:, not HTTP"));
                }
                _ => (None, url),
            },
            None => (None, url),
        };
        let (authority, rest) = located.split_at(located.find(['/', '?']).unwrap_or(located.len()));
        let host = authority.rsplit('@').next().unwrap_or_default();
        Ok(Self { host, protocol, has_user: host != authority, rest })
    }

    fn target(&self) -> Vec<u8> {
        let mut target = if self.rest.starts_with('/') { Vec::new() } else { vec![b'/'] };
        escape(self.rest.as_bytes(), &mut target);
        target
    }
}

/// Escapes what cannot stand in a request line.
fn escape(bytes: &[u8], out: &mut Vec<u8>) {
    for &byte in bytes {
        if byte.is_ascii_graphic() && byte != b'#' {
            out.push(byte);
        } else {
            out.extend_from_slice(percent_encode_byte(byte).as_bytes());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_path_and_the_query_of_a_url_are_kept() {
        for (url, target) in [
            ("https://a.test:8443/x/../y%2e?q=1#top", "/x/../y%2e?q=1"),
            ("localhost:8080?next=http://b.test/", "/?next=http://b.test/"),
            ("//a/b c/é", "//a/b%20c/%C3%A9"),
            ("HTTP://ada:p@ss@[::1]", "/"),
        ] {
            assert_eq!(Exchange::new("GET", url).unwrap().request.target, target.as_bytes());
        }
        for url in ["", "wss://a.test/", "data:text/plain,a", "chrome-extension://abc/x.js"] {
            assert!(Exchange::new("GET", url).is_err(), "{url}");
        }
    }
}
