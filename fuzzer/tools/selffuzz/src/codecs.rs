//! Every codec of the input language, and the wire readers of the protocols.

use spanfuzz_ir::codec::hessian::{self, Dialect, Grammar};
use spanfuzz_ir::codec::infer;
use spanfuzz_ir::{Codec, Descend, MAX_DEPTH, Value, time};

use crate::{dispatch, samples, wire, with_selectors};

const SAMPLES: [&[u8]; 9] = [
    b"channel^main#seller^shopA#categories^2221|2223",
    b"sid=abc123; Path=/shop; HttpOnly",
    b"https://shop.test:8443/orders/17?expand=items#top",
    b"Bearer eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhZGEiLCJleHAiOjE2MDAwMDAwMDB9.c2lnbmF0dXJl",
    b"<?xml version=\"1.0\"?><!-- c --><o id='7'><i>a &amp; &#x62;</i><i><![CDATA[<x]]></i><e/>tail</o>",
    b"--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a\"\r\n\r\n\x89\x00\r\n--b--\r\n",
    b"\x08\x96\x01\x12\x04milk\x1a\x05\x08\x02\x10\xff\x01\x25\x01\x00\x00\x00",
    b"2030-01-15T10:00:00.250+02:00",
    b"Tue, 15 Jan 2030 10:00:00 GMT",
];

pub fn seeds() -> Vec<Vec<u8>> {
    let mut values = SAMPLES.map(Vec::from).to_vec();
    let object =
        Codec::Json.wrap(br#"{"a": [1, -2.5e3, "\u00e9\n", null, {"@date": 5}]}"#).expect("it is JSON");
    for codec in codecs() {
        values.push(Value::encoded(codec, object.clone(), None).to_text().to_vec());
    }
    let steps = samples::sequences().into_iter().flat_map(|sequence| sequence.steps);
    values.extend(steps.filter_map(|step| Some(step.request.field("body")?.to_text().to_vec())));
    values.sort();
    values.dedup();
    let objects = values.iter().filter(|value| value.starts_with(b"{")).take(8).cloned().collect();
    let [http, grpc, mqtt, bolt] = wire::seeds();
    with_selectors([values.clone(), values, objects, http, grpc, mqtt, bolt])
}

pub fn feed(input: &[u8]) -> bool {
    dispatch(&[inferred, decoded, object, wire::http, wire::grpc, wire::mqtt, wire::bolt], input)
}

fn codecs() -> Vec<Codec> {
    use Codec::*;
    let mut all = vec![Json, Form, Path, Percent, Url, Xml, Gzip, Jwt, Cookies, Protobuf, Tokens];
    all.extend([
        Base64 { url_safe: false, padded: true },
        Hex { upper: true },
        Delimited { separator: b'|' },
    ]);
    all.extend([Pairs { separator: b'#', assign: b'^' }, Multipart { boundary: "boundary".into() }]);
    all.extend(
        [Grammar::Draft, Grammar::Final]
            .map(|grammar| Hessian(Dialect { grammar, classes: Default::default() }.into())),
    );
    all
}

/// Whatever structure is inferred, the value is sent unchanged, and each part of it can be encoded again.
fn inferred(bytes: &[u8]) -> bool {
    let tree = infer(bytes);
    assert_eq!(tree.bytes(), bytes);
    tree.walk(|node, place| {
        assert!(place.path.len() <= MAX_DEPTH);
        if let Value::Encoded(node) = node {
            node.codec.encode(&node.tree, &mut Vec::new());
        }
        if let Some(instant) = time::parse(node) {
            time::moved(node, instant, 1000);
        }
        Descend::Yes
    });
    true
}

/// Decoding, encoding and decoding again gives the same tree.
fn decoded(bytes: &[u8]) -> bool {
    for codec in codecs() {
        let codec = match codec {
            Codec::Hessian(likely) => match Dialect::of(bytes, likely.grammar) {
                Some(dialect) => Codec::Hessian(dialect.into()),
                None => continue,
            },
            // Multipart has no escapes, so the boundary must not occur in the input.
            Codec::Multipart { .. } => {
                Codec::Multipart { boundary: format!("{:x}", xxhash_rust::xxh3::xxh3_64(bytes)).into() }
            }
            other => other,
        };
        let Some(tree) = codec.decode(bytes) else { continue };
        let written = Value::encoded(codec.clone(), tree.clone(), None).to_text();
        let again = codec.decode(&written).unwrap_or_else(|| panic!("{codec:?} cannot read {written:?}"));
        assert!(
            again == tree || is_normalised(&codec, &tree),
            "{codec:?} read {tree:?}, and wrote {written:?}"
        );
    }
    true
}

/// Returns whether the codec may change this tree on purpose: in header order, white space or dangling references.
fn is_normalised(codec: &Codec, tree: &Value) -> bool {
    let mut has_reference = false;
    tree.walk(|node, _| {
        has_reference |= node.field("@ref").is_some();
        Descend::Yes
    });
    matches!(codec, Codec::Multipart { .. } | Codec::Xml)
        || (matches!(codec, Codec::Hessian(_)) && has_reference)
}

/// Reads the JSON that a user writes for a Java object.
fn object(bytes: &[u8]) -> bool {
    for media_type in [None, Some(&b"version=4"[..])] {
        hessian::to_json(&hessian::infer_object(b"a.B", media_type, bytes).bytes());
    }
    true
}
