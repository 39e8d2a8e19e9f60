//! Logins that need a CSRF token, and the steps after them.

use super::login::{get, serve_with};
use super::*;

const JSON: &str = "[auth.login]\nurl = '/in'\njson = { password = 'right' }\n";

fn has(request: &str, parts: &[&str]) -> bool {
    parts.iter().all(|part| request.contains(part))
}

#[tokio::test]
async fn a_cookie_from_a_rejection_is_repeated_in_a_header_without_its_escapes() {
    let server = serve_with(|request, _| {
        if has(request, &["cookie: XSRF-TOKEN=a+b%3D", "x-xsrf-token: a+b=\r"]) {
            "204 OK\r\nSet-Cookie: sid=1\r\nSet-Cookie: XSRF-TOKEN=second+token%3D\r\n\r\n".into()
        } else {
            "419 No\r\nSet-Cookie: XSRF-TOKEN=a+b%3D\r\n\r\n".into()
        }
    })
    .await;
    for more in ["", "token = 'cookie.XSRF-TOKEN'\nheader = 'X-XSRF-TOKEN'"] {
        let session = open(&format!("{JSON}{more}"), &server.url).unwrap();
        let expected = "GET /|X-XSRF-TOKEN: second+token=|Cookie: sid=1; XSRF-TOKEN=second+token%3D";
        assert_eq!(get(&session).await, expected);
        assert_eq!(redacted(&session, "second+token="), "***");
    }
}

/// A site with a login form, which keeps its session cookie and replaces its token at the login.
fn site(request: &str, number: usize) -> String {
    let page = |body| format!("200 OK\r\nContent-Type: text/html\r\nSet-Cookie: sid=1\r\n\r\n{body}");
    if has(request, &["POST /in ", "cookie: sid=1", "\r\npw=right&flow=7&_csrf=a%2Bb"]) {
        "302 Found\r\nLocation: /home\r\n\r\n".into()
    } else if request.starts_with("POST") {
        "302 Found\r\nLocation: /in?error\r\n\r\n".into()
    } else if number == 1 {
        page(
            "<form><input type=hidden name=lang value=en></form><form><input type=hidden name=flow value=7>\
             <input type=hidden name=_csrf value='a&#43;b'><input type=password name=pw></form>",
        )
    } else if request.starts_with("GET /in ") {
        "302 Found\r\nLocation: /home\r\n\r\n".into()
    } else {
        page("<meta name=_csrf content=later-token><meta name=_csrf_header content=X-Guard>")
    }
}

#[tokio::test]
async fn a_form_is_sent_with_its_hidden_fields_and_steps_get_the_later_token() {
    let text = "[auth.login]\nurl = '/in'\nform = { pw = 'right' }";
    let session = open(text, &serve_with(site).await.url).unwrap();
    assert_eq!(get(&session).await, "GET /|X-Guard: later-token|Cookie: sid=1");
    for (media, body, expected) in [
        ("application/x-www-form-urlencoded", "a=1", "a=1&_csrf=later-token"),
        ("application/json", r#"{"a":1}"#, r#"{"a":1}"#),
    ] {
        let step = step("POST /a", &[("Content-Type", media)], body);
        let wire = sent(&session, &mut Context::default(), &step).await.unwrap();
        assert!(wire.ends_with(expected), "{wire}");
    }

    let wrong = open(&text.replace("right", "wrong"), &serve_with(site).await.url).unwrap();
    let error = wrong.log_in().await.unwrap_err().to_string();
    assert!(error.contains("the login page again\nCheck the credentials"), "{error}");
}

#[tokio::test]
async fn the_source_and_the_header_of_a_token_can_be_named() {
    let server = serve_with(|request, _| {
        if request.starts_with("GET /guard ") {
            "200 OK\r\n\r\n{\"token\":\"made-up-token\"}".into()
        } else if has(request, &["POST /in ", "x-guard: made-up-token", "user-agent: mine"]) {
            "200 OK\r\nSet-Cookie: sid=1\r\n\r\n".into()
        } else {
            "403 No\r\n\r\nCSRF check failed".into()
        }
    })
    .await;
    let error = open(JSON, &server.url).unwrap().log_in().await.unwrap_err().to_string();
    assert!(error.contains("set `csrf_url`"), "{error}");
    let text = format!("headers = ['User-Agent: mine']\n{JSON}csrf_url = '/guard'\ncsrf_header = 'X-Guard'");
    let session = open(&text, &server.url).unwrap();
    assert_eq!(get(&session).await, "GET /|User-Agent: mine|X-Guard: made-up-token|Cookie: sid=1");
    assert!(config_error(&format!("{JSON}csrf_url = 'http://other.invalid/'")).contains("not on the origin"));
}

#[tokio::test]
async fn a_wrong_password_is_sent_once() {
    let server = serve_with(|_, _| "401 No\r\nSet-Cookie: csrftoken=a\r\n\r\n".into()).await;
    open(JSON, &server.url).unwrap().log_in().await.unwrap_err();
    assert_eq!(server.requests().len(), 1);
}
