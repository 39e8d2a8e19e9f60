//! Extracts the values that an HTML page expects its client to send back: hidden inputs, `<meta>` tags and CSRF
//! tokens.
//!
//! Decoding keeps only those values, so this codec is used for references into responses and is never inferred in a
//! request.

use html5gum::{DefaultEmitter, Token, Tokenizer};

use super::{Codec, MAX_BYTES};
use crate::http::Response;
use crate::name::mentions;
use crate::{Text, Value};

const MAX_FIELDS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: Text,
    pub value: Text,
    pub source: Source,
}

/// Where in the page a field was found. Forms are numbered in document order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    HiddenInput {
        form: usize,
    },
    PasswordInput {
        form: usize,
    },
    Meta,
    /// An attribute or a script variable whose name indicates a CSRF token.
    Embedded,
}

/// Whether a response is an HTML page, judging by its `Content-Type` or its first bytes.
pub fn is_page(content_type: Option<&[u8]>, body: &[u8]) -> bool {
    let start = body.trim_ascii_start();
    content_type.is_some_and(|it| mentions(it, &["html"]))
        || mentions(&start[..start.len().min(14)], &["<!doctype html", "<html"])
}

/// Whether a response is a page with a password input.
pub fn asks_for_password(response: &Response) -> bool {
    is_page(response.header("content-type").map(|it| &**it), &response.body)
        && fields(&response.body).iter().any(|it| matches!(it.source, Source::PasswordInput { .. }))
}

/// Whether this is the name of a field, a header or a cookie that holds a CSRF token.
pub fn is_csrf_name(name: &[u8]) -> bool {
    let parts = ["csrf", "xsrf", "authenticity_token", "verificationtoken", "requesttoken"];
    // A page may also say what the token's header or parameter is called.
    (name == b"_token" || mentions(name, &parts)) && !mentions(name, &["header", "param"])
}

pub fn fields(page: &[u8]) -> Vec<Field> {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut fields = Vec::new();
    let mut form = 0;
    let mut in_script = false;
    for Ok(token) in Tokenizer::new_with_emitter(&page[..page.len().min(MAX_BYTES)], emitter) {
        if fields.len() >= MAX_FIELDS {
            break;
        }
        match token {
            Token::StartTag(tag) => {
                let attribute =
                    |name: &str| tag.attributes.get(name.as_bytes()).map(|it| Text::from(&it[..]));
                let kind = attribute("type").unwrap_or_default().to_ascii_lowercase();
                let named = match (&tag.name[..], &kind[..]) {
                    (b"input", b"hidden") => Some((Source::HiddenInput { form }, "value")),
                    (b"input", b"password") => Some((Source::PasswordInput { form }, "value")),
                    (b"meta", _) => Some((Source::Meta, "content")),
                    _ => None,
                };
                if let (Some((source, value_attribute)), Some(name)) = (named, attribute("name")) {
                    let value = attribute(value_attribute).unwrap_or_default();
                    fields.push(Field { name, value, source });
                }
                for (name, value) in tag.attributes.iter().filter(|(name, _)| is_csrf_name(name)) {
                    fields.push(embedded(name, value));
                }
                form += usize::from(&tag.name[..] == b"form");
                in_script = &tag.name[..] == b"script";
            }
            Token::EndTag(_) => in_script = false,
            Token::String(text) if in_script => add_script_tokens(&text, &mut fields),
            _ => {}
        }
    }
    fields
}

fn embedded(name: &[u8], value: &[u8]) -> Field {
    Field { name: name.into(), value: value.into(), source: Source::Embedded }
}

/// Finds assignments such as `csrfToken = "abc"` and `"csrf_token": 'abc'`.
fn add_script_tokens(script: &[u8], fields: &mut Vec<Field>) {
    for at in memchr::memchr2_iter(b':', b'=', script) {
        let left = script[..at].trim_ascii_end();
        let left = left.strip_suffix(b"\"").or(left.strip_suffix(b"'")).unwrap_or(left);
        let name = left.rsplit(|byte| !byte.is_ascii_alphanumeric() && !b"_-".contains(byte)).next();
        if let Some(name) = name.filter(|name| is_csrf_name(name))
            && let [quote @ (b'"' | b'\''), rest @ ..] = script[at + 1..].trim_ascii_start()
            && let (value, Some(_)) = super::cut(rest, *quote)
            && value.len() <= 4096
            && fields.len() < MAX_FIELDS
        {
            fields.push(embedded(name, value));
        }
    }
}

pub(super) fn decode(page: &[u8]) -> Option<Value> {
    let fields =
        fields(page).into_iter().filter(|field| !matches!(field.source, Source::PasswordInput { .. }));
    let entries: Vec<_> = fields.map(|field| (field.name, Value::Text(field.value))).collect();
    if entries.is_empty() { None } else { Some(Value::map(entries)) }
}

/// Writes each entry as a hidden input.
pub(super) fn encode(tree: &Value, out: &mut Vec<u8>) {
    for (name, value) in tree.bare().children() {
        let name = Value::Text(name.cloned().unwrap_or_default());
        let attributes = [("@type", Value::text("hidden")), ("@name", name), ("@value", value.clone())];
        Codec::Xml.encode(&Value::map([("input", Value::map(attributes))]), out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_gives_the_values_that_a_client_sends_back() {
        let page = br#"<!DOCTYPE html><meta content="m" name=csrf-token><body data-xsrf='d'>
            <!-- <input type=hidden name=old value=1> --><script>if (a<b) c = {"csrfToken": 's', n: "x"}</script>
            <form><INPUT value="a&#43;b&amp;" TYPE=Hidden name='_csrf'><input name=title value=t><p>"#;
        let tree = decode(page).unwrap();
        assert_eq!(*tree.bytes(), *br#"{"csrf-token":"m","data-xsrf":"d","csrfToken":"s","_csrf":"a+b&"}"#);
        assert_eq!(decode(&Value::encoded(Codec::Html, tree.clone(), None).bytes()), Some(tree));
    }
}
