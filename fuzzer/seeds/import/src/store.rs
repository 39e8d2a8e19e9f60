//! Writes seeds as files, which any later import reads back.

use std::path::Path;
use std::{fs, io, process};

use spanfuzz_ir::stored::Stored;
use xxhash_rust::xxh3::xxh3_64;

use crate::Import;

impl Import {
    /// Writes each sequence to a file that is named by its place and content, so that the same import adds
    /// nothing twice. Files appear by rename, since a campaign may be watching the folder.
    pub fn store(&self, folder: &Path) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let draft = folder.join(format!(".draft-{}", process::id()));
        for (position, sequence) in self.sequences.iter().enumerate() {
            let file = sequence.seal();
            fs::write(&draft, &file)?;
            fs::rename(&draft, folder.join(format!("{position:04}-{:016x}.seed", xxh3_64(&file))))?;
        }
        Ok(())
    }
}
