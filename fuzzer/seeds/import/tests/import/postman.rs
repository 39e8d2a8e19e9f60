//! Postman collections.

use serde_json::{Value, json};
use spanfuzz_import::Import;

use crate::traffic::{read, sent, shown};

fn collection(mut fields: Value) -> Import {
    fields["info"] = json!({"_postman_id": "1"});
    read(format!("{fields:#}"))
}

#[test]
fn scripts_link_requests() {
    let script = [
        "var data = pm.response.json();",
        "pm.test('ok', () => { pm.collectionVariables.set('orderId', data.order['id']); });",
        "postman.setEnvironmentVariable(\"token\", pm.response.headers.get('X-Token'))",
    ];
    let import = collection(json!({
        "variable": [{"key": "orderId", "value": 1}, {"key": "base", "value": "{{origin}}/v1"}],
        "auth": {"type": "bearer", "bearer": [{"key": "token", "value": "{{token}}"}]},
        "item": [
            {"request": {"method": "POST", "url": "{{base}}/orders", "auth": {"type": "noauth"}},
             "event": [{"listen": "test", "script": {"exec": script}}]},
            {"item": [{"request": {"url": {"host": ["{{base}}"], "path": ["orders", ":id"],
                "variable": [{"key": "id", "value": "{{orderId}}"}]}}}]},
        ],
    }));
    assert_eq!(shown(&import), ["POST /v1/orders", "GET /v1/orders/1|Authorization: Bearer ***"]);
    let sent = sent(&import.sequences[0], &[r#"201|X-Token: live < {"order":{"id":9}}"#]);
    assert_eq!(sent[1], "GET /v1/orders/9|Authorization: Bearer live");
    assert!(import.warnings[0].contains("no value: origin."), "{:?}", import.warnings);
}

#[test]
fn each_body_mode_is_sent_as_postman_sends_it() {
    let sent = |body: Value| {
        let request = json!({"method": "PUT", "url": "{{baseUrl}}a", "body": body});
        shown(&collection(json!({"item": [{"request": request}]}))).remove(0)
    };
    let commented = "{\"url\": \"http://b\", // why\n\"n\": {{n}} }";
    assert_eq!(
        sent(json!({"mode": "raw", "raw": commented, "options": {"raw": {"language": "json"}}})),
        "PUT /a|Content-Type: application/json < {\"url\": \"http://b\", \n\"n\": 1 }"
    );
    let fields = json!([{"key": "a b", "value": "c&d"}, {"key": "off", "disabled": true}]);
    assert_eq!(
        sent(json!({"mode": "urlencoded", "urlencoded": fields})),
        "PUT /a|Content-Type: application/x-www-form-urlencoded < a%20b=c%26d"
    );
    let upload =
        sent(json!({"mode": "formdata", "formdata": [{"key": "f", "type": "file", "src": ["/x/a.png"]}]}));
    assert!(upload.contains("boundary=") && upload.contains("filename=\"a.png\""), "{upload}");
    assert_eq!(sent(json!({"mode": "raw", "raw": "x", "disabled": true})), "PUT /a");
}

#[test]
fn each_kind_of_auth_is_named_and_masked() {
    let item = |auth: Value| json!({"request": {"url": "a.test", "auth": auth}});
    let import = collection(json!({"item": [
        item(json!({"type": "basic", "basic": {"username": "ada", "password": "pw"}})),
        item(json!({"type": "apikey", "apikey": {"key": "X-Shop", "value": "k"}})),
        item(json!({"type": "apikey", "apikey": [{"key": "key", "value": "k"}, {"key": "in", "value": "query"}]})),
        {"request": "https://a.test/plain"},
    ]}));
    assert_eq!(
        shown(&import),
        ["GET /|Authorization: Basic ***", "GET /|X-Shop: ***", "GET /?k=***", "GET /plain"]
    );
}

/// Imports a collection whose first request has this script, and whose second uses the variable `v`.
fn scripted(script: &str) -> Import {
    collection(json!({"item": [
        {"request": {"method": "POST", "url": "a.test/a"}, "event": [{"listen": "test", "script": {"exec": script}}]},
        {"request": "a.test/a/{{v}}"},
    ]}))
}

#[test]
fn the_usual_ways_to_take_a_value_from_a_response_are_references() {
    let json =
        r#"201|Location: /a/k7|Set-Cookie: c=k7 < {"id":"k7","data":{"items":[{"n":1},{"key":"k7"}]}}"#;
    for (setup, value, response) in [
        ("const { id } = pm.response.json();", "id", json),
        ("let {\n  data: { items: [, { key: k }] },\n} = JSON.parse(responseBody)", "`${k}`", json),
        ("pm.test('a', () => { const r = pm.response.json();", "String(r.data.items.at(-1).key)", json),
        ("var text = pm.response.text()\nvar r = JSON.parse(text)", "r?.id || ''", json),
        ("const l = pm.response.headers.get('Location') // new", "l\n  .split('/')\n  .pop()", json),
        ("const l = pm.response.headers.get('Location')", "l.substring(l.lastIndexOf('/') + 1)", json),
        ("const p = pm.response.headers.get('Location').split('/')", "p[p.length - 1]", json),
        ("", "pm.response.headers.get('Location').split(\"/\").slice(-1)[0]", json),
        ("", "pm.cookies.get('c')", json),
        ("", "pm.response.text().trim()", "201 < k7"),
        ("", "responseBody", "201 < k7"),
    ] {
        let import = scripted(&format!("{setup}\npm.environment.set(\n'v', {value});"));
        assert_eq!(sent(&import.sequences[0], &[response])[1], "GET /a/k7", "{setup} {value}");
    }
    let warnings = scripted("pm.environment.set('v', compute(pm.response.json()))").warnings;
    assert!(warnings[0].contains("a script computes: v."), "{warnings:?}");
}
