//! A walk over a message's tree that knows where each node stands.

use spanfuzz_ir::{Codec, Descend, Hop, Text, Value};

/// The way from the root of a request or a response to a node.
#[derive(Default)]
pub struct Trail<'a>(Vec<Crumb<'a>>);

struct Crumb<'a> {
    parent: &'a Value,
    index: usize,
    key: Option<&'a Text>,
    /// The innermost encoding around the child.
    codec: Option<&'a Codec>,
}

/// Visits every node below the root, parents first.
pub fn walk<'a>(root: &'a Value, mut visit: impl FnMut(&'a Value, &Trail<'a>) -> Descend) {
    Trail::default().walk(root, None, &mut visit);
}

impl<'a> Trail<'a> {
    fn walk(
        &mut self,
        parent: &'a Value,
        outer: Option<&'a Codec>,
        visit: &mut impl FnMut(&'a Value, &Self) -> Descend,
    ) {
        let codec = if let Value::Encoded(encoded) = parent { Some(&encoded.codec) } else { outer };
        for (index, (key, child)) in parent.children().enumerate() {
            self.0.push(Crumb { parent, index, key, codec });
            if visit(child, self) == Descend::Yes {
                self.walk(child, codec, visit);
            }
            self.0.pop();
        }
    }

    pub fn path(&self) -> Vec<u32> {
        self.0.iter().map(|crumb| crumb.index as u32).collect()
    }

    pub fn hops(&self) -> Vec<Hop> {
        let hop = |crumb: &Crumb| match (crumb.parent, crumb.key) {
            (_, Some(key)) => Some(Hop::Field(key.clone())),
            (Value::Encoded(encoded), _) => Some(Hop::Decode(encoded.codec.clone())),
            // The target may serve under another prefix than the recorded service did.
            (Value::List(items), _) if crumb.codec == Some(&Codec::Path) => {
                Some(Hop::Index(crumb.index as i32 - items.len() as i32))
            }
            (Value::List(_), _) => Some(Hop::Index(crumb.index as i32)),
            _ => None,
        };
        self.0.iter().filter_map(hop).collect()
    }

    /// Whether the node is in this part of the message: `path`, `query`, `headers` or `body`.
    pub fn is_in(&self, part: &str) -> bool {
        self.0.first().and_then(|crumb| crumb.key).is_some_and(|key| key == part)
    }

    /// The header that the node is in.
    pub fn header(&self) -> Option<&'a Text> {
        self.0.get(1).filter(|_| self.is_in("headers"))?.key
    }

    pub fn is_whole_header(&self) -> bool {
        self.0.len() == 2 && self.is_in("headers")
    }

    /// The cookie whose whole value the node is. In `Set-Cookie`, all but the first entry are attributes.
    pub fn cookie(&self) -> Option<&'a Text> {
        let ([_, _, _, entry], Some(header)) = (&self.0[..], self.header()) else { return None };
        let is_cookie =
            header.eq_ignore_ascii_case(b"cookie") || (header == "set-cookie" && entry.index == 0);
        entry.key.filter(|_| is_cookie)
    }

    /// Whether the node is in an attribute of `Set-Cookie`, such as its `Path`, or is the whole header.
    pub fn is_beside_cookie(&self) -> bool {
        self.header().is_some_and(|name| name == "set-cookie")
            && self.0.get(3).is_none_or(|entry| entry.index > 0)
    }

    pub fn codec(&self) -> Option<&'a Codec> {
        self.0.last()?.codec
    }

    /// The names that the service gave to the node and to what holds it, innermost first.
    pub fn keys(&self) -> impl Iterator<Item = &'a Text> {
        self.0.iter().skip(1).rev().filter_map(|crumb| {
            crumb.key.filter(|&key| match crumb.codec {
                Some(Codec::Url) => false,
                Some(Codec::Xml) => key != "#text",
                Some(Codec::Multipart { .. }) => key != "content",
                _ => true,
            })
        })
    }

    /// For the `value` in `{"name": "password", "value": "abc"}`: the name, which serves as its key.
    pub fn label(&self) -> Option<Text> {
        let holder = self.0.last().filter(|last| last.key.is_some_and(|key| key == "value"))?.parent;
        holder.field("name").or(holder.field("key")).map(Value::to_text)
    }

    /// If the node is a path segment, or is within one: the segment before that.
    pub fn after_segment(&self) -> Option<&'a Value> {
        let holder = self.0.iter().rev().find(|crumb| crumb.key.is_some() || crumb.is_segment())?;
        let before = |index: usize| holder.parent.at(&[index as u32]);
        holder.is_segment().then(|| holder.index.checked_sub(1).and_then(before).unwrap_or(&Value::Null))
    }

    pub fn is_last_segment(&self) -> bool {
        self.0
            .last()
            .is_some_and(|last| last.is_segment() && last.parent.at(&[last.index as u32 + 1]).is_none())
    }

    /// Whether the node is in a list of objects, so that it is one of many rather than what the message is about.
    pub fn is_listed(&self) -> bool {
        self.0.iter().any(|crumb| matches!(crumb.parent, Value::List(_)) && !crumb.is_segment())
    }
}

impl Crumb<'_> {
    fn is_segment(&self) -> bool {
        self.codec == Some(&Codec::Path) && matches!(self.parent, Value::List(_))
    }
}

/// The bytes of a node that is one value to its parent, be it plain or encoded.
pub fn atom(node: &Value) -> Option<Text> {
    match node {
        Value::Integer(_) | Value::Number(_) | Value::Text(_) | Value::Bytes(_) => Some(node.to_text()),
        Value::Encoded(encoded) => Some(encoded.original.clone().unwrap_or_else(|| node.to_text())),
        _ => None,
    }
    .filter(|text| !text.is_empty())
}
