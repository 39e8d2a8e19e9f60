//! Why an agent cannot be used, and what the user can do about it.

use std::io;

use crate::frame::Malformed;
use crate::link::PATIENCE;

#[derive(Debug, thiserror::Error)]
pub struct Error {
    pub address: String,
    pub cause: Cause,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("it is not HOST:PORT")]
    Address,
    #[error("{0}")]
    Name(String),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it closed the link")]
    Closed,
    #[error("it did not answer within {} seconds", PATIENCE.as_secs())]
    Silent,
    #[error("it answered \"{}\"", .0.escape_ascii())]
    Foreign(Vec<u8>),
    #[error("it speaks version {0} of the protocol, and this spanfuzz speaks version 1")]
    Version(u32),
    #[error("wrong token")]
    Token,
    #[error("{}", .0.escape_debug())]
    Refused(String),
    #[error("{0}")]
    Malformed(#[from] Malformed),
    #[error("it takes only TLS")]
    OnlyTls,
    #[error("it does not speak TLS")]
    NoTls,
    #[error("{0}")]
    Authority(String),
    #[error("its certificate is not from a trusted authority")]
    Untrusted,
    #[error("{0}")]
    OtherName(String),
    #[error("{0}")]
    Tls(String),
}

impl Cause {
    /// Nobody is there, which may pass. The other causes need the user.
    pub(crate) fn is_absence(&self) -> bool {
        matches!(self, Self::Io(_) | Self::Closed | Self::Silent | Self::Malformed(Malformed::Truncated))
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { address, cause } = self;
        const REBUILD: &str = "Build the service with this spanfuzz, so that both have the same version.";
        let bare = address.trim_start_matches("tls://");
        match cause {
            Cause::Address => {
                write!(
                    f,
                    "`{address}` is no agent's address: {cause}\nGive one such as 127.0.0.1:7701, or tls://agents:7701."
                )
            }
            Cause::Name(_) => write!(
                f,
                "no agent is found at {address}: {cause}\n\
                 Check the name. A headless Kubernetes service has addresses only while some of its pods are ready."
            ),
            Cause::Io(_) | Cause::Closed => write!(
                f,
                "no agent answers at {address}: {cause}\n\
                 The service may have been built or started without its agent.\n\
                 Start it with SPANFUZZ_LISTEN={bare}, or leave out --agent to fuzz without coverage."
            ),
            Cause::Silent | Cause::Foreign(_) => write!(
                f,
                "what listens at {address} is no agent: {cause}\n\
                 --agent takes the address in the service's SPANFUZZ_LISTEN, not the service's own port."
            ),
            Cause::Version(_) => write!(f, "the agent at {address} has another version: {cause}\n{REBUILD}"),
            Cause::Token => write!(
                f,
                "the agent at {address} refused the link: {cause}\n\
                 Set SPANFUZZ_TOKEN here to the value that the service was started with."
            ),
            Cause::Refused(_) => write!(f, "the agent at {address} refused the link: {cause}"),
            Cause::Malformed(_) => {
                write!(f, "the agent at {address} breaks the protocol: {cause}\n{REBUILD}")
            }
            Cause::OnlyTls => write!(
                f,
                "the agent at {address} refused the link: {cause}\n\
                 Give --agent tls://{bare}, and --agent-ca with the authority that signed its certificate."
            ),
            Cause::NoTls => write!(
                f,
                "cannot secure the link to {address}: {cause}\n\
                 Start the service with SPANFUZZ_TLS_CERT and SPANFUZZ_TLS_KEY, or give --agent {bare} for plain text."
            ),
            Cause::Authority(_) => write!(
                f,
                "no authority can vouch for {address}: {cause}\n\
                 Give --agent-ca a PEM file with the certificate of the authority that signed the agents'."
            ),
            Cause::Untrusted => write!(
                f,
                "cannot secure the link to {address}: {cause}\n\
                 Give --agent-ca the certificate of the authority that signed it, or itself if it is self-signed."
            ),
            Cause::OtherName(_) => write!(
                f,
                "cannot secure the link to {address}: {cause}\n\
                 Give --agent a name that the certificate lists, or add this one to its subject alternative names."
            ),
            Cause::Tls(_) => write!(
                f,
                "cannot secure the link to {address}: {cause}\n\
                 Check the certificate in the service's SPANFUZZ_TLS_CERT."
            ),
        }
    }
}
