use std::collections::HashSet;
use std::sync::LazyLock;

use fastrand::Rng;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::stored::Stored;
use spanfuzz_ir::{Codec, Descend, Hint, Hop, Mark, Part, ProtocolId, Reference, Step, StepId};
use spanfuzz_observation::{Constants, EnumSet, RecordType, ServiceId};

use super::mutator::{
    Kind, MutationContext, Mutator, MutatorRegistry, Properties, Registered, sequence_mutator,
};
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
        protocol: ProtocolId::Http,
        operation: operation.into(),
        request,
        recorded_status: 200,
    }
}

fn with_context(test: impl FnOnce(Sequence, &mut MutationContext)) {
    let (mut rng, mut knowledge) = (Rng::with_seed(9), Knowledge::default());
    let response = br#"{"name":"grace","Count":40,"state":"open","order_id":"theirs"}"#;
    knowledge.pool.learn_response(&Codec::Json.decode(response).unwrap(), &mut rng);
    let seed = Sequence { steps: vec![step(0, "create", None), step(1, "pay", Some(0))] };
    knowledge.pool.learn_request(&seed.steps[1].request, &mut rng);
    let donor = Sequence { steps: vec![step(1, "create", None), step(0, "cancel", Some(1))] };
    knowledge.grammar.learn(&donor, |_| true, true, &mut rng);
    let (strings, integers) = (vec![b"express".into()], vec![b"86400".into()]);
    knowledge.dictionary.add_constants(ServiceId(0), Constants { file: "a.go".into(), strings, integers });
    knowledge.dictionary.add_set(EnumSet { name: String::new(), members: vec![b"A".into(), b"ZED".into()] });
    knowledge
        .dictionary
        .add_set(EnumSet { name: String::new(), members: vec![b"ada".into(), b"eve".into()] });
    let fields = ["name", "count", "price", "gift", "wrap"].map(|key| (key.into(), "text".into())).into();
    knowledge.records.add(RecordType { name: String::new(), fields });
    knowledge.requirements.add_form(Field::default(), "", form::Form::Example("2032-11-28".into()));
    test(seed, &mut MutationContext { donor: Some(&donor), ..new_context(&mut rng, &knowledge) });
}

fn new_context<'a>(rng: &'a mut Rng, knowledge: &'a Knowledge) -> MutationContext<'a> {
    static BUILT_IN: LazyLock<MutatorRegistry> = LazyLock::new(MutatorRegistry::default);
    MutationContext { rng, knowledge, donor: None, level: Level::Both, mutators: &BUILT_IN }
}

fn wire(step: &Step) -> String {
    Request::from_tree(&step.request).wire()
}

fn wires(mutants: impl Iterator<Item = Mutant>) -> Vec<String> {
    mutants.flat_map(|mutant| mutant.sequence.steps).map(|step| wire(&step)).collect()
}

#[test]
fn every_value_mutator_applies_and_reports_whether_it_changed_the_node() {
    let shapes = ["2020-01-31T10:00:00Z", "3f2504e0-4f89-41d3-9a0c-0305e82c3301", "ada@example.test"];
    let tree = Value::list(shapes.map(Value::text).into_iter().chain(Codec::Json.decode(BODY)));
    let hint = Some(Hint { greatest: Some(9), ..Hint::default() }.into());
    with_context(|_, context| {
        for Registered { properties: Properties { name, .. }, mutator } in &context.mutators.values.members {
            let mut results = HashSet::new();
            tree.walk(|node, place| {
                let site = Site { key: place.key.cloned(), hint: hint.clone(), ..Site::default() };
                for _ in 0..50 {
                    let mut copy = node.clone();
                    assert_eq!(mutator.mutate_value(&mut copy, &site, context), copy != *node, "{name}");
                    if copy != *node {
                        results.insert(copy);
                    }
                }
                Descend::Yes
            });
            assert!(!results.is_empty(), "{name} never applies");
        }
    });
}

