//! A run as requests to objects: which object each one names, and which request made that object.

use std::cell::OnceCell;
use std::fmt;

use spanfuzz_api::creation::Accepted;
use spanfuzz_api::request;
use spanfuzz_ir::codec::infer_body;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{StepFlag, Text};
use spanfuzz_observation::Exchange;

use super::evidence::{Leaf, leaves};
use super::route::Route;

/// A header with one of these in its name may choose among sets of objects that have the same paths.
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
    /// Among the steps that were sent, from 1.
    number: usize,
    pub route: Route<'a>,
    /// The segments of the path as it was sent.
    pub path: Vec<Text>,
    /// Whether it is still a request of its operation. Mutation may have made it any other.
    pub is_intact: bool,
    sent: OnceCell<Vec<Leaf>>,
    answered: OnceCell<Vec<Leaf>>,
}

impl<'a> RestCall<'a> {
    pub(crate) fn all(exchanges: &'a [Exchange]) -> Vec<Self> {
        (1..).zip(exchanges).map(|(number, exchange)| Self::new(number, exchange)).collect()
    }

    fn new(number: usize, exchange: &'a Exchange) -> Self {
        let route = Route::of(&exchange.step).unwrap_or(Route { method: "", parts: Vec::new() });
        let mut path = request::segments(&exchange.bound);
        path.pop_if(|last| last.is_empty());
        let fits = |(at, segment): (usize, &Text)| match route.is_parameter(at) {
            true => {
                segment.iter().any(|&byte| byte != b'.') && !segment.iter().any(|byte| b"/;".contains(byte))
            }
            false => *segment == *route.parts[at],
        };
        let is_intact = !route.method.is_empty()
            && !exchange.request.malformed
            && exchange.request.method == *route.method
            && path.len() == route.parts.len()
            && path.iter().enumerate().all(fits);
        Self { exchange, number, route, path, is_intact, sent: OnceCell::new(), answered: OnceCell::new() }
    }

    pub fn status(&self) -> u16 {
        self.exchange.status()
    }

    /// Whether it is a request with one of these methods that was carried out. A redirect may well lead to a login.
    pub fn did(&self, methods: &[&str]) -> bool {
        self.is_intact && (200..300).contains(&self.status()) && methods.contains(&self.route.method)
    }

    /// Whether it had a right to change something. After a 5xx or no answer, nobody knows that it did not.
    pub fn may_have_written(&self) -> bool {
        !(self.is_intact && self.exchange.step.is_read() || (400..500).contains(&self.status()))
    }

    pub fn is_second_users(&self) -> bool {
        StepFlag::SecondUser.is_set(&self.exchange.step.request)
    }

    /// Whether one path names one object in both.
    pub fn has_scope_of(&self, other: &Self) -> bool {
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
        self.is_second_users() == other.is_second_users() && scope(self) == scope(other)
    }

    /// Whether both put the same question.
    pub fn repeats(&self, other: &Self) -> bool {
        self.is_intact
            && self.route.method == other.route.method
            && self.exchange.request.target == other.exchange.request.target
            && self.has_scope_of(other)
    }

    pub fn body(&self) -> &[u8] {
        self.exchange.answer.as_ref().map_or(&[], |answer| &answer.body)
    }

    /// The values in the request's body.
    pub fn sent(&self) -> &[Leaf] {
        self.sent.get_or_init(|| self.exchange.bound.field("body").map(leaves).unwrap_or_default())
    }

    /// The values in the answer's body.
    pub fn answered(&self) -> &[Leaf] {
        self.answered.get_or_init(|| {
            let kind = self.exchange.answer.as_ref().ok().and_then(|answer| answer.header("content-type"));
            leaves(&infer_body(kind.map(|kind| &**kind), self.body()))
        })
    }

    /// Whether the request holds this value, so that an answer may merely repeat it.
    pub fn mentions(&self, value: &Text) -> bool {
        let query = self.exchange.bound.field("query").map(leaves).unwrap_or_default();
        self.path.contains(value) || self.sent().iter().chain(&query).any(|leaf| leaf.value == *value)
    }

    /// Whether this request made the object that a segment of a later one names.
    fn made(&self, later: &Self, at: usize) -> bool {
        let Ok(response) = &self.exchange.answer else { return false };
        let (step, bound) = (&self.exchange.step, &self.exchange.bound);
        let accepted = Accepted { step, method: self.route.method, bound, path: &self.path, response };
        self.did(&["POST", "PUT"]) && accepted.created(&later.exchange.step, &later.path[..=at])
    }
}

impl fmt::Display for RestCall<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "step {} ({} -> {})", self.number, self.exchange.step.operation, self.status())
    }
}

/// The position of the request that made the object which a segment of `calls[of]` names. The checks keep to
/// such objects: any other may be shared, and changed by other sequences.
pub fn creator(calls: &[RestCall], of: usize, segment: usize) -> Option<usize> {
    let call = Some(&calls[of]).filter(|call| call.is_intact)?;
    calls[..of].iter().position(|earlier| earlier.made(call, segment))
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
