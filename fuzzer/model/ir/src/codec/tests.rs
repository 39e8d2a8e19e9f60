//! Tests properties of all codecs, and which encodings inference must and must not detect.

use fastrand::Rng;

use super::*;
use crate::{Descend, Hop, MAX_DEPTH};

const BASE64: Codec = Codec::Base64 { url_safe: false, padded: true };
const BASE64_URL: Codec = Codec::Base64 { url_safe: true, padded: false };

const SAMPLES: [&[u8]; 14] = [
    b"{ \"n\": 123456789012345678901234567890, \"n\": [1.50, \"5\"], \"\xff\": \"a=1&b=%7B%7D\" }",
    b"channel^main#seller^shopA#categories^2221|2223",
    b"q=milk+powder&page=2&page=3",
    b"sid=abc123; Path=/shop; HttpOnly",
    b"https://shop.test:8443/orders/17?expand=items#top",
    b"Bearer eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJhZGEiLCJleHAiOjE2MDAwMDAwMDB9.c2lnbmF0dXJl",
    b"<?xml version=\"1.0\"?>\n<!-- c -->\n<o id='7'>\n <i>a &amp; b</i><i><![CDATA[<x]]></i><e/>tail</o>",
    b"--b\r\nContent-Disposition: form-data; name=\"n\"\r\n\r\n5\r\n--b\r\nContent-Disposition: form-data; \
      name=\"f\"; filename=\"a.bin\"\r\nContent-Type: image/png\r\n\r\n\x89\x00\r\n--b--\r\n",
    b"\x08\x96\x01\x12\x04milk\x1a\x05\x08\x02\x10\xff\x01\x25\x01\x00\x00\x00",
    b"%7B%22a%22%3A%22b%20c%22%7D",
    b"7b2261223a2268656c6c6f227d",
    b"eyJwYWdlIjoyLCJxIjoifn5-Pz8_In0",
    b"YWRhOnNlY3JldA==",
    b"red,green,blue",
];

fn codecs() -> Vec<Codec> {
    use Codec::*;
    let mut all =
        vec![Json, Form, Path, Percent, Url, Xml, BASE64, BASE64_URL, Gzip, Jwt, Cookies, Protobuf, Tokens];
    all.extend([Hex { upper: true }, Delimited { separator: b'|' }, Pairs { separator: b'#', assign: b'^' }]);
    all.push(Multipart { boundary: "b".into() });
    all
}

fn encoded(codec: &Codec, tree: Value) -> Text {
    Value::encoded(codec.clone(), tree, None).to_text()
}

/// Formats a tree on one line, with the name of each codec.
fn outline(tree: &Value) -> String {
    let children = tree
        .children()
        .map(|(key, child)| key.map_or(String::new(), |key| format!("{key}:")) + &outline(child));
    let children = children.collect::<Vec<_>>().join(" ");
    match tree {
        Value::Encoded(node) => {
            format!("{}({children})", format!("{:?}", node.codec).split(' ').next().unwrap())
        }
        Value::List(_) | Value::Map(_) => children,
        Value::Text(text) | Value::Bytes(text) => format!("'{}'", text.escape_ascii()),
        other => other.to_text().to_string(),
    }
}

/// Returns each leaf's path, and the hops that lead to it.
fn leaves(tree: &Value) -> Vec<(Vec<u32>, Vec<Hop>)> {
    let mut leaves = Vec::new();
    tree.walk(|node, place| {
        let hop = |(depth, &index): (usize, &u32)| match tree.at(&place.path[..depth]).unwrap() {
            Value::Encoded(node) => Hop::Decode(node.codec.clone()),
            Value::Map(entries) => Hop::Field(entries[index as usize].0.clone()),
            _ => Hop::Index(index as i32),
        };
        if matches!(node, Value::Integer(_) | Value::Number(_) | Value::Text(_) | Value::Bytes(_)) {
            leaves.push((place.path.to_vec(), place.path.iter().enumerate().map(hop).collect()));
        }
        Descend::Yes
    });
    leaves
}

/// Decodes `bytes` with the codecs of `guide`, and returns the bytes of the leaves.
fn reread(bytes: &Value, guide: &Value) -> Vec<Text> {
    match guide {
        Value::Encoded(node) => reread(&node.codec.decode(&bytes.bytes()).expect("it decodes"), &node.tree),
        Value::List(_) | Value::Map(_) => {
            assert!(
                bytes.children().map(|child| child.0).eq(guide.children().map(|child| child.0)),
                "{bytes:?}"
            );
            bytes
                .children()
                .zip(guide.children())
                .flat_map(|(ours, theirs)| reread(ours.1, theirs.1))
                .collect()
        }
        Value::Null | Value::Bool(_) => Vec::new(),
        _ => vec![bytes.to_text()],
    }
}

