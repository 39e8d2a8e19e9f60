/// The first line of each message is the cause, and the rest is the fix. No message contains a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Setting(String),
    #[error(
        "the broker at {broker} is unreachable: {why}\nCheck --cluster, and that `nats-server -js` runs there."
    )]
    Unreachable { broker: String, why: String },
    #[error("the broker at {broker} cannot be used: {why}\n{fix}")]
    Unusable { broker: String, why: String, fix: &'static str },
}

impl Error {
    pub fn is_unreachable(&self) -> bool {
        matches!(self, Self::Unreachable { .. })
    }

    pub fn cause(&self) -> String {
        self.to_string().lines().next().unwrap_or_default().into()
    }
}
