//! Relays an MQTT connection. Every byte is forwarded, and the messages that the client publishes are recorded.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mqtt_proto::v5::PublishProperties;
use mqtt_proto::{QosPid, v3, v5};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use spanfuzz_ir::{Codec, Text, Value};
use spanfuzz_mqtt::{Version, read_fixed_header};
use spanfuzz_transport::Target;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use super::CONNECT_TIMEOUT;
use crate::capture::{Exchange, Inbox, MAX_BODY, Message};

/// The number of topic aliases that are remembered for each client.
const MAX_ALIASES: usize = 1024;

/// Returns when the broker closes the connection, which it does after the client has closed its side.
pub async fn serve(mut client: TcpStream, peer: IpAddr, target: &Target, inbox: Inbox) {
    let Ok(broker) = target.connect(&[], CONNECT_TIMEOUT).await else { return };
    let (from_client, mut to_client) = client.split();
    let (mut from_broker, mut to_broker) = tokio::io::split(broker);
    let upstream = async {
        let offer = |target, message| inbox.offer(Exchange::new(peer, "PUBLISH", target, message));
        let _ = forward(BufReader::new(from_client), &mut to_broker, offer).await;
        let _ = to_broker.shutdown().await;
        std::future::pending().await
    };
    tokio::select! {
        () = upstream => {}
        _ = tokio::io::copy(&mut from_broker, &mut to_client) => {}
    }
}

/// Forwards a client's packets, and calls `offer` with the URL and the content of each message that it publishes.
pub async fn forward(
    mut from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    offer: impl FnMut(String, Message),
) -> io::Result<()> {
    let mut session = Session { offer, version: Version::V3, login: None, aliases: HashMap::new() };
    loop {
        let (mut packet, length) = read_fixed_header(&mut from).await?;
        let mut rest = (&mut from).take(length as u64);
        if length <= MAX_BODY {
            rest.read_to_end(&mut packet).await?;
            session.on_packet(&packet);
        } else {
            (session.offer)(String::new(), Message::default());
        }
        to.write_all(&packet).await?;
        tokio::io::copy(&mut rest, to).await?;
        to.flush().await?;
    }
}

struct Session<F> {
    offer: F,
    version: Version,
    /// The credentials as an `Authorization` header, which the journal masks and uses to identify the user.
    login: Option<Text>,
    aliases: HashMap<u16, String>,
}

impl<F: FnMut(String, Message)> Session<F> {
    fn on_packet(&mut self, packet: &[u8]) {
        // Until a CONNECT of version 5 is seen, the version is 3.1.1.
        match (self.version, v3::Packet::decode(packet), v5::Packet::decode(packet)) {
            (_, Ok(Some(v3::Packet::Connect(connect))), _) => {
                self.log_in(connect.username.as_deref(), connect.password.as_deref());
            }
            (_, _, Ok(Some(v5::Packet::Connect(connect)))) => {
                self.version = Version::V5;
                self.log_in(connect.username.as_deref(), connect.password.as_deref());
            }
            (Version::V3, Ok(Some(v3::Packet::Publish(sent))), _) => {
                self.publish(&sent.topic_name, sent.qos_pid, &PublishProperties::default(), &sent.payload);
            }
            (Version::V5, _, Ok(Some(v5::Packet::Publish(sent)))) => {
                self.publish(&sent.topic_name, sent.qos_pid, &sent.properties, &sent.payload);
            }
            _ => {}
        }
    }

    fn log_in(&mut self, user: Option<&str>, password: Option<&[u8]>) {
        let pair = user.map(|user| [user.as_bytes(), password.unwrap_or_default()].join(&b':'));
        self.login = pair.map(|pair| format!("Basic {}", STANDARD.encode(pair)).into());
    }

    fn publish(&mut self, topic: &str, delivery: QosPid, properties: &PublishProperties, payload: &[u8]) {
        let Some(topic) = self.resolve(topic, properties.topic_alias) else { return };
        let path =
            Value::encoded(Codec::Path, Value::list(topic.split('/').map(Value::text)), None).to_text();
        // A QoS 0 message is replayed with QoS 1, so that the broker reports what happened to it.
        let query = if matches!(delivery, QosPid::Level2(_)) { "?qos=2" } else { "" };
        let correlation =
            properties.correlation_data.as_ref().map(|data| percent_encode(data, NON_ALPHANUMERIC));
        let known = [
            ("Authorization", self.login.clone()),
            ("Content-Type", properties.content_type.as_deref().map(Text::from)),
            ("Response-Topic", properties.response_topic.as_deref().map(Text::from)),
            ("Correlation-Data", correlation.map(|data| data.to_string().into())),
        ];
        let known = known.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
        let own = properties.user_properties.iter().map(|own| ((*own.name).into(), (*own.value).into()));
        let message = Message { headers: known.chain(own).collect(), body: Some(payload.into()) };
        (self.offer)(format!("mqtt://broker{path}{query}"), message);
    }

    /// An alias that comes with a topic is being defined. One that comes with an empty topic is being used.
    fn resolve(&mut self, topic: &str, alias: Option<u16>) -> Option<String> {
        let Some(alias) = alias else { return Some(topic.into()) };
        if topic.is_empty() {
            return self.aliases.get(&alias).cloned();
        }
        if usize::from(alias) <= MAX_ALIASES {
            self.aliases.insert(alias, topic.into());
        }
        Some(topic.into())
    }
}
