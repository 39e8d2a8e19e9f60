//! All printing goes through here. Control characters from a service or a file are escaped, and a closed pipe is not
//! an error.
//!
//! The live view is a block of ordinary lines that the next output replaces. No terminal mode stays changed between
//! two writes, so Ctrl-C works as usual, and nothing needs to be restored even after a SIGKILL.

use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rustix::{process, termios};
pub use spanfuzz_observation::text::count;
use spanfuzz_observation::text::sanitize;

use crate::failure::Failure;
use crate::{logging, secrets};

/// How many lines the block above the cursor has.
static BLOCK_HEIGHT: AtomicUsize = AtomicUsize::new(0);

/// The first error in writing to standard output.
static OUTPUT_ERROR: OnceLock<io::Error> = OnceLock::new();

/// Prints a line of results to standard output.
macro_rules! say {
    ($($text:tt)*) => { $crate::terminal::print_result(&format!($($text)*)) };
}

/// Prints a line of progress or a warning to standard error.
macro_rules! tell {
    ($($text:tt)*) => { $crate::terminal::print_progress(&format!($($text)*)) };
}

pub(crate) use {say, tell};

pub fn print_result(text: &str) {
    if let Err(error) = line(io::stdout(), text)
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        let _ = OUTPUT_ERROR.set(error);
    }
}

pub fn print_progress(text: &str) {
    let _ = line(io::stderr(), text);
}

/// Fails if some of the results could not be written, as to a full disk.
pub fn check_output() -> Result<(), Failure> {
    match OUTPUT_ERROR.get() {
        Some(error) => Err(Failure::input(format!("cannot write to standard output: {error}"))),
        None => Ok(()),
    }
}

fn line(mut out: impl Write, text: &str) -> io::Result<()> {
    if BLOCK_HEIGHT.load(Relaxed) > 0 {
        show_block(&[]);
    }
    writeln!(out, "{}", sanitize(&secrets::mask_output(text)))
}

pub struct Size {
    pub columns: u16,
    pub rows: u16,
}

/// Returns the size of the terminal on standard error, or `None` if a block must not be drawn there. A background job
/// would draw over the shell, and a block would erase the lines that clients log.
pub fn size() -> Option<Size> {
    let is_foreground = termios::tcgetpgrp(io::stderr()).is_ok_and(|group| group == process::getpgrp());
    let is_dumb = std::env::var_os("TERM").is_some_and(|kind| kind == "dumb");
    if !is_foreground || is_dumb || logging::is_on() {
        BLOCK_HEIGHT.store(0, Relaxed);
        return None;
    }
    let size = termios::tcgetwinsize(io::stderr()).ok()?;
    Some(Size { columns: size.ws_col, rows: size.ws_row })
}

/// Shows these lines in place of the last block. The caller must already have escaped any untrusted text.
pub fn show_block(lines: &[String]) {
    let up = match BLOCK_HEIGHT.swap(lines.len(), Relaxed) {
        0 => String::new(),
        shown => format!("\x1b[{shown}A"),
    };
    // Wrapping is turned off for the write, because a terminal may draw a character wider than we expect.
    let lines: String = lines.iter().map(|line| format!("{line}\x1b[K\n")).collect();
    // Erase from the second column, because tmux saves the screen as history when it is erased from the corner.
    let _ = io::stderr().write_all(format!("\r{up}\x1b[?7l{lines}\x1b[?7h \x1b[J\r").as_bytes());
}

/// Adds blank lines after a panic message, so that redrawing a block of this height cannot erase the message. Forked
/// processes inherit this.
pub fn protect_panic_messages(height: u16) {
    if io::stderr().is_terminal() {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            let _ = write!(io::stderr(), "{}", "\n".repeat(height.into()));
        }));
    }
}

/// Indents every line but the first.
pub fn indented(text: &str, width: usize) -> String {
    text.trim_end().replace('\n', &format!("\n{:width$}", ""))
}

/// Quotes one word of a command that the user may paste into a shell.
pub fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|character| character.is_alphanumeric() || "/._-:".contains(character));
    if is_plain && !word.is_empty() { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
