//! Small, well-formed files for uploads, since many services check a file's first bytes or parse all of it.
//!
//! The binary files were generated for this project: a 16 by 16 picture in one colour, a one-page PDF, and archives
//! that contain `sample.txt`.

use crate::name::is_among;

#[derive(Debug, PartialEq, Eq)]
pub struct SampleFile {
    /// The file name extensions, separated by spaces. The first is the usual one.
    extensions: &'static str,
    /// The media types, separated by spaces. The first is the usual one.
    media_types: &'static str,
    pub bytes: &'static [u8],
}

const fn file(extensions: &'static str, media_types: &'static str, bytes: &'static [u8]) -> SampleFile {
    SampleFile { extensions, media_types, bytes }
}

pub static TEXT: SampleFile = file("txt", "text/plain", b"sample");
pub static PNG: SampleFile = file("png", "image/png", include_bytes!("sample.png"));
pub static JPEG: SampleFile = file("jpg jpeg", "image/jpeg image/jpg", include_bytes!("sample.jpg"));
pub static GIF: SampleFile = file("gif", "image/gif", include_bytes!("sample.gif"));
pub static WEBP: SampleFile = file("webp", "image/webp", include_bytes!("sample.webp"));
pub static PDF: SampleFile = file("pdf", "application/pdf", include_bytes!("sample.pdf"));
pub static ZIP: SampleFile =
    file("zip", "application/zip application/x-zip-compressed", include_bytes!("sample.zip"));
pub static GZIP: SampleFile =
    file("tar.gz gz tgz gzip", "application/gzip application/x-gzip", include_bytes!("sample.gz"));
pub static JSON: SampleFile = file("json", "application/json text/json", br#"{"name":"sample"}"#);
pub static CSV: SampleFile = file("csv", "text/csv application/csv", b"id,name\n1,sample\n");
pub static YAML: SampleFile =
    file("yaml yml", "application/yaml application/x-yaml text/yaml text/x-yaml", b"name: sample\n");
pub static XML: SampleFile = file(
    "xml",
    "application/xml text/xml",
    br#"<?xml version="1.0" encoding="UTF-8"?><root><name>sample</name></root>"#,
);
pub static SVG: SampleFile = file(
    "svg",
    "image/svg+xml",
    br#"<svg xmlns="http://www.w3.org/2000/svg" width="16" height="16"><rect width="16" height="16"/></svg>"#,
);

/// All the files, in the order in which they are tried when the expected type is unknown.
pub static ALL: [&SampleFile; 13] =
    [&TEXT, &PNG, &PDF, &ZIP, &JSON, &CSV, &XML, &JPEG, &GIF, &GZIP, &YAML, &WEBP, &SVG];

impl SampleFile {
    /// Returns the file for a media type or range, such as `image/png`, `image/*` or `application/atom+xml`.
    pub fn for_media_type(media_type: &str) -> Option<&'static Self> {
        let media_type = media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
        if media_type == "image/*" {
            return Some(&PNG);
        }
        let listed = ALL.into_iter().find(|file| is_among(&media_type, file.media_types));
        listed.or_else(|| Self::for_extension(media_type.rsplit_once('+')?.1))
    }

    /// Returns the file that has the same extension as a name or path.
    pub fn for_file_name(name: &str) -> Option<&'static Self> {
        Self::for_extension(name.rsplit_once('.')?.1)
    }

    pub fn for_extension(extension: &str) -> Option<&'static Self> {
        let extension = extension.to_ascii_lowercase();
        ALL.into_iter().find(|file| is_among(&extension, file.extensions))
    }

    /// Returns the file that has exactly this content.
    pub fn with_content(bytes: &[u8]) -> Option<&'static Self> {
        ALL.into_iter().find(|file| file.bytes == bytes)
    }

    pub fn media_type(&self) -> &'static str {
        self.media_types.split(' ').next().unwrap_or_default()
    }

    pub fn file_name(&self) -> String {
        format!("sample.{}", self.extensions.split(' ').next().unwrap_or_default())
    }

    pub fn is_text(&self) -> bool {
        self.bytes.is_ascii() && !self.bytes.contains(&0)
    }
}
