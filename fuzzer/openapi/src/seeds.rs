//! Seeds from a description alone, for when no service is at hand.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use futures_util::FutureExt;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Sequence, StepId, Text, Value};

use crate::description::{Description, Operation, Place, is_json};
use crate::explore::{MAX_REQUESTS, Service, explore};
use crate::request::make;
use crate::sample::{Fill, Recipe, Sampler, Slot, Wanted};

impl Description {
    /// Each operation that the traffic lacks, after the steps that make what it needs.
    pub fn seeds(&self, traffic: &[Sequence]) -> Vec<Sequence> {
        let operations = self.operations.iter().map(|operation| (&*operation.name, operation)).collect();
        let (service, seeds) = (AsDescribed { description: self, operations }, RefCell::new(Vec::new()));
        explore(self, traffic, &service, MAX_REQUESTS, |seed| seeds.borrow_mut().push(seed)).now_or_never();
        seeds.into_inner()
    }

    /// Each operation once and alone, with all its parameters, in the order of the file.
    pub fn each_request(&self) -> Vec<Sequence> {
        let step = |operation| make(self, operation, &Recipe::filled(Fill::All), &BTreeMap::new()).step;
        self.operations.iter().map(|operation| Sequence { steps: vec![step(operation)] }).collect()
    }
}

/// A service that accepts everything, and answers at once.
struct AsDescribed<'a> {
    description: &'a Description,
    operations: HashMap<&'a str, &'a Operation>,
}

impl Service for AsDescribed<'_> {
    async fn run(&self, sequence: &Sequence) -> Option<Vec<(StepId, Response)>> {
        let last = sequence.steps.last()?;
        let recorded = || Some(&self.description.operations[self.description.find(&last.operation)?]);
        let operation = self.operations.get(&*last.operation).copied().or_else(recorded)?;
        Some(vec![(last.id, described_answer(self.description, operation))])
    }
}

/// What a success may look like. A create that does not say is taken to answer with an `id`.
pub fn described_answer(description: &Description, operation: &Operation) -> Response {
    let successes = operation.answers.iter().filter(|answer| answer.status.starts_with('2'));
    let described = successes.flat_map(|answer| &answer.content).find(|it| is_json(&it.0) || it.0 == "*/*");
    let (recipe, ties) = (Recipe { without_examples: true, ..Recipe::filled(Fill::All) }, BTreeMap::new());
    let slot = Slot { place: Place::Body, owner: None, name: Text::default() };
    let body = match described {
        Some((_, schema)) => Sampler::new(description, &recipe, &ties, false)
            .value(Wanted { slot: &slot, schema: &[*schema], example: None }, None),
        None => Value::map((operation.method == "POST").then_some(("id", Value::Integer(1)))),
    };
    Response { status: 200, headers: Vec::new(), body: Value::encoded(Codec::Json, body, None).to_text() }
}
