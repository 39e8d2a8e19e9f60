//! What can go wrong. The first line gives the cause, and the next ones the fix. None holds a secret.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {why}")]
    Config { place: String, why: String },
    #[error("{place} needs the environment variable {name}, which is not set\nSet it: export {name}=…")]
    Environment { place: String, name: String },
    #[error("the login at {url} gave no answer: {why}\nStart that service, or correct `url` in [{table}].")]
    Unreachable { url: String, table: String, why: String },
    #[error("the login at {url} answered {status}: {answer}\nCheck the credentials in [{table}].")]
    Refused { url: String, table: String, status: u16, answer: String },
    #[error(
        "the login at {url} was rejected with {status}, and seems to need a CSRF token: {answer}\n\
         In [{table}], set `csrf_url` to the page that gives the token, or `csrf_header` to its header."
    )]
    Csrf { url: String, table: String, status: u16, answer: String },
    #[error("the login at {url} succeeded, but its answer has no {wanted}\nIt has: {found}.\n{fix}")]
    NoToken { url: String, wanted: String, found: String, fix: String },
    #[error("the command in [{table}] {why}\nRun it yourself to see why: what it prints is never shown.")]
    Command { table: String, why: String },
    #[error("{place} failed on {operation}: {why}")]
    Script { place: String, operation: String, why: String },
    #[error("it is the second user's, and there is none\nGive that user's credentials in [auth.second].")]
    NoSecondUser,
    #[error("a rule skips this step")]
    Skipped,
}

impl Error {
    /// Whether the fault lies with the service, not with what the user typed.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Unreachable { .. })
    }

    /// Whether a rule asked that this step be left out. The sequence can go on.
    pub fn is_skip(&self) -> bool {
        matches!(self, Self::Skipped)
    }

    /// The same, about `[auth.second]`.
    pub(crate) fn of_second_user(mut self) -> Self {
        if let Self::Config { place: text, .. }
        | Self::Environment { place: text, .. }
        | Self::Unreachable { table: text, .. }
        | Self::Refused { table: text, .. }
        | Self::Csrf { table: text, .. }
        | Self::Command { table: text, .. }
        | Self::NoToken { fix: text, .. } = &mut self
        {
            // The place may also be a file, such as `auth.yaml`.
            let is_file = [".yaml", ".yml", ".json"].iter().any(|ending| text.ends_with(ending));
            *text = match text.strip_prefix("auth").filter(|_| !is_file) {
                Some(rest) => format!("auth.second{rest}"),
                None => text.replacen("[auth", "[auth.second", 1),
            };
        }
        self
    }

    pub(crate) fn config(place: impl Into<String>, why: impl ToString) -> Self {
        Self::Config { place: place.into(), why: why.to_string() }
    }
}
