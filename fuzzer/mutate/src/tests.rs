use std::collections::HashSet;

use spanfuzz_ir::http::Request;
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Codec, Descend, Hop, Mark, Protocol, Reference, Step, StepId};

use super::*;

const BODY: &[u8] = br#"{"name":"ada-07","count":3,"price":1.5,"gift":true,"tags":["a","b"],"note":null}"#;

fn step(id: u32, operation: &str, source: Option<u32>) -> Step {
    let mut request = Value::map([
        ("method", Value::text("POST").marked(Mark::Pinned)),
        ("path", Codec::Path.wrap(b"/orders/17").unwrap()),
        ("headers", Value::map([("Authorization", Value::text("***").marked(Mark::Secret))])),
        ("body", Codec::Json.wrap(BODY).unwrap()),
    ]);
    request.mark(&[1, 0, 0], Mark::Rare);
    if let Some(source) = source {
        request
            .mark(&[1, 0, 1], Mark::Reference(Reference { step: StepId(source), hops: vec![Hop::Index(0)] }));
    }
    Step {
        id: StepId(id),
        protocol: Protocol::Http,
        operation: operation.into(),
        request,
        recorded_status: 200,
    }
}

fn with_material(test: impl FnOnce(Sequence, &mut Material)) {
    let (mut rng, mut pool) = (Rng::with_seed(9), Pool::default());
    let answer = br#"{"name":"grace","Count":40,"state":"open","order_id":"theirs"}"#;
    pool.learn_answer(&Codec::Json.decode(answer).unwrap(), &mut rng);
    let seed = Sequence { steps: vec![step(0, "create", None), step(1, "pay", Some(0))] };
    pool.learn_request(&seed.steps[1].request, &mut rng);
    let donor = Sequence { steps: vec![step(1, "create", None), step(0, "cancel", Some(1))] };
    test(seed, &mut Material { rng: &mut rng, pool: &pool, donor: &donor });
}

#[test]
fn every_value_mutator_fires_and_says_truly_whether_it_did() {
    with_material(|_, material| {
        for (number, (_, mutator)) in VALUE_MUTATORS.iter().enumerate() {
            let mut results = HashSet::new();
            Codec::Json.decode(BODY).unwrap().walk(|node, place| {
                for _ in 0..50 {
                    let mut copy = node.clone();
                    assert_eq!(mutator(&mut copy, place.key, material), copy != *node, "mutator {number}");
                    results.extend((copy != *node).then_some(copy));
                }
                Descend::Yes
            });
            assert!(!results.is_empty(), "mutator {number} never fires");
        }
    });
}

#[test]
fn no_mutator_is_upset_by_an_extreme_value() {
    let long = [b"0", b"9", b"a", b"\xff"].map(|byte| Value::text(byte.repeat(70_000)));
    let numbers = [Value::Integer(i64::MIN), Value::Integer(i64::MAX), Value::Number("1e999".into())];
    with_material(|_, material| {
        for node in long.iter().chain(&numbers).chain([&Value::text(""), &Value::list([]), &Value::Null]) {
            for (_, mutator) in VALUE_MUTATORS.iter().cycle().take(20 * VALUE_MUTATORS.len()) {
                let mut copy = node.clone();
                mutator(&mut copy, None, material);
                assert!(copy.bytes().len() <= 70_010);
            }
        }
    });
}

#[test]
fn generations_of_havoc_stay_valid() {
    with_material(|seed, material| {
        for _ in 0..40 {
            let mut sequence = seed.clone();
            for _ in 0..150 {
                havoc(&mut sequence, material);
                let ids: HashSet<_> = sequence.steps.iter().map(|step| step.id).collect();
                assert!(ids.len() == sequence.steps.len() && (1..=steps::MAX_STEPS).contains(&ids.len()));
            }
            for step in &sequence.steps {
                let request = Request::from_tree(&step.request);
                assert_eq!(request.method, *"POST");
                assert_eq!(request.header("authorization"), None);
                assert_eq!(request.path().split(|&byte| byte == b'/').count(), 3);
            }
            assert_eq!(Sequence::open(&sequence.seal()).unwrap(), sequence);
        }
    });
}

#[test]
fn havoc_reaches_the_usual_suspects_and_mostly_keeps_the_route() {
    with_material(|seed, material| {
        let mut wires = Vec::new();
        for _ in 0..20_000 {
            let mut sequence = seed.clone();
            havoc(&mut sequence, material);
            wires.extend(sequence.steps.iter().map(|step| Request::from_tree(&step.request).wire()));
        }
        let count = |text: &str| wires.iter().filter(|wire| wire.contains(text)).count();
        let suspects =
            [r#""count":0,"#, r#""count":-1,"#, r#""count":2147483648,"#, r#""count":40,"#, r#""tags":[]"#];
        for suspect in
            suspects.into_iter().chain([r#""name":"""#, r#""name":null"#, r#""ada-08""#, r#""state":"open""#])
        {
            assert!(count(suspect) > 0, "{suspect}");
        }
        assert_eq!(count("theirs"), 0);
        assert!(count("POST /orders/") * 100 > wires.len() * 99);
    });
}

#[test]
fn a_spliced_step_acts_on_the_object_of_its_new_sequence() {
    with_material(|seed, material| {
        let mut cancels = 0;
        for _ in 0..100 {
            let mut sequence = seed.clone();
            assert!(steps::splice(&mut sequence, material));
            assert_eq!(sequence.steps.len(), 3);
            if let Some(at) = sequence.steps.iter().position(|step| &*step.operation == "cancel") {
                assert!(at > 0 && sequence.steps[at].sources() == [StepId(0)]);
                cancels += 1;
            }
        }
        assert!(cancels > 20);
    });
}

#[test]
fn a_sweep_tries_each_small_value_once_and_ends() {
    let seed = Sequence { steps: vec![step(0, "create", Some(9))] };
    let mut sweep = Sweep::new(&seed);
    let bodies: Vec<String> = std::iter::from_fn(|| {
        let mut mutant = seed.clone();
        sweep.advance(&mut mutant).then(|| Request::from_tree(&mutant.steps[0].request).wire())
    })
    .collect();
    assert_eq!(bodies.iter().collect::<HashSet<_>>().len(), bodies.len());
    // One number, and the eight characters of three texts, each without the value that it has.
    assert_eq!(bodies.len(), 255 + 8 * 77);
    for wanted in [r#""count":255,"#, r#""aZa-07""#, r#"["a","9"]"#] {
        assert!(bodies.iter().any(|body| body.contains(wanted)), "{wanted}");
    }
}
