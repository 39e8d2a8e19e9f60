use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use fastrand::Rng;
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Hop, MASK, Mark, ProtocolId, Reference, Sequence, Step, StepId, Value};
use spanfuzz_mutate::FieldWeights;

use crate::grammar::{Derivation, Rule, Terminal};
use crate::model::Model;
use crate::plan::{Leaf, Plan, perturb};
use crate::preset::{PAPER, Sizes};
use crate::store::{self, Contents};
use crate::thread::{self, Throttle};
use crate::vocabulary::UNKNOWN;
use crate::worker::Training;
use crate::{Error, Learner, Limit, Preset, Settings, TrainOptions, train};

/// A model of [`TINY`] sizes that knows [`order`] for the first two of [`ITEMS`], in format 1.
const FIXTURE: &[u8] = include_bytes!("../fixtures/format-1/model");

const TINY: Sizes =
    Sizes { rules: 24, length: 12, embedding: 6, hidden: 12, batch: 8, rate: 0.03, steps: 150 };

const ITEMS: [&str; 6] = ["lamp", "desk", "rug", "vase", "sofa", "clock"];

fn step(id: u32, operation: &str, body: Value) -> Step {
    let headers = Value::map([
        ("authorization", Value::text(MASK).marked(Mark::Secret)),
        ("tenant", Value::text("acme").marked(Mark::Pinned)),
    ]);
    let request = Value::map([("headers", headers), ("body", body)]);
    Step {
        id: StepId(id),
        protocol: ProtocolId::Http,
        operation: operation.into(),
        request,
        recorded_status: 200,
    }
}

fn order(item: &str, count: i64, way: &str) -> Sequence {
    let cart = Mark::Reference(Reference { step: StepId(0), hops: vec![Hop::Field("id".into())] });
    let name = Value::text("cart-1").marked(Mark::Fresh);
    let fill = Value::map([("name", name), ("item", Value::text(item)), ("count", Value::Integer(count))]);
    let pay = Value::map([("cart", Value::Integer(7).marked(cart)), ("way", Value::text(way))]);
    Sequence { steps: vec![step(0, "POST /carts", fill), step(1, "POST /payments", pay)] }
}

fn orders() -> Vec<Sequence> {
    let ways = |item, count| ["card", "cash", "gift"].map(|way| order(item, count, way));
    ITEMS.into_iter().flat_map(|item| (1..5).flat_map(move |count| ways(item, count))).collect()
}

fn known() -> [Derivation; 4] {
    [0, 1, 0, 1].map(|item| Derivation::of(order(ITEMS[item], 1, "card")))
}

fn folder_with(file: &[u8]) -> tempfile::TempDir {
    let out = tempfile::tempdir().unwrap();
    fs::write(store::path(out.path()), file).unwrap();
    out
}

fn fixture() -> Model {
    store::load(folder_with(FIXTURE).path()).unwrap().unwrap()
}

/// Returns a learner that has one entry, with the key 0.
fn learner(out: &Path, is_first: bool, share: f64) -> Learner {
    let mut learner =
        Learner::start(Settings { out: out.into(), preset: None, share, is_first, seed: 1 }).unwrap();
    let body = Value::map([("text", Value::text("a"))]);
    learner.add_entry(0, &Sequence { steps: vec![step(0, "POST /notes", body)] });
    learner
}

/// Waits for the plan of that entry, and returns the notices.
fn await_plan(learner: &mut Learner) -> String {
    let (start, mut notices) = (Instant::now(), Vec::new());
    while !learner.has_plan(0) {
        assert!(start.elapsed() < Duration::from_secs(300), "no plan came: {notices:?}");
        std::thread::sleep(Duration::from_millis(10));
        notices.extend(learner.take_notices());
    }
    notices.concat()
}

#[test]
fn a_sequence_becomes_its_operations_and_the_leaves_that_may_change() {
    let leaf = |key: &str, terminal| Rule::Leaf(key.into(), terminal);
    let rules = [
        Rule::Request("POST /carts".into()),
        leaf("name", Terminal::Fresh),
        leaf("item", Terminal::Other),
        leaf("count", Terminal::Value(Value::Integer(2))),
        Rule::Request("POST /payments".into()),
        leaf("cart", Terminal::Reference),
        leaf("way", Terminal::Value(Value::text("cash"))),
    ];
    assert_eq!(Derivation::of(order(&"long".repeat(20), 2, "cash")).rules, rules);
}

