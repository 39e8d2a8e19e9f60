//! Differences between the tools that export HAR files.

use serde_json::json;

use crate::traffic::{read, sent, shown};

#[test]
fn a_file_that_was_edited_or_pasted_is_still_read() {
    for file in [
        "```json\n// mine\n{\"log\":{\"entries\":[{\"time\":NaN,\"request\":{\"method\":\" GET\",\"url\":\"/a\",}},]}}\n```",
        "{\n\"item\": [\n{\"request\": {\"method\": \"GET\", \"url\": \"/a\"}}, // mine\n]}",
        "[{\"spanfuzz\": \"1\",\n\"request\": {\"method\": \"GET\", \"url\": \"/a\"}, \"response\": {\"status\": 200.0}}]",
    ] {
        assert_eq!(shown(&read(file)), ["GET /a"], "{file}");
    }
}

#[test]
fn an_entry_is_put_together_from_whatever_fields_it_has() {
    let response = json!({"status": 200, "content": {"text": "eyJpZCI6N30=", "encoding": "base64"}});
    let entries = json!([
        {"request": {"method": "post", "url": "https://a.test/carts", "headers": [
            {"name": ":authority", "value": "a.test"}, {"name": "Content-Length", "value": 9}, null,
        ], "postData": {"params": [{"name": "q", "value": "a%20b"}, {"name": "n"}]}}, "response": response},
        {"request": {"method": "GET", "url": "wss://a.test/live"}},
        {"request": {"method": "GET", "url": "https://a.test/carts/7",
            "queryString": [{"name": "v", "value": "2"}], "cookies": [{"name": "theme", "value": "dark"}]}},
    ]);
    let import = read(json!({"log": {"comment": "entries", "entries": entries}}).to_string());
    assert_eq!(shown(&import)[0], "POST /carts|Content-Type: application/x-www-form-urlencoded < q=a%20b&n=");
    assert_eq!(sent(&import.sequences[0], &[r#"200 < {"id":8}"#])[1], "GET /carts/8?v=2|Cookie: theme=dark");
    assert_eq!(import.skipped[0].place, "test, entry 2 (line 1)");
    assert_eq!(import.skipped[0].why, "unsupported URL scheme `wss`");
}

#[test]
fn a_broken_entry_is_skipped_and_the_rest_are_read() {
    let good = r#"{"request":{"method":"GET","url":"/a","x":"\ud800 ]}"}}"#;
    let import = read(format!("{{\"log\":{{\"entries\":[\n{good},\n{{\"request\":oops}},\n{good},\n{{\"req"));
    assert_eq!(shown(&import), ["GET /a", "GET /a"]);
    let places: Vec<&str> = import.skipped.iter().map(|skipped| &*skipped.place).collect();
    assert_eq!(places, ["test, entry 2 (line 3)", "test, entry 4 (line 5)"]);
}
