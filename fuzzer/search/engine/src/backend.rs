//! What the engine needs of the system under test.

use std::cell::RefCell;
use std::rc::Rc;

use spanfuzz_api::Model;
use spanfuzz_executor::{Budget, ExecOptions, Execute, Executor, Setup, Slot};
use spanfuzz_ir::{Sequence, Value};
use spanfuzz_observation::{EdgeTable, Observation};
use spanfuzz_redact::Redactor;

/// Runs sequences. [`LiveBackend`] sends them to real services, and tests use a fake.
pub trait Backend: 'static {
    /// The right to send one sequence.
    type Slot;

    /// Waits until the window of sequences in flight has room.
    fn slot(&self) -> impl Future<Output = Self::Slot>;

    fn run(
        &self,
        slot: Self::Slot,
        sequence: &Sequence,
        options: ExecOptions,
    ) -> impl Future<Output = Observation>;

    /// Runs a sequence while this client has nothing else in flight.
    fn run_in_isolation(&self, sequence: &Sequence) -> impl Future<Output = Observation>;

    fn requests_left(&self) -> u64;

    fn is_stopped(&self) -> bool;

    /// Whether every target and agent is up.
    fn is_reachable(&self) -> impl Future<Output = bool>;

    /// Backs off after a 503 that names no wait, as after a 429.
    fn treat_503_as_throttling(&self) {}

    fn edges(&self) -> &RefCell<EdgeTable>;

    fn model(&self) -> &RefCell<Model>;

    /// Lets later runs reuse the objects that this seed creates.
    fn allow_pooling(&self, seed: &Sequence);

    /// Lets the guard allow what this seed does.
    fn allow_writes(&self, _seed: &Sequence) {}

    /// Whether the guard let the run's steps through only because the system is disposable.
    fn needs_disposable(&self, _run: &Observation) -> bool {
        false
    }

    /// Tells the guard about the values in a response, which may name other people's objects.
    fn add_foreign_values(&self, _tree: &Value) {}

    fn redactor(&self) -> &Redactor;
}

pub struct LiveBackend {
    pub executor: Rc<Executor>,
    pub setup: Setup,
    pub budget: &'static Budget,
}

impl Backend for LiveBackend {
    type Slot = Slot;

    fn slot(&self) -> impl Future<Output = Slot> {
        self.executor.window().slot()
    }

    fn run(
        &self,
        slot: Slot,
        sequence: &Sequence,
        options: ExecOptions,
    ) -> impl Future<Output = Observation> {
        self.executor.run(slot, sequence, options)
    }

    fn run_in_isolation(&self, sequence: &Sequence) -> impl Future<Output = Observation> {
        self.executor.execute_in_isolation(sequence)
    }

    fn requests_left(&self) -> u64 {
        self.budget.left()
    }

    fn is_stopped(&self) -> bool {
        self.budget.is_stopped()
    }

    async fn is_reachable(&self) -> bool {
        self.executor.check_reachable().await.is_ok() && self.executor.agents().lost().is_empty()
    }

    fn treat_503_as_throttling(&self) {
        self.budget.treat_503_as_throttling();
    }

    fn edges(&self) -> &RefCell<EdgeTable> {
        self.executor.agents().edges()
    }

    fn model(&self) -> &RefCell<Model> {
        self.executor.model()
    }

    fn allow_pooling(&self, seed: &Sequence) {
        self.executor.allow_pooling(seed);
    }

    fn allow_writes(&self, seed: &Sequence) {
        self.executor.add_seeds(std::slice::from_ref(seed));
    }

    fn needs_disposable(&self, run: &Observation) -> bool {
        self.setup.needs_disposable(&self.executor.model().borrow(), run)
    }

    fn add_foreign_values(&self, tree: &Value) {
        self.executor.add_foreign_values(tree);
    }

    fn redactor(&self) -> &Redactor {
        self.executor.redactor()
    }
}
