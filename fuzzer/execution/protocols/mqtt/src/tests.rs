//! Broker behaviour that a real broker cannot be made to show. The end-to-end tests use Mosquitto.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use mqtt_proto::v5;
use spanfuzz_ir::Value;
use spanfuzz_ir::http::Request;
use spanfuzz_observation::Failure;
use spanfuzz_transport::{ProtocolClient, Tag, Target, Tls, TraceFlags, UntaggedMessage};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use crate::message::Message;
use crate::packet::{self, Acknowledgement, Reason, Version};
use crate::{Client, Mqtt};

const TAG: Tag = Tag { prefix: 1, serial: 2, flags: TraceFlags { comparisons: false, payloads: false } };

fn request(target: &str, headers: &[(&str, &str)]) -> Request {
    let headers = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    Request {
        method: "PUBLISH".into(),
        target: target.into(),
        headers,
        body: Some(b"7".into()),
        ..Request::default()
    }
}

async fn client_and_broker() -> (Client, TcpListener) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let target = Target::parse(
        &format!("mqtt://{}", listener.local_addr().unwrap()),
        &Tls::default(),
        &[Arc::new(Mqtt)],
    );
    (Client::new(target.unwrap(), Duration::from_secs(60)), listener)
}

/// Reads the next packet, sends `reply`, and returns the packet.
async fn respond(stream: &mut TcpStream, reply: &[u8]) -> Vec<u8> {
    let packet = packet::read(stream, 1024).await.unwrap();
    stream.write_all(reply).await.unwrap();
    packet
}

#[test]
fn headers_become_properties_but_credentials_do_not() {
    let headers =
        [("Content-Type", "text/plain"), ("deviceId", "4"), ("Authorization", "a"), ("Cookie", "b")];
    let message = Message::from_request(&request("//a%20b/7?retain=1", &headers), &[("baggage", "t".into())]);
    let packet = v5::Packet::decode(&message.unwrap().into_packet(Version::V5).unwrap());
    let Ok(Some(v5::Packet::Publish(publish))) = packet else { panic!("{packet:?}") };
    assert_eq!((&*publish.topic_name, publish.retain), ("/a b/7", false));
    assert_eq!(publish.properties.content_type.as_deref(), Some("text/plain"));
    let names: Vec<&str> =
        publish.properties.user_properties.iter().map(|property| &*property.name).collect();
    assert_eq!(names, ["deviceId", "baggage"]);
}

#[test]
fn forbidden_and_reserved_topics_are_rejected() {
    let long = "/a".repeat(40_000);
    for target in ["/", "/a/+", "/a/%23", "/a%00", "/%ff", "/$SYS/a", "/%24CONTROL/a", &long] {
        assert!(Message::from_request(&request(target, &[]), &[]).is_err(), "{target:.20}");
    }
}

#[tokio::test]
async fn any_bytes_from_a_broker_are_parsed_or_rejected() {
    let samples: [&[u8]; 3] = [
        b"\x20\x0b\0\0\x08\x22\0\x0a\x24\x01\x21\0\x14",
        b"\x40\x08\0\x01\x87\x04\x1f\0\x01a",
        b"\xe0\x02\x81\0",
    ];
    let mut rng = Rng::with_seed(1);
    for sample in samples.iter().cycle().take(20_000) {
        let mut bytes = sample.to_vec();
        for _ in 0..rng.usize(1..4) {
            bytes[rng.usize(..sample.len())] = rng.u8(..);
        }
        if let Ok(Acknowledgement::Final(reason)) = packet::read_acknowledgement(&mut &bytes[..]).await {
            assert!(reason.response().status < 500);
        }
        if let Ok(packet) = packet::read(&mut &bytes[..], 1024).await {
            assert!(bytes.starts_with(&packet));
            assert!(Reason::of_connack(&packet).is_none_or(|reason| reason.response().status < 500));
        }
    }
}

#[tokio::test]
async fn the_client_falls_back_to_3_1_1() {
    let (client, listener) = client_and_broker().await;
    let broker = async {
        respond(&mut listener.accept().await.unwrap().0, b"\x20\x02\0\x01").await;
        let mut stream = listener.accept().await.unwrap().0;
        assert_eq!(respond(&mut stream, b"\x20\x02\0\0").await[2..9], *b"\0\x04MQTT\x04");
        respond(&mut stream, b"\x40\x02\0\x01").await
    };
    let request = request("/a", &[]);
    let (response, published) = tokio::join!(client.send(&request, &Value::Null, TAG), broker);
    assert_eq!((response.unwrap().status, &published[..]), (200, &b"\x32\x06\0\x01a\0\x017"[..]));
    assert_eq!(client.untagged(&request), Some(UntaggedMessage { topic: b"a".into(), payload: b"7".into() }));
}

#[tokio::test]
async fn a_broker_crash_is_a_dropped_connection_and_not_a_rejection() {
    let (client, listener) = client_and_broker().await;
    let broker = async {
        let mut stream = listener.accept().await.unwrap().0;
        respond(&mut stream, b"\x20\x03\0\0\0").await;
        respond(&mut stream, b"").await;
        drop(stream);
        // Keep the port, or another test could take it. The client tries both versions on it.
        for _ in [Version::V5, Version::V3] {
            drop(listener.accept().await);
        }
    };
    let request = request("/a", &[]);
    assert_eq!(tokio::join!(client.send(&request, &Value::Null, TAG), broker).0, Err(Failure::Dropped));
}

#[tokio::test]
async fn a_reason_code_outside_the_specification_is_still_a_rejection() {
    let long = [&b"\x40\x83\x80\x40\0\x01\x87"[..], &vec![0; 1 << 20]].concat();
    for (reply, status) in [
        (&b"\x40\x03\0\x01\x95"[..], 413),
        (b"\x50\x04\0\x01\x95\0", 413),
        (b"\xe0\x01\xfe", 400),
        (&long, 403),
    ] {
        let (client, listener) = client_and_broker().await;
        let broker = async {
            let mut stream = listener.accept().await.unwrap().0;
            respond(&mut stream, b"\x20\x03\0\0\0").await;
            respond(&mut stream, reply).await;
        };
        let request = request("/a", &[]);
        assert_eq!(tokio::join!(client.send(&request, &Value::Null, TAG), broker).0.unwrap().status, status);
    }
}
