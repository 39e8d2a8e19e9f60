//! Where a span's 5xx response was built.
//!
//! A handler returns its response as a value, so there is no call that sets the status. The nearest thing is the call
//! that puts the status into a response, or into a gRPC status.

use std::backtrace::Backtrace;

use crate::frames::{self, MAX_STACK, cut};

pub struct ErrorSite {
    pub status: u16,
    pub edges_before: usize,
    /// Its symbols are looked up only if the request does fail.
    pub stack: Backtrace,
}

impl ErrorSite {
    pub fn describe(self) -> frames::ErrorSite {
        let stack = cut(without_agent(&self.stack.to_string()), MAX_STACK);
        frames::ErrorSite { status: self.status, edges_before: self.edges_before, stack }
    }
}

/// A frame is a line with its number and function, and then a line with its place if that is known.
fn without_agent(stack: &str) -> String {
    let mut kept = String::new();
    let mut is_kept = false;
    for line in stack.split_inclusive('\n') {
        if let Some((number, function)) = line.trim().split_once(": ")
            && number.parse::<u32>().is_ok()
        {
            // The agent's types are among the type arguments of many frames that are not its own.
            let path = function.trim_start_matches('<').split('<').next().unwrap_or_default();
            let is_agent = path.starts_with("spanfuzz_agent::")
                || path.contains("::spanfuzz::")
                || path == "spanfuzz_error_status";
            let is_capture = kept.is_empty() && (path.starts_with("core::") || path.starts_with("std::"));
            is_kept = !is_agent && !is_capture;
        }
        if is_kept {
            kept.push_str(line);
        }
    }
    kept
}
