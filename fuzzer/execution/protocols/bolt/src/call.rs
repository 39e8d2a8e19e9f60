//! Converts a request to a call, and checks that a mutated call uses only the classes of its seed.

use percent_encoding::percent_decode;
use spanfuzz_ir::codec::hessian::{self, Grammar};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Codec, Text, Value};

pub struct Call<'a> {
    pub class: Text,
    pub content: &'a [u8],
    pub grammar: Grammar,
}

impl<'a> Call<'a> {
    /// Returns the call, or a substitute response if it must not be sent.
    ///
    /// The codec writes only the seed's classes. These checks enforce the same when the encoded bytes were mutated.
    pub fn new(request: &'a Request, tree: &Value) -> Result<Self, Response> {
        let class = percent_decode(request.path().get(1..).unwrap_or_default()).collect::<Vec<u8>>().into();
        let content = request.body.as_deref().unwrap_or_default();
        let codec = match tree.field("body").map(Value::bare) {
            Some(Value::Encoded(body)) => Some(&body.codec),
            _ => None,
        };
        let Some(Codec::Hessian(dialect)) = codec else {
            return Err(not_sent(400, "the body is neither Hessian 2 nor JSON"));
        };
        if !dialect.classes.contains(&class) {
            return Err(not_sent(404, "the request's class is not one of its seed's"));
        }
        match dialect.decode_strictly(content) {
            Some(object) if is_instance(&object, &class) => {
                Ok(Self { class, content, grammar: dialect.grammar })
            }
            Some(_) => Err(not_sent(400, "the body is not of the request's class")),
            None => Err(not_sent(400, "the body is malformed, or names a class that its seed did not")),
        }
    }
}

/// The server casts the object to the class without checking. A failure of that cast is not a bug in the service.
fn is_instance(object: &Value, class: &[u8]) -> bool {
    if let Some(named) = hessian::class_of(object) {
        return *named == *class;
    }
    match (class, object.bare()) {
        (b"java.lang.String", Value::Text(_))
        | (b"java.lang.Boolean", Value::Bool(_))
        | (b"java.lang.Double", Value::Number(_))
        | (b"java.util.ArrayList", Value::List(_))
        | (b"java.util.HashMap", Value::Map(_)) => true,
        // The codec represents a long as an integer with a hint.
        (b"java.lang.Integer", Value::Integer(_)) => object == object.bare(),
        (b"java.lang.Long", Value::Integer(_)) => object != object.bare(),
        (b"java.util.Date", _) => object.field("@date").is_some(),
        (b"[B", _) => object.field("@binary").is_some(),
        _ => false,
    }
}

pub fn not_sent(status: u16, why: &str) -> Response {
    Response { status, headers: Vec::new(), body: format!("not sent: {why}").into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Replaces the node at `path`, and returns the status of the substitute response, if there is one.
    fn rejection(path: &[u32], mutant: Value) -> Option<u16> {
        let body = hessian::infer_object(b"a.Order", None, br#"{"item": {"@class": "a.Item"}}"#);
        let mut tree = Value::map([("path", Value::text("/a.Order")), ("body", body)]);
        *tree.edit(path).unwrap() = mutant;
        Call::new(&Request::from_tree(&tree), &tree).err().map(|response| response.status)
    }

    #[test]
    fn a_mutant_is_sent_only_as_an_object_of_its_seeds_class() {
        assert_eq!(rejection(&[1, 0, 1], Value::Null), None);
        assert_eq!(rejection(&[0], Value::text("/a.Other")), Some(404));
        assert_eq!(rejection(&[0], Value::text("/a.Item")), Some(400));
        assert_eq!(rejection(&[1, 0], Value::Integer(1)), Some(400));
        assert_eq!(rejection(&[1, 0, 0], Value::text("a.Other")), Some(400));
        assert_eq!(rejection(&[1], Value::text(&b"O\x97a.Other\x90o\x90"[..])), Some(400));
    }
}
