use spanfuzz_agents::Cause;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] spanfuzz_transport::Error),
    #[error(transparent)]
    Agent(#[from] spanfuzz_agents::Error),
    #[error(transparent)]
    Session(#[from] spanfuzz_session::Error),
    #[error(transparent)]
    Schema(#[from] spanfuzz_grpc::Error),
    #[error("invalid pattern for {flag} `{pattern}`: {why}\nGive one such as 'DELETE /users/*'.")]
    Pattern { flag: &'static str, pattern: String, why: String },
    #[error("cannot fetch {url}: {why}")]
    Fetch { url: String, why: String, unreachable: bool },
}

impl Error {
    /// Whether the cause is a service that cannot be reached, and not a mistake in the user's settings.
    pub fn is_unreachable(&self) -> bool {
        match self {
            Self::Target(error) => error.is_unreachable(),
            Self::Agent(error) => !matches!(error.cause, Cause::Address | Cause::Authority(_)),
            Self::Session(error) => error.is_unreachable(),
            Self::Schema(error) => error.is_unreachable(),
            Self::Pattern { .. } => false,
            Self::Fetch { unreachable, .. } => *unreachable,
        }
    }
}
