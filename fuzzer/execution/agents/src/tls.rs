//! TLS for `tls://` agent addresses. The certificate is checked against the host name that the user gave, whichever
//! of that name's IP addresses presents it.

use std::io;
use std::path::Path;

use rustls::CertificateError;
use rustls::pki_types::ServerName;
use spanfuzz_transport::tls::{agent_config, is_ca_used_as_server};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::Cause;

#[derive(Clone)]
pub struct Trust(TlsConnector);

impl Trust {
    /// Trusts only the certificates in the file, or the system's if there is no file.
    pub fn load(file: Option<&Path>) -> Result<Self, Cause> {
        let config = agent_config(file).map_err(|error| Cause::Authority(error.to_string()))?;
        Ok(Self(config.into()))
    }

    pub async fn handshake(&self, host: &str, socket: TcpStream) -> Result<TlsStream<TcpStream>, Cause> {
        let name = ServerName::try_from(host.to_owned()).map_err(|_| Cause::Address)?;
        self.0.connect(name, socket).await.map_err(explain)
    }
}

fn explain(error: io::Error) -> Cause {
    use CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => Cause::NoTls,
        Some(rustls::Error::InvalidCertificate(problem)) => match problem {
            UnknownIssuer | BadSignature => Cause::Untrusted,
            _ if is_ca_used_as_server(problem) => Cause::Untrusted,
            NotValidForName | NotValidForNameContext { .. } => Cause::WrongName(problem.to_string()),
            _ => Cause::Tls(problem.to_string()),
        },
        Some(other) => Cause::Tls(other.to_string()),
        None => error.into(),
    }
}
