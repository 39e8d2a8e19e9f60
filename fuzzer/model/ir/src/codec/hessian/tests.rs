//! Tests against bytes that SOFA's Hessian 3.5.5 and 4.0.4 wrote, and properties that must hold for any bytes and any
//! tree.

use fastrand::Rng;

use super::Grammar::{Draft, Final};
use super::*;
use crate::codec::radix::from_hex;

const SCALARS: &str = concat!(
    r#"[null,true,-16,300,-70000,1073741824,-8,300,-70000,1073741824,1099511627776,0.0,1.0,-3.0,300.0,12.25,0.1,"#,
    r#"{"@double":"NaN"},{"@date":60000},{"@date":1001},"é🍵"]"#,
);

const CONTAINERS: &str = concat!(
    r#"[{"@class":"freight.G$P","x":1,"next":{"@ref":1}},{"@class":"freight.G$P","x":0,"next":null},"#,
    r#"{"@type":"[int","@items":[1]},{"@type":"[int","@items":[2]},{"@type":"java.util.TreeMap","a":1},"#,
    r#"{"@type":"java.util.TreeMap","b":2},{"@pairs":[[1,"c"]]},"#,
    r#"{"@class":"java.lang.Class","name":"java.lang.String"}]"#,
);

const WRITTEN_BY_JAVA: [(Grammar, &str, &str); 4] = [
    (
        Draft,
        SCALARS,
        "566e154e5480c92cd2ee904940000000d8f92c3aee9077400000004c0000010000000000676869fd6a012c6b41440000443fb9\
         99999999999a447ff800000000000064000000000000ea606400000000000003e903c3a9eda0bcedbdb57a",
    ),
    (
        Final,
        SCALARS,
        "58a54e5480c92cd2ee904940000000d8f92c3aee9059400000004c00000100000000005b5c5dfd5e012c5f00002fda5f000000\
         64447ff80000000000004b000000014a00000000000003e903c3a9eda0bcedbdb5",
    ),
    (
        Draft,
        CONTAINERS,
        "566e084f9b667265696768742e472450920178046e6578746f90914a016f90904e567400045b696e746e01917a769091924d74\
         00116a6176612e7574696c2e547265654d61700161917a4d75910162927a4d9101637a4f9f6a6176612e6c616e672e436c6173\
         7391046e616d656f91106a6176612e6c616e672e537472696e677a",
    ),
    (
        Final,
        CONTAINERS,
        "5898430b667265696768742e472450920178046e6578746091519160904e71045b696e74917190924d116a6176612e7574696c\
         2e547265654d61700161915a4d910162925a489101635a430f6a6176612e6c616e672e436c61737391046e616d6561106a6176\
         612e6c616e672e537472696e67",
    ),
];

fn samples() -> [Vec<u8>; 4] {
    WRITTEN_BY_JAVA.map(|(_, _, hex)| from_hex(hex.as_bytes()).unwrap())
}

fn encode(dialect: &Dialect, tree: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    dialect.encode(tree, &mut bytes);
    bytes
}

#[test]
fn both_grammars_are_detected_and_decode_to_the_same_tree() {
    for ((grammar, json, _), bytes) in WRITTEN_BY_JAVA.into_iter().zip(samples()) {
        let dialect = Dialect::of(&bytes, Draft).unwrap();
        let tree = dialect.decode(&bytes).unwrap();
        assert_eq!((dialect.grammar, to_json(&bytes)), (grammar, Some(json.into())));
        assert_eq!(dialect.decode_strictly(&encode(&dialect, &tree)), Some(tree));
        assert_eq!(infer_object(b"java.util.ArrayList", None, &bytes).bytes(), bytes);
    }
}

