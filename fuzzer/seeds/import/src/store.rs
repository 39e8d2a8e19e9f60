//! Writes seeds to files that a later import can read.

use std::io;
use std::path::Path;

use spanfuzz_files::{create_private_folder, restrict_folder, write_atomically};
use spanfuzz_ir::stored::Stored;
use xxhash_rust::xxh3::xxh3_64;

use crate::Import;

impl Import {
    /// Writes each sequence to a file named after its position and content, so repeating an import adds no
    /// duplicates. The writes are atomic because a campaign may be watching the folder.
    pub fn store(&self, folder: &Path) -> io::Result<()> {
        create_private_folder(folder)?;
        restrict_folder(folder, |name| name.ends_with(".seed"));
        for (position, sequence) in self.sequences.iter().enumerate() {
            let file = sequence.seal();
            write_atomically(&folder.join(format!("{position:04}-{:016x}.seed", xxh3_64(&file))), &file)?;
        }
        Ok(())
    }
}
