//! Grafted into hyper: its servers run each request in the agent, which also sees the body as the service reads it.

mod headers;
mod http_headers;
mod http_server;
mod served;

use bytes::{Buf, Bytes};

pub(crate) use self::http_server::{ServerBody, ServerFuture, serve};
use crate::body::{Frame, Incoming};

unsafe extern "Rust" {
    fn spanfuzz_request_body(piece: &[u8]);
}

pub(crate) fn served(mut body: Incoming) -> Incoming {
    body.is_served = true;
    body
}

pub(crate) fn data(is_served: bool, piece: Bytes) -> Frame<Bytes> {
    if is_served {
        // SAFETY: the agent declares its entry point as above.
        unsafe { spanfuzz_request_body(&piece) };
    }
    Frame::data(piece)
}
