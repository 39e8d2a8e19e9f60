//! Grafted into rumqttc: a message that a span publishes over MQTT 5 carries the span's tag.

use crate::v5::mqttbytes::v5::PublishProperties;

unsafe extern "Rust" {
    fn spanfuzz_publish(topic: &[u8], user_properties: &mut Vec<(String, String)>);
}

pub(crate) fn tag(topic: &[u8], properties: Option<PublishProperties>) -> Option<PublishProperties> {
    let were_given = properties.is_some();
    let mut properties = properties.unwrap_or_default();
    // SAFETY: the agent declares its entry point as above.
    unsafe { spanfuzz_publish(topic, &mut properties.user_properties) };
    (were_given || !properties.user_properties.is_empty()).then_some(properties)
}
