//! Reads a body that may never end: server-sent events, a watch, a log that is followed.
//!
//! Such a response is read briefly and then closed. It is a stream if its media type says so, if it pauses between
//! whole records, or if it is still arriving at the timeout. A body that stops in the middle of a document is a hang.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::Duration;

use spanfuzz_ir::http::Request;
use spanfuzz_ir::name::mentions;
use spanfuzz_observation::Failure;
use spanfuzz_transport::ReadTime;
use tokio::io::AsyncRead;
use tokio::time::{Instant, timeout_at};

use crate::reader::{Incoming, Reader};

/// Parts of the media types that are meant for streaming.
const STREAM_TYPES: [&str; 9] = [
    "event-stream",
    "ndjson",
    "jsonl",
    "json-seq",
    "stream+json",
    "stream=",
    "x-mixed-replace",
    "grpc-web",
    "connect+",
];

/// The table of routes is cleared when it reaches this size.
const MAX_ROUTES: usize = 4096;

/// What the responses of each route have shown.
#[derive(Default)]
pub struct Streams(RefCell<HashMap<Vec<u8>, Route>>);

#[derive(Clone, Copy)]
struct Route {
    read_time: ReadTime,
    /// Whether its responses may be closed in the middle of a record.
    is_stream: bool,
}

impl Streams {
    /// Reads an open-ended body until it ends or shows itself to be a stream. `timeout` is counted from `sent_at`.
    pub async fn read<S: AsyncRead + Unpin>(
        &self,
        reader: &mut Reader<'_, S>,
        incoming: &mut Incoming,
        request: &Request,
        sent_at: Instant,
        timeout: Duration,
    ) -> Result<(), Failure> {
        let (began, deadline) = (Instant::now(), sent_at + timeout);
        let after = |read_time: ReadTime| deadline.min(began + read_time.within(timeout));
        // Nearly every body ends at once, and needs no look-up.
        if let Ok(result) = timeout_at(after(ReadTime::SHORTEST), reader.body(incoming)).await {
            return result;
        }

        let media_type = incoming.response.header("content-type").cloned().unwrap_or_default();
        let key = route_key(request, &media_type);
        let is_declared = mentions(&media_type, &STREAM_TYPES);
        let known = self.0.borrow().get(&key).copied();
        let mut route = known.unwrap_or_else(|| Route {
            // The stream that a write returns usually reports its progress, and then ends.
            read_time: if is_declared && request.method == *"GET" {
                ReadTime::LONGEST.after_open_stream()
            } else {
                ReadTime::LONGEST
            },
            is_stream: is_declared,
        });

        let mut ended = timeout_at(after(route.read_time), reader.body(incoming)).await.ok();
        if ended.is_none() && !route.is_stream && !is_between_records(&media_type, &incoming.body) {
            let length = incoming.body.len();
            ended = timeout_at(deadline, reader.body(incoming)).await.ok();
            if ended.is_none() && incoming.body.len() == length {
                return Err(Failure::TimedOut);
            }
            route.is_stream = ended.is_none();
        }

        route.read_time = match ended {
            Some(_) => route.read_time.after_ended_stream(),
            None => route.read_time.after_open_stream(),
        };
        let mut routes = self.0.borrow_mut();
        if routes.len() >= MAX_ROUTES {
            routes.clear();
        }
        routes.insert(key, route);
        ended.unwrap_or(Ok(()))
    }
}

/// Leaves out the segments that are not plain words, since they probably name an object.
fn route_key(request: &Request, media_type: &[u8]) -> Vec<u8> {
    let is_word =
        |segment: &[u8]| segment.iter().all(|byte| byte.is_ascii_alphabetic() || b"-_".contains(byte));
    let segments = request.path().split(|&byte| byte == b'/').map(|it| if is_word(it) { it } else { &[] });
    [&*request.method, media_type].into_iter().chain(segments).collect::<Vec<_>>().join(&b' ')
}

