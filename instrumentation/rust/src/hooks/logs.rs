//! Reports the errors that `tracing` and `log` pass to the service's own subscriber or logger.

use std::fmt::{self, Display, Write};

use crate::frames::{Log, MAX_MESSAGE, cut};
use crate::scope;

#[unsafe(no_mangle)]
fn spanfuzz_log(message: &dyn Display, file: &str, line: u32) {
    if let Some(span) = scope::current_span() {
        span.add_log(|| {
            let mut text = Bounded(String::new());
            let _ = write!(text, "{message}");
            Log { message: text.0, file: cut(file.into(), MAX_MESSAGE), line }
        });
    }
}

/// Keeps the start of what is written. It never fails, because some `Display` implementations would panic on an error.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(&text[..text.floor_char_boundary(MAX_MESSAGE - self.0.len())]);
        Ok(())
    }
}
