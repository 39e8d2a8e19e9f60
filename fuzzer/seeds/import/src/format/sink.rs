//! Collects the output of a reader: exchanges, skipped entries and warnings.

use std::fmt::Display;

use spanfuzz_ir::Sequence;

use super::Environment;
use crate::error::Problem;
use crate::exchange::{Exchange, MAX_MESSAGE};
use crate::select::Selection;
use crate::{Import, Skipped};

/// The maximum number of skipped entries, and of warnings, that are listed. A large log could produce millions.
const MAX_NOTES: usize = 1000;

#[derive(Default)]
pub struct Notes {
    skipped: Vec<Skipped>,
    unlisted: usize,
    warnings: Vec<String>,
}

impl Notes {
    pub fn skip(&mut self, place: String, why: String) {
        if self.skipped.len() < MAX_NOTES {
            self.skipped.push(Skipped { place: printable(&place), why: printable(&why) });
        } else {
            self.unlisted += 1;
        }
    }

    pub fn warn(&mut self, warning: String) {
        let warning = printable(&warning);
        if self.warnings.len() < MAX_NOTES && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub fn into_import(self, sequences: Vec<Sequence>) -> Import {
        let Self { skipped, unlisted, mut warnings } = self;
        if unlisted > 0 {
            warnings.push(format!("{unlisted} more entries were skipped and are not listed"));
        }
        Import { sequences, skipped, warnings, descriptions: Vec::new() }
    }
}

/// Removes control characters, so that text quoted from a file cannot inject terminal escape sequences.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub struct Sink<'a> {
    file: &'a str,
    pub environment: &'a Environment,
    selection: &'a mut Selection,
    notes: &'a mut Notes,
    taken: usize,
    /// The error to report if no entry is usable.
    first_skipped: Option<Problem>,
}

impl<'a> Sink<'a> {
    pub fn new(
        file: &'a str,
        environment: &'a Environment,
        selection: &'a mut Selection,
        notes: &'a mut Notes,
    ) -> Self {
        Self { file, environment, selection, notes, taken: 0, first_skipped: None }
    }

    /// Adds an exchange, or records why the entry at `place` was skipped.
    pub fn take(&mut self, place: impl Display, entry: Result<Exchange, String>) {
        match entry {
            Ok(exchange) if exchange.request_size() > MAX_MESSAGE => {
                let why = format!("the request is larger than the limit of {} MiB", MAX_MESSAGE >> 20);
                self.take(place, Err(why));
            }
            Ok(exchange) => {
                self.taken += 1;
                self.selection.add(exchange);
            }
            Err(why) => {
                self.first_skipped.get_or_insert_with(|| Problem {
                    place: Some(printable(&place.to_string())),
                    ..Problem::new(printable(&why) + ", and no other entry is usable")
                });
                self.notes.skip(format!("{}, {place}", self.file), why);
            }
        }
    }

    pub fn warn(&mut self, warning: impl Display) {
        self.notes.warn(format!("{}: {warning}", self.file));
    }

    /// Finishes the file. It is an error if the file contained no usable request.
    pub fn close(self, read: Result<(), Problem>) -> Result<(), Problem> {
        self.selection.end_file(self.file, self.notes);
        read?;
        if self.taken == 0 {
            return Err(self.first_skipped.unwrap_or(Problem::new("it contains no request")));
        }
        Ok(())
    }
}
