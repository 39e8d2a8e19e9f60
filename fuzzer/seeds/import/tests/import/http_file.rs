//! `.http` files in each dialect.

use crate::traffic::{read, sent, shown};

#[test]
fn jetbrains_handlers_become_references() {
    let file = r#"
### Log in
< {% request.variables.set("who", "ada") %}
POST {{host}}/login HTTP/1.1
# Accept: text/html
Content-Type: application/x-www-form-urlencoded

user = {{who}} &
remember = 1

> {%
    const body = response.body;
    client.global.set("auth_token", body.data.tokens[0]);
%}
<> 2024-05-06.200.json

###
GET https://a.test
    /me
    ?verbose=1
Authorization: Bearer {{auth_token}}

>> saved.json
###
WEBSOCKET ws://a.test/live
###
GRAPHQL https://a.test/graphql

query ($n: Int) { a { b(n: $n) }}

{"n": 2}
"#;
    let import = read(file);
    assert_eq!(
        sent(&import.sequences[0], &[r#"200 < {"data":{"tokens":["live"]}}"#]),
        [
            "POST /login|Content-Type: application/x-www-form-urlencoded < user=ada&remember=1",
            "GET /me?verbose=1|Authorization: Bearer live",
            r#"POST /graphql|Content-Type: application/json < {"query":"query ($n: Int) { a { b(n: $n) }}","variables":{"n":2}}"#,
        ]
    );
    assert_eq!(import.skipped[0].place, "test, line 25");
}

#[test]
fn rest_client_request_variables_become_references() {
    let file = r#"@base = http://a.test/v1
@key = {{$guid}}

// @name create
post {{ base }}/orders
X-Batch: {{key}}

{"count": {{count}}, "at": {{$timestamp 1 h}}}

# a remark
###
@order = {{create.response.body.$.id}}
{{base}}/orders/{{order}}?batch={{key}}
###
curl -X DELETE {{base}}/orders/{{create.response.headers.X-Id}}
"#;
    let sent = sent(&read(file).sequences[0], &[r#"201|x-id: b < {"id":"a"}"#]);
    let batch = sent[1].strip_prefix("GET /v1/orders/a?batch=").unwrap();
    assert_eq!(sent[0], format!(r#"POST /v1/orders|X-Batch: {batch} < {{"count":1,"at":1893459600}}"#));
    assert!(!shown(&read(file))[0].contains(batch));
    assert_eq!(sent[2], "DELETE /v1/orders/b");
}

#[test]
fn httpyac_needs_no_separators() {
    let file = "{{\n  exports.n = 3;\n}}\n/*\nGET /commented\n*/\nGET /a/{{n}}\n?? status == 200\n\n\
                PUT /b\n\n< ./body.txt\n\n{{\n  test('ok', () => {});\n}}\nGET /c\n\nHTTP/1.1 200 OK\n\nfine";
    assert_eq!(shown(&read(file)), ["GET /a/3", "PUT /b < sample", "GET /c"]);
}

#[test]
fn httpyac_puts_its_host_before_a_bare_path() {
    assert_eq!(
        shown(&read("@host = https://a.test/v1/\nGET /a\n\nHTTP/2.0 200 OK\ndate: today")),
        ["GET /v1/a"]
    );
}

#[test]
fn a_body_that_looks_like_another_format_stays_a_body() {
    let body = "{\"method\":\"GET\",\"url\":\"/inner\"}\ncurl http://a/inner\nopenapi: 3.0.0";
    assert_eq!(shown(&read(format!("POST /outer\n\n{body}\n"))), [format!("POST /outer < {body}")]);
}

#[test]
fn a_template_for_the_service_is_not_taken_for_variables() {
    let body = r#"{"page":"{{#each rows}}{{now offset='3 days'}}{{/each}}"}"#;
    assert!(shown(&read(format!("POST http://a.test/stubs\n\n{body}")))[0].ends_with(body));
}
