//! Runs `replay.sh`, and compares what it sends with what the fuzzer would send.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Command;
use std::time::UNIX_EPOCH;

use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{
    Codec, Hop, MASK, Mark, ProtocolId, Reference, Sequence, Step, StepFlag, StepId, Value, time,
};
use spanfuzz_observation::{Finding, FindingStep, MatchedCode};

use crate::campaign::{Campaign, HOSTILE, Written};
use crate::server::{Server, parse};
use crate::{is_safe_to_print, output_of};

pub struct Script(pub Written);

impl Script {
    /// `status` is what the last step got when the fault was found.
    pub fn of(protocol: ProtocolId, requests: &[Value], status: u16) -> Self {
        Self::edited(protocol, requests, status, |_| {})
    }

    fn edited(protocol: ProtocolId, requests: &[Value], status: u16, edit: impl Fn(&mut Finding)) -> Self {
        let step = |(id, request): (u32, &Value)| Step {
            id: StepId(id),
            protocol,
            operation: HOSTILE.into(),
            request: request.clone(),
            recorded_status: 200,
        };
        let sequence = Sequence { steps: (0..).zip(requests).map(step).collect() };
        let sent = |step: &Step| FindingStep {
            protocol: protocol.name().into(),
            operation: HOSTILE.into(),
            wire: Request::from_tree_for_display(&step.request).wire_for(protocol),
            status,
            response: String::new(),
        };
        let steps = sequence.steps.iter().map(sent).collect();
        let mut finding = Finding { id: "a".into(), message: HOSTILE.into(), steps, ..Finding::default() };
        finding.needs_disposable = Some(false);
        if let [first, _, ..] = &mut finding.steps[..] {
            first.status = 200;
        }
        edit(&mut finding);
        Self(Campaign { findings: vec![finding], ..Campaign::default() }.write_with(&sequence))
    }

    pub fn command(&self, url: &str) -> Command {
        let mut command = Command::new("sh");
        command.arg("findings/a/replay.sh").args(url.split_whitespace()).current_dir(self.0.path(""));
        command.env("TIMEOUT", "120").env("GRPCURL_OPTIONS", "-connect-timeout 120");
        command
    }

    /// Runs the script, checks its exit code, and returns its output.
    #[track_caller]
    pub fn exits(&self, command: &mut Command, code: i32) -> String {
        let ran = command.output().unwrap();
        let (output, text) = (
            String::from_utf8([ran.stdout, ran.stderr].concat()).unwrap(),
            self.0.read("findings/a/replay.sh"),
        );
        assert_eq!(ran.status.code(), Some(code), "{output}\n{}", text.split("# ----").next().unwrap());
        assert!(
            is_safe_to_print(&output) && is_safe_to_print(&text) && !self.0.path("ran").exists(),
            "{output}"
        );
        output
    }
}

pub fn request(method: &str, segments: Vec<Value>, parts: Vec<(&str, Value)>) -> Value {
    let path = encoded(Codec::Path, Value::list(segments));
    Value::map([("method", Value::text(method)), ("path", path)].into_iter().chain(parts))
}

fn get() -> Value {
    request("GET", vec![Value::text("a")], Vec::new())
}

fn post(body: Value) -> Value {
    request("POST", vec![Value::text("a")], vec![("body", body)])
}

pub fn encoded(codec: Codec, tree: Value) -> Value {
    Value::encoded(codec, tree, None)
}

fn response(status: u16, body: &str) -> Response {
    Response { status, headers: Vec::new(), body: body.into() }
}