#[test]
fn mutators_handle_extreme_values() {
    let long = [b"0", b"9", b"a", b"\xff"].map(|byte| Value::text(byte.repeat(70_000)));
    let numbers = [Value::Integer(i64::MIN), Value::Integer(i64::MAX), Value::Number("1e999".into())];
    with_context(|_, context| {
        for node in long.iter().chain(&numbers).chain([&Value::text(""), &Value::list([]), &Value::Null]) {
            let mutators = &context.mutators.values.members;
            for Registered { mutator, .. } in mutators.iter().cycle().take(20 * mutators.len()) {
                let mut copy = node.clone();
                mutator.mutate_value(&mut copy, &Site::default(), context);
                assert!(copy.bytes().len() <= 70_010);
            }
        }
    });
}

#[test]
fn generations_of_havoc_stay_valid() {
    with_context(|seed, context| {
        for _ in 0..40 {
            let mut sequence = seed.clone();
            for _ in 0..150 {
                let mutate = context.pick(&[havoc::mutate, havoc::mutate, versify::mutate]);
                sequence = mutate(&sequence, context).map_or(sequence, |mutant| mutant.sequence);
                let ids: HashSet<_> = sequence.steps.iter().map(|step| step.id).collect();
                assert!(ids.len() == sequence.steps.len() && (1..=steps::MAX_STEPS).contains(&ids.len()));
            }
            for step in &sequence.steps {
                let request = Request::from_tree(&step.request);
                assert!(request.method == *"POST" || request.malformed);
                assert_eq!(request.header("authorization"), None);
                assert_eq!(request.path().split(|&byte| byte == b'/').count(), 3);
            }
            assert_eq!(Sequence::open(&sequence.seal()).unwrap(), sequence);
        }
    });
}

