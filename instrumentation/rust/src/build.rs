//! The build's identifier, by which a fuzzer notices that the service has changed.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io;

use crate::elf::Elf;

/// Returns a digest of the linker's build ID, or of the program's code and constants if there is no build ID.
pub fn name() -> io::Result<String> {
    let mut elf = Elf::open(File::open("/proc/self/exe")?)?;
    let mut digest = DefaultHasher::new();
    let id = elf.content(".note.gnu.build-id")?;
    digest.write(&id);
    if id.is_empty() {
        digest.write(&elf.content(".text")?);
        digest.write(&elf.content(".rodata")?);
    }
    Ok(format!("{:016x}", digest.finish()))
}
