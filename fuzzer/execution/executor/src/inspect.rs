//! Reads one of our objects from the service, by whichever request has been found to show its kind.

use std::borrow::Cow;
use std::cell::RefCell;
use std::rc::Rc;

use ahash::AHashMap;
use spanfuzz_agents::TraceWait;
use spanfuzz_api::OperationInfo;
use spanfuzz_ir::bind::bind;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Operation, Part, Step, Value, is_transient_rejection};
use spanfuzz_observation::{Exchange, Observation};
use spanfuzz_safety::{Contents, Document, Likeness, Lookup, Reader, TrackedObject};

use crate::options::ExecOptions;
use crate::redact::Redactor;
use crate::sender::{BoundStep, RunInProgress, Sender};
use crate::values::{LiveValues, Nonces, now_ms};

/// A renamed object may be reached through this many redirects.
pub const MAX_REDIRECTS: usize = 3;
const MAX_PAGES: usize = 50;

pub enum Reading {
    Found(Contents),
    Absent,
    /// It is not in the part of a list that could be read.
    NotListed,
    /// No request shows it, for this reason.
    Unreadable(String),
    /// A read got a response that is neither the object nor "not found", as it does when the login has expired.
    Refused(String),
    /// The read may succeed later.
    Postponed(String),
}

pub struct Inspector {
    sender: Rc<Sender>,
    redactor: Redactor,
    nonces: Nonces,
    /// What is known about reading the objects of each deleting operation.
    kinds: RefCell<AHashMap<Operation, KindReads>>,
}

#[derive(Default)]
struct KindReads {
    readers: Vec<Reader>,
    /// The request that has shown an object.
    working: Option<Lookup>,
    /// Whether that request's responses have the key, so that one without it means "not found".
    shows_key: bool,
    /// A page with fewer items than this is the last one.
    longest_page: usize,
}

impl Inspector {
    pub fn new(sender: Rc<Sender>, redactor: Redactor) -> Self {
        Self { sender, redactor, nonces: Nonces::new(), kinds: RefCell::default() }
    }

    pub fn add_readers(&self, readers: &[(Operation, Reader)]) {
        for (delete, reader) in readers {
            self.with_kind(delete, |kind| kind.readers.push(reader.clone()));
        }
    }

    pub fn has_reader(&self, delete: &Operation, is_list: bool) -> bool {
        self.with_kind(delete, |kind| kind.readers.iter().any(|reader| reader.is_list() == is_list))
    }

    /// `delete` is the step that deletes the object. If the object has moved, its path and key are corrected.
    pub async fn read(&self, object: &mut TrackedObject, delete: &Step) -> Reading {
        let working = self.with_kind(&object.operation, |kind| kind.working);
        let mut result = None;
        for lookup in Lookup::ALL.into_iter().filter(|lookup| working.is_none_or(|it| it == *lookup)) {
            let step = self.with_kind(&object.operation, |kind| lookup.step(object, delete, &kind.readers));
            let Some(step) = step else { continue };
            let is_known_route = working.is_some() || self.is_known(&step);
            let reading = if lookup.is_list() {
                self.search_list(object, step).await
            } else {
                self.read_directly(object, step).await
            };
            match reading {
                Reading::Found(_) => {
                    self.with_kind(&object.operation, |kind| kind.working = Some(lookup));
                    return reading;
                }
                Reading::Postponed(_) if is_known_route => return reading,
                Reading::Absent if is_known_route && (working.is_some() || !lookup.is_list()) => {
                    return reading;
                }
                // A path that we guessed may not exist, and a list that has never shown an object may be of others.
                Reading::Absent | Reading::NotListed if working.is_none() => {
                    result.get_or_insert(Reading::Unreadable(
                        "it was not found at any path that was tried".into(),
                    ));
                }
                Reading::Refused(_) | Reading::Postponed(_) if !lookup.is_list() => result = Some(reading),
                _ => _ = result.get_or_insert(reading),
            }
        }
        result.unwrap_or_else(|| Reading::Unreadable("no request that reads it is known".into()))
    }

    async fn read_directly(&self, object: &mut TrackedObject, mut step: Step) -> Reading {
        for _ in 0..=MAX_REDIRECTS {
            let run = self.send(&step).await;
            if let Some(path) = run.exchanges.first().and_then(|it| self.redirected_path(object, it)) {
                set_part(&mut step, Part::Path, Value::text(&*path));
                object.move_to(path);
                continue;
            }
            let response = match self.success(&run) {
                Ok(response) => response,
                Err(reading) => return reading,
            };
            let contents = Document::new(response).object(&object.id);
            let is_object = self.with_kind(&object.operation, |kind| {
                kind.shows_key |= contents.has_key;
                contents.has_key
                    || (!kind.shows_key && object.likeness(&contents, now_ms()) != Likeness::Inconclusive)
            });
            // Some services answer 200 with an error or with nothing.
            return if is_object { Reading::Found(contents) } else { self.without_object(object, response) };
        }
        Reading::Unreadable("too many redirects".into())
    }

    fn without_object(&self, object: &TrackedObject, response: &Response) -> Reading {
        if self.with_kind(&object.operation, |kind| kind.shows_key) {
            return Reading::Absent;
        }
        Reading::Refused(format!("its read returned {} without it", response.status))
    }

