// SHIM: this whole file.
use std::collections::HashMap;
use std::io;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mqtt_proto::v5::PublishProperties;
use mqtt_proto::{QosPid, v3, v5};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use spanfuzz_ir::{Codec, Text, Value};
use spanfuzz_transport::{MAX_BODY, Target};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::packet::{self, Version};

const MAX_ALIASES: usize = 1024;

#[derive(Default)]
pub struct Message {
    pub headers: Vec<(Text, Text)>,
    pub body: Option<Vec<u8>>,
}

pub fn relay<T: Default>(_: Target) -> T {
    T::default()
}

/// Passes a client's packets on, and offers each message that it publishes, with its URL.
pub async fn forward(
    mut from: impl AsyncRead + Unpin,
    to: &mut (impl AsyncWrite + Unpin),
    offer: impl FnMut(String, Message),
) -> io::Result<()> {
    let mut publisher = Publisher { offer, version: Version::V3, login: None, aliases: HashMap::new() };
    loop {
        let (mut packet, length) = packet::read_fixed_header(&mut from).await?;
        let mut rest = (&mut from).take(length as u64);
        if length <= MAX_BODY {
            rest.read_to_end(&mut packet).await?;
            publisher.note(&packet);
        } else {
            (publisher.offer)(String::new(), Message::default());
        }
        to.write_all(&packet).await?;
        tokio::io::copy(&mut rest, to).await?;
        to.flush().await?;
    }
}

struct Publisher<F> {
    offer: F,
    version: Version,
    /// As an `Authorization` header, which the journal masks, and knows the user by.
    login: Option<Text>,
    aliases: HashMap<u16, String>,
}

impl<F: FnMut(String, Message)> Publisher<F> {
    fn note(&mut self, packet: &[u8]) {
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
        // A message of quality 0 is sent again with quality 1, which has the broker say what became of it.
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

    /// An alias with a topic defines it, and one without stands for it.
    fn resolve(&mut self, topic: &str, alias: Option<u16>) -> Option<String> {
        match alias {
            Some(alias) if topic.is_empty() => return self.aliases.get(&alias).cloned(),
            Some(alias) if usize::from(alias) <= MAX_ALIASES => {
                drop(self.aliases.insert(alias, topic.into()))
            }
            _ => {}
        }
        Some(topic.into())
    }
}
