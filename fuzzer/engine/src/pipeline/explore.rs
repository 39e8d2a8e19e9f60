//! Explores API descriptions against the live service. What it finds is primed as any seed is, while it goes on.

use std::sync::Arc;
use std::sync::mpsc::channel;

use spanfuzz_execute::{Budget, Execute};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Sequence, StepId};
use spanfuzz_openapi::{Description, Service, explore};
use tokio::time::sleep;

use super::books::Metered;
use super::{Done, Pipeline, TURN};
use crate::wiring::LiveExecutor;

impl Pipeline {
    /// Takes at most half of the requests that are left, so that some of what it finds is fuzzed.
    pub fn explore(
        &mut self,
        executor: &LiveExecutor,
        descriptions: Vec<Arc<Description>>,
        traffic: Vec<Sequence>,
    ) {
        let Some(requests) = (self.budget.left() / 2).checked_div(descriptions.len() as u64) else { return };
        let (live, (found, explored)) =
            (Live { runs: self.metered("explore"), budget: self.budget }, channel());
        self.explored = Some(explored);
        self.priming += 1;
        let job = async move {
            for description in &descriptions {
                explore(description, &traffic, &live, requests, |seed| _ = found.send(seed)).await;
            }
            Done::Explored
        };
        executor.runtime.block_on(async { self.jobs.spawn_local(job) });
    }

    pub(super) fn take_explored(&mut self) {
        let found: Vec<Sequence> = self.explored.iter().flat_map(|found| found.try_iter()).collect();
        self.add_seeds(found);
    }
}

struct Live {
    runs: Metered,
    budget: &'static Budget,
}

impl Service for Live {
    async fn run(&self, sequence: &Sequence) -> Option<Vec<(StepId, Response)>> {
        let system = &self.runs.system;
        let mut run = self.runs.execute(sequence).await;
        if run.cut_short {
            // Once more only, since it may be this sequence that the service dies of.
            while self.budget.left() > 0
                && (system.reach().await.is_err() || !system.agents().lost().is_empty())
            {
                sleep(TURN).await;
            }
            run = self.runs.execute(sequence).await;
        }
        let answers = run.exchanges.iter().filter_map(|exchange| {
            let mut response = exchange.answer.clone().ok()?;
            // Words of a refusal may go into a seed.
            if !exchange.succeeded() {
                response.body = system.redact(&response.body.to_string(), &run).into();
            }
            Some((exchange.step.id, response))
        });
        (self.budget.left() > 0).then(|| answers.collect())
    }
}