#[test]
fn a_huge_corpus_stays_within_the_sizes() {
    let wide = |at: u32| Value::map((0..300).map(|key| (format!("{at}-{key}"), Value::Integer(key))));
    let sequence = |at| Sequence { steps: vec![step(0, "POST /wide", wide(at))] };
    let corpus = [0, 1, 0, 1].map(|at| Derivation::of(sequence(at)));
    assert_eq!(corpus[0].rules.len(), PAPER.length);
    let mut model = Model::untrained(TINY, &mut Rng::with_seed(1)).unwrap();
    let examples = model.examples(corpus.iter());
    assert_eq!(model.vocabulary.size(), TINY.rules);
    assert_eq!(examples, [[UNKNOWN; TINY.length]]);
}

#[test]
fn the_model_beats_an_untrained_one_and_the_most_frequent_rule() {
    let (out, limit) = (tempfile::tempdir().unwrap(), Limit { steps: Some(120), time: None });
    let trained =
        train(orders(), out.path(), TrainOptions { preset: Preset::Small, limit, seed: 1 }, |_| ()).unwrap();
    assert_eq!((trained.trained_on, trained.held_out), (58, 14));
    // Four of the seven rules never vary, so only more than that comes from the latent vector.
    assert!(trained.model.rules > 0.85, "{trained:?}");
    assert!(trained.untrained.rules < 0.3 && trained.baseline.rules < 0.3, "{trained:?}");
    the_least_noise_changes_few_rules_and_those_that_vary(&store::load(out.path()).unwrap().unwrap());
}

fn the_least_noise_changes_few_rules_and_those_that_vary(model: &Model) {
    let (layers, rng, mut changes) = (model.frozen().unwrap(), &mut Rng::with_seed(1), [0; 7]);
    for order in orders() {
        let tokens = model.tokens(&Derivation::of(order));
        // Which mistakes the model makes depends on the processor's rounding, and noise may undo one.
        let plain = layers.decode(&layers.encode(&[&tokens]).unwrap(), 7).unwrap().remove(0);
        let perturbed = perturb(model, &tokens, rng).unwrap();
        assert_ne!(perturbed, plain);
        for (at, count) in changes.iter_mut().enumerate() {
            *count += usize::from(perturbed.get(at) != plain.get(at));
        }
    }
    let [carts, name, item, count, payments, cart, way] = changes;
    assert!(changes.iter().sum::<usize>() < 2 * orders().len(), "{changes:?}");
    // Uniform noise would give these three of the seven rules 43% of the changes. They get about 77%, and must get 60%.
    assert!(2 * (item + count + way) > 3 * (carts + name + payments + cart), "{changes:?}");
}

#[test]
fn common_leaves_get_values_that_the_entry_lacks_and_differing_ones_get_decoded_values() {
    let (seed, rng) = (order("lamp", 1, "card"), &mut Rng::with_seed(1));
    let alphabet = ["lamp", "card", "novel"].map(Value::text).into();
    let plan = Plan::new(&fixture(), Arc::new(Derivation::of(seed.clone())), alphabet, rng).unwrap().unwrap();
    let leaves = plan.leaves.iter().map(|leaf| Leaf { differs: leaf.position == 2, ..*leaf }).collect();
    let plan = Plan { leaves, decoded: vec![Value::text("desk")], ..plan };

    let (mut words, mut broken_references, mut with_random_bytes) = (Vec::new(), 0, 0);
    for _ in 0..1000 {
        let mutant = plan.mutant(&FieldWeights::default(), rng).unwrap();
        let mut changed = Vec::new();
        for step in &mutant.sequence.steps {
            let own = &seed.steps[step.id.0 as usize].request;
            assert_eq!(step.request.field("headers"), own.field("headers"));
            let fields =
                step.request.field("body").unwrap().children().zip(own.field("body").unwrap().children());
            changed.extend(fields.filter(|(new, old)| new != old).map(|(new, _)| new.0.unwrap().to_string()));
        }
        let [key] = &changed[..] else { panic!("{mutant:?}") };
        broken_references += usize::from(key == "cart");
        with_random_bytes += usize::from(mutant.value_to_learn.is_none());
        words.extend(mutant.value_to_learn.map(|word| (key == "item", word.to_text().to_string())));
    }
    words.sort();
    words.dedup();
    assert_eq!(words, [(false, "novel".into()), (true, "desk".into())]);
    assert!(
        (1..40).contains(&broken_references) && with_random_bytes > 600,
        "{broken_references} {with_random_bytes}"
    );
}

