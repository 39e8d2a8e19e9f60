//! `{{variables}}`, as Postman, `.http` files and shell scripts use them.
//!
//! A request is never lost for lack of a value: it gets a stand-in. Where the file says that the value comes
//! from an earlier response, the stand-in becomes a reference.

mod dynamic;
mod script;

use std::collections::{BTreeSet, HashMap};

use spanfuzz_ir::http::header_hops;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{Hop, MASK, Text};

use self::dynamic::Dynamic;
use self::script::Assigned;
use super::{Environment, Sink};
use crate::error::Problem;
use crate::exchange::Exchange;
use spanfuzz_ir::credentials::{is_secret_field, split_scheme};

/// Variables may hold variables this deep.
const MAX_NESTING: usize = 16;

/// Each use of a variable costs its length and a little more. A file may spend this much.
const MAX_EXPANSION: usize = 32 << 20;

/// This many dynamic values of one request are made anew. Each is sought in all of its text.
const MAX_FRESH: usize = 256;

/// The requests of one file, and the variables as they stand after the last of them.
pub struct Template<'a> {
    environment: &'a Environment,
    /// Values that lose to the environment, and those that win over it.
    pub defaults: HashMap<String, String>,
    assigned: HashMap<String, String>,
    /// Variables that are filled from a response: the position of its request, and the place in it.
    captured: HashMap<String, (usize, Vec<Hop>)>,
    named_requests: HashMap<String, usize>,
    /// Each stand-in for a value in a response, by where it is.
    promised: HashMap<(usize, Vec<Hop>), Text>,
    requests: Vec<(String, Result<Exchange, String>)>,
    /// What the variables of the request being built have said about it.
    pending: Exchange,
    missing: BTreeSet<String>,
    /// Variables that a script sets in a way that cannot be read.
    computed: BTreeSet<String>,
    spent: usize,
}

/// Where a variable stands in its text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Scheme,
    /// The start of a URL, with a path that follows and has no slash of its own.
    Base,
    /// A JSON value with no quotes around it.
    Bare,
    Text,
}

impl<'a> Template<'a> {
    pub fn new(environment: &'a Environment) -> Self {
        Self {
            environment,
            defaults: HashMap::new(),
            assigned: HashMap::new(),
            captured: HashMap::new(),
            named_requests: HashMap::new(),
            promised: HashMap::new(),
            requests: Vec::new(),
            pending: Exchange::default(),
            missing: BTreeSet::new(),
            computed: BTreeSet::new(),
            spent: 0,
        }
    }

    pub fn assign(&mut self, name: &str, value: &str) {
        self.captured.remove(name);
        self.assigned.insert(name.into(), value.into());
    }

    pub fn has(&self, name: &str) -> bool {
        self.assigned.contains_key(name) || self.environment.values.contains_key(name)
    }

    /// Lets `{{name.response.body.$.id}}` refer to the next request.
    pub fn name_next(&mut self, name: &str) {
        self.named_requests.insert(name.into(), self.requests.len());
    }

    /// Takes in the assignments of a script that stands after the last request. The script is never run.
    pub fn read_script(&mut self, script: &str) {
        self.spent += script.len();
        for (name, assigned) in script::assignments(if self.spent < MAX_EXPANSION { script } else { "" }) {
            match (assigned, self.requests.len().checked_sub(1)) {
                (Assigned::Text(value), _) => self.assign(&name, &value),
                (Assigned::Response(hops), Some(last)) => _ = self.captured.insert(name, (last, hops)),
                (Assigned::Response(_), None) | (Assigned::Unknown, _) => _ = self.computed.insert(name),
            }
        }
    }

    pub fn add(&mut self, place: String, request: Result<Exchange, String>) {
        let Exchange { time, fresh, stand_ins, .. } = std::mem::take(&mut self.pending);
        self.requests.push((place, request.map(|request| Exchange { time, fresh, stand_ins, ..request })));
    }

    pub fn finish(mut self, sink: &mut Sink) -> Result<(), Problem> {
        if self.spent >= MAX_EXPANSION {
            return Err(Problem::new(format!(
                "its variables expand past the limit of {} MiB",
                MAX_EXPANSION >> 20
            )));
        }
        for ((position, hops), stand_in) in self.promised {
            if let Some((_, Ok(source))) = self.requests.get_mut(position) {
                source.promises.push((stand_in, hops));
            }
        }
        self.requests.into_iter().for_each(|(place, request)| sink.take(place, request));
        let listed = |names: Vec<&String>| {
            names.iter().take(20).map(|name| format!("{name:.40}")).collect::<Vec<_>>().join(", ")
        };
        let unset = listed(self.missing.difference(&self.computed).collect());
        if !unset.is_empty() {
            sink.warn(format_args!(
                "stand-ins are used for variables that have no value: {unset}. Name an environment file too"
            ));
        }
        let computed = listed(self.missing.intersection(&self.computed).collect());
        if !computed.is_empty() {
            sink.warn(format_args!(
                "stand-ins are used for variables that a script computes: {computed}. Scripts are not run, so set \
                 each from a plain path into the response, or record the traffic"
            ));
        }
        Ok(())
    }

    pub fn expand(&mut self, text: &str) -> String {
        self.expand_within(text, false, &mut Vec::new())
    }

    pub fn expand_url(&mut self, url: &str) -> String {
        self.expand_within(url.trim(), true, &mut Vec::new())
    }

