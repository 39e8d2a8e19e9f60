//! Credentials are never stored, and a recorded login still leads to a working request.

use spanfuzz_ir::stored::Stored;

use crate::traffic::{har, read, sent, sequence, shown};

#[test]
fn no_stored_byte_contains_a_credential() {
    let multipart = "--b\r\nContent-Disposition: form-data; name=\"password\"\r\n\r\nHUSH\r\n--b--\r\n";
    for request in [
        "GET https://ada:HUSH@a.test/",
        "GET /?api_key=HUSH&access_token=HUSH",
        "GET /?key=HUSH0123456789abcdef",
        "GET /?next=%2Fa%3Ftoken%3DHUSH",
        "GET /reset-password/HUSH0123456789abcdef",
        "GET /|authorization: HUSH|X-Api-Key: HUSH|Proxy-Authorization: Digest a=\"HUSH\", b=c",
        "GET /|Cookie: theme=dark; sid=HUSH; odd=HUSH0123456789abcdef",
        "GET /|Referer: https://ada:HUSH@a.test/back?token=HUSH#access_token=HUSH",
        "GET /files/HUSH-12345|X-Auth-Token: HUSH-12345|X-Note: with HUSH-12345 inside",
        "POST / < user=ada&user%5Bpassword%5D=HUSH",
        r#"POST / < {"auth":{"client_secret":"HUSH"},"inner":"{\"refreshToken\":[\"HUSH\"]}"}"#,
        r#"POST / < {"anything":"eyJhbGciOiJub25lIn0.eyJhIjoxfQ.HUSH"}"#,
        r#"POST / < {"query":"mutation { login(password: \"HUSH\") }"}"#,
        r#"POST / < {"password": "HUSH", broken"#,
        r#"POST / < [{"name":"password","value":"HUSH"}]"#,
        r#"POST / < <a><w:Password Type="text">HUSH</w:Password></a>"#,
        &format!("POST /|Content-Type: multipart/form-data; boundary=b < {multipart}"),
    ] {
        let import = read(har(&[(request, "200")]));
        let stored = String::from_utf8_lossy(&import.sequences[0].seal()).into_owned();
        assert!(!stored.contains("HUSH"), "{request}: {stored}");
        assert!(shown(&import)[0].contains("***"), "{request}");
    }
}

#[test]
fn an_encoding_around_a_credential_is_re_encoded() {
    // {"password":"HUSH"} and {"password":"***"}
    let import = read(har(&[("GET /?state=eyJwYXNzd29yZCI6IkhVU0gifQ", "200")]));
    assert_eq!(shown(&import), ["GET /?state=eyJwYXNzd29yZCI6IioqKiJ9"]);
}

#[test]
fn ordinary_data_and_its_formatting_are_kept() {
    let request = r#"POST /authors?key=colour&page_token=abc|Cookie: theme=dark; sid=SECRET < { "token_type": "a", "pass": true, "password": "SECRET" }"#;
    assert_eq!(shown(&read(har(&[(request, "200")]))), [request.replace("SECRET", "***")]);
}

#[test]
fn a_masked_header_is_shown_and_not_sent() {
    let import = read(har(&[("GET /|Authorization: Bearer abc|Cookie: sid=abc", "200")]));
    assert_eq!(shown(&import), ["GET /|Authorization: Bearer ***|Cookie: sid=***"]);
    assert_eq!(sent(&import.sequences[0], &[]), ["GET /"]);
}

#[test]
fn login_tokens_are_taken_from_the_live_response() {
    // A recording contains only masks, so it is linked by names. A short token may look like a word.
    for [token, refresh, cookie] in
        [["HUSH-tok-1", "HUSH-ref-2", "HUSH-sid-3"], ["***"; 3], ["HUSHa", "HUSHb", "HUSHc"]]
    {
        let response = |token, refresh, cookie| {
            format!(
                r#"200|Set-Cookie: sid={cookie}; HttpOnly < {{"access_token":"{token}","refresh_token":"{refresh}"}}"#
            )
        };
        let using = |token, refresh, cookie| {
            format!(
                r#"POST /renew|Authorization: Bearer {token}|Cookie: sid={cookie} < {{"refresh_token":"{refresh}"}}"#
            )
        };
        let sequence = sequence(&[
            ("POST /login", &response(token, refresh, cookie)),
            (&using(token, refresh, cookie), "200"),
        ]);
        assert_eq!(sent(&sequence, &[&response("t", "r", "c")])[1], using("t", "r", "c"));
        assert!(!String::from_utf8_lossy(&sequence.seal()).contains("HUSH"));
    }
}
