//! The output of every format reader: a request, with its response and metadata if the file has them.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use spanfuzz_api::{Effect, Verb};
use spanfuzz_ir::http::{self, Request, Response};
use spanfuzz_ir::{Hop, MASK, ProtocolId, StatusClass, Text, Value};
use spanfuzz_proto::Method;

/// The size limit of a message. A larger request is skipped, and a larger response body is ignored.
pub const MAX_MESSAGE: usize = 4 << 20;

/// The bytes that are not allowed in a request line, besides those that are not ASCII.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'#');

#[derive(Clone, Debug, Default)]
pub struct Exchange {
    /// `None` means HTTP.
    pub protocol: Option<ProtocolId>,
    /// The method of a gRPC call, whose bodies are JSON.
    pub grpc: Option<Method>,
    pub request: Request,
    /// The status is 0 if the file has no response.
    pub response: Response,
    /// Unix milliseconds.
    pub time: Option<i64>,
    pub user: Option<Text>,
    /// The request's host, in captures that may include third parties. It is only used to filter requests, and is
    /// never contacted.
    pub host: Option<String>,
    /// Values that the file asks to be regenerated on each run, such as `{{$guid}}`.
    pub fresh: Vec<Text>,
    /// The placeholders used for variables that have no value. They are never treated as secrets.
    pub placeholders: BTreeSet<Text>,
    /// Placeholders in later requests, each with the path to its real value in this exchange's response.
    pub captures: Vec<(Text, Vec<Hop>)>,
}

impl Exchange {
    /// Creates an exchange from a method and a URL. The error says why they are unusable.
    pub fn new(method: &str, url: &str) -> Result<Self, String> {
        let method = method.trim();
        if method.is_empty()
            || !method.bytes().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(&byte))
        {
            return Err("missing or invalid method: expected a word in ASCII letters".into());
        }
        if method.eq_ignore_ascii_case("CONNECT") {
            return Err("CONNECT opens a tunnel, and is not a request to a service".into());
        }
        let url = Url::split(url)?;
        let method = url.protocol.as_ref().and_then(ProtocolId::method).unwrap_or(method);
        let mut exchange = Self { protocol: url.protocol, ..Self::default() };
        exchange.request.method = method.to_ascii_uppercase().into();
        let slash = if url.rest.starts_with('/') { "" } else { "/" };
        exchange.request.target = format!("{slash}{}", percent_encode(url.rest.as_bytes(), ESCAPED)).into();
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

    /// Adds a header that a client would add automatically, unless it is already set or the value is empty.
    pub fn default_header(&mut self, name: &str, value: impl AsRef<[u8]>) {
        if self.request.header(name).is_none() && !value.as_ref().is_empty() {
            self.add_header(name, value);
        }
    }

    /// Adds a masked `Authorization` header for this scheme. The real credential is never computed.
    pub fn authorize(&mut self, scheme: &str) {
        self.default_header("Authorization", format!("{scheme} {MASK}"));
    }

    pub fn add_query(&mut self, query: &[u8]) {
        if !query.is_empty() {
            let target = &mut self.request.target;
            target.push(if target.contains(&b'?') { b'&' } else { b'?' });
            target.extend(percent_encode(query, ESCAPED).flat_map(str::bytes));
        }
    }

    pub fn set_body(&mut self, body: impl Into<Vec<u8>>) {
        let body = body.into();
        self.request.body = if body.is_empty() { None } else { Some(body) };
    }

    /// Sets the status from a number or a string. Any other value means that there was no response.
    pub fn set_status(&mut self, status: &Value) {
        self.response.status =
            status.to_text().as_str().and_then(|text| parse_status(text.get(..3)?)).unwrap_or(0);
    }

    /// Returns whether the request probably changes nothing. A wrong guess costs at most a seed, so the name of a
    /// gRPC method is trusted here.
    pub fn is_read(&self) -> bool {
        http::is_read(&self.request.method)
            || (self.grpc.is_some()
                && Verb::of_path(self.request.path()).is_some_and(|verb| verb.effect == Effect::Read))
    }

    pub fn has_failed(&self) -> bool {
        StatusClass::of(self.response.status).is_error()
    }

    /// Estimates the memory that the request uses, in bytes.
    pub fn request_size(&self) -> usize {
        let Request { target, headers, body, .. } = &self.request;
        target.len() + headers_size(headers) + body.as_ref().map_or(0, Vec::len)
    }

    pub fn size(&self) -> usize {
        let Response { headers, body, .. } = &self.response;
        size_of::<Self>() + self.request_size() + headers_size(headers) + body.len()
    }
}

/// Parses a status code that HTTP defines.
pub fn parse_status(text: &str) -> Option<u16> {
    let status = text.parse().ok()?;
    (!matches!(StatusClass::of(status), StatusClass::NoResponse | StatusClass::Unknown)).then_some(status)
}

fn headers_size(headers: &[(Text, Text)]) -> usize {
    headers.iter().map(|(name, value)| name.len() + value.len() + 80).sum()
}

/// A leniently parsed URL. The scheme and the host may be missing, and nothing is normalised.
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
        let (protocol, after_scheme) = match url.split_once(':').filter(|(scheme, _)| is_scheme(scheme)) {
            Some((scheme, rest)) => match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix("//")) {
                ("http" | "https" | "", Some(after_scheme)) => (None, after_scheme),
                ("mqtt" | "mqtts", Some(after_scheme)) => (Some(ProtocolId::Mqtt), after_scheme),
                ("bolt", Some(after_scheme)) => (Some(ProtocolId::Bolt), after_scheme),
                (scheme, Some(_)) | (scheme @ ("data" | "blob" | "about" | "javascript" | "mailto"), _) => {
                    return Err(format!("unsupported URL scheme `{scheme:.20}`"));
                }
                _ => (None, url),
            },
            None => (None, url),
        };
        let (authority, rest) =
            after_scheme.split_at(after_scheme.find(['/', '?']).unwrap_or(after_scheme.len()));
        let host = authority.rsplit('@').next().unwrap_or_default();
        Ok(Self { host, protocol, has_user: host != authority, rest })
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
