//! Web Fuzzing Commons auth files.

use spanfuzz_ir::StepFlag;

use super::login::{get, serve};
use super::*;

const USERS: &str = r#"
auth:
  - name: ada
    fixedHeaders: [{name: X-Tenant, value: " ${HOME}"}]
    loginEndpointAuth:
      payloadRaw: '{"user": "ada", "password": "first-secret"}'
  - name: grace
    remark: a key of our own
    loginEndpointAuth:
      contentType: application/x-www-form-urlencoded
      payloadUserPwd: {username: grace, password: 0070070}
      token: {sendIn: query, sendName: key, sendTemplate: "{token}.v2"}
authTemplate:
  loginEndpointAuth:
    endpoint: /in
    verb: POST
    contentType: application/json
    payloadUserPwd: {usernameField: who, passwordField: pin}
    token:
      extractFrom: body
      extractSelector: /a.b/c~1d
      sendIn: header
      sendName: Authorization
      sendTemplate: JWT {token}
"#;

fn with_file(text: impl AsRef<[u8]>, more: &str, target: &str) -> Result<Session, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("auth.yaml"), text).unwrap();
    open(&format!("folder = {:?}\n[auth]\nfile = 'auth.yaml'\n{more}", folder.path()), target)
}

fn one_user(login: &str) -> String {
    format!(r#"{{"auth": [{{"name": "ada", "loginEndpointAuth": {{"verb": "POST", {login}}}}}]}}"#)
}

#[tokio::test]
async fn two_users_share_a_template() {
    let server = serve("200 OK", r#"{"a.b": {"c/d": "token-#"}}"#).await;
    let session = with_file(USERS, "second.user = 'grace'", &server.url).unwrap();
    assert_eq!(get(&session).await, "GET /|X-Tenant: ${HOME}|Authorization: JWT token-1");
    let mut other = step("GET /", &[], "");
    StepFlag::SecondUser.set(&mut other.request);
    assert_eq!(sent(&session, &mut Context::default(), &other).await.unwrap(), "GET /?key=token-3.v2");

    // The second user logs in with a form, so its page is fetched first.
    let [first, _, second] = &server.requests()[..] else { panic!() };
    assert!(first.starts_with("POST /in ") && first.contains("content-type: application/json"), "{first}");
    assert!(first.ends_with(r#"{"user": "ada", "password": "first-secret"}"#), "{first}");
    assert!(second.ends_with("\r\n\r\npin=0070070&who=grace"), "{second}");
    assert_eq!(redacted(&session, "ada first-secret 0070070 token-3"), "ada *** *** ***");
}

#[tokio::test]
async fn a_login_gives_cookies_or_a_header() {
    let server = serve("302 Found\r\nSet-Cookie: sid=s-#\r\nX-Token: h-#", r#"{"token": "b-#"}"#).await;
    for (keys, expected) in [
        (r#""expectCookies": true"#, "Cookie: sid=s-1"),
        (
            r#""token": {"extractFrom": "header", "extractSelector": "X-Token", "sendIn": "header", "sendName": "A"}"#,
            "A: h-2|Cookie: sid=s-2",
        ),
        (
            r#""token": {"extractFromField": "/token", "httpHeaderName": "A", "headerPrefix": "Key "}"#,
            "A: Key b-3|Cookie: sid=s-3",
        ),
    ] {
        let session = with_file(one_user(&format!(r#""endpoint": "/in", {keys}"#)), "", &server.url).unwrap();
        assert_eq!(get(&session).await, format!("GET /|{expected}"));
    }
}

#[tokio::test]
async fn a_login_goes_to_another_host_only_if_the_user_names_it() {
    let (target, other) = (serve("200 OK", "").await, serve("200 OK", r#"{"token": "t-#"}"#).await);
    let (host, own) = (&other.url["http://".len()..], &target.url["http://".len()..]);
    for (key, url) in [("externalEndpointURL", &other.url), ("endpoint", &format!("http://{own}@{host}"))] {
        let file = one_user(&format!(r#""{key}": "{url}/in""#));
        let error = with_file(&file, "hosts = ['127.0.0.1']", &target.url).err().unwrap().to_string();
        assert!(error.contains(&format!("add hosts = [\"{host}\"]")), "{error}");
    }
    assert!(other.requests().is_empty());
    let file = one_user(&format!(r#""externalEndpointURL": "{}/in""#, other.url));
    let allowed = with_file(&file, &format!("hosts = ['{host}']"), &target.url).unwrap();
    assert_eq!(get(&allowed).await, "GET /|Authorization: Bearer t-1");
    assert!(with_file(&file, "", &other.url).is_ok());
}

#[test]
fn an_invalid_file_is_explained_without_showing_a_secret() {
    let open =
        |text: &[u8], more| with_file(text, more, "http://service.invalid").err().map(|it| it.to_string());
    for (from, to, more, why) in [
        ("", "", "user = 'eve'", "unknown user `eve`\nThe file has these users: ada, grace."),
        ("auth:", "users:", "", "expected a list of users"),
        ("fixedHeaders", "fixedHeader", "", "unknown key `fixedHeader` in `auth`"),
        ("fixedHeaders", "createUsers", "", "`createUsers` is not supported"),
        ("endpoint: /in", "", "", "has no `endpoint`"),
        ("JWT {token}", "JWT", "", "must contain {token}"),
        ("usernameField: who,", "", "user = 'grace'", "`payloadUserPwd` is missing `usernameField`"),
        ("    verb", "  \tverb", "", "auth.yaml: line 1"),
    ] {
        let error = open(USERS.replace(from, to).as_bytes(), more).expect(why);
        assert!(error.contains(why), "{error}");
    }
    let mut rng = fastrand::Rng::with_seed(6);
    for _ in 0..200 {
        let mut bytes = USERS.as_bytes().to_vec();
        bytes[rng.usize(..USERS.len())] = rng.u8(..128);
        assert!(open(&bytes, "").is_none_or(|error| !error.contains("first-secret")));
    }
}
