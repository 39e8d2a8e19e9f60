//! The kinds of finding.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What went wrong. Files, `[[silence]]` and reports use the kind's [name](Self::name).
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum FindingKind {
    Death,
    Panic,
    FatalLog,
    Hang,
    Dropped,
    Inconsistency,
    #[default]
    ServerError,
    FailedCall,
    ErrorCode,
    ErrorLog,
    Slow,
    UseAfterDelete,
    RefusedWrite,
    WrongParent,
    SecondUser,
    Schema,
    /// The kind of any other oracle. Create it with `From`, which maps the names above to their own variants.
    Custom(String),
}

impl FindingKind {
    const NAMED: [Self; 16] = [
        Self::Death,
        Self::Panic,
        Self::FatalLog,
        Self::Hang,
        Self::Dropped,
        Self::Inconsistency,
        Self::ServerError,
        Self::FailedCall,
        Self::ErrorCode,
        Self::ErrorLog,
        Self::Slow,
        Self::UseAfterDelete,
        Self::RefusedWrite,
        Self::WrongParent,
        Self::SecondUser,
        Self::Schema,
    ];

    /// The name is hashed into finding IDs, so it must never change.
    pub fn name(&self) -> &str {
        match self {
            Self::Death => "death",
            Self::Panic => "panic",
            Self::FatalLog => "fatal-log",
            Self::Hang => "hang",
            Self::Dropped => "dropped",
            Self::Inconsistency => "inconsistency",
            Self::ServerError => "server-error",
            Self::FailedCall => "failed-call",
            Self::ErrorCode => "error-code",
            Self::ErrorLog => "error-log",
            Self::Slow => "slow",
            Self::UseAfterDelete => "use-after-delete",
            Self::RefusedWrite => "refused-write",
            Self::WrongParent => "wrong-parent",
            Self::SecondUser => "second-user",
            Self::Schema => "schema",
            Self::Custom(name) => name,
        }
    }

    /// Returns whether a request failed outright. One bug can appear as any of these kinds, depending on which
    /// services have an agent.
    pub fn is_failure(&self) -> bool {
        use FindingKind::*;
        matches!(self, Death | Panic | FatalLog | Hang | Dropped | ServerError | FailedCall)
    }
}

impl From<&str> for FindingKind {
    fn from(name: &str) -> Self {
        Self::NAMED.into_iter().find(|kind| kind.name() == name).unwrap_or_else(|| Self::Custom(name.into()))
    }
}

impl From<String> for FindingKind {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl From<FindingKind> for String {
    fn from(kind: FindingKind) -> Self {
        kind.name().into()
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name().fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_stored_as_its_name() {
        for kind in FindingKind::NAMED.into_iter().chain([FindingKind::Custom("leak".into())]) {
            let json = serde_json::to_string(&kind).unwrap();
            assert_eq!(json, format!("\"{kind}\""));
            assert_eq!(serde_json::from_str::<FindingKind>(&json).unwrap(), kind);
        }
    }
}
