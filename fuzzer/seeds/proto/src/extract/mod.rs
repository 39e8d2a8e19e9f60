//! Finds the descriptors that generated code embeds in a program. This needs no symbols, and runs nothing.
//!
//! Go, Rust and C++ embed them as plain or gzipped bytes, and Java as string constants.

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

/// The size limit for a program.
pub const MAX_BINARY: u64 = 1 << 30;

/// The limits on the decompressed size of one zip entry or gzip stream, and of all of them together.
const MAX_INFLATED: u64 = 256 << 20;
const MAX_INFLATED_IN_ALL: u64 = 4 << 30;

/// This is enough for a zip file that holds a Spring Boot jar, which holds more jars.
const MAX_LAYERS: usize = 3;

/// Extracts the descriptor set of a program or a jar.
pub fn extract(program: &[u8]) -> Extract {
    let mut search = Search { files: Vec::new(), budget: MAX_INFLATED_IN_ALL };
    search.search(program, 0);
    set::assemble(search.files)
}

struct Search {
    /// Encoded `FileDescriptorProto`s.
    files: Vec<Vec<u8>>,
    budget: u64,
}

impl Search {
    fn search(&mut self, bytes: &[u8], layer: usize) {
        if let Some(strings) = class::strings(bytes) {
            return self.plain(&strings);
        }
        // A jar may be preceded by a launch script, and a program may be followed by a zip file.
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
            // Both a descriptor and a descriptor set start with field 1, whose key is a newline.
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
                self.search(&inflated, layer + 1);
            }
        }
    }

    /// Reads a stream until it ends, fails or reaches a limit.
    fn inflate(&mut self, stream: impl Read) -> Vec<u8> {
        let mut inflated = Vec::new();
        let _ = stream.take(self.budget.min(MAX_INFLATED)).read_to_end(&mut inflated);
        self.budget -= inflated.len() as u64;
        inflated
    }
}
