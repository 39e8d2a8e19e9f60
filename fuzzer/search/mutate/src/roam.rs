//! Reads paths that no seed has: paths among the services' constants, and paths that appear in a write.
//!
//! Descriptions and recordings leave out metrics, health checks, old versions and pages that a write has published.
//! Nothing says that such a path is harmless, so these reads are sent only to disposable systems.

use std::collections::VecDeque;

use ahash::AHashSet;
use spanfuzz_api::{UNLISTED, is_unsafe_to_read};
use spanfuzz_ir::{Codec, Mark, Part, ProtocolId, Sequence, Step, StepId, Text, Value};

use crate::mutator::MutationContext;
use crate::steps::MAX_STEPS;
use crate::{Mutant, sites};

const MAX_ROUTES: usize = 2048;
const MAX_PREFIXES: usize = 4;

/// The constants that look like routes. Each is read once as it is, and once under each prefix of the seeds.
#[derive(Default)]
pub struct Routes {
    known: AHashSet<Text>,
    waiting: VecDeque<Text>,
    prefixes: Vec<String>,
    /// The number of requests that have been made for the first waiting route.
    tried: usize,
}

impl Routes {
    pub fn add<'a>(&mut self, constants: impl IntoIterator<Item = &'a [u8]>) {
        for route in constants.into_iter().filter(|constant| is_route(constant)) {
            if self.known.len() < MAX_ROUTES && self.known.insert(route.into()) {
                self.waiting.push_back(route.into());
            }
        }
    }

    /// Learns prefixes from a seed's paths. A router is often mounted below their first one or two segments.
    pub fn learn_prefixes(&mut self, seed: &Sequence) {
        let steps = seed.steps.iter().filter(|step| step.protocol == ProtocolId::Http);
        for path in steps.map(|step| step.operation.path()) {
            for (end, _) in path.match_indices('/').skip(1).take(2) {
                let prefix = &path[..end];
                let is_new = !prefix.contains('{') && self.prefixes.iter().all(|known| known != prefix);
                if is_new && self.prefixes.len() < MAX_PREFIXES {
                    self.prefixes.push(prefix.into());
                }
            }
        }
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Returns the next read, with the headers of `entry`.
    pub fn next(&mut self, entry: &Sequence) -> Option<Mutant> {
        let template = entry.steps.iter().find(|step| step.protocol == ProtocolId::Http)?;
        let prefix = self.tried.checked_sub(1).map_or("", |at| &self.prefixes[at]);
        let path = [prefix.as_bytes(), self.waiting.front()?].concat();
        self.tried = (self.tried + 1) % (self.prefixes.len() + 1);
        if self.tried == 0 {
            self.waiting.pop_front();
        }
        Some(Mutant::of(Sequence { steps: vec![read_step(&path, template, StepId(0))?] }))
    }
}

/// Adds a step that reads a path which appears in one of the writes.
pub fn follow_path(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    if !context.knowledge.may_roam || sequence.steps.len() >= MAX_STEPS {
        return false;
    }
    let mut paths = Vec::new();
    for site in sites(sequence) {
        let (step, value) = (&sequence.steps[site.step], site.value(sequence));
        if step.protocol == ProtocolId::Http
            && !step.is_read()
            && !matches!(site.part, Some(Part::Method | Part::Path))
            && matches!(value, Value::Text(_) | Value::Encoded(_))
            && is_route(&value.bytes())
        {
            paths.push((site.step, value.to_text()));
        }
    }
    let Some((at, path)) = context.rng.choice(paths) else { return false };
    let Some(step) = read_step(&path, &sequence.steps[at], sequence.unused_id()) else { return false };
    sequence.steps.insert(at + 1, step);
    true
}

fn is_route(text: &[u8]) -> bool {
    matches!(text, [b'/'] | [b'/', b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.', ..])
        && text.len() <= 128
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.{}:*?=&".contains(byte))
        && !is_unsafe_to_read(text)
}

fn read_step(target: &[u8], template: &Step, id: StepId) -> Option<Step> {
    let mut halves = target.splitn(2, |&byte| byte == b'?');
    let (path, query) = (halves.next()?, halves.next().unwrap_or_default());
    // Routers write a parameter as `{id}`, `:id` or `*rest`.
    let is_parameter = |segment: &[u8]| matches!(segment, [b'{' | b':' | b'*', ..]);
    let segments = path.split(|&byte| byte == b'/').skip(1);
    let segments = segments.map(|segment| {
        if is_parameter(segment) { Value::Integer(1) } else { Value::text(segment).marked(Mark::Rare) }
    });
    let headers = headers_without_type(template)?;
    let request = Value::map([
        (Part::Method.name(), Value::text("GET").marked(Mark::Pinned)),
        (Part::Path.name(), Value::encoded(Codec::Path, Value::list(segments), None)),
        (Part::Query.name(), Codec::Form.wrap(query)?),
        (Part::Headers.name(), Value::map(headers)),
    ]);
    Some(Step { id, protocol: ProtocolId::Http, operation: UNLISTED.into(), request, recorded_status: 0 })
}

pub(crate) fn headers_without_type(step: &Step) -> Option<Vec<(Text, Value)>> {
    let headers = Part::Headers.of(&step.request)?.bare().entries().iter();
    Some(headers.filter(|(name, _)| !name.eq_ignore_ascii_case(b"content-type")).cloned().collect())
}
