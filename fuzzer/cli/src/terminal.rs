//! Printing. Text from a service or a file must not steer the terminal, and a closed pipe is no error.
//!
//! The live view is a block of ordinary lines that the next output replaces. No mode of the terminal is left
//! changed between two writes, so Ctrl-C works as ever, and nothing needs restoring even after a SIGKILL.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub use spanfuzz_observation::text::count;
use spanfuzz_observation::text::harmless;

/// The lines of the block above the cursor.
static BLOCK: AtomicUsize = AtomicUsize::new(0);

/// Prints a line of results, to standard output.
macro_rules! say {
    ($($text:tt)*) => { $crate::terminal::line(std::io::stdout(), &format!($($text)*)) };
}

/// Prints a line about the work itself, to standard error.
macro_rules! tell {
    ($($text:tt)*) => { $crate::terminal::line(std::io::stderr(), &format!($($text)*)) };
}

pub(crate) use {say, tell};

pub fn line(mut out: impl Write, text: &str) {
    if BLOCK.load(Relaxed) > 0 {
        show_block(&[]);
    }
    let _ = writeln!(out, "{}", harmless(text));
}

/// The columns and rows of the terminal, if standard error is one that can be drawn on. A job in the background
/// would draw over the shell.
pub fn size() -> Option<(u16, u16)> {
    let mut size = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: only the last call touches memory, and it writes one `winsize`.
    let is_ours = unsafe {
        libc::tcgetpgrp(libc::STDERR_FILENO) == libc::getpgrp()
            && libc::ioctl(libc::STDERR_FILENO, libc::TIOCGWINSZ, &mut size) == 0
    };
    if !is_ours {
        BLOCK.store(0, Relaxed);
    }
    (is_ours && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb"))
        .then_some((size.ws_col, size.ws_row))
}

/// Shows these lines in place of the last block. They are not made harmless here.
pub fn show_block(lines: &[String]) {
    let up = match BLOCK.swap(lines.len(), Relaxed) {
        0 => String::new(),
        shown => format!("\x1b[{shown}A"),
    };
    // Wrapping is off meanwhile, since a terminal may take a character to be wider than we do.
    let lines: String = lines.iter().map(|line| format!("{line}\x1b[K\n")).collect();
    // The rest is erased from the second column: an erasure from the corner makes tmux keep the screen as history.
    let _ = io::stderr().write_all(format!("\r{up}\x1b[?7l{lines}\x1b[?7h \x1b[J\r").as_bytes());
}

/// Keeps a block of this height from erasing the message of a panic, in this process or in one forked from it.
pub fn spare_panics(height: u16) {
    if io::stderr().is_terminal() {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            report(panic);
            let _ = write!(io::stderr(), "{}", "\n".repeat(height.into()));
        }));
    }
}

/// Puts each line after the first further in.
pub fn indented(text: &str, width: usize) -> String {
    text.trim_end().replace('\n', &format!("\n{:width$}", ""))
}

/// One word of a command that the user may paste into a shell.
pub fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|character| character.is_alphanumeric() || "/._-:".contains(character));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
