//! A run as operations on objects: which object each call addresses, and which call created that object.

use std::cell::OnceCell;
use std::fmt;

use spanfuzz_api::creation::Accepted;
use spanfuzz_api::request;
use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{Part, StatusClass, StepFlag, Text};
use spanfuzz_observation::Exchange;

use super::leaf::{Leaf, leaves};
use super::route::Route;

/// A header with one of these words in its name may select among sets of objects that have the same paths.
const SCOPE_WORDS: [&str; 9] = [
    "account",
    "authorization",
    "namespace",
    "org",
    "organization",
    "project",
    "tenant",
    "user",
    "workspace",
];

pub struct RestCall<'a> {
    pub exchange: &'a Exchange,
    /// The position among the steps that were sent, starting at 1.
    number: usize,
    pub route: Route<'a>,
    /// The segments of the path as it was sent.
    pub path: Vec<Text>,
    /// Whether the request still matches its operation. Mutation may have changed its method or its route.
    pub is_intact: bool,
    sent: OnceCell<Vec<Leaf>>,
    received: OnceCell<Vec<Leaf>>,
}

impl<'a> RestCall<'a> {
    pub(crate) fn all(exchanges: &'a [Exchange]) -> Vec<Self> {
        (1..).zip(exchanges).map(|(number, exchange)| Self::new(number, exchange)).collect()
    }

    fn new(number: usize, exchange: &'a Exchange) -> Self {
        let route = Route::of(&exchange.step).unwrap_or(Route { method: "", parts: Vec::new() });
        let mut path = request::segments(&exchange.bound);
        path.pop_if(|last| last.is_empty());
        let fits = |(at, segment): (usize, &Text)| {
            if route.is_parameter(at) {
                segment.iter().any(|&byte| byte != b'.') && !segment.iter().any(|byte| b"/;".contains(byte))
            } else {
                *segment == *route.parts[at]
            }
        };
        let is_intact = !route.method.is_empty()
            && !exchange.request.malformed
            && exchange.request.method == *route.method
            && path.len() == route.parts.len()
            && path.iter().enumerate().all(fits);
        Self { exchange, number, route, path, is_intact, sent: OnceCell::new(), received: OnceCell::new() }
    }

    pub fn status(&self) -> u16 {
        self.exchange.status()
    }

    /// Returns whether the call has one of these methods and got a 2xx. A redirect does not count, since it may lead
    /// to a login page.
    pub fn succeeded_with(&self, methods: &[&str]) -> bool {
        self.is_intact && StatusClass::Success.contains(self.status()) && methods.contains(&self.route.method)
    }

    /// Returns whether the call may have legitimately changed something. After a 5xx or no response, that cannot be
    /// ruled out.
    pub fn may_have_written(&self) -> bool {
        !(self.is_intact && self.exchange.step.is_read() || StatusClass::Rejection.contains(self.status()))
    }

    pub fn is_by_second_user(&self) -> bool {
        StepFlag::SecondUser.is_set(&self.exchange.step.request)
    }

    /// Returns whether the same path would name the same object in both calls.
    pub fn has_same_scope(&self, other: &Self) -> bool {
        let scope = |call: &Self| {
            let is_scope = |name: &Text| {
                !name.eq_ignore_ascii_case(b"user-agent")
                    && words(name).iter().any(|word| SCOPE_WORDS.contains(&word.as_str()))
            };
            let headers = call.exchange.request.headers.iter().filter(|(name, _)| is_scope(name));
            let mut scope: Vec<_> =
                headers.map(|(name, value)| (name.to_ascii_lowercase(), value.to_vec())).collect();
            scope.sort();
            scope
        };
        self.is_by_second_user() == other.is_by_second_user() && scope(self) == scope(other)
    }

    /// Returns whether both calls have the same method, target and scope.
    pub fn repeats(&self, other: &Self) -> bool {
        self.is_intact
            && self.route.method == other.route.method
            && self.exchange.request.target == other.exchange.request.target
            && self.has_same_scope(other)
    }

    pub fn body(&self) -> &[u8] {
        self.exchange.response.as_ref().map_or(&[], |response| &response.body)
    }

    /// The values in the request's body.
    pub fn sent(&self) -> &[Leaf] {
        self.sent.get_or_init(|| Part::Body.of(&self.exchange.bound).map(leaves).unwrap_or_default())
    }

    /// The values in the response's body.
    pub fn received(&self) -> &[Leaf] {
        self.received.get_or_init(|| {
            let kind =
                self.exchange.response.as_ref().ok().and_then(|response| response.header("content-type"));
            leaves(&infer_body(kind.map(|kind| &**kind), self.body()))
        })
    }

    /// Returns whether the request contains this value, in which case a response may only be echoing it.
    pub fn mentions(&self, value: &Text) -> bool {
        let query = Part::Query.of(&self.exchange.bound).map(leaves).unwrap_or_default();
        self.path.contains(value) || self.sent().iter().chain(&query).any(|leaf| leaf.value == *value)
    }

    /// Returns whether this call created the object that a path segment of a later call names.
    fn created(&self, later: &Self, at: usize) -> bool {
        let Ok(response) = &self.exchange.response else { return false };
        let (step, bound) = (&self.exchange.step, &self.exchange.bound);
        let accepted = Accepted { step, method: self.route.method, bound, path: &self.path, response };
        self.succeeded_with(&["POST", "PUT"]) && accepted.created(&later.exchange.step, &later.path[..=at])
    }
}

impl fmt::Display for RestCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {} ({} -> {})", self.number, self.exchange.step.operation, self.status())
    }
}

/// Returns the position of the call that created the object named by a path segment of `calls[of]`.
///
/// Checkers consider only such objects, because any other object may be shared and changed by other sequences.
pub fn creator(calls: &[RestCall], of: usize, segment: usize) -> Option<usize> {
    if !calls[of].is_intact {
        return None;
    }
    calls[..of].iter().position(|earlier| earlier.created(&calls[of], segment))
}

/// An object that a call addresses and that the same run created.
pub struct CreatedObject {
    /// The position of the path segment that names the object.
    pub segment: usize,
    /// The position of the call that created it.
    pub creator: usize,
}

/// Returns the innermost object in the path of `calls[at]` that the run created.
pub fn own_object(calls: &[RestCall], at: usize) -> Option<CreatedObject> {
    let mut segments = calls[at].route.parameters().rev();
    segments.find_map(|segment| Some(CreatedObject { segment, creator: creator(calls, at, segment)? }))
}