    async fn search_list(&self, object: &TrackedObject, mut step: Step) -> Reading {
        let object_kind = OperationInfo::parse(&object.operation).kind;
        for page in 0..MAX_PAGES {
            let run = self.send(&step).await;
            let response = match self.success(&run) {
                Ok(response) => response,
                Err(reading) => return reading,
            };
            let document = Document::new(response);
            // An empty list may be left out of a message.
            let length = document.items().map_or(0, <[Value]>::len);
            let longest = self.with_kind(&object.operation, |kind| {
                kind.longest_page = kind.longest_page.max(length);
                kind.longest_page
            });
            if let Some(contents) = document.item(object, object_kind) {
                return Reading::Found(contents);
            }
            match next_page(response, &document) {
                Some(query) if length > 0 => set_part(&mut step, Part::Query, query),
                _ if page > 0 || length < longest || length == 0 => return Reading::Absent,
                _ => break,
            }
        }
        Reading::NotListed
    }

    /// The response of a read that has returned data, or else what its failure means.
    fn success<'r>(&self, run: &'r Observation) -> Result<&'r Response, Reading> {
        if run.cut_short {
            return Err(Reading::Postponed("the target is down".into()));
        }
        let Some(exchange) = run.exchanges.first() else {
            return Err(Reading::Unreadable("--include, --exclude or a rule leaves out its read".into()));
        };
        match (exchange.status(), &exchange.response) {
            (200..=299, Ok(response)) if is_web_page(response) => {
                Err(Reading::Refused("its read returned a web page".into()))
            }
            (200..=299, Ok(response)) => Ok(response),
            (404 | 410, _) => Err(Reading::Absent),
            (status, _) if is_transient(status) => {
                Err(Reading::Postponed(self.redactor.excerpt(exchange, run)))
            }
            (300..=399 | 403, _) => Err(Reading::Refused(self.redactor.excerpt(exchange, run))),
            _ => Err(Reading::Unreadable(self.redactor.excerpt(exchange, run))),
        }
    }

    /// Our own reads and deletes do not pass the guard, and their traces are not awaited.
    pub async fn send(&self, step: &Step) -> Observation {
        // The step may come from the object log.
        let step = &self.redactor.restored_step(step);
        let mut progress =
            RunInProgress::new(1, ExecOptions { trace_wait: TraceWait::Quick, ..ExecOptions::THOROUGH });
        let values = LiveValues { run: &progress.run, nonce: self.nonces.next(), lease: None, loan: None };
        let bound = bind(&step.request, &values);
        self.sender
            .send(&BoundStep { step: Cow::Borrowed(step), bound, is_matched: true }, &mut progress)
            .await;
        progress.run
    }

    /// The path that a redirect gives for a renamed object, if the same operation deletes it there.
    pub fn redirected_path(&self, object: &TrackedObject, exchange: &Exchange) -> Option<String> {
        if !matches!(exchange.status(), 301 | 302 | 307 | 308) {
            return None;
        }
        let location = Codec::Url.decode(exchange.response.as_ref().ok()?.header("location")?)?;
        let full_path = location.field("path")?.to_text().to_string();
        // The target's URL may have a path of its own, which comes before the operation's.
        let start = full_path.rmatch_indices('/').nth(object.path.matches('/').count().checked_sub(1)?)?.0;
        let path = &full_path[start..];
        let method = Value::text(object.operation.method());
        let request = Value::map([(Part::Method.name(), method), (Part::Path.name(), Value::text(path))]);
        let model = self.sender.model.borrow();
        let own = model.id_of(&object.operation)?;
        (model.route(&request, Some(own)) == Some(own)).then(|| path.into())
    }

    /// Whether the seeds or a description have the step's operation.
    fn is_known(&self, step: &Step) -> bool {
        let model = self.sender.model.borrow();
        model.id_of(&step.operation).or_else(|| model.route(&step.request, None)).is_some()
    }

    fn with_kind<T>(&self, delete: &Operation, work: impl FnOnce(&mut KindReads) -> T) -> T {
        work(self.kinds.borrow_mut().entry(delete.clone()).or_default())
    }
}

/// Whether a status is about the login, the load or the network, and not about the object.
pub fn is_transient(status: u16) -> bool {
    matches!(status, 0 | 502..=504) || is_transient_rejection(status)
}

/// A login form or a single-page application is served for any path.
pub fn is_web_page(response: &Response) -> bool {
    response.header("content-type").is_some_and(|kind| kind.starts_with(b"text/html"))
        && response.body.trim_ascii_start().starts_with(b"<")
}

fn set_part(step: &mut Step, part: Part, value: Value) {
    if let Some(node) = part.edit(&mut step.request) {
        *node = value;
    }
}

/// The query of the link to a list's next page. Only the query is taken, so the link cannot lead anywhere else.
fn next_page(response: &Response, document: &Document) -> Option<Value> {
    let header = response.header("link").map(ToString::to_string).unwrap_or_default();
    let in_header = header.split('<').filter_map(|link| link.split_once('>'));
    let mut links: Vec<(String, String)> = in_header.map(|(url, rel)| (rel.into(), url.into())).collect();
    links.extend(document.links().iter().map(|(name, url)| (name.to_string(), url.to_string())));
    links.retain(|(name, _)| name.to_ascii_lowercase().contains("next"));
    links.iter().find_map(|(_, url)| Some(Value::text(url.split_once('?')?.1)))
}
