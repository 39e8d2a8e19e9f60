//! Credentials that need no login.

use spanfuzz_ir::{Mark, Reference, StepFlag};

use super::*;

#[tokio::test]
async fn with_nothing_configured_nothing_changes() {
    let session = offline("");
    session.log_in().await.unwrap();
    let wire = sent(&session, &mut Context::default(), &step("POST /a?b=%7e", &[("X-A", "1")], "{ }")).await;
    assert_eq!(wire.unwrap(), "POST /a?b=%7e|X-A: 1|{ }");
    assert_eq!(session.secrets().values().mask(b"anything at all"), None);
}

#[tokio::test]
async fn fixed_credentials_are_sent_and_then_masked() {
    let text = r#"
        headers = ["X-Tenant: acme-corp", "Accept: application/json", "Cookie: lb=node-17"]
        [auth]
        headers = { X-API-Key = "${CARGO_PKG_NAME}" }
        cookies = { sid = "cookie-secret" }
        query = { key = "query secret" }
        fields = { password = "field-secret" }
        basic = { user = "ada", password = "hunter22" }
    "#;
    let session = offline(text);
    let headers = [("x-tenant", "old"), ("Cookie", "theme=dark; sid=***")];
    let login = step("POST /a?key=***&q=%7e", &headers, r#"{"user":{"password":"***"},"pin":"***"}"#);
    let wire = sent(&session, &mut Context::default(), &login).await.unwrap();
    assert_eq!(
        wire,
        "POST /a?q=%7e&key=query%20secret|X-API-Key: spanfuzz-session|Authorization: Basic YWRhOmh1bnRlcjIy|\
         X-Tenant: acme-corp|Accept: application/json|Cookie: theme=dark; sid=cookie-secret; lb=node-17|\
         {\"user\":{\"password\":\"field-secret\"},\"pin\":\"***\"}"
    );
    assert_eq!(
        redacted(&session, &wire),
        "POST /a?q=%7e&key=***|X-API-Key: ***|Authorization: Basic ***|X-Tenant: ***|Accept: application/json|\
         Cookie: theme=dark; sid=***; lb=***|{\"user\":{\"password\":\"***\"},\"pin\":\"***\"}"
    );
    let debug = format!("{:?}", config(text));
    assert!(!["secret", "hunter22", "acme"].iter().any(|secret| debug.contains(secret)), "{debug}");
}

#[tokio::test]
async fn a_credential_from_the_sequence_wins_unless_it_is_still_the_mask() {
    let session = offline("[auth]\nheaders.Authorization = 'Bearer shared'\ncookies.sid = 'shared'");
    for (value, is_reference, expected) in
        [("own", true, "own"), ("***", true, "shared"), ("own", false, "shared")]
    {
        let (bearer, cookie) = (format!("Bearer {value}"), format!("sid={value}"));
        let mut step = step("GET /", &[("Authorization", &bearer), ("Cookie", &cookie)], "");
        if is_reference {
            for path in [[3, 0, 0, 1], [3, 1, 0, 0]] {
                step.request.mark(&path, Mark::Reference(Reference { step: StepId(0), hops: Vec::new() }));
            }
        }
        let wire = sent(&session, &mut Context::default(), &step).await.unwrap();
        assert_eq!(wire, format!("GET /|Authorization: Bearer {expected}|Cookie: sid={expected}"));
    }
}

#[test]
fn a_bad_setting_is_named_and_its_value_is_not_shown() {
    for (text, expected) in [
        (
            "auth.headers.A = '${SPANFUZZ_NOT_SET}'",
            "auth.headers.A needs the environment variable SPANFUZZ_NOT_SET",
        ),
        ("auth.headers.A = 'hunter22${'", "auth.headers.A: `${` must be followed by a name"),
        ("auth.headers.A = '${ctx.a}'", "only in a rule"),
        ("auth.headers.A = \"hunter22\\nB: c\"", "line break"),
        ("auth.headers.Host = 'hunter22'", "writes this header itself"),
        ("headers = ['Bearer hunter22']", "--header: invalid header: expected a colon"),
        ("auth.login.url = 'login'", "auth.login.url: invalid URL"),
        ("auth.login = { url = '/', lifetime = 'soon' }", "auth.login.lifetime"),
        ("auth.login = { url = '/', body = 'hunter22', form = {} }", "more than one of"),
        ("auth.login.url = '/'\nauth.oauth2 = { url = '/', client_id = '', client_secret = '' }", "both"),
    ] {
        let error = config_error(text);
        assert!(error.contains(expected) && !error.contains("hunter22"), "{error}");
    }
    assert!(toml::from_str::<File>("auth.login = { url = '/', tokn = 'a' }").is_err());
}

#[tokio::test]
async fn a_second_user_step_has_only_that_users_credentials() {
    let first = "headers = ['X-Key: line-of-ada']\n[auth]\ncookies = { sid = 'cookie-of-ada' }\n";
    let session = offline(&format!("{first}[auth.second]\nheaders = {{ Authorization = 'key-of-bob' }}"));
    let mut step = step("GET /notes", &[], "");
    StepFlag::SecondUser.set(&mut step.request);

    let wire = sent(&session, &mut Context::default(), &step).await.unwrap();
    assert_eq!(wire, "GET /notes|Authorization: key-of-bob");
    assert_eq!(redacted(&session, &wire), "GET /notes|Authorization: ***");
    assert!(matches!(sent(&offline(first), &mut Context::default(), &step).await, Err(Error::NoSecondUser)));
    assert!(
        config_error("[auth.second]\nquery = { key = '${UNSET_KEY}' }").starts_with("auth.second.query.key")
    );
    assert!(config_error("[auth.second]").contains("no first user"));
    assert!(config_error("[auth.second.second]").contains("two users at most"));
}
