//! What no real broker will do on demand. The end-to-end tests use Mosquitto.

use std::time::Duration;

use fastrand::Rng;
use mqtt_proto::v5;
use spanfuzz_ir::Value;
use spanfuzz_ir::http::Request;
use spanfuzz_observation::Failure;
use spanfuzz_transport::{Target, Tls};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};

use crate::Client;
use crate::message::Message;
use crate::packet::{self, Reason, Version};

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
    let target = Target::new(&format!("mqtt://{}", listener.local_addr().unwrap()), &Tls::default());
    (Client::new(target.unwrap(), Duration::from_secs(60)), listener)
}

/// Answers the next packet, and returns it.
async fn answer(stream: &mut TcpStream, answer: &[u8]) -> Vec<u8> {
    let packet = packet::read(stream, 1024).await.unwrap();
    stream.write_all(answer).await.unwrap();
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
fn a_topic_that_is_forbidden_or_the_brokers_own_makes_no_message() {
    let long = "/a".repeat(40_000);
    for target in ["/", "/a/+", "/a/%23", "/a%00", "/%ff", "/$SYS/a", "/%24CONTROL/a", &long] {
        assert!(Message::from_request(&request(target, &[]), &[]).is_err(), "{target:.20}");
    }
}

#[tokio::test]
async fn any_bytes_from_a_broker_are_read_or_refused() {
    let samples: [&[u8]; 3] = [
        b"\x20\x0b\0\0\x08\x22\0\x0a\x24\x01\x21\0\x14",
        b"\x40\x08\0\x01\x87\x04\x1f\0\x01a",
        b"\xe0\x02\x81\0",
    ];
    let mut rng = Rng::with_seed(1);
    for sample in samples.iter().cycle().take(20_000) {
        let mut bytes = sample.to_vec();
        (0..rng.usize(1..4)).for_each(|_| bytes[rng.usize(..sample.len())] = rng.u8(..));
        if let Ok(packet) = packet::read(&mut &bytes[..], 1024).await {
            assert!(bytes.starts_with(&packet));
            assert!(Reason::of_connack(&packet).is_none_or(|reason| reason.response().status < 500));
        }
    }
}

#[tokio::test]
async fn a_broker_that_lacks_version_5_is_spoken_to_in_3_1_1() {
    let (client, listener) = client_and_broker().await;
    let broker = async {
        answer(&mut listener.accept().await.unwrap().0, b"\x20\x02\0\x01").await;
        let mut stream = listener.accept().await.unwrap().0;
        assert_eq!(answer(&mut stream, b"\x20\x02\0\0").await[2..9], *b"\0\x04MQTT\x04");
        answer(&mut stream, b"\x40\x02\0\x01").await
    };
    let (request, tag) = (request("/a", &[]), [("baggage", "t".into())]);
    let (response, published) = tokio::join!(client.send(&request, &Value::Null, &tag), broker);
    assert_eq!((response.unwrap().status, &published[..]), (200, &b"\x32\x06\0\x01a\0\x017"[..]));
    assert_eq!(client.untagged(&request), Some((b"a".into(), b"7".into())));
}

#[tokio::test]
async fn a_broker_that_dies_of_a_message_has_not_refused_it() {
    let (client, listener) = client_and_broker().await;
    let broker = async {
        let mut stream = listener.accept().await.unwrap().0;
        answer(&mut stream, b"\x20\x03\0\0\0").await;
        answer(&mut stream, b"").await;
        drop(stream);
        // The port stays ours, since a free one may go to another test. Both versions are tried on it.
        for _ in [Version::V5, Version::V3] {
            drop(listener.accept().await);
        }
    };
    let request = request("/a", &[]);
    assert_eq!(tokio::join!(client.send(&request, &Value::Null, &[]), broker).0, Err(Failure::Dropped));
}
