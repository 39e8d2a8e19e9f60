//! Why an agent cannot be used, and what the user can do about it.

use std::io;

use crate::frame::Malformed;
use crate::link::TIMEOUT;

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
    Resolve(String),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("it closed the link")]
    Closed,
    #[error("it did not respond within {} seconds", TIMEOUT.as_secs())]
    Timeout,
    #[error("it responded with \"{}\"", .0.escape_ascii())]
    NotAnAgent(Vec<u8>),
    #[error("it speaks version {0} of the protocol, and this spanfuzz speaks version 1")]
    Version(u32),
    #[error("wrong token")]
    Token,
    #[error("{}", .0.replace(char::is_control, " "))]
    User(String),
    #[error("{}", .0.escape_debug())]
    Rejected(String),
    #[error("{0}")]
    Malformed(#[from] Malformed),
    #[error("it requires TLS")]
    OnlyTls,
    #[error("it does not speak TLS")]
    NoTls,
    #[error("{0}")]
    Authority(String),
    #[error("its certificate is not from a trusted authority")]
    Untrusted,
    #[error("{0}")]
    WrongName(String),
    #[error("{0}")]
    Tls(String),
}

impl Cause {
    /// Returns true if the agent is merely absent, and may come back. The other causes need action from the user.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self, Self::Io(_) | Self::Closed | Self::Timeout | Self::Malformed(Malformed::Truncated))
    }

    /// Returns true if a connection failed because nothing listens. A proxy accepts it first, and then closes it.
    pub(crate) fn is_refusal(&self) -> bool {
        use io::ErrorKind::{BrokenPipe, ConnectionRefused, ConnectionReset, UnexpectedEof};
        if let Self::Io(error) = self {
            return matches!(error.kind(), ConnectionRefused | ConnectionReset | BrokenPipe | UnexpectedEof);
        }
        matches!(self, Self::Closed)
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.summary(), self.cause)?;
        match self.advice() {
            Some(advice) => write!(f, "\n{advice}"),
            None => Ok(()),
        }
    }
}

impl Error {
    fn summary(&self) -> String {
        let address = &self.address;
        match self.cause {
            Cause::Address => format!("invalid agent address `{address}`"),
            Cause::Resolve(_) => format!("cannot resolve the agent address {address}"),
            Cause::Io(_) | Cause::Closed => format!("cannot connect to the agent at {address}"),
            Cause::Timeout | Cause::NotAnAgent(_) => format!("the server at {address} is not an agent"),
            Cause::Version(_) => format!("the agent at {address} has a different version"),
            Cause::Malformed(_) => format!("the agent at {address} violated the protocol"),
            Cause::Authority(_) => format!("cannot load the certificate authorities for {address}"),
            Cause::Token | Cause::User(_) | Cause::Rejected(_) | Cause::OnlyTls => {
                format!("the agent at {address} rejected the connection")
            }
            Cause::NoTls | Cause::Untrusted | Cause::WrongName(_) | Cause::Tls(_) => {
                format!("the TLS handshake with {address} failed")
            }
        }
    }

    fn advice(&self) -> Option<String> {
        let plain = self.address.trim_start_matches("tls://");
        let advice = match self.cause {
            Cause::Address => "Use an address such as 127.0.0.1:7701, or tls://agents:7701.",
            Cause::Resolve(_) => {
                "Check the name. A headless Kubernetes service has addresses only while some of its pods are ready."
            }
            Cause::Io(_) | Cause::Closed => &format!(
                "The service may have been built or started without its agent.\n\
                 Start it with SPANFUZZ_LISTEN={plain}, or leave out --agent to fuzz without coverage."
            ),
            Cause::Timeout | Cause::NotAnAgent(_) => {
                "--agent takes the address in the service's SPANFUZZ_LISTEN, not the service's own port."
            }
            Cause::Version(_) | Cause::Malformed(_) => {
                "Build the service with this spanfuzz, so that both have the same version."
            }
            Cause::Token => "Set SPANFUZZ_TOKEN here to the value that the service was started with.",
            Cause::User(_) => {
                "Run spanfuzz as the service's user, or set SPANFUZZ_TOKEN to the same secret for the service and here."
            }
            Cause::Rejected(_) => return None,
            Cause::OnlyTls => &format!(
                "Pass --agent tls://{plain}, and --agent-ca with the authority that signed its certificate."
            ),
            Cause::NoTls => &format!(
                "Start the service with SPANFUZZ_TLS_CERT and SPANFUZZ_TLS_KEY, or pass --agent {plain} for plain text."
            ),
            Cause::Authority(_) => {
                "Set --agent-ca to a PEM file with the authority that signed the agents' certificates."
            }
            Cause::Untrusted => {
                "Set --agent-ca to the authority that signed it, or to the certificate itself if it is self-signed."
            }
            Cause::WrongName(_) => {
                "Set --agent to a name that the certificate lists, or add this one to its subject alternative names."
            }
            Cause::Tls(_) => "Check the certificate in the service's SPANFUZZ_TLS_CERT.",
        };
        Some(advice.into())
    }
}
