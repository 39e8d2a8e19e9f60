//! What must not reach the file, and what must.

use spanfuzz_ir::codec::infer;

use super::*;

const BASE64: Codec = Codec::Base64 { url_safe: false, padded: true };

#[tokio::test]
async fn credentials_and_dropped_fields_are_masked_in_every_body() {
    let packed =
        |json: &str| format!("n=1&data={}", encoded(Codec::Percent, &encoded(BASE64, json.as_bytes())));
    let part = |value: &str| {
        format!("--b\r\nContent-Disposition: form-data; name=\"e_mail\"\r\n\r\n{value}\r\n--b--\r\n")
    };
    let cases: [&dyn Fn(&str) -> String; 10] = [
        &|value| format!(r#"{{"user":"ada","password":"{value}","n":1.50,"note":"it is {value}!"}}"#),
        &|value| format!(r#"{{"credentials":[{{"value":"{value}","temporary":false}}]}}"#),
        &|value| format!(r#"[{{"name":"api_key","value":"{value}"}},{{"name":"a","value":"b"}}]"#),
        &|value| format!("user%5Bemail%5D={value}&n=1"),
        &|value| format!(r#"<a token="{value}"><x:Email>{value}</x:Email><!-- password={value} --></a>"#),
        &|value| format!("channel^main#secret^{value}"),
        &|value| format!(r#"{{"n": 1, "email": "{value}", broken"#),
        &|value| format!(r#"{{"query":"mutation {{ login(password: \"{value}\") }}"}}"#),
        &|value| packed(&format!(r#"{{"inner":{{"accessToken":"{value}"}}}}"#)),
        &part,
    ];
    let proxy = Running::start(&serve(echo).await, |config| config.drop = vec!["Email".into()]).await;
    for case in cases {
        assert!(proxy.send("POST /", case("hunter22")).await.ends_with(&case("hunter22")));
    }
    let (_, text, lines) = proxy.finish().await;
    assert!(lines.len() == cases.len() && !text.contains("hunter22"), "{text}");
    for (line, case) in lines.iter().zip(cases) {
        assert_eq!([body(line), response_body(line)], [case("***"), case("***")].map(Text::from));
    }
}

#[tokio::test]
async fn headers_cookies_and_urls_keep_their_names() {
    let url = serve(|_| {
        let response = Response::builder().header("set-cookie", "sid=hunter25; Path=/; HttpOnly");
        response.header("location", "/cb#access_token=hunter26").body("no such key: hunter24".into()).unwrap()
    });
    let proxy = Running::start(&url.await, |config| config.drop = vec!["x-customer".into()]).await;
    let head = "GET /token/hunter27hunter27?api_key=hunter21&page=2\nAuthorization: Bearer hunter22\n\
                Cookie: theme=dark; sid=hunter23\nX-API-Key: hunter24\nX-Customer: hunter28";
    proxy.send(head, "").await;
    let (_, text, lines) = proxy.finish().await;
    assert!(!text.contains("hunter"), "{text}");
    assert_eq!(lines[0].request.url, "/token/***?api_key=***&page=2");
    for kept in
        ["Bearer ***", "theme=dark; sid=***", r#""x-api-key","***""#, "sid=***; Path=/; HttpOnly", "key: ***"]
    {
        assert!(text.contains(kept), "{kept} in {text}");
    }
}

#[tokio::test]
async fn a_compressed_body_is_searched_or_left_out() {
    let proxy = Running::start(&serve(echo).await, |_| {}).await;
    let gzip = encoded(Codec::Gzip, br#"{"password":"hunter22"}"#);
    for head in ["POST /\nContent-Encoding: gzip", "POST /", "POST /\nContent-Encoding: br"] {
        proxy.send(head, &*gzip).await;
    }
    let (summary, text, lines) = proxy.finish().await;
    assert_eq!(response_body(&lines[0]), Text::from(r#"{"password":"***"}"#));
    assert_eq!(infer(&body(&lines[1])).field("password"), Some(&Value::text("***")));
    assert!(summary.unreadable == 1 && !text.contains("content-encoding"));
}
