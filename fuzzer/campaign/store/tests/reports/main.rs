//! Checks each file of the out folder with the real tool that it is meant for.

mod campaign;
mod formats;
mod page;
mod protocols;
mod script;
mod server;

use std::process::Command;

/// Runs a tool that must succeed, and returns what it printed.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let ran = command
        .output()
        .unwrap_or_else(|error| panic!("the tests need {:?}: {error}", command.get_program()));
    let [stdout, stderr] = [&ran.stdout, &ran.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(ran.status.success(), "{command:?}\n{stdout}\n{stderr}");
    stdout.into()
}

/// Returns whether the text is free of terminal control characters.
fn is_safe_to_print(text: &str) -> bool {
    spanfuzz_observation::text::sanitize(text) == text
}