/// Whether the body so far consists of whole lines or whole JSON objects. A watch may have nothing to report yet.
fn is_between_records(media_type: &[u8], body: &[u8]) -> bool {
    let text = body.trim_ascii();
    if mentions(media_type, &["html", "xml"]) || text.starts_with(b"<") {
        return false;
    }
    if !text.is_empty() && (mentions(media_type, &["json"]) || text.starts_with(b"{")) {
        // The brace that closes a record is not indented, and a single line must open as many as it closes.
        let last_line = text.rsplit(|&byte| byte == b'\n').next().unwrap_or_default();
        let braces = |brace| last_line.iter().filter(|&&byte| byte == brace).count();
        let is_whole = last_line.starts_with(b"{") && (body.ends_with(b"\n") || braces(b'{') == braces(b'}'));
        return text.starts_with(b"{") && text.ends_with(b"}") && (last_line == b"}" || is_whole);
    }
    text.is_empty() || body.ends_with(b"\n")
}

#[cfg(test)]
mod tests {
    use spanfuzz_ir::Provocation;
    use spanfuzz_ir::http::Response;
    use tokio::io::AsyncWriteExt;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(6);

    /// Reads a response that sends `first`, then `repeated` every 100 ms, and ends after `ticks` of those.
    async fn read(
        streams: &Streams,
        media_type: &str,
        [first, repeated]: [&'static str; 2],
        ticks: usize,
    ) -> (Result<Response, Failure>, u128) {
        let (mut theirs, mut ours) = tokio::io::duplex(1 << 16);
        let head =
            format!("HTTP/1.1 200 OK\r\nContent-Type: {media_type}\r\nTransfer-Encoding: chunked\r\n\r\n");
        tokio::spawn(async move {
            theirs.write_all(head.as_bytes()).await?;
            for piece in [first].into_iter().chain(std::iter::repeat_n(repeated, ticks)) {
                if !piece.is_empty() {
                    theirs.write_all(format!("{:x}\r\n{piece}\r\n", piece.len()).as_bytes()).await?;
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
            theirs.write_all(b"0\r\n\r\n").await
        });
        let request = Request { method: "GET".into(), target: b"/a/1".into(), ..Request::default() };
        let (mut reader, start) =
            (Reader { stream: &mut ours, buffer: &mut Vec::new(), used: 0 }, Instant::now());
        let mut incoming = reader.head(false).await.unwrap();
        let result = streams.read(&mut reader, &mut incoming, &request, start, TIMEOUT).await;
        (result.map(|()| reader.finish(incoming).0), start.elapsed().as_millis())
    }

    #[tokio::test(start_paused = true)]
    async fn an_endless_stream_is_a_response_and_is_read_ever_more_briefly() {
        for (media_type, pieces, first_time) in [
            ("text/event-stream", ["data: 1\n\n", "data: 2\n\n"], 500),
            ("text/event-stream", ["", ""], 500),
            ("application/json", ["{\"a\":{}}\n", ""], 2000),
            ("application/json", ["", ""], 2000),
            ("text/plain", ["started\n", ""], 2000),
            ("application/json", ["[", "{},"], 6000),
        ] {
            let (streams, mut times) = (Streams::default(), Vec::new());
            for _ in 0..5 {
                let (response, time) = read(&streams, media_type, pieces, 1000).await;
                let response = response.unwrap();
                assert!(response.body.starts_with(pieces[0].as_bytes()));
                assert_eq!((response.status, response.provocation()), (200, Some(Provocation::Cancelled)));
                times.push(time);
            }
            assert_eq!((times[0], times[4]), (first_time, 30), "{pieces:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_that_stalls_within_a_document_is_a_hang() {
        for (media_type, start) in [
            ("application/json", "[{\"a\":1}"),
            ("application/json", "{\"a\":{\"b\":1}"),
            ("application/json", "{\n  \"a\": {\n  }\n"),
            ("text/html", "<html>\n"),
        ] {
            let (response, _) = read(&Streams::default(), media_type, [start, ""], 1000).await;
            assert_eq!(response, Err(Failure::TimedOut), "{start}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_body_that_ends_is_read_whole() {
        for (media_type, pieces, ticks) in
            [("application/json", ["[", "1"], 40), ("text/event-stream", ["a", "\n"], 3)]
        {
            let response = read(&Streams::default(), media_type, pieces, ticks).await.0.unwrap();
            assert_eq!((response.body.len(), response.provocation()), (1 + ticks, None));
        }
    }
}
