//! Keeps stored traffic from the other users of the machine.
//!
//! Permissions are only ever taken away. A failure to change them is ignored, because some file systems have none, and a
//! mounted volume may belong to another user.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

const OF_OTHERS: u32 = 0o077;
const STICKY: u32 = 0o1000;

/// Creates or truncates a file that only its owner can read.
pub fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// Creates a folder that only its owner can enter, unless it exists. Any new parents are ordinary folders.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Makes an existing folder private if the user has dedicated it to us: all its entries are ours, and it is not the
/// working folder, the home folder, or one that is shared as `/tmp` is.
pub fn restrict_folder(folder: &Path, is_ours: impl Fn(&str) -> bool) {
    let (Ok(own), Ok(mut entries)) = (folder.metadata(), folder.read_dir()) else { return };
    let is_same =
        |other: &Path| other.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (own.dev(), own.ino()));
    let has_other_use = own.mode() & STICKY != 0
        || is_same(Path::new("."))
        || std::env::home_dir().is_some_and(|home| is_same(&home));
    if !has_other_use
        && entries.all(|entry| entry.is_ok_and(|it| it.file_name().to_str().is_some_and(&is_ours)))
    {
        restrict(folder, own.mode());
    }
}

/// Makes a file private, or a folder with all that is in it. Symbolic links are not followed.
pub fn make_private(path: &Path) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    if metadata.is_symlink() || metadata.mode() & OF_OTHERS == 0 {
        return;
    }
    for entry in path.read_dir().into_iter().flatten().flatten() {
        make_private(&entry.path());
    }
    restrict(path, metadata.mode());
}

fn restrict(path: &Path, mode: u32) {
    let _ = fs::set_permissions(path, Permissions::from_mode(mode & !OF_OTHERS));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mode(path: &Path) -> u32 {
        path.metadata().unwrap().mode() & 0o7777
    }

    fn folder_with(names: &[&str], mode: u32) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        for name in names {
            fs::write(folder.path().join(name), "").unwrap();
            fs::set_permissions(folder.path().join(name), Permissions::from_mode(0o644)).unwrap();
        }
        fs::set_permissions(folder.path(), Permissions::from_mode(mode)).unwrap();
        folder
    }

    #[test]
    fn only_a_folder_that_is_dedicated_to_us_is_restricted() {
        for (names, before, after) in [
            (&["ours"][..], 0o755, 0o700),
            (&[], 0o755, 0o700),
            (&[], 0o555, 0o500),
            (&["ours", "theirs"], 0o755, 0o755),
            (&[], 0o1777, 0o1777),
        ] {
            let folder = folder_with(names, before);
            restrict_folder(folder.path(), |name| name == "ours");
            assert_eq!(mode(folder.path()), after, "{names:?} {before:o}");
        }
    }

    #[test]
    fn a_link_does_not_lead_to_other_files() {
        let (ours, theirs) = (folder_with(&["a"], 0o755), folder_with(&["b"], 0o755));
        std::os::unix::fs::symlink(theirs.path(), ours.path().join("link")).unwrap();
        make_private(ours.path());
        assert_eq!([mode(ours.path()), mode(&ours.path().join("a"))], [0o700, 0o600]);
        assert_eq!([mode(theirs.path()), mode(&theirs.path().join("b"))], [0o755, 0o644]);
    }
}