/// Returns a reference into the first response. `path` lists keys, indices, and codecs with a `+` in front.
pub fn reference(path: &str, recorded: Value) -> Value {
    let hop = |word: &str| match word {
        "+json" => Hop::Decode(Codec::Json),
        "+xml" => Hop::Decode(Codec::Xml),
        "+html" => Hop::Decode(Codec::Html),
        "+url" => Hop::Decode(Codec::Url),
        "+path" => Hop::Decode(Codec::Path),
        "+form" => Hop::Decode(Codec::Form),
        "+cookies" => Hop::Decode(Codec::Cookies),
        "+jwt" => Hop::Decode(Codec::Jwt),
        "+hex" => Hop::Decode(Codec::Hex { upper: false }),
        "+list" => Hop::Decode(Codec::Delimited { separator: b'|' }),
        "+pairs" => Hop::Decode(Codec::Pairs { separator: b'#', assign: b'^' }),
        "+base64" => Hop::Decode(Codec::Base64 { url_safe: true, padded: false }),
        "+protobuf" => Hop::Decode(Codec::Protobuf),
        "HOSTILE" => Hop::Field(HOSTILE.into()),
        _ => word.parse().map_or_else(|_| Hop::Field(word.into()), Hop::Index),
    };
    recorded.marked(Mark::Reference(Reference { step: StepId(0), hops: path.split(' ').map(hop).collect() }))
}

struct After<'a>(&'a Response);

impl Run for After<'_> {
    fn look_up(&self, reference: &Reference) -> Option<Value> {
        self.0.follow(&reference.hops)
    }

    fn nonce(&self) -> u64 {
        0
    }

    fn now_ms(&self) -> i64 {
        0
    }
}

/// Runs the requests after a step that gets the response `first`. Returns what the script sent, and what the fuzzer
/// would have sent.
fn script_and_fuzzer_requests(first: &Response, requests: &[Value]) -> (Vec<Request>, Vec<Request>) {
    let server = Server::start(
        [first.clone()].into_iter().chain(requests.iter().map(|_| response(500, HOSTILE))).collect(),
    );
    let script = Script::of(ProtocolId::Http, &[&[get()], requests].concat(), 500);
    script.exits(&mut script.command(&server.url), 1);
    let expected = requests.iter().map(|request| {
        let (request, mut wire) = (Request::from_tree(&bind(request, &After(first))), Vec::new());
        request.write("", b"", &mut wire);
        let head = parse(&wire);
        Request { body: request.body.or(head.body), ..head }
    });
    (server.seen().split_off(1), expected.collect())
}

#[test]
fn any_bytes_are_sent_as_the_fuzzer_sends_them() {
    let mut rng = fastrand::Rng::with_seed(7);
    let mut texts = vec![
        Value::text(HOSTILE),
        Value::text(""),
        Value::text(".."),
        Value::text("@ran"),
        Value::text("-n"),
    ];
    texts.push(Value::text((0..=255).collect::<Vec<u8>>()));
    let special = b"'\"\\%$`(){}!#-@ \n\r\0\xc3\xa9a1";
    texts.extend((0..10).map(|_| {
        Value::text((0..rng.usize(..20)).map(|_| special[rng.usize(..special.len())]).collect::<Vec<_>>())
    }));
    let requests = texts.iter().map(|text| {
        let headers = Value::map([(text.to_text(), Value::text("v")), ("X-Value".into(), text.clone())]);
        let parts = vec![("query", text.clone()), ("headers", headers), ("body", text.clone())];
        request(&format!("M{}", text.to_text()), vec![text.clone(), text.clone()], parts)
    });
    let bare = ["HEAD", "PUT", "DELETE"].map(|method| request(method, vec![Value::text("")], Vec::new()));
    let (seen, expected) =
        script_and_fuzzer_requests(&response(200, ""), &requests.chain(bare).collect::<Vec<_>>());
    assert_eq!(seen.len(), expected.len());
    for (seen, expected) in seen.iter().zip(&expected) {
        assert_eq!(seen, expected);
    }
}

