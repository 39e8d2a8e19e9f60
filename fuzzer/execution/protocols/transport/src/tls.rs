//! The TLS client configurations for targets and for agents.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{
    Resumption, WantsClientCert, verify_server_cert_signed_by_trust_anchor, verify_server_name,
};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, ConfigBuilder, DigitallySignedStruct, RootCertStore, SignatureScheme,
};

use crate::Error;

const NO_CERTIFICATE: &str = "it holds no PEM certificate";

/// The `[tls]` table of `spanfuzz.toml`. All files are in PEM format.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    /// Certificate authorities to trust in addition to the system's.
    pub ca: Option<PathBuf>,
    /// The client's certificate chain.
    pub cert: Option<PathBuf>,
    /// The client's private key, if it is not in the `cert` file.
    pub key: Option<PathBuf>,
    /// Accept any server certificate.
    pub insecure: bool,
}

impl Tls {
    pub(crate) fn client_config(&self) -> Result<Arc<ClientConfig>, Error> {
        let roots = if self.insecure { None } else { Some(self.roots()?) };
        let builder = builder(roots, Vec::new())?;
        let config = match (&self.cert, &self.key) {
            (None, None) => builder.with_no_client_auth(),
            (None, Some(key)) => return Err(unusable(key, "`key` is set without `cert`")),
            (Some(cert), key) => {
                let path = key.as_ref().unwrap_or(cert);
                let key = PrivateKeyDer::from_pem_file(path)
                    .map_err(|error| unusable(path, format!("no key: {error}")))?;
                builder
                    .with_client_auth_cert(certificates(cert)?, key)
                    .map_err(|error| unusable(path, error))?
            }
        };
        Ok(Arc::new(config))
    }

    fn roots(&self) -> Result<RootCertStore, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if let Some(path) = &self.ca {
            for certificate in certificates(path)? {
                roots.add(certificate).map_err(|error| unusable(path, error))?;
            }
        }
        Ok(roots)
    }
}

/// Returns a configuration that trusts only the certificates in `ca`, or the system's if there is no file.
pub fn agent_config(ca: Option<&Path>) -> Result<Arc<ClientConfig>, Error> {
    let trusted = match ca {
        Some(path) => certificates(path)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    if roots.is_empty() {
        return Err(unusable(ca.unwrap_or("the system's certificate store".as_ref()), NO_CERTIFICATE));
    }
    let mut config = builder(Some(roots), trusted)?.with_no_client_auth();
    // Replicas share a host name, but not their TLS sessions.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config))
}

/// Returns true if a certificate was rejected only for being marked as a CA. rustls has no variant for that.
pub fn is_ca_used_as_server(error: &CertificateError) -> bool {
    matches!(error, CertificateError::Other(other) if format!("{other:?}").contains("CaUsedAsEndEntity"))
}

fn builder(
    roots: Option<RootCertStore>,
    self_signed: Vec<CertificateDer<'static>>,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, Error> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but builds quickly and without cmake"
    )]
    let provider = Arc::new(ring::default_provider());
    let verifier = Verifier { roots, self_signed, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::Tls(error.to_string()))?;
    Ok(builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)))
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .map_err(|error| unusable(path, error))?;
    if found.is_empty() { Err(unusable(path, NO_CERTIFICATE)) } else { Ok(found) }
}

fn unusable(path: &Path, why: impl ToString) -> Error {
    Error::Pem { path: path.into(), why: why.to_string() }
}

/// Makes the same checks as rustls's own verifier, with the two exceptions that its fields describe.
#[derive(Debug)]
struct Verifier {
    /// `None` accepts any certificate.
    roots: Option<RootCertStore>,
    /// Trusted certificates that a server may present as its own. `openssl req -x509` marks a self-signed
    /// certificate as a CA, and rustls would reject it for that.
    self_signed: Vec<CertificateDer<'static>>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(roots) = &self.roots {
            let parsed = ParsedCertificate::try_from(presented)?;
            match verify_server_cert_signed_by_trust_anchor(
                &parsed,
                roots,
                intermediates,
                now,
                self.algorithms.all,
            ) {
                Err(rustls::Error::InvalidCertificate(error))
                    if is_ca_used_as_server(&error)
                        && self.self_signed.iter().any(|own| own == presented) => {}
                result => result?,
            }
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
