//! Reads of paths that no seed has: those that the services hold as constants, and those that a write names.
//!
//! Descriptions and recordings leave out metrics, health checks, old versions and what a write has put online. Nobody
//! has said that such a path is harmless, so these are for disposable systems only.

use std::collections::VecDeque;

use ahash::AHashSet;
use spanfuzz_api::{UNLISTED, is_unsafe_to_read};
use spanfuzz_ir::{Codec, Mark, ProtocolId, Sequence, Step, StepId, Text, Value};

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
    /// How many prefixes the first that waits has had.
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

    /// A router is often mounted below the first one or two segments.
    pub fn learn_prefixes(&mut self, seed: &Sequence) {
        let steps = seed.steps.iter().filter(|step| step.protocol == ProtocolId::Http);
        for path in steps.filter_map(|step| Some(step.operation.split_once(' ')?.1)) {
            for (end, _) in path.match_indices('/').skip(1).take(2) {
                let prefix = &path[..end];
                let is_new = !prefix.contains('{') && self.prefixes.iter().all(|known| known != prefix);
                self.prefixes.extend((is_new && self.prefixes.len() < MAX_PREFIXES).then(|| prefix.into()));
            }
        }
    }

    pub fn is_done(&self) -> bool {
        self.waiting.is_empty()
    }

    /// The next read, with the headers of the seed.
    pub fn next(&mut self, seed: &Sequence) -> Option<Mutant> {
        let model = seed.steps.iter().find(|step| step.protocol == ProtocolId::Http)?;
        let prefix = self.tried.checked_sub(1).map_or("", |at| &self.prefixes[at]);
        let path = [prefix.as_bytes(), self.waiting.front()?].concat();
        self.tried = (self.tried + 1) % (self.prefixes.len() + 1);
        if self.tried == 0 {
            self.waiting.pop_front();
        }
        Some(Mutant::of(Sequence { steps: vec![read(&path, model, StepId(0))?] }))
    }
}

/// Reads a path that one of the writes holds.
pub fn follow_path(sequence: &mut Sequence, context: &mut MutationContext) -> bool {
    if !context.knowledge.may_roam || sequence.steps.len() >= MAX_STEPS {
        return false;
    }
    let paths = sites(sequence).into_iter().filter_map(|site| {
        let (step, value) = (&sequence.steps[site.step], site.value(sequence));
        // The second part of a request is its own path.
        let is_named = step.protocol == ProtocolId::Http && !step.is_read() && site.path.first() > Some(&1);
        let path = (is_named && matches!(value, Value::Text(_) | Value::Encoded(_))).then(|| value.to_text());
        Some((site.step, path.filter(|path| is_route(path))?))
    });
    let Some((at, path)) = context.rng.choice(paths.collect::<Vec<_>>()) else { return false };
    let step = read(&path, &sequence.steps[at], sequence.unused_id());
    step.map(|step| sequence.steps.insert(at + 1, step)).is_some()
}

fn is_route(text: &[u8]) -> bool {
    matches!(text, [b'/'] | [b'/', b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'-' | b'_' | b'.', ..])
        && text.len() <= 128
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/-_.{}:*?=&".contains(byte))
        && !is_unsafe_to_read(text)
}

fn read(target: &[u8], model: &Step, id: StepId) -> Option<Step> {
    let mut halves = target.splitn(2, |&byte| byte == b'?');
    let (path, query) = (halves.next()?, halves.next().unwrap_or_default());
    // Routers write a parameter as `{id}`, `:id` or `*rest`.
    let is_parameter = |segment: &[u8]| matches!(segment, [b'{' | b':' | b'*', ..]);
    let segments = path.split(|&byte| byte == b'/').skip(1);
    let segments = segments.map(|segment| match is_parameter(segment) {
        true => Value::Integer(1),
        false => Value::text(segment).marked(Mark::Rare),
    });
    let headers = model.request.field("headers")?.bare().children();
    let headers = headers.filter_map(|(name, value)| {
        Some((name.filter(|name| !name.eq_ignore_ascii_case(b"content-type"))?.clone(), value.clone()))
    });
    let request = Value::map([
        ("method", Value::text("GET").marked(Mark::Pinned)),
        ("path", Value::encoded(Codec::Path, Value::list(segments), None)),
        ("query", Codec::Form.wrap(query)?),
        ("headers", Value::map(headers)),
    ]);
    Some(Step { id, protocol: ProtocolId::Http, operation: UNLISTED.into(), request, recorded_status: 0 })
}
