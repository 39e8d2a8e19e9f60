//! Builds request bodies from lists of fields.

use spanfuzz_ir::files::SampleFile;
use spanfuzz_ir::{Codec, Value};

use crate::exchange::Exchange;

pub const FORM: &str = "application/x-www-form-urlencoded";

/// The placeholder content of an uploaded file. Files that an input mentions are never opened.
pub const FILE_CONTENT: &str = "sample";

pub const FROM_FILE: &str = "a body that comes from another file is replaced by a placeholder";

/// Returns the content to send instead of the file at this path: a small valid file of the same type, if we have one.
pub fn file_content(path: &str) -> Vec<u8> {
    SampleFile::for_file_name(path.trim()).map_or(FILE_CONTENT.as_bytes(), |file| file.bytes).into()
}

#[derive(Default)]
pub struct Field {
    pub name: String,
    pub value: Vec<u8>,
    pub file_name: Option<String>,
    pub content_type: Option<String>,
}

impl Field {
    pub fn text(name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), value: value.into(), ..Self::default() }
    }

    /// Chooses a sample file for an upload, by its media type or else by its file name.
    fn sample(&self) -> Option<&'static SampleFile> {
        let file_name = self.file_name.as_ref()?;
        let stated = self.content_type.as_deref().and_then(SampleFile::for_media_type);
        stated.or_else(|| SampleFile::for_file_name(file_name))
    }

    /// Returns the value, or a sample file for an upload without content. Browsers omit uploads from HAR files, and
    /// other formats only name the file.
    fn content(&self) -> &[u8] {
        if self.file_name.is_some() && matches!(&self.value[..], b"" | b"(binary)") {
            self.sample().map_or(FILE_CONTENT.as_bytes(), |file| file.bytes)
        } else {
            &self.value
        }
    }

    /// Creates an upload of the file at this path.
    pub fn file(name: String, path: &str) -> Self {
        let file_name = path.rsplit(['/', '\\']).next().filter(|name| !name.is_empty()).unwrap_or("file");
        Self { name, value: Vec::new(), file_name: Some(file_name.into()), content_type: None }
    }
}

pub fn form(fields: &[Field]) -> Vec<u8> {
    let tree = Value::map(fields.iter().map(|field| (field.name.as_str(), Value::text(field.content()))));
    let mut bytes = Vec::new();
    Codec::Form.encode(&tree, &mut bytes);
    bytes
}

/// Sets a multipart body, using the boundary in the request's `Content-Type` or adding one.
pub fn set_multipart(exchange: &mut Exchange, fields: &[Field]) {
    let declared = exchange.request.header("content-type").map(ToString::to_string).unwrap_or_default();
    let boundary = match declared.split_once("boundary=") {
        Some((_, rest)) => rest.split(';').next().unwrap_or_default().trim().trim_matches('"'),
        None => {
            let content_type = "multipart/form-data; boundary=spanfuzz-boundary";
            exchange.request.set_header("Content-Type".into(), content_type.into());
            "spanfuzz-boundary"
        }
    };
    let quoted = |name: &str| name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A");
    let mut body = Vec::new();
    for field in fields {
        let mut head =
            format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{}\"", quoted(&field.name));
        let mut implied = None;
        if let Some(file_name) = &field.file_name {
            head += &format!("; filename=\"{}\"", quoted(file_name));
            implied = Some(field.sample().map_or("application/octet-stream", SampleFile::media_type));
        }
        if let Some(content_type) = field.content_type.as_deref().or(implied) {
            head += &format!("\r\nContent-Type: {content_type}");
        }
        body.extend([head.as_bytes(), b"\r\n\r\n", field.content(), b"\r\n"].concat());
    }
    body.extend(format!("--{boundary}--\r\n").bytes());
    exchange.set_body(body);
}

/// Builds the body of a GraphQL request. Variables that are not valid JSON are left out.
pub fn graphql(query: &str, variables: &str) -> Vec<u8> {
    let variables = Codec::Json.decode(variables.as_bytes()).map(|variables| ("variables", variables));
    Value::map([("query", Value::text(query))].into_iter().chain(variables)).bytes().into_owned()
}
