//! What a service or a client sends on the wire, in each protocol.

use std::sync::LazyLock;

use futures_util::FutureExt;
use spanfuzz_http::Reader;
use spanfuzz_ir::codec::hessian::{self, Grammar};
use spanfuzz_mqtt::Reason;
use spanfuzz_proto::{Method, Schema, Status};
use spanfuzz_transport::MAX_BODY;

const LIBRARY: &str = include_str!("../../../../targets/specimen/grpc/library.proto");

/// This method's message has a field of every type.
pub static METHOD: LazyLock<Method> = LazyLock::new(|| {
    let mut schema = Schema::default();
    assert!(schema.add_source(LIBRARY, false).is_ok());
    schema
        .methods()
        .usable
        .into_iter()
        .find(|method| method.path().ends_with("/Echo"))
        .expect("the library has an Echo method")
});

const MESSAGE: &[u8] = br#"{"truth":true,"zigzag":-3,"large":18446744073709551615,"fixed":-2,"ratio":1e300,
    "data":"AP8=","numbers":[1,-1],"books":[{"binding":"SCROLL"}],"by_number":{"-4":{"url":"u"}},
    "any":{"@type":"a/specimen.v1.Book","title":"t"},"duration":"1.500s","mask":"a.b,c","78:fixed32":4,
    "free":{"n":null,"l":[1.5,true,{"s":"t"}]},"time":"2030-01-15T10:00:00.250Z","wrapped":0}"#;

const HTTP: [&[u8]; 3] = [
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 2\r\nConnection: close\r\n\r\nhi",
    b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;x\r\nhe\r\n3\r\nllo\r\n0\r\nA: b\r\n\r\n",
    b"HTTP/1.0 500 \r\nSpanfuzz-Span: a1a2a3a4a5a6a7a8\r\n\r\nhello",
];

/// A CONNECT and a PUBLISH of each version, and a CONNACK.
const MQTT: [&[u8]; 3] = [
    b"\x10\x13\0\x04MQTT\x04\xc2\0\x3c\0\x01c\0\x01u\0\x01p\x32\x09\0\x03a/b\0\x01hi",
    b"\x10\x0e\0\x04MQTT\x05\x02\0\x3c\0\0\x01c\x34\x18\0\x03a/b\0\x01\x0e\x23\0\x01\x26\0\x01k\0\x01v\x09\0\x01dhi",
    b"\x20\x03\0\x86\0",
];

/// Returns the seeds for HTTP, gRPC, MQTT and Bolt, in that order.
pub fn seeds() -> [Vec<Vec<u8>>; 4] {
    let grpc = vec![MESSAGE.into(), METHOD.frames(MESSAGE, false).0, METHOD.frames(MESSAGE, true).0];
    let thrown = br#"{"appResponse": {"@class": "a.E", "detailMessage": "no", "stackTrace": {"@type": "[a.F",
        "@items": [{"@class": "a.F", "methodName": "m", "lineNumber": 3}]}}}"#;
    let content = hessian::infer_object(b"a.B", None, thrown).to_text();
    let header = [(&b"key"[..], &b"value"[..])].into_iter();
    let bolt = spanfuzz_bolt::frame::request(7, 900, b"a.B", header, &content).into_iter().collect();
    [HTTP.map(Vec::from).into(), grpc, MQTT.map(Vec::from).into(), bolt]
}

/// A reader of bytes in memory never has to wait.
fn at_once<T>(reading: impl Future<Output = T>) -> T {
    reading.now_or_never().expect("the input is all there")
}

/// A response reads the same however its bytes are split.
pub fn http(bytes: &[u8]) -> bool {
    let read = |at| {
        let (early, late) = bytes.split_at(at);
        let mut reader = Reader {
            stream: &mut tokio::io::AsyncReadExt::chain(early, late),
            buffer: &mut Vec::new(),
            used: 0,
        };
        at_once(reader.response(false)).map(|(response, _)| response).ok()
    };
    let response = read(0);
    assert_eq!(read(bytes.len() / 2), response);
    let Some(response) = response else { return false };
    assert!(response.body.len() <= MAX_BODY);
    spanfuzz_agents::acknowledged(response.headers.iter().map(|(name, value)| (&**name, &**value)));
    true
}

/// The bytes are read as frames, as a JSON body, and as trailers.
pub fn grpc(bytes: &[u8]) -> bool {
    Status::read(|name| Some(if name == "grpc-status" { &bytes[..bytes.len().min(1)] } else { bytes }))
        .map(|status| status.json());
    let read = METHOD.request_json(bytes);
    let (frames, _) = METHOD.frames(read.as_deref().unwrap_or(bytes), false);
    METHOD.response_json(&frames).is_some()
}

/// The recorder forwards every packet unchanged.
pub fn mqtt(bytes: &[u8]) -> bool {
    let mut forwarded = Vec::new();
    let mut published = false;
    let _ = at_once(spanfuzz_record::forward_mqtt(bytes, &mut forwarded, |_, _| published = true));
    assert!(bytes.starts_with(&forwarded));
    Reason::of_connack(bytes).map(Reason::response).is_some() || published
}

/// No byte is lost, since the recorder forwards what the reader consumed.
pub fn bolt(bytes: &[u8]) -> bool {
    let mut rest = bytes;
    let mut reader = spanfuzz_bolt::frame::Reader::new(&mut rest);
    let frame = at_once(reader.frame());
    assert_eq!([&reader.taken[..], rest].concat(), bytes);
    let Ok(frame) = frame else { return false };
    for (code, grammar) in [(0, Grammar::Draft), (2, Grammar::Final)] {
        assert!(spanfuzz_bolt::to_response(code, frame.clone(), grammar).body.len() <= MAX_BODY);
    }
    true
}