    /// `outer` names the variables whose values are being expanded.
    fn expand_within(&mut self, text: &str, is_url: bool, outer: &mut Vec<String>) -> String {
        let is_json = text.trim_start().starts_with(['{', '[']) && !text.starts_with("{{");
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((opened, after)) = rest.split_once("}}") {
            rest = after;
            let Some((before, name)) = opened.rsplit_once("{{").filter(|(_, name)| is_name(name)) else {
                expanded.extend([opened, "}}"]);
                continue;
            };
            expanded += before;
            let is_bare = expanded.trim_end().ends_with([':', '[', ','])
                && after.trim_start().starts_with([',', '}', ']']);
            let slot = match is_url && expanded.is_empty() {
                true if after.starts_with("://") => Slot::Scheme,
                true if after.starts_with(char::is_alphanumeric) => Slot::Base,
                _ if is_json && is_bare => Slot::Bare,
                _ => Slot::Text,
            };
            expanded += &self.value(name.trim(), slot, outer);
        }
        expanded + rest
    }

    fn value(&mut self, name: &str, slot: Slot, outer: &mut Vec<String>) -> String {
        self.spent += 64;
        if self.spent >= MAX_EXPANSION {
            return String::new();
        }
        let from_process = ["$processEnv ", "$dotenv ", "$env.", "process.env."];
        let name = from_process.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
        let Environment { values, globals, secrets, .. } = self.environment;
        let given =
            [&self.assigned, values, &self.defaults, globals].into_iter().find_map(|scope| scope.get(name));
        let given =
            given.filter(|_| outer.len() < MAX_NESTING && !outer.iter().any(|other| other == name)).cloned();
        self.spent += given.as_ref().map_or(0, String::len);
        let is_secret = is_secret_field(name.as_bytes()) || secrets.iter().any(|secret| secret == name);

        if let Some(source) = self.captured.get(name).cloned().or_else(|| self.request_variable(name)) {
            return self.promise(source, given.filter(|given| !is_secret && !given.contains("{{")));
        }
        match given {
            Some(given) if given.contains("{{") => {
                outer.push(name.into());
                let expanded = self.expand_within(&given, slot == Slot::Base, outer);
                outer.pop();
                expanded
            }
            Some(given) if is_secret && slot == Slot::Text && !given.contains("://") => {
                [&given[..split_scheme(given.as_bytes()).0.len()], MASK].concat()
            }
            Some(_) if is_secret && slot == Slot::Bare => format!("\"{MASK}\""),
            Some(given) if !given.is_empty() || slot == Slot::Text => given,
            _ => self.dynamic(name, outer).unwrap_or_else(|| self.stand_in(name, slot)),
        }
    }

    /// `login.response.body.$.token`, `login.response.headers.Location`, or httpyac's `login.token`.
    fn request_variable(&self, name: &str) -> Option<(usize, Vec<Hop>)> {
        let (request, rest) = name.split_once('.')?;
        let position = *self.named_requests.get(request)?;
        let hops = match (rest.strip_prefix("response.headers."), rest.strip_prefix("response.body")) {
            (Some(header), _) => header_hops(header),
            (_, Some(".*" | "")) => vec![Hop::Field("body".into())],
            (_, Some(path)) => script::body(path.strip_prefix(".$").unwrap_or(path))?,
            _ if rest.starts_with("request.") => return None,
            _ => script::body(&format!(".{rest}"))?,
        };
        Some((position, hops))
    }

    /// A stand-in that no other place in a response has: the variable's last known value, or else a number,
    /// which fits in a path, in a string and bare in JSON.
    fn promise(&mut self, source: (usize, Vec<Hop>), known: Option<String>) -> String {
        let is_free =
            |known: &String| !known.is_empty() && self.promised.values().all(|taken| taken != known.as_str());
        let known = known.filter(|_| self.promised.len() < 1000).filter(is_free);
        let new = known.unwrap_or_else(|| (7_000_001 + self.promised.len()).to_string());
        let stand_in = self.promised.entry(source).or_insert(new.into());
        self.pending.stand_ins.insert(stand_in.clone());
        stand_in.to_string()
    }

    fn dynamic(&mut self, name: &str, outer: &[String]) -> Option<String> {
        // Held in a variable, it has one value for all its uses.
        let seed =
            outer.last().map_or(self.spent as u64, |holder| xxhash_rust::xxh3::xxh3_64(holder.as_bytes()));
        Some(match dynamic::value(name.strip_prefix('$')?, seed) {
            Dynamic::Unique(value) => {
                if self.pending.fresh.len() < MAX_FRESH {
                    self.pending.fresh.push(value.as_str().into());
                }
                value
            }
            Dynamic::Time(value) => {
                self.pending.time = Some(dynamic::NOW_MS);
                value
            }
            Dynamic::Plain(value) => value,
        })
    }

    fn stand_in(&mut self, name: &str, slot: Slot) -> String {
        self.missing.insert(name.into());
        let words = words(name.as_bytes());
        let numeric =
            ["id", "count", "number", "page", "limit", "offset", "size", "port", "amount", "quantity"];
        let stand_in = match slot {
            Slot::Scheme => "http".into(),
            Slot::Base => "/".into(),
            Slot::Text if !words.last().is_some_and(|word| numeric.contains(&word.as_str())) => {
                words.join("-")
            }
            Slot::Text | Slot::Bare => "1".into(),
        };
        self.pending.stand_ins.insert(stand_in.as_str().into());
        stand_in
    }
}

/// Tells `{{ name }}` from the braces of JSON and GraphQL.
fn is_name(text: &str) -> bool {
    let is_odd = text.contains(['{', '}', '\n']) || text.trim_start().starts_with('"');
    // A call with quoted arguments, or a block, belongs to a template that the service itself expands.
    let is_call =
        text.trim().split_once(' ').is_some_and(|(name, rest)| !name.contains('$') && rest.contains('\''));
    let is_theirs = is_call || text.starts_with(['#', '/']);
    !text.trim().is_empty() && text.len() <= 200 && !is_odd && !is_theirs
}
