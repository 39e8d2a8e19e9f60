use serde::{Deserialize, Serialize};

/// Why a step is withheld.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reason {
    ReadOnly,
    ForeignData,
    ForeignHost,
    Login,
    Pin,
    UnknownTarget,
    Selector,
    Unresolved,
    Recipient,
}

impl Reason {
    /// Its key in the summary's counts. Related reasons share one.
    pub fn name(self) -> &'static str {
        match self {
            Self::ReadOnly => "read_only",
            Self::ForeignData | Self::UnknownTarget | Self::Selector | Self::Unresolved => "foreign_data",
            Self::ForeignHost | Self::Recipient => "foreign_host",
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
            Self::UnknownTarget => {
                "nothing shows that it only creates an object or changes one of the campaign's"
            }
            Self::Selector => "it may select other objects than the seeds do",
            Self::Unresolved => "it needs a value that an earlier step did not return",
            Self::Recipient => "it has a mail address or a phone number that is not in the seeds",
        }
    }

    /// The setting or the input with which such a step is sent.
    pub fn allowed_by(self) -> &'static str {
        match self {
            Self::ReadOnly => "a run without --read-only",
            Self::ForeignData => "--disposable, or a seed that creates or writes to its object",
            Self::ForeignHost | Self::Recipient => "a seed or a --pin with that value",
            Self::Login => "--include '*' --include 'OPERATION'",
            Self::Pin => "a seed that has the field",
            Self::UnknownTarget => {
                "--disposable, a recorded request in the seeds, or its effect in [[api.effect]]"
            }
            Self::Selector => "--disposable",
            Self::Unresolved => "a seed or an [[api.binding]] that supplies the value",
        }
    }

    /// The message for the first step that is withheld. There is none where the user has asked for the restriction,
    /// or where only a failed step is the cause.
    pub fn notice(self) -> Option<&'static str> {
        match self {
            Self::ForeignData | Self::UnknownTarget | Self::Selector => Some(
                "writes to data that the campaign did not create are withheld; --disposable lets them through",
            ),
            Self::ForeignHost | Self::Recipient => Some(
                "hosts and recipients that no seed names are withheld; a seed or a --pin with one lets it through",
            ),
            Self::Login => Some(
                "logouts and password changes are withheld; --include '*' --include 'OPERATION' lets one through",
            ),
            Self::ReadOnly | Self::Pin | Self::Unresolved => None,
        }
    }
}
