//! Who may use the out folder: its owner must be able to write to it, and nobody else may read it.

use std::fs;
use std::path::Path;

use spanfuzz_files::{create_private, make_private, restrict_folder};

use crate::Error;

const FOLDERS: [&str; 8] =
    ["corpus", "damaged", "findings", "fleet", "notes", "objects", "outdated", "retired"];

const FILES: [&str; 12] = [
    "api",
    "builds.json",
    "campaign",
    "coverage.lcov",
    "findings.sarif",
    "junit.xml",
    "model",
    "report.html",
    "reset.log",
    "restart.log",
    "sources",
    "summary.json",
];

/// Fails if a campaign could not write to this out folder, which need not exist yet. Nothing is left behind.
pub fn check_writable(root: &Path) -> Result<(), Error> {
    let nearest = root.ancestors().find(|folder| folder.exists()).unwrap_or(Path::new("."));
    let subfolders = FOLDERS.iter().map(|name| root.join(name)).filter(|folder| folder.exists());
    for folder in [nearest.to_owned()].into_iter().chain(subfolders) {
        let probe = folder.join(format!(".draft-probe-{}", std::process::id()));
        if let Err(source) = create_private(&probe) {
            return Err(Error::Write { path: if folder == nearest { root.into() } else { folder }, source });
        }
        let _ = fs::remove_file(probe);
    }
    Ok(())
}

/// Makes an existing out folder private. In a folder that also has other files, only the campaign's own are changed.
pub(crate) fn restrict(root: &Path) {
    restrict_folder(root, |name| {
        FOLDERS.contains(&name) || FILES.contains(&name) || name.starts_with(".draft")
    });
    if !root.join("summary.json").is_file() || !root.join("corpus").is_dir() {
        return;
    }
    // With `--out .`, the user may have a folder called `api`.
    let folders = FOLDERS.iter().map(|name| root.join(name)).filter(|path| path.is_dir());
    for path in folders.chain(FILES.iter().map(|name| root.join(name)).filter(|path| path.is_file())) {
        make_private(&path);
    }
}
