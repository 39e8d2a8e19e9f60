//! The name of the build, by which a fuzzer notices that the service has changed.

use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io;

use crate::elf::Elf;

/// A digest of the linker's build ID or, where it wrote none, of the program's code and constants.
pub fn name() -> io::Result<String> {
    let (mut elf, mut digest) = (Elf::open(File::open("/proc/self/exe")?)?, DefaultHasher::new());
    let id = elf.content(".note.gnu.build-id")?;
    digest.write(&id);
    if id.is_empty() {
        digest.write(&elf.content(".text")?);
        digest.write(&elf.content(".rodata")?);
    }
    Ok(format!("{:016x}", digest.finish()))
}