#[test]
fn a_long_stays_a_long_when_its_number_changes() {
    let mut body = infer_object(b"a.B", None, br#"{"int": 1, "long": {"@long": 1}}"#);
    *body.edit(&[0, 1]).unwrap() = Value::Integer(2);
    *body.edit(&[0, 2, 0]).unwrap() = Value::Integer(3);
    assert_eq!(*body.bytes(), *b"O\x93a.B\x92\x03int\x04longo\x90\x92L\0\0\0\0\0\0\0\x03");
}

#[test]
fn json_becomes_an_object_in_the_grammar_that_its_content_type_names() {
    let body = |content_type: Option<&[u8]>| infer_object(b"a.B", content_type, br#"{"n": 1}"#).to_text();
    assert_eq!(*body(None), *b"O\x93a.B\x91\x01no\x90\x91");
    assert_eq!(*body(Some(b"x-application/hessian; version=4")), *b"C\x03a.B\x91\x01nO\x90\x91");
    assert_eq!(crate::codec::infer(&body(None)).field("n"), Some(&Value::Integer(1)));
    assert_eq!(*infer_object(b"java.lang.String", None, br#""hi""#).bytes(), *b"\x02hi");
}

#[test]
fn text_and_binary_of_any_length_round_trip() {
    for grammar in [Draft, Final] {
        let dialect = Dialect { grammar, classes: BTreeSet::new() };
        for length in [0, 15, 16, 31, 32, 0x7fff, 0x8000, 0x8001, 0x10000] {
            // The pair of surrogates falls across the end of a chunk, and the last one has no partner.
            let text = ["x".repeat(length).as_bytes(), "🍵".as_bytes(), b"\xed\xa0\x80"].concat();
            let binary = Value::map([("@binary", Value::Bytes(vec![0xff; length].into()))]);
            let tree = Value::list([Value::text("x".repeat(length)), Value::text(text), binary]);
            assert!(dialect.decode_strictly(&encode(&dialect, &tree)) == Some(tree), "{grammar:?} {length}");
        }
    }
}

fn any_tree(rng: &mut Rng, depth: usize) -> Value {
    let words =
        "@class @type @items @pairs @ref @date @binary @long @double name java.lang.Class evil.Gadget [int";
    let word = |rng: &mut Rng| rng.choice(words.split(' ').collect::<Vec<_>>()).unwrap();
    match rng.usize(..if depth == 0 { 6 } else { 9 }) {
        0 => Value::Null,
        1 => Value::Bool(rng.bool()),
        2 => Value::Integer(rng.i64(..) >> rng.u32(..64)),
        3 => Value::Number(["1e400", "-0.5", "x"][rng.usize(..3)].into()),
        4 => Value::text(word(rng)),
        5 => Value::text((0..rng.usize(..40)).map(|_| rng.u8(..)).collect::<Vec<u8>>()),
        6 => Value::list((0..rng.usize(..3)).map(|_| any_tree(rng, depth - 1))),
        _ => Value::map((0..rng.usize(..4)).map(|_| (word(rng), any_tree(rng, depth - 1)))),
    }
}

#[test]
fn any_mutant_is_well_formed_and_names_only_the_classes_of_its_seed() {
    let mut rng = Rng::with_seed(20);
    for bytes in samples().iter().cycle().take(6000) {
        let dialect = Dialect::of(bytes, Draft).unwrap();
        let mut tree = dialect.decode(bytes).unwrap();
        for _ in 0..rng.usize(1..5) {
            let mut paths = Vec::new();
            tree.walk(|_, place| {
                paths.push(place.path.to_vec());
                Descend::Yes
            });
            *tree.edit(&rng.choice(paths).unwrap()).unwrap() = any_tree(&mut rng, 3);
        }
        assert!(dialect.decode_strictly(&encode(&dialect, &tree)).is_some(), "{tree:?}");
    }
}

#[test]
fn bytes_that_name_another_class_are_rejected() {
    let mut bytes = samples()[2].clone();
    let dialect = Dialect::of(&bytes, Draft).unwrap();
    for name in [&b"freight"[..], b"TreeMap", b"String"] {
        let at = memchr::memmem::find(&bytes, name).unwrap();
        bytes[at] ^= 0x20;
        assert!(dialect.decode(&bytes).is_some() && dialect.decode_strictly(&bytes).is_none());
        bytes[at] ^= 0x20;
    }
}

#[test]
fn damaged_bytes_round_trip_and_bombs_are_rejected() {
    let mut rng = Rng::with_seed(21);
    for sample in samples().iter().cycle().take(6000) {
        let mut bytes = sample.clone();
        bytes.truncate(if rng.u8(..8) == 0 { rng.usize(1..bytes.len()) } else { usize::MAX });
        let at = rng.usize(..bytes.len());
        bytes[at] = rng.u8(..);
        assert_eq!(infer_object(b"a.B", None, &bytes).bytes(), bytes);
    }
    let wide = [&b"W"[..], &[b'N'; 200_000], b"Z"].concat();
    for bomb in [&b"V".repeat(100_000)[..], b"XI\x7f\xff\xff\xff", b"Vl\x7f\xff\xff\xffz", &wide] {
        assert_eq!(Dialect::of(bomb, Draft), None);
    }
}
