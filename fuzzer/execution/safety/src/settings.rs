use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use spanfuzz_api::{Effect, Model, OperationInfo};

use crate::permissions::SeedPermissions;
use crate::pin::Pin;

/// What may be done to a system. By default, steps are sent as they are written, but no write takes an ID from a read.
#[derive(Clone, Default)]
pub struct Safety {
    /// Whether all data may be changed.
    pub disposable: bool,
    pub read_only: bool,
    pub pins: Vec<Pin>,
    /// Whether requests carry credentials, which a logout or a new password would invalidate.
    pub has_login: bool,
    /// The operations that are sent even though they may end the login.
    pub login_exceptions: Vec<String>,
    /// This is set when steps are mutants, since their values can then no longer be assumed to come from the user.
    pub permissions: Option<Arc<SeedPermissions>>,
    /// The API model that the campaign starts with.
    pub model: Arc<Model>,
    pub cleanup: Option<CleanupConfig>,
    pub reset: Option<Reset>,
}

impl Safety {
    /// Whether `--read-only` withholds every request of an operation.
    pub fn forbids(&self, operation: &str) -> bool {
        let known = self.model.id_of(operation).map(|id| self.model.operations()[id].effect);
        self.read_only && known.unwrap_or_else(|| OperationInfo::parse(operation).effect) != Effect::Read
    }
}

#[derive(Clone)]
pub struct CleanupConfig {
    /// The campaign's out folder, which holds the object logs.
    pub out: PathBuf,
    /// How many of one client's objects may exist at a time.
    pub cap: usize,
}

#[derive(Clone)]
pub struct Reset {
    pub command: String,
    pub every: Duration,
    /// Where the command's output goes.
    pub log: PathBuf,
}
