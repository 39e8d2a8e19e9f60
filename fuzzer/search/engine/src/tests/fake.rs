//! A backend whose service is a function.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use spanfuzz_api::Model;
use spanfuzz_executor::ExecOptions;
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Codec, Mark, ProtocolId, Reference, Sequence, Step, StepId, Value};
use spanfuzz_observation::{EdgeId, EdgeTable, Exchange, Failure, Fingerprint, Observation, Trace};
use spanfuzz_redact::{Redactor, Secrets};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::corpus::Corpus;
use crate::{Backend, Policies, Strategy, TaskContext};

pub const SECRET: &str = "hunter2";

/// Gives each request a status, and the name of the one edge that it runs.
type Service = dyn Fn(&Request) -> (u16, String);

pub struct FakeBackend {
    service: Box<Service>,
    requests_left: Cell<u64>,
    window: Arc<Semaphore>,
    edges: RefCell<EdgeTable>,
    model: RefCell<Model>,
    redactor: Redactor,
}

impl FakeBackend {
    pub fn new(requests: u64, service: impl Fn(&Request) -> (u16, String) + 'static) -> Self {
        let secrets = Secrets::default();
        secrets.add(SECRET.as_bytes());
        Self {
            service: Box::new(service),
            requests_left: Cell::new(requests),
            window: Arc::new(Semaphore::new(8)),
            edges: RefCell::default(),
            model: RefCell::default(),
            redactor: Redactor::new(secrets.into(), Vec::new()),
        }
    }
}

/// The nonce of a run's fresh values.
struct Nonce(u64);

impl Run for Nonce {
    fn look_up(&self, _: &Reference) -> Option<Value> {
        None
    }

    fn nonce(&self) -> u64 {
        self.0
    }

    fn now_ms(&self) -> i64 {
        0
    }
}

impl Backend for FakeBackend {
    type Slot = OwnedSemaphorePermit;

    async fn slot(&self) -> Self::Slot {
        self.window.clone().acquire_owned().await.unwrap()
    }

    async fn run(&self, _slot: Self::Slot, sequence: &Sequence, _: ExecOptions) -> Observation {
        self.run_in_isolation(sequence).await
    }

    async fn run_in_isolation(&self, sequence: &Sequence) -> Observation {
        let mut run = Observation { cost: 0.001, ..Observation::default() };
        let nonce = Nonce(fastrand::u64(..));
        for step in &sequence.steps {
            tokio::task::yield_now().await;
            if self.requests_left.get() == 0 {
                run.cut_short = true;
                break;
            }
            self.requests_left.update(|left| left - 1);
            let request = Request::from_tree(&bind(&step.request, &nonce));
            let (status, edge) = (self.service)(&request);
            let mut edges = self.edges.borrow_mut();
            let service = edges.service("fake");
            run.exchanges.push(exchange(
                step,
                request,
                status,
                edges.intern(service, Fingerprint::of("fake", &edge)),
            ));
        }
        run
    }

    fn requests_left(&self) -> u64 {
        self.requests_left.get()
    }

    fn is_stopped(&self) -> bool {
        false
    }

    async fn is_reachable(&self) -> bool {
        true
    }

    fn edges(&self) -> &RefCell<EdgeTable> {
        &self.edges
    }

    fn model(&self) -> &RefCell<Model> {
        &self.model
    }

    fn allow_pooling(&self, _: &Sequence) {}

    fn redactor(&self) -> &Redactor {
        &self.redactor
    }
}

/// Status 0 is a timeout.
pub fn exchange(step: &Step, request: Request, status: u16, edge: EdgeId) -> Exchange {
    Exchange {
        step: step.clone(),
        bound: step.request.clone(),
        request,
        response: if status == 0 {
            Err(Failure::TimedOut)
        } else {
            Ok(Response { status, ..Response::default() })
        },
        took: Duration::from_millis(1),
        was_truncated: false,
        is_borrowed: false,
        status_edge: edge,
        trace: Trace::default(),
    }
}

/// Each line is a method, a path and a JSON body. The whole line is the step's operation.
pub fn sequence(lines: &[&str]) -> Sequence {
    let steps = (0..).zip(lines).map(|(id, line)| {
        let mut words = line.splitn(3, ' ').map(str::as_bytes);
        let method = Value::text(words.next().unwrap()).marked(Mark::Pinned);
        let mut parts = vec![("method", method), ("path", Codec::Path.wrap(words.next().unwrap()).unwrap())];
        if let Some(body) = words.next() {
            parts.push(("body", Codec::Json.wrap(body).unwrap()));
        }
        let (operation, request) = ((*line).into(), Value::map(parts));
        Step { id: StepId(id), protocol: ProtocolId::Http, operation, request, recorded_status: 200 }
    });
    Sequence { steps: steps.collect() }
}

/// The integer in a field of the request's JSON body.
pub fn integer(request: &Request, field: &str) -> Option<i64> {
    let body = Codec::Json.decode(request.body.as_deref()?)?;
    body.field(field)?.to_text().to_string().parse().ok()
}

pub fn context() -> TaskContext {
    let corpus = Corpus::new(Policies::default().create(&Strategy::default()).unwrap(), 1);
    TaskContext::new(
        Strategy::default(),
        Default::default(),
        Default::default(),
        corpus,
        Redactor::default(),
        1,
    )
}
