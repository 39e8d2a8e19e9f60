//! Fetches a seed file, such as a service's own API description, from a URL that the user gave.

use std::time::Duration;

use spanfuzz_ir::http::USER_AGENT;
use spanfuzz_session::{Config, WebClient};
use spanfuzz_transport::Target;

use crate::error::Error;
use crate::standalone;

const MAX_BYTES: usize = 32 << 20;
const MAX_REDIRECTS: usize = 5;
/// A service may take long to generate its description the first time.
const TIMEOUT: Duration = Duration::from_secs(30);

/// `origin` is the origin of `address`, and no request goes anywhere else. `credentials` must be meant for it.
pub async fn fetch(address: &str, origin: &Target, credentials: &Config) -> Result<Vec<u8>, Error> {
    // The query is left out of messages, since it may contain an API key.
    let shown_url = address.split('?').next().unwrap_or_default();
    let failed = |why: &str| Error::Fetch { url: shown_url.into(), why: why.into(), unreachable: false };
    let unreachable = |why| Error::Fetch { url: shown_url.into(), why, unreachable: true };
    let session = standalone::session(credentials, origin)?;
    session.log_in().await?;
    let client = WebClient::new(origin.tls(), TIMEOUT, USER_AGENT).map_err(unreachable)?;

    let mut next = origin.url().join(address);
    for _ in 0..=MAX_REDIRECTS {
        let mut url = next.map_err(|error| failed(&error.to_string()))?;
        if url.origin() != origin.url().origin() {
            return Err(failed(
                "it redirects to another origin\nIf you trust that one, give its URL instead.",
            ));
        }
        let authorized = standalone::with_credentials(&session, &standalone::get(&url)).await?;
        url.set_query(String::from_utf8_lossy(&authorized.target).split_once('?').map(|(_, query)| query));
        let mut response = client.send(&url, &authorized, MAX_BYTES + 1).await.map_err(unreachable)?;
        match (response.status, response.header("location")) {
            (300..=399, Some(location)) => next = url.join(&String::from_utf8_lossy(location)),
            (200, _) => {
                // A body that was cut off must not be decompressed, since the result could be within the limit.
                if response.body.len() <= MAX_BYTES {
                    response.decompress(MAX_BYTES + 1);
                }
                if response.body.len() > MAX_BYTES {
                    return Err(failed(&format!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)));
                }
                return Ok(response.body.to_vec());
            }
            (status @ (401 | 403), _) => {
                let fix =
                    "Give a credential with --header. In a run, it is sent only to the origin of --url.";
                return Err(failed(&format!("the server returned {status}\n{fix}")));
            }
            (status, _) => return Err(failed(&format!("the server returned {status}"))),
        }
    }
    Err(failed(&format!("it redirects more than {MAX_REDIRECTS} times")))
}
