//! `replay.sh` with the real grpcurl, and with the real mosquitto_pub.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{Receiver, channel};

use http::{HeaderMap, Response};
use spanfuzz_ir::{Codec, ProtocolId, Value};

use crate::campaign::HOSTILE;
use crate::script::{Script, encoded, reference, request};

/// `service Echo { rpc Say(Note) returns (Note); }` and `message Note { string note_text = 1; }`, in package `t`.
fn descriptor_set() -> Value {
    let (text, number) = (|text: &str| Value::text(text), Value::Integer);
    let field = Value::map([("1", text("note_text")), ("3", number(1)), ("4", number(1)), ("5", number(9))]);
    let method = Value::map([("1", text("Say")), ("2", text(".t.Note")), ("3", text(".t.Note"))]);
    let file = Value::map([
        ("1", text("t.proto")),
        ("2", text("t")),
        ("4", Value::map([("1", text("Note")), ("2", field)])),
        ("6", Value::map([("1", text("Echo")), ("2", method)])),
        ("12", text("proto3")),
    ]);
    Value::Bytes(encoded(Codec::Protobuf, Value::map([("1", file)])).to_text())
}

/// Echoes each call with the next of these codes. Returns its URL, and each call's `x-key` and message.
fn echo(codes: [u16; 2]) -> (String, Receiver<(String, Vec<u8>)>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let (url, (keep, seen)) = (format!("grpc://{}", listener.local_addr().unwrap()), channel());
    let serve = async move {
        for code in codes {
            let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
            let (mut call, mut respond) = connection.accept().await.unwrap().unwrap();
            let closed = tokio::spawn(async move { while let Some(Ok(_)) = connection.accept().await {} });
            let frame = call.body_mut().data().await.unwrap().unwrap();
            keep.send((call.headers()["x-key"].to_str().unwrap().into(), frame[5..].into())).unwrap();
            let head = Response::builder().header("content-type", "application/grpc").body(()).unwrap();
            let mut stream = respond.send_response(head, false).unwrap();
            stream.send_data(frame, false).unwrap();
            stream
                .send_trailers(HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.into())]))
                .unwrap();
            closed.await.unwrap();
        }
    };
    std::thread::spawn(move || runtime.block_on(serve));
    (url, seen)
}

#[test]
fn calls_go_through_grpcurl_with_the_schema_that_the_step_holds() {
    let call = |text| {
        let body = encoded(Codec::Json, Value::map([("note_text", text)]));
        request(
            "GRPC",
            ["t.Echo", "Say"].map(Value::text).into(),
            vec![("body", body), ("schema", descriptor_set())],
        )
    };
    // A shell variable cannot hold a zero byte.
    let text = Value::text(HOSTILE.replace('\0', ""));
    let calls = [call(text.clone()), call(reference("body +json note_text", Value::text("old")))];
    let script = Script::of(ProtocolId::Grpc, &calls, 500);
    let sent = encoded(Codec::Protobuf, Value::map([("1", text)])).bytes().to_vec();
    for (grpc_code, outcome, code) in [(13, "-> 500", 1), (3, "-> 400", 0)] {
        let (url, seen) = echo([0, grpc_code]);
        assert!(script.exits(script.command(&url).args(["-H", "X-Key: a b"]), code).contains(outcome));
        assert_eq!(seen.try_iter().collect::<Vec<_>>(), vec![("a b".to_owned(), sent.clone()); 2]);
    }
}

/// What follows the length of an MQTT packet that is under 128 bytes.
fn packet(socket: &mut TcpStream) -> Vec<u8> {
    let mut head = [0; 2];
    socket.read_exact(&mut head).unwrap();
    let mut rest = vec![0; head[1].into()];
    socket.read_exact(&mut rest).unwrap();
    rest
}

#[test]
fn a_message_goes_through_mosquitto_pub() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("mqtt://{}?version=5", listener.local_addr().unwrap());
    let broker = std::thread::spawn(move || {
        let mut socket = listener.accept().unwrap().0;
        packet(&mut socket);
        socket.write_all(b"\x20\x03\0\0\0").unwrap();
        let published = packet(&mut socket);
        let _ = socket.read_to_end(&mut Vec::new());
        published
    });
    let parts = vec![
        ("query", Codec::Form.wrap(b"qos=0").unwrap()),
        ("headers", Value::map([("k", Value::text("v"))])),
        ("body", Value::text(&b"\0\xff$(x)"[..])),
    ];
    let script = Script::of(
        ProtocolId::Mqtt,
        &[request("PUBLISH", ["a@b", "c é"].map(Value::text).into(), parts)],
        200,
    );
    assert!(script.exits(&mut script.command(&url), 2).contains("does not show in a response"));
    assert_eq!(broker.join().unwrap(), b"\0\x08a@b/c \xc3\xa9\x07\x26\0\x01k\0\x01v\0\xff$(x)");
}
