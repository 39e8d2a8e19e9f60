//! One method, with all that is needed to call it, and its bodies as JSON.

use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorSet;
use prost_reflect::{DescriptorPool, MessageDescriptor, MethodDescriptor};
use spanfuzz_ir::{Codec, Text, Value};
use spanfuzz_transport::MAX_BODY;

use crate::frame;
use crate::message::{Encoder, Form, Known, decode};

/// Of a stream, this many messages are decoded.
const MAX_MESSAGES: usize = 1024;

#[derive(Clone, Debug)]
pub struct Method {
    pub(crate) descriptor: MethodDescriptor,
    schema: Text,
}

impl Method {
    /// Reads what [`Method::schema`] gives.
    pub fn open(schema: Text) -> Result<Self, String> {
        let mut set = FileDescriptorSet::decode(&*schema).map_err(|error| error.to_string())?;
        // The library panics where it means to refuse an unknown syntax, or to point into a source.
        for file in &mut set.file {
            file.syntax.take_if(|syntax| syntax != "proto3");
            file.source_code_info = None;
        }
        let pool = DescriptorPool::from_file_descriptor_set(set).map_err(|error| error.to_string())?;
        let descriptor = pool.services().find_map(|service| service.methods().next());
        Ok(Self { descriptor: descriptor.ok_or("it describes no method")?, schema })
    }

    /// A descriptor set with this one method, and its types.
    pub fn schema(&self) -> &Text {
        &self.schema
    }

    /// `/package.Service/Method`.
    pub fn path(&self) -> String {
        format!("/{}/{}", self.descriptor.parent_service().full_name(), self.descriptor.name())
    }

    pub fn has_stream(&self) -> bool {
        self.descriptor.is_client_streaming() || self.descriptor.is_server_streaming()
    }

    /// The frames that a client sent, as JSON: a list of the messages of a stream, or the one message if it came.
    pub fn request_json(&self, frames: &[u8]) -> Option<Text> {
        json(frames, &self.descriptor.input(), self.descriptor.is_client_streaming())
    }

    /// The same for the frames that a server sent.
    pub fn response_json(&self, frames: &[u8]) -> Option<Text> {
        json(frames, &self.descriptor.output(), self.descriptor.is_server_streaming())
    }

    /// The frames for a body, which a mutation may have made anything.
    pub fn frames(&self, json: &[u8], gzip: bool) -> (Vec<u8>, Form) {
        let (mut encoder, mut out, input) = (Encoder::default(), Vec::new(), self.descriptor.input());
        let Some(body) = Codec::Json.decode(json) else {
            frame::write(&encoder.opaque(json), gzip, &mut out);
            return (out, encoder.form);
        };
        let messages = match &body {
            Value::List(items) => &items[..],
            Value::Null => &[],
            one => std::slice::from_ref(one),
        };
        if messages.len() != 1 && !self.descriptor.is_client_streaming() {
            encoder.note(if messages.is_empty() { Form::Broken } else { Form::Doubtful });
        }
        let is_plain = Known::of(&input).is_none();
        for message in messages {
            match *message {
                // A frame whose message never comes, and one with a flag that is wrong or unknown.
                Value::Integer(length) if is_plain => frame::write_head(0, length as u32, &mut out),
                Value::Bool(known) if is_plain => {
                    frame::write_head(if known { 1 } else { 0x7f }, 0, &mut out)
                }
                _ => {
                    frame::write(&encoder.message(message, &input), gzip, &mut out);
                    continue;
                }
            }
            encoder.note(Form::Broken);
        }
        (out, encoder.form)
    }
}

fn json(frames: &[u8], message: &MessageDescriptor, is_stream: bool) -> Option<Text> {
    // Small frames can inflate to a great deal.
    let mut room = MAX_BODY;
    let fitting = frame::messages(frames).take(MAX_MESSAGES).map_while(|bytes| {
        room = room.checked_sub(bytes.len())?;
        Some(decode(&bytes, message))
    });
    let mut messages: Vec<Value> = fitting.collect();
    let body = if is_stream { Value::list(messages) } else { messages.pop()? };
    Some(Value::encoded(Codec::Json, body, None).to_text())
}
