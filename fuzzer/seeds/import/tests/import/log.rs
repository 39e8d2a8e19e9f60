//! Access logs of different servers.

use crate::traffic::{read, shown};

#[test]
fn every_server_gives_the_same_request_and_status() {
    for line in [
        r#"192.0.2.1 - ada [06/May/2024:07:08:01 +0000] "PUT /a?b=1 HTTP/1.1" 201 5"#,
        r#"web-1  | shop.test:80 2001:db8::1 - - [06/May/2024:07:08:01 +0000] "PUT /a?b=1 HTTP/2.0" 201 - "-" "-" "-""#,
        r#"[2024-05-06T07:08:01.310Z] "PUT /a?b=1 HTTP/2" 201 - 154 0 226 100 "192.0.2.1""#,
        r#"h2 2024-05-06T07:08:01.1Z app/lb 192.0.2.1:28 10.0.0.1:80 0.0 0.0 0.0 201 201 34 366 "PUT https://a.test:443/a?b=1 HTTP/2.0""#,
        r#"{"log":"192.0.2.1 - - [06/May/2024:07:08:01 +0000] \"PUT /a?b=1 HTTP/1.1\" 201 5\n","stream":"stdout"}"#,
        r#"{"request":"PUT /a?b=1 HTTP/1.1","status":"201","request_body":"-"}"#,
        r#"{"request_method":"PUT","uri":"/a","args":"b=1","status":201}"#,
        r#"{"RequestMethod":"PUT","RequestPath":"/a?b=1","DownstreamStatus":201}"#,
        r#"{"req":{"method":"PUT","url":"/a?b=1"},"res":{"statusCode":201,"headers":{"etag":"x"}}}"#,
        r#"{"http":{"request":{"method":"put"},"response":{"status_code":201}},"url":{"path":"/a","query":"b=1"}}"#,
        r#"{"http.request.method":"PUT","log.file.path":"/var/log/x","url.original":"/a?b=1","status":201}"#,
        "[\n {\n  \"httpRequest\": {\"requestMethod\": \"PUT\",\n \"requestUrl\": \"https://a.test/a?b=1\", \"status\": 201}}\n]",
    ] {
        let import = read(line);
        assert_eq!(shown(&import), ["PUT /a?b=1"], "{line}");
        assert_eq!(import.sequences[0].steps[0].recorded_status, 201, "{line}");
    }
}

#[test]
fn escapes_are_undone_and_lines_without_a_request_are_listed() {
    let log = r#"starting up
192.0.2.1 - - [06/May/2024:07:08:01 +0000] "GET /caf\xC3\xA9?q={\x22a\":1} HTTP/1.1" 200 5 "http://a.test/" "r/1 \"x\""
192.0.2.1 - - [06/May/2024:07:08:01 +0000] "OPTIONS * HTTP/1.0" 200 5
{"method":"POST","uri":"/b","request_body":"{\x22n\x22:1}"}
192.0.2.1 - - [06/May/2024:07:08:01 +0000] "GET /cut-sh"#;
    let import = read(log);
    assert_eq!(
        shown(&import),
        [
            r#"GET /caf%C3%A9?q={"a":1}|Referer: http://a.test/|User-Agent: r/1 "x""#,
            r#"POST /b|Content-Type: application/json < {"n":1}"#
        ]
    );
    let places: Vec<&str> = import.skipped.iter().map(|skipped| &*skipped.place).collect();
    assert_eq!(places, ["test, line 1", "test, line 3", "test, line 5"]);
}
