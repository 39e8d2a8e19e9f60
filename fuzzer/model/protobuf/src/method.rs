//! One gRPC method with its schema. It converts request and response bodies between frames and JSON.

use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorSet;
use prost_reflect::{DescriptorPool, MessageDescriptor, MethodDescriptor};
use spanfuzz_ir::{Codec, Text, Value};

use crate::frame;
use crate::message::{Encoder, Validity, WellKnown, decode};

/// The `method` of every gRPC step.
pub const GRPC: &str = "GRPC";

/// The part of a step that holds its method's descriptor set, so that the step can be sent with no other schema.
pub const SCHEMA: &str = "schema";

/// Decoding of a stream stops after this many bytes or messages.
const MAX_BYTES: usize = 1 << 20;
const MAX_MESSAGES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Method {
    pub(crate) descriptor: MethodDescriptor,
    schema: Text,
}

impl Method {
    /// Parses the bytes that [`Method::schema`] returns.
    pub fn open(schema: Text) -> Result<Self, String> {
        let mut set = FileDescriptorSet::decode(&*schema).map_err(|error| error.to_string())?;
        // prost-reflect panics when it tries to report an unknown syntax, or a position in the source.
        for file in &mut set.file {
            file.syntax.take_if(|syntax| syntax != "proto3");
            file.source_code_info = None;
        }
        let pool = DescriptorPool::from_file_descriptor_set(set).map_err(|error| error.to_string())?;
        let descriptor = pool.services().find_map(|service| service.methods().next());
        Ok(Self { descriptor: descriptor.ok_or("it describes no method")?, schema })
    }

    pub fn descriptor(&self) -> &MethodDescriptor {
        &self.descriptor
    }

    /// Returns a descriptor set with only this method and its types.
    pub fn schema(&self) -> &Text {
        &self.schema
    }

    /// Returns `/package.Service/Method`.
    pub fn path(&self) -> String {
        format!("/{}/{}", self.descriptor.parent_service().full_name(), self.descriptor.name())
    }

    pub fn has_stream(&self) -> bool {
        self.descriptor.is_client_streaming() || self.descriptor.is_server_streaming()
    }

    /// Converts a client's frames to JSON: a list of messages for a stream, or else the single message if there is one.
    pub fn request_json(&self, frames: &[u8]) -> Option<Text> {
        json(frames, &self.descriptor.input(), self.descriptor.is_client_streaming())
    }

    /// Converts a server's frames to JSON in the same way.
    pub fn response_json(&self, frames: &[u8]) -> Option<Text> {
        json(frames, &self.descriptor.output(), self.descriptor.is_server_streaming())
    }

    /// Encodes a body as frames. After mutation, the body may be anything, even invalid JSON.
    pub fn frames(&self, json: &[u8], gzip: bool) -> (Vec<u8>, Validity) {
        let mut encoder = Encoder::default();
        let mut out = Vec::new();
        let input = self.descriptor.input();
        let Some(body) = Codec::Json.decode(json) else {
            frame::write(&encoder.opaque(json), gzip, &mut out);
            return (out, encoder.validity);
        };
        let messages = if body == Value::Null { &[] } else { body.as_items() };
        if messages.len() != 1 && !self.descriptor.is_client_streaming() {
            encoder.degrade(if messages.is_empty() { Validity::Invalid } else { Validity::Doubtful });
        }
        let is_ordinary = WellKnown::of(&input).is_none();
        for message in messages {
            match *message {
                // An integer becomes a frame whose message is missing. A boolean becomes a frame with a wrong or
                // unknown flag.
                Value::Integer(length) if is_ordinary => frame::write_head(0, length as u32, &mut out),
                Value::Bool(known) if is_ordinary => {
                    frame::write_head(if known { 1 } else { 0x7f }, 0, &mut out)
                }
                _ => {
                    frame::write(&encoder.message(message, &input), gzip, &mut out);
                    continue;
                }
            }
            encoder.degrade(Validity::Invalid);
        }
        (out, encoder.validity)
    }
}

fn json(frames: &[u8], message: &MessageDescriptor, is_stream: bool) -> Option<Text> {
    // Small compressed frames can expand enormously.
    let mut remaining = MAX_BYTES;
    let fitting = frame::messages(frames).take(MAX_MESSAGES).map_while(|bytes| {
        remaining = remaining.checked_sub(bytes.len())?;
        Some(decode(&bytes, message))
    });
    let mut messages: Vec<Value> = fitting.collect();
    let body = if is_stream { Value::list(messages) } else { messages.pop()? };
    Some(Value::encoded(Codec::Json, body, None).to_text())
}
