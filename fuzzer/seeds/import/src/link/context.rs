//! Walks a message's tree while tracking the ancestors of each node.

use spanfuzz_ir::name::squashed;
use spanfuzz_ir::{Codec, Descend, Hop, Part, Text, Value};

/// The ancestors of a node, from the root of its request or response.
#[derive(Default)]
pub struct NodeContext<'a>(Vec<Ancestor<'a>>);

struct Ancestor<'a> {
    parent: &'a Value,
    index: usize,
    key: Option<&'a Text>,
    /// The innermost encoding around the child.
    codec: Option<&'a Codec>,
}

/// Visits every node below the root, parents first.
pub fn walk<'a>(root: &'a Value, mut visit: impl FnMut(&'a Value, &NodeContext<'a>) -> Descend) {
    NodeContext::default().walk(root, None, &mut visit);
}

impl<'a> NodeContext<'a> {
    fn walk(
        &mut self,
        parent: &'a Value,
        outer: Option<&'a Codec>,
        visit: &mut impl FnMut(&'a Value, &Self) -> Descend,
    ) {
        let codec = if let Value::Encoded(encoded) = parent { Some(&encoded.codec) } else { outer };
        for (index, (key, child)) in parent.children().enumerate() {
            self.0.push(Ancestor { parent, index, key, codec });
            if visit(child, self) == Descend::Yes {
                self.walk(child, codec, visit);
            }
            self.0.pop();
        }
    }

    pub fn path(&self) -> Vec<u32> {
        self.0.iter().map(|ancestor| ancestor.index as u32).collect()
    }

    pub fn hops(&self) -> Vec<Hop> {
        let hop = |ancestor: &Ancestor| match (ancestor.parent, ancestor.key) {
            (_, Some(key)) => Some(Hop::Field(key.clone())),
            (Value::Encoded(encoded), _) => Some(Hop::Decode(encoded.codec.clone())),
            // Count path segments from the end, because the target may use a different prefix from the recorded
            // service.
            (Value::List(items), _) if ancestor.codec == Some(&Codec::Path) => {
                Some(Hop::Index(ancestor.index as i32 - items.len() as i32))
            }
            (Value::List(_), _) => Some(Hop::Index(ancestor.index as i32)),
            _ => None,
        };
        self.0.iter().filter_map(hop).collect()
    }

    pub fn is_in(&self, part: Part) -> bool {
        self.0.first().and_then(|ancestor| ancestor.key).is_some_and(|key| key == part.name())
    }

    /// Returns the name of the header that contains the node.
    pub fn header(&self) -> Option<&'a Text> {
        if self.is_in(Part::Headers) { self.0.get(1)?.key } else { None }
    }

    pub fn is_whole_header(&self) -> bool {
        self.0.len() == 2 && self.is_in(Part::Headers)
    }

    /// If the node is the whole value of a cookie, returns the cookie's name. In `Set-Cookie`, only the first entry
    /// is a cookie, and the others are attributes.
    pub fn cookie(&self) -> Option<&'a Text> {
        let ([_, _, _, entry], Some(header)) = (&self.0[..], self.header()) else { return None };
        let is_cookie =
            header.eq_ignore_ascii_case(b"cookie") || (header == "set-cookie" && entry.index == 0);
        if is_cookie { entry.key } else { None }
    }

    /// Returns whether the node is a whole `Set-Cookie` header, or is in one of its attributes such as `Path`.
    pub fn is_set_cookie_metadata(&self) -> bool {
        self.header().is_some_and(|name| name == "set-cookie")
            && self.0.get(3).is_none_or(|entry| entry.index > 0)
    }

    pub fn codec(&self) -> Option<&'a Codec> {
        self.0.last()?.codec
    }

    /// Returns the keys of the node and its ancestors, innermost first, without the keys that codecs add.
    pub fn keys(&self) -> impl Iterator<Item = &'a Text> {
        self.0.iter().skip(1).rev().filter_map(|ancestor| {
            ancestor.key.filter(|&key| match ancestor.codec {
                Some(Codec::Url) => false,
                Some(Codec::Xml) => key != "#text",
                Some(Codec::Multipart { .. }) => key != "content",
                _ => true,
            })
        })
    }

    /// Returns the nearest key in lower case and without separators, or an empty string if there is none.
    pub fn squashed_key(&self) -> String {
        self.keys().next().map(|key| squashed(key)).unwrap_or_default()
    }

    /// For the `value` in `{"name": "password", "value": "abc"}`, returns the name, which acts as its key.
    pub fn label(&self) -> Option<Text> {
        let holder = self.0.last().filter(|last| last.key.is_some_and(|key| key == "value"))?.parent;
        holder.field("name").or(holder.field("key")).map(Value::to_text)
    }

    /// If the node is in a path segment, returns the previous segment, or null for the first segment.
    pub fn previous_segment(&self) -> Option<&'a Value> {
        let holder = self.0.iter().rev().find(|ancestor| ancestor.key.is_some() || ancestor.is_segment())?;
        let before = |index: usize| holder.parent.at(&[index as u32]);
        holder.is_segment().then(|| holder.index.checked_sub(1).and_then(before).unwrap_or(&Value::Null))
    }

    pub fn is_last_segment(&self) -> bool {
        let Some(last) = self.0.last() else { return false };
        last.is_segment() && last.parent.at(&[last.index as u32 + 1]).is_none()
    }

    /// Returns whether the node is inside a list, which suggests that it is not the main subject of the message.
    pub fn is_listed(&self) -> bool {
        self.0.iter().any(|ancestor| matches!(ancestor.parent, Value::List(_)) && !ancestor.is_segment())
    }
}

impl Ancestor<'_> {
    fn is_segment(&self) -> bool {
        self.codec == Some(&Codec::Path) && matches!(self.parent, Value::List(_))
    }
}

/// Returns the bytes of a non-empty scalar or encoded node.
pub fn atom(node: &Value) -> Option<Text> {
    let text = match node {
        Value::Integer(_) | Value::Number(_) | Value::Text(_) | Value::Bytes(_) => node.to_text(),
        Value::Encoded(encoded) => encoded.original.clone().unwrap_or_else(|| node.to_text()),
        _ => return None,
    };
    (!text.is_empty()).then_some(text)
}
