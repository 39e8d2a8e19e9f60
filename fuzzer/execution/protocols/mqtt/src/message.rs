//! Converts a step's request to an MQTT message, independent of the protocol version.

use mqtt_proto::v5::{PublishProperties, UserProperty};
use mqtt_proto::{Pid, QoS, QosPid, TopicName, v3, v5};
use percent_encoding::percent_decode;
use spanfuzz_ir::http::Request;
use spanfuzz_ir::{Codec, Text, Value};

use crate::packet::Version;

/// Topics that configure the broker itself. They can occur among a service's constants, so a mutation could use them.
const BROKER_TOPICS: [&str; 2] = ["$SYS/", "$CONTROL/"];

/// The user's credentials, which are added to every step. No subscriber may see them.
const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "cookie", "proxy-authorization"];

/// The protocol's limit on a string or a binary property.
const MAX_STRING: usize = u16::MAX as usize;

/// The limit on the payload and the properties together. The protocol itself allows 256 MiB.
const MAX_MESSAGE: usize = 16 << 20;

#[derive(Debug, PartialEq, Eq)]
pub struct Message {
    pub topic: TopicName,
    pub qos: QoS,
    pub properties: PublishProperties,
    pub payload: Vec<u8>,
}

impl Message {
    /// Returns the message for a request, or the reason why it cannot be published.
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

    /// Encodes a PUBLISH packet. The retain flag is never set: a retained message would outlast the campaign, and
    /// reach later subscribers.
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
        packet.map(|packet| packet.as_ref().to_vec()).map_err(|_| "the message does not fit in a packet")
    }
}

fn topic(bytes: &[u8]) -> Result<TopicName, &'static str> {
    match string(bytes)? {
        "" => Err("the topic is empty"),
        name if BROKER_TOPICS.iter().any(|prefix| name.starts_with(prefix)) => {
            Err("the topic is reserved for the broker")
        }
        name => name.try_into().map_err(|_| "the topic contains a wildcard"),
    }
}

fn string(bytes: &[u8]) -> Result<&str, &'static str> {
    let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_STRING && !text.contains('\0'));
    text.ok_or("a topic or a property is not UTF-8, contains a zero byte, or is longer than 65,535 bytes")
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
            lower if CREDENTIAL_HEADERS.contains(&lower) => {}
            _ => {
                let property = UserProperty { name: string(name)?.into(), value: string(value)?.into() };
                properties.user_properties.push(property);
            }
        }
    }
    Ok(properties)
}
