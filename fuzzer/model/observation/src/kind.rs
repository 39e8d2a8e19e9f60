//! The kinds of finding.

use serde::{Deserialize, Serialize};
use strum::{AsRefStr, Display, EnumString};

/// What went wrong. Files, `[[silence]]` and reports use the kind's [name](Self::name).
#[derive(
    Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, AsRefStr, Display, EnumString,
)]
#[serde(from = "String", into = "String")]
#[strum(serialize_all = "kebab-case")]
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
    #[strum(default, transparent)]
    Custom(String),
}

impl FindingKind {
    /// Returns the variant's name in kebab case. It is hashed into finding IDs, so it must never change.
    pub fn name(&self) -> &str {
        self.as_ref()
    }

    /// Returns whether a request failed outright. One bug can appear as any of these kinds, depending on which
    /// services have an agent.
    pub fn is_failure(&self) -> bool {
        use FindingKind::*;
        matches!(self, Death | Panic | FatalLog | Hang | Dropped | ServerError | FailedCall)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_is_stored_as_its_name() {
        let names = "death panic fatal-log hang dropped inconsistency server-error failed-call error-code error-log \
                     slow use-after-delete refused-write wrong-parent second-user schema leak";
        for name in names.split(' ') {
            let kind = FindingKind::from(name);
            assert_eq!((kind.name(), matches!(kind, FindingKind::Custom(_))), (name, name == "leak"));
            let json = serde_json::to_string(&kind).unwrap();
            assert_eq!(json, format!("\"{kind}\""));
            assert_eq!(serde_json::from_str::<FindingKind>(&json).unwrap(), kind);
        }
    }
}
