use serde::{Deserialize, Serialize};

/// Why a step is withheld.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reason {
    ReadOnly,
    ForeignData,
    ForeignHost,
    Login,
    Pin,
}

impl Reason {
    /// Its key in the summary.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read_only",
            Self::ForeignData => "foreign_data",
            Self::ForeignHost => "foreign_host",
            Self::Login => "login",
            Self::Pin => "pin",
        }
    }

    /// Completes the sentence "the step was withheld, since ...".
    pub fn why(self) -> &'static str {
        match self {
            Self::ReadOnly => "it is not a read",
            Self::ForeignData => "it may change data that the campaign did not create",
            Self::ForeignHost => "it names a host that is not in the seeds",
            Self::Login => "it may end the campaign's login",
            Self::Pin => "it lacks a pinned field",
        }
    }

    /// The message for the first step that is withheld. There is none where the user has asked for the restriction.
    pub fn notice(self) -> Option<&'static str> {
        match self {
            Self::ForeignData => Some(
                "writes to data that the campaign did not create are withheld; --disposable lets them through",
            ),
            Self::ForeignHost => Some(
                "URLs of hosts that no seed names are withheld; a seed or a --pin with one lets it through",
            ),
            Self::Login => Some(
                "logouts and password changes are withheld; --include '*' --include 'OPERATION' lets one through",
            ),
            Self::ReadOnly | Self::Pin => None,
        }
    }
}
