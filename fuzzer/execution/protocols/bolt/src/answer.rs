//! A response frame as HTTP would put it. The body is JSON, which references, oracles and people can all read.

use spanfuzz_ir::codec::MAX_BYTES;
use spanfuzz_ir::codec::hessian::{Dialect, Grammar};
use spanfuzz_ir::http::Response;
use spanfuzz_ir::{Codec, Value};
use spanfuzz_transport::MAX_BODY;

use crate::frame::Frame;

/// So many frames of an exception's stack are shown.
const MAX_FRAMES: usize = 12;

pub fn response(code: u16, Frame { mut header, content, .. }: Frame, grammar: Grammar) -> Response {
    let codec = Codec::Hessian(Dialect { grammar, classes: Default::default() }.into());
    let tree = (content.len() <= MAX_BYTES).then(|| codec.decode(&content)).flatten();
    let (status, mut body) = match (code, &tree) {
        (0, Some(tree)) => match thrown_in_sofarpc(tree) {
            Some(exception) => (500, described(exception).into_bytes()),
            None => {
                header.push(("content-type".into(), "application/json".into()));
                let mut json = Vec::new();
                Codec::Json.encode(tree, &mut json);
                (200, json)
            }
        },
        (0, None) => (200, content),
        _ => {
            let text = tree.as_ref().map_or_else(|| format!("Bolt's status is {code:#04x}"), described);
            (status(code, &text), text.into_bytes())
        }
    };
    body.truncate(MAX_BODY);
    Response { status, headers: header, body: body.into() }
}

fn status(code: u16, text: &str) -> u16 {
    match code {
        // The library says so under the code of a server's exception, not under the one that it has for this.
        0x02 if text.starts_with("No user processor found") => 404,
        // Hessian throws unchecked exceptions at some values of the wrong type, which get that code too.
        0x02 if text.contains("AdditionalErrorMsg: Deserialize RpcRequestCommand failed") => 400,
        0x04 => 503,
        0x06 => 404,
        0x07 => 504,
        0x09 | 0x12 => 400,
        _ => 500,
    }
}

/// SOFARPC answers with success, and puts what the method threw in place of its result.
fn thrown_in_sofarpc(tree: &Value) -> Option<&Value> {
    tree.field("appResponse").filter(|result| result.field("stackTrace").is_some())
}

/// An exception as Java prints it. Of one that only carries another, the library's own name is left out.
fn described(exception: &Value) -> String {
    let text =
        |object: &Value, field| object.field(field).map(Value::to_text).unwrap_or_default().to_string();
    let (class, message) = (text(exception, "@class"), text(exception, "detailMessage"));
    let mut lines = vec![match class.as_str() {
        "" => exception.to_text().to_string(),
        _ if class.ends_with(".RpcServerException") => message.replacen("[Server]OriginErrorMsg: ", "", 1),
        _ => format!("{class}: {message}"),
    }];
    let stack = exception.field("stackTrace").and_then(|stack| stack.field("@items"));
    lines.extend(stack.into_iter().flat_map(Value::children).take(MAX_FRAMES).map(|(_, frame)| {
        let [class, method, file, line] =
            ["declaringClass", "methodName", "fileName", "lineNumber"].map(|field| text(frame, field));
        format!("\tat {class}.{method}({file}:{line})")
    }));
    lines.join("\n")
}