/// Puts a value inside one of the encodings that can carry any bytes, or any text.
fn enclose(inner: Text, rng: &mut Rng) -> Text {
    let carriers =
        [BASE64, BASE64_URL, Codec::Hex { upper: false }, Codec::Gzip, Codec::Form, Codec::Json, Codec::Xml];
    let codec = carriers[rng.usize(..carriers.len())].clone();
    let tree = match codec {
        Codec::Form | Codec::Json => Value::map([("id", Value::Integer(7)), ("data", Value::Text(inner))]),
        Codec::Xml => Value::map([("data", Value::Text(inner))]),
        _ => Value::Text(inner),
    };
    encoded(&codec, tree)
}

fn damaged(rng: &mut Rng) -> Vec<u8> {
    let mut bytes = SAMPLES[rng.usize(..SAMPLES.len())].to_vec();
    for _ in 0..rng.usize(..4) {
        let other = SAMPLES[rng.usize(..SAMPLES.len())];
        let piece = if rng.bool() { &other[rng.usize(..other.len())..] } else { &[rng.u8(..)] };
        let at = rng.usize(..=bytes.len());
        bytes.splice(at..rng.usize(at..=bytes.len().min(at + 9)), piece.iter().copied().take(rng.usize(..9)));
    }
    bytes
}

