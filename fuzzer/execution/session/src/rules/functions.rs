//! The functions that scripts can call in addition to Rhai's own library. Any function that takes bytes accepts a
//! string or a blob.

use std::rc::Rc;
use std::time::SystemTime;

use rhai::{Array, Dynamic, Engine, EvalAltResult, Map, Position};
use ring::{digest, hmac};
use spanfuzz_ir::{Codec, Value, time};

use super::dynamic::{self, from_bytes, to_bytes};
use crate::secrets::Secrets;
use crate::template;

type ScriptResult<T> = Result<T, Box<EvalAltResult>>;

/// The value with which `skip()` terminates a script.
#[derive(Clone)]
pub struct Skip;

pub fn register(engine: &mut Engine, secrets: &Rc<Secrets>) {
    for (name, algorithm) in [
        ("sha1", hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY),
        ("sha256", hmac::HMAC_SHA256),
        ("sha512", hmac::HMAC_SHA512),
    ] {
        engine.register_fn(name, move |data: Dynamic| {
            digest::digest(algorithm.digest_algorithm(), &to_bytes(&data)).as_ref().to_vec()
        });
        engine.register_fn(format!("hmac_{name}"), move |key: Dynamic, data: Dynamic| {
            hmac::sign(&hmac::Key::new(algorithm, &to_bytes(&key)), &to_bytes(&data)).as_ref().to_vec()
        });
    }

    for (name, codec) in [
        ("hex", Codec::Hex { upper: false }),
        ("base64", Codec::Base64 { url_safe: false, padded: true }),
        ("base64url", Codec::Base64 { url_safe: true, padded: false }),
        ("percent", Codec::Percent),
    ] {
        let decoder = codec.clone();
        engine.register_fn(format!("from_{name}"), move |text: Dynamic| {
            decoder.decode(&to_bytes(&text)).map_or(Dynamic::UNIT, |value| from_bytes(&value.bytes()))
        });
        engine.register_fn(name, move |data: Dynamic| encode(&codec, &Value::text(to_bytes(&data))));
    }

    // String interpolation would write a blob as hex, and a mutated body is often not UTF-8.
    engine.register_fn("bytes", |parts: Array| parts.iter().flat_map(to_bytes).collect::<Vec<u8>>());

    // Rhai's own parser throws on invalid JSON, which a mutated body often is.
    engine.register_fn("parse_json", |text: &str| parse(&Codec::Json, text.as_bytes()));
    engine.register_fn("parse_json", |text: Dynamic| parse(&Codec::Json, &to_bytes(&text)));
    engine.register_fn("parse_form", |text: Dynamic| parse(&Codec::Form, &to_bytes(&text)));
    engine.register_fn("to_json", |map: Map| serialise(&Codec::Json, &map.into()));
    engine.register_fn("to_json", |value: Dynamic| serialise(&Codec::Json, &value));
    engine.register_fn("to_form", |map: Map| serialise(&Codec::Form, &map.into()));

    let now_ms = || SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as i64);
    let in_ms = |seconds: i64| seconds.clamp(0, 253_402_300_799) * 1000;
    engine.register_fn("now_ms", now_ms);
    engine.register_fn("now", move || now_ms() / 1000);
    engine.register_fn("rfc3339", move |seconds: i64| time::rfc3339(in_ms(seconds)));
    engine.register_fn("http_date", move |seconds: i64| time::http_date(in_ms(seconds)));
    engine.register_fn("uuid", uuid);

    let known = secrets.clone();
    engine.register_fn("env", move |name: &str| -> ScriptResult<String> {
        let value = template::environment(name, "it")
            .map_err(|_| format!("the environment variable {name} is not set"))?;
        known.add_header(value.as_bytes());
        Ok(value)
    });
    engine.register_fn("skip", || -> ScriptResult<()> {
        Err(EvalAltResult::ErrorTerminated(Dynamic::from(Skip), Position::NONE).into())
    });
    // Sleeping would block every sequence on the thread, and no limit could interrupt it.
    engine.register_fn("sleep", |_: i64| -> ScriptResult<()> { Err("a script cannot sleep".into()) });
    engine.register_fn("sleep", |_: f64| -> ScriptResult<()> { Err("a script cannot sleep".into()) });
}

fn encode(codec: &Codec, value: &Value) -> Dynamic {
    let mut bytes = Vec::new();
    codec.encode(value, &mut bytes);
    from_bytes(&bytes)
}

fn parse(codec: &Codec, bytes: &[u8]) -> Dynamic {
    codec.decode(bytes).map_or(Dynamic::UNIT, |value| dynamic::from_value(&value))
}

fn serialise(codec: &Codec, value: &Dynamic) -> ScriptResult<Dynamic> {
    Ok(encode(codec, &dynamic::to_value(value).ok_or("the value is nested too deeply")?))
}

fn uuid() -> String {
    let digits = format!("{:032x}", fastrand::u128(..));
    format!("{}-{}-4{}-a{}-{}", &digits[..8], &digits[8..12], &digits[13..16], &digits[17..20], &digits[20..])
}
