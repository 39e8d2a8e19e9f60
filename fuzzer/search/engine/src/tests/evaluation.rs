//! What the check of one run does at once, before any job has started.

use std::rc::Rc;

use spanfuzz_executor::Runtime;
use spanfuzz_observation::{FindingStatus, Origin};

use super::fake::{FakeBackend, context, sequence};
use crate::job::evaluate::{check_unmutated, offer};
use crate::job::runner::Runner;
use crate::procedure::stable::Stable;
use crate::{Backend, CorpusId, Event, TaskContext};

/// Keeps a seed that gets this status, and checks its run.
fn check_seed(status: u16) -> Rc<TaskContext> {
    let backend = FakeBackend::new(1, move |_| (status, String::new()));
    let runner = Rc::new(Runner::new(backend, Rc::new(context()), "target".into()));
    Runtime::new().unwrap().block_on(async {
        let sequence = sequence(&["GET /a"]);
        let last_run = runner.backend.run_in_isolation(&sequence).await;
        let seed = Stable { sequence, features: last_run.features().collect(), last_run };
        assert!(offer(&runner, &seed, Origin { is_seed: true, succeeded: status == 200 }));
        check_unmutated(&runner, seed.sequence, &seed.last_run, true);
        runner.abort_jobs();
    });
    runner.context.clone()
}

#[test]
fn a_fault_is_reported_even_if_its_job_never_runs() {
    let events = check_seed(500).take_events();
    assert!(matches!(events[..], [Event::Kept(_), Event::Finding { status: FindingStatus::Seen, .. }, ..]));
}

#[test]
fn a_run_of_a_seed_does_not_make_its_edges_less_rare() {
    assert_eq!(check_seed(200).corpus.borrow().rarest_edge_runs(CorpusId(0)), Some(0));
}
