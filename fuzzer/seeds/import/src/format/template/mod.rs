//! Expands the `{{variables}}` of Postman collections, `.http` files and shell scripts.
//!
//! A variable without a value gets a placeholder, so that its request is not lost. If the file says that the value
//! comes from an earlier response, the placeholder later becomes a reference.

mod dynamic;
mod script;

use std::collections::{BTreeSet, HashMap};

use spanfuzz_ir::credentials::{is_secret_field, split_scheme};
use spanfuzz_ir::http::header_hops;
use spanfuzz_ir::name::words;
use spanfuzz_ir::{Hop, MASK, Part, Text};

use self::dynamic::Dynamic;
use self::script::Assigned;
use super::{Environment, Sink};
use crate::error::Problem;
use crate::exchange::Exchange;

/// The maximum depth of variables that contain other variables.
const MAX_NESTING: usize = 16;

/// The expansion budget of one file, in bytes. Each use of a variable costs its length plus a small constant.
const MAX_EXPANSION: usize = 32 << 20;

/// The maximum number of dynamic values that are regenerated in one request. Each costs a search of the request.
const MAX_FRESH: usize = 256;

/// The requests read so far from one file, and the current values of its variables.
pub struct Template<'a> {
    environment: &'a Environment,
    /// Values that the environment overrides.
    pub defaults: HashMap<String, String>,
    /// Values that override the environment.
    assigned: HashMap<String, String>,
    /// Variables that a script sets from a response.
    captured: HashMap<String, Capture>,
    named_requests: HashMap<String, usize>,
    /// The placeholder for each captured value that a request uses.
    capture_placeholders: HashMap<Capture, Text>,
    requests: Vec<(String, Result<Exchange, String>)>,
    /// The time, fresh values and placeholders that expansion has produced for the current request.
    pending: Exchange,
    missing: BTreeSet<String>,
    /// Variables that a script sets with an expression that we cannot evaluate.
    computed: BTreeSet<String>,
    spent: usize,
}

/// A value in the response to the request at index `request`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Capture {
    request: usize,
    hops: Vec<Hop>,
}

