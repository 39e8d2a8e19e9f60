//! What the engine keeps, reports and schedules.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::rc::Rc;

use spanfuzz_executor::Runtime;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Sequence, Value};
use spanfuzz_mutate::{Mutant, flatten_nested, sites};
use spanfuzz_observation::{Entry, FindingStatus, Summary};
use spanfuzz_oracle::Fault;

use super::fake::{FakeBackend, SECRET, integer, sequence};
use crate::*;

pub const ORDER: &str = r#"POST /orders {"count":3,"note":"x"}"#;

pub fn orders(request: &Request) -> (u16, String) {
    match integer(request, "count") {
        Some(..0) => (500, "negative".into()),
        Some(0) => (200, "zero".into()),
        Some(1..) => (200, "positive".into()),
        None => (400, "invalid".into()),
    }
}

/// Everything but the learned mutator, which would start a thread and write a file.
pub fn config() -> EngineConfig {
    let strategy = Strategy { mutation: Mutation::Tree, ..Strategy::default() };
    EngineConfig {
        policy: Policies::default().create(&strategy).unwrap(),
        strategy,
        tasks: Tasks::default(),
        mutators: Default::default(),
        oracles: Default::default(),
        client: ClientId { index: 0, count: 1 },
        seed: 1,
        default_service: "target".into(),
        has_agents: false,
        is_disposable: false,
        out: Default::default(),
    }
}

pub struct Outcome {
    pub events: Vec<Event>,
    summary: Summary,
}

/// Fuzzes until the backend's requests are used up.
pub fn fuzz(
    backend: FakeBackend,
    config: EngineConfig,
    prepare: impl FnOnce(&Engine<FakeBackend>),
) -> Outcome {
    Runtime::new().unwrap().block_on(async {
        let budget = backend.requests_left();
        let mut engine = Engine::new(backend, config).unwrap();
        prepare(&engine);
        let mut outcome = Outcome { events: Vec::new(), summary: Summary::default() };
        while !engine.is_ready_to_fuzz() {
            outcome.events.extend(engine.prime_step().await);
        }
        while !engine.is_idle()
            || outcome.summary.tasks.values().map(|task| task.requests).sum::<u64>() < budget
        {
            outcome.events.extend(engine.fuzz_step().await.unwrap());
            engine.take_stats().add_to(&mut outcome.summary);
        }
        outcome
    })
}

pub fn seeds(lines: &[&[&str]]) -> impl FnOnce(&Engine<FakeBackend>) + use<> {
    let seeds: Vec<Sequence> = lines.iter().map(|lines| sequence(lines)).collect();
    |engine| engine.add_seeds(seeds)
}

impl Outcome {
    pub fn kept(&self) -> Vec<&Entry> {
        self.events
            .iter()
            .filter_map(|event| if let Event::Kept(entry) = event { Some(entry) } else { None })
            .collect()
    }

    /// The status and the number of steps of each report of a finding.
    fn findings(&self) -> Vec<(FindingStatus, usize)> {
        let mut reports = Vec::new();
        for event in &self.events {
            if let Event::Finding { sequence, status, .. } = event {
                reports.push((*status, sequence.steps.len()));
            }
        }
        reports
    }
}

#[test]
fn every_policy_keeps_one_entry_for_each_edge_and_reproduces_the_fault() {
    let policies = Policies::default();
    for (name, _) in policies.choices() {
        let policy = policies.create(&Strategy { policy: name.into(), ..Strategy::default() }).unwrap();
        let outcome =
            fuzz(FakeBackend::new(3000, orders), EngineConfig { policy, ..config() }, seeds(&[&[ORDER]]));
        let edges: BTreeSet<_> = outcome.kept().iter().flat_map(|entry| &entry.coverage["fake"]).collect();
        assert_eq!((outcome.kept().len(), edges.len()), (4, 4), "{name}");
        assert!(outcome.findings().iter().any(|(status, _)| *status == FindingStatus::Reproduced), "{name}");
    }
}

#[test]
fn a_fault_is_reported_when_seen_then_when_reproduced_then_when_minimised() {
    let service = |request: &Request| (if request.path() == b"/fail" { 500 } else { 200 }, String::new());
    let outcome =
        fuzz(FakeBackend::new(300, service), config(), seeds(&[&["GET /a", "GET /fail", "GET /b"]]));
    assert_eq!(
        outcome.findings()[..3],
        [(FindingStatus::Seen, 2), (FindingStatus::Reproduced, 2), (FindingStatus::Reproduced, 1)]
    );
}

