//! A message, in terms that hold for both versions, and how a step's request stands for one.

use mqtt_proto::v5::{PublishProperties, UserProperty};
use mqtt_proto::{Pid, QoS, QosPid, TopicName, v3, v5};
use percent_encoding::percent_decode;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Text, Value};

use crate::packet::Version;

/// Topics that configure the broker itself. A service's constants may hold them, so a mutant could.
const BROKER_TOPICS: [&str; 2] = ["$SYS/", "$CONTROL/"];

/// Headers that the session adds to every step. They are the user's credentials, which no subscriber may see.
const WITHHELD: [&str; 3] = ["authorization", "cookie", "proxy-authorization"];

/// The longest string or binary property, by the protocol.
const MAX_STRING: usize = u16::MAX as usize;

/// Of the payload and the properties together. The protocol allows 256 MiB.
const MAX_MESSAGE: usize = 16 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    pub topic: TopicName,
    pub qos: QoS,
    pub properties: PublishProperties,
    pub payload: Vec<u8>,
}

impl Message {
    /// The message that a request stands for, or why the protocol forbids it.
    pub fn from_request(request: &Request, tag: &[(&str, String)]) -> Result<Self, &'static str> {
        let path = request.path();
        let topic = topic(&percent_decode(path.get(1..).unwrap_or_default()).collect::<Vec<u8>>())?;
        let query = Codec::Form.decode(request.query());
        let qos = match query.as_ref().and_then(|query| query.field("qos")) {
            Some(Value::Integer(0)) => QoS::Level0,
            Some(Value::Integer(2)) => QoS::Level2,
            _ => QoS::Level1,
        };
        let payload = request.body.clone().unwrap_or_default();
        let head: usize = request.headers.iter().map(|(name, value)| name.len() + value.len() + 5).sum();
        if head + payload.len() > MAX_MESSAGE {
            return Err("the message is larger than 16 MiB");
        }
        let mut properties = properties(&request.headers)?;
        let tag =
            tag.iter().map(|(name, value)| UserProperty { name: (*name).into(), value: value[..].into() });
        properties.user_properties.extend(tag);
        Ok(Self { topic, qos, properties, payload })
    }

    /// A PUBLISH packet. It is never retained: that would outlast the campaign, and reach later subscribers.
    pub fn into_packet(self, version: Version) -> Result<Vec<u8>, &'static str> {
        // A connection carries one message at a time, so one identifier is enough.
        let delivery = match self.qos {
            QoS::Level0 => QosPid::Level0,
            QoS::Level1 => QosPid::Level1(Pid::default()),
            QoS::Level2 => QosPid::Level2(Pid::default()),
        };
        let Self { topic, properties, payload, .. } = self;
        let packet = match version {
            Version::V3 => v3::Packet::from(v3::Publish::new(delivery, topic, payload.into())).encode(),
            Version::V5 => {
                let plain = v5::Publish::new(delivery, topic, payload.into());
                v5::Packet::from(v5::Publish { properties, ..plain }).encode()
            }
        };
        packet.map(|packet| packet.as_ref().to_vec()).map_err(|_| "the message does not fit a packet")
    }
}

fn topic(bytes: &[u8]) -> Result<TopicName, &'static str> {
    match string(bytes)? {
        "" => Err("the topic is empty"),
        name if BROKER_TOPICS.iter().any(|prefix| name.starts_with(prefix)) => {
            Err("the topic is the broker's own")
        }
        name => name.try_into().map_err(|_| "the topic holds a wildcard"),
    }
}

fn string(bytes: &[u8]) -> Result<&str, &'static str> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_STRING && !text.contains('\0'));
    text.ok_or("a topic or a property is not UTF-8, holds a zero byte, or is longer than 65,535 bytes")
}

fn properties(headers: &[(Text, Text)]) -> Result<PublishProperties, &'static str> {
    let mut properties = PublishProperties::default();
    for (name, value) in headers {
        match string(name)?.to_ascii_lowercase().as_str() {
            "content-type" => properties.content_type = Some(string(value)?.into()),
            "response-topic" => properties.response_topic = Some(topic(value)?),
            "correlation-data" => {
                properties.correlation_data = Some(percent_decode(value).take(MAX_STRING).collect());
            }
            lower if WITHHELD.contains(&lower) => {}
            _ => {
                let property = UserProperty { name: string(name)?.into(), value: string(value)?.into() };
                properties.user_properties.push(property);
            }
        }
    }
    Ok(properties)
}
