//! Names the protocol that a step is sent with, and holds what the protocol declares about itself.
//!
//! Reports, oracles and the API model read these declarations without a client at hand. A step of a custom protocol
//! stores its protocol's declaration, so it can be shown even by a program that cannot send it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::codec::hessian;
use crate::http::{Request, Response};

/// The order of the variants is part of the stored format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ProtocolId {
    Http,
    Grpc,
    Mqtt,
    Bolt,
    /// Any protocol that is added through the registry.
    Custom(ProtocolInfo),
}

/// What a protocol declares about itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProtocolInfo {
    name: Word,
    method: Word,
    kind: ProtocolKind,
    view: RequestView,
}

/// What a request means in a protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ProtocolKind {
    /// The path names a resource, and the method says what to do with it.
    Resource,
    /// The path names a procedure to call.
    Rpc,
    /// The path names a topic. A successful response only means that a broker has accepted the message.
    Brokered,
}

/// How a request is shown to people.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum RequestView {
    /// As HTTP/1.1 text.
    Http,
    /// As its method, path, headers and body.
    Parts,
    /// Like `Parts`, with the Hessian body converted to JSON.
    Hessian,
}

impl ProtocolInfo {
    /// `name` appears in reports. `method` is the method of all of the protocol's steps, or empty if it has several.
    ///
    /// # Panics
    ///
    /// If either is longer than 11 bytes. In a `const`, that is a compile error.
    pub const fn new(name: &str, method: &str, kind: ProtocolKind, view: RequestView) -> Self {
        Self { name: Word::new(name), method: Word::new(method), kind, view }
    }
}

impl ProtocolId {
    fn info(&self) -> &ProtocolInfo {
        use ProtocolKind::{Brokered, Resource, Rpc};
        match self {
            Self::Custom(info) => info,
            Self::Http => const { &ProtocolInfo::new("http", "", Resource, RequestView::Http) },
            Self::Grpc => const { &ProtocolInfo::new("grpc", "GRPC", Rpc, RequestView::Parts) },
            Self::Mqtt => const { &ProtocolInfo::new("mqtt", "PUBLISH", Brokered, RequestView::Parts) },
            Self::Bolt => const { &ProtocolInfo::new("bolt", "BOLT", Rpc, RequestView::Hessian) },
        }
    }

    /// Returns the built-in protocol whose steps all have this method.
    pub fn from_method(method: &str) -> Option<Self> {
        [Self::Grpc, Self::Mqtt, Self::Bolt].into_iter().find(|protocol| protocol.method() == Some(method))
    }

    pub fn name(&self) -> &str {
        self.info().name.as_str()
    }

    /// Returns the method of all of this protocol's steps, or `None` if it has several, as HTTP does.
    pub fn method(&self) -> Option<&str> {
        let method = self.info().method.as_str();
        if method.is_empty() { None } else { Some(method) }
    }

    pub fn is_rpc(&self) -> bool {
        self.info().kind == ProtocolKind::Rpc
    }

    pub fn is_brokered(&self) -> bool {
        self.info().kind == ProtocolKind::Brokered
    }

    /// Renders a request of this protocol for people to read.
    pub fn show(&self, request: &Request) -> String {
        let body = request.body.as_deref().unwrap_or_default();
        let json = match self.info().view {
            RequestView::Http => return request.wire(),
            RequestView::Parts => None,
            RequestView::Hessian => hessian::to_json(body),
        };
        let headers: String =
            request.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        let target = String::from_utf8_lossy(&request.target);
        let body = String::from_utf8_lossy(json.as_deref().unwrap_or(body));
        format!("{} {target}\n{headers}\n{body}", request.method)
    }
}

/// A short string that is held inline and padded with zeros, so that a [`ProtocolId`] is `Copy`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
struct Word([u8; 11]);

impl Word {
    const fn new(text: &str) -> Self {
        let mut bytes = [0; 11];
        assert!(text.len() <= bytes.len(), "a protocol's name and method may each have at most 11 bytes");
        bytes.split_at_mut(text.len()).0.copy_from_slice(text.as_bytes());
        Self(bytes)
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default().trim_end_matches('\0')
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// How the fuzzer itself made a call fail or end early. Servers count such calls as internal errors, so the statuses
/// that their spans report are no evidence of a fault.
///
/// A client records it in a response header, where reports and rules can see it too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Provocation {
    /// The server could not parse the request.
    Malformed,
    /// The deadline that the request set has passed.
    Deadline,
    /// The client stopped reading a stream.
    Cancelled,
}

impl Provocation {
    const HEADER: &str = "spanfuzz-provoked";

    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Response {
    pub fn provocation(&self) -> Option<Provocation> {
        self.header(Provocation::HEADER)?.as_str()?.parse().ok()
    }

    /// Also removes any such header that the server sent.
    pub fn set_provocation(&mut self, provocation: Option<Provocation>) {
        self.headers.retain(|(name, _)| name != Provocation::HEADER);
        if let Some(provocation) = provocation {
            self.headers.push((Text::from(Provocation::HEADER), provocation.name().into()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_built_in_protocol_is_stored_as_its_number() {
        let built_in = [ProtocolId::Http, ProtocolId::Grpc, ProtocolId::Mqtt, ProtocolId::Bolt];
        assert_eq!(postcard::to_allocvec(&built_in).unwrap(), [0, 1, 2, 3]);
    }

    #[test]
    fn a_custom_protocol_is_stored_with_its_declaration() {
        let info = ProtocolInfo::new("elevenbytes", "PUT", ProtocolKind::Brokered, RequestView::Parts);
        let stored = postcard::to_allocvec(&ProtocolId::Custom(info)).unwrap();
        let read: ProtocolId = postcard::from_bytes(&stored).unwrap();
        assert_eq!((read.name(), read.method(), read.is_brokered()), ("elevenbytes", Some("PUT"), true));
    }

    #[test]
    fn a_server_cannot_claim_a_provocation() {
        let mut response = Response::default();
        response.headers.push((Provocation::HEADER.into(), "malformed".into()));
        response.set_provocation(None);
        assert_eq!(response.provocation(), None);
        response.set_provocation(Some(Provocation::Deadline));
        assert_eq!(response.provocation(), Some(Provocation::Deadline));
    }
}
