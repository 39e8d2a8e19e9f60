//! Reads the user's files, with a limit on their size and errors that name the place.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::failure::Failure;

const MAX_TOML_SIZE: u64 = 1 << 20;

/// A problem at a byte offset of a TOML file.
pub struct TomlError {
    pub offset: usize,
    pub message: String,
}

impl From<toml::de::Error> for TomlError {
    fn from(error: toml::de::Error) -> Self {
        Self { offset: error.span().map_or(0, |span| span.start), message: error.message().into() }
    }
}

pub fn read_bytes(path: &Path, max_size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(max_size + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_size {
        return Err(io::Error::other(format!("it is larger than the limit of {} MiB", max_size >> 20)));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path, max_size: u64) -> io::Result<String> {
    spanfuzz_files::decode_text(&read_bytes(path, max_size)?)
}

/// Reads and parses a TOML file. An error gives the line and column but does not quote the line, which may hold a
/// secret.
pub fn read_toml<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, TomlError>) -> Result<T, Failure> {
    let name = path.display();
    let text = read_text(path, MAX_TOML_SIZE)
        .map_err(|error| Failure::input(format!("cannot read {name}: {error}")))?;
    // A multi-line string may be a shell command, which a carriage return would break.
    let text = text.replace("\r\n", "\n");
    parse(&text).map_err(|TomlError { offset, message }| {
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line_number = before.matches('\n').count() + 1;
        let column = before[line_start..].chars().count() + 1;
        let line = text[line_start..].split('\n').next().unwrap_or_default();
        Failure::input(format!("{name}:{line_number}:{column}: {message}{}", hint(line)))
    })
}

/// Explains the mistakes that come from pasting a web page, which TOML's own messages do not make clear.
fn hint(line: &str) -> &'static str {
    if line.starts_with("```") {
        "\nRemove the Markdown code fence."
    } else if line.contains('\u{a0}') {
        "\nThis line has a no-break space (U+00A0). Replace it with an ordinary space."
    } else {
        ""
    }
}
