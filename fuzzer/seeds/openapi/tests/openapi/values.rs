//! Generated values are valid and consistent with each other, and their constraints reach the mutators.

use serde_json::json;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Hint, Mark, Value, time};

use crate::{described, posting, requests};

pub fn bookings() -> String {
    let fields = [
        "id: {type: integer, readOnly: true}",
        "name: {type: string, minLength: 8, maxLength: 30}",
        "room: {type: string, pattern: '^[A-C]-\\d{3}$', example: lobby}",
        "view: {enum: [sea, yard], default: yard}",
        "guests: {type: integer, exclusiveMinimum: 12, maximum: 40, multipleOf: 5}",
        "share: {type: number, exclusiveMinimum: 0, exclusiveMaximum: 1}",
        "min_price: {type: integer, example: 500}",
        "max_price: {type: integer}",
        "starts_at: {type: string, format: date-time}",
        "ends_at: {type: string, format: date-time, example: '2019-05-01T10:00:00+02:00'}",
        "expiry: {type: string, format: date}",
        "hook: {example: 'https://hooks.acme.io/a'}",
        "labels: {additionalProperties: {type: integer}}",
        "cursor: {allOf: [{type: string}, {maxLength: 2}]}",
    ];
    posting("/bookings", &format!("{{required: [name], properties: {{{}}}}}", fields.join(", ")))
}

fn body(request: &Request) -> serde_json::Value {
    serde_json::from_slice(request.body.as_ref().unwrap()).unwrap()
}

fn mark(value: &Value) -> &Mark {
    if let Value::Marked(marked) = value { &marked.mark } else { panic!("{value:?}") }
}

fn hint(value: &Value) -> &Hint {
    if let Mark::Hint(hint) = mark(value) { hint } else { panic!("{value:?}") }
}

#[test]
fn values_are_valid_and_agree() {
    let body = body(&requests(&described(&bookings()))[0]);
    assert_eq!(body["id"], json!(null));
    assert_eq!((body["name"].as_str().unwrap().len(), body["room"].as_str().unwrap().len()), (8, 5));
    assert!(body["room"].as_str().unwrap()[2..].parse::<u16>().is_ok());
    let exact =
        ["view", "guests", "min_price", "max_price", "hook", "labels", "cursor"].map(|name| &body[name]);
    assert_eq!(json!(exact), json!(["yard", 15, 500, 501, "https://example.test/a", { "key": 1 }, "cu"]));
    assert!((0.01..1.0).contains(&body["share"].as_f64().unwrap()));
    let instant = |name: &str| time::parse(&Value::text(body[name].as_str().unwrap())).unwrap();
    assert!(instant("starts_at") < instant("ends_at"));
}

#[test]
fn the_items_of_a_list_differ_where_they_stay_valid() {
    let uuid = "3f2504e0-4f89-41d3-9a0c-0305e82c330";
    for (items, expected) in [
        ("{type: integer, minimum: 5, multipleOf: 5}", json!([5, 10])),
        ("{type: integer, maximum: 1}", json!([1, 1])),
        ("{format: uuid}", json!([format!("{uuid}1"), format!("{uuid}2")])),
    ] {
        let paths = posting("/a", &format!("{{type: array, minItems: 2, items: {items}}}"));
        assert_eq!(body(&requests(&described(&paths))[0]), expected);
    }
}

#[test]
fn a_short_field_keeps_its_format() {
    for (schema, expected) in [
        ("{format: email, maxLength: 16}", "ada@example.test"),
        ("{format: email, maxLength: 15}", "a@a.test"),
        ("{format: uri, maxLength: 20}", "http://a.test"),
        ("{format: hostname, maxLength: 8}", "a.test"),
    ] {
        let paths = posting("/a", &format!("{{properties: {{to: {schema}}}}}"));
        assert_eq!(body(&requests(&described(&paths))[0])["to"], expected);
    }
}

#[test]
fn constraints_reach_the_mutators() {
    let seeds = described(&bookings()).seeds(&[]);
    let [full, least] = [0, 1].map(|at| seeds[at].steps[0].request.field("body").unwrap().at(&[0]).unwrap());
    let field = |name| full.field(name).unwrap();
    assert_eq!((hint(field("guests")).least, hint(field("guests")).greatest), (Some(13), Some(40)));
    assert_eq!(hint(field("view")).choices, ["yard", "sea"].map(Value::text));
    assert_eq!(
        (mark(field("name")), hint(field("name").at(&[0]).unwrap()).greatest),
        (&Mark::Fresh, Some(30))
    );
    assert!(matches!(mark(field("expiry")), Mark::Time { offset_ms: 86_400_000.. }));
    assert_eq!((least.bare().children().count(), hint(least).absent.len()), (1, 13));
}

#[test]
fn each_arm_of_a_union_has_a_seed_with_its_tag() {
    let schemas = "
Pet: {oneOf: [{$ref: '#/Cat'}, {$ref: '#/Dog'}], discriminator: {propertyName: kind, mapping: {hound: '#/Dog'}}}
Cat: {allOf: [{$ref: '#/Pet'}], required: [kind, lives], properties: {lives: {const: 9}, friend: {$ref: '#/Pet'}}}
Dog: {required: [kind]}";
    let seeds = described(&(posting("/pets", "{$ref: '#/Pet'}") + schemas)).seeds(&[]);
    let bodies: Vec<_> =
        seeds.iter().map(|seed| body(&Request::from_tree_for_display(&seed.steps[0].request))).collect();
    for expected in [json!({ "kind": "Cat", "lives": 9 }), json!({ "kind": "hound" })] {
        assert!(bodies.contains(&expected), "{bodies:?}");
    }
}