#[test]
fn values_are_taken_from_a_response_through_any_encoding() {
    let body = serde_json::json!({
        "id": 9_007_199_254_740_993_u64,
        "items": [{ "sku": "a" }, { "sku": "last, 1234567890123456789" }],
        "inner": "{\"n\":-4}",
        "packed": "eyJrIjoiPz8_w6kifQ",
        "token": "eyJhbGciOiJub25lIn0.eyJzdWIiOiJhZGEifQ.c2ln",
        "hex": "c3a92d31",
        "tags": "a^1#b^2|3",
        "xml": "<?xml version='1.0'?><r><ids n='x&amp;y'/><id>7&lt;</id></r>",
        "page": "<meta name=m content=1><INPUT value='a&#43;\"&amp;' type=hidden name=\"t\"><script>xsrf = 's'</script>",
        HOSTILE: "odd key",
    });
    let headers = [
        ("Location", "https://api.test/orders/o%2F%C3%A9?next=a+b%26c#f"),
        ("Set-Cookie", "other=1; Path=/"),
        ("Set-Cookie", "sid=s=1; HttpOnly"),
    ];
    let headers = headers.map(|(name, value)| (name.into(), value.into())).into();
    let first = Response { headers, ..response(201, &body.to_string()) };
    let paths = [
        "body +json id",
        "body +json items -1 sku",
        "body +json inner +json n",
        "body +json packed +base64 +json k",
        "body +json token +jwt claims +json sub",
        "body +json hex +hex",
        "body +json tags +pairs b +list 1",
        "body +json xml +xml r id",
        "body +json xml +xml r ids @n",
        "body +json page +html m",
        "body +json page +html t",
        "body +json page +html xsrf",
        "body +json HOSTILE",
        "headers location +url path +path -1",
        "headers location +url query +form next",
        "headers set-cookie +cookies sid",
    ];
    let mut values: Vec<_> = paths.iter().map(|path| reference(path, Value::text("old"))).collect();
    values.extend(["body +json id", "body +json items 0 sku"].map(|path| reference(path, Value::Integer(1))));

    let (seen, expected) =
        script_and_fuzzer_requests(&first, &[post(encoded(Codec::Json, Value::list(values)))]);
    let [seen, expected] =
        [seen, expected].map(|sent| String::from_utf8(sent[0].body.clone().unwrap()).unwrap());
    assert_eq!(seen, expected);
    assert!(!seen.contains("old") && seen.ends_with(r#"9007199254740993,"a"]"#), "{seen}");
}

#[test]
fn a_taken_value_is_inserted_through_any_encoding() {
    let live = || reference("body +json id", Value::text("old"));
    let map = |value: Value| Value::map([("before", Value::text("é \"")), ("id", value)]);
    let base64 = |url_safe, value| encoded(Codec::Base64 { url_safe, padded: !url_safe }, value);
    let json = || encoded(Codec::Json, map(Value::list([live()])));
    let token = [("header", Value::text("{}")), ("claims", json()), ("signature", Value::text("s"))];
    let bodies = [
        json(),
        encoded(Codec::Form, map(base64(false, encoded(Codec::Json, map(json()))))),
        encoded(Codec::Form, map(map(live()))),
        encoded(Codec::Xml, Value::map([("r", Value::map([("a", live()), ("b", base64(true, json()))]))])),
        encoded(Codec::Multipart { boundary: "edge".into() }, map(live())),
        encoded(Codec::Hex { upper: true }, encoded(Codec::Percent, live())),
        encoded(Codec::Jwt, Value::map(token)),
        encoded(Codec::Gzip, json()),
    ];
    let headers = Value::map([("Cookie", encoded(Codec::Cookies, map(live())))]);
    let parts = vec![("query", encoded(Codec::Form, map(live()))), ("headers", headers)];
    let requests =
        [vec![request("GET", vec![Value::text("a"), live()], parts)], bodies.map(post).into()].concat();

    let id = "a/b?é&<c>=$(touch ran)`touch ran`'%s+~";
    let (mut seen, mut expected) =
        script_and_fuzzer_requests(&response(200, &serde_json::json!({ "id": id }).to_string()), &requests);
    // These two may spell the same content differently.
    let [unzipped, zipped] = [&mut seen, &mut expected]
        .map(|sent| Codec::Gzip.decode(&sent.pop().unwrap().body.unwrap()).unwrap());
    assert_eq!(unzipped, zipped);
    let [ours, theirs] =
        [&mut seen, &mut expected].map(|sent| Codec::Xml.decode(&sent.remove(4).body.unwrap()).unwrap());
    assert_eq!(ours, theirs);
    for (seen, expected) in seen.iter().zip(&expected) {
        assert_eq!(seen.wire(), expected.wire());
    }
}

#[test]
fn fresh_values_are_new_and_times_move() {
    let fresh =
        ["ada.l@example.test", "3f2504e0-4f89-41d3-9a0c-0305e82c3301", "ada.l@example.test"].map(Value::text);
    let fresh = fresh.into_iter().chain([Value::Integer(7)]).map(|value| value.marked(Mark::Fresh));
    let formats = [
        "2001-01-01T00:00:00.000+02:00",
        "2001-01-01 00:00",
        "Sun, 06-Nov-1994 08:49:37 GMT",
        "1600000000000",
        "2001-01-01",
    ];
    let offset_ms = 3 * 86_400_000;
    let times = formats.map(|format| Value::scalar(format.as_bytes()).marked(Mark::Time { offset_ms }));
    let script =
        Script::of(ProtocolId::Http, &[post(encoded(Codec::Json, Value::list(fresh.chain(times))))], 500);

    let now = || UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let (server, before) = (Server::start(vec![response(200, ""); 2]), now());
    for _ in 0..2 {
        script.exits(&mut script.command(&server.url), 0);
    }
    let (seen, after) = (server.seen(), now());
    let [first, second] = [0, 1].map(|run| {
        let sent = Codec::Json.decode(seen[run].body.as_ref().unwrap()).unwrap();
        sent.children().map(|(_, value)| value.clone()).collect::<Vec<_>>()
    });
    let [mail, uuid] = [0, 1].map(|at| first[at].to_text().to_string());
    assert!(first[0] == first[2] && mail.ends_with("@example.test") && matches!(first[3], Value::Integer(_)));
    assert!(
        uuid.starts_with("3f2504e0-4f89-41d3-") && u64::from_str_radix(&uuid[24..], 16).is_ok(),
        "{uuid}"
    );
    assert_ne!(first[..4], second[..4]);
    for (format, sent) in formats.iter().zip(&first[4..]) {
        let moved = |now| time::moved(&Value::scalar(format.as_bytes()), now, offset_ms).unwrap();
        assert!((before / 1000..=after / 1000).any(|second| moved(second * 1000) == *sent), "{sent:?}");
    }
}

#[test]
fn credentials_come_from_the_caller_or_from_an_earlier_response() {
    let masked = || Value::text(MASK).marked(Mark::Secret);
    let headers =
        |value| ("headers", Value::map([("Authorization", value), ("X-Tenant", Value::text("recorded"))]));
    let body = ("body", encoded(Codec::Json, Value::map([("pass-word", masked())])));
    let bearer = |path| {
        encoded(Codec::Tokens, Value::list([Value::text("Bearer"), reference(path, Value::text(MASK))]))
    };
    let steps = [
        request("POST", vec![Value::text("login")], vec![headers(masked()), body]),
        request("GET", vec![Value::text("v1"), Value::text("me")], vec![headers(bearer("body +json token"))]),
        request("GET", vec![Value::text("me")], vec![headers(bearer("body +json absent"))]),
    ];
    let (script, server) = (
        Script::of(ProtocolId::Http, &steps, 500),
        Server::start(vec![response(200, r#"{"token":"t1"}"#); 3]),
    );
    let mut command = script.command("");
    command.args(["-H", "authorization: Basic given"]).env("SPANFUZZ_URL", format!("{}/v1/", server.url));
    script.exits(command.env("SPANFUZZ_HEADERS", "X-Tenant: 4").env("SECRET_PASS_WORD", "a b"), 0);

    let seen = server.seen();
    let sent = seen.iter().map(|sent| {
        let values: Vec<_> = sent.headers.iter().map(|(_, value)| value.to_string()).collect();
        format!("{} {}", sent.target.escape_ascii(), values.join(", "))
    });
    assert_eq!(
        sent.collect::<Vec<_>>(),
        ["/v1/login 4, Basic given", "/v1/me Bearer t1, 4", "/v1/me 4, Basic given"]
    );
    assert_eq!(seen[0].body.as_deref(), Some(&br#"{"pass-word":"a b"}"#[..]));
}

#[test]
fn the_exit_code_says_whether_it_fails_passes_or_was_not_reached() {
    for (then, now, body, code, verdict) in [
        (500, 500, "index out of range [7]", 1, "it still fails: index"),
        (500, 500, "nil pointer", 1, "a different fault: 500 nil pointer"),
        (0, 0, "", 1, "it still fails: curl: (52)"),
        (500, 200, "", 0, "it no longer fails"),
        (500, 400, "", 0, "it no longer fails"),
        (500, 422, "", 0, "it no longer fails"),
        (500, 302, "", 2, "inconclusive: step 1 got 302"),
        (500, 401, "", 2, "check the credentials"),
        (500, 404, "", 2, "inconclusive: step 1 got 404"),
        (500, 429, "", 2, "when the system is healthy"),
        (500, 503, "", 2, "when the system is healthy"),
        (200, 200, "", 2, "does not show in a response"),
    ] {
        let script = Script::edited(ProtocolId::Http, &[get()], then, |finding| {
            finding.steps[0].response = "index out of range [3]".into();
        });
        let output = script.exits(&mut script.command(&Server::start(vec![response(now, body)]).url), code);
        assert!(output.contains(verdict), "{output}");
    }
    let script = Script::of(ProtocolId::Http, &[get()], 0);
    assert!(script.exits(&mut script.command(""), 2).contains("give the target's URL"));
    assert!(script.exits(&mut script.command("http://127.0.0.1:1"), 2).contains("the target is unreachable"));
    let script = Script::of(ProtocolId::Bolt, &[get()], 500);
    assert!(script.exits(&mut script.command(""), 2).contains("spanfuzz replay"));
}

#[test]
fn a_write_is_not_sent_with_the_recorded_value_of_a_reference() {
    let id = |path| reference(path, Value::text("57"));
    let field = |value| Value::map([("id", value)]);
    let live = || field(id("body +json id"));
    let delete = |part| request("DELETE", vec![Value::text("a")], vec![part]);
    let in_path = |path| request("DELETE", vec![id(path)], Vec::new());
    let created = || response(201, r#"{"id":1}"#);
    for (write, first) in [
        (in_path("body +json id"), response(403, "{}")),
        (in_path("body +json id"), response(409, r#"{"id":57}"#)),
        (in_path("body +json id"), response(200, r#"{"id":57}"#)),
        (in_path("body +json absent"), created()),
        (in_path("body +protobuf 1"), created()),
        (delete(("query", encoded(Codec::Form, live()))), response(201, "{}")),
        (delete(("headers", live())), response(201, "{}")),
        (delete(("body", encoded(Codec::Json, live()))), response(201, "{}")),
        (delete(("body", encoded(Codec::Protobuf, Value::map([("1", id("body +json id"))])))), created()),
    ] {
        let steps = [post(Value::text("new")), write];
        let script = Script::edited(ProtocolId::Http, &steps, 500, |finding| finding.steps[0].status = 201);
        let server = Server::start(vec![first, response(500, "")]);
        assert!(script.exits(&mut script.command(&server.url), 2).contains("inconclusive"));
        assert_eq!(server.seen().len(), 1);
    }
}

#[test]
fn a_write_to_other_data_needs_an_opt_in() {
    let delete = |id| request("DELETE", vec![Value::text("a"), id], Vec::new());
    let listed = reference("body +json 0 id", Value::text("57"));
    for (steps, needs_disposable) in [
        (vec![delete(Value::text("57"))], Some(true)),
        (vec![delete(Value::text("57"))], None),
        (vec![get(), delete(listed)], Some(false)),
    ] {
        let script =
            Script::edited(ProtocolId::Http, &steps, 500, |it| it.needs_disposable = needs_disposable);
        let server = Server::start(vec![response(200, r#"[{"id":3}]"#); steps.len()]);
        assert!(script.exits(&mut script.command(&server.url), 2).contains("give --disposable"));
        assert_eq!(server.seen().len(), 0);
        script.exits(script.command(&server.url).arg("--disposable"), 0);
    }
}

#[test]
fn an_error_code_and_a_slow_response_are_detected() {
    const ERROR_BODY: &str = r#"{"errors":[{"code":17}]}"#;
    let matched = || Some(MatchedCode { path: "$.errors[*].code".into(), value: "17".into() });
    for (kind, error_code, time_limit_ms, now, code) in [
        ("error-code", matched(), None, ERROR_BODY, 1),
        ("error-code", matched(), None, r#"{"code":0,"count":17}"#, 0),
        ("slow", None, Some(0), "", 1),
        ("slow", None, Some(900_000), "", 0),
    ] {
        let script = Script::edited(ProtocolId::Http, &[get()], 200, |finding| {
            finding.kind = kind.into();
            finding.error_code = error_code.clone();
            finding.time_limit_ms = time_limit_ms;
            finding.steps[0].response = ERROR_BODY.into();
        });
        let output = script.exits(&mut script.command(&Server::start(vec![response(200, now)]).url), code);
        assert!(output.contains(["it no longer fails", "it still fails"][code as usize]), "{output}");
    }
}

#[test]
fn a_malformed_head_is_not_escaped() {
    let headers = Value::map([("a(b", Value::text("c\x01"))]);
    let parts = [
        ("method", Value::text("G T")),
        ("path", Value::text("/a b")),
        ("headers", headers),
        (StepFlag::Malformed.key(), Value::Null),
    ];
    let script = Script::of(ProtocolId::Http, &[Value::map(parts)], 0);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let head = std::thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
        lines.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("Host")).collect::<Vec<_>>()
    });
    script.exits(&mut script.command(&url), 1);
    assert_eq!(head.join().unwrap(), ["G T /a b HTTP/1.1", "a(b: c\x01", "User-Agent: spanfuzz"]);
}

#[test]
fn the_archive_holds_any_body_and_only_http() {
    let entries = |protocol, requests: &[Value]| {
        let archive = Script::of(protocol, requests, 500).0.read("findings/a/requests.har");
        serde_json::from_str::<serde_json::Value>(&archive).unwrap()["log"]["entries"].take()
    };
    let requests = [post(Value::text(HOSTILE)), post(Value::Bytes(b"\xff\0"[..].into()))];
    let [text, binary] = [0, 1].map(|at| entries(ProtocolId::Http, &requests)[at]["request"].take());
    assert_eq!([&text["url"], &text["postData"]["text"]], ["http://target.invalid/a", HOSTILE]);
    assert_eq!([&binary["postData"]["text"], &binary["postData"]["_encoding"]], ["/wA=", "base64"]);
    assert_eq!(entries(ProtocolId::Mqtt, &requests), serde_json::json!([]));
}

#[test]
fn a_script_passes_shellcheck() {
    let script =
        Script::of(ProtocolId::Http, &[get(), post(reference("body +json id", Value::text(HOSTILE)))], 500);
    output_of(
        Command::new("shellcheck").args(["--severity", "warning"]).arg(script.0.path("findings/a/replay.sh")),
    );
}
