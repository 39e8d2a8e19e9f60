//! Compares a number, and its text, in the ways that Rust code does.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hint::black_box;

pub fn everything(n: u32) {
    let owned = format!("w{n}");
    let text = owned.as_str();
    let cow = Cow::from(text);
    if n == 500 {
        black_box(n);
    }
    black_box([
        n == 501,
        502 < n,
        i64::from(n) * -2 >= -503,
        matches!(n, 504 | 505),
        Some(n) == Some(506),
        (7..507).contains(&n),
        n.cmp(&508).is_eq(),
        f64::from(n) > 0.25,
        text == "plain",
        "turned" == text,
        owned != "owned",
        cow == "cow",
        Some(text) == Some("optional"),
        ["first", "second"].contains(&text),
        matches!(text, "arm"),
        text.as_bytes() == "bytes".as_bytes(),
        owned.clone().into_bytes() == "vec".as_bytes(),
        text.starts_with("pre"),
        text.strip_suffix('é').is_some(),
        text.contains(&String::from("part")),
        text.eq_ignore_ascii_case("Blind"),
        // A library's own comparisons are not reported.
        HashMap::from([("key", ())]).contains_key(black_box("key")),
    ]);
}
