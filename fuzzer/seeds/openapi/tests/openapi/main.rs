//! Descriptions, from their text to the requests that a service gets.

mod answers;
mod exploring;
mod reading;
mod valid;
mod values;

use spanfuzz_ir::http::Request;
use spanfuzz_openapi::Description;

/// A description of version 3.1 with these paths, and whatever follows them.
fn described(paths: &str) -> Description {
    Description::from_text(&format!("openapi: 3.1.0\npaths:\n{paths}")).unwrap()
}

/// A path that takes a JSON body of this schema.
fn posting(path: &str, schema: &str) -> String {
    format!("  {path}: {{post: {{requestBody: {{content: {{application/json: {{schema: {schema}}}}}}}}}}}\n")
}

fn requests(description: &Description) -> Vec<Request> {
    description.each_request().iter().map(|seed| Request::shown(&seed.steps[0].request)).collect()
}
