//! curl commands in each dialect.

use crate::traffic::{read, shown};

const FORM: &str = "Content-Type: application/x-www-form-urlencoded";

#[test]
fn every_browser_dialect_gives_the_same_request() {
    for command in [
        r#"curl 'https://a.test/x?q=a%2Cb&f\[0\]=1' -H 'Content-Type: a/b' --data-raw $'{"n":"it\'s\u0021 \\"q\\""}' --compressed"#,
        "$ curl --location --request POST 'https://a.test/x?q=a%2Cb&f[0]=1' \\ \r\n--header 'Content-Type: a/b' \\\r\n--data '{\"n\":\"it'\\''s! \\\"q\\\"\"}' | jq .",
        r#"curl.exe ^"https://a.test/x?q=a^%^2Cb^&f^\[0^\]=1^" -H ^"Content-Type: a/b^" --data-raw ^"^{^\^"n^\^":^\^"it's^! ^\^\^\^"q^\^\^\^"^\^"^}^""#,
        r#"curl "https://a.test/x?q=a"%"2Cb&f[0]=1" -H "Content-Type: a/b" --data-binary "{""n"":""it's! \\""q\\""""}""#,
        r#"curl -sSLXPOST -o out.json -m 5 -HContent-Type:a/b https://a.test/x?q=a%2Cb&f[0]=1 -d "{\"n\":\"it's! \\\"q\\\"\"}" 2>/dev/null"#,
    ] {
        let expected = r#"POST /x?q=a%2Cb&f[0]=1|Content-Type: a/b < {"n":"it's! \"q\""}"#;
        assert_eq!(shown(&read(command)), [expected], "{command}");
    }
}

#[test]
fn copy_all_gives_every_command() {
    assert_eq!(shown(&read("curl 'http://a/1' ;\ncurl 'http://a/2'; curl -I a/3 && curl a/4")).len(), 4);
    let windows = "curl ^\"http://a/1^\" ^\r\n  --data-raw ^\"a^\r\n\r\nb^\" &\r\ncurl ^\"http://a/2^\"";
    assert_eq!(shown(&read(windows)), [format!("POST /1|{FORM} < a\nb"), "GET /2".into()]);
}

#[test]
fn options_shape_the_request_as_they_do_in_curl() {
    for (command, expected) in [
        ("curl -G a/s -d n=1 --data-urlencode 'q=a b&c'", "GET /s?n=1&q=a%20b%26c"),
        (
            "curl a --json [ --json ] < $INPUT",
            "POST /|Accept: application/json|Content-Type: application/json < []",
        ),
        ("curl -G a/s --data-urlencode q@notes.txt --data-urlencode =a@b", "GET /s?q=sample&a%40b"),
        ("curl -T notes.txt a/f", "PUT /f < sample"),
        ("curl -u ada:pw -H 'X-Empty;' -H 'Accept:' a/", "GET /|X-Empty: |Authorization: Basic ***"),
    ] {
        assert_eq!(shown(&read(command)), [expected]);
    }
    let upload = &shown(&read(r#"curl a/up --form 'n="x"' -F 'f=@"/etc/hostname";type=text/plain'"#))[0];
    assert!(upload.contains("name=\"n\"\r\n\r\nx\r\n"), "{upload}");
    assert!(
        upload.contains("filename=\"hostname\"\r\nContent-Type: text/plain\r\n\r\nsample\r\n"),
        "{upload}"
    );
}

#[test]
fn a_script_gives_its_commands_with_their_variables() {
    let script = "#!/bin/sh\n# curl a/commented\nexport API=\"${HOST:-http://a}/v1\"\necho start\n\
                  OUT=$(curl -s \"$API/items/$ITEM_ID\")\ncurl $API/notes -d @- <<'END'\n{\"a\": 1}\nEND\n\
                  curl 'a/unclosed\ncurl a/last\n";
    let import = read(script);
    let note = format!("POST /v1/notes|{FORM} < {{\"a\": 1}}");
    assert_eq!(shown(&import), ["GET /v1/items/1", &note, "GET /last"]);
    assert_eq!(import.skipped[0].place, "test, line 9");
    assert!(import.warnings[0].contains("ITEM_ID"));
}
