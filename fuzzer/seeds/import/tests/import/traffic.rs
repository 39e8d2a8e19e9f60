//! Builds test traffic, and renders imported requests in a compact notation.

use serde_json::json;
use spanfuzz_import::{Import, Options, import_bytes};
use spanfuzz_ir::bind::{Run, bind};
use spanfuzz_ir::http::{Request, Response};
use spanfuzz_ir::{Reference, Sequence, Value};

pub const ALL: Options = Options { keep_all: true };

/// Parses the notation: the first line, then `|Name: value` for each header, then ` < body`.
fn parts(message: &str) -> (&str, Vec<(&str, &str)>, &str) {
    let (head, body) = message.split_once(" < ").unwrap_or((message, ""));
    let mut lines = head.split('|');
    (lines.next().unwrap(), lines.map(|line| line.split_once(": ").unwrap()).collect(), body)
}

/// Builds a HAR file whose requests were all made at 2024-05-06T07:08:09Z.
pub fn har(exchanges: &[(&str, &str)]) -> Vec<u8> {
    let pairs = |headers: Vec<(&str, &str)>| -> Vec<_> {
        headers.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
    };
    let entry = |(request, response): &(&str, &str)| {
        let ((line, headers, body), (status, response_headers, text)) = (parts(request), parts(response));
        let (method, url) = line.split_once(' ').unwrap();
        json!({
            "startedDateTime": "2024-05-06T07:08:09Z",
            "request": {"method": method, "url": url, "headers": pairs(headers), "postData": {"text": body}},
            "response": {"status": status, "headers": pairs(response_headers), "content": {"text": text}},
        })
    };
    json!({"log": {"entries": exchanges.iter().map(entry).collect::<Vec<_>>()}}).to_string().into_bytes()
}

pub fn sequence(exchanges: &[(&str, &str)]) -> Sequence {
    let [sequence] = read(har(exchanges)).sequences.try_into().unwrap();
    sequence
}

pub fn read(file: impl AsRef<[u8]>) -> Import {
    import_bytes("test", file.as_ref(), &ALL).unwrap_or_else(|error| panic!("{error}"))
}

/// Formats a request in the notation of [`parts`].
fn written(request: &Request) -> String {
    let headers: String = request.headers.iter().map(|(name, value)| format!("|{name}: {value}")).collect();
    let body = request.body.as_ref().map(|body| format!(" < {}", String::from_utf8_lossy(body)));
    format!(
        "{} {}{headers}{}",
        request.method,
        String::from_utf8_lossy(&request.target),
        body.unwrap_or_default()
    )
}

/// Formats the imported requests, with their masked headers, in the notation of [`parts`].
pub fn shown(import: &Import) -> Vec<String> {
    let steps = import.sequences.iter().flat_map(|sequence| &sequence.steps);
    steps.map(|step| written(&Request::from_tree_for_display(&step.request))).collect()
}

/// Returns the requests that a run at 2030-01-01T00:00:00Z sends if it gets these responses.
pub fn sent(sequence: &Sequence, responses: &[&str]) -> Vec<String> {
    struct Responses<'a>(&'a [&'a str]);

    impl Run for Responses<'_> {
        fn look_up(&self, reference: &Reference) -> Option<Value> {
            let (_, headers, body) = parts(self.0.get(reference.step.0 as usize)?);
            let headers = headers.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
            Response { status: 200, headers, body: body.into() }.follow(&reference.hops)
        }

        fn nonce(&self) -> u64 {
            1
        }

        fn now_ms(&self) -> i64 {
            1_893_456_000_000
        }
    }

    let bound = sequence.steps.iter().map(|step| bind(&step.request, &Responses(responses)));
    bound.map(|request| written(&Request::from_tree(&request))).collect()
}
