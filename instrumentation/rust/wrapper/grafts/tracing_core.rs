//! Grafted into tracing-core: the agent sees each error on its way to the subscriber.

use core::fmt;

use crate::{Event, Field, Level};

unsafe extern "Rust" {
    fn spanfuzz_log(message: &dyn fmt::Display, file: &str, line: u32);
}

pub(crate) fn see(event: &Event<'_>) {
    let site = event.metadata();
    if *site.level() == Level::ERROR {
        // SAFETY: the agent declares its entry point as above.
        unsafe { spanfuzz_log(&Fields(event), site.file().unwrap_or(""), site.line().unwrap_or(0)) };
    }
}

/// Formats an event's fields like `no stock sku=7`.
struct Fields<'a>(&'a Event<'a>);

impl fmt::Display for Fields<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut gap, mut result) = ("", Ok(()));
        self.0.record(&mut |field: &Field, value: &dyn fmt::Debug| {
            result = result.and_then(|()| match field.name() {
                "message" => write!(out, "{}{:?}", gap, value),
                name => write!(out, "{}{}={:?}", gap, name, value),
            });
            gap = " ";
        });
        result
    }
}
