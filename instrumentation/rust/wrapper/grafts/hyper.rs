//! Grafted into hyper: the agent sees a served request's body as the service reads it.

use bytes::Bytes;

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
