//! Finds the descriptors that generated code leaves in a program. It needs no symbols, and runs nothing.
//!
//! Go, Rust and C++ keep them as plain or gzipped bytes, and Java as string constants.

mod class;
mod scan;
mod set;
#[cfg(test)]
mod tests;

use std::io::{Cursor, Read};

use flate2::bufread::GzDecoder;
use memchr::memmem;
use zip::ZipArchive;

pub use self::set::Extract;

/// The largest program that is read.
pub const MAX_BINARY: u64 = 1 << 30;

/// The most that one entry or gzip stream may inflate to, and that all of them may.
const MAX_INFLATED: u64 = 256 << 20;
const MAX_INFLATED_IN_ALL: u64 = 4 << 30;

/// A jar in a jar, as Spring Boot has them, in a zip file.
const MAX_LAYERS: usize = 3;

/// The descriptor set of a program or a jar.
pub fn extract(program: &[u8]) -> Extract {
    let mut search = Search { files: Vec::new(), room: MAX_INFLATED_IN_ALL };
    search.anything(program, 0);
    set::assemble(search.files)
}

struct Search {
    /// Encoded `FileDescriptorProto`s.
    files: Vec<Vec<u8>>,
    room: u64,
}

impl Search {
    fn anything(&mut self, bytes: &[u8], layer: usize) {
        if let Some(strings) = class::strings(bytes) {
            return self.plain(&strings);
        }
        // A jar may have a script in front, and a program a zip file behind.
        if layer < MAX_LAYERS
            && (layer == 0 || bytes.starts_with(b"PK"))
            && let Ok(archive) = ZipArchive::new(Cursor::new(bytes))
        {
            self.archive(archive, layer);
        }
        self.plain(bytes);
        if !bytes.starts_with(b"PK") {
            self.gzipped(bytes);
        }
    }

    fn plain(&mut self, bytes: &[u8]) {
        self.files.extend(scan::files(bytes).map(<[u8]>::to_vec));
    }

    fn gzipped(&mut self, bytes: &[u8]) {
        for start in memmem::find_iter(bytes, b"\x1f\x8b\x08") {
            // A descriptor starts with its name, and a set with its first file.
            let (mut stream, mut first) = (GzDecoder::new(&bytes[start..]), [0]);
            if stream.read_exact(&mut first).is_ok() && first == *b"\n" {
                let inflated = self.inflate(first.chain(stream));
                self.plain(&inflated);
            }
        }
    }

    fn archive(&mut self, mut archive: ZipArchive<Cursor<&[u8]>>, layer: usize) {
        for position in 0..archive.len() {
            if let Ok(entry) = archive.by_index(position) {
                let inflated = self.inflate(entry);
                self.anything(&inflated, layer + 1);
            }
        }
    }

    /// What a stream gives before it fails or passes a limit.
    fn inflate(&mut self, stream: impl Read) -> Vec<u8> {
        let mut inflated = Vec::new();
        let _ = stream.take(self.room.min(MAX_INFLATED)).read_to_end(&mut inflated);
        self.room -= inflated.len() as u64;
        inflated
    }
}
