//! TLS for the connection, with either TLS feature. A session's lock is never held while the socket blocks.

use std::error::Error;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::NoServerSessionStorage;
use rustls::{ServerConfig, ServerConnection};

use crate::lock;

const HANDSHAKE_RECORD: u8 = 0x16;
const RECORD: usize = 16 << 10;

/// The reply to a plain-text connection. It is not a valid preamble, so the fuzzer does not send its token.
const DEMAND: &[u8] = b"SPANFUZZ TLS only: dial tls://HOST:PORT\n";

pub struct Identity(Arc<ServerConfig>);

pub struct Session(Mutex<ServerConnection>);

impl Identity {
    pub fn load(cert_file: &str, key_file: &str) -> Result<Self, String> {
        let provider =
            provider().ok_or("TLS has no provider; install one for rustls before the agent starts")?;
        configure(provider, cert_file, key_file).map(|config| Self(config.into())).map_err(|error| {
            format!(
                "cannot use SPANFUZZ_TLS_CERT={cert_file} with SPANFUZZ_TLS_KEY={key_file}: {error}; \
                 give a certificate and its unencrypted key, in PEM"
            )
        })
    }

    pub fn accept(&self, bytes: &mut impl BufRead, mut socket: &TcpStream) -> io::Result<Session> {
        if bytes.fill_buf()?.first() != Some(&HANDSHAKE_RECORD) {
            socket.write_all(DEMAND)?;
            return Err(ErrorKind::InvalidData.into());
        }
        let session = Session(ServerConnection::new(self.0.clone()).map_err(io::Error::other)?.into());
        while lock(&session.0).is_handshaking() {
            let received = session.receive(bytes);
            // After a failure, this sends the alert that gives the reason.
            session.flush(socket)?;
            received?;
        }
        Ok(session)
    }
}

/// The provider is not installed as the default, so the service's own choice is unaffected.
#[cfg(feature = "tls")]
#[allow(deprecated, reason = "ring lacks post-quantum exchanges, but builds without cmake")]
fn provider() -> Option<Arc<CryptoProvider>> {
    Some(rustls::crypto::ring::default_provider().into())
}

#[cfg(not(feature = "tls"))]
fn provider() -> Option<Arc<CryptoProvider>> {
    CryptoProvider::get_default().cloned()
}

fn configure(
    provider: Arc<CryptoProvider>,
    cert_file: &str,
    key_file: &str,
) -> Result<ServerConfig, Box<dyn Error>> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(cert_file)
        .and_then(Iterator::collect)
        .map_err(|error| format!("{cert_file}: {error}"))?;
    if chain.is_empty() {
        return Err(format!("{cert_file} holds no certificate").into());
    }
    let key =
        PrivateKeyDer::from_pem_file(key_file).map_err(|error| format!("no key in {key_file}: {error}"))?;
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)?;
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(config)
}

impl Session {
    pub fn read(&self, bytes: &mut impl BufRead, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = lock(&self.0).reader().read(buffer);
            match read {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.receive(bytes)?,
                done => return done,
            }
        }
    }

    /// Only one thread at a time may send, or TLS records could be reordered.
    pub fn send(&self, bytes: &[u8], socket: &TcpStream) -> io::Result<()> {
        bytes.chunks(RECORD).try_for_each(|record| {
            lock(&self.0).writer().write_all(record)?;
            self.flush(socket)
        })
    }

    fn receive(&self, bytes: &mut impl BufRead) -> io::Result<()> {
        if bytes.fill_buf()?.is_empty() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        let mut connection = lock(&self.0);
        if connection.read_tls(bytes)? == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        connection.process_new_packets().map(drop).map_err(io::Error::other)
    }

    fn flush(&self, mut socket: &TcpStream) -> io::Result<()> {
        let mut connection = lock(&self.0);
        let mut records = Vec::new();
        while connection.wants_write() {
            connection.write_tls(&mut records)?;
        }
        drop(connection);
        socket.write_all(&records)
    }
}
