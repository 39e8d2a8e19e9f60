//! Whom to trust at `tls://`. A certificate is checked against the name that the user gave, whichever of the
//! name's addresses presents it.

use std::io;
use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{Resumption, WebPkiServerVerifier, verify_server_name};
use rustls::crypto::ring;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::Cause;

#[derive(Clone)]
pub struct Trust(TlsConnector);

impl Trust {
    /// Trusts the certificates in the file and no others, or without one, the system's authorities.
    pub fn load(file: Option<&Path>) -> Result<Self, Cause> {
        let source = file.map_or("the system's store".into(), |file| file.display().to_string());
        let unusable = |why: &dyn ToString| Cause::Authority(format!("{source}: {}", why.to_string()));
        let trusted: Vec<_> = match file {
            Some(file) => CertificateDer::pem_file_iter(file)
                .and_then(Iterator::collect)
                .map_err(|error| unusable(&error))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().cloned());
        if roots.is_empty() {
            return Err(unusable(&"it holds no PEM certificate"));
        }
        #[allow(deprecated, reason = "ring lacks post-quantum exchanges, but builds without cmake")]
        let provider = Arc::new(ring::default_provider());
        let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone())
            .build()
            .map_err(|error| unusable(&error))?;
        let mut config = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(|error| unusable(&error))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { chains, trusted }))
            .with_no_client_auth();
        // Replicas share a name, and not their sessions.
        config.resumption = Resumption::disabled();
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn secure(&self, host: &str, socket: TcpStream) -> Result<TlsStream<TcpStream>, Cause> {
        let name = ServerName::try_from(host.to_owned()).map_err(|_| Cause::Address)?;
        self.0.connect(name, socket).await.map_err(explain)
    }
}

fn explain(error: io::Error) -> Cause {
    use CertificateError::{BadSignature, NotValidForName, NotValidForNameContext, UnknownIssuer};
    match error.get_ref().and_then(|inner| inner.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => Cause::NoTls,
        Some(rustls::Error::InvalidCertificate(flaw)) => match flaw {
            UnknownIssuer | BadSignature => Cause::Untrusted,
            _ if is_authority(flaw) => Cause::Untrusted,
            NotValidForName | NotValidForNameContext { .. } => Cause::OtherName(flaw.to_string()),
            _ => Cause::Tls(flaw.to_string()),
        },
        Some(other) => Cause::Tls(other.to_string()),
        None => error.into(),
    }
}

/// The certificate is in date, and marked as an authority's. rustls has no variant for that.
fn is_authority(flaw: &CertificateError) -> bool {
    matches!(flaw, CertificateError::Other(other) if format!("{other:?}").contains("CaUsedAsEndEntity"))
}

/// The usual checks, except that a trusted certificate may itself be the agent's: `openssl req -x509` marks a
/// self-signed one as an authority, which rustls alone would refuse.
#[derive(Debug)]
struct Verifier {
    chains: Arc<WebPkiServerVerifier>,
    trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        match self.chains.verify_server_cert(presented, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(flaw))
                if is_authority(&flaw) && self.trusted.iter().any(|trusted| trusted == presented) =>
            {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
