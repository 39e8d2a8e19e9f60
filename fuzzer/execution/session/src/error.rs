//! The errors of a session. The first line of a message gives the cause, and the next lines give the fix. No message
//! contains a secret.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {why}")]
    Config { place: String, why: String },
    #[error("{place} needs the environment variable {name}, which is not set\nSet it: export {name}=…")]
    Environment { place: String, name: String },
    #[error("the login at {url} did not respond: {why}\nStart that service, or correct `url` in [{table}].")]
    Unreachable { url: String, table: String, why: String },
    #[error("the login at {url} was rejected with {status}: {response}\nCheck the credentials in [{table}].")]
    Rejected { url: String, table: String, status: u16, response: String },
    #[error(
        "the login at {url} was rejected with {status}, and seems to need a CSRF token: {response}\n\
         In [{table}], set `csrf_url` to the page that gives the token, or `csrf_header` to its header."
    )]
    Csrf { url: String, table: String, status: u16, response: String },
    #[error(
        "the login at {url} succeeded, but its response has no {wanted}\nThe response has: {found}.\n{fix}"
    )]
    NoToken { url: String, wanted: String, found: String, fix: String },
    #[error(
        "the command in [{table}] {why}\nRun it yourself to see why. Its output is never shown, because it may be secret."
    )]
    Command { table: String, why: String },
    #[error("{place} failed on {operation}: {why}")]
    Script { place: String, operation: String, why: String },
    #[error(
        "this step needs a second user, but none is configured\nAdd that user's credentials to [auth.second]."
    )]
    NoSecondUser,
    #[error("a rule skips this step")]
    Skipped,
}

impl Error {
    /// Whether the cause is an unreachable service, and not the user's configuration.
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Unreachable { .. })
    }

    /// Whether a rule asked to skip this step. The sequence can continue.
    pub fn is_skip(&self) -> bool {
        matches!(self, Self::Skipped)
    }

    /// Rewrites the error so that it refers to `[auth.second]` instead of `[auth]`.
    pub(crate) fn for_second_user(mut self) -> Self {
        if let Self::Config { place: text, .. }
        | Self::Environment { place: text, .. }
        | Self::Unreachable { table: text, .. }
        | Self::Rejected { table: text, .. }
        | Self::Csrf { table: text, .. }
        | Self::Command { table: text, .. }
        | Self::NoToken { fix: text, .. } = &mut self
        {
            // The place may also be a file, such as `auth.yaml`.
            let is_file = [".yaml", ".yml", ".json"].iter().any(|ending| text.ends_with(ending));
            *text = match text.strip_prefix("auth") {
                Some(rest) if !is_file => format!("auth.second{rest}"),
                _ => text.replacen("[auth", "[auth.second", 1),
            };
        }
        self
    }

    pub(crate) fn config(place: impl Into<String>, why: impl ToString) -> Self {
        Self::Config { place: place.into(), why: why.to_string() }
    }
}
