//! Recognises a port that speaks only HTTP/2. It drops every HTTP/1.1 request, which is no fault of the service.

use std::time::Duration;

use spanfuzz_transport::Target;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time;

/// The connection preface, with an empty SETTINGS frame.
const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0";

/// A server may speak both versions, so this first asks in HTTP/1.1 about the server as a whole.
pub async fn is_only_protocol(target: &Target, timeout: Duration) -> bool {
    let options = format!("OPTIONS * HTTP/1.1\r\nHost: {}\r\nConnection: close\r\n\r\n", target.authority());
    if first_bytes(target, &[], options.as_bytes(), timeout).await.is_some_and(|it| it.starts_with(b"HTTP/"))
    {
        return false;
    }
    // The first frame of a server is SETTINGS, on stream 0.
    matches!(first_bytes(target, &["h2"], PREFACE, timeout).await, Some([_, _, _, 4, _, 0, 0, 0, 0]))
}

async fn first_bytes(target: &Target, alpn: &[&str], message: &[u8], timeout: Duration) -> Option<[u8; 9]> {
    let mut stream = target.connect(alpn, timeout).await.ok()?;
    let mut bytes = [0; 9];
    let exchange = async {
        stream.write_all(message).await?;
        stream.flush().await?;
        stream.read_exact(&mut bytes).await
    };
    time::timeout(timeout, exchange).await.ok()?.ok()?;
    Some(bytes)
}
