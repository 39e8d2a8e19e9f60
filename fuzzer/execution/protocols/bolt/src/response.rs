//! Converts a response frame to an HTTP response. The body becomes JSON, which references, oracles and people can
//! all read.

use spanfuzz_ir::codec::MAX_BYTES;
use spanfuzz_ir::codec::hessian::{Dialect, Grammar};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Value};
use spanfuzz_transport::MAX_BODY;

use crate::frame::Frame;

/// The number of stack frames that are shown for an exception.
const MAX_FRAMES: usize = 12;

pub fn to_response(code: u16, Frame { mut header, content, .. }: Frame, grammar: Grammar) -> Response {
    let codec = Codec::Hessian(Dialect { grammar, classes: Default::default() }.into());
    let tree = if content.len() <= MAX_BYTES { codec.decode(&content) } else { None };
    let (status, mut body) = match (code, &tree) {
        (0, Some(tree)) => match sofarpc_exception(tree) {
            Some(exception) => (500, format_exception(exception).into_bytes()),
            None => {
                header.push(("content-type".into(), "application/json".into()));
                let mut json = Vec::new();
                Codec::Json.encode(tree, &mut json);
                (200, json)
            }
        },
        (0, None) => (200, content),
        _ => {
            let text =
                tree.as_ref().map_or_else(|| format!("Bolt's status is {code:#04x}"), format_exception);
            (http_status(code, &text), text.into_bytes())
        }
    };
    body.truncate(MAX_BODY);
    Response { status, headers: header, body: body.into() }
}

fn http_status(code: u16, text: &str) -> u16 {
    match code {
        // The library reports a missing processor as a server exception, although it has a code for that.
        0x02 if text.starts_with("No user processor found") => 404,
        // Hessian throws unchecked exceptions for some values of the wrong type, and those get the same code.
        0x02 if text.contains("AdditionalErrorMsg: Deserialize RpcRequestCommand failed") => 400,
        // The thread pool is busy.
        0x04 => 503,
        // No processor is registered.
        0x06 => 404,
        0x07 => 504,
        // The request could not be decoded or deserialised.
        0x09 | 0x12 => 400,
        _ => 500,
    }
}

/// When a method throws, SOFARPC reports success and returns the exception in place of the result.
fn sofarpc_exception(tree: &Value) -> Option<&Value> {
    tree.field("appResponse").filter(|result| result.field("stackTrace").is_some())
}

/// Formats an exception as Java prints it. The library's wrapper exception is left out.
fn format_exception(exception: &Value) -> String {
    let text =
        |object: &Value, field| object.field(field).map(Value::to_text).unwrap_or_default().to_string();
    let [class, message] = ["@class", "detailMessage"].map(|field| text(exception, field));
    let mut lines = vec![match class.as_str() {
        "" => exception.to_text().to_string(),
        _ if class.ends_with(".RpcServerException") => message.replacen("[Server]OriginErrorMsg: ", "", 1),
        _ => format!("{class}: {message}"),
    }];
    let stack = exception.field("stackTrace").and_then(|stack| stack.field("@items"));
    for (_, frame) in stack.into_iter().flat_map(Value::children).take(MAX_FRAMES) {
        let [class, method, file, line] =
            ["declaringClass", "methodName", "fileName", "lineNumber"].map(|field| text(frame, field));
        lines.push(format!("\tat {class}.{method}({file}:{line})"));
    }
    lines.join("\n")
}