#[test]
fn training_stops_on_a_plateau_and_resumes_when_the_corpus_grows() {
    let mut training = Training::default();
    assert!(training.is_over(1000));
    training.set_examples(vec![vec![2]]);
    let steps = (1..1000).find(|_| training.record(0.5) && training.is_over(1000));
    assert_eq!(steps, Some(200));
    training.set_examples(vec![vec![2]]);
    assert!(training.is_over(1000));
    training.set_examples(vec![vec![2], vec![3]]);
    assert!(!training.is_over(1000));
}

#[test]
fn the_model_has_one_thread_that_keeps_to_its_cpu_share() {
    thread::start().unwrap().install(|| {
        assert_eq!(rayon::current_num_threads(), 1);
        let (start, mut throttle) = (Instant::now(), Throttle::new(0.1));
        let until = thread::cpu_time() + Duration::from_millis(10);
        while thread::cpu_time() < until {}
        throttle.pause();
        // A busy machine can only make it longer.
        assert!(start.elapsed() >= Duration::from_millis(100));
    });
}

#[test]
fn the_first_client_replaces_a_damaged_model_and_the_others_load_it() {
    let out = folder_with(&FIXTURE[..100]);
    let (mut other, mut first) = (learner(out.path(), false, 1.0), learner(out.path(), true, 1.0));
    assert!(await_plan(&mut first).contains("model: it is cut short or damaged; going on without it"));
    assert_eq!(await_plan(&mut other), "");
    let (weights, rng) = (&FieldWeights::default(), &mut Rng::with_seed(1));
    assert!(other.mutant(0, weights, rng).is_some() && other.mutant(1, weights, rng).is_none());
    other.forget(0);
    assert!(!other.has_any_plan());
}

#[test]
fn a_later_model_is_never_replaced() {
    let later = b"SPFZ-GRU\x02 of times to come";
    let out = folder_with(later);
    assert!(await_plan(&mut learner(out.path(), true, 1.0)).contains("a later spanfuzz"));
    let offline = train(
        orders(),
        out.path(),
        TrainOptions { preset: Preset::Small, limit: Limit::default(), seed: 1 },
        |_| (),
    );
    assert!(matches!(offline, Err(Error::Later { .. })));
    assert_eq!(fs::read(store::path(out.path())).unwrap(), later);
}

#[test]
fn format_1_is_read_and_written_as_it_was() {
    let (model, out) = (fixture(), tempfile::tempdir().unwrap());
    let (layers, tokens) = (model.frozen().unwrap(), known().map(|seed| model.tokens(&seed)));
    assert_ne!(tokens[0], tokens[1]);
    let latent = layers.encode(&[&tokens[0], &tokens[1]]).unwrap();
    assert_eq!(layers.decode(&latent, TINY.length).unwrap(), tokens[..2]);

    store::save(&model, out.path()).unwrap();
    assert_eq!(await_plan(&mut learner(out.path(), true, 0.0)), "");
    assert_eq!(fs::read(store::path(out.path())).unwrap(), FIXTURE);
}

#[test]
fn a_file_whose_parts_do_not_fit_is_damaged() {
    let faults: [fn(&mut Contents); 6] = [
        |file| file.sizes.hidden += 1,
        |file| file.sizes.batch = usize::MAX,
        |file| file.matrices.truncate(3),
        |file| file.matrices[0][0] = f32::NAN,
        |file| file.rules.resize(TINY.rules, Rule::Request("GET /".into())),
        |file| file.rules[0] = Rule::Leaf("key".into(), Terminal::Value(Value::Null.marked(Mark::Fresh))),
    ];
    for fault in faults {
        let mut contents = Contents::open(FIXTURE).unwrap();
        fault(&mut contents);
        assert!(matches!(store::load(folder_with(&contents.seal()).path()), Err(Error::Damaged { .. })));
    }
}
