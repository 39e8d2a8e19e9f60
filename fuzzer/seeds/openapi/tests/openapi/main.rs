//! Tests of the public API, from the text of a description to the requests that a service receives.

mod exploring;
mod reading;
mod responses;
mod valid;
mod values;

use spanfuzz_ir::http::Request;
use spanfuzz_ir::yaml;
use spanfuzz_openapi::{Description, ReadContext, read};

/// Reads a single-file description. Only its security schemes count as credentials.
fn from_text(text: &str) -> Description {
    let context = ReadContext {
        open: &mut |_| Err("the description is not a file".into()),
        is_credential: |_, _| false,
    };
    read(yaml::parse(text).unwrap(), context).unwrap()
}

/// Reads an OpenAPI 3.1 description with these paths. Other top-level keys may follow them.
fn described(paths: &str) -> Description {
    from_text(&format!("openapi: 3.1.0\npaths:\n{paths}"))
}

/// Describes a path that accepts a POST with a JSON body of this schema.
fn posting(path: &str, schema: &str) -> String {
    format!("  {path}: {{post: {{requestBody: {{content: {{application/json: {{schema: {schema}}}}}}}}}}}\n")
}

fn requests(description: &Description) -> Vec<Request> {
    description
        .each_request()
        .iter()
        .map(|seed| Request::from_tree_for_display(&seed.steps[0].request))
        .collect()
}