#[test]
fn each_encoding_is_detected() {
    let expected = [
        "Json(n:123456789012345678901234567890 n:1.50 '5' \u{fffd}:Form(a:1 b:Json()))",
        "Pairs(channel:'main' seller:'shopA' categories:Delimited(2221 2223))",
        "Form(q:'milk powder' page:2 page:3)",
        "Cookies(sid:'abc123' Path:Url(origin:'' path:Path('shop')) HttpOnly:)",
        "Url(origin:'https://shop.test:8443' path:Path('orders' 17) query:Form(expand:'items') fragment:'top')",
        "Tokens('Bearer' Jwt(header:Json(alg:'HS256') claims:Json(sub:'ada' exp:1600000000) signature:'c2lnbmF0dXJl'))",
        "Xml(<?xml version=\"1.0\"?>: <!-- c -->: o:@id:7 i:'a & b' i:'<x' e: #text:'tail')",
        "Multipart(n:5 f:filename:'a.bin' Content-Type:'image/png' content:'\\x89\\x00')",
        "Protobuf(1:150 2:'milk' 3:Protobuf(1:2 2:255) 4:fixed32:1)",
        "Percent(Json(a:'b c'))",
        "Hex(Json(a:'hello'))",
        "Base64(Json(page:2 q:'~~~???'))",
        "Base64(Delimited('ada' 'secret'))",
        "Delimited('red' 'green' 'blue')",
    ];
    assert_eq!(SAMPLES.map(|sample| outline(&infer(sample))), expected);
    assert_eq!(outline(&infer(b"5")), "5");
    assert_eq!(outline(&infer(b"Bearer xyz")), "Tokens('Bearer' 'xyz')");
    assert_eq!(outline(&infer(b"severity=\"high\"")), r#"Pairs(severity:'\"high\"')"#);
}

#[test]
fn a_content_type_is_used_only_if_the_body_fits_it() {
    let body = |kind: &str, bytes: &[u8]| outline(&infer_body(Some(kind.as_bytes()), bytes));
    assert_eq!(body("application/x-www-form-urlencoded", b"a=b c"), "Form(a:'b c')");
    assert_eq!(body("application/x-www-form-urlencoded", br#"{"a":"b=c d"}"#), "Json(a:Pairs(b:'c d'))");
    assert_eq!(body("Application/Problem+JSON; charset=utf-8", b"\"5\""), "Json('5')");
    assert_eq!(body("application/json", b"a=1&b=2"), "Form(a:1 b:2)");
    assert_eq!(body("application/x-protobuf", b"\x08\x01"), "Protobuf(1:1)");
    assert_eq!(body("application/x-ndjson", b"[1]\n[2]"), "Delimited(Json(1) Json(2))");
    let typed = b"x\n--b\nContent-Disposition: form-data; name=n\n\n--bb\n--b--";
    assert_eq!(
        body("multipart/form-data", typed),
        "Multipart(n:Content-Disposition:'form-data; name=n' content:'--bb')"
    );
}

#[test]
fn ordinary_values_hold_no_encoding() {
    let ordinary = "password|Internationalization|getUserAccountName|deadbeef|CONFIRMED|Hello, world|Basic plan|\
        ada.lovelace+shop@example.test|2024-05-01T09:30:00+02:00|Wed, 01 May 2024 09:30:00 GMT|09:30|2024/05/01|\
        10.0.0.1:8080|fe80::1|de:ad:be:ef:00:01|+14155552671|4242 4242 4242 4242|100%|#ff0000|v1.2.3|SKU-12345|\
        text/html; charset=utf-8|W/\"5d8c72a5\"|[draft]|<none>|{name}|a = b|eye.catching.name|Mozilla/5.0 (X11; Linux)";
    let mut values: Vec<Text> = ordinary.split('|').map(Text::from).collect();
    let mut rng = Rng::with_seed(10);
    for _ in 0..2000 {
        let id = format!("{:032x}", rng.u128(..));
        values.push(
            format!("{}-{}-{}-{}-{}", &id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]).into(),
        );
        values.push(format!("0{}", rng.u64(..)).into());
        values.push((0..rng.usize(4..20)).map(|_| rng.lowercase()).collect::<String>().into());
        let hash: Vec<u8> = (0..[12, 16, 20, 32][rng.usize(..4)]).map(|_| rng.u8(..)).collect();
        values.extend(
            [BASE64, BASE64_URL, Codec::Hex { upper: false }]
                .map(|codec| encoded(&codec, Value::text(&*hash))),
        );
    }
    // One hash in 64 starts with a slash in base64, and then it cannot be distinguished from a path.
    values.retain(|value| !value.starts_with(b"/") && matches!(infer(value), Value::Encoded(_)));
    assert!(values.is_empty(), "{values:?}");
}

#[test]
fn encodings_nest_in_any_order_and_hops_lead_through_them() {
    let mut rng = Rng::with_seed(11);
    for _ in 0..300 {
        let (mut bytes, mut layers) = (Text::from(r#"{"coupon":"SPRING"}"#), 1);
        for _ in 0..rng.usize(1..5) {
            bytes = enclose(bytes, &mut rng);
            layers += 1;
        }
        let (_, hops) = leaves(&infer(&bytes)).pop().unwrap();
        assert_eq!(Value::Text(bytes.clone()).follow(&hops), Some(Value::text("SPRING")), "{bytes:?}");
        assert_eq!(hops.iter().filter(|hop| matches!(hop, Hop::Decode(_))).count(), layers, "{bytes:?}");
    }
}

#[test]
fn a_hop_reads_another_dialect_than_the_recorded_one() {
    let follow = |codec: Codec, bytes: &str| {
        Value::text(bytes).follow(&[Hop::Decode(codec)]).map(|tree| outline(&tree))
    };
    assert_eq!(follow(BASE64, "fn5-Pw").as_deref(), Some("'~~~?'"));
    assert_eq!(follow(BASE64_URL, "fn5+Pw==").as_deref(), Some("'~~~?'"));
    let body = "--new\r\nContent-Disposition: form-data; name=\"id\"\r\n\r\n9\r\n--new--";
    assert_eq!(follow(Codec::Multipart { boundary: "old".into() }, body).as_deref(), Some("id:9"));
}

#[test]
fn any_input_is_written_as_it_was_read() {
    let (mut rng, codecs) = (Rng::with_seed(12), codecs());
    for _ in 0..4000 {
        let bytes = damaged(&mut rng);
        assert_eq!(infer(&bytes).bytes(), bytes);
        for tree in codecs.iter().filter_map(|codec| codec.infer(&bytes)) {
            assert_eq!(tree.bytes(), bytes);
        }
    }
}

#[test]
fn editing_one_leaf_changes_only_that_leaf() {
    let mut rng = Rng::with_seed(13);
    for round in 0..SAMPLES.len() * 8 {
        let sample = Text::from(SAMPLES[round % SAMPLES.len()]);
        let tree = infer(&if round < SAMPLES.len() { sample } else { enclose(sample, &mut rng) });
        let before = reread(&Value::Text(tree.to_text()), &tree);
        for (index, (path, hops)) in leaves(&tree).into_iter().enumerate() {
            // Where a format has no escapes, a value cannot hold its delimiters.
            let escapes = |hop: &Hop| {
                use Codec::*;
                !matches!(
                    hop,
                    Hop::Decode(
                        Url | Jwt | Cookies | Tokens | Delimited { .. } | Pairs { .. } | Multipart { .. }
                    )
                )
            };
            let new = match tree.at(&path).unwrap() {
                Value::Integer(_) => Value::Integer(rng.i32(..).into()),
                _ if hops.last() == Some(&Hop::Field("origin".into())) => Value::text("ftp://other.test"),
                _ if hops.iter().all(escapes) => {
                    Value::text([b"<&\"=%/+\\\r", &rng.u64(..).to_le_bytes()[..]].concat())
                }
                _ => Value::text("other"),
            };
            let (mut edited, mut expected) = (tree.clone(), before.clone());
            expected[index] = new.to_text();
            *edited.edit(&path).unwrap() = new;
            assert_eq!(reread(&Value::Text(edited.to_text()), &tree), expected, "{hops:?}");
        }
    }
}

fn any_tree(rng: &mut Rng, codecs: &[Codec], depth: usize) -> Value {
    let keys =
        ["", "1", "0:fixed32", "2:fixed64", "@a", "#text", "<!", "content", "filename", "signature", "query"];
    match rng.usize(..if depth == 0 { 5 } else { 9 }) {
        0 => Value::Null,
        1 => Value::Bool(rng.bool()),
        2 => Value::Integer(rng.i64(..)),
        3 => Value::Number(["1e400", "-0.5", "x"][rng.usize(..3)].into()),
        4 => Value::Bytes(damaged(rng).into()),
        5 => Value::list((0..rng.usize(..3)).map(|_| any_tree(rng, codecs, depth - 1))),
        6 => Value::map(
            (0..rng.usize(..4)).map(|_| (keys[rng.usize(..keys.len())], any_tree(rng, codecs, depth - 1))),
        ),
        7 => any_tree(rng, codecs, depth - 1).marked(crate::Mark::Rare),
        _ => {
            Value::encoded(codecs[rng.usize(..codecs.len())].clone(), any_tree(rng, codecs, depth - 1), None)
        }
    }
}

#[test]
fn every_codec_writes_any_tree_and_the_strict_ones_stay_well_formed() {
    let (mut rng, codecs) = (Rng::with_seed(14), codecs());
    for _ in 0..400 {
        let tree = Value::map([("1", any_tree(&mut rng, &codecs, 3))]);
        for (codec, bytes) in codecs.iter().map(|codec| (codec, encoded(codec, tree.clone()))) {
            let is_strict =
                matches!(codec, Codec::Protobuf | Codec::Gzip | Codec::Base64 { .. } | Codec::Hex { .. });
            assert!(codec.decode(&bytes).is_some() || !is_strict, "{codec:?} {tree:?}");
        }
    }
}

#[test]
fn bombs_stay_undecoded() {
    let size = |bytes: &[u8]| {
        let (tree, mut nodes, mut levels) = (infer(bytes), 0, 0);
        tree.walk(|_, place| {
            nodes += 1;
            levels = place.path.len().max(levels);
            Descend::Yes
        });
        assert!(tree.bytes() == bytes && levels <= MAX_DEPTH / 2);
        nodes
    };
    let nested = |open: &str, close: &str, times| [open.repeat(times), close.repeat(times)].concat();
    assert_eq!(size(nested("[", "]", 50_000).as_bytes()), 1);
    assert_eq!(size(nested("<a>", "</a>", 50_000).as_bytes()), 1);
    assert_eq!(size(format!("[{}1]", "1,".repeat(100_000)).as_bytes()), 1);
    assert_eq!(size(br#"<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>"#), 1);

    let gzip = |inner: Text| encoded(&Codec::Gzip, Value::Text(inner));
    let too_large = gzip(vec![0; MAX_BYTES / 16].into()).repeat(17);
    assert_eq!(size(&too_large), 1);
    let many = Value::list(vec![Value::Text(encoded(&BASE64, Value::text(too_large))); 20]);
    assert!(size(&many.bytes()) < 50);
    assert_eq!(size(&(0..40).fold("x".into(), |inner, _| gzip(inner))), 17);
    let deep = |inner: Text| (0..60).fold(Value::Text(inner), |inner, _| Value::list([inner])).to_text();
    assert!(size(&deep(deep(deep("x".into())))) < 100);
}
