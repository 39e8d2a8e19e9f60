//! Grafted into log: the agent sees each error on its way to the logger.

use crate::{Level, Record};

unsafe extern "Rust" {
    fn spanfuzz_log(message: &dyn std::fmt::Display, file: &str, line: u32);
}

pub(crate) fn see<'a, 'b>(record: &'a Record<'b>) -> &'a Record<'b> {
    if record.level() == Level::Error {
        // SAFETY: the agent declares its entry point as above.
        unsafe { spanfuzz_log(record.args(), record.file().unwrap_or(""), record.line().unwrap_or(0)) };
    }
    record
}
