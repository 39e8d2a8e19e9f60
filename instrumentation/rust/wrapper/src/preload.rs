//! Builds the library in `preload/`, and makes rustc load it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use crate::Invocation;

const FILES: [(&str, &str); 5] = [
    ("lib.rs", include_str!("../preload/lib.rs")),
    ("llvm.rs", include_str!("../preload/llvm.rs")),
    ("probes.rs", include_str!("../preload/probes.rs")),
    ("reporter.rs", include_str!("../preload/reporter.rs")),
    ("reports.ll", include_str!("../preload/reports.ll")),
];

/// Returns the path of the library, which is built once for each output folder.
pub fn library(rustc: &Invocation, scratch: &Path) -> io::Result<PathBuf> {
    let mut digest = DefaultHasher::new();
    FILES.hash(&mut digest);
    let library = scratch.with_file_name(format!("spanfuzz-preload-{:016x}.so", digest.finish()));
    if !library.exists() {
        for (name, text) in FILES.iter() {
            fs::write(scratch.join(name), text)?;
        }
        let draft = scratch.join("preload.so");
        let mut build = Command::new(rustc.command().get_program());
        build.args(["--edition=2024", "--crate-type=cdylib", "-Cpanic=abort", "-Cstrip=symbols", "-o"]);
        let output = build.arg(&draft).arg(scratch.join("lib.rs")).output()?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr)));
        }
        fs::rename(draft, &library)?;
    }
    Ok(library)
}