#[test]
fn havoc_produces_boundary_and_known_values_and_mostly_keeps_the_route() {
    with_context(|seed, context| {
        let wires = wires((0..30_000).filter_map(|_| havoc::mutate(&seed, context)));
        let count = |text: &str| wires.iter().filter(|wire| wire.contains(text)).count();
        let expected =
            [r#""count":0,"#, r#""count":-1,"#, r#""count":2147483648,"#, r#""count":40,"#, r#""tags":[]"#];
        for fragment in
            expected.into_iter().chain([r#""name":"""#, r#""name":null"#, r#""ada-08""#, r#""state":"open""#])
        {
            assert!(count(fragment) > 0, "{fragment}");
        }
        assert!([r#""zed""#, r#""express""#, r#""count":86400,"#].iter().all(|known| count(known) > 0));
        assert_eq!(count("theirs"), 0);
        assert!(count("POST /orders/") * 100 > wires.len() * 98);
    });
}

#[test]
fn a_spliced_step_acts_on_the_object_of_its_new_sequence() {
    with_context(|seed, context| {
        let mut cancels = 0;
        for _ in 0..100 {
            let mut sequence = seed.clone();
            assert!(steps::splice(&mut sequence, context));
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
    let mut sweep = Sweep::new(&seed, &FieldWeights::default());
    let bodies = wires(std::iter::from_fn(|| sweep.next(&seed, &FieldWeights::default())));
    assert_eq!(bodies.iter().collect::<HashSet<_>>().len(), bodies.len());
    // There is one number, and three texts with eight characters in all. Each slot skips its current value.
    assert_eq!(bodies.len(), 255 + 8 * 77 + 3);
    for wanted in [r#""count":255,"#, r#""aZa-07""#, r#"["a","9"]"#, r#"["a",1]"#] {
        assert!(bodies.iter().any(|body| body.contains(wanted)), "{wanted}");
    }
}

#[test]
fn a_long_text_is_swept_once_a_change_to_its_field_has_found_an_edge() {
    let mut seed = Sequence { steps: vec![step(0, "create", Some(9))] };
    let site = sites(&seed).into_iter().find(|site| *site.value(&seed) == Value::text("ada-07")).unwrap();
    site.put(&mut seed, Value::text("a text that is no code"));
    let mut weights = FieldWeights::default();
    let is_swept = |weights: &FieldWeights| {
        let mut sweep = Sweep::new(&seed, weights);
        wires(std::iter::from_fn(|| sweep.next(&seed, weights)))
            .iter()
            .any(|body| body.contains("a teZt that"))
    };
    assert!(!is_swept(&weights));
    weights.reward(site.field);
    assert!(is_swept(&weights));
}

#[test]
fn a_spliced_step_takes_over_plain_ids_and_fresh_names() {
    let on = |operation: &str, path: &str, fresh: bool| {
        let mut step = step(u32::from(operation.contains('{')), operation, None);
        *Part::Path.edit(&mut step.request).unwrap() = Codec::Path.wrap(path.as_bytes()).unwrap();
        if fresh {
            step.request.mark(&[1, 0, 1], Mark::Fresh);
        }
        step
    };
    let cases = [
        (
            vec![on("GET /orders/{id}", "/orders/17", false)],
            vec![on("PUT /orders/{id}/x", "/orders/42/x", false)],
            "/orders/17/x",
        ),
        (
            vec![on("PUT /users", "/users/ada", true)],
            vec![on("PUT /users", "/users/bob", true), on("GET /by/{n}", "/by/bob", true)],
            "/by/ada",
        ),
    ];
    for (own, donated, wanted) in cases {
        let (mut sequence, donated) = (Sequence { steps: own }, Sequence { steps: donated });
        assert!(steps::graft(
            &mut sequence,
            &donated.slice(donated.steps.len() - 1),
            steps::Position::Last,
            &mut Rng::with_seed(1)
        ));
        assert!(sequence.steps.len() == 2 && wire(&sequence.steps[1]).contains(wanted), "{wanted}");
    }
}

#[test]
fn no_order_of_steps_puts_one_before_its_object() {
    with_context(|seed, context| {
        let mut sequence = seed.clone();
        for _ in 0..3000 {
            let mutators = [
                steps::skip,
                steps::skip,
                steps::duplicate,
                steps::swap,
                steps::shift,
                steps::insert,
                steps::splice,
            ];
            context.pick(&mutators)(&mut sequence, context);
            assert!(!context.knowledge.grammar.uses_foreign_object(&sequence));
        }
        let mut foreign = Sequence { steps: vec![step(0, "create", None), step(1, "cancel", None)] };
        assert!(context.knowledge.grammar.uses_foreign_object(&foreign));
        foreign.steps = vec![step(1, "cancel", Some(0))];
        assert!(context.knowledge.grammar.uses_foreign_object(&foreign));
    });
}

#[test]
fn havoc_favours_the_fields_that_change_coverage() {
    let seed = Sequence { steps: vec![step(0, "create", None)] };
    let field = |key: &str| {
        sites(&seed).iter().find(|site| site.key.as_ref().is_some_and(|own| own == key)).unwrap().field
    };
    let (mut knowledge, mut rng) = (Knowledge::default(), Rng::with_seed(2));
    knowledge.field_weights.learn(field("count"), 4);
    knowledge.field_weights.learn(field("name"), 0);
    let context = &mut new_context(&mut rng, &knowledge);
    let targets: Vec<_> = (0..5000).filter_map(|_| havoc::mutate(&seed, context)?.target).collect();
    let [hot, unknown, cold] = ["count", "price", "name"]
        .map(|key| targets.iter().filter(|target| target.field == field(key)).count());
    assert!(hot * 2 > unknown * 3 && unknown > cold * 4 && cold > 0, "{hot} {unknown} {cold}");
}

#[test]
fn the_tree_level_keeps_json_whole_and_the_byte_level_does_not() {
    with_context(|seed, context| {
        for (level, names, breaks) in [(Level::Tree, 10..27, false), (Level::Bytes, 1..2, true)] {
            context.level = level;
            let mutants: Vec<_> = (0..3000).filter_map(|_| havoc::mutate(&seed, context)).collect();
            let used: HashSet<_> = mutants.iter().flat_map(|mutant| mutant.mutators.names()).collect();
            let is_broken = |step: &Step| matches!(step.request.field("body"), Some(Value::Text(_)));
            assert_eq!(mutants.iter().flat_map(|mutant| &mutant.sequence.steps).any(is_broken), breaks);
            assert!(names.contains(&used.len()) && used.contains("bytes") == breaks, "{used:?}");
        }
    });
}

#[test]
fn versify_combines_values_that_were_accepted_separately() {
    let seed = Sequence { steps: vec![step(0, "create", None)] };
    let (mut knowledge, mut rng) = (Knowledge::default(), Rng::with_seed(3));
    for body in [r#"{"name":"zoe"}"#, r#"{"count":900}"#, r#"{"rush":true}"#] {
        let mut other = seed.clone();
        *Part::Body.edit(&mut other.steps[0].request).unwrap() = Codec::Json.wrap(body.as_bytes()).unwrap();
        knowledge.grammar.learn(&other, |_| true, false, &mut rng);
    }
    let context = &mut new_context(&mut rng, &knowledge);
    let wires = wires((0..100).filter_map(|_| versify::mutate(&seed, context)));
    assert!(wires.iter().any(|wire| ["zoe", "900", "rush"].iter().all(|part| wire.contains(part))));
}

#[test]
fn the_pilot_goes_to_the_bounds_of_a_hint_and_adds_what_is_absent() {
    let (bounded, absent) =
        (Hint { least: Some(5), greatest: Some(70), ..Hint::default() }, vec![("b".into(), Value::Null)]);
    let tree = Value::map([("a", Value::Integer(9).marked(Mark::Hint(bounded.into())))]);
    let mut seed = Sequence { steps: vec![step(0, "create", None)] };
    let hinted = tree.marked(Mark::Hint(Hint { absent, ..Hint::default() }.into()));
    *Part::Body.edit(&mut seed.steps[0].request).unwrap() = Value::encoded(Codec::Json, hinted, None);
    let tried = sites(&seed).into_iter().flat_map(|site| {
        let values = pilot::values(site.value(&seed), &site, &Knowledge::default());
        wires(values.into_iter().map(|value| Mutant::with(&seed, &site, value)))
    });
    let tried: Vec<_> = tried.collect();
    for wanted in [r#"{"a":4}"#, r#"{"a":5}"#, r#"{"a":70}"#, r#"{"a":71}"#, r#"{"a":9,"b":null}"#, "{}"] {
        assert!(tried.iter().any(|wire| wire.ends_with(wanted)), "{wanted}");
    }
}

#[test]
fn an_absent_field_gets_its_sample_or_a_value_that_was_seen_under_its_key() {
    let hint = Hint { absent: vec![("state".into(), Value::text("sample"))], ..Hint::default() };
    let site = Site { hint: Some(hint.into()), ..Site::default() };
    with_context(|_, context| {
        let mut filled = || {
            let mut node = Value::map([("a", Value::Null)]);
            value::known::hinted(&mut node, &site, context);
            node.field("state").unwrap().clone()
        };
        let values: HashSet<_> = (0..40).map(|_| filled()).collect();
        assert_eq!(values, ["sample", "open"].map(Value::text).into());
    });
}

#[test]
fn a_fresh_number_is_mutated_only_as_a_whole() {
    let count = |value: Value| {
        let request = Value::map([("body", value.marked(Mark::Fresh))]);
        sites(&Sequence { steps: vec![Step { request, ..step(0, "create", None) }] }).len()
    };
    assert_eq!([Value::Integer(7), Value::text("7"), Value::text("ada")].map(count), [1, 1, 2]);
}

fn targets(sequence: &Sequence) -> Vec<String> {
    let target = |step: &Step| String::from_utf8(Request::from_tree(&step.request).target).unwrap();
    sequence.steps.iter().map(target).collect()
}

#[test]
fn a_route_among_the_constants_is_read_once_under_each_prefix_unless_it_is_unsafe() {
    let (mut routes, seed) =
        (Routes::default(), Sequence { steps: vec![step(0, "POST /v1/{id}/pay", None)] });
    let constants =
        ["/stats", "/users/:id", "/stats", "/admin/shutDown", "/log-out", "//host", "/%d of", "stats"];
    routes.add(constants.map(str::as_bytes));
    routes.learn_prefixes(&seed);
    let reads: Vec<_> =
        std::iter::from_fn(|| routes.next(&seed)).flat_map(|it| targets(&it.sequence)).collect();
    assert_eq!(reads, ["/stats", "/v1/stats", "/users/1", "/v1/users/1"]);
    assert!(routes.is_done());
}

#[test]
fn a_path_that_a_write_names_is_read_only_where_roaming_is_allowed() {
    let mut write = step(0, "POST /pages", None);
    *Part::Body.edit(&mut write.request).unwrap() = Codec::Json.wrap(br#"{"at":"/news?page=2"}"#).unwrap();
    for (may_roam, expected) in [(false, &["/orders/17"][..]), (true, &["/orders/17", "/news?page=2"])] {
        let (knowledge, rng) = (&Knowledge { may_roam, ..Knowledge::default() }, &mut Rng::with_seed(1));
        let mut sequence = Sequence { steps: vec![write.clone()] };
        roam::follow_path(&mut sequence, &mut new_context(rng, knowledge));
        assert_eq!(targets(&sequence), expected);
    }
}

#[test]
fn a_phrase_joins_a_known_key_and_value_by_an_operator_of_the_program() {
    let (mut knowledge, rng) = (Knowledge::default(), &mut Rng::with_seed(2));
    knowledge.pool.learn_response(&Codec::Json.decode(br#"{"team":"red"}"#).unwrap(), rng);
    let constants = Constants { file: "a.go".into(), strings: vec![b"^=".into()], integers: Vec::new() };
    knowledge.dictionary.add_constants(ServiceId(0), constants);
    knowledge.dictionary.learn_files_of(&"".into(), [(ServiceId(0), "a.go")].into_iter());
    let context = &mut new_context(rng, &knowledge);
    let phrases: HashSet<_> = (0..500)
        .map(|_| {
            let mut node = Value::text("word");
            value::phrase::phrase(&mut node, &Site::default(), context);
            node
        })
        .collect();
    assert!(phrases.contains(&Value::text("team^=red")) && phrases.contains(&Value::text("team=\"red\"")));
}

#[test]
fn later_uses_follow_a_change_to_a_fresh_value() {
    let mut seed = Sequence { steps: vec![step(0, "POST /names", None), step(1, "GET /other/{id}", None)] };
    seed.steps[0].request.mark(&[3, 0, 0], Mark::Fresh);
    *seed.steps[1].request.edit(&[1, 0, 1]).unwrap() = Value::text("ada-07").marked(Mark::Fresh);
    let fresh = |step: &Step| step.fresh_values().first().map(|value| value.to_text().to_string());

    for (step, path, expected) in [(0, [3, 0, 0, 0], ["eve", "eve"]), (1, [1, 0, 1, 0], ["ada-07", "eve"])] {
        let site = Site { step, path: path.into(), ..Site::default() };
        let mutant = Mutant::with(&seed, &site, Value::text("eve"));
        assert_eq!(mutant.sequence.steps.iter().filter_map(fresh).collect::<Vec<_>>(), expected);
    }
    with_context(|_, context| {
        let mut followed = 0;
        for _ in 0..2000 {
            let Some(mutant) = havoc::mutate(&seed, context) else { continue };
            if let [create, read] = &mutant.sequence.steps[..]
                && fresh(create).is_some_and(|name| name != "ada-07")
            {
                followed += usize::from(fresh(create) == fresh(read));
            }
        }
        assert!(followed > 10, "{followed}");
    });
}

/// A mutator with state of its own, written as another crate would write it.
struct Constant(&'static str);

impl Mutator for Constant {
    fn properties(&self) -> Properties {
        Properties { name: "constant", weight: 50, kind: Kind::KnownValue }
    }

    fn mutate_value(&self, node: &mut Value, _: &Site, _: &mut MutationContext) -> bool {
        std::mem::replace(node, Value::text(self.0)) != *node
    }
}

#[test]
fn registered_mutators_are_drawn_and_credited_beside_the_built_in_ones() {
    let built_in = MutatorRegistry::default();
    let mut extended = built_in.clone();
    extended.register(Constant("sesame"));
    extended.register(sequence_mutator("unchanged", 50, |_, _| true));
    extended.register(sequence_mutator("disabled", 0, |_, _| true));
    let seed = Sequence { steps: vec![step(0, "create", None)] };
    for (mutators, is_extended) in [(&extended, true), (&built_in, false)] {
        let (rng, knowledge) = (&mut Rng::with_seed(1), &Knowledge::default());
        let context = &mut MutationContext { mutators, ..new_context(rng, knowledge) };
        let mutants: Vec<_> = (0..500).filter_map(|_| havoc::mutate(&seed, context)).collect();
        let used: HashSet<_> = mutants.iter().flat_map(|mutant| mutant.mutators.names()).collect();
        assert!(used.contains("token") && !used.contains("disabled"));
        assert_eq!([used.contains("constant"), used.contains("unchanged")], [is_extended; 2]);
        assert_eq!(
            mutants.iter().any(|mutant| mutant.value_to_learn == Some(Value::text("sesame"))),
            is_extended
        );
    }
}

#[test]
fn an_empty_registry_makes_no_mutant() {
    let mut seed = Sequence { steps: vec![step(0, "create", None)] };
    seed.steps[0].request.mark(&[3, 0, 0], Mark::Time { offset_ms: 0 });
    let (rng, knowledge, mutators) =
        (&mut Rng::with_seed(1), &Knowledge::default(), &MutatorRegistry::empty());
    for level in [Level::Both, Level::Tree, Level::Bytes] {
        let context = &mut MutationContext { mutators, level, ..new_context(rng, knowledge) };
        assert!((0..200).all(|_| havoc::mutate(&seed, context).is_none()));
    }
}

#[test]
fn the_pilot_tries_blank_values_and_wrong_media_types() {
    let values = pilot::values(&Value::text("a.b/c"), &Site::default(), &Knowledge::default());
    assert!([" ", "NaN", ",", "./"].iter().all(|text| values.contains(&Value::text(*text))));

    let mut seed = Sequence { steps: vec![step(0, "create", None)] };
    *Part::Headers.edit(&mut seed.steps[0].request).unwrap() =
        Value::map([("Content-Type", Value::text("application/json"))]);
    let sent = wires(pilot::wrong_content_types(&seed, 0).into_iter());
    assert!(
        sent.len() == 4
            && sent.iter().all(|wire| !wire.contains("application/json") && wire.contains("ada-07"))
    );
}

#[test]
fn few_mutants_leave_their_route() {
    let mut request = Value::map([
        ("method", Value::text("GET").marked(Mark::Pinned)),
        ("path", Codec::Path.wrap(b"/orders/a17").unwrap()),
        ("query", Codec::Form.wrap(b"").unwrap()),
    ]);
    request.mark(&[1, 0, 0], Mark::Rare);
    let seed = Sequence { steps: vec![Step { request, ..step(0, "GET /orders/{id}", None) }] };
    with_context(|_, context| {
        context.donor = None;
        let mutants: Vec<_> = (0..4000).filter_map(|_| havoc::mutate(&seed, context)).collect();
        let fits = |step: &Step| {
            let segments = spanfuzz_api::request::segments(&step.request);
            matches!(&segments[..], [first, id] if first == "orders" && !id.is_empty() && !id.contains(&b'/'))
        };
        let strays = mutants.iter().filter(|mutant| !mutant.sequence.steps.iter().all(fits)).count();
        assert!((1..mutants.len() / 25).contains(&strays), "{strays} of {}", mutants.len());
    });
}
