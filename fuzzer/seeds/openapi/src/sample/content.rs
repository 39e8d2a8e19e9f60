//! Generates values for fields that contain a file, either raw or in base64.

use spanfuzz_ir::files::{self, SampleFile};
use spanfuzz_ir::guess::any_of;
use spanfuzz_ir::{Codec, Value};

use super::scalar::Scalar;
use super::{Sampler, Slot, Wanted};
use crate::description::{Body, Place, essence, is_json};
use crate::read::prose;
use crate::schema::{Encoding, Kind, Prose};

const BASE64: Codec = Codec::Base64 { url_safe: false, padded: true };
const BASE64_URL: Codec = Codec::Base64 { url_safe: true, padded: false };

/// A multipart field whose name ends with one of these words is an upload, even if it is described as a plain string.
const UPLOAD_NAMES: &str = "attachment attachments file files upload";

/// A field whose name ends with one of these words describes content instead of containing it.
const METADATA_NAMES: &str = "encoding format name type";

/// A base64 field whose name ends with one of these words contains the upload, and not a key or a checksum.
const CONTENT_NAMES: &str = "attachment base64 blob body bytes content contents data document file payload";

/// What the enclosing request says about the file to upload.
#[derive(Clone, Copy, Default)]
pub struct Upload<'a> {
    pub body: Option<&'a Body>,
    /// The type of file that the operation's path or description mentions.
    pub file: Option<&'static SampleFile>,
}

pub struct Content {
    /// There is at least one value. The most likely to be accepted comes first.
    pub values: Vec<Value>,
    /// Whether the values are files. If not, they are short texts in base64, which may name an object.
    pub is_file: bool,
}

impl Upload<'_> {
    /// Returns whether the body is one file, as opposed to a document with fields.
    pub fn is_raw(&self) -> bool {
        self.body.is_some_and(|body| !is_json(&body.media) && !body.is_form() && !body.is_multipart())
    }

    /// The media type that the description gives to the whole body, or to this part of it.
    fn media_type(&self, slot: &Slot) -> Option<&str> {
        if slot.place != Place::Body || slot.owner.is_some() {
            return None;
        }
        let body = self.body?;
        if slot.name.is_empty() {
            return Some(&body.media);
        }
        body.part_types.iter().find(|(part, _)| *part == slot.name).map(|(_, media)| media.as_str())
    }
}

impl Sampler<'_> {
    /// Returns the values for a string that contains a file or base64, or `None` for any other field.
    pub(super) fn content(
        &self,
        scalar: &Scalar,
        wanted: Wanted,
        prose: &Prose,
        examples: &[Value],
    ) -> Option<Content> {
        let (schema, slot) = (scalar.schema, wanted.slot);
        if schema.kind() != Kind::String || !schema.members.is_empty() {
            return None;
        }
        let last_word = &scalar.words[scalar.words.len().saturating_sub(1)..];
        let (name, format) = (scalar.words.join(" "), scalar.format());
        let at_top = slot.place == Place::Body && slot.owner.is_none();
        let is_whole_body = at_top && slot.name.is_empty();
        let is_part = at_top && self.upload.body.is_some_and(Body::is_multipart);
        let takes_bytes = is_part || (is_whole_body && self.upload.is_raw());

        let outer_type = if takes_bytes { self.upload.media_type(slot).map(essence) } else { None };
        let stated_file = schema.media_type.as_ref().map(ToString::to_string).or(outer_type.clone());
        let stated_file = stated_file.and_then(|media| SampleFile::for_media_type(&media));
        let mentioned = prose.encoding.or_else(|| prose::encoding(&name));
        // Generators use `byte` for a byte array even when it is the whole, unencoded body.
        let is_raw_body = takes_bytes && is_whole_body;
        let encoding = match &*format {
            "byte" if is_raw_body && mentioned.is_none() && stated_file != Some(&files::TEXT) => None,
            "byte" | "base64" => mentioned.or(Some(Encoding::Base64)),
            "base64url" => Some(Encoding::Base64Url),
            "" | "binary" | "string" if !any_of(last_word, METADATA_NAMES) => mentioned,
            _ => None,
        };
        let is_upload = match outer_type.as_deref() {
            _ if format == "binary" => true,
            None => is_part && any_of(last_word, UPLOAD_NAMES),
            Some(media) => media != "text/plain" && (is_whole_body || !is_json(media)),
        };
        if encoding.is_none() && !is_upload {
            return None;
        }

        let named_file = examples.iter().find_map(|it| SampleFile::for_file_name(&it.to_text().to_string()));
        let mut file = stated_file.or(named_file).or(prose.file).or_else(|| prose::file_kind(&name));
        if is_upload || is_whole_body || any_of(last_word, CONTENT_NAMES) {
            file = file.or(self.upload.file);
        }
        let mut kinds: Vec<&SampleFile> = file.into_iter().collect();
        if stated_file.is_none() && is_upload {
            kinds.extend(files::ALL.into_iter().filter(|other| Some(*other) != file));
        } else if stated_file.is_none() && file != Some(&files::TEXT) {
            kinds.push(&files::TEXT);
        }

        let mut values: Vec<Value> = kinds.iter().map(|file| written(file, encoding, takes_bytes)).collect();
        // An example of a binary file is usually a placeholder or truncated, so it comes after a real file.
        let at = if kinds[0].is_text() { 0 } else { 1 };
        let usable = examples.iter().filter_map(|example| match encoding {
            Some(Encoding::Base64) => BASE64.wrap(&example.bytes()),
            Some(Encoding::Base64Url) => BASE64_URL.wrap(&example.bytes()),
            None if named_file.is_some() => None,
            Some(Encoding::DataUri) | None => Some(example.clone()),
        });
        values.splice(at..at, usable);
        if encoding.is_some() {
            values.retain(|value| scalar.allows(value));
        }
        if values.is_empty() { None } else { Some(Content { values, is_file: is_upload || file.is_some() }) }
    }
}

fn written(file: &SampleFile, encoding: Option<Encoding>, takes_bytes: bool) -> Value {
    let content = if file.is_text() { Value::text(file.bytes) } else { Value::Bytes(file.bytes.into()) };
    match encoding {
        None if takes_bytes => Value::Bytes(file.bytes.into()),
        None if file.is_text() => content,
        // JSON, XML and queries cannot carry raw bytes.
        None | Some(Encoding::Base64) => Value::encoded(BASE64, content, None),
        Some(Encoding::Base64Url) => Value::encoded(BASE64_URL, content, None),
        Some(Encoding::DataUri) => {
            let prefix = Value::text(format!("data:{};base64", file.media_type()));
            let parts = [prefix, Value::encoded(BASE64, content, None)];
            Value::encoded(Codec::Delimited { separator: b',' }, Value::list(parts), None)
        }
    }
}
