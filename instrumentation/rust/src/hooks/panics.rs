//! Reports a panic to the span that it happens in, and then lets the earlier hook run.

use std::any::Any;
use std::backtrace::Backtrace;
use std::panic;
use std::sync::Once;

use crate::frames::{MAX_MESSAGE, MAX_STACK, Panic, cut};
use crate::scope;

/// This waits for the first request, so that it wraps the hook that the service sets as it starts.
pub fn install() {
    static INSTALLED: Once = Once::new();
    // Setting a hook during a panic would abort the process.
    if !std::thread::panicking() {
        INSTALLED.call_once(wrap_hook);
    }
}

fn wrap_hook() {
    let earlier = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if let Some(span) = scope::current_span() {
            span.add_panic(|| {
                let place = info.location().map(|place| format!("panicked at {place}\n")).unwrap_or_default();
                describe(info.payload(), place + below_panic(&Backtrace::force_capture().to_string()))
            });
            if cfg!(panic = "abort") {
                span.end_with_process();
            }
        }
        earlier(info);
    }));
}

pub fn describe(payload: &dyn Any, stack: String) -> Panic {
    let text = payload.downcast_ref::<&str>().copied().or_else(|| payload.downcast_ref().map(String::as_str));
    let message = text.unwrap_or("a panic with no message").into();
    Panic { message: cut(message, MAX_MESSAGE), stack: cut(stack, MAX_STACK) }
}

/// Leaves out the frames of this hook and of the panic machinery, which are the same every time.
fn below_panic(stack: &str) -> &str {
    let start = stack.find("core::panicking::panic_fmt").and_then(|at| stack[..at].rfind('\n'));
    start.map_or(stack, |at| &stack[at + 1..])
}
