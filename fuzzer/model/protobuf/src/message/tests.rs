use fastrand::Rng;
use prost_reflect::{DynamicMessage, MessageDescriptor};

use super::*;
use crate::schema::tests::{LIBRARY, method};

const EVERYTHING: &str = r#"{"truth":true,"small":-7,"zigzag":-3,"large":18446744073709551615,"fixed":-2,
    "ratio":1e300,"weight":"-Infinity","text":"é","data":"AP8=","numbers":[1,-1],
    "books":[{"title":"a","binding":"SCROLL"},{"binding":5}],"by_number":{"-4":{"url":"u"}},"labels":{"k":""},
    "maybe":0,"inner":{"any":{"@type":"a/google.protobuf.StringValue","value":"s"},"77":3,"78:fixed32":4},
    "any":{"@type":"a/specimen.v1.Book","title":"t"},"duration":"1.500s","mask":"a.b,c",
    "free":{"n":null,"l":[1.5,true,{"s":"t"}]},"time":"2030-01-15T10:00:00.250Z","wrapped":0}"#;

fn json(text: &str) -> Value {
    Codec::Json.decode(text.as_bytes()).unwrap()
}

fn everything() -> MessageDescriptor {
    method(LIBRARY, "Echo").descriptor.input()
}

fn encode(tree: &Value, message: &MessageDescriptor) -> (Vec<u8>, Validity) {
    let mut encoder = Encoder::default();
    (encoder.message(tree, message), encoder.validity)
}

#[test]
fn every_type_round_trips() {
    let (tree, message) = (json(EVERYTHING), everything());
    let (bytes, _) = encode(&tree, &message);
    assert_eq!(decode(&bytes, &message).to_text(), tree.to_text());
    assert!(DynamicMessage::decode(message, &*bytes).is_ok());
}

#[test]
fn groups_and_required_fields_are_supported() {
    let source = "message A { required int32 n = 1; repeated group G = 2 { optional string s = 3; } }
                  service S { rpc M(A) returns (A); }";
    let (message, tree) = (method(source, "M").descriptor.input(), json(r#"{"n":1,"g":[{"s":"x"}]}"#));
    let (bytes, validity) = encode(&tree, &message);
    assert_eq!((&bytes[..], validity), (&b"\x08\x01\x13\x1a\x01x\x14"[..], Validity::Valid));
    assert_eq!(decode(&bytes, &message), tree);
    assert_eq!(encode(&json("{}"), &message).1, Validity::Doubtful);
}

#[test]
fn a_value_that_does_not_fit_is_encoded_as_malformed_data() {
    for (tree, bytes, validity) in [
        (r#"{"small":null,"text":7,"byNumber":{}}"#, &b"\x42\x017"[..], Validity::Valid),
        (r#"{"small":[1,"2"]}"#, b"\x10\x01\x10\x02", Validity::Valid),
        (r#"{"a":1}"#, b"\xc8\x44\x01", Validity::Valid),
        (r#"{"small":"x"}"#, b"\x12\x01x", Validity::Doubtful),
        (r#"{"text":true}"#, b"\x40\x01", Validity::Doubtful),
        (r#"{"text":{}}"#, b"\x43\x44", Validity::Doubtful),
        (r#"{"small":1e30}"#, b"\x10\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", Validity::Invalid),
        (r#"{"inner":9}"#, b"\x7a\x09", Validity::Invalid),
        (r#"{"inner":"?"}"#, b"\x7a\x01?", Validity::Invalid),
    ] {
        assert_eq!(encode(&json(tree), &everything()), (bytes.to_vec(), validity), "{tree}");
    }
    let invalid = Value::map([("text", Value::text(&b"\xff"[..]))]);
    assert_eq!(encode(&invalid, &everything()), (b"\x42\x01\xff".to_vec(), Validity::Doubtful));
}

/// A server error is excused only if the call was not valid, so a parser must never reject a valid one.
#[test]
fn any_tree_encodes_and_a_valid_one_parses() {
    let (seed, message, mut rng) = (json(EVERYTHING), everything(), Rng::with_seed(1));
    let mut nodes = Vec::new();
    seed.walk(|node, place| {
        nodes.push((place.path.to_vec(), node.clone()));
        spanfuzz_ir::Descend::Yes
    });
    let odd =
        json(r#"[null,[],[[]],{},"","é0000-00-00T","-0.000000000000000001s",-9223372036854775808,1e999]"#);
    let mut counts = [0; 3];
    for _ in 0..3000 {
        let mut tree = seed.clone();
        *tree.edit(&[14]).unwrap() = Value::Null;
        for _ in 0..rng.usize(1..3) {
            let other = odd.at(&[rng.u32(..18)]).unwrap_or(&nodes[rng.usize(..nodes.len())].1);
            if let Some(node) = tree.edit(&nodes[rng.usize(..nodes.len())].0) {
                *node = other.clone();
            }
        }
        let (bytes, validity) = encode(&tree, &message);
        counts[validity as usize] += 1;
        let parsed = DynamicMessage::decode(message.clone(), &*bytes);
        assert!(validity != Validity::Valid || parsed.is_ok(), "{}", tree.to_text());
    }
    assert!(counts.iter().all(|&count| count > 100), "{counts:?}");
}

#[test]
fn any_bytes_decode_to_json() {
    let (message, mut rng) = (everything(), Rng::with_seed(2));
    let (intact, _) = encode(&json(EVERYTHING), &message);
    for _ in 0..3000 {
        let mut bytes = intact.clone();
        bytes[rng.usize(..intact.len())] = rng.u8(..);
        bytes.truncate(rng.usize(..4 * intact.len()));
        let text = Value::list([decode(&bytes, &message)]).to_text();
        assert!(Codec::Json.decode(&text).is_some(), "{text}");
    }
    let deep = (0..5000).fold(Vec::new(), |inner, _| {
        let mut outer = Vec::new();
        spanfuzz_ir::protobuf::write_sized(15, &inner, &mut outer);
        outer
    });
    assert_eq!(encode(&json(&decode(&deep, &message).to_text().to_string()), &message).0, deep);
}
