//! Seeds from a description alone, for when no service is at hand.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use spanfuzz_api::Model;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Sequence, Text, Value};

use crate::description::{DescribedOperation, Description, Place, is_json};
use crate::explore::{Reply, Run, RunOptions, Service, explore};
use crate::request::make;
use crate::sample::{Fill, Recipe, Sampler, Slot, Wanted};

impl Description {
    /// Each operation that the traffic lacks, after the steps that make what it needs.
    pub fn seeds(&self, traffic: &[Sequence]) -> Vec<Sequence> {
        self.seeds_by(traffic, &mut Model::default())
    }

    /// The same with the user's corrections in the model, which is given the bindings that were guessed.
    pub fn seeds_by(&self, traffic: &[Sequence], model: &mut Model) -> Vec<Sequence> {
        let (service, shared) = (
            AsDescribed { description: self, seeds: RefCell::default() },
            RefCell::new(std::mem::take(model)),
        );
        explore(self, traffic, &shared, &service).now_or_never();
        *model = shared.into_inner();
        service.seeds.into_inner()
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
    seeds: RefCell<Vec<Sequence>>,
}

impl Service for AsDescribed<'_> {
    type Record = ();
    const IS_LIVE: bool = false;

    async fn run(&self, sequence: &Sequence, _: RunOptions) -> Option<Run<()>> {
        let mut replies = Vec::new();
        for (position, step) in sequence.steps.iter().enumerate() {
            let mut response = Response { status: 200, ..Response::default() };
            if position + 1 == sequence.steps.len() {
                let operation = &self.description.operations[self.description.find(&step.operation)?];
                response = described_answer(self.description, operation);
            }
            replies.push(Reply {
                step: step.id,
                sent: step.request.clone(),
                response: Some(response),
                is_amended: false,
            });
        }
        Some(Run { replies, took: Duration::ZERO, record: () })
    }

    fn keep(&self, seed: Sequence, _: Option<()>) {
        self.seeds.borrow_mut().push(seed);
    }

    async fn pause(&self, _: Duration) -> bool {
        false
    }
}

/// What a success may look like. A create that does not say is taken to answer with an `id`.
fn described_answer(description: &Description, operation: &DescribedOperation) -> Response {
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