/// The syntactic position of a variable in its text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Scheme,
    /// The start of a URL, followed by a path without a leading slash.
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
            capture_placeholders: HashMap::new(),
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

    /// Applies the assignments of a script that follows the latest request. The script is parsed, never run.
    pub fn read_script(&mut self, script: &str) {
        self.spent += script.len();
        for (name, assigned) in script::assignments(if self.spent < MAX_EXPANSION { script } else { "" }) {
            match (assigned, self.requests.len().checked_sub(1)) {
                (Assigned::Text(value), _) => self.assign(&name, &value),
                (Assigned::Response(hops), Some(request)) => {
                    _ = self.captured.insert(name, Capture { request, hops })
                }
                (Assigned::Response(_), None) | (Assigned::Unknown, _) => _ = self.computed.insert(name),
            }
        }
    }

    pub fn add(&mut self, place: String, request: Result<Exchange, String>) {
        let Exchange { time, fresh, placeholders, .. } = std::mem::take(&mut self.pending);
        self.requests.push((place, request.map(|request| Exchange { time, fresh, placeholders, ..request })));
    }

    pub fn finish(mut self, sink: &mut Sink) -> Result<(), Problem> {
        if self.spent >= MAX_EXPANSION {
            let limit = MAX_EXPANSION >> 20;
            return Err(Problem::new(format!("its variables expand past the limit of {limit} MiB")));
        }
        for (Capture { request, hops }, placeholder) in self.capture_placeholders {
            if let Some((_, Ok(source))) = self.requests.get_mut(request) {
                source.captures.push((placeholder, hops));
            }
        }
        for (place, request) in self.requests {
            sink.take(place, request);
        }
        let listed = |names: Vec<&String>| {
            names.iter().take(20).map(|name| format!("{name:.40}")).collect::<Vec<_>>().join(", ")
        };
        let unset = listed(self.missing.difference(&self.computed).collect());
        if !unset.is_empty() {
            sink.warn(format_args!(
                "placeholders are used for variables that have no value: {unset}. Pass an environment file too"
            ));
        }
        let computed = listed(self.missing.intersection(&self.computed).collect());
        if !computed.is_empty() {
            sink.warn(format_args!(
                "placeholders are used for variables that a script computes: {computed}. Scripts are not run, so set \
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

    /// `outer` lists the variables that are currently being expanded, to detect cycles.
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
            let starts_url = is_url && expanded.is_empty();
            let slot = if starts_url && after.starts_with("://") {
                Slot::Scheme
            } else if starts_url && after.starts_with(char::is_alphanumeric) {
                Slot::Base
            } else if is_json && is_bare {
                Slot::Bare
            } else {
                Slot::Text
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
        let mut given = None;
        if outer.len() < MAX_NESTING && !outer.iter().any(|other| other == name) {
            let scopes = [&self.assigned, values, &self.defaults, globals];
            given = scopes.into_iter().find_map(|scope| scope.get(name)).cloned();
        }
        self.spent += given.as_ref().map_or(0, String::len);
        let is_secret = is_secret_field(name.as_bytes()) || secrets.iter().any(|secret| secret == name);

        if let Some(source) = self.captured.get(name).cloned().or_else(|| self.request_variable(name)) {
            return self
                .capture_placeholder(source, given.filter(|given| !is_secret && !given.contains("{{")));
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
            _ => self.dynamic(name, outer).unwrap_or_else(|| self.placeholder(name, slot)),
        }
    }

    /// Resolves `login.response.body.$.token`, `login.response.headers.Location`, or httpyac's `login.token`.
    fn request_variable(&self, name: &str) -> Option<Capture> {
        let (request, rest) = name.split_once('.')?;
        let position = *self.named_requests.get(request)?;
        let hops = match (rest.strip_prefix("response.headers."), rest.strip_prefix("response.body")) {
            (Some(header), _) => header_hops(header),
            (_, Some(".*" | "")) => vec![Hop::Field(Part::Body.name().into())],
            (_, Some(path)) => script::body(path.strip_prefix(".$").unwrap_or(path))?,
            _ if rest.starts_with("request.") => return None,
            _ => script::body(&format!(".{rest}"))?,
        };
        Some(Capture { request: position, hops })
    }

    /// Returns a placeholder that is unique to this capture. It is the variable's last `known` value if possible, and
    /// otherwise a number, which is valid in a path, in a string and unquoted in JSON.
    fn capture_placeholder(&mut self, source: Capture, known: Option<String>) -> String {
        let taken = &self.capture_placeholders;
        let is_usable = |known: &String| {
            !known.is_empty() && taken.len() < 1000 && taken.values().all(|it| it != &**known)
        };
        let new = known.filter(is_usable).unwrap_or_else(|| (7_000_001 + taken.len()).to_string());
        let placeholder = self.capture_placeholders.entry(source).or_insert(new.into());
        self.pending.placeholders.insert(placeholder.clone());
        placeholder.to_string()
    }

    fn dynamic(&mut self, name: &str, outer: &[String]) -> Option<String> {
        // A dynamic value that is stored in a variable is the same wherever that variable is used.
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

    fn placeholder(&mut self, name: &str, slot: Slot) -> String {
        self.missing.insert(name.into());
        let words = words(name.as_bytes());
        let numeric =
            ["id", "count", "number", "page", "limit", "offset", "size", "port", "amount", "quantity"];
        let placeholder = match slot {
            Slot::Scheme => "http".into(),
            Slot::Base => "/".into(),
            Slot::Text if !words.last().is_some_and(|word| numeric.contains(&word.as_str())) => {
                words.join("-")
            }
            Slot::Text | Slot::Bare => "1".into(),
        };
        self.pending.placeholders.insert(placeholder.as_str().into());
        placeholder
    }
}

/// Returns whether the text between `{{` and `}}` is a variable name, and not nested JSON or GraphQL.
fn is_name(text: &str) -> bool {
    let is_odd = text.contains(['{', '}', '\n']) || text.trim_start().starts_with('"');
    // Calls with quoted arguments, and blocks, belong to templates that the service itself expands.
    let is_call =
        text.trim().split_once(' ').is_some_and(|(name, rest)| !name.contains('$') && rest.contains('\''));
    let is_service_template = is_call || text.starts_with(['#', '/']);
    !text.trim().is_empty() && text.len() <= 200 && !is_odd && !is_service_template
}
