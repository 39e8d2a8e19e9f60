//! Why a step is not sent.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Reason {
    Write,
    Foreign,
    Host,
    Login,
    Pin,
}

impl Reason {
    /// Its key in the summary.
    pub fn name(self) -> &'static str {
        match self {
            Self::Write => "read_only",
            Self::Foreign => "foreign_data",
            Self::Host => "foreign_host",
            Self::Login => "login",
            Self::Pin => "pin",
        }
    }

    pub fn why(self) -> &'static str {
        match self {
            Self::Write => "it is no read",
            Self::Foreign => "it may change data that the campaign did not create",
            Self::Host => "it names a host that the seeds do not",
            Self::Login => "it may end the campaign's login",
            Self::Pin => "it lacks a pinned field",
        }
    }

    /// What the user is told the first time. What they asked for themselves is no news.
    pub fn news(self) -> Option<&'static str> {
        match self {
            Self::Foreign => Some(
                "writes to data that the campaign did not create are withheld; --disposable lets them through",
            ),
            Self::Host => Some(
                "URLs of hosts that no seed names are withheld; a seed or a --pin with one lets it through",
            ),
            Self::Login => Some(
                "logouts and password changes are withheld; --include '*' --include 'OPERATION' lets one through",
            ),
            Self::Write | Self::Pin => None,
        }
    }
}
