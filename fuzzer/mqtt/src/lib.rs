//! Publishes to an MQTT broker, and records its messages.
