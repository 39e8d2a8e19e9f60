//! Declarative rules and scripts.

use super::*;

async fn scripted(script: &str, step: &Step) -> Result<String, Error> {
    sent(&offline(&format!("[[rules]]\nbefore = '''{script}'''")), &mut Context::default(), step).await
}

#[tokio::test]
async fn saved_values_reach_later_steps_of_the_same_run() {
    let session = offline(
        r#"
        [[rules]]
        operation = "POST /orders"
        save = { id = "body.orders.0.id", etag = "header.etag", cart = "cookie.cart" }
        [[rules]]
        operation = "/orders/{id}"
        set.header.If-Match = "${ctx.etag}"
        set."query.cart" = "c-${ctx.cart}"
        set.body = { id = "${ctx.id}", extra.flag = true, packed.n = 2, key = "${CARGO_PKG_NAME}" }
        "#,
    );
    let update = step("PUT /orders/{id}?cart=1&x", &[], r#"{"id":1,"packed":"eyJuIjoxfQ=="}"#);
    let constants = r#""packed":"eyJuIjoyfQ==","extra":{"flag":true},"key":"***"}"#;
    let mut context = Context::default();
    respond(&session, &mut context, &step("POST /orders", &[], ""), 201, r#"{"orders":[{"id":17}]}"#);
    let wire = redacted(&session, &sent(&session, &mut context, &update).await.unwrap());
    assert_eq!(wire, format!(r#"PUT /orders/{{id}}?x&cart=c-c9|If-Match: "v1"|{{"id":17,{constants}"#));

    let wire = redacted(&session, &sent(&session, &mut Context::default(), &update).await.unwrap());
    assert_eq!(wire, format!(r#"PUT /orders/{{id}}?cart=1&x|{{"id":1,{constants}"#));
    let broken = step("PUT /orders/{id}", &[], "{\"id\":");
    assert_eq!(sent(&session, &mut Context::default(), &broken).await.unwrap(), "PUT /orders/{id}|{\"id\":");
}

#[tokio::test]
async fn a_rule_or_a_script_can_skip_a_step() {
    let session = offline("[[rules]]\noperation = 'DELETE *'\nskip = true");
    let (read, delete) = (step("GET /a", &[], ""), step("DELETE /a/b", &[], ""));
    assert!(sent(&session, &mut Context::default(), &delete).await.unwrap_err().is_skip());
    assert!(sent(&session, &mut Context::default(), &read).await.is_ok());
    assert!(scripted("fn no() { skip() } try { no() } catch {}", &read).await.unwrap_err().is_skip());
}

#[tokio::test]
async fn a_script_in_a_file_signs_the_body_as_it_is_sent() {
    let folder = tempfile::tempdir().unwrap();
    let script = "\u{feff}request.headers[\"x-signature\"] = hex(hmac_sha256(\"Jefe\", request.body));\r\n";
    std::fs::write(folder.path().join("sign.rhai"), script).unwrap();
    let session = offline(&format!("folder = {:?}\n[[rules]]\nbefore_file = 'sign.rhai'", folder.path()));
    // The second test case of RFC 4231.
    let step = step(
        "POST /a",
        &[("X-A", "1"), ("X-A", "2"), ("X-Signature", "old")],
        "what do ya want for nothing?",
    );
    assert_eq!(
        sent(&session, &mut Context::default(), &step).await.unwrap(),
        "POST /a|X-A: 1|X-A: 2|x-signature: 5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843|\
         what do ya want for nothing?"
    );
}

#[tokio::test]
async fn scripts_share_the_context_and_edit_any_part() {
    let session = offline(
        r#"[[rules]]
        after = 'if response.status == 201 { ctx.total = parse_json(response.body).total }'
        before = '''
            let order = parse_json(request.body);
            if order != () { order.total = ctx.total * 2; request.body = to_json(order); }
            request.headers.remove("x-old");
            request.query = to_form(#{ of: operation, n: parse_form(request.query).n + 1 });
            request.method = "PUT";
        '''"#,
    );
    let (mut context, pay) =
        (Context::default(), step("POST /pay?n=1", &[("X-Old", "1")], r#"{"a":["\n"]}"#));
    respond(&session, &mut context, &pay, 201, r#"{"total":1.25}"#);
    assert_eq!(
        sent(&session, &mut context, &pay).await.unwrap(),
        r#"PUT /pay?n=2&of=POST%20%2Fpay|{"a":["\n"],"total":2.5}"#
    );
    assert!(sent(&session, &mut context, &step("POST /pay?n=1", &[], "{{")).await.unwrap().ends_with("|{{"));

    respond(&session, &mut context, &pay, 201, "not JSON");
    let error = sent(&session, &mut context, &pay).await.unwrap_err().to_string();
    assert!(error.starts_with("`after` of rule 1 failed on POST /pay"), "{error}");
}

#[tokio::test]
async fn the_functions_return_known_values() {
    for (expression, expected) in [
        (r#"hex(sha256("abc")).sub_string(0, 8)"#, "ba7816bf"),
        (r#"hex(bytes([1, ".", from_hex("ff")]))"#, "312eff"),
        (r#"base64(sha1("abc"))"#, "qZk+NkcGgWq6PiVxeFDCbJzQ2J0="),
        (r#"base64url(from_hex("fbff")) + percent("a b") + from_base64("YQ")"#, "-_8a%20ba"),
        ("rfc3339(86400) + http_date(0)", "1970-01-02T00:00:00ZThu, 01 Jan 1970 00:00:00 GMT"),
        (
            r#"[uuid().len(), uuid() != uuid(), now() > 1700000000, env("CARGO_PKG_NAME")]"#,
            r#"[36,true,true,"spanfuzz-session"]"#,
        ),
    ] {
        let wire = scripted(&format!("request.body = {expression}"), &step("POST /", &[], "")).await;
        assert_eq!(wire.unwrap(), format!("POST /|{expected}"));
    }
}

#[tokio::test]
async fn a_runaway_script_is_stopped() {
    for (script, expected) in [
        ("loop { try { loop {} } catch {} }", "exceeded the limit"),
        ("let s = \"x\"; loop { s += s }", "too large"),
        ("let b = blob(1000000000);", "too large"),
        ("fn f() { f() } f()", "Stack overflow"),
        ("sleep(100)", "cannot sleep"),
        ("sleep(0.5)", "cannot sleep"),
        ("request.headers.baggage = 1", "writes this header itself"),
        ("throw env(\"CARGO_PKG_NAME\")", "error: ***"),
    ] {
        let error = scripted(script, &step("GET /", &[], "")).await.unwrap_err().to_string();
        // On a slow machine, time may run out before memory does.
        assert!(
            error.contains(expected) || script.contains("loop") && error.contains("exceeded"),
            "{script}: {error}"
        );
    }
}

#[test]
fn an_invalid_rule_is_rejected_at_startup() {
    for (rule, expected) in [
        ("operation = 'GET /['", "`operation` of rule 2"),
        ("set.heder.A = 1", "`set.heder.A` of rule 2: invalid place"),
        ("set.header.traceparent = 1", "writes this header itself"),
        ("save.a = 'id'", "invalid place `id`"),
        ("before = \"\\nlet = 1\"", "(line 2, position 5)"),
        ("before = 'response.status'", "Undefined variable: response"),
        ("before = 'import \"file\" as f;'", "`before` of rule 2"),
        ("before = 'eval(\"1\")'", "`before` of rule 2"),
        ("after_file = 'missing.rhai'", "cannot read missing.rhai"),
    ] {
        let error = config_error(&format!("[[rules]]\n[[rules]]\n{rule}"));
        assert!(error.contains(expected), "{error}");
    }
}