#[test]
fn a_fault_that_happens_once_is_reported_as_not_reproduced_and_is_redacted() {
    let has_failed = Cell::new(false);
    let service = move |_: &Request| (if has_failed.replace(true) { 200 } else { 500 }, String::new());
    let mut seed = sequence(&[&format!(r#"POST /login {{"password":"{SECRET}"}}"#)]);
    seed.steps[0].operation = "POST /login".into();
    let outcome = fuzz(FakeBackend::new(100, service), config(), |engine| engine.add_seeds([seed]));
    assert_eq!(outcome.findings(), [(FindingStatus::Seen, 1), (FindingStatus::NotReproduced, 1)]);
    for event in &outcome.events {
        if let Event::Finding { finding, .. } = event {
            assert!(finding.in_seeds && !finding.reproduced && finding.steps[0].wire.contains("***"));
        }
    }
}

#[test]
fn an_edge_that_shows_only_once_is_not_kept() {
    let requests = Cell::new(0);
    let service = move |_: &Request| {
        requests.update(|count| count + 1);
        (200, if requests.get() % 100 == 0 { requests.get().to_string() } else { "usual".into() })
    };
    let outcome = fuzz(FakeBackend::new(1000, service), config(), seeds(&[&[ORDER]]));
    assert_eq!(outcome.kept().len(), 1);
    assert!(outcome.summary.tasks["triage"].runs > 9);
}

#[test]
fn an_imported_entry_is_kept_only_if_new_and_is_not_passed_on() {
    let first = fuzz(FakeBackend::new(2000, orders), config(), seeds(&[&[ORDER]]));
    let second = fuzz(FakeBackend::new(500, orders), config(), |engine| {
        for entry in first.kept() {
            assert!(engine.import(entry.clone()) && !engine.import(entry.clone()));
        }
    });
    assert!(first.kept().len() == 4 && second.kept().is_empty());
}

#[test]
fn an_outdated_entry_gets_the_coverage_of_the_new_build() {
    let old =
        fuzz(FakeBackend::new(50, |_| (200, "old".into())), config(), seeds(&[&[ORDER]])).kept()[0].clone();
    let backend = FakeBackend::new(50, |_| (200, "new".into()));
    let outcome = fuzz(backend, config(), |engine| engine.add_outdated(old.clone()));
    let is_remeasured = |event: &Event| matches!(event, Event::Remeasured(new) if new.sequence == old.sequence && new.coverage != old.coverage);
    assert!(outcome.events.iter().any(is_remeasured));
}

#[test]
fn a_seed_that_comes_to_be_rejected_is_retired() {
    let requests = Cell::new(0);
    let service = move |request: &Request| {
        requests.update(|count| count + 1);
        let is_old = request.path() == b"/old";
        (if is_old && requests.get() > 100 { 404 } else { 200 }, is_old.to_string())
    };
    let outcome = fuzz(FakeBackend::new(6000, service), config(), seeds(&[&["GET /old"], &[ORDER]]));
    let retired = outcome
        .events
        .iter()
        .filter_map(|event| if let Event::Retired(_, seed) = event { Some(seed) } else { None });
    assert_eq!(retired.collect::<Vec<_>>(), [&sequence(&["GET /old"])]);
}

#[test]
fn smash_replaces_an_entry_by_a_smaller_one() {
    let line = format!(r#"POST /notes {{"text":"{}"}}"#, "long ".repeat(400));
    let outcome = fuzz(FakeBackend::new(1500, |_| (200, String::new())), config(), seeds(&[&[&line]]));
    let size = |sequence: &Sequence| sequence.steps[0].request.bytes().len();
    let is_smaller = |event: &Event| matches!(event, Event::Replaced { original, by } if size(&by.sequence) * 2 < size(original));
    assert!(outcome.events.iter().any(is_smaller));
}

#[test]
fn the_pilot_learns_which_fields_change_coverage() {
    thread_local!(static CONTEXT: RefCell<Option<Rc<TaskContext>>> = const { RefCell::new(None) });
    let mut config = config();
    config.tasks.register("spy", "", |setup| {
        CONTEXT.set(Some(setup.context.clone()));
        Ok(None)
    });
    let service = |request: &Request| {
        (200, integer(request, "count").unwrap_or_default().to_string().len().to_string())
    };
    fuzz(FakeBackend::new(2000, service), config, seeds(&[&[ORDER]]));
    let [count, note] = ["count", "note"].map(|key| {
        let site = sites(&sequence(&[ORDER])).into_iter().find(|site| site.key == Some(key.into())).unwrap();
        CONTEXT
            .with_borrow(|context| context.as_ref().unwrap().knowledge.borrow().field_weights.of(site.field))
    });
    assert!(count > 1.0 && note < 1.0, "{count} and {note}");
}

#[test]
fn an_outside_task_is_scheduled_and_can_be_turned_off() {
    struct Knock;

    impl Task for Knock {
        fn next(&mut self, _: CorpusId, _: &Sequence) -> Action {
            Action::Run(ExecRequest::new(Mutant::of(sequence(&["GET /open/sesame"]))))
        }
    }

    for (without, new_edges) in [(vec![], Some(1)), (vec!["knock".to_string()], None)] {
        let mut config = config();
        config.tasks.register("knock", "Asks for one path", |_| Ok(Some(Box::new(Knock))));
        config.strategy.without = without;
        config.policy =
            Policies::default().create(&Strategy { policy: "queue".into(), ..Strategy::default() }).unwrap();
        let service = |request: &Request| (200, (request.path() == b"/open/sesame").to_string());
        let outcome = fuzz(FakeBackend::new(1000, service), config, seeds(&[&[ORDER]]));
        assert_eq!(outcome.summary.tasks.get("knock").map(|task| task.new_edges), new_edges);
    }
}

#[test]
fn an_outside_policy_sees_coverage_and_cost_and_is_rewarded_for_each_new_edge() {
    #[derive(Default)]
    struct Seen {
        entries: Vec<(usize, bool)>,
        new_edges: f64,
    }

    struct FirstEntry(Rc<RefCell<Seen>>);

    impl Policy for FirstEntry {
        fn add_entry(&mut self, _: usize, _: &Sequence, info: &EntryInfo) {
            self.0.borrow_mut().entries.push((info.features.len(), info.measurement.is_some()));
        }

        fn remove_entry(&mut self, _: usize) {}

        fn next_entry(&mut self, _: &mut Rng) -> Option<Draw> {
            Some(Draw::of(0))
        }

        fn reward(&mut self, round: &RoundResult) {
            self.0.borrow_mut().new_edges += round.work.edges;
        }
    }

    let seen = Rc::new(RefCell::new(Seen::default()));
    let config = EngineConfig { policy: Box::new(FirstEntry(seen.clone())), ..config() };
    fuzz(FakeBackend::new(3000, orders), config, seeds(&[&[ORDER]]));
    assert_eq!((&seen.borrow().entries[..], seen.borrow().new_edges), (&[(1, true); 4][..], 3.0));
}

#[test]
#[rustfmt::skip]
fn the_analysis_in_the_manual_compiles_and_runs() {
    let mut extensions = config();

    async fn send_twice(executor: &QueuedExecutor, _: &TaskContext, entry: &CorpusEntry) -> Option<()> {
        let mutant = Mutant::of(entry.sequence.clone());
        executor.run_all([mutant.clone(), mutant]).await;
        Some(())
    }

    extensions.tasks.register("twice", "Sends each entry twice at once", |setup| Analysis::create(setup, send_twice));

    let outcome = fuzz(FakeBackend::new(3000, |_| (200, String::new())), extensions, seeds(&[&[ORDER]]));
    assert_eq!((outcome.kept().len(), outcome.summary.tasks["twice"].runs), (1, 2));

    let manual = include_str!("../../../../../docs/extending.md");
    let example = manual.split("```").find(|block| block.contains("Analysis::create")).unwrap();
    let words = |text: &str| text.split_whitespace().collect::<String>();
    let is_tested = words(include_str!("fuzzing.rs")).contains(&words(example.trim_start_matches("rust")));
    assert!(is_tested, "the example in docs/extending.md differs from the one in this test");
}

/// Always makes the same draws, and asks for empty rounds.
struct FixedDraws {
    entry: Option<usize>,
    task: Option<usize>,
}

impl Policy for FixedDraws {
    fn add_entry(&mut self, _: usize, _: &Sequence, _: &EntryInfo) {}

    fn remove_entry(&mut self, _: usize) {}

    fn next_entry(&mut self, _: &mut Rng) -> Option<Draw> {
        self.entry.map(Draw::of)
    }

    fn next_task(&mut self, _: &[TaskState], _: &mut Rng) -> Option<Draw> {
        self.task.map(Draw::of)
    }

    fn round_size(&mut self) -> usize {
        0
    }
}

/// Primes one seed, and returns the error of the first few rounds, if any.
fn first_error(config: EngineConfig) -> Option<PolicyError> {
    Runtime::new().unwrap().block_on(async {
        let mut engine = Engine::new(FakeBackend::new(1000, orders), config).unwrap();
        engine.add_seeds([sequence(&[ORDER])]);
        while !engine.is_ready_to_fuzz() {
            engine.prime_step().await;
        }
        for _ in 0..3 {
            if let Err(error) = engine.fuzz_step().await {
                return Some(error);
            }
        }
        None
    })
}

struct NeverReady;

impl Task for NeverReady {
    fn next(&mut self, _: CorpusId, _: &Sequence) -> Action {
        unreachable!("an idle task gets no round")
    }

    fn readiness(&self, _: CorpusId) -> Readiness {
        Readiness::Idle
    }
}

#[test]
fn a_policy_that_draws_nothing_or_something_unavailable_is_an_error() {
    let error = |entry, task| {
        let mut config = EngineConfig { policy: Box::new(FixedDraws { entry, task }), ..config() };
        // That leaves havoc as task 0, and an idle task 1.
        config.strategy.without = config.tasks.optional().map(|(name, _)| name.into()).collect();
        config.tasks.register("idle", "", |_| Ok(Some(Box::new(NeverReady))));
        first_error(config)
    };
    assert_eq!(error(Some(0), Some(0)), None);
    assert_eq!(error(None, Some(0)), Some(PolicyError::NoEntry));
    assert_eq!(error(Some(70), Some(0)), Some(PolicyError::UnknownEntry(70)));
    assert_eq!(error(Some(0), None), Some(PolicyError::NoTask));
    assert_eq!(error(Some(0), Some(1)), Some(PolicyError::UnavailableTask(1)));
    assert_eq!(error(Some(0), Some(2)), Some(PolicyError::UnavailableTask(2)));
}

#[test]
fn the_policy_is_not_blamed_when_no_task_has_work() {
    let mut config = config();
    config.strategy.mutation = Mutation::Bytes;
    config.tasks.register("havoc", "", |_| Ok(Some(Box::new(NeverReady))));
    assert_eq!(first_error(config), None);
}

#[test]
fn a_round_has_at_least_one_run() {
    let policy = Box::new(FixedDraws { entry: Some(0), task: Some(0) });
    let outcome =
        fuzz(FakeBackend::new(100, orders), EngineConfig { policy, ..config() }, seeds(&[&[ORDER]]));
    assert!(outcome.summary.tasks["havoc"].runs > 0);
}

#[test]
fn a_dropped_engine_releases_its_backend_although_jobs_were_in_flight() {
    let connection = Rc::new(());
    let held = connection.clone();
    let backend = FakeBackend::new(u64::MAX, move |request| {
        let _held = &held;
        orders(request)
    });
    // The runtime outlives the engine, as it does when a client keeps its connection for the next epoch.
    Runtime::new().unwrap().block_on(async {
        let mut engine = Engine::new(backend, config()).unwrap();
        engine.add_seeds([sequence(&[ORDER])]);
        while engine.corpus_size() < 2 || engine.is_idle() {
            engine.fuzz_step().await.unwrap();
        }
        drop(engine);
        tokio::task::yield_now().await;
        assert_eq!(Rc::strong_count(&connection), 1);
    });
}

#[test]
fn a_fatal_request_leaves_the_waiting_seeds_when_nesting_is_off() {
    let mut seed = sequence(&["GET /a", "POST /fatal {}"]);
    let nested = Value::map([("inner", Codec::Json.wrap(b"[1]").unwrap())]);
    *seed.steps[1].request.edit(&[2]).unwrap() = Value::encoded(Codec::Json, nested, None);
    let mut sent = seed.clone();
    flatten_nested(&mut sent);
    assert_ne!(sent, seed);
    let other_backend = FakeBackend::new(2, orders);
    let run = Runtime::new().unwrap().block_on(other_backend.run_in_isolation(&sent));
    let fault = Fault::death(None, &run.exchanges[1], &other_backend.edges().borrow());

    let mut config = config();
    config.strategy.without = vec!["nesting".into()];
    let outcome = fuzz(FakeBackend::new(20, |_| (200, String::new())), config, |engine| {
        engine.add_seeds([seed]);
        engine.record_crash(Crash { fault, sequence: sent, run, is_reproduced: true }, true);
    });
    assert_eq!(outcome.kept()[0].sequence.steps.len(), 1);
}
