//! Reads users' text files, replaces files atomically, and keeps them private. Every crate uses these functions.

mod private;

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

pub use private::{create_private, create_private_folder, make_private, restrict_folder};

/// Decodes UTF-8, or the encoding that a byte order mark names. The error names the line, and the caller should add
/// the name of the file.
pub fn decode_text(bytes: &[u8]) -> io::Result<String> {
    let (text, encoding, has_errors) = encoding_rs::UTF_8.decode(bytes);
    if has_errors {
        let before = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        let line = before.matches('\n').count() + 1;
        let message = format!("invalid {} on line {line}; save the file as UTF-8", encoding.name());
        return Err(io::Error::new(ErrorKind::InvalidData, message));
    }
    Ok(text.into_owned())
}

pub fn read_text(path: &Path) -> io::Result<String> {
    decode_text(&fs::read(path)?)
}

/// Writes a hidden file beside `path` and renames it, so that a reader never sees partial contents. Only its owner
/// can read the file.
pub fn write_atomically(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    replace(path, contents.as_ref(), 0o600)
}

/// Like [`write_atomically`], for a file that has no traffic in it and is meant to be shared.
pub fn write_shared(path: &Path, contents: impl AsRef<[u8]>) -> io::Result<()> {
    replace(path, contents.as_ref(), 0o666)
}

fn replace(path: &Path, contents: &[u8], mode: u32) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    // The umask applies to these permissions, as it does to any new file.
    let mut temporary = tempfile::Builder::new()
        .prefix(".draft")
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(folder)?;
    temporary.write_all(contents)?;
    temporary.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_is_honoured() {
        for bytes in [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\0", b"\xfe\xff\0\xe9"] {
            assert_eq!(decode_text(bytes).unwrap(), "é");
        }
    }

    #[test]
    fn invalid_utf_8_is_rejected_with_its_line_number() {
        let error = decode_text(b"one\r\ncaf\xe9\r\n").unwrap_err();
        assert_eq!(error.to_string(), "invalid UTF-8 on line 2; save the file as UTF-8");
    }

    #[test]
    fn a_write_replaces_the_file_and_leaves_no_temporary_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("file");
        for contents in ["first", "second"] {
            write_atomically(&path, contents).unwrap();
            assert_eq!(read_text(&path).unwrap(), contents);
        }
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
