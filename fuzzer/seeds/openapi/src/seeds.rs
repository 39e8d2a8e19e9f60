//! Generates seeds from a description alone, without a running service.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::FutureExt;
use spanfuzz_api::Model;
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Sequence, StepFlag, Text, Value};

use crate::description::{DescribedOperation, Description, is_json};
use crate::explore::{Reply, Run, RunOptions, Service, explore};
use crate::request::make;
use crate::sample::{Fill, Recipe, Sampler};

impl Description {
    /// Returns seeds for the operations that `traffic` lacks. Each seed first creates the objects that it needs.
    pub fn seeds(&self, traffic: &[Sequence]) -> Vec<Sequence> {
        self.seeds_with_model(traffic, &mut Model::default())
    }

    /// Like [`Self::seeds`], but uses the user's corrections in `model`, and adds the guessed bindings to it.
    pub fn seeds_with_model(&self, traffic: &[Sequence], model: &mut Model) -> Vec<Sequence> {
        let service = AsDescribed { description: self, seeds: RefCell::default() };
        let shared = RefCell::new(std::mem::take(model));
        explore(self, traffic, &shared, &service).now_or_never();
        *model = shared.into_inner();
        let mut seeds = service.seeds.into_inner();
        for step in seeds.iter_mut().flat_map(|seed| &mut seed.steps).filter(|step| step.recorded_status == 0)
        {
            StepFlag::Generated.set(&mut step.request);
        }
        seeds
    }

    /// Returns a single-step sequence for each operation, with all its parameters, in file order.
    pub fn each_request(&self) -> Vec<Sequence> {
        let step = |operation| {
            let mut step = make(self, operation, &Recipe::filled(Fill::All), &BTreeMap::new()).step;
            StepFlag::Generated.set(&mut step.request);
            step
        };
        self.operations.iter().map(|operation| Sequence { steps: vec![step(operation)] }).collect()
    }
}

/// A simulated service that accepts every request and responds immediately.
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
                response = sample_response(self.description, operation);
            }
            let sent = step.request.clone();
            replies.push(Reply { step: step.id, sent, response: Some(response), is_amended: false });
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

/// Generates a successful response. A POST without a described response body is assumed to return an `id`.
fn sample_response(description: &Description, operation: &DescribedOperation) -> Response {
    let mut contents = operation.successes().flat_map(|response| &response.content);
    let described = contents.find(|(media, _)| is_json(media) || media == "*/*");
    let recipe = Recipe { without_examples: true, ..Recipe::filled(Fill::All) };
    let body = match described {
        Some((_, schema)) => Sampler::new(description, &recipe, &BTreeMap::new(), false).body(*schema, None),
        None if operation.method() == "POST" => Value::map([("id", Value::Integer(1))]),
        None => Value::map::<Text>([]),
    };
    Response { status: 200, headers: Vec::new(), body: Value::encoded(Codec::Json, body, None).to_text() }
}
